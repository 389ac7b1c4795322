//! A live pod, reduced to why it is not ready.

use std::fmt;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, PodCondition, PodStatus};
use serde::Deserialize;
use serde_json::Value;
use strum::EnumString;

use super::read::{lenient, optional_time};
use crate::cluster::{Address, Resource};

#[derive(Clone, Debug)]
pub struct Pod {
    pub address: Address,
    pub created: Option<Timestamp>,
    /// Why it is not ready. A pod that has run to completion has no fault.
    pub fault: Option<PodFault>,
    /// The text of `fault`.
    pub problem: Option<String>,
    /// The container whose log explains the fault, or else the first.
    pub container: String,
    /// That container is between runs, so only its previous run has a log.
    pub is_restarting: bool,
}

/// Why a pod is not ready. It is displayed as the rest of a sentence that begins with the pod's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PodFault {
    Unschedulable {
        message: String,
    },
    CrashLoop(Exit),
    ImagePull {
        image: String,
        reason: String,
    },
    /// A container is waiting for something else, such as a missing Secret.
    CannotStart {
        reason: String,
        message: String,
    },
    ContainerFailed(Exit),
    /// The pod as a whole has failed, as it does when it is evicted.
    Failed {
        reason: String,
        message: String,
    },
    NotReady,
    NotStarted,
}

/// How a container's run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exit {
    OutOfMemory,
    Code(i32),
}

#[derive(Clone, Copy, PartialEq, Eq, EnumString)]
enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

/// k8s-openapi's whole Pod would also read every volume and probe, and take long to compile.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredPod {
    metadata: Metadata,
    spec: Spec,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    #[serde(deserialize_with = "optional_time")]
    creation_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
}

impl Pod {
    pub fn new(pod: &Value) -> Self {
        let StoredPod { metadata, spec, status } = lenient(pod);
        let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        let troubled = containers.find(|container| container_fault(container).is_some());
        let container = match troubled {
            Some(troubled) => troubled.name.clone(),
            None => spec.containers.first().map(|first| first.name.clone()).unwrap_or_default(),
        };
        let fault = pod_fault(&status, troubled);
        Self {
            address: Resource::POD.at(&metadata.namespace, &metadata.name),
            created: metadata.creation_timestamp,
            problem: fault.as_ref().map(PodFault::to_string),
            fault,
            container,
            is_restarting: troubled.is_some_and(is_between_runs),
        }
    }
}

/// Whether `helm --wait` has no more reason to wait for a pod with this status.
pub(super) fn is_ready_or_done(status: &PodStatus) -> bool {
    is_ready(status) || phase(status) == Phase::Succeeded
}

fn phase(status: &PodStatus) -> Phase {
    status.phase.as_deref().unwrap_or_default().parse().unwrap_or(Phase::Unknown)
}

fn condition<'a>(status: &'a PodStatus, kind: &str) -> Option<&'a PodCondition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == kind)
}

fn is_ready(status: &PodStatus) -> bool {
    condition(status, "Ready").is_some_and(|ready| ready.status == "True")
}

fn pod_fault(status: &PodStatus, troubled: Option<&ContainerStatus>) -> Option<PodFault> {
    let phase = phase(status);
    if phase == Phase::Succeeded {
        return None;
    }
    if let Some(scheduled) = condition(status, "PodScheduled")
        && scheduled.status == "False"
    {
        return Some(PodFault::Unschedulable { message: scheduled.message.clone().unwrap_or_default() });
    }
    if let Some(container) = troubled {
        return container_fault(container);
    }
    if phase == Phase::Failed {
        return Some(PodFault::Failed {
            reason: status.reason.clone().unwrap_or_default(),
            message: status.message.clone().unwrap_or_default(),
        });
    }
    if is_ready(status) {
        return None;
    }
    Some(if phase == Phase::Running { PodFault::NotReady } else { PodFault::NotStarted })
}

fn container_fault(container: &ContainerStatus) -> Option<PodFault> {
    let state = container.state.as_ref()?;
    let waiting = state.waiting.clone().unwrap_or_default();
    let reason = waiting.reason.unwrap_or_default();
    match reason.as_str() {
        "" => match &state.terminated {
            Some(run) if run.exit_code != 0 => Some(PodFault::ContainerFailed(Exit::of(run))),
            _ => None,
        },
        "ContainerCreating" | "PodInitializing" => None,
        "CrashLoopBackOff" => Some(PodFault::CrashLoop(previous_run(container).map_or(Exit::Code(0), Exit::of))),
        "ImagePullBackOff" | "ErrImagePull" | "InvalidImageName" => {
            Some(PodFault::ImagePull { image: container.image.clone(), reason })
        }
        _ => Some(PodFault::CannotStart { reason, message: waiting.message.unwrap_or_default() }),
    }
}

fn previous_run(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.last_state.as_ref()?.terminated.as_ref()
}

fn is_between_runs(container: &ContainerStatus) -> bool {
    let is_waiting = container.state.as_ref().is_some_and(|state| state.waiting.is_some());
    is_waiting && previous_run(container).is_some()
}

impl Exit {
    fn of(run: &ContainerStateTerminated) -> Self {
        if run.reason.as_deref() == Some("OOMKilled") { Self::OutOfMemory } else { Self::Code(run.exit_code) }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutOfMemory => write!(f, "out of memory"),
            Self::Code(code) => write!(f, "exit code {code}"),
        }
    }
}

impl fmt::Display for PodFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unschedulable { message } => write!(f, "cannot be scheduled: {message}"),
            Self::CrashLoop(exit) => write!(f, "is in a crash loop (CrashLoopBackOff, {exit})"),
            Self::ImagePull { image, reason } => write!(f, "cannot pull image {image} ({reason})"),
            Self::CannotStart { reason, message } => write!(f, "cannot start ({reason}): {message}"),
            Self::ContainerFailed(exit) => write!(f, "failed ({exit})"),
            Self::Failed { reason, message } => write!(f, "failed: {reason} {message}"),
            Self::NotReady => write!(f, "is running but not ready"),
            Self::NotStarted => write!(f, "has not started"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_container(state: Value) -> Value {
        let last_state = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        json!({"containerStatuses": [{"name": "app", "image": "app:2", "state": state, "lastState": last_state}]})
    }

    fn waiting(reason: &str) -> Value {
        with_container(json!({"waiting": {"reason": reason, "message": "why"}}))
    }

    #[test]
    fn each_fault_is_named() {
        let unscheduled = json!({"type": "PodScheduled", "status": "False", "message": "no room"});
        for (status, expected) in [
            (json!({"phase": "Succeeded"}), None),
            (json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}), None),
            (json!({"phase": "Running"}), Some("is running but not ready")),
            (json!({"conditions": [unscheduled]}), Some("cannot be scheduled: no room")),
            (json!({"phase": "Failed", "reason": "Evicted", "message": "disk"}), Some("failed: Evicted disk")),
            (waiting("ContainerCreating"), Some("has not started")),
            (waiting("CrashLoopBackOff"), Some("is in a crash loop (CrashLoopBackOff, out of memory)")),
            (waiting("ErrImagePull"), Some("cannot pull image app:2 (ErrImagePull)")),
            (waiting("CreateContainerConfigError"), Some("cannot start (CreateContainerConfigError): why")),
            (with_container(json!({"terminated": {"exitCode": 3}})), Some("failed (exit code 3)")),
        ] {
            assert_eq!(Pod::new(&json!({"status": status})).problem.as_deref(), expected, "{status}");
        }
    }

    #[test]
    fn a_bad_field_does_not_hide_the_fault() {
        let mut status = waiting("CrashLoopBackOff");
        status["startTime"] = "noon".into();
        status["containerStatuses"][0]["restartCount"] = "many".into();
        let pod = Pod::new(&json!({"metadata": {"name": "web-1"}, "spec": 4, "status": status}));
        assert_eq!(pod.fault, Some(PodFault::CrashLoop(Exit::OutOfMemory)));
        assert_eq!((pod.address.name.as_str(), pod.container.as_str(), pod.is_restarting), ("web-1", "app", true));
    }
}
