//! A Flux Kustomization: what applies a folder of Git to the cluster.

use serde_json::Value;

use super::drift::DriftRules;
use super::source::SourceKey;
use super::status::Condition;
use crate::json::Json;

pub struct Kustomization {
    pub is_suspended: bool,
    pub source: Option<SourceKey>,
    /// The fields that it does not enforce.
    pub ignore: DriftRules,
    pub applied_revision: String,
    pub attempted_revision: String,
    pub conditions: Vec<Condition>,
}

impl Kustomization {
    pub const GROUP: &str = "kustomize.toolkit.fluxcd.io";

    pub fn new(object: &Value) -> Self {
        Self {
            is_suspended: object.flag("spec.suspend"),
            source: SourceKey::referenced(object.at("spec.sourceRef"), object.namespace()),
            ignore: DriftRules::new(object.items("spec.ignore")),
            applied_revision: object.text("status.lastAppliedRevision").into(),
            attempted_revision: object.text("status.lastAttemptedRevision").into(),
            conditions: Condition::all(object),
        }
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Whether the objects of this revision are in the cluster, whatever their health checks say.
    pub fn has_applied(&self, revision: &str) -> bool {
        let is_checking_health = self.condition("Healthy").is_some_and(|healthy| healthy.status == "Unknown");
        let is_unhealthy = self.condition("Ready").is_some_and(|ready| ready.reason == "HealthCheckFailed");
        self.attempted_revision == revision && (self.applied_revision == revision || is_checking_health || is_unhealthy)
    }
}
