//! Failures of hooks and tests.

use super::explanation::{Failure, Outlook};
use crate::diagnose::attempt::LastError;
use crate::diagnose::cause::{Cause, advice_for};
use crate::diagnose::examination::{ObservedHook, RememberedPod};
use crate::diagnose::facts::Facts;
use crate::diagnose::finding::Remedy;
use crate::flux::Obstacle;
use crate::helm::Status;
use crate::k8s::{Event, FaultKind, ObjectId, PodFault};

pub(super) fn failed_test(facts: &Facts, last: &LastError) -> Option<Failure> {
    let is_reported = facts.hr().is_some_and(|hr| hr.blocked_by(Obstacle::Test).is_some());
    let is_recorded = last.revisions.first().is_some_and(|revision| revision.has_failed_test && !revision.has_failed());
    if !is_reported && !is_recorded {
        return None;
    }
    let test = hooks(facts, last).iter().find(|hook| hook.is_test() && hook.has_failed);
    let mut sentence = match test {
        Some(test) => format!("test {} failed", test.id),
        None => format!("a test failed ({})", last.error.0),
    };
    let is_live = facts.newest().is_some_and(|newest| newest.has_failed_test && newest.status == Status::Deployed);
    if is_live {
        sentence += ", and the new version is live";
    }
    let advice = if test.is_some_and(|test| test.created.is_none()) {
        "Find out why the test failed. Its pod has been deleted, so look for its log in your log storage."
    } else {
        "Read the test pod's log."
    };
    let failure = Failure::new(Cause::FailedTest, sentence, advice, Outlook::MayWork);
    Some(failure.with_evidence(test.into_iter().flat_map(|test| hook_evidence(facts, test))))
}

pub(super) fn leftover_hook(facts: &Facts, last: &LastError) -> Option<Failure> {
    let began = last.revisions.first()?.deployed_at?;
    let is_leftover = |hook: &&ObservedHook| {
        !hook.is_replaced && !hook.is_test() && hook.created.is_some_and(|made| made.as_second() < began.as_second())
    };
    let hook = hooks(facts, last).iter().find(is_leftover)?;
    let sentence = format!("{} is left over from an earlier attempt", name_hook(hook, last));
    let advice = "Save the hook's log if you need it, then delete the hook and try again. To prevent this, add \
        before-hook-creation to its helm.sh/hook-delete-policy in the chart.";
    let outlook = Outlook::WorksAfter(Remedy::DeleteHook(hook.id.clone()));
    let made = format!(
        "{} was created {}, and its hook-delete-policy does not remove it before the next run",
        hook.id,
        facts.ago(hook.created)
    );
    Some(Failure::new(Cause::LeftoverHook, sentence, advice, outlook).with_evidence([made]))
}

pub(super) fn failed_hook(facts: &Facts, last: &LastError) -> Option<Failure> {
    let advice = "Read the hook's log and fix what it reports.";
    let Some(hook) = hooks(facts, last).iter().find(|hook| !hook.is_test()) else {
        let recorded = last.revisions.first().and_then(|revision| revision.failed_hook.as_ref());
        let sentence = match (last.error.hook_event(), recorded) {
            (Some(event), Some(hook)) => format!("{event} hook {hook} failed"),
            (None, Some(hook)) => format!("hook {hook} failed"),
            (Some(_), None) => last.error.0.into(),
            (None, None) => return None,
        };
        return Some(Failure::new(Cause::FailedHook, sentence, advice, Outlook::MayWork));
    };
    let sentence = format!("{} failed", name_hook(hook, last));
    let mut failure = Failure::new(Cause::FailedHook, sentence, advice, Outlook::MayWork);
    // Only a container that has run has a log to read.
    if let Some(fault) =
        hook_fault(facts, hook).filter(|it| !matches!(it.kind(), FaultKind::Crash | FaultKind::NotReady))
    {
        failure.advice = advice_for(fault.kind()).into();
        if let Some(needed) = made_after_hook(&fault, last) {
            failure.sentence =
                format!("{} needs {needed}, which Helm makes only after it", name_hook(hook, last)).into();
            failure.advice = format!(
                "Make {needed} a hook with a lower weight, or have {} run after the objects are made.",
                hook.id
            );
            failure.outlook = Outlook::FailsAgain;
        }
    }
    if hook.created.is_some() && !hook.is_replaced {
        failure.advice += &format!(" {} has to be deleted, or it blocks the next attempt.", hook.id);
        failure.outlook = Outlook::MayWorkAfter(Remedy::DeleteHook(hook.id.clone()));
    }
    Some(failure.with_evidence(hook_evidence(facts, hook)))
}

/// The hooks of the attempt that the error is about.
fn hooks<'a>(facts: &Facts<'a>, last: &LastError) -> &'a [ObservedHook] {
    let is_in_record = !last.revisions.is_empty() || facts.status() == Status::Uninstalling;
    match &facts.seen.attempt {
        Some(attempt) if is_in_record => &attempt.hooks,
        _ => &[],
    }
}

fn last_pod_of<'f>(facts: &Facts<'f>, hook: &ObservedHook) -> Option<&'f RememberedPod> {
    let pods = facts.seen.remembered_pods.iter().filter(|it| it.hook.as_ref().is_some_and(|(id, _)| *id == hook.id));
    pods.max_by_key(|remembered| remembered.pod.created)
}

fn events_of<'f>(facts: &Facts<'f>, ObservedHook { id, .. }: &'f ObservedHook) -> impl Iterator<Item = &'f Event> {
    facts.seen.events.iter().filter(|event| event.concerns(&id.kind, &id.namespace, &id.name))
}

fn hook_fault(facts: &Facts, hook: &ObservedHook) -> Option<PodFault> {
    let of_pod = last_pod_of(facts, hook).and_then(|remembered| remembered.pod.fault.clone());
    // An earlier event may tell of something that has passed.
    let of_newest_event = || PodFault::from_event(events_of(facts, hook).max_by_key(|event| event.last_seen)?);
    of_pod.filter(PodFault::is_definite).or_else(of_newest_event)
}

/// The object of the manifest that a hook's pod lacks, if the hook runs before the manifest is applied.
fn made_after_hook<'l>(fault: &PodFault, last: &'l LastError) -> Option<&'l ObjectId> {
    let said = fault.to_string();
    let attempt =
        last.revisions.first().filter(|_| last.error.hook_event().is_some_and(|it| it.starts_with("pre-")))?;
    let is_missed = |id: &&ObjectId| said.contains(&format!("{} \"{}\" not found", id.kind.to_lowercase(), id.name));
    attempt.objects.iter().map(|listed| &listed.id).find(is_missed)
}

/// `pre-upgrade hook Job/migrate`.
fn name_hook(hook: &ObservedHook, last: &LastError) -> String {
    let is_install = last.revisions.first().is_some_and(|revision| revision.description.starts_with("Release "));
    let action = if is_install { "install" } else { "upgrade" };
    let likeliest = hook.events.iter().find(|event| event.ends_with(action)).or(hook.events.first());
    match last.error.hook_event().or(likeliest.map(String::as_str)) {
        Some(event) => format!("{event} hook {}", hook.id),
        None => format!("hook {}", hook.id),
    }
}

/// What its pod and that pod's log say, even if they have been deleted since.
fn hook_evidence(facts: &Facts, hook: &ObservedHook) -> Vec<String> {
    let mut evidence = Vec::new();
    if let Some(remembered) = last_pod_of(facts, hook) {
        let pod = &remembered.pod;
        evidence.extend(pod.fault.iter().map(|fault| format!("{} {fault}", pod.address)));
        let log = remembered.hook.as_ref().map_or("", |(_, log)| log.trim_end());
        evidence.extend(log.lines().last().map(|line| format!("the log of {} ends: {line}", pod.address)));
    } else {
        let newest =
            events_of(facts, hook).max_by_key(|event| (PodFault::from_event(event).is_some(), event.last_seen));
        evidence.extend(
            newest.map(|event| format!("an event of the hook {}: {}", facts.ago(event.last_seen), event.message)),
        );
    }
    if hook.created.is_none() {
        evidence.push(format!("{} no longer exists", hook.id));
    }
    evidence
}
