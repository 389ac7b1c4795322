//! A HelmRelease of any API group and version.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Applier, Claim, Condition, Notes, Snapshot, SourceKey, ValuesRef};
use crate::cluster::{Address, Resource};
use crate::helm::{DEFAULT_TIMEOUT, RecordMeta};
use crate::json::{Json, plain};
use crate::mask::{Mask, Rules};
use crate::text::parse_duration;

const LEGACY_SYNC_INTERVAL: Duration = Duration::from_secs(180);

/// The two API groups that have a HelmRelease kind. They can be installed side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Family {
    Flux,
    Legacy,
}

impl Family {
    pub fn group(self) -> &'static str {
        match self {
            Family::Flux => "helm.toolkit.fluxcd.io",
            Family::Legacy => "helm.fluxcd.io",
        }
    }
}

/// Behaviour follows the controller, which the status gives away, and not the API version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    /// helm-controller 0.37 and later.
    Current,
    Old,
    /// Flux 1's helm-operator.
    Legacy,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HrKey {
    pub namespace: String,
    pub name: String,
    pub family: Family,
}

impl fmt::Display for HrKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// How the HelmRelease wants its release rolled back.
#[derive(Clone, Debug)]
pub struct RollbackSettings {
    pub timeout: Duration,
    pub disables_hooks: bool,
    /// `None` follows the revision that is rolled back to.
    pub is_server_side: Option<bool>,
}

pub struct HelmRelease {
    pub key: HrKey,
    pub address: Address,
    pub generation: Generation,
    pub uid: String,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    pub deleting_since: Option<Timestamp>,
    pub has_finalizer: bool,
    /// `metadata.generation`, which counts changes to the spec.
    pub spec_version: i64,
    pub observed_version: i64,
    /// No later than the last change to the spec.
    pub spec_changed: Option<Timestamp>,
    pub notes: Notes,
    /// Its release and records are in another cluster.
    pub is_remote: bool,
    pub wanted: Claim,
    pub recorded: Option<Claim>,
    /// Legacy only: whether its records are Helm 2's, if the spec says.
    pub uses_helm2: Option<bool>,
    pub chart_name: String,
    /// May be a range.
    pub chart_version: String,
    pub attempted_version: String,
    /// Of the OCI artifact that was last attempted.
    pub attempted_digest: String,
    /// The settings that shape the manifest, and have changed since it was deployed.
    pub changed_settings: Vec<&'static str>,
    pub corrects_drift: bool,
    pub has_health_expressions: bool,
    /// The account that the controller acts as.
    pub service_account: Option<String>,
    pub rollback: RollbackSettings,
    /// Zero unless the controller runs the chart's tests.
    pub test_timeout: Duration,
    pub renames_chart_in_place: bool,
    pub post_renders: bool,
    /// From the object that holds the chart to the one it is fetched from.
    pub sources: Vec<SourceKey>,
    pub depends_on: Vec<HrKey>,
    pub interval: Duration,
    pub timeout: Duration,
    pub max_history: u32,
    pub values_from: Vec<ValuesRef>,
    pub conditions: Vec<Condition>,
    pub history: Vec<Snapshot>,
    /// The newest revision that the controller knows of.
    pub known_revision: Option<u32>,
    pub phase: String,
    pub applier: Applier,
    /// Knows the secrets in `spec.values`.
    pub mask: Mask,
    /// Text takes a tenth of the memory of a parsed object.
    text: Box<str>,
}

impl HelmRelease {
    pub fn new(resource: &Resource, object: &Value, rules: Arc<Rules>) -> Self {
        let family = if resource.group() == Family::Legacy.group() { Family::Legacy } else { Family::Flux };
        let history = Snapshot::all(object);
        let generation = generation_of(family, object, &history);
        let wanted = Claim::wanted(object, generation);
        let duration = |path: &str| parse_duration(&plain(object.at(path))).ok();
        let either =
            |paths: [&str; 2]| paths.into_iter().find_map(|path| object.some_text(path)).unwrap_or_default().to_owned();
        let small = |path: &str| object.int(path).and_then(|number| u32::try_from(number).ok());
        let dependency = |entry: &Value| HrKey {
            namespace: entry.some_text("namespace").unwrap_or(object.namespace()).into(),
            name: entry.text("name").into(),
            family,
        };
        let spec_writes =
            object.items("metadata.managedFields").iter().filter(|entry| entry.at("fieldsV1").get("f:spec").is_some());
        let default_timeout = duration("spec.timeout").unwrap_or(DEFAULT_TIMEOUT);
        let mut mask = Mask::new(rules);
        mask.learn(object.at("spec.values"));
        mask.exempt([object.name(), object.namespace(), &wanted.release]);
        Self {
            key: HrKey { namespace: object.namespace().into(), name: object.name().into(), family },
            address: resource.at(object.namespace(), object.name()),
            generation,
            uid: object.uid().into(),
            resource_version: object.resource_version().into(),
            labels: object.entries("metadata.labels").map(|(key, value)| (key.clone(), plain(value))).collect(),
            deleting_since: object.time("metadata.deletionTimestamp"),
            has_finalizer: object.items("metadata.finalizers").iter().any(|name| name == "finalizers.fluxcd.io"),
            spec_version: object.int("metadata.generation").unwrap_or_default(),
            observed_version: object.int("status.observedGeneration").unwrap_or(-1),
            spec_changed: spec_writes.filter_map(|entry| entry.time("time")).max(),
            notes: Notes::of(object),
            is_remote: object.at("spec.kubeConfig").is_object(),
            recorded: wanted.recorded(object, history.first()),
            wanted,
            uses_helm2: object.some_text("spec.helmVersion").map(|version| version == "v2"),
            chart_name: either(["spec.chart.spec.chart", "spec.chart.name"]),
            chart_version: either(["spec.chart.spec.version", "spec.chart.version"]),
            attempted_version: either(["status.lastAttemptedRevision", "status.revision"]),
            attempted_digest: object.text("status.lastAttemptedRevisionDigest").into(),
            changed_settings: super::rendering::changed_settings(object),
            corrects_drift: object.text("spec.driftDetection.mode") == "enabled",
            has_health_expressions: !object.items("spec.healthCheckExprs").is_empty(),
            service_account: object.some_text("spec.serviceAccountName").map(str::to_owned),
            rollback: RollbackSettings {
                timeout: duration("spec.rollback.timeout").unwrap_or(default_timeout),
                disables_hooks: object.flag("spec.rollback.disableHooks"),
                is_server_side: match object.text("spec.rollback.serverSideApply") {
                    "enabled" => Some(true),
                    "disabled" => Some(false),
                    _ => None,
                },
            },
            test_timeout: if object.flag("spec.test.enable") {
                duration("spec.test.timeout").unwrap_or(default_timeout)
            } else {
                Duration::ZERO
            },
            renames_chart_in_place: object.text("spec.upgrade.chartNameChangeStrategy") == "InPlaceUpdate",
            post_renders: !object.items("spec.postRenderers").is_empty()
                || object.at("spec.commonMetadata").is_object(),
            sources: SourceKey::chain(object),
            depends_on: object.items("spec.dependsOn").iter().map(dependency).collect(),
            interval: duration("spec.interval").unwrap_or(LEGACY_SYNC_INTERVAL),
            timeout: ["install", "upgrade", "rollback", "uninstall"]
                .into_iter()
                .filter_map(|action| duration(&format!("spec.{action}.timeout")))
                .fold(default_timeout, Duration::max),
            max_history: small("spec.maxHistory").unwrap_or(if generation == Generation::Current { 5 } else { 10 }),
            values_from: ValuesRef::all(object, generation),
            conditions: Condition::all(object),
            known_revision: history.first().map(|snapshot| snapshot.revision).or(small("status.lastReleaseRevision")),
            history,
            phase: object.text("status.phase").into(),
            applier: Applier::of(object),
            mask,
            text: object.to_string().into(),
        }
    }

    /// Parses the whole object again, so it is not for the drawing path.
    pub fn object(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    pub fn inline_values(&self) -> Value {
        self.object().take_out(&["spec", "values"]).filter(Value::is_object).unwrap_or_else(|| json!({}))
    }

    pub fn is_suspended(&self) -> bool {
        self.notes.suspension.is_some()
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// The legacy operator has no Ready.
    pub fn ready(&self) -> Option<&Condition> {
        self.condition(if self.generation == Generation::Legacy { "Released" } else { "Ready" })
    }

    pub fn is_ready(&self) -> bool {
        !self.has_failed_phase() && self.ready().map_or(self.phase == "Succeeded", Condition::is_true)
    }

    pub fn has_failed_phase(&self) -> bool {
        self.phase.ends_with("Failed") || self.phase == "RolledBack"
    }

    /// Whether the controller says that it is in the middle of an action, and not merely waiting to retry.
    pub fn is_acting(&self) -> bool {
        let is_reconciling = self.condition("Reconciling").is_some_and(Condition::is_true);
        self.phase.ends_with("ing")
            || self
                .ready()
                .map_or(is_reconciling, |ready| ready.status == "Unknown" || (is_reconciling && ready.is_true()))
    }

    /// The snapshot of that very record, if the status has one.
    pub fn snapshot_of(&self, record: &RecordMeta) -> Option<&Snapshot> {
        self.history.first().filter(|snapshot| {
            (snapshot.revision, snapshot.status) == (record.revision, record.status)
                && snapshot.release == record.key.name
        })
    }

    /// The chart's name, if the spec gives it. From Git or a bucket it holds a path, which says nothing about the name.
    pub fn wanted_chart(&self) -> Option<&str> {
        let names_chart = self.sources.last().is_some_and(|source| source.kind == "HelmRepository");
        self.chart_name.rsplit('/').next().filter(|name| names_chart && !name.is_empty())
    }

    /// The chart version that the spec asks for, unless that is a range.
    pub fn pinned_version(&self) -> Option<&str> {
        let version = self.chart_version.trim_start_matches(['=', 'v']);
        let numbers = version.split(['-', '+']).next().unwrap_or_default();
        let is_exact = numbers.split('.').count() == 3 && numbers.split('.').all(|part| part.parse::<u64>().is_ok());
        // A chart from Git or a bucket has whatever version its Chart.yaml says.
        (is_exact && !version.contains(' ') && self.sources.last().is_none_or(|source| source.kind == "HelmRepository"))
            .then_some(version)
    }
}

fn generation_of(family: Family, object: &Value, history: &[Snapshot]) -> Generation {
    let has = |path: &str| !object.at(path).is_null();
    if family == Family::Legacy {
        Generation::Legacy
    } else if !history.is_empty() || has("status.lastAttemptedGeneration") {
        Generation::Current
    } else if has("status.lastReleaseRevision") || object.text("apiVersion").ends_with("/v2beta1") {
        Generation::Old
    } else {
        Generation::Current
    }
}
