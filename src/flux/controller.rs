//! A helm-controller Deployment.

use serde_json::Value;

use crate::helm::workload;
use crate::json::Json;

#[derive(Clone, Debug)]
pub struct Controller {
    pub namespace: String,
    pub name: String,
    pub ready: i64,
    pub wanted: i64,
    /// The image's tag.
    pub version: String,
    /// Selects its pods.
    pub selector: String,
}

impl Controller {
    pub const LABEL: &str = "app.kubernetes.io/component=helm-controller";
    /// Some installers leave the label out.
    pub const NAME: &str = "metadata.name=helm-controller";

    pub fn new(deployment: &Value) -> Self {
        let (ready, wanted) = workload::replicas(deployment).unwrap_or_default();
        let image = workload::images(deployment).next().and_then(|image| image.split('@').next()?.rsplit_once(':'));
        Self {
            namespace: deployment.namespace().into(),
            name: deployment.name().into(),
            ready,
            wanted,
            version: image.map(|(_, tag)| tag.into()).unwrap_or_default(),
            selector: crate::cluster::Selector::text_of(deployment.at("spec.selector")),
        }
    }

    /// Up to 1.0, inline values always beat a `targetPath`.
    pub fn is_before_1_1(&self) -> bool {
        self.version.starts_with("v0.") || self.version.starts_with("v1.0.")
    }
}
