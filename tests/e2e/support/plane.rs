//! The two control planes that the tests share, and private ones for tests that must change all of it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use serde_json::Value;
use tempfile::TempDir;

use super::Namespace;
use super::api::Api;
use super::process::{Output, Process, isolated};

/// Which Flux a private control plane has.
#[derive(Clone, Copy)]
pub enum Crds {
    None,
    /// Current Flux and the legacy HelmRelease, as on the shared control plane.
    Current,
    /// HelmRelease `v2beta1` alone.
    Beta1,
    /// HelmRelease `v2`, `v2beta2` and `v2beta1`.
    WithBetas,
    /// `helm.fluxcd.io/v1` alone.
    Legacy,
}

#[derive(Clone)]
pub struct ControlPlane {
    pub(super) dir: PathBuf,
    pub(super) api: Api,
    private: Option<Arc<Private>>,
}

struct Private(TempDir);

impl Drop for Private {
    fn drop(&mut self) {
        Process::spawn(&mut script("down", self.0.path())).wait();
    }
}

impl ControlPlane {
    /// The one without controllers, where a test writes every status itself. It shows a ready helm-controller, though none runs.
    pub fn shared() -> Self {
        static SHARED: LazyLock<ControlPlane> = LazyLock::new(|| {
            let plane = ControlPlane::connect(setting("HRTOP_TEST_CLUSTER"), None);
            plane.pretend_flux_runs();
            plane
        });
        SHARED.clone()
    }

    /// The one with Kubernetes' own controllers and `tests/kubelet`. Flux does not run here either.
    pub fn live() -> Self {
        static LIVE: LazyLock<ControlPlane> = LazyLock::new(|| {
            let plane = ControlPlane::connect(setting("HRTOP_TEST_LIVE_CLUSTER"), None);
            plane.pretend_flux_runs();
            let system = Namespace::on(&plane, "flux-system");
            system.await_rollout("Deployment", "helm-controller");
            system.await_garbage_collection();
            plane
        });
        LIVE.clone()
    }

    /// An empty cluster of the test's own, stopped when the last handle goes. It takes seconds to start.
    pub fn private(crds: Crds) -> Self {
        let folder =
            std::env::var_os("HRTOP_TEST_FLUX_CRDS").map_or_else(|| tests_folder().join("crds"), PathBuf::from);
        let files = match crds {
            Crds::None => Some("none".into()),
            Crds::Current => None,
            Crds::Beta1 => Some(folder.join("helmreleases-v2beta1.yaml")),
            Crds::WithBetas => Some(folder.join("helmreleases-v2-with-betas.yaml")),
            Crds::Legacy => Some(folder.join("helmreleases-legacy-v1.yaml")),
        };
        let private = Private(TempDir::new().unwrap());
        let dir = private.0.path().to_owned();
        Process::spawn(script("up", &dir).args(files)).wait().ok();
        Self::connect(dir, Some(Arc::new(private)))
    }

    fn connect(dir: PathBuf, private: Option<Arc<Private>>) -> Self {
        let api = Api::connect(&dir.join("kubeconfig"));
        Self { dir, api, private }
    }

    pub fn stop(&self) {
        assert!(self.private.is_some(), "other tests use this control plane");
        Process::spawn(&mut script("down", &self.dir)).wait().ok();
    }

    /// Starts it again after [`Self::stop`], with the same data and address.
    pub fn start(&self) {
        Process::spawn(&mut script("up", &self.dir)).wait().ok();
    }

    /// Has the contexts `admin` (current) and `guest`.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// [`Self::kubeconfig`], parsed.
    pub fn config(&self) -> Value {
        serde_yaml::from_str(&std::fs::read_to_string(self.kubeconfig()).unwrap()).unwrap()
    }

    /// A command for the program that an environment variable names, as this cluster's administrator.
    pub fn tool(&self, variable: &str) -> Command {
        let mut command = isolated(setting(variable), &self.dir);
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        Process::spawn(self.tool("HRTOP_TEST_KUBECTL").args(args)).wait()
    }

    /// Installs `Widget` (`example.com/v1`), a namespaced custom resource that takes any fields.
    pub fn install_widget_crd(&self) {
        self.apply("tests", &serde_yaml::from_str(include_str!("../../crds/widgets.yaml")).unwrap());
        super::wait_until("Widgets to be served", || {
            self.get("/apis/example.com/v1").is_some() && self.get("/apis/example.com/v1/widgets").is_some()
        });
    }
}

fn tests_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests")
}

fn script(verb: &str, dir: &Path) -> Command {
    let mut command = Command::new(tests_folder().join("control-plane"));
    command.arg(verb).arg(dir);
    command
}

fn setting(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} is not set: run this test through tests/run"))
        .into()
}
