//! The GitOps tool that applies a HelmRelease, and which of its fields that tool sets.

use jiff::Timestamp;
use serde_json::Value;

use super::key::{ApplierKey, ApplierKind};
use super::schema::suspend_of;
use crate::json::{FieldPath, Json, is_empty, leaves};
use crate::k8s::ApplierLabels;
use crate::k8s::managed_fields::{self, Entry};

/// Set to `disabled` on an object, it makes kustomize-controller neither apply nor prune that object.
pub const KUSTOMIZE_RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";
/// Set to `disabled` on an object, it stops kustomize-controller from deleting that object.
pub const KUSTOMIZE_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
pub(super) const KUSTOMIZE_SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";
pub(super) const KUSTOMIZE_MANAGER: &str = "kustomize-controller";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug, Default)]
pub struct Applier {
    /// The name of its field manager, which is empty when it is not known.
    pub manager: String,
    /// When it last changed the object.
    pub applied_at: Option<Timestamp>,
    /// The object that its labels name.
    pub key: Option<ApplierKey>,
    /// What it sets `spec.suspend` to, if it is seen to set it.
    pub declared_suspend: Option<bool>,
    pub opt_out: Option<OptOut>,
    /// On each sync it removes the fields that were written with kubectl.
    pub reverts_kubectl: bool,
    /// It owns `spec.values` only as a whole, so which keys it still sends cannot be known.
    pub owns_values_whole: bool,
    pub unowned: Vec<Unowned>,
    pub has_managed_fields: bool,
}

/// A mark on the object that stops kustomize-controller from updating it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptOut {
    ReconcileDisabled,
    Ignore,
    IfNotPresent,
}

impl OptOut {
    pub fn of(object: &Value) -> Option<Self> {
        // hrtop sets the last of these. If another is there too, removing ours would not be enough, so that one wins.
        if object.is_marked(KUSTOMIZE_SSA, "Ignore") {
            Some(Self::Ignore)
        } else if object.is_marked(KUSTOMIZE_SSA, "IfNotPresent") {
            Some(Self::IfNotPresent)
        } else if object.is_marked(KUSTOMIZE_RECONCILE, "disabled") {
            Some(Self::ReconcileDisabled)
        } else {
            None
        }
    }

    pub fn mark(self) -> String {
        match self {
            Self::ReconcileDisabled => format!("{KUSTOMIZE_RECONCILE}: disabled"),
            Self::Ignore => format!("{KUSTOMIZE_SSA}: Ignore"),
            Self::IfNotPresent => format!("{KUSTOMIZE_SSA}: IfNotPresent"),
        }
    }
}

/// A key of `spec.values` that no server-side apply sends. Removing it from Git would leave it in the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unowned {
    pub path: FieldPath,
    /// Who set it by hand, if anyone owns it.
    pub manager: Option<String>,
    /// When that manager last wrote to the object. It set the key then or earlier.
    pub set_at: Option<Timestamp>,
}

impl Applier {
    pub fn of(object: &Value) -> Self {
        let mut applier = Self {
            reverts_kubectl: ApplierLabels::KUSTOMIZATION.read(object).is_some()
                && !object.is_marked(KUSTOMIZE_SSA, "Merge"),
            key: ApplierKey::of(object),
            opt_out: OptOut::of(object),
            has_managed_fields: object.at("metadata.managedFields").is_array(),
            declared_suspend: last_applied_suspend(object),
            ..Self::default()
        };
        let entries: Vec<Entry> =
            managed_fields::entries(object).filter(|entry| entry.subresource.is_empty()).collect();
        let Some(main) = main_entry(&entries) else { return applier };
        applier.manager = main.manager.into();
        applier.applied_at = main.time;
        // `flux create` and `flux suspend` write under one name. A person ran them, so nothing will repeat them.
        let is_person = !main.is_apply() && main.manager == "flux";
        if main.owns_keys(["spec", "suspend"]) && !is_person {
            applier.declared_suspend = Some(suspend_of(object) == Some(true));
        }
        // Only a server-side apply keeps a true record of the keys that it sends.
        if main.is_apply() {
            let values = object.at("spec.values");
            let owned = main.fields_below(["spec", "values"]);
            applier.owns_values_whole = owned.is_some_and(is_empty) && !is_empty(values);
            if !applier.owns_values_whole {
                applier.unowned = unowned_keys(values, &entries);
            }
        }
        applier
    }

    /// Whether the cluster shows that Git does not set this key. A key that was changed by hand looks the same as
    /// one that was added by hand, until the applier has run again and has taken it back or left it.
    pub fn has_passed_over(&self, key: &Unowned) -> bool {
        key.manager.is_none() || self.applied_at > key.set_at
    }

    pub fn kustomization(&self) -> Option<&ApplierKey> {
        self.key.as_ref().filter(|key| key.kind == ApplierKind::Kustomization)
    }

    /// How a sentence refers to it.
    pub fn name(&self) -> String {
        match &self.key {
            Some(key) => key.to_string(),
            None if self.manager.is_empty() => "whatever applies it from Git".into(),
            None => self.manager.clone(),
        }
    }
}

/// The entry of whoever applies the whole HelmRelease. Of several, the one that is most like a GitOps tool wins.
fn main_entry<'a>(entries: &[Entry<'a>]) -> Option<Entry<'a>> {
    entries.iter().copied().filter(sets_chart).max_by_key(|entry| {
        let spec_fields = entry.fields_below(["spec"]).map_or(0, |spec| spec.entries("").count());
        (entry.manager == KUSTOMIZE_MANAGER, entry.is_apply(), spec_fields)
    })
}

/// Whoever applies the whole HelmRelease sets its chart. Someone who applied one field by hand does not.
fn sets_chart(entry: &Entry) -> bool {
    entry.manager == KUSTOMIZE_MANAGER
        || entry.owns_keys(["spec", "chartRef"])
        || entry.owns_keys(["spec", "chart", "spec", "sourceRef"])
        || entry.owns_keys(["spec", "chart", "repository"])
        || entry.owns_keys(["spec", "chart", "git"])
}

/// A client-side applier keeps a copy of what it sent.
fn last_applied_suspend(object: &Value) -> Option<bool> {
    let sent: Value = serde_json::from_str(object.annotation(LAST_APPLIED)?).ok()?;
    suspend_of(&sent)
}

fn unowned_keys(values: &Value, entries: &[Entry]) -> Vec<Unowned> {
    let mut unowned = Vec::new();
    for path in leaves(values) {
        let owns_key = |entry: &&Entry| entry.owns_keys(["spec", "values"].into_iter().chain(path.keys()));
        if entries.iter().filter(|entry| entry.is_apply()).any(|entry| owns_key(&entry)) {
            continue;
        }
        let owner = entries.iter().find(owns_key);
        let manager = owner.map(|entry| entry.manager.into());
        let set_at = owner.and_then(|entry| entry.time);
        unowned.push(Unowned { path, manager, set_at });
    }
    unowned
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entry(manager: &str, operation: &str, spec: Value) -> Value {
        json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}})
    }

    fn applier(entries: Vec<Value>, annotations: Value) -> Applier {
        let metadata = json!({"managedFields": entries, "annotations": annotations});
        Applier::of(&json!({"metadata": metadata, "spec": {"suspend": false, "values": {"a": 1}}}))
    }

    #[test]
    fn one_field_applied_by_hand_does_not_make_an_applier() {
        let whole = entry("argocd-controller", "Update", json!({"f:chartRef": {}, "f:values": {"f:a": {}}}));
        let found = applier(vec![whole, entry("kubectl", "Apply", json!({"f:maxHistory": {}}))], json!({}));
        assert_eq!((found.manager.as_str(), found.unowned), ("argocd-controller", Vec::new()));
    }

    #[test]
    fn a_client_side_applier_can_declare_a_suspend_too() {
        let with_suspend = json!({"f:chartRef": {}, "f:suspend": {}});
        let declared =
            |manager| applier(vec![entry(manager, "Update", with_suspend.clone())], json!({})).declared_suspend;
        assert_eq!((declared("argocd-controller"), declared("flux")), (Some(false), None));
        let copy = json!({LAST_APPLIED: r#"{"spec": {"suspend": false}}"#});
        assert_eq!(applier(Vec::new(), copy).declared_suspend, Some(false));
    }
}
