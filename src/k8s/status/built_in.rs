//! The rules for Kubernetes' own kinds.

use std::time::Duration;

use serde_json::Value;

use super::generic::by_condition;
use crate::json::Json;
use crate::k8s::judgement::{GRACE, Judgement, STARTUP};
use crate::k8s::live_workload::LiveWorkload;
use crate::k8s::managed_fields::last_write;
use crate::k8s::pod::Pod;

/// A volume is provisioned, and a new pod gets its first metrics, within this time.
const SETTLING: Duration = Duration::from_secs(300);
/// A Job makes its pods at once, unless they are refused.
const POD_CREATION: Duration = Duration::from_secs(60);
/// A Job without a deadline of its own is taken to hang after this time.
const LONGEST_JOB: Duration = Duration::from_secs(24 * 3600);

/// The condition of this type, if it has this status.
pub fn having<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    Some(object.condition(kind)).filter(|condition| condition.text("status") == status)
}

pub fn pod(object: &Value) -> Judgement {
    Pod::new(object).judgement()
}

pub fn workload(object: &Value) -> Judgement {
    LiveWorkload::of(object).map_or(Judgement::unjudged(""), |workload| workload.judgement())
}

pub fn replica_set(object: &Value) -> Judgement {
    if let Some(refusal) = having(object, "ReplicaFailure", "True") {
        return by_condition(refusal, GRACE);
    }
    let (ready, wanted) = (object.int("status.readyReplicas").unwrap_or(0), object.int("spec.replicas").unwrap_or(1));
    let detail = format!("{ready} of {wanted} pods ready");
    match wanted {
        0 => Judgement::paused("no pod is wanted"),
        _ if ready < wanted => Judgement::waiting(detail),
        _ => Judgement::ok(detail),
    }
}

/// What a Service selects is judged with the other references.
pub fn service(object: &Value) -> Judgement {
    let has_address =
        !object.items("status.loadBalancer.ingress").is_empty() || !object.items("spec.externalIPs").is_empty();
    if object.text("spec.type") == "LoadBalancer" && !has_address {
        let since = last_write(object, "spec").or(object.time("metadata.creationTimestamp"));
        return Judgement::waiting("its load balancer has no address").since(since).for_at_most(STARTUP);
    }
    Judgement::unjudged("it has no selector")
}

/// For a kind that has no status of its own, and works if all that it points at exists.
pub fn by_references(_: &Value) -> Judgement {
    Judgement::unjudged("reports no status")
}

pub fn claim(object: &Value) -> Judgement {
    let resize_errors = ["ControllerResizeError", "NodeResizeError", "ModifyVolumeError"];
    if let Some(error) = resize_errors.iter().find_map(|kind| having(object, kind, "True")) {
        return by_condition(error, SETTLING);
    }
    match object.text("status.phase") {
        "Bound" => Judgement::ok("bound"),
        "Lost" => Judgement::broken("it has lost its volume"),
        _ => Judgement::waiting("not bound").since(object.time("metadata.creationTimestamp")).for_at_most(SETTLING),
    }
}

pub fn job(object: &Value) -> Judgement {
    if let Some(failed) = having(object, "Failed", "True").or(having(object, "FailureTarget", "True")) {
        return by_condition(failed, Duration::ZERO);
    }
    if having(object, "Complete", "True").is_some() {
        return Judgement::ok("completed");
    }
    if object.flag("spec.suspend") || object.int("spec.parallelism") == Some(0) {
        return Judgement::paused("it is suspended");
    }
    if object.int("status.active").unwrap_or(0) == 0 {
        // Between two tries it waits for up to six minutes.
        let patience = if object.int("status.failed").unwrap_or(0) > 0 { STARTUP } else { POD_CREATION };
        let since = last_write(object, "status").or(object.time("status.startTime"));
        return Judgement::waiting("it has not completed, and has no pod").since(since).for_at_most(patience);
    }
    let own_limit = object.at("spec.activeDeadlineSeconds").as_u64().map(Duration::from_secs);
    let running = Judgement::waiting("it has not completed").since(object.time("status.startTime"));
    running.for_at_most(own_limit.map_or(LONGEST_JOB, |limit| limit.saturating_add(GRACE)))
}

pub fn autoscaler(object: &Value) -> Judgement {
    let inactive = having(object, "ScalingActive", "False");
    if inactive.is_some_and(|condition| condition.text("reason") == "ScalingDisabled") {
        return Judgement::paused("it does nothing while its target has no replicas");
    }
    // Waiting between two changes of scale is no failure.
    let unable = having(object, "AbleToScale", "False").filter(|it| !it.text("reason").starts_with("Backoff"));
    match unable.or(inactive) {
        Some(condition) => by_condition(condition, SETTLING),
        None if having(object, "ScalingActive", "True").is_some() => Judgement::ok("ScalingActive=True"),
        None => Judgement::unjudged("reports no status"),
    }
}

/// A budget that allows no disruption is usual, and too few pods are their workload's problem.
pub fn disruption_budget(object: &Value) -> Judgement {
    let mut conditions = object.items("status.conditions").iter();
    if let Some(failed) = conditions.find(|condition| condition.text("reason") == "SyncFailed") {
        return by_condition(failed, SETTLING);
    }
    match object.int("status.expectedPods") {
        Some(1..) => {
            Judgement::ok(format!("disruptions allowed: {}", object.int("status.disruptionsAllowed").unwrap_or(0)))
        }
        _ => Judgement::unjudged("it covers no pod"),
    }
}

pub fn definition(object: &Value) -> Judgement {
    let faults = [("NamesAccepted", "False"), ("Established", "False")];
    match faults.iter().find_map(|(kind, status)| having(object, kind, status)) {
        Some(fault) => by_condition(fault, GRACE),
        None if having(object, "Established", "True").is_some() => Judgement::ok("Established=True"),
        None => {
            Judgement::waiting("not established").since(object.time("metadata.creationTimestamp")).for_at_most(GRACE)
        }
    }
}
