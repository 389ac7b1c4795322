//! A Flux Kustomization: what applies a folder of Git to the cluster.

use serde::Deserialize;
use serde_json::Value;

use super::condition::{Condition, ConditionType};
use super::drift::DriftRules;
use super::schema::{IgnoreRule, Reference};
use super::source::SourceKey;
use crate::cluster::{Address, Resource};
use crate::json::Json;
use crate::k8s::lenient;

pub struct Kustomization {
    pub is_suspended: bool,
    pub source: Option<SourceKey>,
    /// The fields that it does not enforce.
    pub ignore: DriftRules,
    pub applied_revision: String,
    pub attempted_revision: String,
    pub conditions: Vec<Condition>,
}

/// An entry of `substituteFrom`.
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
    spec: KustomizationSpec,
    status: KustomizationStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct KustomizationSpec {
    suspend: bool,
    source_ref: Reference,
    ignore: Vec<IgnoreRule>,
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
        let StoredKustomization { spec, status } = lenient(object);
        Self {
            is_suspended: spec.suspend,
            source: SourceKey::resolve(&spec.source_ref, object.namespace()),
            ignore: DriftRules::new(spec.ignore),
            applied_revision: status.last_applied_revision,
            attempted_revision: status.last_attempted_revision,
            conditions: status.conditions,
        }
    }

    pub fn variable_sources(object: &Value) -> Vec<VariableSource> {
        let source = |entry: &Value| {
            let resource = if entry.kind() == "Secret" { Resource::SECRET } else { Resource::CONFIG_MAP };
            let address = resource.at(object.namespace(), entry.text("name"));
            VariableSource { address, is_optional: entry.flag("optional") }
        };
        object.items("spec.postBuild.substituteFrom").iter().map(source).collect()
    }

    pub fn condition(&self, kind: impl AsRef<str>) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind.as_ref())
    }

    /// A check that a new commit has cancelled leaves its condition behind, even if that commit then fails.
    pub fn is_checking_health(&self) -> bool {
        self.condition(ConditionType::Healthy).is_some_and(Condition::is_unknown)
            && !self.condition(ConditionType::Ready).is_some_and(Condition::is_false)
    }

    /// Whether the objects of this revision are in the cluster, whatever their health checks say.
    pub fn has_applied(&self, revision: &str) -> bool {
        let is_unhealthy =
            self.condition(ConditionType::Ready).is_some_and(|ready| ready.reason == "HealthCheckFailed");
        self.attempted_revision == revision
            && (self.applied_revision == revision || self.is_checking_health() || is_unhealthy)
    }
}
