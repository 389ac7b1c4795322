//! A HelmRelease as the API stores it, with the fields of every API version together. Read it with `lenient`.
//!
//! `spec.values` and `metadata.managedFields` are left out, because they are large and would have to be copied.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::condition::Condition;
use crate::k8s::{lenient, non_empty, optional_duration, optional_time};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stored {
    pub api_version: String,
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub generation: i64,
    /// A hand-written label may be a number or a boolean.
    pub labels: BTreeMap<String, Value>,
    pub finalizers: Vec<String>,
    #[serde(deserialize_with = "optional_time")]
    pub creation_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "optional_time")]
    pub deletion_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub release_name: String,
    pub target_namespace: String,
    pub storage_namespace: String,
    pub service_account_name: String,
    pub kube_config: Option<BTreeMap<String, IgnoredAny>>,
    pub helm_version: Option<HelmVersion>,
    pub chart: ChartField,
    pub chart_ref: Reference,
    pub depends_on: Vec<Reference>,
    #[serde(deserialize_with = "optional_duration")]
    pub interval: Option<Duration>,
    #[serde(deserialize_with = "optional_duration")]
    pub timeout: Option<Duration>,
    pub max_history: Option<u32>,
    pub install: Action,
    pub upgrade: Upgrade,
    pub rollback: RollbackSpec,
    pub uninstall: Action,
    pub test: Test,
    pub drift_detection: DriftDetection,
    /// These two stay as written, because only their digests are compared.
    pub post_renderers: Value,
    pub common_metadata: Value,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HelmVersion {
    V2,
    V3,
}

/// helm-controller describes the chart under `spec`, and the legacy operator beside it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ChartField {
    pub spec: ChartTemplate,
    name: String,
    version: String,
}

impl ChartField {
    pub fn name(&self) -> &str {
        non_empty(&self.spec.chart).unwrap_or(&self.name)
    }

    pub fn version(&self) -> &str {
        non_empty(&self.spec.version).unwrap_or(&self.version)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartTemplate {
    chart: String,
    version: String,
    pub source_ref: Reference,
}

/// Names another object. An empty namespace means that of the object that holds the reference.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Action {
    pub strategy: Strategy,
    #[serde(deserialize_with = "optional_duration")]
    pub timeout: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Upgrade {
    pub strategy: Strategy,
    #[serde(deserialize_with = "optional_duration")]
    pub timeout: Option<Duration>,
    pub chart_name_change_strategy: ChartNameChange,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Strategy {
    pub name: StrategyName,
}

#[derive(Default, PartialEq, Eq, Deserialize)]
pub enum StrategyName {
    #[default]
    RemediateOnFailure,
    RetryOnFailure,
}

#[derive(Default, PartialEq, Eq, Deserialize)]
pub enum ChartNameChange {
    #[default]
    Reinstall,
    InPlaceUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollbackSpec {
    #[serde(deserialize_with = "optional_duration")]
    pub timeout: Option<Duration>,
    pub disable_hooks: bool,
    pub server_side_apply: ServerSideApply,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerSideApply {
    #[default]
    Auto,
    Enabled,
    Disabled,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Test {
    pub enable: bool,
    #[serde(deserialize_with = "optional_duration")]
    pub timeout: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DriftDetection {
    pub mode: DriftMode,
    pub ignore: Vec<IgnoreRule>,
}

#[derive(Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DriftMode {
    #[default]
    Disabled,
    Warn,
    Enabled,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct IgnoreRule {
    /// Each is a JSON Pointer.
    pub paths: Vec<String>,
    pub target: TargetSelector,
}

/// Selects objects. The first five fields are regular expressions, and an empty field selects everything.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TargetSelector {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
    pub namespace: String,
    pub label_selector: String,
    pub annotation_selector: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: Option<i64>,
    pub conditions: Vec<Condition>,
    /// This is a chart version, and not a Helm revision.
    pub last_attempted_revision: String,
    pub install_failures: u32,
    pub upgrade_failures: u32,

    // Only helm-controller 0.37 and later write these.
    pub history: Vec<HistoryEntry>,
    pub storage_namespace: String,
    pub last_attempted_release_action: String,
    pub last_attempted_generation: Option<i64>,
    pub last_attempted_revision_digest: String,
    pub observed_post_renderers_digest: String,
    pub observed_common_metadata_digest: String,

    // Only earlier helm-controllers write this.
    pub last_release_revision: Option<u32>,

    // Only the legacy operator writes these.
    pub phase: String,
    pub release_name: String,
    pub revision: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HistoryEntry {
    pub api_version: String,
    pub name: String,
    pub namespace: String,
    /// The Helm revision.
    pub version: Option<u32>,
    pub status: String,
    pub chart_name: String,
    pub chart_version: String,
    pub app_version: String,
    pub config_digest: String,
    #[serde(deserialize_with = "optional_time")]
    pub last_deployed: Option<Timestamp>,
}

/// Reads `spec.suspend` alone. Returns `None` if the object does not set it.
pub fn suspend_of(object: &Value) -> Option<bool> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Suspendable {
        suspend: Option<bool>,
    }
    lenient::<Suspendable>(object.get("spec")?).suspend
}
