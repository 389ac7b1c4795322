//! A live Deployment, StatefulSet or DaemonSet, cut down to what says whether it is serving.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DeploymentCondition;
use serde::Deserialize;
use serde_json::Value;
use strum::{AsRefStr, Display, EnumString};

use super::judgement::{GRACE, Judgement, STARTUP};
use super::kind::Kind;
use super::managed_fields::owner_of;
use super::marks::{RELEASE_NAME, RELEASE_NAMESPACE};
use super::object_id::ObjectId;
use super::pod::Pod;
use super::read::{lenient, optional_time};
use crate::cluster::{Resource, Selector};
use crate::json::{FieldPath, Json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, AsRefStr, Display, EnumString)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

impl WorkloadKind {
    pub const ALL: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet];

    pub fn resource(self) -> Resource {
        match self {
            Self::Deployment => Resource::DEPLOYMENT,
            Self::StatefulSet => Resource::STATEFUL_SET,
            Self::DaemonSet => Resource::DAEMON_SET,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkloadKey {
    pub kind: WorkloadKind,
    pub namespace: String,
    pub name: String,
}

impl WorkloadKey {
    /// Returns `None` for an object of any other kind. Old manifests have these kinds in the group `extensions`.
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Option<Self> {
        if !matches!(group, "apps" | "extensions") {
            return None;
        }
        Some(Self { kind: kind.parse().ok()?, namespace: namespace.into(), name: name.into() })
    }

    pub fn id(&self) -> ObjectId {
        Kind::from(self.kind.resource()).at(&self.namespace, &self.name)
    }
}

impl fmt::Display for WorkloadKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// Every pod runs the newest template, or nothing is going to replace the others. Only a Deployment gives a time.
    Finished(Option<Timestamp>),
    Running,
    /// A Deployment has made no progress within its deadline.
    TimedOut,
}

/// A setting that stops a workload from replacing its old pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PauseReason {
    Paused,
    OnDelete,
    /// The pods below this ordinal are not replaced.
    Partition(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PausedRollout {
    pub reason: PauseReason,
    pub old_pods: i64,
    pub pods: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiveWorkload {
    pub key: WorkloadKey,
    /// The namespace and name of the release in Helm's annotations.
    pub release: Option<(String, String)>,
    /// Another object controls it. Operators copy annotations onto what they make, so those prove nothing.
    pub is_controlled: bool,
    pub is_deleting: bool,
    /// Its controller has written a status at least once.
    pub is_reported: bool,
    pub wanted: i64,
    pub ready: i64,
    /// The pods that run the newest template.
    pub updated: i64,
    pub rollout: Rollout,
    pub paused_rollout: Option<PausedRollout>,
    /// When a Deployment fell below its minimum of available pods.
    pub unavailable_since: Option<Timestamp>,
    /// When it last reached that minimum.
    pub available_since: Option<Timestamp>,
    pub created: Option<Timestamp>,
    /// When its status last changed.
    pub changed_at: Option<Timestamp>,
    /// Why a Deployment cannot create pods, and since when.
    pub refusal: Option<(String, Option<Timestamp>)>,
    pub selector: String,
    pub images: Vec<String>,
    /// What tells the pods of its newest template from the others. A pod's `template` is the counterpart.
    pub template: Option<String>,
    /// Who set its replicas to zero, if the object shows that.
    pub stopped_by: Option<String>,
    /// A program that has scaled it to zero has noted the number to go back to.
    pub is_parked: bool,
    is_paused: bool,
    counts: PodCounts,
    /// The pods that have been ready for `minReadySeconds`, if it sets that.
    available: Option<i64>,
}

/// k8s-openapi's types would also read the whole pod template and every managed field, for every workload there is.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredWorkload {
    metadata: WorkloadMetadata,
    spec: WorkloadSpec,
    status: WorkloadStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadMetadata {
    namespace: String,
    name: String,
    generation: i64,
    annotations: BTreeMap<String, String>,
    owner_references: Vec<OwnerReference>,
    managed_fields: Vec<ManagedFields>,
    #[serde(deserialize_with = "optional_time")]
    creation_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "optional_time")]
    deletion_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnerReference {
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ManagedFields {
    #[serde(deserialize_with = "optional_time")]
    time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadSpec {
    replicas: Option<i64>,
    min_ready_seconds: i64,
    paused: bool,
    selector: Value,
    update_strategy: UpdateStrategy,
    template: PodTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    #[serde(rename = "type")]
    kind: String,
    rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    partition: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodTemplate {
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodSpec {
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    image: String,
}

/// The fields of all three kinds together.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadStatus {
    observed_generation: Option<i64>,
    replicas: i64,
    ready_replicas: i64,
    updated_replicas: i64,
    current_number_scheduled: i64,
    desired_number_scheduled: i64,
    number_ready: i64,
    number_available: i64,
    available_replicas: i64,
    update_revision: String,
    updated_number_scheduled: i64,
    conditions: Vec<DeploymentCondition>,
}

impl WorkloadStatus {
    fn condition(&self, kind: &str, status: &str) -> Option<&DeploymentCondition> {
        self.conditions.iter().find(|condition| condition.type_ == kind && condition.status == status)
    }
}

impl LiveWorkload {
    /// Returns `None` for an object of any other kind.
    pub fn of(object: &Value) -> Option<Self> {
        let workload = Self::new(object.kind().parse().ok()?, lenient(object));
        let scaler = || Some(owner_of(object, &FieldPath::of_keys(["spec", "replicas"]))?.manager);
        Some(Self { stopped_by: if workload.wanted == 0 { scaler() } else { None }, ..workload })
    }

    fn new(kind: WorkloadKind, stored: StoredWorkload) -> Self {
        let counts = PodCounts::new(kind, &stored);
        let PodCounts { wanted, ready, updated, to_update, .. } = counts;
        let template = newest_template(kind, &stored);
        let rollout = rollout(&stored, to_update, updated);
        let is_finished = matches!(rollout, Rollout::Finished(_));
        let paused_rollout = paused_rollout(kind, &stored, updated).filter(|_| is_finished);
        let StoredWorkload { mut metadata, spec, status } = stored;
        let release_name = metadata.annotations.remove(RELEASE_NAME);
        let release_namespace = metadata.annotations.remove(RELEASE_NAMESPACE);
        let writes = metadata.managed_fields.iter().filter_map(|entry| entry.time);
        let updates = status.conditions.iter().filter_map(last_update);
        let refusal = status.condition("ReplicaFailure", "True");
        Self {
            release: release_namespace.zip(release_name),
            is_controlled: metadata.owner_references.iter().any(|owner| owner.controller),
            is_deleting: metadata.deletion_timestamp.is_some(),
            is_reported: status.observed_generation.is_some() || ready > 0,
            wanted,
            ready,
            updated,
            rollout,
            paused_rollout,
            unavailable_since: status.condition("Available", "False").and_then(last_transition),
            available_since: status.condition("Available", "True").and_then(last_transition),
            created: metadata.creation_timestamp,
            changed_at: writes.chain(updates).chain(metadata.creation_timestamp).max(),
            refusal: refusal.map(|it| (it.message.clone().unwrap_or_default(), last_transition(it))),
            template,
            stopped_by: None,
            is_parked: metadata.annotations.keys().any(|key| is_note_of_replicas(key)),
            is_paused: spec.paused,
            counts,
            available: (spec.min_ready_seconds > 0).then_some(status.available_replicas.max(status.number_available)),
            selector: Selector::text_of(&spec.selector),
            images: spec.template.spec.containers.into_iter().map(|container| container.image).collect(),
            key: WorkloadKey { kind, namespace: metadata.namespace, name: metadata.name },
        }
    }

    pub fn judgement(&self) -> Judgement {
        let PodCounts { wanted, ready, updated, old, to_update, is_current } = self.counts;
        let pods = format!("{ready} of {wanted} pods ready");
        if self.paused_rollout.is_some() && ready >= wanted {
            return Judgement::paused(format!("{pods}, {updated} of them updated"));
        }
        let is_moving = !self.is_paused;
        let shortfall = if ready < wanted {
            pods
        } else if !is_current {
            "its controller has not seen the change yet".into()
        } else if is_moving && updated < to_update {
            format!("{updated} of {wanted} pods updated")
        } else if is_moving && old > 0 {
            format!("{old} old pods still running")
        } else if let Some(available) = self.available.filter(|available| *available < wanted) {
            format!("{available} of {wanted} pods have been ready for minReadySeconds")
        } else if wanted == 0 {
            return Judgement::paused("no pod is wanted");
        } else {
            return Judgement::ok(pods);
        };
        let since = self.unavailable_since.or(self.changed_at);
        match self.rollout {
            Rollout::TimedOut => Judgement::broken(shortfall).since(since),
            Rollout::Running => Judgement::waiting(shortfall).since(self.changed_at).for_at_most(STARTUP),
            Rollout::Finished(_) if ready >= wanted => Judgement::waiting(shortfall).since(since),
            Rollout::Finished(_) => Judgement::waiting(shortfall).since(since).for_at_most(GRACE),
        }
    }

    /// Whether the pod is seen to come from an earlier template.
    pub fn has_outgrown(&self, pod: &Pod) -> bool {
        self.template.is_some() && pod.template.is_some() && self.template != pod.template
    }

    /// Whether its pods are worth reading: some are missing, or some have yet to be replaced.
    pub fn is_unsettled(&self) -> bool {
        let is_finished = matches!(self.rollout, Rollout::Finished(_));
        self.is_reported && self.wanted > 0 && (self.ready < self.wanted || !is_finished)
    }
}

/// How far a workload has come with its pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodCounts {
    pub wanted: i64,
    pub ready: i64,
    /// The pods that run the newest template.
    pub updated: i64,
    /// The pods of an earlier template that a Deployment has yet to stop.
    pub old: i64,
    /// The pods that a rollout replaces without anyone's help.
    pub to_update: i64,
    /// These counts answer to the newest spec.
    pub is_current: bool,
}

impl PodCounts {
    /// Returns `None` for a kind that does not keep a number of pods running.
    pub fn of(live: &Value) -> Option<Self> {
        let kind = match live.kind() {
            // Argo's and OpenShift's kinds count their pods as a Deployment does.
            "Rollout" | "DeploymentConfig" => WorkloadKind::Deployment,
            kind => kind.parse().ok()?,
        };
        Some(Self::new(kind, &lenient(live)))
    }

    fn new(kind: WorkloadKind, StoredWorkload { metadata, spec, status }: &StoredWorkload) -> Self {
        let (wanted, ready, updated) = match kind {
            WorkloadKind::DaemonSet => {
                (status.desired_number_scheduled, status.number_ready, status.updated_number_scheduled)
            }
            WorkloadKind::Deployment | WorkloadKind::StatefulSet => {
                (spec.replicas.unwrap_or(1), status.ready_replicas, status.updated_replicas)
            }
        };
        let strategy = &spec.update_strategy;
        Self {
            wanted,
            ready,
            updated,
            old: if kind == WorkloadKind::Deployment { status.replicas - updated } else { 0 },
            to_update: if strategy.kind == "OnDelete" { 0 } else { wanted - strategy.rolling_update.partition },
            is_current: status.observed_generation.unwrap_or(0) >= metadata.generation,
        }
    }
}

fn rollout(stored: &StoredWorkload, to_update: i64, updated: i64) -> Rollout {
    let StoredWorkload { metadata, spec, status } = stored;
    if spec.paused || spec.update_strategy.kind == "OnDelete" {
        return Rollout::Finished(None);
    }
    if status.observed_generation.is_some_and(|observed| observed < metadata.generation) {
        return Rollout::Running;
    }
    if status.condition("Progressing", "False").is_some() {
        return Rollout::TimedOut;
    }
    match status.condition("Progressing", "True") {
        Some(progress) if progress.reason.as_deref() != Some("NewReplicaSetAvailable") => Rollout::Running,
        // The condition is about the earlier rollout while a new one has not been able to create a pod.
        Some(_) if status.replicas > updated => Rollout::Running,
        Some(progress) => Rollout::Finished(last_update(progress)),
        None if updated < to_update => Rollout::Running,
        None => Rollout::Finished(None),
    }
}

fn paused_rollout(kind: WorkloadKind, stored: &StoredWorkload, updated: i64) -> Option<PausedRollout> {
    let StoredWorkload { spec, status, .. } = stored;
    let reason = match spec.update_strategy.rolling_update.partition {
        _ if spec.paused => PauseReason::Paused,
        _ if spec.update_strategy.kind == "OnDelete" => PauseReason::OnDelete,
        ordinal @ 1.. => PauseReason::Partition(ordinal),
        _ => return None,
    };
    let pods = match kind {
        WorkloadKind::Deployment | WorkloadKind::StatefulSet => status.replicas,
        WorkloadKind::DaemonSet => status.current_number_scheduled,
    };
    (pods > updated).then(|| PausedRollout { reason, old_pods: pods - updated, pods })
}

fn newest_template(kind: WorkloadKind, StoredWorkload { metadata, status, .. }: &StoredWorkload) -> Option<String> {
    if status.observed_generation.is_none_or(|observed| observed < metadata.generation) {
        return None;
    }
    let name = match kind {
        WorkloadKind::DaemonSet => {
            return metadata.annotations.get("deprecated.daemonset.template.generation").cloned();
        }
        WorkloadKind::StatefulSet => &status.update_revision,
        // Only this message names the newest ReplicaSet.
        WorkloadKind::Deployment => {
            let progress = status.conditions.iter().find(|condition| condition.type_ == "Progressing")?;
            // The controller leaves a finished rollout's message if it then switches all pods to an earlier ReplicaSet.
            let is_finished = progress.reason.as_deref() == Some("NewReplicaSetAvailable");
            let may_be_stale = is_finished
                && status.ready_replicas < status.updated_replicas
                && status.updated_replicas == status.replicas;
            progress.message.as_deref().filter(|_| !may_be_stale)?.split('"').nth(1)?
        }
    };
    Some(name.rsplit_once('-')?.1.into())
}

/// Kubernetes' own annotations about replicas are on ReplicaSets, so one on a workload is some scaler's.
fn is_note_of_replicas(key: &str) -> bool {
    key.to_lowercase().contains("replicas")
}

fn last_update(condition: &DeploymentCondition) -> Option<Timestamp> {
    condition.last_update_time.as_ref().map(|time| time.0)
}

fn last_transition(condition: &DeploymentCondition) -> Option<Timestamp> {
    condition.last_transition_time.as_ref().map(|time| time.0)
}

/// The numbers of ready and of wanted pods.
pub fn replicas(live: &Value) -> Option<(i64, i64)> {
    let counts = PodCounts::of(live)?;
    Some((counts.ready, counts.wanted))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::WorkloadKind::{DaemonSet, Deployment, StatefulSet};
    use super::*;

    fn read(kind: WorkloadKind, spec: Value, status: Value) -> LiveWorkload {
        let object = json!({"metadata": {"name": "web", "generation": 2}, "spec": spec, "status": status});
        LiveWorkload::new(kind, lenient(&object))
    }

    #[test]
    fn the_message_of_a_finished_rollout_does_not_name_the_template_of_pods_that_came_later() {
        let template = |reason: &str, ready: i64| {
            let progress = json!({"type": "Progressing", "status": "True", "reason": reason, "message": "ReplicaSet \"web-5d8f\""});
            let status = json!({
                "observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "readyReplicas": ready, "conditions": [progress],
            });
            read(Deployment, json!({}), status).template
        };
        assert_eq!(template("ReplicaSetUpdated", 0).as_deref(), Some("5d8f"));
        assert_eq!(template("NewReplicaSetAvailable", 1).as_deref(), Some("5d8f"));
        assert_eq!(template("NewReplicaSetAvailable", 0), None);
    }

    #[test]
    fn a_rollout_runs_until_no_pod_is_left_to_replace() {
        let progress = |status, reason| json!([{"type": "Progressing", "status": status, "reason": reason}]);
        let partitioned = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
        let done = Rollout::Finished(None);
        for (kind, spec, status, expected) in [
            (Deployment, json!({}), json!({"conditions": progress("True", "NewReplicaSetAvailable")}), done),
            (Deployment, json!({}), json!({"conditions": progress("True", "ReplicaSetUpdated")}), Rollout::Running),
            (Deployment, json!({}), json!({"conditions": progress("False", "Deadline")}), Rollout::TimedOut),
            (Deployment, json!({}), json!({"observedGeneration": 1, "updatedReplicas": 1}), Rollout::Running),
            (Deployment, json!({"paused": true}), json!({"observedGeneration": 2}), done),
            (StatefulSet, json!({"replicas": 3}), json!({"updatedReplicas": 1}), Rollout::Running),
            (StatefulSet, partitioned, json!({"updatedReplicas": 1}), done),
            (DaemonSet, json!({"updateStrategy": {"type": "OnDelete"}}), json!({"desiredNumberScheduled": 2}), done),
        ] {
            assert_eq!(read(kind, spec.clone(), status.clone()).rollout, expected, "{spec} {status}");
        }
    }

    #[test]
    fn old_pods_are_held_only_by_a_setting_and_only_once_the_rollout_has_gone_as_far_as_it_may() {
        use PauseReason::{OnDelete, Partition, Paused};
        let partitioned = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
        let on_delete = json!({"replicas": 3, "updateStrategy": {"type": "OnDelete"}});
        let updated = |count| json!({"replicas": 3, "updatedReplicas": count});
        let nodes = json!({"desiredNumberScheduled": 4, "currentNumberScheduled": 3, "updatedNumberScheduled": 2});
        for (kind, spec, status, expected) in [
            (Deployment, &json!({"paused": true}), updated(0), Some((Paused, 3))),
            (Deployment, &json!({"paused": true}), updated(3), None),
            (StatefulSet, &json!({"replicas": 3}), updated(1), None),
            (StatefulSet, &partitioned, updated(0), None),
            (StatefulSet, &partitioned, updated(1), Some((Partition(2), 2))),
            (StatefulSet, &on_delete, updated(1), Some((OnDelete, 2))),
            (StatefulSet, &on_delete, json!({"replicas": 1, "updatedReplicas": 1}), None),
            (DaemonSet, &on_delete, nodes, Some((OnDelete, 1))),
        ] {
            let paused = read(kind, spec.clone(), status.clone()).paused_rollout;
            assert_eq!(paused.map(|paused| (paused.reason, paused.old_pods)), expected, "{spec} {status}");
        }
    }

    #[test]
    fn a_bad_field_spoils_only_itself() {
        let workload = read(Deployment, json!({"replicas": 3, "template": 7}), json!({"readyReplicas": 2}));
        assert_eq!((workload.key.name.as_str(), workload.ready, workload.wanted), ("web", 2, 3));
    }
}
