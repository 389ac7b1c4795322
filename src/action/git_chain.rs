//! Has everything between Git and a HelmRelease apply the newest commit, from the top down.

use std::collections::HashMap;

use anyhow::bail;
use serde_json::Value;

use super::builder::PlanBuilder;
use super::context::Context;
use super::op::{Asked, Op, SyncGoal, Wait};
use super::plan::Verb;
use super::request::Switch;
use super::sources::{plan_chart_fetch, plan_commit_fetch};
use super::trigger::{ask, ask_and_await, is_asked};
use crate::cluster::Lookup;
use crate::flux::{Applier, ApplierKey, ApplierKind, Condition, HelmRelease, Kustomization, Source};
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
    for (key, parent) in parents(context, hr, plan).await?.into_iter().rev() {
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
                let wait = Wait::Released { asked, forced_after: None, follows_git: true };
                plan.step(Verb::Wait, address, "until the controller answers", Op::Wait(wait));
            }
        }
    }
    Ok(())
}

/// Lets the newest commit reach the Kustomizations above the HelmRelease's own, which set that one's variables and patches.
pub async fn plan_catch_up_above(context: &Context, hr: &HelmRelease, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    let above = read_chain(context, hr).await?.into_iter().skip(1);
    for (key, found) in above.filter(|(key, _)| key.kind == ApplierKind::Kustomization).rev() {
        match found {
            Lookup::Found(found) => {
                if let Some(why) = plan_catch_up(context, &found, "until the commit is applied", plan).await? {
                    plan.warn(format!("{why}, so Git's changes to what {key} applies may be missed"));
                }
            }
            Lookup::Absent => {}
            Lookup::Unread(spot) => plan.note_blind_spot(spot),
        }
    }
    Ok(())
}

/// Adds the steps that let a commit which is on its way arrive. Without a new commit, the Kustomization does not run.
/// One that is stopped or failing already is no reason to wait, so for that it returns what is wrong.
pub async fn plan_catch_up(
    context: &Context,
    found: &ClusterObject,
    detail: &str,
    plan: &mut PlanBuilder,
) -> anyhow::Result<Option<String>> {
    let kustomization = Kustomization::new(&found.live);
    if kustomization.is_suspended {
        return Ok(Some(format!("{} is suspended", kustomization.key)));
    }
    let Some(source) = source_of(context, &kustomization).await? else {
        // This only warns that the source cannot be asked.
        return plan_fetch(context, found, plan).await.map(|()| None);
    };
    if source.ready.as_ref().is_none_or(Condition::is_false) {
        return Ok(Some(format!("{} is not ready", source.key)));
    }
    if !kustomization.has_applied(&source.revision) && is_failing(context, &kustomization).await? {
        return Ok(Some(format!("{} is not ready", kustomization.key)));
    }
    plan_fetch(context, found, plan).await?;
    let awaits_it = |op: &Op| matches!(op, Op::Wait(Wait::Synced(Some(asked), _)) if asked.address == found.address);
    if !plan.steps.iter().any(|step| awaits_it(&step.op)) {
        let unasked = Asked { address: found.address.clone(), handled_before: Vec::new() };
        plan.step(Verb::Wait, &found.address, detail, Op::Wait(Wait::Synced(Some(unasked), SyncGoal::Commit)));
    }
    Ok(None)
}

/// Each new commit makes a Kustomization wait for its dependencies, which is a failure only if one of them is stuck.
async fn is_failing(context: &Context, kustomization: &Kustomization) -> anyhow::Result<bool> {
    if !kustomization.is_waiting_for_dependency() {
        return Ok(kustomization.ready.as_ref().is_none_or(Condition::is_false));
    }
    for key in &kustomization.depends_on {
        let dependency = context.reader.applier(key).await?.found().map(|found| Kustomization::new(&found.live));
        if dependency.is_none_or(|it| it.is_suspended || it.failure().is_some()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Its source, if that can be seen.
pub async fn source_of(context: &Context, kustomization: &Kustomization) -> anyhow::Result<Option<Source>> {
    let Some(key) = &kustomization.source else { return Ok(None) };
    Ok(context.reader.source(key).await?.found().map(|found| Source::new(&found.live)))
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

/// What applies the HelmRelease, then what applies that, and so on. The last may not have been found.
async fn read_chain(context: &Context, hr: &HelmRelease) -> anyhow::Result<Vec<(ApplierKey, Lookup<ClusterObject>)>> {
    let mut chain = Vec::new();
    let mut parents = HashMap::new();
    while let Some(key) = hr.appliers(|key| parents.get(key)).get(chain.len()).copied().cloned() {
        let found = context.reader.applier(&key).await?;
        parents.extend(found.found().and_then(|found| Some((key.clone(), ApplierKey::of(&found.live)?))));
        chain.push((key, found));
    }
    Ok(chain)
}

/// The part of that chain which can be asked to run. The first must be able to bring Git's changes. One further up
/// that cannot is only a warning, because those below it have sources of their own.
async fn parents(
    context: &Context,
    hr: &HelmRelease,
    plan: &mut PlanBuilder,
) -> anyhow::Result<Vec<(ApplierKey, ClusterObject)>> {
    let mut parents = Vec::new();
    let mut child = hr.object();
    for (key, found) in read_chain(context, hr).await? {
        match check_parent(context, &key, found, &child).await? {
            Ok(parent) => {
                child = parent.live.clone();
                parents.push((key, parent));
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
async fn check_parent(
    context: &Context,
    key: &ApplierKey,
    found: Lookup<ClusterObject>,
    child: &Value,
) -> anyhow::Result<Result<ClusterObject, String>> {
    let parent = match found {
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
