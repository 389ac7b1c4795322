//! A HelmRelease of any API group and version.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::applier::Applier;
use super::attempts::{LegacyPhase, ReportedRevision, Retries};
use super::condition::{Condition, ConditionStatus, ConditionType};
use super::controller_kind::{Abilities, ControllerKind};
use super::health_checks::HealthChecks;
use super::input::LastWrites;
use super::key::{ApplierKey, Family, HrKey};
use super::naming::Claim;
use super::notes::Notes;
use super::rendering::changed_settings;
use super::schema::{ChartNameChange, DriftMode, HelmVersion, ServerSideApply, Spec, Stored};
use super::source::{SourceKey, SourceKind};
use super::values_ref::ValuesRef;
use crate::cluster::{Address, Resource};
use crate::helm::{DEFAULT_TIMEOUT, RecordMeta, StorageKey};
use crate::json::{Json, plain};
use crate::k8s::managed_fields::last_write;
use crate::k8s::{ObjectId, lenient, non_empty};

const LEGACY_SYNC_INTERVAL: Duration = Duration::from_secs(180);
pub const ACCEPT: &str = "hrtop.dev/accept";
const FINALIZER: &str = "finalizers.fluxcd.io";

/// How the HelmRelease wants its release rolled back.
#[derive(Clone, Debug)]
pub struct RollbackSettings {
    pub timeout: Duration,
    pub disables_hooks: bool,
    /// With `None`, a rollback is applied the same way as the revision that it goes back to.
    pub is_server_side: Option<bool>,
}

#[derive(Clone)]
pub struct HelmRelease {
    pub key: HrKey,
    pub address: Address,
    pub controller: Abilities,
    pub uid: String,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    pub created: Option<Timestamp>,
    pub deleting_since: Option<Timestamp>,
    pub has_finalizer: bool,
    /// `metadata.generation`, which counts changes to the spec.
    pub generation: i64,
    pub observed_generation: i64,
    /// The latest write by any manager of the spec. That write may have changed something else.
    pub spec_changed: Option<Timestamp>,
    pub notes: Notes,
    /// Its release and records are in another cluster.
    pub is_remote: bool,
    /// The release that the spec asks for.
    pub wanted: Claim,
    /// The release that the status says exists now.
    pub recorded: Option<Claim>,
    /// Whether its records are Helm 2's. Only the spec of a legacy HelmRelease can say.
    pub uses_helm2: Option<bool>,
    pub chart_name: String,
    /// The version in the spec, which may be a range.
    pub chart_version: String,
    pub attempted_version: String,
    /// The digest of the OCI artifact that was last attempted.
    pub attempted_digest: String,
    /// The settings that shape the manifest, and have changed since it was deployed.
    pub changed_settings: Vec<&'static str>,
    pub detects_drift: bool,
    pub corrects_drift: bool,
    pub retries: Retries,
    /// The findings that its annotation accepts, separated by commas.
    pub accepts: String,
    /// The objects of its release, which helm-controller lists from 1.5.
    pub inventory: Option<Box<[ObjectId]>>,
    pub health_checks: HealthChecks,
    /// The account that the controller acts as.
    pub service_account: Option<String>,
    pub rollback: RollbackSettings,
    /// This is zero unless the controller runs the chart's tests.
    pub test_timeout: Duration,
    pub renames_chart_in_place: bool,
    pub post_renders: bool,
    /// The source that holds the chart comes first, and the one that it is fetched from comes last.
    pub sources: Vec<SourceKey>,
    pub depends_on: Vec<HrKey>,
    pub interval: Duration,
    /// The longest timeout of any Helm action.
    pub timeout: Duration,
    pub max_history: u32,
    pub values_from: Vec<ValuesRef>,
    pub conditions: Vec<Condition>,
    /// The newest snapshot comes first.
    pub history: Vec<ReportedRevision>,
    /// The newest revision that the controller knows of.
    pub known_revision: Option<u32>,
    /// The legacy operator's phase as it wrote it. Decisions use `legacy_phase`.
    pub phase: String,
    pub applier: Applier,
    pub writes: LastWrites,
    /// The whole object as JSON. Text takes a tenth of the memory of a parsed object.
    text: Box<str>,
}

impl HelmRelease {
    pub fn new(resource: &Resource, object: &Value) -> Self {
        let family = if resource.group() == Family::Legacy.group() { Family::Legacy } else { Family::Flux };
        let key = HrKey { namespace: object.namespace().into(), name: object.name().into(), family };
        let Stored { api_version, metadata, spec, status } = lenient(object);
        let history = ReportedRevision::newest_first(&status.history);
        let kind = ControllerKind::detect(family, &api_version, &status);
        let controller = kind.abilities();
        let wanted = Claim::wanted(&key, &spec, kind);
        let retries = Retries::of(&spec, &status);
        Self {
            address: resource.at(&key.namespace, &key.name),
            controller,
            uid: object.uid().into(),
            resource_version: object.resource_version().into(),
            labels: metadata.labels.into_iter().map(|(name, value)| (name, plain(&value))).collect(),
            created: metadata.creation_timestamp,
            deleting_since: metadata.deletion_timestamp,
            has_finalizer: metadata.finalizers.iter().any(|name| name == FINALIZER),
            generation: metadata.generation,
            observed_generation: status.observed_generation.unwrap_or(-1),
            spec_changed: last_write(object, "spec"),
            notes: Notes::of(object),
            is_remote: spec.kube_config.is_some(),
            recorded: wanted.recorded(&status, history.first()),
            wanted,
            uses_helm2: spec.helm_version.map(|version| version == HelmVersion::V2),
            chart_name: spec.chart.name().into(),
            chart_version: spec.chart.version().into(),
            attempted_version: non_empty(&status.last_attempted_revision).unwrap_or(&status.revision).into(),
            changed_settings: changed_settings(&spec, &status),
            attempted_digest: status.last_attempted_revision_digest,
            detects_drift: spec.drift_detection.mode != DriftMode::Disabled,
            retries,
            accepts: object.annotation(ACCEPT).unwrap_or_default().into(),
            inventory: object.at("status.inventory").is_object().then(|| ObjectId::inventory_of(object).collect()),
            corrects_drift: spec.drift_detection.mode == DriftMode::Enabled,
            health_checks: HealthChecks::of(object),
            service_account: non_empty(&spec.service_account_name).map(str::to_owned),
            rollback: rollback_settings(&spec),
            test_timeout: test_timeout(&spec),
            renames_chart_in_place: spec.upgrade.chart_name_change_strategy == ChartNameChange::InPlaceUpdate,
            post_renders: !spec.post_renderers.items("").is_empty() || spec.common_metadata.is_object(),
            sources: SourceKey::chain(&key, &spec),
            depends_on: dependencies(&key, &spec),
            interval: spec.interval.unwrap_or(LEGACY_SYNC_INTERVAL),
            timeout: longest_timeout(&spec),
            max_history: spec.max_history.unwrap_or(controller.default_max_history),
            values_from: ValuesRef::all(object, kind),
            // A vector that was grown item by item has spare room, and a thousand of these stay in memory.
            conditions: status.conditions.into_boxed_slice().into_vec(),
            known_revision: history.first().map(|snapshot| snapshot.revision).or(status.last_release_revision),
            history,
            phase: status.phase,
            applier: Applier::of(object),
            writes: LastWrites::of_spec(object),
            text: object.to_string().into(),
            key,
        }
    }

    /// For one that has not been read from the cluster.
    pub fn of(object: &Value) -> Self {
        let resource = Resource {
            api_version: object.text("apiVersion").to_owned().into(),
            kind: "HelmRelease".into(),
            plural: "helmreleases".into(),
            namespaced: true,
        };
        Self::new(&resource, object)
    }

    /// Parses the whole object again, so it is not for the drawing path.
    pub fn object(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    pub fn inline_values(&self) -> Value {
        match self.object().take_out(&["spec", "values"]) {
            Some(values @ Value::Object(_)) => values,
            _ => json!({}),
        }
    }

    /// Whether its spec or its status names this stored release.
    pub fn claims(&self, key: &StorageKey) -> bool {
        let mut claims = self.recorded.iter().chain([&self.wanted]);
        claims.any(|claim| claim.release == key.name && claim.storage_namespace == key.namespace)
    }

    /// The names that the spec changes, each with its old and its new value, if that makes the controller uninstall
    /// the release. `next_chart` is the name of the chart that it will deploy, where that is known.
    pub fn renames<'a>(&'a self, old: &'a Claim, chart: &'a str, next_chart: Option<&'a str>) -> Vec<[&'a str; 3]> {
        let mut names = vec![
            ["release name", &old.release, &self.wanted.release],
            ["target namespace", &old.target_namespace, &self.wanted.target_namespace],
            ["storage namespace", &old.storage_namespace, &self.wanted.storage_namespace],
            ["chart", chart, next_chart.filter(|_| !self.renames_chart_in_place).unwrap_or(chart)],
        ];
        names.retain(|[_, from, to]| self.controller.reinstalls_on_rename && from != to && !from.is_empty());
        names
    }

    /// What applies it, then what applies that, and so on, for as far as `parent_of` knows.
    pub fn appliers<'a>(&'a self, parent_of: impl Fn(&ApplierKey) -> Option<&'a ApplierKey>) -> Vec<&'a ApplierKey> {
        let mut chain = Vec::new();
        let mut next = self.applier.key.as_ref();
        // A chart's own labels can make a HelmRelease look like its own umbrella.
        while let Some(key) =
            next.filter(|key| !chain.contains(key) && key.as_helm_release().as_ref() != Some(&self.key))
        {
            chain.push(key);
            next = parent_of(key);
        }
        chain
    }

    pub fn has_used_up_retries(&self) -> bool {
        self.condition(ConditionType::Stalled)
            .is_some_and(|stalled| stalled.is_true() && stalled.reason == "RetriesExceeded")
    }

    pub fn is_suspended(&self) -> bool {
        self.notes.suspension.is_some()
    }

    pub fn condition(&self, kind: impl AsRef<str>) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind.as_ref())
    }

    /// The condition that sums up its state, which for the legacy operator is not called Ready.
    pub fn ready(&self) -> Option<&Condition> {
        self.condition(self.controller.ready_condition)
    }

    pub fn legacy_phase(&self) -> Option<LegacyPhase> {
        self.phase.parse().ok()
    }

    pub fn is_ready(&self) -> bool {
        if self.has_failed_phase() {
            return false;
        }
        match self.ready() {
            Some(ready) => ready.is_true(),
            None => self.legacy_phase() == Some(LegacyPhase::Succeeded),
        }
    }

    /// Whether a condition reports an error. An error can quote any of the release's values.
    pub fn has_error(&self) -> bool {
        self.conditions.iter().any(Condition::is_bad)
    }

    pub fn has_failed_phase(&self) -> bool {
        self.legacy_phase().is_some_and(LegacyPhase::is_failure)
    }

    /// Whether the controller does more than check a release that is ready, which it does at every interval.
    pub fn is_at_work(&self) -> bool {
        let is_reported_ready = self.condition(ConditionType::Ready).is_some_and(Condition::is_true);
        self.is_acting() && !(is_reported_ready && self.observed_generation == self.generation)
    }

    /// Whether the controller says that it is in the middle of an action, and not merely waiting to retry.
    pub fn is_acting(&self) -> bool {
        if self.legacy_phase().is_some_and(LegacyPhase::is_action) {
            return true;
        }
        let is_reconciling = self.condition(ConditionType::Reconciling).is_some_and(Condition::is_true);
        let Some(ready) = self.ready() else { return is_reconciling };
        match ready.status() {
            Some(ConditionStatus::Unknown) => true,
            Some(ConditionStatus::True) => is_reconciling,
            Some(ConditionStatus::False) | None => false,
        }
    }

    /// The condition by which the controller says that a pass has begun and has not ended.
    pub fn progress(&self) -> Option<&Condition> {
        if self.controller.reports_reconciling {
            self.condition(ConditionType::Reconciling).filter(|reconciling| reconciling.is_true())
        } else {
            self.ready().filter(|ready| ready.is_unknown())
        }
    }

    /// The newest snapshot, if it describes this record in its present state.
    pub fn snapshot_of(&self, record: &RecordMeta) -> Option<&ReportedRevision> {
        self.history.first().filter(|snapshot| {
            snapshot.release == record.key.name
                && snapshot.revision == record.revision
                && snapshot.status == record.status
        })
    }

    /// The chart's name, if the spec gives it. For Git or a bucket the spec holds a path, which may be anything.
    pub fn wanted_chart(&self) -> Option<&str> {
        if !self.sources.last()?.is(SourceKind::HelmRepository) {
            return None;
        }
        non_empty(self.chart_name.rsplit('/').next()?)
    }

    /// Whether it deploys the chart of this name. `None` if neither its history nor its spec says.
    pub fn deploys_chart(&self, name: &str) -> Option<bool> {
        let own = self.history.first().map(|reported| reported.chart.name.as_str()).or(self.wanted_chart());
        own.map(|own| own == name)
    }

    /// The chart version that the spec asks for, unless that is a range.
    pub fn pinned_version(&self) -> Option<&str> {
        // A chart from Git or a bucket has whatever version its Chart.yaml says.
        if self.sources.last().is_some_and(|source| !source.is(SourceKind::HelmRepository)) {
            return None;
        }
        let version = self.chart_version.trim_start_matches(['=', 'v']);
        if is_exact_version(version) { Some(version) } else { None }
    }
}

fn is_exact_version(version: &str) -> bool {
    let numbers = version.split(['-', '+']).next().unwrap_or_default();
    let has_three_parts = numbers.split('.').count() == 3;
    let is_numeric = numbers.split('.').all(|part| part.parse::<u64>().is_ok());
    has_three_parts && is_numeric && !version.contains(' ')
}

fn dependencies(key: &HrKey, spec: &Spec) -> Vec<HrKey> {
    let keys = spec.depends_on.iter().map(|dependency| HrKey {
        namespace: non_empty(&dependency.namespace).unwrap_or(&key.namespace).into(),
        name: dependency.name.clone(),
        family: key.family,
    });
    keys.collect()
}

fn default_timeout(spec: &Spec) -> Duration {
    spec.timeout.unwrap_or(DEFAULT_TIMEOUT)
}

fn longest_timeout(spec: &Spec) -> Duration {
    let timeouts = [spec.install.timeout, spec.upgrade.timeout, spec.rollback.timeout, spec.uninstall.timeout];
    timeouts.into_iter().flatten().fold(default_timeout(spec), Duration::max)
}

fn test_timeout(spec: &Spec) -> Duration {
    if spec.test.enable { spec.test.timeout.unwrap_or(default_timeout(spec)) } else { Duration::ZERO }
}

fn rollback_settings(spec: &Spec) -> RollbackSettings {
    RollbackSettings {
        timeout: spec.rollback.timeout.unwrap_or(default_timeout(spec)),
        disables_hooks: spec.rollback.disable_hooks,
        is_server_side: match spec.rollback.server_side_apply {
            ServerSideApply::Enabled => Some(true),
            ServerSideApply::Disabled => Some(false),
            ServerSideApply::Auto => None,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flux::testing::HrBuilder;

    #[test]
    fn a_bad_field_spoils_only_itself() {
        let conditions = json!([7, {"type": "Ready", "status": "True", "reason": null, "lastTransitionTime": "noon"}]);
        let hr = HrBuilder::new("web")
            .with("metadata.generation", "two")
            .with("spec.interval", "soon")
            .with("spec.maxHistory", -1)
            .with("spec.install", "yes")
            .with("spec.targetNamespace", Value::Null)
            .with("spec.chart.spec.version", 1.5)
            .with("spec.rollback", json!({"serverSideApply": "perhaps", "disableHooks": true, "timeout": "20m"}))
            .with("spec.dependsOn", json!(["db", {"name": "cache", "namespace": false}]))
            .with("status.history", json!([{"version": "x"}, {"version": 3, "name": "web", "chartName": []}]))
            .with("status.conditions", conditions)
            .build();
        assert_eq!(hr.key.to_string(), "shop/web");
        assert_eq!((hr.generation, hr.observed_generation), (0, 1));
        assert_eq!((hr.interval, hr.timeout), (LEGACY_SYNC_INTERVAL, Duration::from_secs(1200)));
        assert_eq!((hr.max_history, hr.known_revision), (5, Some(3)));
        assert_eq!((hr.chart_name.as_str(), hr.chart_version.as_str()), ("app", ""));
        assert_eq!((hr.rollback.is_server_side, hr.rollback.disables_hooks), (None, true));
        assert_eq!(hr.depends_on.iter().map(HrKey::to_string).collect::<Vec<_>>(), ["shop/cache"]);
        assert_eq!(hr.wanted.target_namespace, "shop");
        assert!(hr.is_ready());
    }

    #[test]
    fn a_legacy_spec_has_its_own_chart_fields_and_counts_seconds() {
        let spec = json!({"chart": {"name": "app", "version": "2.0.0"}, "timeout": 90, "helmVersion": "v2"});
        let hr = HrBuilder::new("web").with("apiVersion", "helm.fluxcd.io/v1").with("spec", spec).build();
        assert_eq!((hr.chart_name.as_str(), hr.pinned_version()), ("app", Some("2.0.0")));
        assert_eq!((hr.timeout, hr.uses_helm2), (Duration::from_secs(90), Some(true)));
    }
}
