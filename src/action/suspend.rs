//! Suspends and resumes HelmReleases, noting who holds one and why.

use std::sync::Arc;

use anyhow::bail;
use jiff::Timestamp;
use serde_json::json;

use super::op::Op;
use super::reconcile::request_patch;
use super::{Context, Plan, Verb};
use crate::diff::desired_diff;
use crate::fleet::{ReleaseId, read_desired};
use crate::flux::{Generation, HelmRelease, Hold};
use crate::json::Json;
use crate::text::{some_of, stamp};

pub async fn plan_suspend(
    context: &Context,
    releases: &[ReleaseId],
    reason: &str,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    plan.title = format!("Suspend {}", some_of(releases, 3));
    for id in releases {
        let hr = context.helm_release(id).await?;
        refuse_legacy(&hr)?;
        plan.concerns(&hr);
        if hr.is_suspended() {
            plan.step(Verb::Unchanged, &hr.address, "already suspended", Op::Nothing);
        } else {
            suspend(context, &hr, reason, plan).await;
        }
    }
    Ok(())
}

pub async fn suspend(context: &Context, hr: &HelmRelease, reason: &str, plan: &mut Plan) {
    let notes = json!({Hold::BY: context.user().await, Hold::REASON: Some(reason).filter(|reason| !reason.is_empty()), Hold::SINCE: stamp(Timestamp::now())});
    let patch = json!({"metadata": {"annotations": notes}, "spec": {"suspend": true}});
    plan.step(
        Verb::Suspend,
        &hr.address,
        "Flux leaves it alone until it is resumed",
        Op::merge_patch(&hr.address, &hr.uid, patch),
    );
    warn_if_git_decides(hr, "suspend", plan);
}

pub async fn plan_resume(context: &Context, releases: &[ReleaseId], plan: &mut Plan) -> anyhow::Result<()> {
    plan.title = format!("Resume {}", some_of(releases, 3));
    let fleet = context.fleet(plan).await?;
    for id in releases {
        let hr = context.helm_release(id).await?;
        refuse_legacy(&hr)?;
        plan.concerns(&hr);
        if !hr.is_suspended() {
            plan.step(Verb::Unchanged, &hr.address, "not suspended", Op::Nothing);
            continue;
        }
        let newest = fleet.release(id).and_then(|release| release.newest().cloned());
        let deployed = match &newest {
            Some(newest) => context
                .body(newest, plan)
                .await
                .map_err(|error| plan.warn(format!("{error:#}")))
                .ok()
                .map(|(record, _)| record),
            None => None,
        };
        let desired = read_desired(context.client(), &hr, deployed.as_deref(), fleet.inline_values_win()).await;
        plan.mask.absorb(&desired.mask);
        let diff = desired_diff(&hr, &desired, deployed.as_deref(), None, &plan.mask);
        let detail = match some_of(diff.changes().map(|(_, change)| change.describe(3)), 3) {
            _ if deployed.is_none() => "Flux acts on it again".to_owned(),
            changes if changes.is_empty() => "its chart version and values are the deployed ones".to_owned(),
            changes => format!("Flux will then upgrade: {changes}"),
        };
        // From 1.5 the controller can miss a revision that it did not write, unless it is forced.
        let is_foreign = hr.generation == Generation::Current
            && newest.zip(hr.known_revision).is_some_and(|(newest, known)| newest.revision > known);
        let mut patch = if is_foreign { request_patch(true, false) } else { json!({}) };
        patch.put(&["spec", "suspend"], json!(null));
        [Hold::BY, Hold::REASON, Hold::SINCE]
            .into_iter()
            .for_each(|key| patch.put(&["metadata", "annotations", key], json!(null)));
        plan.step(Verb::Resume, &hr.address, detail, Op::merge_patch(&hr.address, &hr.uid, patch));
        if is_foreign {
            plan.warn(format!("the newest revision of {id} was made by hand, and Flux will upgrade over it"));
        } else if hr.generation == Generation::Old {
            plan.warn(format!("the controller of {id} upgrades on every resume, even with nothing to change"));
        }
        if hr.generation == Generation::Current && hr.recorded.as_ref().is_some_and(|recorded| *recorded != hr.wanted) {
            plan.warn(format!("the spec of {id} now names another release, so Flux will uninstall this one first"));
        }
        warn_if_git_decides(&hr, "resume", plan);
        plan.blind_spots.extend(diff.blind_spots.iter().cloned());
        plan.diff = (releases.len() == 1 && deployed.is_some()).then(|| Arc::new(diff));
    }
    Ok(())
}

fn refuse_legacy(hr: &HelmRelease) -> anyhow::Result<()> {
    if hr.generation == Generation::Legacy {
        bail!(
            "{} belongs to the legacy operator, which cannot suspend a release; only scaling the operator down stops it",
            hr.key
        );
    }
    Ok(())
}

fn warn_if_git_decides(hr: &HelmRelease, action: &str, plan: &mut Plan) {
    if hr.applier.declares_suspend && hr.applier.is_active() {
        plan.warn(format!(
            "Git sets spec.suspend for {}, so {} will undo this {action} on its next sync; change it in Git",
            hr.key,
            hr.applier.name()
        ));
    }
}
