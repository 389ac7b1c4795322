//! Suspends and resumes the Kustomizations that apply HelmReleases, and says what else that affects.

use anyhow::bail;
use serde_json::{Value, json};

use super::suspend::suspending_patch;
use crate::action::cluster_object::ClusterObject;
use crate::action::context::Context;
use crate::action::git::is_ignored;
use crate::action::git_chain::{plan_apply, plan_fetch, read_applier, why_not_applying};
use crate::action::op::{GuardedPatch, Op};
use crate::action::plan::{Plan, Verb};
use crate::cluster::BlindSpot;
use crate::flux::{
    ApplierKey, ApplierKind, ApplierStatus, HELD_BY, HELD_REASON, HELD_SINCE, HelmRelease, Kustomization,
    short_revision,
};
use crate::json::Json;
use crate::k8s::managed_fields;
use crate::store::{Fleet, ReleaseId};
use crate::text::{count, some_of};

pub async fn plan_suspend(context: &Context, ids: &[ReleaseId], reason: &str, plan: &mut Plan) -> anyhow::Result<()> {
    let fleet = context.fleet(plan).await?;
    let kustomizations = kustomizations_of(context, ids, plan).await?;
    plan.title = format!("Suspend {}", some_of(kustomizations.iter().map(|(key, _)| key), 3));
    for (key, found) in &kustomizations {
        let ClusterObject { address, live } = found;
        if Kustomization::new(live).is_suspended {
            plan.step(Verb::Unchanged, address, "already suspended", Op::Nothing);
            continue;
        }
        if let Some(others) = other_releases(&fleet, key, plan) {
            plan.warn(format!("{key} also applies {others}, which will get no changes from Git either"));
        }
        warn_of_dependents(context, key, found, plan).await?;
        plan.warn("its HelmReleases are not suspended: Flux still upgrades them for a new chart or new valuesFrom");
        // A Kustomization that applies itself undoes nothing once it is suspended.
        if let Some(parent) = parent_that_sets_suspend(context, live).await?
            && parent != *key
        {
            plan.warn_first(format!("{parent} sets spec.suspend on {key}, and will undo this; suspend it in Git"));
        }
        let patch = GuardedPatch::merge(address, live.uid(), suspending_patch(context.user().await, reason, plan));
        plan.step(Verb::Suspend, address, "it applies nothing from Git until it is resumed", Op::Patch(patch));
    }
    Ok(())
}

pub async fn plan_resume(context: &Context, ids: &[ReleaseId], plan: &mut Plan) -> anyhow::Result<()> {
    let fleet = context.fleet(plan).await?;
    let kustomizations = kustomizations_of(context, ids, plan).await?;
    plan.title = format!("Resume {}", some_of(kustomizations.iter().map(|(key, _)| key), 3));
    for (key, found) in &kustomizations {
        let ClusterObject { address, live } = found;
        let kustomization = Kustomization::new(live);
        if !kustomization.is_suspended {
            plan.step(Verb::Unchanged, address, "not suspended", Op::Nothing);
            continue;
        }
        let pruning = if live.flag("spec.prune") { ", and deletes what Git no longer has" } else { "" };
        let applied = if kustomization.applied_revision.is_empty() {
            "it was created".into()
        } else {
            short_revision(&kustomization.applied_revision)
        };
        plan.warn(format!("{key} applies every change in Git since {applied}{pruning}"));
        if let Some(others) = other_releases(&fleet, key, plan) {
            plan.warn(format!("{key} also applies {others}, which will be updated from Git too"));
        }
        // An action that was taken while the Kustomization was suspended needed no hold, and so made none.
        let unheld = some_of(applied_by(&fleet, key).filter(|hr| may_be_resumed_by_git(hr)).map(|hr| &hr.key), 8);
        if !unheld.is_empty() {
            plan.warn_first(format!(
                "Git may undo the suspend of {unheld}, and with it a rollback; \
                 to prevent that, first add a hold with the suspend command"
            ));
        }
        if let Some(parent) = parent_that_sets_suspend(context, live).await? {
            plan.warn_first(format!("{parent} sets spec.suspend on {key}, and will undo this; resume it in Git"));
        }
        // The source comes first, so that the commit which led to the suspend is not applied on the way.
        plan_fetch(context, found, plan).await?;
        let notes = json!({HELD_BY: null, HELD_REASON: null, HELD_SINCE: null});
        let change = json!({"metadata": {"annotations": notes}, "spec": {"suspend": null}});
        let patch = GuardedPatch::merge(address, live.uid(), change);
        plan.step(Verb::Resume, address, "it applies Git again", Op::Patch(patch));
        plan_apply(found, plan);
    }
    Ok(())
}

/// Each once, however many of the releases it applies.
async fn kustomizations_of(
    context: &Context,
    ids: &[ReleaseId],
    plan: &mut Plan,
) -> anyhow::Result<Vec<(ApplierKey, ClusterObject)>> {
    let mut kustomizations: Vec<(ApplierKey, ClusterObject)> = Vec::new();
    for id in ids {
        let hr = context.helm_release(id).await?;
        context.concerns(&hr, plan).await;
        let key = match hr.applier.key.clone() {
            Some(key) if key.kind == ApplierKind::Kustomization => key,
            Some(other) => bail!("{other} applies {id}, and no Kustomization does"),
            None => bail!("no Kustomization applies {id}"),
        };
        if kustomizations.iter().any(|(known, _)| *known == key) {
            continue;
        }
        let Some(found) = read_applier(context, &key).await? else {
            bail!("{key} applies {id}, but it is not in this cluster, or you may not read it");
        };
        kustomizations.push((key, found));
    }
    Ok(kustomizations)
}

fn applied_by<'a>(fleet: &'a Fleet, key: &'a ApplierKey) -> impl Iterator<Item = &'a HelmRelease> {
    fleet.helm_releases.values().map(AsRef::as_ref).filter(move |hr| hr.applier.key.as_ref() == Some(key))
}

/// Names the releases that this Kustomization applies besides those that were asked about.
fn other_releases(fleet: &Fleet, key: &ApplierKey, plan: &Plan) -> Option<String> {
    let others: Vec<&HelmRelease> = applied_by(fleet, key).filter(|hr| !plan.helm_releases.contains(&hr.uid)).collect();
    if others.is_empty() {
        return None;
    }
    Some(format!("{} ({})", count(others.len(), "other release"), some_of(others.iter().map(|hr| &hr.key), 12)))
}

fn may_be_resumed_by_git(hr: &HelmRelease) -> bool {
    hr.is_suspended() && hr.applier.opt_out.is_none() && hr.applier.declared_suspend != Some(true)
}

/// A Kustomization waits until those that it depends on have applied the same commit of a source that they share.
async fn warn_of_dependents(
    context: &Context,
    key: &ApplierKey,
    found: &ClusterObject,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    let all = match context.client().list(&found.address.resource.all()).await {
        Err(error) if error.is_forbidden() => {
            plan.note_blind_spot(BlindSpot::new(format!("the Kustomizations that may depend on {key}"), error));
            return Ok(());
        }
        all => all?,
    };
    let source = Kustomization::new(&found.live).source;
    let mut dependents = Vec::new();
    for other in &all {
        let status = ApplierStatus::new(ApplierKind::Kustomization, other);
        if status.depends_on.contains(key) && status.source == source {
            dependents.push(format!("{}/{}", other.namespace(), other.name()));
        }
    }
    if !dependents.is_empty() {
        let number = count(dependents.len(), "Kustomization");
        plan.warn(format!("from the next commit on, {number} will wait for {key}: {}", some_of(dependents, 8)));
    }
    Ok(())
}

/// What applies this Kustomization, if that sets `spec.suspend` and will do so again.
async fn parent_that_sets_suspend(context: &Context, live: &Value) -> anyhow::Result<Option<ApplierKey>> {
    let is_declared =
        managed_fields::entries(live).any(|entry| entry.is_apply() && entry.owns_keys(["spec", "suspend"]));
    let Some(key) = ApplierKey::of(live) else { return Ok(None) };
    if !is_declared {
        return Ok(None);
    }
    let Some(parent) = read_applier(context, &key).await? else { return Ok(Some(key)) };
    // One that applies itself is suspended now, and applies again as soon as it is resumed.
    let is_itself = parent.live.uid() == live.uid();
    let is_stopped = !is_itself && why_not_applying(&key, &parent.live, live).is_some();
    if is_stopped || is_ignored(&Kustomization::new(&parent.live), live.clone(), "/spec/suspend") {
        return Ok(None);
    }
    Ok(Some(key))
}
