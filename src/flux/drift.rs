//! The differences that a HelmRelease or a Kustomization says are not drift.

use serde_json::Value;

use super::schema::{IgnoreRule, Stored, TargetSelector};
use crate::cluster::Selector;
use crate::helm::Object;
use crate::json::Json;
use crate::k8s::lenient;
use crate::text::matches_whole;

const DRIFT_DETECTION: &str = "helm.toolkit.fluxcd.io/driftDetection";

#[derive(Clone, Default)]
pub struct DriftRules(Vec<IgnoreRule>);

impl DriftRules {
    pub fn of(helm_release: &Value) -> Self {
        let stored: Stored = lenient(helm_release);
        Self(stored.spec.drift_detection.ignore)
    }

    pub(super) fn new(rules: Vec<IgnoreRule>) -> Self {
        Self(rules)
    }

    /// The JSON Pointers to leave out of the comparison. An empty one means the whole object.
    pub fn ignored(&self, object: &Object, live: Option<&Value>) -> Vec<String> {
        let opts_out = |body: &Value| body.is_marked(DRIFT_DETECTION, "disabled");
        if opts_out(&object.body) || live.is_some_and(opts_out) {
            return vec![String::new()];
        }
        self.pointers_for(object)
    }

    /// The JSON Pointers of the rules that target this object.
    pub fn pointers_for(&self, object: &Object) -> Vec<String> {
        self.0.iter().filter(|rule| selects(&rule.target, object)).flat_map(|rule| rule.paths.clone()).collect()
    }
}

pub(super) fn selects(target: &TargetSelector, object: &Object) -> bool {
    let Ok(labels) = target.label_selector.parse::<Selector>() else { return false };
    let Ok(annotations) = target.annotation_selector.parse::<Selector>() else { return false };
    let version = object.api_version().rsplit('/').next().unwrap_or_default();
    matches_whole(&target.group, &object.id.group)
        && matches_whole(&target.version, version)
        && matches_whole(&target.kind, &object.id.kind)
        && matches_whole(&target.name, &object.id.name)
        && matches_whole(&target.namespace, &object.id.namespace)
        && labels.matches(|key| object.body.label(key))
        && annotations.matches(|key| object.body.annotation(key))
}
