//! Waiting for the controllers of the live control plane, and steering `tests/kubelet`.

use serde_json::{Value, json};

use super::{Namespace, items, text, unique, wait_for, wait_until};

impl Namespace {
    /// Makes `owner` one more owner of an object, as an operator would.
    #[track_caller]
    pub fn attach(&self, kind: &str, name: &str, owner: &Value) -> Value {
        let mut references = items(&self.get(kind, name)["metadata"]["ownerReferences"]).to_vec();
        references.push(json!({
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "name": owner["metadata"]["name"],
            "uid": owner["metadata"]["uid"],
        }));
        let path = format!("{}?fieldManager=operator", self.path(kind, name));
        self.plane.patch(&path, &json!({"metadata": {"ownerReferences": references}}))
    }

    /// Returns once the garbage collector has dealt with a deletion that is later than all of the test's.
    pub fn await_garbage_collection(&self) {
        let make = |name: &str| {
            self.apply("tests", json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}))
        };
        let owner = unique("owner");
        let dependent = unique("dependent");
        make(&dependent);
        self.attach("ConfigMap", &dependent, &make(&owner));
        self.delete("ConfigMap", &owner);
        self.await_gone("ConfigMap", &dependent);
    }

    /// Asserts that the objects, each written `Kind/name`, are there once the garbage collector has had its turn.
    #[track_caller]
    pub fn assert_survive(&self, objects: &[&str]) {
        self.await_garbage_collection();
        for object in objects {
            let (kind, name) = object.split_once('/').unwrap();
            let metadata = &self.get(kind, name)["metadata"];
            assert!(metadata["deletionTimestamp"].is_null(), "{object} is being deleted");
            // The collector has several workers, so it may yet come to an object whose owner is gone.
            for owner in items(&metadata["ownerReferences"]) {
                let live = self.find(text(&owner["kind"]), text(&owner["name"])).unwrap_or_default();
                assert_eq!(live["metadata"]["uid"], owner["uid"], "an owner of {object} is gone");
            }
        }
    }

    #[track_caller]
    pub fn await_gone(&self, kind: &str, name: &str) {
        wait_until(&format!("{kind}/{name} to go"), || !self.has(kind, name));
    }

    /// Binding changes a claim's spec, which would count as an edit if it came after a plan.
    #[track_caller]
    pub fn await_bound(&self, claim: &str) {
        wait_until(&format!("claim {claim} to be bound"), || {
            self.find("PersistentVolumeClaim", claim).is_some_and(|claim| claim["status"]["phase"] == "Bound")
        });
    }

    /// Whether a Deployment or StatefulSet has only ready pods of its newest template.
    pub fn is_rolled_out(&self, kind: &str, name: &str) -> bool {
        let workload = self.get(kind, name);
        let status = &workload["status"];
        let counts = ["replicas", "updatedReplicas", "readyReplicas"];
        status["observedGeneration"] == workload["metadata"]["generation"]
            && counts.iter().all(|count| status[count] == workload["spec"]["replicas"])
    }

    #[track_caller]
    pub fn await_rollout(&self, kind: &str, name: &str) {
        wait_until(&format!("{kind}/{name} to roll out"), || self.is_rolled_out(kind, name));
    }

    /// The name of a running pod whose image has the tag `wait`, and which has not been released.
    #[track_caller]
    pub fn await_waiting_pod(&self) -> String {
        wait_for("a pod that waits", || {
            let pod = self.list("Pod").into_iter().find(|pod| {
                text(&pod["spec"]["containers"][0]["image"]).ends_with(":wait")
                    && pod["status"]["phase"] == "Running"
                    && pod["metadata"]["annotations"][BEHAVIOUR].is_null()
            })?;
            Some(text(&pod["metadata"]["name"]).to_owned())
        })
    }

    /// Lets a waiting pod become ready, or succeed.
    #[track_caller]
    pub fn release_pod(&self, name: &str) {
        self.edit("Pod", name, json!({"metadata": {"annotations": {BEHAVIOUR: "fine"}}}));
    }
}

const BEHAVIOUR: &str = "hrtop.test/behaviour";
