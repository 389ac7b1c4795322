//! Has everything between Git and a HelmRelease apply the newest commit, from the top down.

use anyhow::bail;
use serde_json::Value;

use super::builder::PlanBuilder;
use super::context::Context;
use super::op::{Op, SyncGoal, Wait};
use super::plan::Verb;
use super::request::Switch;
use super::sources::{plan_chart_fetch, plan_commit_fetch};
use super::trigger::{ask, ask_and_await, is_asked};
use crate::cluster::Lookup;
use crate::flux::{Applier, ApplierKey, ApplierKind, HelmRelease, Kustomization, Source};
use crate::json::Json;
use crate::store::ClusterObject;

/// Why the applier with this key, which is `live` now, does not apply `child`.
fn why_not_applying(key: &ApplierKey, live: &Value, child: &Value) -> Option<String> {
    if Kustomization::new(live).is_suspended {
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
pub async fn plan_from_git(context: &Context, hr: &HelmRelease, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    for (Kustomization { key, .. }, parent) in parents(context, hr, plan).await?.into_iter().rev() {
        let ClusterObject { address, live } = &parent;
        if is_asked(live.uid(), plan) {
            continue;
        }
        match key.kind {
            ApplierKind::Kustomization => plan_sync(context, &parent, plan).await?,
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

/// Adds the steps that have one Kustomization apply the newest commit, unless the plan has them already.
pub async fn plan_sync(context: &Context, kustomization: &ClusterObject, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    if !is_asked(kustomization.live.uid(), plan) {
        plan_fetch(context, kustomization, plan).await?;
        plan_apply(kustomization, plan);
    }
    Ok(())
}

/// Adds the steps that have a Kustomization's source fetch the newest commit.
pub async fn plan_fetch(
    context: &Context,
    kustomization: &ClusterObject,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    match Kustomization::new(&kustomization.live).source {
        Some(source) => plan_commit_fetch(context, &source, plan).await,
        None => Ok(()),
    }
}

/// Adds the steps that have a Kustomization apply what its source has fetched.
pub fn plan_apply(kustomization: &ClusterObject, plan: &mut PlanBuilder) {
    let asked = ask(&kustomization.address, &kustomization.live, "apply everything in that commit", plan);
    plan.step(
        Verb::Wait,
        &kustomization.address,
        "until the commit is applied",
        Op::Wait(Wait::Synced(Some(asked), SyncGoal::Answer)),
    );
}

/// What applies the HelmRelease, then what applies that, and so on. The first must be able to bring Git's changes.
/// One further up that cannot is only a warning, because those below it have sources of their own.
async fn parents(
    context: &Context,
    hr: &HelmRelease,
    plan: &mut PlanBuilder,
) -> anyhow::Result<Vec<(Kustomization, ClusterObject)>> {
    let mut parents: Vec<(Kustomization, ClusterObject)> = Vec::new();
    let mut child = hr.object();
    loop {
        let parent_of = |key: &ApplierKey| parents.iter().find(|(read, _)| read.key == *key)?.0.parent.as_ref();
        let Some(key) = hr.appliers(parent_of).get(parents.len()).copied().cloned() else { break };
        match read_parent(context, &key, &child).await? {
            Ok(parent) => {
                child = parent.live.clone();
                parents.push((Kustomization::new(&child), parent));
            }
            Err(why) if parents.is_empty() => bail!("Git cannot be applied to {}, because {why}", hr.key),
            Err(why) => {
                let name = format!("{}/{}", child.kind(), child.name());
                plan.warn(format!("{why}, so Git's changes to {name} itself are not applied"));
                break;
            }
        }
    }
    if parents.is_empty() {
        let lead =
            format!("no Kustomization, ResourceSet or umbrella release applies {}; reconcile it without", hr.key);
        return Err(Switch::FromGit.lifts(lead));
    }
    Ok(parents)
}

/// The inner error says why this parent cannot be made to apply Git to `child`.
async fn read_parent(
    context: &Context,
    key: &ApplierKey,
    child: &Value,
) -> anyhow::Result<Result<ClusterObject, String>> {
    let parent = match context.reader.applier(key).await? {
        Lookup::Found(parent) => parent,
        Lookup::Absent => return Ok(Err(format!("{key} is not in this cluster"))),
        Lookup::Unread(_) => return Ok(Err(format!("you are not allowed to read {key}"))),
    };
    if let Some(why) = why_not_applying(key, &parent.live, child) {
        return Ok(Err(why));
    }
    if !context.client().may("patch", &parent.address).await? {
        return Ok(Err(format!("you are not allowed to patch {key}")));
    }
    if key.kind == ApplierKind::Kustomization
        && let Some(source_key) = Kustomization::new(&parent.live).source
        && let Lookup::Found(source) = context.reader.source(&source_key).await?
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
