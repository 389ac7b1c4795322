//! Plays source-controller and kustomize-controller for the HelmRelease `web`.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Engine, Namespace, Proxy, condition, items, text};

const APPLIER: &str = "kustomize-controller";

/// GitRepository `fleet` and Kustomization `apps`, both in the HelmRelease's namespace.
#[derive(Clone)]
pub struct Git(Arc<Repository>);

struct Repository {
    ns: Namespace,
    /// The HelmRelease as each commit has it, oldest first.
    commits: Mutex<Vec<Value>>,
}

impl Git {
    /// Commits and applies a HelmRelease that agrees with release `web`, with `spec` merged over it.
    pub fn new(ns: &Namespace, spec: Value) -> Self {
        ns.apply(
            "flux",
            json!({
                "apiVersion": "source.toolkit.fluxcd.io/v1",
                "kind": "GitRepository",
                "metadata": {"name": "fleet"},
                "spec": {"interval": "1m", "url": "http://127.0.0.1/fleet.git"},
            }),
        );
        ns.apply(
            "flux",
            json!({
                "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
                "kind": "Kustomization",
                "metadata": {"name": "apps"},
                "spec": {"interval": "10m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "fleet"}},
            }),
        );
        let live = ns.helmrelease(Engine::New, "web", spec);
        let labels =
            json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": ns.name});
        let first = json!({
            "apiVersion": live["apiVersion"],
            "kind": "HelmRelease",
            "metadata": {"name": "web", "labels": labels},
            "spec": live["spec"],
        });
        let repository = Repository { ns: Namespace::on(&ns.plane, &ns.name), commits: Mutex::new(vec![first]) };
        let git = Self(Arc::new(repository));
        git.fetch();
        git.sync();
        git
    }

    /// Pushes a commit that merges `spec` over the last one. Nothing fetches it unless asked.
    pub fn push(&self, spec: Value) {
        let mut commits = self.0.commits.lock().unwrap();
        let mut next = commits.last().unwrap().clone();
        json_patch::merge(&mut next["spec"], &spec);
        commits.push(next);
    }

    /// One pass of source-controller.
    pub fn fetch(&self) {
        self.store_commit(self.0.commits.lock().unwrap().len());
    }

    /// Goes back to the first commit as the last one fetched.
    pub fn forget_fetches(&self) {
        self.store_commit(1);
    }

    fn store_commit(&self, number: usize) {
        let revision = format!("main@sha1:{number:07}{}", "f".repeat(33));
        let artifact = json!({
            "revision": revision,
            "digest": super::digest(&revision),
            "path": "fleet.tar.gz",
            "url": "http://127.0.0.1/fleet.tar.gz",
            "lastUpdateTime": super::minutes_ago(0),
        });
        self.end_pass("GitRepository", "fleet", json!({"artifact": artifact}));
    }

    /// One pass of kustomize-controller, which applies the commit that was last fetched.
    pub fn sync(&self) {
        let ns = &self.0.ns;
        let revision = &ns.get("GitRepository", "fleet")["status"]["artifact"]["revision"];
        let number: usize = text(revision).rsplit(':').next().unwrap()[..7].parse().unwrap();
        let live = ns.get("HelmRelease", "web");
        let annotations = &live["metadata"]["annotations"];
        if annotations["kustomize.toolkit.fluxcd.io/reconcile"] != "disabled" {
            if annotations["kustomize.toolkit.fluxcd.io/ssa"] != "Merge" {
                let owners = with_kubectl_taken_over(items(&live["metadata"]["managedFields"]));
                ns.plane.patch(&ns.path("HelmRelease", "web"), &json!({"metadata": {"managedFields": owners}}));
            }
            ns.apply(APPLIER, self.0.commits.lock().unwrap()[number - 1].clone());
        }
        let status = json!({"lastAppliedRevision": revision, "lastAttemptedRevision": revision});
        self.end_pass("Kustomization", "apps", status);
    }

    /// Answers a request to reconcile at the moment when hrtop looks for the answer through `proxy`.
    pub fn serve(&self, proxy: &Proxy) {
        let git = self.clone();
        proxy.intercept(move |call| {
            let is_due = |kind, name| {
                call.method == "GET" && call.path() == git.0.ns.path(kind, name) && git.is_asked(kind, name)
            };
            if is_due("GitRepository", "fleet") {
                git.fetch();
            } else if is_due("Kustomization", "apps") {
                git.sync();
            }
            None
        });
    }

    /// Answers the requests that a run left when it stopped.
    pub fn catch_up(&self) {
        if self.is_asked("GitRepository", "fleet") {
            self.fetch();
        }
        if self.is_asked("Kustomization", "apps") {
            self.sync();
        }
    }

    fn is_asked(&self, kind: &str, name: &str) -> bool {
        let object = self.0.ns.get(kind, name);
        *token(&object) != object["status"]["lastHandledReconcileAt"]
    }

    fn end_pass(&self, kind: &str, name: &str, mut status: Value) {
        let object = self.0.ns.get(kind, name);
        status["lastHandledReconcileAt"] = token(&object).clone();
        status["observedGeneration"] = object["metadata"]["generation"].clone();
        status["conditions"] = json!([condition("Ready", "True", "Succeeded", "done")]);
        self.0.ns.set_status(kind, name, status);
    }
}

fn token(object: &Value) -> &Value {
    &object["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"]
}

/// The controller claims whatever kubectl has written, so that its next apply removes what Git does not have.
fn with_kubectl_taken_over(owners: &[Value]) -> Vec<Value> {
    let (taken, mut staying): (Vec<Value>, Vec<Value>) =
        owners.iter().cloned().partition(|owner| text(&owner["manager"]).starts_with("kubectl"));
    let applier = staying.iter_mut().find(|owner| owner["manager"] == APPLIER).unwrap();
    for owner in taken {
        json_patch::merge(&mut applier["fieldsV1"], &owner["fieldsV1"]);
    }
    staying
}
