//! Whether a release is serving, which is another question than whether a change can get out.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::examination::Examination;
use crate::helm::{Status, Summary};
use crate::k8s::{Event, FaultKind, LiveWorkload, Pod, PodFault, Rollout, WorkloadKey, WorkloadKind};
use crate::store::{Feed, Release, Store};
use crate::text::is_older_than;

/// Pods may be missing for this long before it counts, so that one restart raises no alarm.
const GRACE: Duration = Duration::from_secs(30);
/// A new pod that shows no fault may take this long to become ready. It is a Deployment's default deadline.
const STARTUP: Duration = Duration::from_secs(600);
/// The kubelet waits at most five minutes between restarts, and forgets a crash loop after ten without one.
const CRASH_LOOP_ENDS: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Serving {
    Up,
    Degraded,
    /// One of its workloads has no ready pod.
    Down,
    /// No pod is wanted.
    Idle,
}

#[derive(Default)]
pub struct Health {
    /// `None` when it is not known.
    pub serving: Option<Serving>,
    /// Why it is not known.
    pub unknown_because: &'static str,
    pub workloads: Vec<WorkloadHealth>,
    /// The workloads that are deployed, and that no longer exist.
    pub missing: Vec<WorkloadKey>,
}

pub struct WorkloadHealth {
    pub workload: Arc<LiveWorkload>,
    /// What has been wrong with its pods for too long to be a passing thing.
    pub trouble: Option<Trouble>,
}

#[derive(Clone, Debug)]
pub struct Trouble {
    /// `None` if neither a pod nor an event says why.
    pub fault: Option<PodFault>,
    /// The pod that has the fault.
    pub pod: Option<String>,
    pub restarts: i64,
    pub since: Option<Timestamp>,
}

impl Health {
    pub fn of(release: &Release, seen: &Examination, store: &Store, now: Timestamp) -> Self {
        let unknown = |because| Self { unknown_because: because, ..Self::default() };
        if release.hr.found().is_some_and(|hr| hr.is_remote) {
            return unknown("its workloads are in a remote cluster");
        }
        let feeds = WorkloadKind::ALL.map(Feed::Workloads);
        if !store.has_loaded(feeds) {
            return unknown("its workloads have not been read yet");
        }
        let mut health = Self::default();
        for workload in workloads_of(release, &seen.revisions, store) {
            let trouble = trouble_of(&workload, seen, now);
            health.workloads.push(WorkloadHealth { workload, trouble });
        }
        health.missing = missing_workloads(release, &seen.revisions, store, now);
        let serving = health.sum_up();
        let namespace = target_namespace(release, &seen.revisions);
        // What can be seen is enough to know that something is wrong, and not enough to know that nothing is.
        if matches!(serving, Serving::Down | Serving::Degraded) {
            health.serving = Some(serving);
        } else if store.is_dump() && health.workloads.is_empty() {
            health.unknown_because = "its workloads are not in the file";
        } else if !store.is_dump() && !feeds.into_iter().all(|feed| store.would_show(feed, namespace)) {
            health.unknown_because = "its workloads cannot be listed";
        } else if health.workloads.iter().any(|it| !it.workload.is_reported) {
            health.unknown_because = "its workloads have no status yet";
        } else {
            health.serving = Some(serving);
        }
        health
    }

    fn sum_up(&self) -> Serving {
        if !self.missing.is_empty() || self.workloads.iter().any(WorkloadHealth::has_no_ready_pod) {
            Serving::Down
        } else if self.workloads.iter().any(|it| it.is_short() && it.trouble.is_some()) {
            Serving::Degraded
        } else if self.workloads.iter().all(|it| it.workload.wanted == 0) {
            Serving::Idle
        } else {
            Serving::Up
        }
    }

    /// The ready and the wanted pods of all its workloads. The extra pods of a rollout do not count.
    pub fn pods(&self) -> (i64, i64) {
        let ready = self.workloads.iter().map(|it| it.workload.ready.min(it.workload.wanted)).sum();
        let wanted = self.workloads.iter().map(|it| it.workload.wanted).sum();
        (ready, wanted)
    }

    /// The workloads in trouble, each with its trouble.
    pub fn troubled(&self) -> impl Iterator<Item = (&WorkloadHealth, &Trouble)> {
        self.workloads.iter().filter_map(|it| Some((it, it.trouble.as_ref()?)))
    }

    pub fn is_settled(&self) -> bool {
        self.workloads.iter().all(|it| !it.workload.is_unsettled())
    }
}

impl WorkloadHealth {
    pub fn is_short(&self) -> bool {
        self.workload.is_reported && self.workload.ready < self.workload.wanted
    }

    pub fn has_no_ready_pod(&self) -> bool {
        self.is_short() && self.workload.ready == 0
    }
}

impl Trouble {
    pub fn kind(&self) -> FaultKind {
        self.fault.as_ref().map_or(FaultKind::NotReady, PodFault::kind)
    }
}

fn target_namespace<'a>(release: &'a Release, revisions: &'a [Arc<Summary>]) -> &'a str {
    revisions.first().map_or(release.target_namespace(), |newest| &newest.namespace)
}

/// The release's live workloads. `revisions` are newest first, and may be empty.
pub fn workloads_of(release: &Release, revisions: &[Arc<Summary>], store: &Store) -> Vec<Arc<LiveWorkload>> {
    if release.hr.found().is_some_and(|hr| hr.is_remote) {
        return Vec::new();
    }
    let annotated = store.workloads.annotated_for(target_namespace(release, revisions), release.helm_name());
    let mut workloads: Vec<Arc<LiveWorkload>> = annotated.cloned().collect();
    if let Some(deployed) = deployed_workloads(release, revisions) {
        workloads.retain(|workload| deployed.contains(&workload.key));
    }
    // Before 3.2, Helm put no annotations on what it made.
    let listed = revisions.first().filter(|newest| newest.status != Status::Uninstalled);
    for key in listed.into_iter().flat_map(|newest| workloads_in(newest)) {
        workloads.extend(store.workloads.get(&key).filter(|workload| workload.release.is_none()).cloned());
    }
    workloads.retain(|workload| !workload.is_deleting);
    workloads
}

fn workloads_in(revision: &Summary) -> impl Iterator<Item = WorkloadKey> {
    let ids = revision.objects.iter().map(|listed| &listed.id);
    ids.filter_map(|id| WorkloadKey::new(&id.group, &id.kind, &id.namespace, &id.name))
}

/// Exactly the workloads that there should be. Between two manifests that is not known.
fn deployed_workloads(release: &Release, revisions: &[Arc<Summary>]) -> Option<BTreeSet<WorkloadKey>> {
    let record = release.newest()?;
    if record.status == Status::Uninstalled {
        return Some(BTreeSet::new());
    }
    if record.status != Status::Deployed {
        return None;
    }
    if let Some(newest) = revisions.first().filter(|newest| newest.meta.uid == record.uid) {
        return newest.unparsed.is_none().then(|| workloads_in(newest).collect());
    }
    let hr = release.hr.found().filter(|hr| hr.is_ready() && hr.snapshot_of(record).is_some())?;
    Some(hr.workloads.as_ref()?.iter().cloned().collect())
}

fn missing_workloads(release: &Release, revisions: &[Arc<Summary>], store: &Store, now: Timestamp) -> Vec<WorkloadKey> {
    // The watch on the records can be ahead of the watch on the workloads.
    let is_established = is_older_than(release.newest().and_then(|record| record.created), GRACE, now);
    if store.is_dump() || !is_established {
        return Vec::new();
    }
    let is_missing = |key: &WorkloadKey| {
        store.workloads.get(key).is_none() && store.would_show(Feed::Workloads(key.kind), &key.namespace)
    };
    deployed_workloads(release, revisions).into_iter().flatten().filter(is_missing).collect()
}

fn trouble_of(workload: &LiveWorkload, seen: &Examination, now: Timestamp) -> Option<Trouble> {
    if !workload.is_unsettled() {
        return None;
    }
    let key = &workload.key;
    let pods = seen.pods.get(key);
    let is_about_it = |event: &&Event| event.concerns(key.kind.as_ref(), &key.namespace, &key.name);
    let events: Vec<&Event> = seen.events.iter().filter(is_about_it).collect();
    let mut troubles: Vec<Trouble> = Vec::new();
    for pod in pods.into_iter().flatten() {
        troubles.extend(trouble_of_pod(pod, workload, &events, now));
    }
    if let Some(pods) = pods {
        troubles.extend(refusal(workload, pods, &events, now));
    }
    if let Some(trouble) = troubles.into_iter().min_by_key(|trouble| (trouble.kind(), trouble.since)) {
        return Some(trouble);
    }
    let has_starting_pod = pods.into_iter().flatten().any(|pod| pod.fault.is_some());
    let since = workload.unavailable_since.or(workload.changed_at);
    let is_overdue = match workload.rollout {
        Rollout::TimedOut => true,
        Rollout::Running | Rollout::Finished(_) if has_starting_pod || workload.ready >= workload.wanted => false,
        Rollout::Running => is_older_than(workload.changed_at, STARTUP, now),
        Rollout::Finished(_) => is_older_than(since, GRACE, now),
    };
    is_overdue.then_some(Trouble { fault: None, pod: None, restarts: 0, since })
}

fn trouble_of_pod(pod: &Pod, workload: &LiveWorkload, events: &[&Event], now: Timestamp) -> Option<Trouble> {
    let mut fault = pod.fault.clone()?;
    // A pod that waits for a volume has nothing in its status, and says why only in an event.
    if fault == PodFault::NotStarted
        && let Some(explained) = newest_fault(events.iter().copied().filter(|it| it.object.name == pod.address.name))
    {
        fault = explained;
    }
    let was_ready = match workload.rollout {
        Rollout::Finished(Some(finished)) => pod.was_ready || pod.created.is_some_and(|created| created <= finished),
        Rollout::Finished(None) | Rollout::Running | Rollout::TimedOut => pod.was_ready,
    };
    let is_certain = fault.kind() == FaultKind::ImagePull && workload.ready >= workload.wanted;
    let since = pod.unready_since.into_iter().chain(crash_loop_start(pod, &fault, events, now)).min();
    let patience = if fault.is_definite() || was_ready { GRACE } else { STARTUP };
    if !is_certain && !is_older_than(since, patience, now) {
        return None;
    }
    Some(Trouble { fault: Some(fault), pod: Some(pod.address.name.clone()), restarts: pod.restarts, since })
}

/// A pod with no readiness probe is ready for a moment after each restart, so only events know when a loop began.
fn crash_loop_start(pod: &Pod, fault: &PodFault, events: &[&Event], now: Timestamp) -> Option<Timestamp> {
    if !fault.is_crash() {
        return None;
    }
    let back_offs = events.iter().filter(|event| event.object.name == pod.address.name && event.reason == "BackOff");
    back_offs.filter(|event| !is_older_than(event.last_seen, CRASH_LOOP_ENDS, now)).filter_map(|it| it.first_seen).min()
}

fn newest_fault<'a>(events: impl Iterator<Item = &'a Event>) -> Option<PodFault> {
    let faults = events.filter_map(|event| Some((event.last_seen, PodFault::from_event(event)?)));
    faults.max_by_key(|(time, _)| *time).map(|(_, fault)| fault)
}

/// Why the API server refuses its pods, if it does.
fn refusal(workload: &LiveWorkload, pods: &[Pod], events: &[&Event], now: Timestamp) -> Option<Trouble> {
    let (message, since) = match &workload.refusal {
        Some(refusal) => refusal.clone(),
        // A Deployment keeps its condition current. Events stay after the pods have been let in.
        None if workload.key.kind == WorkloadKind::Deployment => return None,
        None if i64::try_from(pods.len()).is_ok_and(|existing| existing >= workload.wanted) => return None,
        None => {
            let refusals = || events.iter().filter(|event| event.reason == "FailedCreate");
            let newest = refusals().max_by_key(|event| event.last_seen)?;
            (newest.message.clone(), refusals().filter_map(|event| event.first_seen).min())
        }
    };
    let trouble = Trouble { fault: Some(PodFault::Refused { message }), pod: None, restarts: 0, since };
    is_older_than(since, GRACE, now).then_some(trouble)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::Error;
    use crate::diagnose::testing::*;
    use crate::store::{Reach, Update};

    fn verdict(scene: Scene) -> (Option<Serving>, Option<FaultKind>) {
        scene.with_facts(|facts| (facts.health.serving, facts.health.troubled().next().map(|(_, it)| it.kind())))
    }

    fn with_pod(ready: i64, is_rolling: bool, pod: Value) -> Scene {
        let workload = if is_rolling { rolling(ready, 2) } else { serving(ready, 2) };
        Scene::managed(|hr| hr).workload(workload).pods([pod])
    }

    #[test]
    fn a_shortage_is_trouble_only_once_it_has_lasted() {
        use FaultKind::{ImagePull, NotReady, OutOfMemory as Crash};
        use Serving::{Degraded, Down, Up};
        let crashing = |restarts, seconds| waiting_pod("CrashLoopBackOff", restarts, seconds);
        let back_off = warning("Pod", "web-5d8f-abcde", "BackOff", "Back-off restarting failed container", 4);
        let starting = |seconds| waiting_pod("ContainerCreating", 0, seconds);
        for (name, scene, expected) in [
            ("every pod crashes", with_pod(0, false, crashing(1, 60)), (Some(Down), Some(Crash))),
            ("one pod crashes", with_pod(1, false, crashing(1, 60)), (Some(Degraded), Some(Crash))),
            ("one restart just now", with_pod(1, false, crashing(1, 5)), (Some(Up), None)),
            ("one more restart in a long life", with_pod(1, false, crashing(9, 5)), (Some(Up), None)),
            (
                "ready for a moment each time",
                with_pod(1, false, crashing(9, 5)).event(back_off),
                (Some(Degraded), Some(Crash)),
            ),
            ("a slow start in a rollout", with_pod(1, true, starting(200)), (Some(Up), None)),
            ("a slow start after scaling up", with_pod(1, false, starting(200)), (Some(Up), None)),
            ("a start that never ends", with_pod(1, true, starting(900)), (Some(Degraded), Some(NotReady))),
            ("the first pod is starting", with_pod(0, true, starting(60)), (Some(Down), None)),
            ("old pods serve", with_pod(2, true, waiting_pod("ErrImagePull", 0, 1)), (Some(Up), Some(ImagePull))),
        ] {
            assert_eq!(verdict(scene), expected, "{name}");
        }
    }

    #[test]
    fn no_wanted_pod_is_idle_and_no_right_to_look_is_unknown() {
        assert_eq!(verdict(Scene::managed(|hr| hr).workload(serving(0, 0))), (Some(Serving::Idle), None));
        let mut scene = Scene::managed(|hr| hr).workload(serving(2, 2));
        let refused = Update::Listed(Vec::new(), Reach::Nowhere(Error::api(403, "")));
        scene.store.apply(Feed::Workloads(WorkloadKind::StatefulSet), refused);
        assert_eq!(verdict(scene), (None, None));
    }

    #[test]
    fn what_the_manifest_does_not_list_or_another_object_controls_is_not_its_own() {
        let mut stray = serving(0, 2);
        stray["metadata"]["namespace"] = "default".into();
        let mut child = serving(0, 2);
        child["metadata"]["ownerReferences"] = json!([{"controller": true}]);
        assert_eq!(verdict(Scene::managed(|hr| hr).workload(serving(2, 2)).workload(stray)).0, Some(Serving::Up));
        assert_eq!(verdict(Scene::managed(|hr| hr).workload(child)).0, Some(Serving::Idle));
    }
}
