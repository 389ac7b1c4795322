//! HelmReleases for unit tests, in namespace `shop`.

use serde_json::{Value, json};

use super::helm_release::HelmRelease;
pub use super::input::LastWrites;
use crate::cluster::Resource;
use crate::helm::testing::minutes_ago;
use crate::json::Json;

#[derive(Clone)]
pub struct HrBuilder(pub Value);

impl HrBuilder {
    /// Ready since yesterday.
    pub fn new(name: &str) -> Self {
        let chart =
            json!({"chart": "app", "version": "1.0.0", "sourceRef": {"kind": "HelmRepository", "name": "charts"}});
        Self(json!({
            "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease",
            "metadata": {"name": name, "namespace": "shop", "uid": name, "generation": 1},
            "spec": {"interval": "10m", "chart": {"spec": chart}},
            "status": {"observedGeneration": 1, "lastAttemptedGeneration": 1},
        }))
        .condition("Ready", "True", "UpgradeSucceeded", "Helm upgrade succeeded", 1440)
    }

    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.0.put(&path.split('.').collect::<Vec<_>>(), value);
        self
    }

    pub fn condition(self, kind: &str, status: &str, reason: &str, message: &str, minutes: i64) -> Self {
        let mut conditions = self.0.items("status.conditions").to_vec();
        conditions.retain(|condition| condition["type"] != kind);
        conditions.push(json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "lastTransitionTime": minutes_ago(minutes),
        }));
        self.with("status.conditions", conditions)
    }

    /// Its status describes this revision of release `web`.
    pub fn at_revision(self, revision: u32) -> Self {
        let snapshot = json!({
            "name": "web", "namespace": "shop", "version": revision, "status": "deployed",
            "chartName": "app", "chartVersion": "1.0.0",
        });
        self.with("status.history", vec![snapshot])
    }

    pub fn build(&self) -> HelmRelease {
        let resource = Resource {
            api_version: self.0.text("apiVersion").to_owned().into(),
            kind: "HelmRelease".into(),
            plural: "helmreleases".into(),
            namespaced: true,
        };
        HelmRelease::new(&resource, &self.0)
    }
}
