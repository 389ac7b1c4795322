//! Blocking calls to a control plane's API as its administrator: far quicker than starting kubectl.

use std::path::Path;
use std::sync::LazyLock;

use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{ControlPlane, items, text};

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone)]
pub(super) struct Api(pub kube::Client);

impl Api {
    pub fn connect(kubeconfig: &Path) -> Self {
        RUNTIME.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig).unwrap();
            let options = KubeConfigOptions::default();
            let mut config = kube::Config::from_custom_kubeconfig(file, &options).await.unwrap();
            config.proxy_url = None;
            Self(config.try_into().unwrap())
        })
    }
}

/// Where an object lives, or its collection if `name` is empty. The legacy HelmRelease's kind is
/// written `LegacyHelmRelease`; for any other version, write `Kind.group/version`.
pub fn path(kind: &str, namespace: &str, name: &str) -> String {
    let (kind, api_version) = match kind.split_once('.') {
        Some(qualified) => qualified,
        None if kind == "LegacyHelmRelease" => ("HelmRelease", "helm.fluxcd.io/v1"),
        None => (kind, usual_api_version(kind)),
    };
    let root = if api_version == "v1" { "api" } else { "apis" };
    let scope = if namespace.is_empty() || is_cluster_scoped(kind) {
        String::new()
    } else {
        format!("namespaces/{namespace}/")
    };
    let singular = kind.to_lowercase();
    let plural = match singular.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if singular.ends_with('s') => format!("{singular}es"),
        None => format!("{singular}s"),
    };
    let path = format!("/{root}/{api_version}/{scope}{plural}/{name}");
    path.trim_end_matches('/').to_owned()
}

fn usual_api_version(kind: &str) -> &'static str {
    match kind {
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => "apps/v1",
        "Job" | "CronJob" => "batch/v1",
        "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding" => "rbac.authorization.k8s.io/v1",
        "HorizontalPodAutoscaler" => "autoscaling/v2",
        "PodDisruptionBudget" => "policy/v1",
        "Ingress" | "NetworkPolicy" => "networking.k8s.io/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "HelmRelease" => "helm.toolkit.fluxcd.io/v2",
        "HelmChart" | "HelmRepository" | "GitRepository" | "OCIRepository" => "source.toolkit.fluxcd.io/v1",
        "Kustomization" => "kustomize.toolkit.fluxcd.io/v1",
        "Widget" => "example.com/v1",
        _ => "v1",
    }
}

fn is_cluster_scoped(kind: &str) -> bool {
    kind.starts_with("Cluster") || ["Namespace", "PersistentVolume", "CustomResourceDefinition"].contains(&kind)
}

pub(super) fn path_of(object: &Value) -> String {
    let kind = format!("{}.{}", text(&object["kind"]), text(&object["apiVersion"]));
    let metadata = &object["metadata"];
    path(&kind, text(&metadata["namespace"]), text(&metadata["name"]))
}

impl ControlPlane {
    /// Sends one request and returns the status code and the body.
    pub fn request(&self, method: &str, path: &str, content: &str, body: &Value) -> (u16, Value) {
        let bytes = match body {
            Value::Null => Vec::new(),
            body => body.to_string().into_bytes(),
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("Content-Type", format!("application/{content}"))
            .header("User-Agent", "tests")
            .body(Body::from(bytes))
            .unwrap();
        RUNTIME.block_on(async {
            let response = self.api.0.send(request).await.unwrap();
            let code = response.status().as_u16();
            let bytes = response.into_body().collect_bytes().await.unwrap();
            (code, serde_json::from_slice(&bytes).unwrap_or_default())
        })
    }

    #[track_caller]
    fn write(&self, method: &str, path: &str, content: &str, body: &Value) -> Value {
        let (code, answer) = self.request(method, path, content, body);
        assert!(code < 300, "{method} {path}: {code} {}", answer["message"]);
        answer
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Option<Value> {
        match self.request("GET", path, "json", &Value::Null) {
            (200, object) => Some(object),
            (404, _) => None,
            (code, answer) => panic!("GET {path}: {code} {}", answer["message"]),
        }
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path).unwrap_or_default()["items"]).to_vec()
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        let path = path_of(object);
        self.write("POST", path.rsplit_once('/').unwrap().0, "json", object)
    }

    /// A forced server-side apply.
    #[track_caller]
    pub fn apply(&self, manager: &str, object: &Value) -> Value {
        let path = format!("{}?force=true&fieldManager={manager}", path_of(object));
        self.write("PATCH", &path, "apply-patch+yaml", object)
    }

    /// A merge patch. The field manager is `tests` unless `path` has `?fieldManager=`.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        self.write("PATCH", path, "merge-patch+json", patch)
    }

    /// Background propagation, which ends even where no garbage collector runs.
    #[track_caller]
    pub fn delete(&self, path: &str) {
        let options = serde_json::json!({"propagationPolicy": "Background"});
        self.write("DELETE", path, "json", &options);
    }
}
