//! The helm-controller binary that `HRTOP_TEST_HELM_CONTROLLER` names, watching one namespace.
//!
//! A file server stands in for source-controller.

use super::*;

pub struct RealFlux {
    // Declared first so that it ends before the namespace is emptied.
    controller: Process,
    pub ns: Namespace,
    files: FileServer,
}

impl RealFlux {
    /// A running controller, and HelmRelease `web` with `spec`, installed from this chart.
    pub fn start(ns: Namespace, chart: &Chart, spec: Value) -> Self {
        let mut command = ns.plane.tool("HRTOP_TEST_HELM_CONTROLLER");
        command.env("RUNTIME_NAMESPACE", &ns.name).args([
            "--watch-all-namespaces=false",
            "--metrics-addr=127.0.0.1:0",
            "--health-addr=127.0.0.1:0",
        ]);
        let flux = Self { controller: Process::spawn(&mut command), ns, files: FileServer::start() };
        flux.serve("1.0.0", chart.packaged_with(&[]));
        // No pod ever runs, so an action that waits can only fail.
        let mut whole = json!({
            "interval": "1s",
            "chartRef": {"kind": "HelmChart", "name": "app"},
            "install": {"disableWait": true},
            "upgrade": {"disableWait": true},
            "uninstall": {"disableWait": true},
        });
        json_patch::merge(&mut whole, &spec);
        let release = json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "web"}, "spec": whole});
        flux.ns.apply("kustomize-controller", release);
        flux.wait_for("Ready");
        flux
    }

    pub fn serve(&self, version: &str, archive: Vec<u8>) {
        let path = format!("app-{version}.tgz");
        let url = format!("{}/{path}", self.files.url());
        let artifact = json!({"url": url, "path": path, "revision": version, "digest": digest(&archive), "lastUpdateTime": minutes_ago(0)});
        self.files.put(&format!("/{path}"), "application/gzip", archive);
        let spec =
            json!({"chart": "app", "interval": "10m", "sourceRef": {"kind": "HelmRepository", "name": "charts"}});
        self.ns.apply("flux", json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmChart", "metadata": {"name": "app"}, "spec": spec}));
        let ready = condition("Ready", "True", "Succeeded", "stored artifact");
        self.ns.set_status(
            "HelmChart",
            "app",
            json!({"observedGeneration": 1, "artifact": artifact, "conditions": [ready]}),
        );
    }

    pub fn release(&self) -> Value {
        self.ns.get("HelmRelease", "web")
    }

    /// Waits until this condition is true of the current spec.
    pub fn wait_for(&self, kind: &str) {
        wait_until(kind, || {
            let release = self.release();
            let conditions = items(&release["status"]["conditions"]);
            let is_true =
                |kind: &str| conditions.iter().any(|found| found["type"] == kind && found["status"] == "True");
            is_true(kind)
                && !is_true("Reconciling")
                && release["status"]["observedGeneration"] == release["metadata"]["generation"]
        });
    }

    pub fn change(&self, spec: Value) {
        self.ns.edit("HelmRelease", "web", json!({"spec": spec}));
    }
}

impl Drop for RealFlux {
    fn drop(&mut self) {
        self.controller.signal("KILL");
        if std::thread::panicking() {
            eprintln!("{}", self.controller.output());
        } else if self.ns.has("HelmRelease", "web") {
            self.ns.edit("HelmRelease", "web", json!({"metadata": {"finalizers": null}}));
        }
    }
}
