//! Suspends HelmReleases, noting who did it and why, and keeps Git from undoing that.

use anyhow::bail;
use serde_json::json;

use super::context::Context;
use super::git::{Git, Threat};
use super::op::{Op, Patch};
use super::plan::{Plan, Verb};
use super::request::{Holding, Request};
use crate::flux::{ControllerKind, HELD_BY, HELD_REASON, HELD_SINCE, HelmRelease};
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
        refuse_legacy(&hr)?;
        context.concerns(&hr, plan).await;
        if hr.is_suspended() {
            plan.step(Verb::Unchanged, &hr.address, "already suspended", Op::Nothing);
        }
        holds_any |= suspend(context, &hr, reason, holding, plan).await?;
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
    let holds = git.will_hold(holding, threat != Threat::None, plan);
    // The hold comes first, so that no sync can get in between the two.
    if holds {
        let marks = git.hold_marks(context, reason, true, plan).await;
        let patch = Patch::merge(&hr.address, &hr.uid, json!({"metadata": {"annotations": marks}}));
        plan.step(Verb::Hold, &hr.address, git.hold_detail(), Op::Patch(patch));
    } else if threat == Threat::Certain {
        let way_out = if hr.applier.kustomization.is_some() { "hold it with --hold, or " } else { "" };
        plan.warn(format!(
            "{} will undo spec.suspend on {} at its next sync; {way_out}set it in Git",
            hr.applier.name(),
            hr.key
        ));
    }
    if !hr.is_suspended() {
        let reason = if reason.is_empty() { None } else { Some(reason) };
        let notes = json!({HELD_BY: context.user().await, HELD_REASON: reason, HELD_SINCE: stamp(plan.made_at)});
        let patch = json!({"metadata": {"annotations": notes}, "spec": {"suspend": true}});
        let op = Op::Patch(Patch::merge(&hr.address, &hr.uid, patch));
        plan.step(Verb::Suspend, &hr.address, "Flux leaves it alone until it is resumed", op);
    }
    Ok(holds)
}

pub fn refuse_legacy(hr: &HelmRelease) -> anyhow::Result<()> {
    if hr.controller == ControllerKind::Legacy {
        bail!(
            "{} belongs to the legacy operator, which cannot suspend a release; only scaling the operator down stops it",
            hr.key
        );
    }
    Ok(())
}
