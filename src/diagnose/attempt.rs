//! Finds the attempt that a failure is about, and the pods that belong to it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::facts::Facts;
use super::helm_error::HelmError;
use crate::flux::{Condition, HelmRelease, Obstacle};
use crate::helm::{Status, Summary};
use crate::k8s::{ContainerRole, Event, LiveWorkload, Pod, PodFault, WorkloadKey};
use crate::store::{Release, Store};

/// Helm stamps a revision with its own clock, and the API server rounds to the second.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);

/// The newest evidence of a failure.
pub struct LastError<'a> {
    /// It is empty if nothing that can be read holds it.
    pub error: HelmError<'a>,
    /// The revisions that failed with it, newest first. An error in a template writes none.
    pub revisions: Vec<&'a Summary>,
    /// When the first attempt with this chart and these values began.
    pub since: Option<Timestamp>,
}

impl<'a> LastError<'a> {
    pub fn of(facts: &Facts<'a>) -> Self {
        let revisions = facts.seen.history().failed_attempts();
        let condition = facts.hr().and_then(failed_condition);
        if let Some(newest) = revisions.first()
            && condition.is_none_or(|condition| !is_newer(facts, condition, newest))
        {
            let since = revisions.last().and_then(|first| first.deployed_at);
            return Self { error: error_of(&revisions, condition), revisions, since };
        }
        let message = match condition {
            Some(condition) => Some(&condition.message),
            None => failure_event(facts).map(|event| &event.message),
        };
        Self {
            error: message.map(|message| HelmError::within(message)).unwrap_or_default(),
            revisions: Vec::new(),
            since: facts.hr().and_then(|hr| start_without_record(hr, condition)),
        }
    }

    fn is_since_start(&self, time: Option<Timestamp>) -> bool {
        match (time, self.since) {
            (Some(time), Some(since)) => time.duration_since(since) >= -CLOCK_SKEW,
            _ => true,
        }
    }

    /// What is or was wrong with the attempt's pods, each with the place that says so. The most telling comes first.
    pub fn pod_faults(&self, facts: &Facts) -> Vec<PodEvidence> {
        let mut faults = Vec::new();
        for pod in self.live_pods(facts) {
            let is_earlier = facts.status() == Status::Failed && is_outgrown(facts, pod);
            let fault = facts.seen.fault_of(pod);
            faults.extend(PodEvidence::of(pod, "").zip(fault).map(|(it, fault)| PodEvidence {
                is_earlier,
                fault,
                ..it
            }));
        }
        for remembered in facts.seen.remembered_pods.iter().filter(|remembered| remembered.hook.is_none()) {
            let when = facts.ago(Some(remembered.at));
            let evidence = PodEvidence::of(&remembered.pod, &format!("hrtop saw this {when}: "));
            faults.extend(evidence.map(|evidence| PodEvidence { is_gone: true, ..evidence }));
        }
        let objects = attempted_objects(facts);
        let install = unnamed_install(facts);
        let is_about_attempt = |event: &&Event| {
            let is_named = objects.iter().any(|(kind, namespace, name)| event.concerns(kind, namespace, name));
            let is_of_rollback =
                all_pods(facts).any(|pod| pod.address.name == event.object.name && is_restored(facts, pod));
            (is_named || install.as_ref().is_some_and(|it| it.may_have_made(event)))
                && self.is_since_start(event.last_seen)
                && !is_of_rollback
        };
        for event in facts.seen.events.iter().filter(is_about_attempt) {
            let Some(fault) = PodFault::from_event(event) else { continue };
            let object = &event.object;
            let when = facts.ago(event.last_seen);
            let source = format!("an event of {}/{} {when}: {}", object.kind, object.name, event.message);
            let (container, is_init) = event.container.clone().filter(|_| fault.is_definite()).unwrap_or_default();
            let workloads = self.revisions.first().into_iter().flat_map(|revision| &revision.workloads);
            let has_several = workloads
                .filter(|it| event.concerns(&it.id.kind, &it.id.namespace, &it.id.name))
                .any(|it| it.images.len() > 1);
            let role = match is_init {
                true => ContainerRole::Init,
                false if has_several && !container.is_empty() => ContainerRole::OneOfSeveral,
                false => ContainerRole::Whole,
            };
            let is_gone = all_pods(facts).all(|pod| pod.address.name != object.name);
            faults.push(PodEvidence { fault, container, role, is_earlier: false, is_gone, source });
        }
        // The sort is stable, so what is so now comes before what was so earlier.
        faults.sort_by_key(|evidence| (!evidence.fault.is_definite(), evidence.is_earlier));
        let mut kinds = BTreeSet::new();
        faults.retain(|evidence| kinds.insert(evidence.fault.kind()));
        faults
    }

    /// The pods that the attempt made. If it replaced none, they are the older ones that it waited for in vain.
    fn live_pods<'f>(&self, facts: &Facts<'f>) -> Vec<&'f Pod> {
        let pods: Vec<&Pod> = all_pods(facts).filter(|pod| pod.is_active() && !is_restored(facts, pod)).collect();
        let new: Vec<&Pod> = pods.iter().copied().filter(|pod| self.is_since_start(pod.created)).collect();
        if new.is_empty() && facts.status() == Status::Failed { pods } else { new }
    }
}

/// One fault of a pod, and the place that tells of it.
pub struct PodEvidence {
    pub fault: PodFault,
    pub container: String,
    pub role: ContainerRole,
    /// An earlier revision made the pod, and the attempt has not replaced it.
    pub is_earlier: bool,
    pub is_gone: bool,
    pub source: String,
}

impl PodEvidence {
    fn of(pod: &Pod, lead: &str) -> Option<Self> {
        Some(Self {
            fault: pod.fault.clone()?,
            container: pod.container.clone(),
            role: pod.container_role,
            is_earlier: false,
            is_gone: false,
            source: format!("{lead}{} {}", pod.address, pod.problem.as_ref()?),
        })
    }

    pub fn sentence(&self) -> String {
        let pod = if self.is_earlier { "a pod of an earlier template" } else { "a pod" };
        format!("{pod} {}{}", self.fault, self.role.naming(&self.container))
    }
}

fn all_pods<'f>(facts: &Facts<'f>) -> impl Iterator<Item = &'f Pod> {
    let in_objects = facts.seen.live.iter().flat_map(|live| &live.objects).flat_map(|object| &object.pods);
    facts.seen.pods.values().flatten().chain(in_objects)
}

fn workload_of<'f>(facts: &'f Facts, pod: &Pod) -> Option<&'f LiveWorkload> {
    let mut workloads = facts.health.workloads.iter().map(|it| it.workload.as_ref());
    workloads.find(|workload| pod.belongs_to(workload.key.kind.as_ref(), &workload.key.name))
}

fn is_outgrown(facts: &Facts, pod: &Pod) -> bool {
    workload_of(facts, pod).is_some_and(|workload| workload.has_outgrown(pod))
}

/// Whether the pod runs what a rollback has put back. It is then no evidence about the attempt before that.
fn is_restored(facts: &Facts, pod: &Pod) -> bool {
    let [newest, failed, ..] = facts.seen.revisions.as_slice() else { return false };
    let Some(workload) = workload_of(facts, pod).filter(|it| it.template.is_some() && it.template == pod.template)
    else {
        return false;
    };
    let template_in = |revision: &Summary| {
        revision.workloads.iter().find(|listed| listed.id == workload.key.id()).map(|listed| listed.template_hash)
    };
    newest.rollback_of().is_some() && template_in(newest) != template_in(failed)
}

/// The attempts began with the present spec. A suspend changes the spec too, so the failure's own time is a bound.
fn start_without_record(hr: &HelmRelease, failure: Option<&Condition>) -> Option<Timestamp> {
    let before_failure = failure.and_then(|failure| failure.since?.checked_sub(hr.timeout * 2).ok());
    hr.spec_changed.or(hr.created).into_iter().chain(before_failure).min()
}

/// The failure of a Helm action, if the HelmRelease reports one.
pub fn failed_condition(hr: &HelmRelease) -> Option<&Condition> {
    match hr.obstacle()?.0 {
        Obstacle::Release | Obstacle::Test | Obstacle::Uninstall | Obstacle::Other => hr.error(),
        Obstacle::Dependency | Obstacle::Source | Obstacle::Values => None,
    }
}

/// Whether the condition is about a later failure than the revision's.
fn is_newer(facts: &Facts, condition: &Condition, revision: &Summary) -> bool {
    if condition.since.is_some()
        && condition.since < revision.deployed_at.and_then(|time| time.checked_sub(CLOCK_SKEW).ok())
    {
        return false;
    }
    if !HelmError::is_quoted_in(&condition.message) {
        return facts.hr().is_some_and(|hr| hr.blocked_by(Obstacle::Other).is_some());
    }
    if revision.has_failed_test && !revision.has_failed() {
        return facts.hr().is_none_or(|hr| hr.blocked_by(Obstacle::Test).is_none());
    }
    !HelmError::within(&condition.message).is_same_as(HelmError::within(&revision.description))
}

/// The newest attempt's error. If that is only a timeout, an earlier attempt at the same thing may say more.
fn error_of<'a>(revisions: &[&'a Summary], condition: Option<&'a Condition>) -> HelmError<'a> {
    let described = revisions.iter().filter(|revision| revision.has_failed());
    let errors: Vec<HelmError> = described.map(|revision| HelmError::within(&revision.description)).collect();
    let telling = errors.iter().find(|error| !error.is_wait()).or(errors.first()).copied();
    telling.or(condition.map(|condition| HelmError::within(&condition.message))).unwrap_or_default()
}

/// While a retry runs, the conditions say only that it runs.
fn failure_event<'a>(facts: &Facts<'a>) -> Option<&'a Event> {
    failure_events(facts).max_by_key(|event| event.last_seen)
}

fn failure_events<'a>(facts: &Facts<'a>) -> impl Iterator<Item = &'a Event> {
    facts.seen.events.iter().filter(|event| {
        event.object.kind == "HelmRelease" && matches!(event.reason.as_str(), "InstallFailed" | "UpgradeFailed")
    })
}

/// The kind, namespace and name of everything that runs pods in the latest attempts, or that their errors name.
pub fn attempted_objects(facts: &Facts) -> BTreeSet<(String, String, String)> {
    let failed = facts.seen.history().failed_attempts();
    let revisions = failed.first().copied().into_iter().chain(facts.newest());
    let workloads = revisions.flat_map(|revision| &revision.workloads).map(|workload| &workload.id);
    let hooks = facts.seen.attempt.iter().flat_map(|attempt| &attempt.hooks).map(|hook| &hook.id);
    let mut objects: BTreeSet<_> =
        workloads.chain(hooks).map(|id| (id.kind.clone(), id.namespace.clone(), id.name.clone())).collect();
    // An install that was remediated leaves no record. Only its errors name what it waited for, and not all of them do.
    let reported = facts.hr().and_then(failed_condition).map(|condition| &condition.message);
    for message in reported.into_iter().chain(failure_events(facts).map(|event| &event.message)) {
        for [kind, namespace, name] in HelmError::within(message).awaited() {
            objects.insert((kind.into(), namespace.into(), name.into()));
        }
    }
    objects
}

/// A failed install of which nothing says what its workloads were called.
pub struct UnnamedInstall<'a> {
    release: &'a Release,
    store: &'a Store,
}

pub fn unnamed_install<'a>(facts: &Facts<'a>) -> Option<UnnamedInstall<'a>> {
    let is_unnamed = has_failed_without_record(facts) && attempted_objects(facts).is_empty();
    is_unnamed.then_some(UnnamedInstall { release: facts.release, store: facts.store })
}

pub fn has_failed_without_record(facts: &Facts) -> bool {
    facts.seen.revisions.is_empty() && facts.hr().is_some_and(|hr| hr.retries.is_install && hr.retries.failures > 0)
}

impl UnnamedInstall<'_> {
    pub fn namespace(&self) -> &str {
        self.release.target_namespace()
    }

    /// Charts name their workloads after the release.
    pub fn name_matcher(&self) -> impl Fn(&Event) -> bool + use<> {
        let name = format!("-{}-", self.release.helm_name());
        move |event| format!("-{}-", event.object.name).contains(&name)
    }

    /// The uninstall has deleted what it made.
    pub fn may_have_made(&self, event: &Event) -> bool {
        let is_named_after = self.name_matcher()(event);
        let is_about = |key: &WorkloadKey| event.concerns(key.kind.as_ref(), &key.namespace, &key.name);
        event.namespace == self.namespace() && is_named_after && !self.store.workloads.keys().any(is_about)
    }
}
