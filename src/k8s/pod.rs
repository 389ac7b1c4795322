//! A live pod, reduced to why it is not ready.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{
    ContainerStateTerminated, ContainerStatus, PersistentVolumeClaimVolumeSource, PodCondition, PodStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;
use serde_json::Value;
use strum::EnumString;

use super::fault::{Exit, PodFault};
use super::judgement::{GRACE, Judgement, STARTUP};
use super::lineage::is_made_by;
use super::read::{lenient, optional_time};
use super::workload::secrets_read;
use crate::cluster::{Address, Query, Resource};
use crate::json::Json;

/// The kubelet writes a pod's start time and its first conditions within this time of each other.
const FIRST_REPORT: SignedDuration = SignedDuration::from_secs(2);
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

#[derive(Clone, Debug)]
pub struct Pod {
    pub address: Address,
    pub created: Option<Timestamp>,
    pub resource_version: Option<u64>,
    /// Why it is not ready. A pod that has run to completion has no fault.
    pub fault: Option<PodFault>,
    /// The text of `fault`, with the container that has it.
    pub problem: Option<String>,
    /// The container whose log explains the fault, or else the one that kubectl would show.
    pub container: String,
    /// That container was taken only because it comes first.
    pub is_container_first: bool,
    /// The names of the others, init containers included.
    pub other_containers: Vec<String>,
    pub container_role: ContainerRole,
    /// It is empty until the pod has been scheduled.
    pub node: String,
    /// The counterpart of a workload's `template`.
    pub template: Option<String>,
    pub is_deleting: bool,
    /// It is meant to keep running, unlike a Job's.
    pub is_server: bool,
    /// That container is between runs, so only its previous run has a log.
    pub is_restarting: bool,
    /// How often its containers have been restarted, in all.
    pub restarts: i64,
    /// When it stopped being ready, or else when it was made.
    pub unready_since: Option<Timestamp>,
    /// It was ready at some time, and is not now.
    pub was_ready: bool,
    /// It has ended for good, as a pod that was evicted has.
    pub has_ended: bool,
    pub images: Vec<String>,
    /// The names of the volume claims that it mounts.
    pub claims: Vec<String>,
    /// The names of the Secrets that it reads.
    pub secrets: BTreeSet<String>,
    /// The kind and name of the object that controls it.
    pub controller: Option<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerRole {
    /// The pod has no other, or the fault is not a container's.
    Whole,
    OneOfSeveral,
    Init,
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
    metadata: PodMetadata,
    spec: LivePodSpec,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodMetadata {
    namespace: String,
    name: String,
    owner_references: Vec<OwnerReference>,
    #[serde(deserialize_with = "optional_time")]
    creation_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LivePodSpec {
    node_name: String,
    restart_policy: String,
    scheduling_gates: Vec<Value>,
    init_containers: Vec<PodContainer>,
    containers: Vec<PodContainer>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<PersistentVolumeClaimVolumeSource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodContainer {
    name: String,
    image: String,
    restart_policy: String,
}

impl PodContainer {
    /// For an init container, whether it keeps running beside the others.
    fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl ContainerRole {
    /// The end of a sentence about a fault.
    pub fn naming(self, container: &str) -> String {
        match self {
            Self::Whole => String::new(),
            Self::OneOfSeveral => format!(" in container {container}"),
            Self::Init => format!(" in init container {container}"),
        }
    }
}

impl Pod {
    pub fn new(pod: &Value) -> Self {
        let StoredPod { metadata, spec, status } = lenient(pod);
        let troubled = troubled_container(&spec, &status);
        let container = match troubled {
            Some(troubled) => troubled.name.clone(),
            None => {
                let named = spec.containers.iter().find(|it| pod.annotation(DEFAULT_CONTAINER) == Some(&it.name));
                named.or(spec.containers.first()).map(|chosen| chosen.name.clone()).unwrap_or_default()
            }
        };
        let names = spec.containers.iter().chain(&spec.init_containers).map(|it| &it.name);
        let other_containers = names.filter(|name| **name != container).cloned().collect();
        let deleted = pod.time("metadata.deletionTimestamp");
        let fault = pod_fault(&spec, &status, troubled, deleted.is_some());
        let is_containers_fault = fault.is_some() && fault == troubled.and_then(container_fault);
        let container_role = match spec.init_containers.iter().find(|init| init.name == container) {
            _ if !is_containers_fault => ContainerRole::Whole,
            Some(init) if !init.is_sidecar() => ContainerRole::Init,
            _ if spec.containers.len() + spec.init_containers.len() > 1 => ContainerRole::OneOfSeveral,
            _ => ContainerRole::Whole,
        };
        let labels = ["pod-template-generation", "controller-revision-hash", "pod-template-hash"];
        let template = labels.iter().find_map(|key| pod.label(key)?.rsplit('-').next());
        let all_containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        let started = status.start_time.as_ref().map(|time| time.0);
        let changed = condition(&status, "Ready").and_then(|ready| ready.last_transition_time.as_ref());
        let changed = changed.map(|time| time.0);
        let has_changed_since_start = match (started, changed) {
            (Some(started), Some(changed)) => changed.duration_since(started) > FIRST_REPORT,
            _ => false,
        };
        let claims = spec.volumes.into_iter().filter_map(|volume| volume.persistent_volume_claim);
        let controller = metadata.owner_references.into_iter().find(|owner| owner.controller == Some(true));
        Self {
            address: Resource::POD.at(&metadata.namespace, &metadata.name),
            created: metadata.creation_timestamp,
            resource_version: pod.resource_version().parse().ok(),
            problem: fault.as_ref().map(|fault| format!("{fault}{}", container_role.naming(&container))),
            fault,
            container,
            is_container_first: troubled.is_none() && pod.annotation(DEFAULT_CONTAINER).is_none(),
            other_containers,
            container_role,
            node: spec.node_name,
            template: template.map(str::to_owned),
            is_deleting: deleted.is_some(),
            is_server: matches!(spec.restart_policy.as_str(), "" | "Always"),
            is_restarting: troubled.is_some_and(is_between_runs),
            restarts: all_containers.map(|container| i64::from(container.restart_count)).sum(),
            // A deletion's time is the end of the pod's grace period.
            unready_since: deleted.or(changed).or(metadata.creation_timestamp),
            was_ready: has_changed_since_start && !is_ready(&status),
            has_ended: matches!(phase(&status), Phase::Succeeded | Phase::Failed),
            images: spec.containers.into_iter().map(|container| container.image).collect(),
            claims: claims.map(|claim| claim.claim_name).collect(),
            secrets: secrets_read(pod),
            controller: controller.map(|owner| (owner.kind, owner.name)),
        }
    }

    pub fn judgement(&self) -> Judgement {
        let (Some(fault), Some(problem)) = (&self.fault, &self.problem) else {
            return Judgement::ok(if self.has_ended { "completed" } else { "ready" });
        };
        if self.has_ended {
            return Judgement::broken(problem).since(self.unready_since);
        }
        let waiting = Judgement::waiting(problem).since(self.unready_since);
        // A pod that runs to an end is at work for as long as it takes, whether it is ready or not.
        if *fault == PodFault::NotReady && !self.is_server {
            return waiting;
        }
        waiting.for_at_most(self.patience(fault))
    }

    /// How long this fault may last before it counts.
    pub fn patience(&self, fault: &PodFault) -> Duration {
        if fault.is_definite() || self.was_ready || self.is_deleting { GRACE } else { STARTUP }
    }

    /// Whether it still counts for its workload.
    pub fn is_active(&self) -> bool {
        !self.has_ended && !self.is_deleting
    }

    /// Whether this workload made it. A selector alone can also match the pods of another.
    pub fn belongs_to(&self, kind: &str, name: &str) -> bool {
        self.controller.as_ref().is_some_and(|(own_kind, own_name)| is_made_by((own_kind, own_name), (kind, name)))
    }

    /// The list of a hook's pods, if it is a Job or a Pod.
    pub fn of_hook(kind: &str, namespace: &str, name: &str) -> Option<Query> {
        let pods = Resource::POD.all().within(namespace);
        match kind {
            "Job" => Some(pods.labelled(format!("job-name={name}"))),
            "Pod" => Some(pods.having(format!("metadata.name={name}"))),
            _ => None,
        }
    }

    pub fn has_controller(&self) -> bool {
        self.controller.is_some()
    }
}

/// A sidecar is stopped when the others end, so its exit says least.
fn troubled_container<'a>(spec: &LivePodSpec, status: &'a PodStatus) -> Option<&'a ContainerStatus> {
    let is_sidecar = |name: &str| spec.init_containers.iter().any(|init| init.name == name && init.is_sidecar());
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    containers.filter(|container| container_fault(container).is_some()).min_by_key(|it| is_sidecar(&it.name))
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

fn pod_fault(
    spec: &LivePodSpec,
    status: &PodStatus,
    troubled: Option<&ContainerStatus>,
    is_deleting: bool,
) -> Option<PodFault> {
    let phase = phase(status);
    if phase == Phase::Succeeded {
        return None;
    }
    let has_reason = |kind, reason| condition(status, kind).is_some_and(|it| it.reason.as_deref() == Some(reason));
    if has_reason("Ready", "NodeNotReady") || status.reason.as_deref() == Some("NodeLost") {
        return Some(PodFault::NodeLost { node: spec.node_name.clone() });
    }
    if status.reason.as_deref() == Some("Evicted") {
        return Some(PodFault::Evicted { message: status.message.clone().unwrap_or_default() });
    }
    if is_deleting {
        let node = spec.node_name.clone();
        let is_node_lost = has_reason("DisruptionTarget", "DeletionByTaintManager");
        return Some(if is_node_lost { PodFault::NodeLost { node } } else { PodFault::Terminating { node } });
    }
    if !spec.scheduling_gates.is_empty() {
        let gates: Vec<&str> = spec.scheduling_gates.iter().map(|gate| gate.text("name")).collect();
        return Some(PodFault::Gated { gates: gates.join(", ") });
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
            Some(run) if run.exit_code != 0 => Some(PodFault::ContainerFailed(exit_of(run))),
            _ => None,
        },
        "ContainerCreating" | "PodInitializing" => None,
        "CrashLoopBackOff" => Some(PodFault::CrashLoop(previous_run(container).map_or(Exit::Unknown, exit_of))),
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

fn exit_of(run: &ContainerStateTerminated) -> Exit {
    if run.reason.as_deref() == Some("OOMKilled") { Exit::OutOfMemory } else { Exit::Code(run.exit_code) }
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
            (json!({"phase": "Failed", "reason": "Evicted", "message": "disk"}), Some("was evicted: disk")),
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
    fn a_pod_belongs_to_its_controller_and_to_what_made_that() {
        let made_by = |kind: &str, name: &str| {
            Pod::new(&json!({"metadata": {"ownerReferences": [{"kind": kind, "name": name, "controller": true}]}}))
        };
        assert!(made_by("ReplicaSet", "web-5d8f").belongs_to("Deployment", "web"));
        assert!(made_by("StatefulSet", "web").belongs_to("StatefulSet", "web"));
        assert!(!made_by("ReplicaSet", "web-canary-5d8f").belongs_to("Deployment", "web"));
        assert!(!made_by("StatefulSet", "web-2").belongs_to("StatefulSet", "web"));
        assert!(!Pod::new(&json!({})).belongs_to("Deployment", "web"));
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

    #[test]
    fn a_sidecar_that_was_stopped_does_not_hide_the_container_that_failed() {
        let ended = |name: &str, code: i32, reason: &str| json!({"name": name, "state": {"terminated": {"exitCode": code, "reason": reason}}});
        let pod = Pod::new(&json!({
            "spec": {"initContainers": [{"name": "proxy", "restartPolicy": "Always"}], "containers": [{"name": "migrate"}]},
            "status": {"initContainerStatuses": [ended("proxy", 143, "Error")], "containerStatuses": [ended("migrate", 137, "OOMKilled")]},
        }));
        assert_eq!(pod.problem.as_deref(), Some("failed (out of memory) in container migrate"));
        assert_eq!(pod.container, "migrate");
    }
}
