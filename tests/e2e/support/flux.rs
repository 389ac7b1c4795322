//! HelmReleases with the status that their controller would have written. None runs here.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{ControlPlane, Helm, Namespace, Record, minutes_ago, text};

/// Which controller wrote a HelmRelease's status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    /// helm-controller since Flux 2.2: `status.history`.
    New,
    /// helm-controller up to Flux 2.1: `status.lastReleaseRevision`.
    Old,
    /// The Helm Operator, `helm.fluxcd.io/v1`: `status.phase`.
    Legacy,
}

pub fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": minutes_ago(0)})
}

impl Namespace {
    /// A ready HelmRelease that agrees with its Helm release's newest revision, if there is one.
    ///
    /// `spec` is merged over that. The release is `spec.releaseName`, by default `name`. Afterwards the
    /// object's kind is `HelmRelease` or `LegacyHelmRelease` to [`Namespace::get`] and its like.
    #[track_caller]
    pub fn helmrelease(&self, engine: Engine, name: &str, spec: Value) -> Value {
        let release = spec["releaseName"].as_str().unwrap_or(name);
        let records = self.records(release);
        let newest = records.last().map(|r| r.body.clone()).unwrap_or_default();
        let chart = &newest["chart"]["metadata"];
        let chart_name = chart["name"].as_str().unwrap_or("app");
        let version = chart["version"].as_str().unwrap_or("1.0.0");

        let (api_version, applier, mut whole) = if engine == Engine::Legacy {
            let chart = json!({"repository": "https://charts.example.com/", "name": chart_name, "version": version});
            let spec = json!({"releaseName": release, "helmVersion": "v3", "chart": chart});
            ("helm.fluxcd.io/v1".to_owned(), "fluxd", spec)
        } else {
            let source = json!({"kind": "HelmRepository", "name": "charts", "namespace": "flux-system"});
            let chart = json!({"chart": chart_name, "version": version, "sourceRef": source});
            let spec = json!({"interval": "10m", "chart": {"spec": chart}});
            let group = self.plane.get("/apis/helm.toolkit.fluxcd.io").unwrap();
            let served = text(&group["preferredVersion"]["groupVersion"]);
            (served.to_owned(), "kustomize-controller", spec)
        };
        json_patch::merge(&mut whole, &json!({"values": newest["config"]}));
        if spec.is_object() {
            json_patch::merge(&mut whole, &spec);
        }
        let object =
            json!({"apiVersion": api_version, "kind": "HelmRelease", "metadata": {"name": name}, "spec": whole});
        let generation = &self.apply(applier, object)["metadata"]["generation"];

        let mut status = match (engine, records.last()) {
            (_, None) => json!({}),
            (Engine::New, Some(_)) => self.new_engine_status(&records),
            (Engine::Old, Some(newest)) => old_engine_status(newest),
            (Engine::Legacy, Some(newest)) => legacy_status(newest),
        };
        status["observedGeneration"] = generation.clone();
        if engine == Engine::New {
            status["lastAttemptedGeneration"] = generation.clone();
        }
        self.set_status(&format!("HelmRelease.{api_version}"), name, status)
    }

    /// Kustomization `apps`, with a pass for each of these commits that ended so many minutes ago and took one.
    pub fn kustomization_that_applied(&self, passes: &[(&str, i64)]) {
        let pass = |&(commit, minutes): &(&str, i64)| {
            json!({
                "digest": digest(commit), "firstReconciled": minutes_ago(minutes), "lastReconciled": minutes_ago(minutes),
                "lastReconciledDuration": "1m", "lastReconciledStatus": "ReconciliationSucceeded",
                "totalReconciliations": 1, "metadata": {"revision": format!("main@sha1:{commit:0<40}")},
            })
        };
        let spec = json!({"interval": "10m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "fleet"}});
        let api_version = "kustomize.toolkit.fluxcd.io/v1";
        self.apply(
            "flux",
            json!({"apiVersion": api_version, "kind": "Kustomization", "metadata": {"name": "apps"}, "spec": spec}),
        );
        self.set_status("Kustomization", "apps", json!({"history": passes.iter().map(pass).collect::<Value>()}));
    }

    /// Marks a live object as the legacy operator does after it has released it.
    pub fn mark_antecedent(&self, kind: &str, name: &str, helmrelease: &str) {
        let owner = format!("{}:helmrelease/{helmrelease}", self.name);
        let annotations = json!({"helm.fluxcd.io/antecedent": owner});
        self.edit(kind, name, json!({"metadata": {"annotations": annotations}}));
    }

    fn new_engine_status(&self, records: &[Record]) -> Value {
        let newest_first = records.iter().rev().take(2);
        let history: Vec<Value> = newest_first.map(|record| self.snapshot(record)).collect();
        json!({
            "storageNamespace": self.name,
            "lastAttemptedReleaseAction": "upgrade",
            "lastAttemptedRevision": history[0]["chartVersion"],
            "lastAttemptedConfigDigest": history[0]["configDigest"],
            "conditions": [succeeded("Ready", "UpgradeSucceeded"), succeeded("Released", "UpgradeSucceeded")],
            "history": history,
        })
    }

    fn snapshot(&self, record: &Record) -> Value {
        let body = &record.body;
        let (info, chart) = (&body["info"], &body["chart"]["metadata"]);
        // Helm prints values with the same YAML writer that the controller digests them with.
        let values = if body["config"].as_object().is_some_and(|map| !map.is_empty()) {
            let (name, revision) = (text(&body["name"]), record.revision());
            let words = format!("get values {name} --revision {revision} -o yaml");
            self.helm(Helm::V3, &words).ok().stdout
        } else {
            String::new()
        };
        json!({
            "apiVersion": "v2",
            "name": body["name"],
            "namespace": body["namespace"],
            "version": body["version"],
            "status": info["status"],
            "firstDeployed": info["first_deployed"],
            "lastDeployed": info["last_deployed"],
            "chartName": chart["name"],
            "chartVersion": chart["version"],
            "appVersion": chart["appVersion"],
            "configDigest": digest(&values),
            "digest": digest(body.to_string()),
        })
    }
}

fn old_engine_status(newest: &Record) -> Value {
    let version = &newest.body["chart"]["metadata"]["version"];
    json!({
        "lastReleaseRevision": newest.revision(),
        "lastAttemptedRevision": version,
        "lastAppliedRevision": version,
        "conditions": [succeeded("Ready", "ReconciliationSucceeded"), succeeded("Released", "UpgradeSucceeded")],
    })
}

fn legacy_status(newest: &Record) -> Value {
    json!({
        "phase": "Succeeded",
        "releaseName": newest.body["name"],
        "releaseStatus": newest.status(),
        "revision": newest.body["chart"]["metadata"]["version"],
        "conditions": [succeeded("Released", "Succeeded")],
    })
}

fn succeeded(kind: &str, reason: &str) -> Value {
    condition(kind, "True", reason, "the release is up to date")
}

/// `sha256:` and the hex digest, as Flux writes digests.
pub fn digest(content: impl AsRef<[u8]>) -> String {
    let bytes = Sha256::digest(content);
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{hex}")
}

impl ControlPlane {
    /// Puts in `flux-system` a helm-controller Deployment and, where its kind is served, the
    /// HelmRepository `charts`, both ready.
    pub fn pretend_flux_runs(&self) {
        let system = Namespace::on(self, "flux-system");
        let selector = json!({"app": "helm-controller"});
        let labels = json!({"app.kubernetes.io/part-of": "flux", "app.kubernetes.io/component": "helm-controller"});
        let container = json!({"name": "manager", "image": "example.com/helm-controller:v1.6.2"});
        let controller = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "helm-controller", "labels": labels},
            "spec": {
                "selector": {"matchLabels": selector},
                "template": {"metadata": {"labels": selector}, "spec": {"containers": [container]}},
            },
        });
        system.apply("flux", controller);
        system.workloads_ready();

        if self.get("/apis/source.toolkit.fluxcd.io").is_some() {
            system.ready_helm_repository("charts");
        }
    }
}

impl Namespace {
    pub fn ready_helm_repository(&self, name: &str) {
        let repository = json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": "HelmRepository",
            "metadata": {"name": name},
            "spec": {"interval": "10m", "url": "https://charts.example.com/"},
        });
        let generation = &self.apply("flux", repository)["metadata"]["generation"];
        let ready = condition("Ready", "True", "Succeeded", "stored artifact");
        let status = json!({"observedGeneration": generation, "conditions": [ready]});
        self.set_status("HelmRepository", name, status);
    }
}
