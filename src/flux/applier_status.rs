//! A Kustomization or a ResourceSet, cut down to whether changes get through it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::condition::{Condition, ConditionType};
use super::key::{ApplierKey, ApplierKind};
use super::kustomization::Kustomization;
use super::schema::{Metadata, Reference};
use super::source::SourceKey;
use crate::json::{FieldPath, Json, plain};
use crate::k8s::managed_fields::{FieldOwner, owner_of};
use crate::k8s::{lenient, non_empty, optional_duration};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApplierStatus {
    pub key: ApplierKey,
    pub labels: BTreeMap<String, String>,
    /// What applies this one in turn.
    pub parent: Option<ApplierKey>,
    pub depends_on: Vec<ApplierKey>,
    /// A ResourceSet has none.
    pub source: Option<SourceKey>,
    pub is_suspended: bool,
    pub suspended_by: Option<FieldOwner>,
    pub timeout: Duration,
    /// The newest revision of the source whose objects are in the cluster, whether they are healthy or not.
    pub applied_revision: String,
    pub ready: Option<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredApplier {
    metadata: Metadata,
    spec: ApplierSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApplierSpec {
    depends_on: Vec<Reference>,
    #[serde(deserialize_with = "optional_duration")]
    timeout: Option<Duration>,
    #[serde(deserialize_with = "optional_duration")]
    interval: Option<Duration>,
}

impl ApplierStatus {
    pub fn new(kind: ApplierKind, object: &Value) -> Self {
        let key = ApplierKey { kind, namespace: object.namespace().into(), name: object.name().into() };
        let StoredApplier { metadata, spec } = lenient(object);
        // A ResourceSet's status has the same fields.
        let applier = Kustomization::new(object);
        let is_attempt_applied = applier.has_applied(&applier.attempted_revision);
        Self {
            labels: metadata.labels.into_iter().map(|(name, value)| (name, plain(&value))).collect(),
            // The Kustomization that Flux is bootstrapped with applies itself.
            parent: ApplierKey::of(object).filter(|parent| *parent != key),
            depends_on: spec.depends_on.iter().filter_map(|reference| dependency(&key, reference)).collect(),
            is_suspended: applier.is_suspended || object.is_marked("fluxcd.controlplane.io/reconcile", "disabled"),
            suspended_by: owner_of(object, &FieldPath::of_keys(["spec", "suspend"])),
            timeout: spec.timeout.or(spec.interval).unwrap_or(DEFAULT_TIMEOUT),
            ready: applier.condition(ConditionType::Ready).cloned(),
            applied_revision: if is_attempt_applied { applier.attempted_revision } else { applier.applied_revision },
            source: applier.source,
            key,
        }
    }

    /// While a retry runs, the status says only that it runs. The failure before it stands until there is a result.
    pub fn following(&self, earlier: &Self) -> Self {
        let is_retrying = self.ready.as_ref().is_some_and(Condition::is_unknown)
            && earlier.failure().is_some()
            && self.applied_revision == earlier.applied_revision;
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
    let kind = match reference.kind.as_str() {
        "" | "Kustomization" => ApplierKind::Kustomization,
        "ResourceSet" => ApplierKind::ResourceSet,
        "HelmRelease" => ApplierKind::HelmRelease,
        _ => return None,
    };
    let namespace = non_empty(&reference.namespace).unwrap_or(&dependant.namespace);
    Some(ApplierKey { kind, namespace: namespace.into(), name: reference.name.clone() })
}
