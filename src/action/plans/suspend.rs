//! Suspends HelmReleases, noting who did it and why, and keeps Git from undoing that.

use anyhow::bail;
use serde_json::{Value, json};

use crate::action::context::Context;
use crate::action::git::{Git, Threat};
use crate::action::op::{GuardedPatch, Op};
use crate::action::plan::{Plan, Verb};
use crate::action::request::{Holding, Request};
use crate::flux::{HELD_BY, HELD_REASON, HELD_SINCE, HelmRelease};
use crate::store::ReleaseId;
use crate::text::{some_of, stamp};

pub async fn plan(
    context: &Context,
    releases: &[ReleaseId],
    reason: &str,
    holding: Holding,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    plan.title = format!("Suspend {}", some_of(releases, 3));
    let mut holds_any = false;
    for id in releases {
        let hr = context.helm_release(id).await?;
        refuse_unless_suspendable(&hr)?;
        context.concerns(&hr, plan).await;
        if hr.is_suspended() {
            plan.step(Verb::Unchanged, &hr.address, "already suspended", Op::Nothing);
        }
        let holds = suspend(context, &hr, reason, holding, plan).await?;
        holds_any |= holds;
    }
    if holding == Holding::IfNeeded && !holds_any {
        plan.request = Request::Suspend { releases: releases.into(), reason: reason.into(), hold: Holding::Never };
    }
    Ok(())
}

/// Adds the steps for whichever of the hold and the suspend is missing. Returns whether it adds a hold.
pub async fn suspend(
    context: &Context,
    hr: &HelmRelease,
    reason: &str,
    holding: Holding,
    plan: &mut Plan,
) -> anyhow::Result<bool> {
    let git = Git::of(context, hr).await?;
    let threat = git.threat_to_suspend();
    git.warn_if_unable_to_hold(holding, plan);
    let holds = git.will_hold(holding, threat != Threat::None);
    // The hold comes first, so that no sync can get in between the two.
    if holds {
        git.plan_hold(context, reason, true, plan).await;
    } else if threat == Threat::Certain {
        let way_out = if hr.applier.kustomization.is_some() { "use the hold option, or " } else { "" };
        plan.warn(format!(
            "{} will undo spec.suspend on {} at its next sync; {way_out}set it in Git",
            hr.applier.name(),
            hr.key
        ));
    }
    if !hr.is_suspended() {
        let patch = suspending_patch(context.user().await, reason, plan);
        let op = Op::Patch(GuardedPatch::merge(&hr.address, &hr.uid, patch));
        plan.step(Verb::Suspend, &hr.address, "Flux does not reconcile it until it is resumed", op);
    }
    Ok(holds)
}

/// Sets `spec.suspend` on a Flux object, and notes who did it, why and when.
pub fn suspending_patch(user: &str, reason: &str, plan: &Plan) -> Value {
    let reason = if reason.is_empty() { None } else { Some(reason) };
    let notes = json!({HELD_BY: user, HELD_REASON: reason, HELD_SINCE: stamp(plan.made_at)});
    json!({"metadata": {"annotations": notes}, "spec": {"suspend": true}})
}

pub fn refuse_unless_suspendable(hr: &HelmRelease) -> anyhow::Result<()> {
    if !hr.controller.can_be_suspended() {
        bail!(
            "{} belongs to the legacy operator, which cannot suspend a release; \
             only scaling the operator down stops it",
            hr.key
        );
    }
    Ok(())
}
