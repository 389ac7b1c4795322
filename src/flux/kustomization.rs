//! A Flux Kustomization: what applies a folder of Git to the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::commit::Commit;
use super::condition::{Condition, ConditionType};
use super::drift::DriftRules;
use super::key::{ApplierKey, ApplierKind};
use super::schema::{IgnoreRule, Metadata, Reference};
use super::source::SourceKey;
use crate::cluster::{Address, Resource};
use crate::helm::{DEFAULT_TIMEOUT, Object};
use crate::json::{FieldPath, Json, plain};
use crate::k8s::managed_fields::{FieldOwner, owner_of};
use crate::k8s::{Kind, ObjectId, can_be_judged, lenient, optional_duration};
use crate::text::parse_duration;

/// A ResourceSet has the same status, and is read as a Kustomization without a source.
#[derive(Clone)]
pub struct Kustomization {
    pub key: ApplierKey,
    pub labels: BTreeMap<String, String>,
    /// What applies this one in turn.
    pub parent: Option<ApplierKey>,
    pub depends_on: Vec<ApplierKey>,
    pub source: Option<SourceKey>,
    pub variable_sources: Vec<VariableSource>,
    /// The fields that it does not enforce.
    pub ignore: DriftRules,
    /// What it has applied in this cluster, of the kinds that have a status.
    pub inventory: Arc<BTreeSet<ObjectId>>,
    pub is_suspended: bool,
    pub suspended_by: Option<FieldOwner>,
    pub timeout: Duration,
    /// The newest revision of the source that passed its health checks.
    pub applied_revision: String,
    pub attempted_revision: String,
    /// The newest revision of the source whose objects are in the cluster, whether they are healthy or not.
    pub revision_in_cluster: String,
    pub ready: Option<Condition>,
    pub is_checking_health: bool,
    /// The namespace that it gives to all its objects, or nothing.
    pub target_namespace: String,
    pub created: Option<Timestamp>,
    /// Flux keeps the last five from 2.7.
    pub history: Vec<AppliedBuild>,
    /// Its spec has changed since it last applied anything, as when its parent gives it other variables.
    has_new_spec: bool,
}

/// An entry of `status.history`: all the passes that built the same objects and ended in the same way.
#[derive(Clone)]
pub struct AppliedBuild {
    /// Of the objects.
    pub digest: String,
    /// When the first and the last of those passes ended.
    pub first: Timestamp,
    pub last: Timestamp,
    /// How long the last one took.
    pub took: Duration,
    /// That of the last pass. A later commit that changes none of the objects takes the place of the one that did.
    pub commit: Option<Commit>,
    pub has_succeeded: bool,
    /// The objects were applied, whatever became of the health checks.
    pub is_applied: bool,
}

impl AppliedBuild {
    fn new(entry: &Value) -> Option<Self> {
        let status = entry.text("lastReconciledStatus");
        Some(Self {
            digest: entry.text("digest").into(),
            first: entry.time("firstReconciled")?,
            last: entry.time("lastReconciled")?,
            took: parse_duration(entry.text("lastReconciledDuration")).unwrap_or_default(),
            commit: Commit::behind(entry.text("metadata.revision"), entry.text("metadata.originRevision")),
            has_succeeded: status == "ReconciliationSucceeded",
            is_applied: matches!(status, "ReconciliationSucceeded" | "HealthCheckFailed" | "PruneFailed"),
        })
    }
}

/// An entry of `substituteFrom`.
#[derive(Clone)]
pub struct VariableSource {
    pub address: Address,
    pub is_optional: bool,
}

impl VariableSource {
    pub fn is_secret(&self) -> bool {
        self.address.resource == Resource::SECRET
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredKustomization {
    metadata: Metadata,
    spec: KustomizationSpec,
    status: KustomizationStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct KustomizationSpec {
    suspend: bool,
    source_ref: Reference,
    ignore: Vec<IgnoreRule>,
    #[serde(deserialize_with = "optional_duration")]
    timeout: Option<Duration>,
    #[serde(deserialize_with = "optional_duration")]
    interval: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct KustomizationStatus {
    last_applied_revision: String,
    last_attempted_revision: String,
    conditions: Vec<Condition>,
}

impl Kustomization {
    pub const GROUP: &str = "kustomize.toolkit.fluxcd.io";

    pub fn new(object: &Value) -> Self {
        let StoredKustomization { metadata, spec, status } = lenient(object);
        let kind = object.kind().parse().unwrap_or(ApplierKind::Kustomization);
        let key = ApplierKey { kind, namespace: object.namespace().into(), name: object.name().into() };
        let condition = |kind: ConditionType| status.conditions.iter().find(|it| it.kind == kind.as_ref());
        let ready = condition(ConditionType::Ready);
        // A check that a new commit has cancelled leaves its condition behind, even if that commit then fails.
        let is_checking_health = condition(ConditionType::Healthy).is_some_and(Condition::is_unknown)
            && !ready.is_some_and(Condition::is_false);
        let is_attempt_applied = is_checking_health || ready.is_some_and(|ready| ready.reason == "HealthCheckFailed");
        let in_cluster =
            if is_attempt_applied { &status.last_attempted_revision } else { &status.last_applied_revision };
        let applied = ObjectId::inventory_of(object).filter(|_| object.at("spec.kubeConfig").is_null());
        let annotated_timeout =
            object.annotation("fluxcd.controlplane.io/reconcileTimeout").and_then(|text| parse_duration(text).ok());
        let succeeded_at = object.int("status.observedGeneration");
        let variable_source = |entry: &Value| {
            let resource = if entry.kind() == "Secret" { Resource::SECRET } else { Resource::CONFIG_MAP };
            let address = resource.at(object.namespace(), entry.text("name"));
            VariableSource { address, is_optional: entry.flag("optional") }
        };
        Self {
            labels: metadata.labels.into_iter().map(|(name, value)| (name, plain(&value))).collect(),
            // The Kustomization that Flux is bootstrapped with applies itself.
            parent: ApplierKey::of(object).filter(|parent| *parent != key),
            depends_on: dependencies(&key, object),
            source: SourceKey::resolve(&spec.source_ref, object.namespace()),
            variable_sources: object.items("spec.postBuild.substituteFrom").iter().map(variable_source).collect(),
            ignore: DriftRules::new(spec.ignore),
            inventory: Arc::new(applied.filter(|id| can_be_judged(Kind::of(id))).collect()),
            is_suspended: spec.suspend || object.is_marked("fluxcd.controlplane.io/reconcile", "disabled"),
            suspended_by: owner_of(object, &FieldPath::of_keys(["spec", "suspend"])),
            timeout: spec.timeout.or(spec.interval).or(annotated_timeout).unwrap_or(DEFAULT_TIMEOUT),
            revision_in_cluster: in_cluster.clone(),
            ready: ready.cloned(),
            target_namespace: object.text("spec.targetNamespace").into(),
            created: object.time("metadata.creationTimestamp"),
            history: object.items("status.history").iter().filter_map(AppliedBuild::new).collect(),
            is_checking_health,
            has_new_spec: !is_attempt_applied
                && succeeded_at.is_some()
                && succeeded_at < object.int("metadata.generation"),
            applied_revision: status.last_applied_revision,
            attempted_revision: status.last_attempted_revision,
            key,
        }
    }

    /// Whether deleting a Kustomization deletes what it has applied.
    pub fn deletes_its_objects(object: &Value) -> bool {
        match object.text("spec.deletionPolicy") {
            "Orphan" => false,
            "Delete" | "WaitForTermination" => true,
            _ => object.flag("spec.prune"),
        }
    }

    /// Whether the objects of this revision are in the cluster, whatever their health checks say.
    pub fn has_applied(&self, revision: &str) -> bool {
        self.attempted_revision == revision && self.revision_in_cluster == revision && !self.has_new_spec
    }

    /// Whether `spec.ignore` covers this field of an object. `pointer` is a JSON Pointer.
    pub fn ignores(&self, object: Value, pointer: &str) -> bool {
        let field = format!("{pointer}/");
        let ignored = self.ignore.pointers_for(&Object::new(object, ""));
        ignored.into_iter().any(|ignored| field.starts_with(&format!("{ignored}/")))
    }

    /// While a retry runs, the status says only that it runs. The failure before it stands until there is a result.
    pub fn following(&self, earlier: &Self) -> Self {
        let is_retrying = self.ready.as_ref().is_some_and(Condition::is_unknown)
            && earlier.failure().is_some()
            && self.revision_in_cluster == earlier.revision_in_cluster;
        Self { ready: if is_retrying { earlier.ready.clone() } else { self.ready.clone() }, ..self.clone() }
    }

    /// Its Ready condition, if that is false.
    pub fn failure(&self) -> Option<&Condition> {
        self.ready.as_ref().filter(|ready| ready.is_false())
    }

    pub fn is_waiting_for_dependency(&self) -> bool {
        self.failure().is_some_and(|ready| ready.reason == "DependencyNotReady")
    }

    /// Whether it applied everything, and then found that something which it applied is not healthy.
    pub fn has_failed_health_check(&self) -> bool {
        self.ready.as_ref().is_some_and(is_failed_health_check)
    }
}

/// The appliers that have to be ready first. A ResourceSet names a kind, which may be one that we do not follow, and
/// unless it says `ready`, needs the object only to exist.
fn dependencies(dependant: &ApplierKey, object: &Value) -> Vec<ApplierKey> {
    let entries = object.items("spec.dependsOn").iter();
    let awaited = entries.filter(|entry| dependant.kind != ApplierKind::ResourceSet || entry.flag("ready"));
    let key = |entry: &Value| {
        let kind = entry.some_text("kind").unwrap_or("Kustomization").parse().ok()?;
        let namespace = entry.some_text("namespace").unwrap_or(&dependant.namespace);
        Some(ApplierKey { kind, namespace: namespace.into(), name: entry.text("name").into() })
    };
    awaited.filter_map(key).collect()
}

/// A ResourceSet reports a failed wait under the same reason as any other failure. If it names a step, later
/// steps have not been applied.
fn is_failed_health_check(ready: &Condition) -> bool {
    const WAITS: [&str; 2] = ["timeout waiting for", "failed early due to stalled resources"];
    let error = ready.message.strip_prefix("reconciliation failed: ").unwrap_or_default();
    let is_wait = ready.reason == "ReconciliationFailed" && WAITS.iter().any(|wait| error.starts_with(wait));
    ready.is_false() && (is_wait || matches!(ready.reason.as_str(), "HealthCheckFailed" | "HealthCheckCanceled"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_set_has_its_own_timeout_dependencies_and_word_for_a_failed_wait() {
        let failed = |error: &str| {
            let ready = serde_json::json!({"type": "Ready", "status": "False", "reason": "ReconciliationFailed", "message": format!("reconciliation failed: {error}")});
            Kustomization::new(&serde_json::json!({
                "kind": "ResourceSet",
                "metadata": {"annotations": {"fluxcd.controlplane.io/reconcileTimeout": "20m"}},
                "spec": {"dependsOn": [{"kind": "ResourceSet", "name": "exists"}, {"kind": "ResourceSet", "name": "works", "ready": true}]},
                "status": {"conditions": [ready]},
            }))
        };
        let set = failed("timeout waiting for: [Deployment/shop/other status: 'InProgress']");
        assert!(set.has_failed_health_check());
        assert!(!failed("Deployment/shop/other dry-run failed").has_failed_health_check());
        assert_eq!(set.timeout, Duration::from_secs(1200));
        assert_eq!(Vec::from_iter(set.depends_on.iter().map(|key| key.name.as_str())), ["works"]);
    }
}
