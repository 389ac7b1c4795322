//! Suspends and resumes the Kustomizations that apply HelmReleases, and says what else that affects.

use std::sync::Arc;

use anyhow::bail;
use serde_json::{Value, json};

use super::suspend::suspending_patch;
use crate::action::aftermath::{Aftermath, KustomizationSync};
use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::git::{Git, Threat, add_hold};
use crate::action::git_chain::{plan_apply, plan_catch_up_above, plan_fetch};
use crate::action::op::{GuardedPatch, Op};
use crate::action::plan::Verb;
use crate::action::recheck::Preparation;
use crate::action::request::Resume;
use crate::cluster::BlindSpot;
use crate::flux::{
    Applier, ApplierKey, ApplierKind, Attribution, GIT_HOLD, GitHold, HELD_BY, HELD_REASON, HELD_SINCE, HelmRelease,
    KUSTOMIZE_RECONCILE, Kustomization, short_revision,
};
use crate::json::Json;
use crate::k8s::managed_fields::{self, Entry};
use crate::render::GitBuild;
use crate::store::{ClusterObject, ReleaseId, Store};
use crate::text::{count, some_of};

pub async fn plan_suspend(
    context: &Context,
    ids: &[ReleaseId],
    reason: &str,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let store = context.store(plan).await?;
    let kustomizations = kustomizations_of(context, ids, plan).await?;
    plan.title = format!("Suspend {}", some_of(kustomizations.iter().map(|(key, _)| key), 3));
    for (key, found) in &kustomizations {
        let ClusterObject { address, live } = found;
        plan_hold(context, key, found, reason, plan).await?;
        if Kustomization::new(live).is_suspended {
            plan.step(Verb::Unchanged, address, "already suspended", Op::Nothing);
            continue;
        }
        if let Some(others) = other_releases(&store, key, plan) {
            plan.warn(format!("{key} also applies {others}, which will get no changes from Git either"));
        }
        warn_of_dependents(context, key, found, plan).await?;
        plan.warn("its HelmReleases are not suspended: Flux still upgrades them for a new chart or new valuesFrom");
        let patch = GuardedPatch::merge(address, live.uid(), suspending_patch(context.user().await, reason, plan));
        plan.step(Verb::Suspend, address, "it applies nothing from Git until it is resumed", Op::Patch(patch));
    }
    Ok(())
}

/// Keeps whatever applies this Kustomization from undoing its suspend, or refuses.
async fn plan_hold(
    context: &Context,
    key: &ApplierKey,
    found: &ClusterObject,
    reason: &str,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let ClusterObject { address, live } = found;
    let undoes_suspend = |entry: &Entry| {
        if live.flag("spec.suspend") { entry.manager.starts_with("kubectl") } else { entry.is_apply() }
    };
    // A Kustomization that applies itself undoes nothing once it is suspended.
    let Some(parent) =
        parent_that_sets_suspend(context, live, undoes_suspend).await?.filter(|parent| parent.key != *key)
    else {
        return Ok(());
    };
    let name = parent.key.to_string();
    if parent.key.kind == ApplierKind::Kustomization {
        let attribution =
            Attribution { by: context.user().await.into(), reason: reason.into(), since: plan.noted_time() };
        add_hold(
            address,
            live.uid(),
            &name,
            &GitHold { attribution, protects_suspend: true, commit: String::new() },
            plan,
        );
    } else if parent.is_suspended {
        plan.warn(format!("{name} will undo spec.suspend on {key} once it is resumed"));
    } else {
        bail!("{name} will undo spec.suspend on {key} at its next sync; suspend {name} first");
    }
    Ok(())
}

pub async fn plan_resume(context: &Context, request: &Resume, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    let store = context.store(plan).await?;
    let kustomizations = kustomizations_of(context, &request.releases, plan).await?;
    plan.title = format!("Resume {}", some_of(kustomizations.iter().map(|(key, _)| key), 3));
    let is_suspended = |key: Option<&ApplierKey>| {
        kustomizations.iter().any(|(own, found)| Some(own) == key && found.live.flag("spec.suspend"))
    };
    for id in request.releases.iter().filter(|_| !request.is_fetched) {
        let hr = context.helm_release(id).await?;
        if is_suspended(hr.applier.key.as_ref()) {
            plan_catch_up_above(context, &hr, plan).await?;
        }
    }
    // The source comes first, so that the commit which led to the suspend is not applied on the way.
    for (_, found) in kustomizations.iter().filter(|(_, found)| !request.is_fetched && found.live.flag("spec.suspend"))
    {
        plan_fetch(context, found, plan).await?;
    }
    plan.end_preparation(Preparation::FetchGit);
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
        if let Some(others) = other_releases(&store, key, plan) {
            plan.warn(format!("{key} also applies {others}, which will be updated from Git too"));
        }
        if let Some(parent) = parent_that_sets_suspend(context, live, |entry| entry.is_apply()).await?
            && (parent.key == *key || !parent.is_suspended)
        {
            plan.warn_first(format!("{} sets spec.suspend on {key}, and will undo this; resume it in Git", parent.key));
        }
        let build = context.for_render().build(live).await.map_err(|error| error.to_string());
        let mut releases = Vec::new();
        for hr in applied_by(&store, key).filter(|hr| hr.applier.opt_out.is_none()) {
            if !hold_if_threatened(context, hr, &build, plan).await? {
                releases.push(hr.clone());
            }
        }
        let sync = KustomizationSync { key, live, build: &build, releases };
        let lifting = sync.precautions(Aftermath::new(context, &store, request.delete_data)).await?.add_to(plan)?;
        let mut notes = json!({HELD_BY: null, HELD_REASON: null, HELD_SINCE: null});
        if live.annotation(GIT_HOLD).is_some() {
            notes.put(&[GIT_HOLD], Value::Null);
            notes.put(&[KUSTOMIZE_RECONCILE], Value::Null);
        }
        let change = json!({"metadata": {"annotations": notes}, "spec": {"suspend": null}});
        let patch = GuardedPatch::merge(address, live.uid(), change);
        plan.step(Verb::Resume, address, "it applies Git again", Op::Patch(patch));
        plan_apply(found, plan);
        lifting.after_sync(plan);
    }
    Ok(())
}

/// Holds a HelmRelease whose suspend the sync would undo, and with it a rollback. Returns whether it does.
async fn hold_if_threatened(
    context: &Context,
    hr: &HelmRelease,
    build: &Result<GitBuild, String>,
    plan: &mut PlanBuilder,
) -> anyhow::Result<bool> {
    if !hr.is_suspended() {
        return Ok(false);
    }
    let git = Git::of(context, hr).await?;
    let in_git = build.as_ref().ok().and_then(|build| build.find("HelmRelease", &hr.key.namespace, &hr.key.name).ok());
    let is_threatened = match git.threat_to_suspend() {
        Threat::None => false,
        Threat::Possible => in_git.is_none_or(|found| found.is_some_and(|object| *object.at("spec.suspend") == false)),
        Threat::Certain => true,
    };
    if is_threatened {
        git.plan_hold(context, "its Kustomization was resumed", true, plan).await;
    }
    Ok(is_threatened)
}

/// Each once, however many of the releases it applies.
async fn kustomizations_of(
    context: &Context,
    ids: &[ReleaseId],
    plan: &mut PlanBuilder,
) -> anyhow::Result<Vec<(ApplierKey, ClusterObject)>> {
    let mut kustomizations: Vec<(ApplierKey, ClusterObject)> = Vec::new();
    for id in ids {
        let hr = context.helm_release(id).await?;
        context.concerns(&hr, plan);
        let key = match hr.applier.key.clone() {
            Some(key) if key.kind == ApplierKind::Kustomization => key,
            Some(other) => bail!("{other} applies {id}, and no Kustomization does"),
            None => bail!("no Kustomization applies {id}"),
        };
        if kustomizations.iter().any(|(known, _)| *known == key) {
            continue;
        }
        let found = context.reader.applier(&key).await?.required(format!("{key} applies {id}, but it"))?;
        kustomizations.push((key, found));
    }
    Ok(kustomizations)
}

fn applied_by<'a>(store: &'a Store, key: &'a ApplierKey) -> impl Iterator<Item = &'a Arc<HelmRelease>> {
    store.helm_releases.values().filter(move |hr| hr.applier.key.as_ref() == Some(key))
}

/// Names the releases that this Kustomization applies besides those that were asked about.
fn other_releases(store: &Store, key: &ApplierKey, plan: &PlanBuilder) -> Option<String> {
    let others: Vec<&Arc<HelmRelease>> = applied_by(store, key).filter(|hr| !plan.is_about(&hr.uid)).collect();
    if others.is_empty() {
        return None;
    }
    Some(format!("{} ({})", count(others.len(), "other release"), some_of(others.iter().map(|hr| &hr.key), 12)))
}

/// A Kustomization waits until those that it depends on have applied the same commit of a source that they share.
async fn warn_of_dependents(
    context: &Context,
    key: &ApplierKey,
    found: &ClusterObject,
    plan: &mut PlanBuilder,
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
        let status = Kustomization::new(other);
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

struct Parent {
    key: ApplierKey,
    is_suspended: bool,
}

/// What applies this Kustomization, if that will set `spec.suspend`.
/// `shows_it` says which owners of that field are evidence of this.
async fn parent_that_sets_suspend(
    context: &Context,
    live: &Value,
    shows_it: impl Fn(&Entry) -> bool,
) -> anyhow::Result<Option<Parent>> {
    let is_enforced =
        managed_fields::entries(live).any(|entry| shows_it(&entry) && entry.owns_keys(["spec", "suspend"]));
    let Some(key) = ApplierKey::of(live).filter(|_| is_enforced) else { return Ok(None) };
    if key.kind == ApplierKind::Kustomization && Applier::of(live).opt_out.is_some() {
        return Ok(None);
    }
    let parent = context.reader.applier(&key).await?.found().map(|found| Kustomization::new(&found.live));
    if parent.as_ref().is_some_and(|parent| parent.ignores(live.clone(), "/spec/suspend")) {
        return Ok(None);
    }
    Ok(Some(Parent { key, is_suspended: parent.is_some_and(|parent| parent.is_suspended) }))
}
