//! A Flux Kustomization: what applies a folder of Git to the cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::condition::{Condition, ConditionType};
use super::drift::DriftRules;
use super::key::{ApplierKey, ApplierKind};
use super::schema::{IgnoreRule, Metadata, Reference};
use super::source::SourceKey;
use crate::cluster::{Address, Resource};
use crate::helm::{DEFAULT_TIMEOUT, Object};
use crate::json::{FieldPath, Json, plain};
use crate::k8s::managed_fields::{FieldOwner, owner_of};
use crate::k8s::{lenient, non_empty, optional_duration};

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
    /// Its spec has changed since it last applied anything, as when its parent gives it other variables.
    has_new_spec: bool,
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
    depends_on: Vec<Reference>,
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
            depends_on: spec.depends_on.iter().filter_map(|reference| dependency(&key, reference)).collect(),
            source: SourceKey::resolve(&spec.source_ref, object.namespace()),
            variable_sources: object.items("spec.postBuild.substituteFrom").iter().map(variable_source).collect(),
            ignore: DriftRules::new(spec.ignore),
            is_suspended: spec.suspend || object.is_marked("fluxcd.controlplane.io/reconcile", "disabled"),
            suspended_by: owner_of(object, &FieldPath::of_keys(["spec", "suspend"])),
            timeout: spec.timeout.or(spec.interval).unwrap_or(DEFAULT_TIMEOUT),
            revision_in_cluster: in_cluster.clone(),
            ready: ready.cloned(),
            is_checking_health,
            has_new_spec: !is_attempt_applied
                && succeeded_at.is_some()
                && succeeded_at < object.int("metadata.generation"),
            applied_revision: status.last_applied_revision,
            attempted_revision: status.last_attempted_revision,
            key,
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
        self.failure().is_some_and(|ready| matches!(ready.reason.as_str(), "HealthCheckFailed" | "HealthCheckCanceled"))
    }
}

/// A Kustomization depends on its own kind. A ResourceSet names a kind, which may be one that we do not follow.
fn dependency(dependant: &ApplierKey, reference: &Reference) -> Option<ApplierKey> {
    let kind = non_empty(&reference.kind).unwrap_or("Kustomization").parse().ok()?;
    let namespace = non_empty(&reference.namespace).unwrap_or(&dependant.namespace);
    Some(ApplierKey { kind, namespace: namespace.into(), name: reference.name.clone() })
}
