//! Whether a live object is ready, by the tests that Helm and Flux wait on.

use k8s_openapi::api::batch::v1::JobStatus;
use k8s_openapi::api::core::v1::PersistentVolumeClaimStatus;
use serde::Deserialize;
use serde_json::Value;

use super::live_workload::PodCounts;
use super::object_id::is_built_in;
use super::pod::is_ready_or_done;
use super::read::lenient;
use crate::json::Json;

const CHANGE_NOT_SEEN: &str = "its controller has not seen the change yet";

/// The fields that a custom resource has by convention.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CustomStatus {
    observed_generation: Option<i64>,
    conditions: Vec<CustomCondition>,
}

/// k8s-openapi's Condition requires a time, which many controllers leave out.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CustomCondition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    message: String,
}

/// The numbers of ready and of wanted pods.
pub fn replicas(live: &Value) -> Option<(i64, i64)> {
    let counts = PodCounts::of(live)?;
    Some((counts.ready, counts.wanted))
}

pub fn can_be_unready(group: &str, kind: &str) -> bool {
    matches!(kind, "Deployment" | "StatefulSet" | "DaemonSet" | "Pod" | "PersistentVolumeClaim") || !is_built_in(group)
}

/// What is keeping a built-in object from being ready, by the tests that `helm --wait` makes.
pub fn unready(live: &Value) -> Option<String> {
    let status = live.at("status");
    match live.kind() {
        "Deployment" | "StatefulSet" | "DaemonSet" => unready_workload(live),
        "Job" => job_failure(lenient(status)),
        "Pod" if !is_ready_or_done(&lenient(status)) => Some("not ready".into()),
        "PersistentVolumeClaim" if !is_bound(&lenient(status)) => Some("not bound".into()),
        _ => None,
    }
}

/// What a wait for a rollout is still waiting for. A Job has to complete, and pods have to stay ready for a while.
pub fn unfinished(live: &Value) -> Option<String> {
    if live.flag("spec.paused") || live.flag("spec.suspend") {
        return None;
    }
    if live.kind() == "Job" {
        let is_complete = live.condition("Complete").text("status") == "True";
        return (!is_complete).then(|| unready(live).unwrap_or_else(|| "it has not completed".into()));
    }
    unready(live).or_else(|| {
        let seconds = live.int("spec.minReadySeconds").filter(|seconds| *seconds > 0)?;
        let wanted = PodCounts::of(live)?.wanted;
        let available = live.int("status.availableReplicas").or(live.int("status.numberAvailable")).unwrap_or(0);
        (available < wanted).then(|| format!("{available} of {wanted} pods have been ready for {seconds}s"))
    })
}

fn unready_workload(live: &Value) -> Option<String> {
    let PodCounts { wanted, ready, updated, old, to_update, is_current } = PodCounts::of(live)?;
    if ready < wanted {
        return Some(format!("{ready} of {wanted} pods ready"));
    }
    if !is_current {
        return Some(CHANGE_NOT_SEEN.into());
    }
    if updated < to_update {
        return Some(format!("{updated} of {wanted} pods updated"));
    }
    if old > 0 {
        return Some(format!("{old} old pods still running"));
    }
    None
}

fn job_failure(status: JobStatus) -> Option<String> {
    let mut conditions = status.conditions?.into_iter();
    let failed = conditions.find(|condition| condition.type_ == "Failed" && condition.status == "True")?;
    Some(format!("failed: {}", failed.message.unwrap_or_default()))
}

fn is_bound(status: &PersistentVolumeClaimStatus) -> bool {
    status.phase.as_deref() == Some("Bound")
}

/// What is keeping a custom resource from being ready, by the conventions that Helm 4 and Flux wait on.
pub fn unready_custom(live: &Value) -> Option<String> {
    let status: CustomStatus = lenient(live.at("status"));
    if status.observed_generation.is_some_and(|observed| observed < live.int("metadata.generation").unwrap_or(0)) {
        return Some(CHANGE_NOT_SEEN.into());
    }
    for (kind, bad_status) in [("Stalled", "True"), ("Reconciling", "True"), ("Ready", "False"), ("Ready", "Unknown")] {
        if let Some(condition) = status.conditions.iter().find(|condition| condition.kind == kind)
            && condition.status == bad_status
        {
            return Some(format!("{kind} is {bad_status}: {}", condition.message));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_says_what_it_is_waiting_for() {
        let pods = |all: i32, ready: i32, updated: i32| -> Value {
            json!({"observedGeneration": 2, "replicas": all, "readyReplicas": ready, "updatedReplicas": updated})
        };
        let two = json!({"replicas": 2});
        let partitioned = json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}});
        let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
        let daemons = json!({"observedGeneration": 2, "desiredNumberScheduled": 3, "numberReady": 3});
        let failed = json!({"conditions": [{"type": "Failed", "status": "True", "message": "deadline"}]});
        for (kind, spec, status, expected) in [
            ("Deployment", &two, pods(2, 2, 2), None),
            ("Deployment", &two, pods(2, 1, 2), Some("1 of 2 pods ready")),
            ("Deployment", &two, pods(3, 2, 2), Some("1 old pods still running")),
            ("Deployment", &two, json!({"readyReplicas": 2, "observedGeneration": 1}), Some(CHANGE_NOT_SEEN)),
            ("Deployment", &two, json!({"readyReplicas": 1, "conditions": "none"}), Some("1 of 2 pods ready")),
            ("StatefulSet", &two, pods(2, 2, 1), Some("1 of 2 pods updated")),
            ("StatefulSet", &partitioned, pods(2, 2, 1), None),
            ("DaemonSet", &Value::Null, daemons.clone(), Some("0 of 3 pods updated")),
            ("DaemonSet", &on_delete, daemons, None),
            ("Job", &Value::Null, failed, Some("failed: deadline")),
            ("Pod", &Value::Null, json!({"phase": "Running"}), Some("not ready")),
            ("Pod", &Value::Null, json!({"phase": "Succeeded"}), None),
            ("PersistentVolumeClaim", &Value::Null, Value::Null, Some("not bound")),
        ] {
            let live = json!({"kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status});
            assert_eq!(unready(&live).as_deref(), expected, "{live}");
        }
    }

    #[test]
    fn a_rollout_waits_for_jobs_and_available_pods_but_not_for_what_is_paused() {
        let complete = json!({"conditions": [{"type": "Complete", "status": "True"}]});
        let pods = |available: i32| json!({"readyReplicas": 1, "updatedReplicas": 1, "availableReplicas": available});
        for (kind, spec, status, expected) in [
            ("Job", json!({}), json!({"active": 1}), Some("it has not completed")),
            ("Job", json!({}), complete, None),
            ("Job", json!({"suspend": true}), json!({}), None),
            ("Deployment", json!({"paused": true}), json!({}), None),
            ("Deployment", json!({"minReadySeconds": 40}), pods(0), Some("0 of 1 pods have been ready for 40s")),
            ("Deployment", json!({"minReadySeconds": 40}), pods(1), None),
        ] {
            let live = json!({"kind": kind, "spec": spec, "status": status});
            assert_eq!(unfinished(&live).as_deref(), expected, "{live}");
        }
    }

    #[test]
    fn a_custom_condition_needs_no_time() {
        let live = json!({"status": {"conditions": [{"type": "Ready", "status": "False", "message": "no disk"}]}});
        assert_eq!(unready_custom(&live).as_deref(), Some("Ready is False: no disk"));
    }
}
