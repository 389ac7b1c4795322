//! The labels and annotations by which Helm, Flux and Argo CD mark the objects that they manage.

use serde_json::Value;

use crate::json::Json;

pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Set to `keep`, it stops Helm from deleting the object.
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
pub const HOOK: &str = "helm.sh/hook";

/// A kind whose controller labels what it applies with `<prefix>/name` and `<prefix>/namespace`.
pub struct ApplierLabels {
    pub group: &'static str,
    pub kind: &'static str,
    pub prefix: &'static str,
}

impl ApplierLabels {
    pub const RESOURCE_SET: Self =
        Self { group: "fluxcd.controlplane.io", kind: "ResourceSet", prefix: "resourceset.fluxcd.controlplane.io" };
    pub const KUSTOMIZATION: Self =
        Self { group: "kustomize.toolkit.fluxcd.io", kind: "Kustomization", prefix: "kustomize.toolkit.fluxcd.io" };
    pub const HELM_RELEASE: Self =
        Self { group: "helm.toolkit.fluxcd.io", kind: "HelmRelease", prefix: "helm.toolkit.fluxcd.io" };

    pub fn name_label(&self) -> String {
        format!("{}/name", self.prefix)
    }

    /// The namespace and the name that the object's labels give.
    pub fn read<'a>(&self, object: &'a Value) -> Option<(&'a str, &'a str)> {
        let name = object.label(&self.name_label())?;
        Some((object.label(&format!("{}/namespace", self.prefix))?, name))
    }
}

pub fn has_keep_policy(object: &Value) -> bool {
    object.annotation(RESOURCE_POLICY).is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}
