//! Has everything between Git and a HelmRelease apply the newest commit, from the top down.

use anyhow::bail;
use serde_json::Value;

use super::cluster_object::ClusterObject;
use super::context::Context;
use super::op::{Op, Wait};
use super::plan::{Plan, Verb};
use super::request::Switch;
use super::sources::{plan_chart_fetch, plan_commit_fetch};
use super::trigger::{ask, ask_and_await, is_asked};
use crate::flux::{Applier, ApplierKey, ApplierKind, ApplierStatus, HelmRelease, Kustomization, Source};
use crate::json::Json;

/// Returns `None` if it is not in this cluster, or if we may not read it.
pub async fn read_applier(context: &Context, key: &ApplierKey) -> anyhow::Result<Option<ClusterObject>> {
    Ok(context.visible_object(key.kind.group(), key.kind.into(), &key.namespace, &key.name).await?)
}

/// Why the applier with this key, which is `live` now, does not apply `child`.
fn why_not_applying(key: &ApplierKey, live: &Value, child: &Value) -> Option<String> {
    if ApplierStatus::new(key.kind, live).is_suspended {
        return Some(format!("{key} is suspended"));
    }
    if key.kind == ApplierKind::Kustomization
        && let Some(opt_out) = Applier::of(child).opt_out
    {
        return Some(format!("{} {}/{} is marked {}", child.kind(), child.namespace(), child.name(), opt_out.mark()));
    }
    None
}

/// Adds the steps that bring the newest commit to this HelmRelease. They do not ask the HelmRelease itself.
pub async fn plan_from_git(context: &Context, hr: &HelmRelease, plan: &mut Plan) -> anyhow::Result<()> {
    for (key, parent) in parents(context, hr, plan).await?.into_iter().rev() {
        let ClusterObject { address, live } = &parent;
        if is_asked(live.uid(), plan) {
            continue;
        }
        match key.kind {
            ApplierKind::Kustomization => {
                plan_fetch(context, &parent, plan).await?;
                plan_apply(&parent, plan);
            }
            ApplierKind::ResourceSet => {
                ask_and_await(address, live, "apply its objects now", "until they are applied", plan)
            }
            ApplierKind::HelmRelease => {
                let umbrella = HelmRelease::new(&address.resource, live);
                context.reader.about_helm_release(&umbrella);
                plan_chart_fetch(context, &umbrella, plan).await?;
                let asked = ask(address, live, "deploy its chart now", plan);
                let wait = Wait::Released { asked, forced_after: None, awaits_chart: true };
                plan.step(Verb::Wait, address, "until the controller answers", Op::Wait(wait));
            }
        }
    }
    Ok(())
}

/// Adds the steps that have a Kustomization's source fetch the newest commit.
pub async fn plan_fetch(context: &Context, kustomization: &ClusterObject, plan: &mut Plan) -> anyhow::Result<()> {
    match Kustomization::new(&kustomization.live).source {
        Some(source) => plan_commit_fetch(context, &source, plan).await,
        None => Ok(()),
    }
}

/// Adds the steps that have a Kustomization apply what its source has fetched.
pub fn plan_apply(kustomization: &ClusterObject, plan: &mut Plan) {
    let asked = ask(&kustomization.address, &kustomization.live, "apply everything in that commit", plan);
    plan.step(Verb::Wait, &kustomization.address, "until the commit is applied", Op::Wait(Wait::Synced(asked)));
}

/// What applies the HelmRelease, then what applies that, and so on. The first must be able to bring Git's changes.
/// One further up that cannot is only a warning, because those below it have sources of their own.
async fn parents(
    context: &Context,
    hr: &HelmRelease,
    plan: &mut Plan,
) -> anyhow::Result<Vec<(ApplierKey, ClusterObject)>> {
    let mut child = hr.object();
    if ApplierKey::of(&child).is_none() {
        let lead =
            format!("no Kustomization, ResourceSet or umbrella release applies {}; reconcile it without", hr.key);
        return Err(Switch::FromGit.lifts(lead));
    }
    let mut parents: Vec<(ApplierKey, ClusterObject)> = Vec::new();
    while let Some(key) = ApplierKey::of(&child) {
        // The Kustomization at the top usually applies itself.
        if parents.iter().any(|(known, _)| *known == key) {
            break;
        }
        match read_parent(context, &key, &child).await? {
            Ok(parent) => {
                child = parent.live.clone();
                parents.push((key, parent));
            }
            Err(why) if parents.is_empty() => bail!("Git cannot be applied to {}, because {why}", hr.key),
            Err(why) => {
                plan.warn(format!(
                    "{why}, so Git's changes to {}/{} itself are not applied",
                    child.kind(),
                    child.name()
                ));
                break;
            }
        }
    }
    Ok(parents)
}

/// The inner error says why this parent cannot be made to apply Git to `child`.
async fn read_parent(
    context: &Context,
    key: &ApplierKey,
    child: &Value,
) -> anyhow::Result<Result<ClusterObject, String>> {
    let Some(parent) = read_applier(context, key).await? else {
        return Ok(Err(format!("{key} is not in this cluster, or you may not read it")));
    };
    if let Some(why) = why_not_applying(key, &parent.live, child) {
        return Ok(Err(why));
    }
    if !context.client().may("patch", &parent.address).await? {
        return Ok(Err(format!("you are not allowed to patch {key}")));
    }
    if key.kind == ApplierKind::Kustomization
        && let Some(source_key) = Kustomization::new(&parent.live).source
        && let Some(source) = context.visible_source(&source_key).await?
        && Source::new(&source.live).is_suspended
    {
        return Ok(Err(format!("{source_key} is suspended")));
    }
    Ok(Ok(parent))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn labelled(prefix: &str) -> Value {
        let labels = json!({format!("{prefix}/name"): "apps", format!("{prefix}/namespace"): "infra"});
        json!({"kind": "HelmRelease", "metadata": {"name": "web", "namespace": "shop", "labels": labels}})
    }

    #[test]
    fn each_kind_of_applier_has_its_own_way_to_stop() {
        let by_field = json!({"spec": {"suspend": true}});
        let by_annotation = json!({"metadata": {"annotations": {"fluxcd.controlplane.io/reconcile": "disabled"}}});
        for (prefix, name, suspended, obeys_opt_out) in [
            ("kustomize.toolkit.fluxcd.io", "Kustomization infra/apps", &by_field, true),
            ("resourceset.fluxcd.controlplane.io", "ResourceSet infra/apps", &by_annotation, false),
            ("helm.toolkit.fluxcd.io", "HelmRelease infra/apps", &by_field, false),
        ] {
            let mut child = labelled(prefix);
            let key = ApplierKey::of(&child).unwrap();
            assert_eq!(why_not_applying(&key, suspended, &child), Some(format!("{name} is suspended")));
            assert_eq!(why_not_applying(&key, &json!({}), &child), None);
            child.put(&["metadata", "annotations", "kustomize.toolkit.fluxcd.io/reconcile"], "disabled");
            assert_eq!(why_not_applying(&key, &json!({}), &child).is_some(), obeys_opt_out, "{name}");
        }
    }
}
