//! Suspends HelmReleases, noting who did it and why, and keeps Git from undoing that.

use anyhow::bail;
use serde_json::{Value, json};

use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::git::{Git, Threat};
use crate::action::op::{GuardedPatch, Op};
use crate::action::plan::Verb;
use crate::action::request::{HoldChoice, Request};
use crate::cluster::Lookup;
use crate::flux::{ApplierKind, Commit, HELD_BY, HELD_COMMIT, HELD_REASON, HELD_SINCE, HelmRelease, Kustomization};
use crate::json::Json;
use crate::store::ReleaseId;
use crate::text::{some_of, stamp};

pub async fn plan(
    context: &Context,
    releases: &[ReleaseId],
    reason: &str,
    hold_choice: HoldChoice,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    plan.title = format!("Suspend {}", some_of(releases, 3));
    let mut holds_any = false;
    for id in releases {
        let hr = context.helm_release(id).await?;
        refuse_unless_suspendable(&hr)?;
        context.concerns(&hr, plan);
        if hr.is_suspended() {
            plan.step(Verb::Unchanged, &hr.address, "already suspended", Op::Nothing);
        }
        let holds = suspend(context, &hr, reason, hold_choice, plan).await?;
        holds_any |= holds;
    }
    if hold_choice == HoldChoice::IfNeeded && !holds_any {
        plan.request = Request::Suspend { releases: releases.into(), reason: reason.into(), hold: HoldChoice::Never };
    }
    Ok(())
}

/// Adds the steps for whichever of the hold and the suspend is missing. Returns whether it adds a hold.
pub async fn suspend(
    context: &Context,
    hr: &HelmRelease,
    reason: &str,
    hold_choice: HoldChoice,
    plan: &mut PlanBuilder,
) -> anyhow::Result<bool> {
    let git = Git::of(context, hr).await?;
    let threat = git.threat_to_suspend();
    git.warn_if_unable_to_hold(hold_choice, plan);
    let holds = git.will_hold(hold_choice, threat != Threat::None);
    // The hold comes first, so that no sync can get in between the two.
    if holds {
        git.plan_hold(context, reason, true, plan).await;
    } else if threat != Threat::None {
        check_unheld(context, hr, threat, hold_choice, plan).await?;
    }
    if !hr.is_suspended() {
        let patch = suspending_patch(context.user().await, reason, plan);
        let op = Op::Patch(GuardedPatch::merge(&hr.address, &hr.uid, patch));
        plan.step(Verb::Suspend, &hr.address, "Flux does not reconcile it until it is resumed", op);
    }
    Ok(holds)
}

/// Refuses a suspend that its applier would undo, unless the user has declined a hold.
async fn check_unheld(
    context: &Context,
    hr: &HelmRelease,
    threat: Threat,
    hold_choice: HoldChoice,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let (name, key) = (hr.applier.name(), &hr.key);
    let mut is_certain = threat == Threat::Certain;
    if let Some(applier) = &hr.applier.key
        && let Lookup::Found(found) = context.reader.applier(applier).await?
    {
        if applier.kind == ApplierKind::HelmRelease && !is_certain {
            let umbrella = HelmRelease::new(&found.address.resource, &found.live);
            is_certain = lists_as_running(context, &umbrella, hr, plan).await?;
        }
        if is_certain && Kustomization::new(&found.live).is_suspended {
            plan.warn(format!("{name} will undo spec.suspend on {key} once it is resumed; correct Git before that"));
            return Ok(());
        }
    }
    if !is_certain {
        return Ok(());
    }
    let undoing = format!("{name} will undo spec.suspend on {key} at its next sync");
    // Any other applier may be a person with a file, who will not run it again.
    if hold_choice != HoldChoice::Never {
        if hr.applier.key.is_some() {
            bail!("{undoing}; suspend {name} first, or use the no-hold option to go on regardless");
        }
        // Nothing that hrtop reads shows whether Argo CD has stopped syncing, so the user has to say so.
        if hr.applier.manager.starts_with("argocd") {
            bail!("{undoing}; turn off the automatic sync of its Argo CD application, and then use the no-hold option");
        }
    }
    let way_out = if hr.applier.kustomization().is_some() { "use the hold option, or " } else { "" };
    plan.warn(format!("{undoing}; {way_out}set it in Git"));
    Ok(())
}

/// Whether an umbrella release's manifest sets `suspend: false` on this HelmRelease.
async fn lists_as_running(
    context: &Context,
    umbrella: &HelmRelease,
    hr: &HelmRelease,
    plan: &mut PlanBuilder,
) -> anyhow::Result<bool> {
    let Some(newest) = context.reader.newest_record_of(umbrella).await else {
        plan.warn(format!("the history of {} cannot be read, so it may undo the suspend of {}", umbrella.key, hr.key));
        return Ok(false);
    };
    let (record, _) = context.body(&newest, plan).await?;
    let mut objects = record.manifest().objects.iter();
    Ok(objects.any(|object| object.id.is_at(&hr.address) && *object.body.at("spec.suspend") == false))
}

/// Sets `spec.suspend` on a Flux object, and notes who did it, why and when.
pub fn suspending_patch(user: &str, reason: &str, plan: &PlanBuilder) -> Value {
    let reason = if reason.is_empty() { None } else { Some(reason) };
    let commit = plan.request.undone_commit().map(Commit::full);
    let notes = json!({HELD_BY: user, HELD_COMMIT: commit, HELD_REASON: reason, HELD_SINCE: stamp(plan.made_at)});
    json!({"metadata": {"annotations": notes}, "spec": {"suspend": true}})
}

pub fn refuse_unless_suspendable(hr: &HelmRelease) -> anyhow::Result<()> {
    if !hr.controller.can_be_suspended {
        bail!(
            "{} belongs to the legacy operator, which cannot suspend a release; \
             only scaling the operator down stops it",
            hr.key
        );
    }
    Ok(())
}
