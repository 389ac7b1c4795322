//! A wait that Helm gave up, explained by whatever it waited for.

use super::errors::what_changed;
use super::explanation::{Failure, Outlook, SHOWN_FAULTS};
use crate::diagnose::attempt::{LastError, PodEvidence, unnamed_install};
use crate::diagnose::cause::{Cause, advice_for};
use crate::diagnose::examination::Presence;
use crate::diagnose::facts::Facts;
use crate::diagnose::finding::Remedy;
use crate::diagnose::health::Serving;
use crate::diagnose::objects::{Member, Sight};
use crate::diagnose::suspects::named_by;
use crate::helm::Status;
use crate::k8s::workload::rolls_pods;
use crate::k8s::{ContainerRole, FaultKind, ObjectId, ObjectStatus, PodFault};
use crate::text::some_of;

/// What Helm waited for explains a wait that was given up, and no other error.
pub(super) fn given_up_wait(facts: &Facts, last: &LastError) -> Option<Failure> {
    if !last.error.is_wait() && !last.error.0.is_empty() {
        return None;
    }
    let faults = last.pod_faults(facts);
    let evidence = faults.iter().take(SHOWN_FAULTS).map(|fault| &fault.source);
    if has_recovered(facts) {
        let sentence = "it timed out, but its pods have become ready since";
        let advice = "The cause of the failure is gone.";
        return Some(Failure::new(Cause::Timeout, sentence, advice, Outlook::Works).with_evidence(evidence));
    }
    let of_pods = |is_wanted: fn(&PodFault) -> bool| {
        let worst = faults.first().filter(|worst| is_wanted(&worst.fault))?;
        Some(unready_pod(facts, worst).with_evidence(evidence.clone()))
    };
    // Helm's error names what it waited for, and a pod's trouble may have come and gone before that.
    let named = unready_object(facts, |member| last.error.names(&member.id));
    let is_workload_named = last.error.awaited().any(|[kind, ..]| kind == "Job" || rolls_pods(kind));
    if !is_workload_named && named.is_some() {
        return named;
    }
    let failure = of_pods(PodFault::is_definite)
        .or(named)
        .or_else(|| unready_object(facts, |_| true))
        .or_else(|| of_pods(|_| true))
        .or_else(|| removed_object(facts, last));
    if failure.is_some() || last.error.0.is_empty() {
        return failure;
    }
    let unready =
        facts.objects.awaited().next().map(|(_, member)| format!("timed out on {}", facts.objects.describe(member)));
    let advice = "Find out which object was not ready, and why. Only raise the timeout if it was making progress.";
    let failure = Failure::new(Cause::Timeout, unready.unwrap_or(last.error.0.into()), advice, Outlook::MayWork);
    Some(failure.with_evidence(unread_objects(facts)).with_evidence(what_changed(facts, last)))
}

fn unready_pod(facts: &Facts, worst: &PodEvidence) -> Failure {
    let blocker = facts.health.troubled().find_map(|(it, trouble)| trouble.blocking_pod(&it.workload));
    if let Some(pod) = blocker {
        let advice = format!("Delete {}, which its StatefulSet will not replace while it is not ready.", pod.address);
        let outlook = Outlook::MayWorkAfter(Remedy::DeletePod(ObjectId::at(&pod.address)));
        return Failure::new(Cause::PodsNotReady, worst.sentence(), advice, outlook);
    }
    let kind = worst.fault.kind();
    let outlook = match kind {
        // Once the attempt's pods are gone, nothing shows whether these have been put right outside Git.
        FaultKind::MissingConfig | FaultKind::Quota | FaultKind::Admission | FaultKind::Unschedulable
            if facts.status() != Status::Failed =>
        {
            Outlook::MayWork
        }
        FaultKind::NodeLost | FaultKind::Evicted | FaultKind::Terminating | FaultKind::SchedulingGate => {
            Outlook::MayWork
        }
        _ => Outlook::FailsAgain,
    };
    let advice = match kind {
        FaultKind::Crash if worst.is_gone && facts.seen.crash_log.is_some() => {
            "The pod is gone. Read the end of its log, which hrtop has kept."
        }
        FaultKind::Crash | FaultKind::NotReady if worst.is_gone => {
            "The pod is gone, so look for its log in your log storage."
        }
        _ => advice_for(kind),
    };
    let mut failure = Failure::new(Cause::PodsNotReady, worst.sentence(), advice, outlook);
    failure.is_proved = unnamed_install(facts).is_none();
    failure.roots.extend(named_by(&worst.fault, facts.release.target_namespace()));
    let later_hooks = facts.seen.attempt.iter().flat_map(|attempt| &attempt.later_hooks);
    let may_be_waiting =
        worst.role == ContainerRole::Init && worst.fault.is_crash() || worst.fault == PodFault::NotStarted;
    if let Some((hook, event)) = later_hooks.take(1).find(|_| may_be_waiting) {
        failure.advice += &format!(
            " If the pod waits for the work of {hook}, set disableWait, or have the hook run before the pods are made."
        );
        let never_ran = format!("{event} hook {hook} has not run, because Helm runs it only once the pods are ready");
        failure.evidence.push(never_ran.into());
    }
    failure
}

/// An object other than a workload that Helm waits for and that is still not ready, with the deepest cause below it.
fn unready_object(facts: &Facts, is_wanted: impl Fn(&Member) -> bool) -> Option<Failure> {
    let objects = &facts.objects;
    let (place, member) = objects.awaited().find(|(_, member)| member.workload().is_none() && is_wanted(member))?;
    let chain = objects.chain_from(place);
    let root = chain.last()?;
    let sentence = match chain.len() {
        1 => format!("Helm waited for {}", objects.describe(root)),
        _ => format!("Helm waited for {}, whose {}", member.id, objects.describe(root)),
    };
    let advice = format!("Fix what {} reports.", root.id);
    let failure = Failure::new(Cause::ObjectNotReady, sentence, advice, Outlook::FailsAgain);
    let failure = Failure { object: Some(root.id.clone()), ..failure };
    Some(failure.with_evidence(chain.iter().map(|member| objects.describe_with_age(member))))
}

/// A rollback or an uninstall has removed what Helm waited for, so only its events can say why it was not ready.
fn removed_object(facts: &Facts, last: &LastError) -> Option<Failure> {
    let is_present =
        |kind: &str, name: &str| facts.objects.tree.members.iter().any(|it| it.id.kind == kind && it.id.name == name);
    let removed = last.error.awaited().filter(|[kind, _, name]| !is_present(kind, name));
    let events = removed.flat_map(|[kind, namespace, name]| {
        facts.seen.events.iter().filter(move |event| event.concerns(kind, namespace, name))
    });
    let event = events.filter(|event| event.is_warning).max_by_key(|event| event.last_seen)?;
    let object = format!("{}/{}", event.object.kind, event.object.name);
    let sentence = format!("Helm waited for {object}: {}", event.message);
    let failure =
        Failure::new(Cause::ObjectNotReady, sentence, format!("Fix what {object} reported."), Outlook::MayWork);
    Some(failure.with_evidence([format!(
        "{object} has been removed since; its last warning was {}",
        facts.ago(event.last_seen)
    )]))
}

/// The failed revision is still in place, and every object that it waited for is seen to be ready now.
fn has_recovered(facts: &Facts) -> bool {
    let objects = &facts.objects;
    let is_absent = |member: &Member| matches!(member.sight, Sight::Gone | Sight::KindGone) && member.id.kind != "Job";
    let is_unevaluated = |member: &Member| member.has_health_check && member.judgement.status == ObjectStatus::Unjudged;
    facts.status() == Status::Failed
        && facts.newest().is_some_and(|newest| newest.unparsed.is_none())
        && objects.awaited().next().is_none()
        && objects.are_all_read()
        && !objects.tree.members.iter().any(|member| is_absent(member) || is_unevaluated(member))
        && facts
            .seen
            .live
            .as_ref()
            .is_some_and(|live| live.objects.iter().all(|it| it.presence == Presence::Present || it.id.kind == "Job"))
        && matches!(facts.health.serving, Some(Serving::Up | Serving::Idle))
        && objects.having(ObjectStatus::Ok).next().is_some()
        && facts.health.is_settled()
}

fn unread_objects(facts: &Facts) -> Option<String> {
    let unread: Vec<&ObjectId> = facts.objects.unread().map(|(member, _)| &member.id).collect();
    (!unread.is_empty()).then(|| format!("{} could not be read, and may be what it waited for", some_of(unread, 3)))
}
