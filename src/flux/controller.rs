//! A helm-controller Deployment.

use serde_json::Value;

use crate::cluster::Selector;
use crate::json::Json;
use crate::k8s::workload::{self, PodCounts};

#[derive(Clone, Debug)]
pub struct Controller {
    pub namespace: String,
    pub name: String,
    pub ready: i64,
    pub wanted: i64,
    /// The image's tag.
    pub version: String,
    /// The label selector of its pods.
    pub selector: String,
}

impl Controller {
    pub const LABEL: &str = "app.kubernetes.io/component=helm-controller";
    /// Some installers leave the label out, so it is also looked for by name.
    pub const NAME: &str = "metadata.name=helm-controller";

    pub fn new(deployment: &Value) -> Self {
        let pods = PodCounts::of(deployment).unwrap_or_default();
        let tag = workload::images(deployment).next().and_then(tag_of);
        Self {
            namespace: deployment.namespace().into(),
            name: deployment.name().into(),
            ready: pods.ready,
            wanted: pods.wanted,
            version: tag.unwrap_or_default().into(),
            selector: Selector::text_of(deployment.at("spec.selector")),
        }
    }

    /// Up to 1.0, inline values always beat a `targetPath`.
    pub fn is_before_1_1(&self) -> bool {
        self.version.starts_with("v0.") || self.version.starts_with("v1.0.")
    }
}

/// An image is written `name:tag`, and may end in `@digest`.
fn tag_of(image: &str) -> Option<&str> {
    let without_digest = image.split('@').next()?;
    let (_, tag) = without_digest.rsplit_once(':')?;
    Some(tag)
}
