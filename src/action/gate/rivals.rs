//! Who else applies an object now: another release, a Kustomization, Argo CD, or any other tool.

use jiff::Timestamp;
use serde_json::Value;

use crate::action::context::Context;
use crate::cluster::{Lookup, Result};
use crate::flux::{ApplierKey, ApplierKind, Owner, Ownership};
use crate::json::{FieldPath, Json};
use crate::k8s::ObjectId;
use crate::k8s::managed_fields::{self, Entry, FieldOwner, owner_of};

/// Where Argo CD marks what it applies. Its default label is Helm's own `instance` label, which shows nothing.
const ARGO_MARKS: [[&str; 3]; 2] = [
    ["metadata", "annotations", "argocd.argoproj.io/tracking-id"],
    ["metadata", "labels", "argocd.argoproj.io/instance"],
];

pub struct Rival {
    pub reason: String,
    /// Helm has written the object since, and nothing shows that the rival still wants it.
    pub may_have_left: bool,
}

pub async fn rival_for(context: &Context, live: &Value, ours: &[Owner]) -> Result<Option<Rival>> {
    if let Ownership::Other(owner) = Ownership::of(live, ours) {
        return Ok(Some(Rival { reason: format!("{owner} owns it"), may_have_left: false }));
    }
    if let Some(key) = ApplierKey::of(live).filter(|key| key.kind != ApplierKind::HelmRelease)
        && let Some(marked_at) = marked_at(live, ["metadata", "labels", &key.kind.labels().name_label()])
    {
        let reason = format!("{key} applies it");
        match context.reader.applier(&key).await? {
            Lookup::Found(applier) if has_let_go(&applier.live, live) => {}
            // It is gone, or it is in another cluster.
            Lookup::Absent => {
                return Ok(Some(Rival { reason, may_have_left: has_helm_written_after(live, marked_at) }));
            }
            Lookup::Found(_) | Lookup::Unread(_) => return Ok(Some(Rival { reason, may_have_left: false })),
        }
    }
    Ok(tool_that_applies(live))
}

/// A tool whose state hrtop does not read.
fn tool_that_applies(live: &Value) -> Option<Rival> {
    let rival = |name: &str, time| Rival {
        reason: format!("{name} applies it"),
        may_have_left: has_helm_written_after(live, time),
    };
    let mut writers = managed_fields::entries(live).filter(|entry| entry.subresource.is_empty());
    let by_argo = writers.find(|entry| entry.manager.starts_with("argocd")).map(|entry| entry.time);
    if let Some(time) = by_argo.or_else(|| ARGO_MARKS.into_iter().find_map(|mark| marked_at(live, mark))) {
        return Some(rival("Argo CD", time));
    }
    let applier = managed_fields::entries(live).find(|entry| applies_whole(entry, live))?;
    Some(rival(applier.manager, applier.time))
}

/// When whoever set this mark last wrote. Returns `None` if there is no mark, or if it came with the chart.
fn marked_at(live: &Value, keys: [&str; 3]) -> Option<Option<Timestamp>> {
    let path = FieldPath::of_keys(keys);
    path.find(live)?;
    let owner = owner_of(live, &path);
    (!owner.as_ref().is_some_and(FieldOwner::is_helm)).then(|| owner.and_then(|owner| owner.time))
}

fn has_helm_written_after(live: &Value, time: Option<Timestamp>) -> bool {
    time.is_some() && managed_fields::entries(live).any(|entry| entry.is_helm() && entry.time > time)
}

/// Labels stay on an object that has left Git, if it was not pruned. An inventory is complete once its pass has ended.
pub fn has_let_go(applier: &Value, live: &Value) -> bool {
    let is_listed = ObjectId::inventory_of(applier).any(|id| id.kind == live.kind() && id.name == live.name());
    applier.condition("Ready").text("status") == "True" && applier.at("status.inventory").is_object() && !is_listed
}

/// Whether a program sends the object as such, and not only a sidecar, a certificate or a replica count for it.
fn applies_whole(entry: &Entry, live: &Value) -> bool {
    // A person runs kubectl, and Flux's appliers have been judged by their labels.
    let is_known =
        entry.manager.starts_with("kubectl") || ["kustomize-controller", "flux-operator"].contains(&entry.manager);
    if !entry.is_apply() || entry.is_helm() || is_known || !entry.subresource.is_empty() {
        return false;
    }
    // A sidecar can have more fields than the rest of its workload, but only the whole object comes with a selector.
    if live.at("spec.selector").is_object() {
        return entry.owns_keys(["spec", "selector"]);
    }
    let of_helm = managed_fields::entries(live).filter(Entry::is_helm).map(|entry| entry.content_fields()).max();
    entry.content_fields() * 2 > of_helm.unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn written(manager: &str, minute: u32, fields: Value) -> Value {
        let time = format!("2026-03-01T10:{minute:02}:00Z");
        json!({"manager": manager, "operation": "Apply", "time": time, "fieldsV1": fields})
    }

    #[test]
    fn a_tool_is_a_rival_if_it_sends_the_whole_object_and_may_have_left_if_helm_wrote_later() {
        let whole = || json!({"f:spec": {"f:a": {}, "f:b": {}, "f:c": {}}});
        let part = || json!({"f:spec": {"f:a": {}}});
        for (other, expected) in [
            (written("argocd-controller", 30, part()), Some(false)),
            (written("argocd-controller", 10, part()), Some(true)),
            (written("Terraform", 30, whole()), Some(false)),
            (written("injector", 30, part()), None),
            (written("kubectl", 30, whole()), None),
        ] {
            let live = json!({"metadata": {"managedFields": [written("helm", 20, whole()), other]}});
            assert_eq!(tool_that_applies(&live).map(|rival| rival.may_have_left), expected, "{other}");
        }
    }

    #[test]
    fn a_mark_that_came_with_the_chart_shows_nothing() {
        let [_, _, key] = ARGO_MARKS[0];
        let fields = json!({"f:metadata": {"f:annotations": {format!("f:{key}"): {}}}});
        for (manager, expected) in [("helm", false), ("another", true)] {
            let metadata = json!({"annotations": {key: "a"}, "managedFields": [written(manager, 1, fields.clone())]});
            assert_eq!(tool_that_applies(&json!({"metadata": metadata})).is_some(), expected, "{manager}");
        }
    }
}
