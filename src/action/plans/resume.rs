//! Hands HelmReleases back to Git and then to Flux, and says what Flux will do with them.

mod git_first;

use std::sync::Arc;

use anyhow::bail;
use jiff::Timestamp;
use serde_json::{Value, json};

use self::git_first::{ResumedRelease, awaits_git, plan_until_resume};
use super::suspend::refuse_unless_suspendable;
use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::drift::describe_drift;
use crate::action::git::{Git, PROBE, chart_source};
use crate::action::journal::RUN_ANNOTATION;
use crate::action::op::{GuardedPatch, Op};
use crate::action::plan::Verb;
use crate::action::request::Resume;
use crate::action::together::sort_by_dependencies;
use crate::action::trigger::Trigger;
use crate::action::warnings::Warning;
use crate::diff::{Change, Sentence, Wording, desired_diff};
use crate::flux::{Desired, HelmRelease, KUSTOMIZE_RECONCILE, NextChart, Notes};
use crate::helm::{ChartRef, Record, Status, Summary};
use crate::json::Json;
use crate::render::GitAnswer;
use crate::store::{Release, ReleaseId, Store};
use crate::text::some_of;

/// How far back to look for a failure with the same inputs.
const REVISIONS_COMPARED: usize = 10;

pub async fn plan(context: &Context, request: &Resume, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    let (ids, skips_git) = (&request.releases, request.skips_git);
    plan.title = format!("Resume {}", some_of(ids, 3));
    let store = context.store(plan).await?;
    let mut releases = Vec::new();
    for id in ids {
        let hr = context.helm_release(id).await?;
        refuse_unless_suspendable(&hr)?;
        context.concerns(&hr, plan);
        let release = store.release(id).filter(|release| release.newest().is_some());
        let newest = release.as_ref().and_then(Release::newest);
        let is_rolled_back = newest.zip(hr.known_revision).is_some_and(|(newest, known)| newest.revision > known);
        if let Some(release) = &release {
            refuse_during_rollback(context, &hr, release, plan).await?;
        }
        let is_held = hr.notes.git_hold.is_some() || hr.notes.held_commit.is_some() || awaits_git(&hr);
        let git = match release.as_ref().filter(|_| is_held || (is_rolled_back && hr.is_suspended())) {
            Some(release) => Git::of(context, &hr).await?.compare(context, &store, release, plan).await?,
            None => None,
        };
        releases.push(ResumedRelease { hr: Arc::new(hr), release, is_rolled_back, git });
    }
    sort_by_dependencies(&store, &mut releases, |resumed| ReleaseId::Managed(resumed.hr.key.clone()));
    plan_until_resume(context, &store, request, &releases, plan).await?;
    for resumed in &releases {
        let hr = &resumed.hr;
        tell_of_git(resumed, request, plan);
        // Having Git applied lifts a hold on the way.
        let is_lifted = !skips_git && hr.notes.git_hold.is_some();
        let has_notes = hr.notes.git_hold.is_some() || hr.notes.undone.is_some() || awaits_git(hr);
        if hr.is_suspended() {
            plan_resume(context, &store, resumed, is_lifted, plan).await?;
        } else if has_notes && !is_lifted {
            let patch =
                GuardedPatch::merge(&hr.address, &hr.uid, without_notes(json!({}), hr.notes.git_hold.is_some()));
            plan.step(
                Verb::HandBack,
                &hr.address,
                "not suspended; remove the annotations that hrtop added",
                Op::Patch(patch),
            );
        } else {
            plan.step(Verb::Unchanged, &hr.address, "not suspended", Op::Nothing);
            plan.last_step_is_harmless(None);
        }
    }
    if ids.len() > 1 {
        plan.diff = None;
    }
    Ok(())
}

fn tell_of_git(resumed: &ResumedRelease, request: &Resume, plan: &mut PlanBuilder) {
    // Without Git, it is the spec in the cluster that gets deployed.
    let Some(git) = resumed.git.as_ref().filter(|git| !(git.is_built && request.skips_git)) else { return };
    let id = &resumed.hr.key;
    let may_change = plan.preparation.waits_for_git() && !request.is_fetched;
    match git.answer {
        GitAnswer::StillHasUndone => plan.warn_first(Warning::about(id, |it| {
            let unless = if may_change { "unless you have only just pushed, " } else { "" };
            format!("{unless}{}, and Flux will deploy that again", git.sentence(it))
        })),
        GitAnswer::Unknown(_) => plan.warn(Warning::about(id, |it| git.sentence(it))),
        GitAnswer::Matches | GitAnswer::Differs(_) => plan.note(Warning::about(id, |it| git.sentence(it))),
    }
}

/// Flux would mark the rollback's record failed, and upgrade while the rollback is still writing.
async fn refuse_during_rollback(
    context: &Context,
    hr: &HelmRelease,
    release: &Release,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let Some(newest) = release.newest() else { return Ok(()) };
    let journal = context.journal();
    let mut is_running = plan.is_shown(journal.is_rolling_back(&newest.uid, None));
    if newest.status == Status::PendingRollback {
        let stored = context.stored(newest).await?;
        let run = stored.annotation(RUN_ANNOTATION);
        let deadline = context.reader.facts(newest).await?.deadline(hr.timeout);
        let is_in_time = deadline.is_some_and(|deadline| deadline > Timestamp::now());
        is_running |= plan.is_shown(journal.is_rolling_back(&newest.uid, run));
        is_running |=
            is_in_time && hr.is_suspended() && !run.is_some_and(|run| plan.is_shown(journal.is_abandoned(run)));
    }
    if is_running {
        bail!("a rollback of {} is running; resume it when that has ended", hr.key);
    }
    Ok(())
}

fn without_notes(mut patch: Value, lifts_hold: bool) -> Value {
    let mut keys = Notes::ALL.to_vec();
    keys.push(PROBE);
    if lifts_hold {
        keys.push(KUSTOMIZE_RECONCILE);
    }
    for key in keys {
        patch.put(&["metadata", "annotations", key], Value::Null);
    }
    patch
}

async fn plan_resume(
    context: &Context,
    store: &Store,
    resumed: &ResumedRelease,
    is_lifted: bool,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let ResumedRelease { hr, release, .. } = resumed;
    let mut deployed = None;
    if let Some(newest) = release.as_ref().and_then(Release::newest) {
        match context.body(newest, plan).await {
            Ok((record, _)) => deployed = Some(record),
            Err(error) => plan.warn(format!("{error:#}")),
        }
    }
    let desired = context.reader.desired(hr, deployed.as_deref(), store.inline_values_win()).await;
    let source = chart_source(context, hr).await?;
    let diff = desired_diff(hr, &desired, deployed.as_deref(), source.as_ref());
    let next_chart = deployed.as_deref().map(|record| NextChart::of(hr, source.as_ref(), &ChartRef::of(record)));
    let changes: Vec<Change> = diff.changes().map(|(_, change)| change.clone()).collect();
    // The spec in the cluster is about to be replaced by one that has been built and is known to differ.
    let is_spec_outdated = is_lifted
        && resumed
            .git
            .as_ref()
            .is_some_and(|git| git.is_built && matches!(git.answer, GitAnswer::Matches | GitAnswer::Differs(_)));
    let detail = match &next_chart {
        Some(_) if is_spec_outdated => "Flux then deploys what Git has".into(),
        None => "Flux acts on it again".into(),
        Some(_) if !changes.is_empty() => {
            Sentence::from("Flux will then upgrade: ").and(Sentence::of_changes(&changes, 3, Wording::LastSteps(3)))
        }
        Some(_) if plan.preparation.waits_for_git() => "Flux then deploys what Git has".into(),
        Some(NextChart::Unknown(_)) => "its values are the same as those deployed".into(),
        Some(NextChart::Same | NextChart::Other(_)) => {
            "its chart version and values are the same as those deployed".into()
        }
    };

    let is_forced = resumed.is_forced();
    let mut patch =
        if is_forced { Trigger { force: true, ..Trigger::default() }.patch(plan.made_at) } else { json!({}) };
    patch.put(&["spec", "suspend"], Value::Null);
    let patch = without_notes(patch, hr.notes.git_hold.is_some() && !is_lifted);
    let patch = GuardedPatch::merge(&hr.address, &hr.uid, patch).expecting(&hr.object(), &["spec"]);
    plan.step(Verb::Resume, &hr.address, detail, Op::Patch(patch));
    plan.last_step_depends_on(&json!([desired.values, source.as_ref().map(|source| &source.revision)]));
    // Having Git applied changes the spec on the way, but only to what this plan has already compared.
    let matching = resumed.git.as_ref().filter(|git| git.answer == GitAnswer::Matches);
    if let Some(commit) = matching.and_then(|git| git.commit.as_ref()) {
        plan.last_step_is_harmless(Some(&json!([hr.uid, commit.full()])));
    }

    let id = &hr.key;
    if let Some(NextChart::Unknown(why)) = &next_chart {
        plan.warn(Warning::about(id, |it| {
            format!("the chart version that Flux will deploy for {it} is unknown: {why}")
        }));
    }
    if is_forced {
        plan.warn(Warning::about(id, |it| {
            format!("Flux did not create the newest revision of {it}, so it will replace that revision with an upgrade")
        }));
    } else if hr.controller.upgrades_on_every_resume {
        plan.warn(Warning::about(id, |it| {
            format!("the controller of {it} upgrades on every resume, even with nothing to change")
        }));
    }
    if hr.applier.declared_suspend == Some(true) && Git::of(context, hr).await?.enforces("/spec/suspend") {
        let applier = hr.applier.name();
        plan.warn(Warning::about(id, |it| {
            format!("Git sets spec.suspend for {it}, so {applier} will undo this resume at its next sync")
        }));
    }
    if let Some(release) = release
        && let Some(record) = &deployed
    {
        if let Some(next_chart) = next_chart.as_ref().filter(|_| !is_spec_outdated) {
            warn_of_earlier_failure(context, release, record, &desired, next_chart, plan).await;
        }
        let upgrades = is_forced || !changes.is_empty() || hr.controller.upgrades_on_every_resume;
        if (upgrades || hr.corrects_drift) && record.status() == Status::Deployed {
            let undoer = if upgrades { "the upgrade" } else { "drift correction" };
            for change in describe_drift(context, release, record, plan).await? {
                plan.warn(Sentence::from(format!("{undoer} will undo a change made by hand in {id}: ")).and(change));
            }
        }
    }
    diff.blind_spots.iter().for_each(|spot| plan.note_blind_spot(spot.clone()));
    if deployed.is_some() && !is_spec_outdated {
        plan.diff = Some(diff);
    }
    Ok(())
}

async fn warn_of_earlier_failure(
    context: &Context,
    release: &Release,
    deployed: &Record,
    desired: &Desired,
    next_chart: &NextChart,
    plan: &mut PlanBuilder,
) {
    let version = match next_chart {
        NextChart::Same => ChartRef::of(deployed).version,
        NextChart::Other(version) => version.clone(),
        NextChart::Unknown(_) => return,
    };
    let values_hash = Summary::hash_values(&desired.values);
    for meta in release.records.iter().rev().take(REVISIONS_COMPARED) {
        // A revision that cannot be read tells nothing either way.
        let Ok(earlier) = context.reader.summary(meta).await else { continue };
        if earlier.values_hash != values_hash || !earlier.chart.is_version(&version) {
            continue;
        }
        let id = &release.id;
        let revision = earlier.revision();
        if earlier.has_failed() {
            let error = &earlier.description;
            plan.warn_first(format!(
                "the same chart and values of {id} already failed as revision {revision}: {error}"
            ));
        } else if earlier.has_failed_test {
            plan.warn_first(format!(
                "the same chart and values of {id} already failed their tests as revision {revision}"
            ));
        }
        // Only the latest attempt with these inputs counts.
        return;
    }
}
