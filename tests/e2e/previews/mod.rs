//! `hrtop preview` and `hrtop diff git`, with the real helm and kubectl and a stand-in for the artifacts' server.

mod aftermath;
mod cases;
mod checkout;
mod git;
mod kept;
mod pull;
mod real_controller;
mod unread;
mod untrusted;
mod upgrades;

use std::path::Path;

use crate::support::*;

/// A release `web` that Flux could have deployed, whose chart is published.
struct Stage {
    ns: Namespace,
    artifacts: Artifacts,
    /// It reaches the cluster through the stand-in, and has this helm and kubectl on its PATH.
    hrtop: Hrtop,
    helm: Helm,
}

impl Stage {
    fn new(prefix: &str, helm: Helm, chart: &Chart) -> Self {
        Self::with_values(prefix, helm, chart, json!({}))
    }

    fn with_values(prefix: &str, helm: Helm, chart: &Chart, values: Value) -> Self {
        Self::in_namespace(Namespace::new(prefix), helm, chart, values)
    }

    fn in_namespace(ns: Namespace, helm: Helm, chart: &Chart, values: Value) -> Self {
        ns.deploy(helm, "web", &chart.clone().made_by_flux(&ns.name, "web"), values);
        let source = json!({"kind": "HelmRepository", "name": "charts", "namespace": ns.name});
        ns.helmrelease(Engine::New, "web", json!({"chart": {"spec": {"sourceRef": source}}}));
        let artifacts = Artifacts::new(&ns);
        let hrtop = with_renderers(&ns.hrtop.through(&artifacts.proxy), helm);
        let stage = Self { ns, artifacts, hrtop, helm };
        stage.publish("1.0.0", chart.packaged_with(&[]));
        stage
    }

    /// Has the HelmRelease ask for this version, and its HelmChart hold this archive.
    fn publish(&self, version: &str, archive: Vec<u8>) {
        let source = json!({"kind": "HelmRepository", "name": "charts"});
        let spec = json!({"chart": "app", "version": version, "interval": "10m", "sourceRef": source});
        self.artifacts.publish(&self.ns, "HelmChart", &format!("{}-web", self.ns.name), spec, version, archive);
        self.change(json!({"chart": {"spec": {"version": version}}}));
    }

    /// Shows a controller of this version that watches only this namespace.
    fn run_controller(&self, component: &str, version: &str, gates: &str) {
        let labels = json!({"app.kubernetes.io/component": component});
        let args = ["--watch-all-namespaces=false".into(), format!("--feature-gates={gates}")];
        let container = json!({"name": "manager", "image": format!("example.com/{component}:{version}"), "args": args});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}});
        let metadata = json!({"name": component, "labels": labels});
        self.ns
            .apply("flux", json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}));
        self.ns.workloads_ready();
    }

    fn change(&self, spec: Value) {
        self.ns.edit("HelmRelease", "web", json!({"spec": spec}));
    }

    #[track_caller]
    fn run(&self, words: &str) -> Output {
        self.hrtop.run(&format!("{words} -n {}", self.ns.name))
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.hrtop.home().join(name), text).unwrap();
    }
}

pub fn with_renderers(hrtop: &Hrtop, helm: Helm) -> Hrtop {
    let helm = if helm == Helm::V4 { "HRTOP_TEST_HELM4" } else { "HRTOP_TEST_HELM3" };
    let folder = hrtop.home().join(helm);
    std::fs::create_dir_all(&folder).unwrap();
    for (name, variable) in [("helm", helm), ("kubectl", "HRTOP_TEST_KUBECTL")] {
        let program = std::env::var(variable).unwrap();
        std::os::unix::fs::symlink(Path::new(&program), folder.join(name)).unwrap();
    }
    hrtop.with_env("PATH", &format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()))
}

/// Each change as its object and its path.
fn changed(report: &Value) -> Vec<String> {
    let describe = |change: &Value| format!("{} {}", text(&change["object"]), text(&change["path"])).trim().to_owned();
    let mut changes: Vec<String> = items(&report["changes"]).iter().map(describe).collect();
    changes.sort();
    changes
}
