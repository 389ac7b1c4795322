//! Failures that Helm's error explains, and those that nothing does.

use super::explanation::{Failure, Outlook, SHOWN_FAULTS};
use crate::diagnose::attempt::LastError;
use crate::diagnose::cause::Cause;
use crate::diagnose::examination::RefusedChange;
use crate::diagnose::facts::Facts;
use crate::diagnose::finding::Remedy;
use crate::diagnose::objects::Relation;
use crate::diff::{Sentence, Wording};
use crate::k8s::Replacement;
use crate::text::{count, some_of};

pub(super) fn strategy_switch(facts: &Facts, last: &LastError) -> Option<Failure> {
    if !last.error.forbids_rolling_update() || last.revisions.is_empty() {
        return None;
    }
    let switched = facts.seen.attempt.as_ref()?.without_rolling_update.iter();
    let workloads: Vec<_> = switched.filter(|id| last.error.0.contains(&format!("\"{}\"", id.name))).cloned().collect();
    if workloads.is_empty() {
        return None;
    }
    let names = some_of(&workloads, 2);
    let sentence = format!("the new update strategy of {names} conflicts with rollingUpdate in the live object");
    let advice = "Remove rollingUpdate from the live object and try again. Kubernetes added that field as a \
        default, so nothing needs to change in Git.";
    let outlook = Outlook::WorksAfter(Remedy::SwitchStrategy);
    Some(Failure::new(Cause::StrategySwitch, sentence, advice, outlook))
}

pub(super) fn immutable_field(facts: &Facts, last: &LastError) -> Option<Failure> {
    let known = last.error.known().filter(|known| known.cause == Cause::ImmutableField)?;
    let refused = facts.seen.attempt.as_ref().map_or(&[][..], |attempt| &attempt.refused);
    let first = refused.first().filter(|_| !last.revisions.is_empty())?;
    // Without Flux, nothing makes the object again until somebody upgrades, which only a Job can wait for.
    let is_made_again = facts.active_hr().is_some_and(|hr| hr.controller.can_reset_retries && !hr.is_ready());
    let can_replace = refused.iter().all(|it| it.replacement.is_some() && (is_made_again || it.id.kind == "Job"));
    let mut sentence = match first.changes.first().and_then(|change| change.path.keys().nth(1)) {
        // The server names no field of this kind.
        Some(field) if first.id.kind == "StatefulSet" => format!("{field} is immutable in {}", first.id),
        _ => last.error.in_short(),
    };
    if refused.len() > 1 {
        sentence += &format!(" (and in {})", count(refused.len() - 1, "more object"));
    }
    let mut failure = Failure::new(known.cause, sentence, known.advice, Outlook::FailsAgain);
    if can_replace {
        let name = |it: &RefusedChange| match it.replacement {
            Some(Replacement::LeavingPods) => format!("{} without its pods", it.id),
            _ => it.id.to_string(),
        };
        let names = some_of(refused.iter().map(name), 3);
        let price = if first.id.kind == "Job" { "It will run again." } else { "The plan says what that interrupts." };
        failure.advice = format!(
            "If the change is intended, delete {names}, so that the next upgrade recreates it. {price} Otherwise revert \
             the change in Git."
        );
        failure.outlook = Outlook::WorksAfter(Remedy::Recreate(refused.iter().map(|it| it.id.clone()).collect()));
    }
    let changed = refused.iter().filter(|it| !it.changes.is_empty()).map(|it| {
        Sentence::from(format!("in {}: ", it.id)).and(Sentence::of_changes(
            &it.changes,
            SHOWN_FAULTS,
            Wording::WholePath,
        ))
    });
    Some(failure.with_evidence(changed))
}

pub(super) fn known_error(last: &LastError) -> Option<Failure> {
    let known = last.error.known()?;
    // Who owns an object or a field, and which kinds are served, can change without a change in Git.
    let is_in_cluster = matches!(known.cause, Cause::OwnershipConflict | Cause::KindNotServed | Cause::Error);
    let outlook = if is_in_cluster { Outlook::MayWork } else { Outlook::FailsAgain };
    Some(Failure::new(known.cause, last.error.in_short(), known.advice, outlook))
}

/// No rule knows the error, so all that can be given is what else is so.
pub(super) fn other_error(facts: &Facts, last: &LastError) -> Failure {
    let mut failure = if last.error.0.is_empty() {
        let advice = "Read the HelmRelease's events and the controller's log.";
        Failure::new(Cause::Error, "the error could not be read", advice, Outlook::MayWork)
    } else {
        Failure::new(Cause::Error, last.error.in_short(), "Fix the error shown above.", Outlook::MayWork)
    };
    if last.error.names_its_cause() {
        return failure;
    }
    let objects = &facts.objects;
    let unready =
        objects.all().filter(|(_, member, status)| status.is_unready() && member.relation == Relation::Listed);
    let unready = unready.take(SHOWN_FAULTS).map(|(_, member, _)| objects.describe_with_age(member));
    failure.is_proved = false;
    failure.with_evidence(unready).with_evidence(what_changed(facts, last))
}

/// How the attempt differs from the last revision that worked.
pub(super) fn what_changed(facts: &Facts, last: &LastError) -> Vec<Sentence> {
    let before = last.revisions.last().map_or(u32::MAX, |first| first.revision());
    let Some(good) = facts.seen.history().last_good_before(before) else { return Vec::new() };
    let lead = format!("since revision {}, ", good.revision());
    let mut changes = Vec::new();
    let reported = facts.hr().map(|hr| &hr.attempted_version).filter(|version| !version.is_empty());
    let attempted = last.revisions.first().map(|failed| &failed.chart.version).or(reported);
    if let Some(version) = attempted.filter(|version| **version != good.chart.version) {
        changes.push(format!("{lead}the chart went from {} to {version}", good.chart.version).into());
    }
    let recorded = facts.seen.attempt.as_ref().filter(|_| !last.revisions.is_empty()).map(|it| &it.new_values);
    let desired = facts.seen.desired.as_ref().map_or(&[][..], |desired| &desired.differing);
    match recorded {
        Some(values) if !values.is_empty() => {
            let values = Sentence::of_changes(values, SHOWN_FAULTS, Wording::WholePath);
            changes.push(Sentence::from(format!("{lead}its values changed: ")).and(values));
        }
        None if !desired.is_empty() => {
            changes
                .push(format!("these values differ from the deployed ones: {}", some_of(desired, SHOWN_FAULTS)).into());
        }
        Some(_) | None => {}
    }
    changes
}
