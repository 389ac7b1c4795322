//! A namespace of one test's own, and the objects in it. `helm.rs`, `flux.rs` and `live.rs` add more methods.

use serde_json::{Value, json};

use super::{ControlPlane, Hrtop, Output, path, text, unique};

pub struct Namespace {
    pub name: String,
    pub plane: ControlPlane,
    /// The binary, with every right and a user name that no other test has.
    pub hrtop: Hrtop,
    forget_releases: bool,
}

impl Namespace {
    /// A new namespace on the shared control plane, named `prefix` plus a random suffix.
    pub fn new(prefix: &str) -> Self {
        Self::fresh(&ControlPlane::shared(), prefix)
    }

    /// The same on the live control plane, where garbage is collected and pods run.
    pub fn live(prefix: &str) -> Self {
        Self::fresh(&ControlPlane::live(), prefix)
    }

    fn fresh(plane: &ControlPlane, prefix: &str) -> Self {
        let mut namespace = Self::on(plane, &unique(prefix));
        namespace.forget_releases = true;
        namespace
    }

    /// The namespace with exactly this name, made if need be.
    pub fn on(plane: &ControlPlane, name: &str) -> Self {
        plane.create_namespace(name);
        Self { name: name.to_owned(), plane: plane.clone(), hrtop: Hrtop::admin(plane), forget_releases: false }
    }

    /// Runs `hrtop WORDS -n NAMESPACE`.
    #[track_caller]
    pub fn run(&self, words: &str) -> Output {
        self.hrtop.run(&format!("{words} -n {}", self.name))
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        self.plane.kubectl(&[&["-n", &self.name], args].concat())
    }

    pub fn path(&self, kind: &str, name: &str) -> String {
        path(kind, &self.name, name)
    }

    #[track_caller]
    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        self.plane.get(&self.path(kind, name))
    }

    #[track_caller]
    pub fn has(&self, kind: &str, name: &str) -> bool {
        self.find(kind, name).is_some()
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        match self.find(kind, name) {
            Some(object) => object,
            None => panic!("{kind}/{name} is not in {}", self.name),
        }
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.plane.list(&self.path(kind, ""))
    }

    /// Server-side applies `object` into this namespace.
    #[track_caller]
    pub fn apply(&self, manager: &str, mut object: Value) -> Value {
        object["metadata"]["namespace"] = json!(self.name);
        self.plane.apply(manager, &object)
    }

    /// A merge patch, as if by `kubectl edit`.
    #[track_caller]
    pub fn edit(&self, kind: &str, name: &str, patch: Value) -> Value {
        let path = format!("{}?fieldManager=kubectl-edit", self.path(kind, name));
        self.plane.patch(&path, &patch)
    }

    /// Merges `status` into the object's status, as its controller would.
    #[track_caller]
    pub fn set_status(&self, kind: &str, name: &str, status: Value) -> Value {
        let path = format!("{}/status", self.path(kind, name));
        self.plane.patch(&path, &json!({"status": status}))
    }

    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        self.plane.delete(&self.path(kind, name));
    }

    /// Reports every Deployment and StatefulSet as rolled out. No pod runs on the shared control plane.
    pub fn workloads_ready(&self) {
        for kind in ["Deployment", "StatefulSet"] {
            for workload in self.list(kind) {
                let (count, metadata) = (&workload["spec"]["replicas"], &workload["metadata"]);
                let status = json!({
                    "observedGeneration": metadata["generation"],
                    "replicas": count,
                    "updatedReplicas": count,
                    "readyReplicas": count,
                    "availableReplicas": count,
                });
                self.set_status(kind, text(&metadata["name"]), status);
            }
        }
    }
}

impl ControlPlane {
    pub(super) fn create_namespace(&self, name: &str) {
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let (code, answer) = self.request("POST", "/api/v1/namespaces", "json", &object);
        assert!(matches!(code, 201 | 409), "namespace {name}: {answer}");
    }
}

/// Leftover releases would slow every cluster-wide read.
impl Drop for Namespace {
    fn drop(&mut self) {
        if !self.forget_releases || std::thread::panicking() {
            return;
        }
        // Every later command lists these across the cluster.
        for kind in ["Secret", "ConfigMap", "HelmRelease", "LegacyHelmRelease", "Deployment", "StatefulSet", "Service"]
        {
            self.plane.request("DELETE", &self.path(kind, ""), "json", &Value::Null);
        }
    }
}
