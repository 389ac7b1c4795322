//! What objects that run pods have in common. These may come from any manifest, so they are read untyped.

use std::collections::BTreeSet;

use serde_json::Value;

pub use super::readiness::{PodCounts, can_be_unready, replicas, unready, unready_custom};
use crate::json::{Json, same, walk};

/// The annotation that `kubectl rollout restart` puts on a pod template.
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// Whether this kind replaces its pods when its template changes.
pub fn rolls_pods(kind: &str) -> bool {
    matches!(kind, "Deployment" | "StatefulSet" | "DaemonSet" | "Rollout" | "DeploymentConfig")
}

/// Returns null for an object that has no pod template.
pub fn pod_template(object: &Value) -> &Value {
    let template = match object.kind() {
        "Pod" => object,
        "CronJob" => object.at("spec.jobTemplate.spec.template"),
        _ => object.at("spec.template"),
    };
    if template.at("spec.containers").is_array() { template } else { &Value::Null }
}

pub fn restarts_pods(before: &Value, after: &Value) -> bool {
    rolls_pods(after.kind()) && !pod_template(before).is_null() && !same(pod_template(before), pod_template(after))
}

pub fn images(object: &Value) -> impl Iterator<Item = &str> {
    let template = pod_template(object);
    template
        .items("spec.containers")
        .iter()
        .chain(template.items("spec.initContainers"))
        .filter_map(|container| container.some_text("image"))
}

/// The ConfigMaps and Secrets that its pods read, by kind and name.
pub fn configs(object: &Value) -> BTreeSet<(&'static str, &str)> {
    const REFERENCES: [(&str, &str); 7] = [
        ("ConfigMap", "configMap.name"),
        ("ConfigMap", "configMapRef.name"),
        ("ConfigMap", "configMapKeyRef.name"),
        ("Secret", "secret.secretName"),
        ("Secret", "secret.name"),
        ("Secret", "secretRef.name"),
        ("Secret", "secretKeyRef.name"),
    ];
    let mut found = BTreeSet::new();
    walk(pod_template(object).at("spec"), &mut |node| {
        if !node.is_object() {
            return;
        }
        for (kind, path) in REFERENCES {
            if let Some(name) = node.some_text(path) {
                found.insert((kind, name));
            }
        }
    });
    found
}
