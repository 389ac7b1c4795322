//! The cause of a failed Helm action, from behind Helm's "timed out" and the controller's wrapping.

use super::attempt::{LastError, PodEvidence, unnamed_install};
use super::cause::{Cause, advice_for};
use super::examination::{ObservedHook, Presence, RefusedChange, RememberedPod};
use super::facts::Facts;
use super::finding::{Finding, Remedy};
use super::health::Serving;
use super::helm_error::HelmError;
use super::objects::{Member, Relation, Sight};
use crate::diff::{Sentence, Wording};
use crate::flux::{Condition, Obstacle};
use crate::helm::Status;
use crate::k8s::workload::rolls_pods;
use crate::k8s::{ContainerRole, Event, FaultKind, ObjectId, ObjectStatus, PodFault, Replacement};
use crate::text::{count, some_of};

const SHOWN_FAULTS: usize = 3;

pub struct Failure {
    pub cause: Cause,
    /// The cause in a few words.
    pub sentence: Sentence,
    pub advice: String,
    pub outlook: Outlook,
    /// The revision to roll back to, if that would undo anything.
    pub way_back: Option<u32>,
    /// The object that Helm waited for in vain, or the deepest broken one below that.
    pub object: Option<ObjectId>,
    is_proved: bool,
    evidence: Vec<Sentence>,
}

/// What another attempt with the same chart and values would do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outlook {
    FailsAgain,
    MayWork,
    /// It cannot work until this has been done.
    MayWorkAfter(Remedy),
    /// The cause has gone.
    Works,
    /// It works once this has been done.
    WorksAfter(Remedy),
}

impl Failure {
    /// The one place that picks a cause. The first rule that fits decides.
    pub fn of(facts: &Facts) -> Self {
        let last = LastError::of(facts);
        let mut failure = failed_test(facts, &last)
            .or_else(|| leftover_hook(facts, &last))
            .or_else(|| strategy_switch(facts, &last))
            .or_else(|| immutable_field(facts, &last))
            .or_else(|| known_error(&last))
            .or_else(|| failed_hook(facts, &last))
            .or_else(|| given_up_wait(facts, &last))
            .unwrap_or_else(|| other_error(facts, &last));
        if let Some(revision) = last.revisions.first().filter(|revision| revision.has_failed()) {
            let when = facts.ago(revision.deployed_at);
            failure
                .evidence
                .insert(0, format!("revision {} failed {when}: {}", revision.revision(), last.error.0).into());
        }
        failure.evidence.extend(effect_on_service(facts).map(Sentence::from));
        // A rollback would wait for the same pod.
        let is_blocked = matches!(failure.outlook, Outlook::MayWorkAfter(Remedy::DeletePod(_)));
        failure.way_back = facts.way_back().filter(|_| !is_blocked);
        failure
    }

    fn new(cause: Cause, sentence: impl Into<Sentence>, advice: impl Into<String>, outlook: Outlook) -> Self {
        Self {
            cause,
            sentence: sentence.into(),
            advice: advice.into(),
            outlook,
            way_back: None,
            object: None,
            is_proved: true,
            evidence: Vec::new(),
        }
    }

    fn with_evidence(mut self, evidence: impl IntoIterator<Item = impl Into<Sentence>>) -> Self {
        self.evidence.extend(evidence.into_iter().map(Into::into));
        self
    }

    /// Whether its evidence already has the error that this condition reports.
    pub fn quotes(&self, condition: &Condition) -> bool {
        let error = HelmError::within(&condition.message).0;
        self.evidence.iter().any(|fact| fact.spelled().contains(error))
    }

    /// Puts the cause in front of a finding's summary, which says what became of the failure.
    pub fn explain(&self, mut finding: Finding) -> Finding {
        finding.summary = self.sentence.clone().and("; ").and(finding.summary);
        if !self.is_proved {
            finding = finding.proved(false);
        }
        finding.cause(self.cause).evidence(self.evidence.clone())
    }
}

/// The hooks of the attempt that the error is about.
fn hooks<'a>(facts: &Facts<'a>, last: &LastError) -> &'a [ObservedHook] {
    let is_in_record = !last.revisions.is_empty() || facts.status() == Status::Uninstalling;
    match &facts.seen.attempt {
        Some(attempt) if is_in_record => &attempt.hooks,
        _ => &[],
    }
}

fn failed_test(facts: &Facts, last: &LastError) -> Option<Failure> {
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

fn leftover_hook(facts: &Facts, last: &LastError) -> Option<Failure> {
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

fn strategy_switch(facts: &Facts, last: &LastError) -> Option<Failure> {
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

fn known_error(last: &LastError) -> Option<Failure> {
    let known = last.error.known()?;
    // Who owns an object or a field, and which kinds are served, can change without a change in Git.
    let is_in_cluster = matches!(known.cause, Cause::OwnershipConflict | Cause::KindNotServed | Cause::Error);
    let outlook = if is_in_cluster { Outlook::MayWork } else { Outlook::FailsAgain };
    Some(Failure::new(known.cause, last.error.in_short(), known.advice, outlook))
}

fn failed_hook(facts: &Facts, last: &LastError) -> Option<Failure> {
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

fn immutable_field(facts: &Facts, last: &LastError) -> Option<Failure> {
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

/// What Helm waited for explains a wait that was given up, and no other error.
fn given_up_wait(facts: &Facts, last: &LastError) -> Option<Failure> {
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
        FaultKind::Crash | FaultKind::NotReady if worst.is_gone => {
            "The pod is gone, so look for its log in your log storage."
        }
        _ => advice_for(kind),
    };
    let mut failure = Failure::new(Cause::PodsNotReady, worst.sentence(), advice, outlook);
    failure.is_proved = unnamed_install(facts).is_none();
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
        && objects.unread().next().is_none()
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

/// No rule knows the error, so all that can be given is what else is so.
fn other_error(facts: &Facts, last: &LastError) -> Failure {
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

fn unread_objects(facts: &Facts) -> Option<String> {
    let unread: Vec<&ObjectId> = facts.objects.unread().map(|(member, _)| &member.id).collect();
    (!unread.is_empty()).then(|| format!("{} could not be read, and may be what it waited for", some_of(unread, 3)))
}

/// How the attempt differs from the last revision that worked.
fn what_changed(facts: &Facts, last: &LastError) -> Vec<Sentence> {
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

fn effect_on_service(facts: &Facts) -> Option<String> {
    let live = facts.seen.live.as_ref()?;
    if let Some(down) = live.down() {
        return Some(format!("service down: {} has no ready pod", down.id));
    }
    let (ready, wanted) = live.replicas()?;
    let service = match facts.health.serving {
        Some(Serving::Down) => "down",
        Some(Serving::Degraded) => "degraded",
        Some(Serving::Up | Serving::Idle) | None => "up",
    };
    Some(format!("deploy blocked, service {service}: {ready} of {wanted} pods are ready"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::diagnose::testing::*;
    use crate::diagnose::{Attempt, RememberedPod};
    use crate::helm::Object;
    use crate::k8s::Pod;

    const TIMEOUT: &str = "context deadline exceeded";

    fn failed(revision: u32, minutes: i64, error: &str) -> Rev {
        let description = format!("Upgrade \"web\" failed: {error}");
        Rev::new(revision)
            .image("app:2")
            .status("failed")
            .minutes_ago(minutes)
            .with("config.new", 1)
            .with("info.description", description)
    }

    fn rollback(revision: u32, minutes: i64) -> Rev {
        Rev::new(revision).minutes_ago(minutes).with("info.description", "Rollback to 1")
    }

    fn reporting(error: &str) -> Hr {
        let message = format!("Helm upgrade failed for release shop/web with chart app@1.0.0: {error}");
        let hr = Hr::new("web").condition("Released", "False", "UpgradeFailed", &message, 1);
        hr.condition("Ready", "False", "RetryAfterInterval", "Will retry after 3m0s", 1)
    }

    fn once(error: &str) -> Scene {
        Scene::new([Rev::new(1), failed(2, 5, error)])
    }

    fn remediated() -> Scene {
        Scene::new([Rev::new(1), failed(2, 5, TIMEOUT), rollback(3, 2)]).hr(reporting(TIMEOUT))
    }

    fn with_hook(scene: Scene, event: &str, made_minutes_ago: Option<i64>) -> Scene {
        let id = Object::new(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "db"}}), "shop").id;
        let created = made_minutes_ago.map(minutes_ago);
        let hook = ObservedHook {
            id,
            events: vec![event.into()],
            has_failed: true,
            is_replaced: false,
            created,
            pods: vec![],
        };
        scene.seeing(|seen| seen.attempt = Some(Attempt { hooks: vec![hook], ..Attempt::default() }))
    }

    /// Flux has uninstalled the failed install, and its error does not say what it waited for.
    fn uninstalled() -> Scene {
        let error = "client rate limiter Wait returned an error: rate: Wait(n=1) would exceed context deadline";
        let message = format!("Helm install failed for release shop/web with chart app@1.0.0: {error}");
        let hr = Hr::new("web").with("status.installFailures", 1);
        let hr = hr.condition("Released", "False", "InstallFailed", &message, 1);
        Scene::new([]).hr(hr.condition("Ready", "False", "UninstallSucceeded", "", 1))
    }

    #[test]
    fn the_pods_of_an_uninstalled_release_are_found_by_an_earlier_error_or_else_by_their_names() {
        let pull = |pod| warning("Pod", pod, "Failed", "Failed to pull image \"app:2\"", 2);
        let named = "Helm install failed: timeout waiting for: [Deployment/shop/front status: 'InProgress']";
        let earlier = warning("HelmRelease", "web", "InstallFailed", named, 3);
        for (case, scene, expected) in [
            ("named", uninstalled().event(earlier).event(pull("front-5d8f-abcde")), (Cause::PodsNotReady, true)),
            ("named after it", uninstalled().event(pull("web-api-5d8f-abcde")), (Cause::PodsNotReady, false)),
            ("another's pod", uninstalled().event(pull("cobweb-5d8f-abcde")), (Cause::Timeout, true)),
        ] {
            let failure = scene.with_facts(Failure::of);
            assert_eq!((failure.cause, failure.is_proved), expected, "{case}");
        }
    }

    #[test]
    fn a_hook_that_never_started_gets_the_advice_for_its_fault() {
        let failure = |event: &str, secret: &str| {
            let listed = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}});
            let attempt = failed(2, 5, &format!("{event} hooks failed: timed out")).objects(vec![listed]);
            let lack = warning("Pod", "db-abcde", "Failed", &format!("Error: secret \"{secret}\" not found"), 4);
            with_hook(Scene::new([Rev::new(1), attempt]), event, None).event(lack).with_facts(Failure::of)
        };
        let too_early = failure("pre-upgrade", "login");
        let sentence = "pre-upgrade hook Job/db needs Secret/login, which Helm makes only after it";
        assert_eq!(too_early.sentence.spelled(), sentence);
        assert!(matches!(too_early.outlook, Outlook::FailsAgain));
        for other in [failure("pre-upgrade", "other"), failure("post-upgrade", "login")] {
            assert_eq!(other.advice, advice_for(FaultKind::MissingConfig));
        }
    }

    #[test]
    fn a_rollback_is_no_way_out_while_only_pre_upgrade_hooks_have_run() {
        let hook = "pre-upgrade hooks failed: job db failed";
        let way_back = |scene: Scene| scene.with_facts(Failure::of).way_back;
        assert_eq!(way_back(once(hook)), None);
        assert_eq!(way_back(once("post-upgrade hooks failed: job db failed")), Some(1));
        assert_eq!(way_back(Scene::new([Rev::new(1), failed(2, 9, TIMEOUT), failed(3, 5, hook)])), Some(1));
    }

    #[test]
    fn the_newest_evidence_gives_the_cause() {
        let pull = || waiting_pod("ImagePullBackOff", 0, 200);
        let cannot_pull = "a pod cannot pull image app:2 (ImagePullBackOff)";
        let pull_event =
            |minutes| warning("Pod", "web-5d8f-abcde", "Failed", "Failed to pull image \"app:2\"", minutes);
        let remembered = RememberedPod { pod: Pod::new(&pull()), at: minutes_ago(4), hook: None };
        let tested = json!([{"kind": "Job", "name": "db", "events": ["test"], "last_run": {"phase": "Failed"}}]);
        let forbidden = r#"Deployment.apps "web" is invalid: spec.strategy.rollingUpdate: Forbidden"#;
        let switched =
            Attempt { without_rolling_update: vec![Object::new(deployment(""), "shop").id], ..Attempt::default() };
        let cases = [
            ("a pod explains a timeout", once(TIMEOUT).pods([pull()]), Cause::PodsNotReady, cannot_pull),
            ("a pod explains no other error", once("boom").pods([pull()]), Cause::Error, "boom"),
            (
                "the rate limiter's deadline is a timeout",
                once("client rate limiter Wait returned an error: would exceed context deadline").pods([pull()]),
                Cause::PodsNotReady,
                cannot_pull,
            ),
            (
                "a newer condition beats an older revision",
                Scene::new([Rev::new(1), failed(2, 90, TIMEOUT), rollback(3, 80)]).hr(reporting("host is required")),
                Cause::Error,
                "host is required",
            ),
            (
                "a newer revision beats an older condition",
                Scene::new([failed(2, 0, "boom")]).hr(reporting("host is required")),
                Cause::Error,
                "boom",
            ),
            (
                "an earlier attempt at the same thing says more than a timeout",
                Scene::new([failed(2, 9, "boom"), failed(3, 5, TIMEOUT)]),
                Cause::Error,
                "boom",
            ),
            (
                "an attempt at something else says nothing",
                Scene::new([failed(2, 9, "boom").with("config.new", 2), failed(3, 5, TIMEOUT)]),
                Cause::Timeout,
                TIMEOUT,
            ),
            (
                "an event outlives the pod",
                remediated().event(pull_event(4)),
                Cause::PodsNotReady,
                "a pod cannot pull image app:2 (ErrImagePull)",
            ),
            (
                "an event from before the attempt is not about it",
                remediated().event(pull_event(30)),
                Cause::Timeout,
                TIMEOUT,
            ),
            (
                "nor is a pod from before it, after a rollback",
                remediated().pods([waiting_pod("CrashLoopBackOff", 9, 9000)]),
                Cause::Timeout,
                TIMEOUT,
            ),
            (
                "what the dashboard saw is remembered",
                remediated().seeing(|seen| seen.remembered_pods = vec![remembered]),
                Cause::PodsNotReady,
                cannot_pull,
            ),
            (
                "ready pods mean that the cause has gone",
                once(TIMEOUT).workload(serving(2, 2)).live(|_| ()).event(pull_event(4)),
                Cause::Timeout,
                "it timed out, but its pods have become ready since",
            ),
            (
                "a hook is named with its event",
                with_hook(once("pre-upgrade hooks failed: job db failed"), "pre-upgrade", None),
                Cause::FailedHook,
                "pre-upgrade hook Job/db failed",
            ),
            (
                "a hook that is older than the attempt is left over",
                with_hook(once("spec.template: field is immutable"), "pre-upgrade", Some(60)),
                Cause::LeftoverHook,
                "pre-upgrade hook Job/db is left over from an earlier attempt",
            ),
            (
                "a failed test is a test",
                with_hook(Scene::new([Rev::new(1).with("hooks", tested)]), "test", None),
                Cause::FailedTest,
                "test Job/db failed, and the new version is live",
            ),
            (
                "a defaulted field blocks a new strategy",
                once(forbidden).seeing(|seen| seen.attempt = Some(switched)),
                Cause::StrategySwitch,
                "the new update strategy of Deployment/web conflicts with rollingUpdate in the live object",
            ),
        ];
        for (name, scene, cause, sentence) in cases {
            let failure = scene.with_facts(Failure::of);
            assert_eq!((failure.cause, failure.sentence.spelled().as_str()), (cause, sentence), "{name}");
        }
    }
}
