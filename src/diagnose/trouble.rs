//! What has been wrong with a workload's pods for too long to be a passing thing.

use std::time::Duration;

use jiff::Timestamp;

use super::examination::Examination;
use crate::k8s::{
    Event, FaultKind, GRACE, LiveWorkload, NodeState, ObjectStatus, Pod, PodFault, Rollout, STARTUP, WorkloadKind,
};
use crate::text::is_older_than;

/// The kubelet waits at most five minutes between restarts, and forgets a crash loop after ten without one.
const CRASH_LOOP_ENDS: Duration = Duration::from_secs(600);
/// A pod that is made within this time of another's fault is taken to replace that one.
const REPLACEMENT: Duration = Duration::from_secs(360);
/// A cluster autoscaler, and then Karpenter, say so when they start a node for a pod.
pub const SCALE_UP: [&str; 2] = ["TriggeredScaleUp", "Nominated"];

#[derive(Clone, Debug, Default)]
pub struct Trouble {
    /// `None` if neither a pod nor an event says why.
    pub fault: Option<PodFault>,
    /// The pod that has the fault.
    pub pod: Option<Pod>,
    pub since: Option<Timestamp>,
    /// Some pod of the workload's newest template is not ready.
    has_failing_new_pod: bool,
}

impl Trouble {
    /// A StatefulSet that replaces its pods in order waits for ever on one that is not ready, even after a rollback.
    pub fn blocking_pod(&self, workload: &LiveWorkload) -> Option<&Pod> {
        let is_ordered = workload.key.kind == WorkloadKind::StatefulSet && workload.paused_rollout.is_none();
        let is_own_fault = !self.kind().is_of_node();
        // If a pod of the new template fails too, the rollout waits for that one, and rightly.
        self.pod
            .as_ref()
            .filter(|pod| is_ordered && is_own_fault && workload.has_outgrown(pod) && !self.has_failing_new_pod)
    }

    pub fn is_definite(&self) -> bool {
        self.fault.as_ref().is_some_and(PodFault::is_definite)
    }

    pub fn kind(&self) -> FaultKind {
        self.fault.as_ref().map_or(FaultKind::NotReady, PodFault::kind)
    }
}

pub fn trouble_of(workload: &LiveWorkload, seen: &Examination, now: Timestamp) -> Option<Trouble> {
    if !workload.is_unsettled() {
        return None;
    }
    let key = &workload.key;
    let is_about_it = |event: &&Event| event.concerns(key.kind.as_ref(), &key.namespace, &key.name);
    let events: Vec<&Event> = seen.events.iter().filter(is_about_it).collect();
    let all = seen.pods.get(key).map(Vec::as_slice);
    let pods = all.map(|all| counted_pods(workload, all, seen));
    let mut troubles: Vec<Trouble> = Vec::new();
    for pod in pods.iter().flatten() {
        troubles.extend(trouble_of_pod(pod, workload, seen, &events, now));
    }
    troubles.extend(pods.as_ref().and_then(|pods| refusal(workload, pods.len(), &events, now)));
    // A lost node explains the pods on it, and the replacements that find no room or volume. It explains no other.
    let is_own = |trouble: &Trouble| match trouble.kind() {
        FaultKind::NodeLost | FaultKind::Terminating | FaultKind::Unschedulable | FaultKind::CannotStart => false,
        FaultKind::NotReady => {
            trouble.pod.as_ref().is_some_and(|pod| seen.nodes.get(&pod.node) == Some(&NodeState::Ready))
        }
        _ => true,
    };
    if troubles.iter().any(is_own) {
        troubles.retain(|trouble| trouble.kind() != FaultKind::NodeLost);
    }
    // A pod of an earlier template says less about what is deployed now.
    let is_old = |trouble: &Trouble| trouble.pod.as_ref().is_some_and(|pod| workload.has_outgrown(pod));
    if let Some(trouble) = troubles.into_iter().min_by_key(|it| (!it.is_definite(), is_old(it), it.kind(), it.since)) {
        let has_failing_new_pod = pods.iter().flatten().any(|pod| pod.fault.is_some() && !workload.has_outgrown(pod));
        return Some(Trouble { has_failing_new_pod, ..trouble });
    }
    let starting = pods.iter().flatten().filter(|pod| pod.fault.is_some()).map(|pod| pod.created).max();
    if let Some(trouble) = of_earlier_pods(workload, all.unwrap_or_default(), &events, starting.flatten(), now) {
        return Some(trouble);
    }
    let is_overdue = match workload.rollout {
        Rollout::TimedOut => true,
        _ if workload.ready >= workload.wanted => false,
        // A young pod may take its time, but does not start the clock again.
        Rollout::Finished(_) if starting.is_some() => is_older_than(workload.unavailable_since, STARTUP + GRACE, now),
        Rollout::Running if starting.is_some() => false,
        Rollout::Running | Rollout::Finished(_) => workload.judgement().at(now) == ObjectStatus::Broken,
    };
    is_overdue.then_some(Trouble { since: workload.unavailable_since.or(workload.changed_at), ..Trouble::default() })
}

/// The pods that it has now. One that is terminating counts while it holds back its replacement,
/// and one on a lost node until it has been replaced.
fn counted_pods<'a>(workload: &LiveWorkload, all: &'a [Pod], seen: &Examination) -> Vec<&'a Pod> {
    let is_short = i64::try_from(all.iter().filter(|pod| pod.is_active()).count()).is_ok_and(|it| it < workload.wanted);
    let is_missed = |pod: &Pod| {
        let is_lost = seen.fault_of(pod).is_some_and(|fault| fault.kind() == FaultKind::NodeLost);
        is_lost && workload.ready < workload.wanted && !workload.has_outgrown(pod)
    };
    all.iter().filter(|pod| pod.is_active() || (!pod.has_ended && (is_short || is_missed(pod)))).collect()
}

fn trouble_of_pod(
    pod: &Pod,
    workload: &LiveWorkload,
    seen: &Examination,
    events: &[&Event],
    now: Timestamp,
) -> Option<Trouble> {
    let own_events = || events.iter().copied().filter(|event| event.object.name == pod.address.name);
    let mut fault = seen.fault_of(pod)?;
    // The status of a pod that waits for a volume says nothing, and that of a pod on a lost node is out of date.
    if let Some((event, explained)) = newest_fault(own_events()) {
        let is_node_lost = explained.kind() == FaultKind::NodeLost && !fault.is_definite();
        let is_recent = pod.is_deleting || !is_older_than(event.last_seen, GRACE, pod.unready_since.unwrap_or(now));
        if is_node_lost && is_recent && !seen.nodes.contains_key(&pod.node) {
            fault = PodFault::NodeLost { node: pod.node.clone() };
        } else if fault == PodFault::NotStarted && !is_node_lost {
            fault = explained;
        }
    }
    let has_served =
        matches!(workload.rollout, Rollout::Finished(Some(finished)) if pod.created.is_some_and(|it| it <= finished));
    let awaits_node =
        fault.kind() == FaultKind::Unschedulable && events.iter().any(|it| SCALE_UP.contains(&it.reason.as_str()));
    let patience = match pod.patience(&fault) {
        _ if awaits_node => STARTUP,
        _ if has_served => GRACE,
        patience => patience,
    };
    let is_certain = fault.kind() == FaultKind::ImagePull && workload.ready >= workload.wanted;
    let since = pod.unready_since.into_iter().chain(crash_loop_start(pod, &fault, events, now)).min();
    // A young pod does not start the clock again for a workload that has been unavailable all along.
    let is_lasting = fault.is_definite() && !is_older_than(since, patience, now);
    let since = workload.unavailable_since.filter(|_| is_lasting).into_iter().chain(since).min();
    (is_certain || is_older_than(since, patience, now)).then(|| Trouble {
        fault: Some(fault),
        pod: Some(pod.clone()),
        since,
        ..Trouble::default()
    })
}

/// A workload stays down while one failing pod replaces another. `newest` is when its youngest pod was made.
fn of_earlier_pods(
    workload: &LiveWorkload,
    pods: &[Pod],
    events: &[&Event],
    newest: Option<Timestamp>,
    now: Timestamp,
) -> Option<Trouble> {
    if workload.ready >= workload.wanted {
        return None;
    }
    let is_replaced = |event: &&Event| {
        let is_of_present_pod = pods
            .iter()
            .any(|pod| pod.is_active() && pod.address.name == event.object.name && pod.created <= event.first_seen);
        let is_lasting = matches!(event.reason.as_str(), "BackOff" | "Failed" | "Evicted");
        event.object.kind == "Pod" && is_lasting && !is_of_present_pod
    };
    let ended = pods.iter().filter(|pod| pod.has_ended).filter_map(|pod| Some((pod.unready_since, pod.fault.clone()?)));
    let told = newest_fault(events.iter().copied().filter(is_replaced));
    let first_told = told.as_ref().and_then(|(event, _)| event.first_seen);
    let (last, fault) =
        ended.chain(told.map(|(event, fault)| (event.last_seen, fault))).max_by_key(|(time, _)| *time)?;
    // Only a Deployment says since when it has been unavailable, and so whether it recovered in between.
    let since = match workload.unavailable_since {
        Some(since) => Some(since).filter(|since| last >= Some(*since))?,
        None if workload.key.kind == WorkloadKind::Deployment || workload.ready > 0 => return None,
        None => first_told.filter(|_| !is_older_than(last, REPLACEMENT, newest.unwrap_or(now)))?,
    };
    is_older_than(Some(since), GRACE, now).then_some(Trouble {
        fault: Some(fault),
        since: Some(since),
        ..Trouble::default()
    })
}

/// A pod with no readiness probe is ready for a moment after each restart, so only events know when a loop began.
fn crash_loop_start(pod: &Pod, fault: &PodFault, events: &[&Event], now: Timestamp) -> Option<Timestamp> {
    if !fault.is_crash() {
        return None;
    }
    let back_offs = events.iter().filter(|event| event.object.name == pod.address.name && event.reason == "BackOff");
    back_offs.filter(|event| !is_older_than(event.last_seen, CRASH_LOOP_ENDS, now)).filter_map(|it| it.first_seen).min()
}

fn newest_fault<'a>(events: impl Iterator<Item = &'a Event>) -> Option<(&'a Event, PodFault)> {
    events.filter_map(|event| Some((event, PodFault::from_event(event)?))).max_by_key(|(event, _)| event.last_seen)
}

/// Why the API server refuses its pods, if it does.
fn refusal(workload: &LiveWorkload, pods: usize, events: &[&Event], now: Timestamp) -> Option<Trouble> {
    let (message, since) = match &workload.refusal {
        Some(refusal) => refusal.clone(),
        // A Deployment keeps its condition current. Events stay after the pods have been let in.
        None if workload.key.kind == WorkloadKind::Deployment => return None,
        None if i64::try_from(pods).is_ok_and(|existing| existing >= workload.wanted) => return None,
        None => {
            let refusals = || events.iter().filter(|event| event.reason == "FailedCreate");
            let newest = refusals().max_by_key(|event| event.last_seen)?;
            (newest.message.clone(), refusals().filter_map(|event| event.first_seen).min())
        }
    };
    let trouble = Trouble { fault: Some(PodFault::Refused { message }), since, ..Trouble::default() };
    is_older_than(since, GRACE, now).then_some(trouble)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::diagnose::testing::*;
    use crate::diagnose::{Remedy, State};
    use crate::k8s::{Event, Pod, WorkloadKey};

    fn unavailable(minutes: i64) -> Value {
        let mut deployment = serving(0, 1);
        let condition = json!({"type": "Available", "status": "False", "lastTransitionTime": minutes_ago(minutes)});
        deployment["status"]["conditions"].as_array_mut().unwrap().push(condition);
        deployment
    }

    fn pod(minutes: i64, fields: Value) -> Value {
        let mut pod = json!({"metadata": {"namespace": "shop", "name": "web-5d8f-young", "creationTimestamp": minutes_ago(minutes)}});
        json_patch::merge(&mut pod, &fields);
        pod
    }

    fn why(scene: Scene) -> String {
        scene.findings().first().map(|it| it.summary.split(';').next().unwrap().to_owned()).unwrap_or_default()
    }

    fn down_for(minutes: i64) -> Scene {
        Scene::managed(|hr| hr).workload(unavailable(minutes))
    }

    #[test]
    fn a_young_pod_does_not_start_the_clock_again() {
        let evicted = json!({"metadata": {"name": "web-5d8f-older"}, "status": {"phase": "Failed", "reason": "Evicted", "message": "low on disk"}});
        let young = || pod(2, json!({}));
        assert_eq!(why(down_for(60).pods([young(), pod(5, evicted)])), "a pod was evicted: low on disk");
        assert_eq!(why(down_for(60).pods([young()])), "pods are not ready");
        let crashed = warning("Pod", "web-5d8f-older", "BackOff", "Back-off restarting failed container", 3);
        assert_eq!(down_for(4).pods([young()]).event(crashed.clone()).state(), State::Down);
        assert_eq!(down_for(4).pods([waiting_pod("CrashLoopBackOff", 1, 5)]).state(), State::Down);
        // It has been available since that crash.
        assert_eq!(down_for(2).pods([young()]).event(crashed).state(), State::Progressing);
    }

    #[test]
    fn a_lost_node_is_named_and_no_deploy_is_blamed() {
        let on_node = json!({"spec": {"nodeName": "worker-2"}, "status": {"phase": "Running"}});
        let lost = warning("Pod", "web-5d8f-young", "NodeNotReady", "Node is not ready", 2);
        assert_eq!(why(down_for(2).pods([pod(30, on_node.clone())]).event(lost)), "node worker-2 is not ready");
        let mut terminating = pod(30, on_node);
        terminating["metadata"]["deletionTimestamp"] = json!(minutes_ago(5));
        assert_eq!(why(down_for(9).pods([terminating])), "a pod is still terminating on node worker-2");
    }

    #[test]
    fn a_pod_gets_time_while_a_node_is_started_or_a_gate_holds_it() {
        let unscheduled = json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}});
        let scale_up = Event { is_warning: false, ..warning("Pod", "web-5d8f-young", "TriggeredScaleUp", "", 1) };
        assert_eq!(why(down_for(1).pods([pod(1, unscheduled.clone())])), "its pods cannot be scheduled");
        assert_eq!(why(down_for(1).pods([pod(1, unscheduled.clone())]).event(scale_up)), "");
        let gated = |minutes| {
            let mut pod = pod(minutes, unscheduled.clone());
            pod["spec"] = json!({"schedulingGates": [{"name": "example.com/quota"}]});
            why(down_for(minutes).pods([pod]))
        };
        assert_eq!([gated(1), gated(20)], ["", "a pod is held back by the scheduling gate example.com/quota"]);
    }

    #[test]
    fn a_stateful_set_s_pod_is_to_be_deleted_only_if_its_template_is_an_earlier_one() {
        let remedy = |pod_template: &str| {
            let mut set = serving(0, 1);
            json_patch::merge(
                &mut set,
                &json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "status": {"updateRevision": "web-new"}}),
            );
            let mut pod = waiting_pod("CrashLoopBackOff", 3, 600);
            pod["metadata"]["labels"] = json!({"controller-revision-hash": pod_template});
            let key = WorkloadKey::new("apps", "StatefulSet", "shop", "web").unwrap();
            let scene = Scene::new([Rev::new(1).objects(vec![set.clone()])]).object(set);
            scene.seeing(|seen| seen.pods = [(key, vec![Pod::new(&pod)])].into()).findings().remove(0).remedy
        };
        assert!(matches!(remedy("web-old"), Some(Remedy::DeletePod(_))));
        assert_eq!(remedy("web-new"), None);
    }
}
