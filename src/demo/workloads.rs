//! Stands in for the workload controllers and the kubelets. Containers that were broken when the demo began break
//! whenever they run again, and all others are ready at once.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::api::Api;
use crate::cluster::{Address, Selector};
use crate::json::{Json, hash_of, merge_patch};
use crate::k8s::workload;
use crate::text::stamp;

const KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];
const NODE: &str = "prod-eu-a1";

pub struct Workloads {
    api: Api,
    /// By the workload's uid and its `containers`.
    broken: HashMap<(String, u64), Rollout>,
}

#[derive(Clone)]
struct Rollout {
    status: Value,
    /// Its ReplicaSets and its pods.
    owned: Vec<Value>,
}

impl Workloads {
    pub async fn new(api: Api) -> anyhow::Result<Self> {
        let mut workloads = Self { api, broken: HashMap::new() };
        for (_, live) in workloads.all().await? {
            let owned = Vec::from_iter(workloads.owned_by(&live).await?.into_iter().map(|(_, object)| object));
            if owned.iter().any(|object| object.condition("Ready").text("status") == "False") {
                let rollout = Rollout { status: live.at("status").clone(), owned };
                workloads.broken.insert((live.uid().into(), containers(&live)), rollout);
            }
        }
        Ok(workloads)
    }

    pub async fn run_round(&self) -> anyhow::Result<()> {
        for (address, job) in self.api.list("batch", "Job").await? {
            if job.at("status").is_null() {
                let status = json!({"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]});
                self.api.patch_status(&address, status).await?;
            }
        }
        for (address, live) in self.all().await? {
            if live.at("status").is_null() || live.int("status.observedGeneration") < live.int("metadata.generation") {
                self.roll_out(&address, &live).await?;
            }
        }
        Ok(())
    }

    pub fn would_break(&self, live: &Value) -> bool {
        self.broken.contains_key(&(live.uid().into(), containers(live)))
    }

    async fn all(&self) -> anyhow::Result<Vec<(Address, Value)>> {
        let mut all = Vec::new();
        for kind in KINDS {
            all.extend(self.api.list("apps", kind).await?);
        }
        Ok(all)
    }

    async fn owned_by(&self, live: &Value) -> anyhow::Result<Vec<(Address, Value)>> {
        let selector: Selector = Selector::text_of(live.at("spec.selector")).parse().map_err(anyhow::Error::msg)?;
        let mut owned = self.api.list("apps", "ReplicaSet").await?;
        owned.extend(self.api.list("", "Pod").await?);
        owned.retain(|(_, it)| {
            it.namespace() == live.namespace()
                && selector.matches(|key| it.label(key))
                && it.items("metadata.ownerReferences").iter().all(|owner| owner.kind() != "Job")
        });
        Ok(owned)
    }

    async fn roll_out(&self, address: &Address, live: &Value) -> anyhow::Result<()> {
        let earlier = self.broken.get(&(live.uid().into(), containers(live)));
        let Rollout { mut status, owned } = earlier.cloned().unwrap_or_else(|| healthy_rollout(live));
        for (old, _) in self.owned_by(live).await? {
            self.api.delete(&old).await?;
        }
        for object in owned {
            self.api.create(object).await?;
        }
        status.put(&["observedGeneration"], live.at("metadata.generation").clone());
        self.api.patch_status(address, merge_patch(live.at("status"), &status)).await
    }
}

/// Stands for what decides whether a workload's containers can run. It leaves out what an API server fills in.
fn containers(live: &Value) -> u64 {
    let describe = |container: &Value| {
        let variables = container.items("env").iter().map(|it| json!([it.at("name"), it.at("value")]));
        json!([container.at("image"), container.at("resources.limits.memory"), Value::from_iter(variables)])
    };
    hash_of(&Value::from_iter(workload::pod_template(live).items("spec.containers").iter().map(describe)))
}

fn healthy_rollout(live: &Value) -> Rollout {
    let template = workload::pod_template(live);
    let wanted = live.int("spec.replicas").or(live.int("status.desiredNumberScheduled")).unwrap_or(1);
    let revision = format!("{}-{:08x}", live.name(), hash_of(template) >> 32);
    let counts = json!({
        "replicas": wanted,
        "readyReplicas": wanted,
        "availableReplicas": wanted,
        "updatedReplicas": wanted,
    });
    let mut owned = Vec::new();
    let mut status = counts.clone();
    match live.kind() {
        "Deployment" => {
            let mut replica_set = child(live, "apps/v1", "ReplicaSet", &revision, template);
            let spec = json!({"replicas": wanted, "selector": live.at("spec.selector"), "template": template});
            json_patch::merge(&mut replica_set, &json!({"spec": spec, "status": counts}));
            owned.push(replica_set);
        }
        "StatefulSet" => {
            json_patch::merge(&mut status, &json!({"currentRevision": revision, "updateRevision": revision}));
        }
        // A DaemonSet counts nodes, and the demo's never change.
        _ => status.clone_from(live.at("status")),
    }
    let owner = owned.first().unwrap_or(live).clone();
    owned.extend((0..wanted).map(|index| ready_pod(&owner, &format!("{}-{index}", owner.name()), template)));
    Rollout { status, owned }
}

fn ready_pod(owner: &Value, name: &str, template: &Value) -> Value {
    let now = stamp(Timestamp::now());
    let running = |container: &Value| json!({"name": container.at("name"), "ready": true, "restartCount": 0, "state": {"running": {"startedAt": now}}});
    let status = json!({
        "phase": "Running",
        "startTime": now,
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now}],
        "containerStatuses": Value::from_iter(template.items("spec.containers").iter().map(running)),
    });
    let mut pod = child(owner, "v1", "Pod", name, template);
    json_patch::merge(&mut pod, &json!({"spec": template.at("spec"), "status": status}));
    pod.put(&["spec", "nodeName"], NODE);
    pod
}

fn child(owner: &Value, api_version: &str, kind: &str, name: &str, template: &Value) -> Value {
    json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {
            "name": name,
            "namespace": owner.namespace(),
            "uid": format!("{}/{name}", owner.namespace()),
            "labels": template.at("metadata.labels"),
            "ownerReferences": [{
                "apiVersion": owner.at("apiVersion"),
                "kind": owner.kind(),
                "name": owner.name(),
                "uid": owner.uid(),
                "controller": true,
            }],
        },
    })
}
