//! What objects that run pods have in common.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::json::{Json, walk};

/// The annotation that `kubectl rollout restart` puts on a pod template.
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// Kinds that replace their pods when the template changes.
pub fn rolls_pods(kind: &str) -> bool {
    matches!(kind, "Deployment" | "StatefulSet" | "DaemonSet" | "Rollout" | "DeploymentConfig")
}

/// Null for an object that has none.
pub fn pod_template(object: &Value) -> &Value {
    let template = match object.kind() {
        "Pod" => object,
        "CronJob" => object.at("spec.jobTemplate.spec.template"),
        _ => object.at("spec.template"),
    };
    if template.at("spec.containers").is_array() { template } else { &Value::Null }
}

pub fn restarts_pods(before: &Value, after: &Value) -> bool {
    rolls_pods(after.kind())
        && !pod_template(before).is_null()
        && !crate::json::same(pod_template(before), pod_template(after))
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
        if node.is_object() {
            found.extend(REFERENCES.iter().filter_map(|(kind, path)| Some((*kind, node.some_text(path)?))));
        }
    });
    found
}

pub fn can_be_unready(group: &str, kind: &str) -> bool {
    matches!(kind, "Deployment" | "StatefulSet" | "DaemonSet" | "Pod" | "PersistentVolumeClaim")
        || !super::group::is_built_in(group)
}

/// What is keeping a custom resource from being ready, by the conventions that Helm 4 and Flux wait on.
pub fn unready_custom(live: &Value) -> Option<String> {
    if let Some(observed) = live.int("status.observedGeneration")
        && Some(observed) < live.int("metadata.generation")
    {
        return Some("its controller has not seen the change yet".into());
    }
    for (kind, bad_status) in [("Stalled", "True"), ("Reconciling", "True"), ("Ready", "False"), ("Ready", "Unknown")] {
        let condition = live.condition(kind);
        if condition.text("status") == bad_status {
            return Some(format!("{kind} is {bad_status}: {}", condition.text("message")));
        }
    }
    None
}

/// What is keeping a live object from being ready, by the tests that `helm --wait` makes. `None` when nothing is.
pub fn unready(live: &Value) -> Option<String> {
    let count = |path: &str| live.int(path).unwrap_or_default();
    let is_true = |condition: &str| live.condition(condition).text("status") == "True";
    let (ready, updated, wanted) = match live.kind() {
        "Deployment" | "StatefulSet" => {
            (count("status.readyReplicas"), count("status.updatedReplicas"), live.int("spec.replicas").unwrap_or(1))
        }
        "DaemonSet" => (
            count("status.numberReady"),
            count("status.updatedNumberScheduled"),
            count("status.desiredNumberScheduled"),
        ),
        "Job" if is_true("Failed") => return Some(format!("failed: {}", live.condition("Failed").text("message"))),
        "Pod" if !is_true("Ready") && live.text("status.phase") != "Succeeded" => return Some("not ready".into()),
        "PersistentVolumeClaim" if live.text("status.phase") != "Bound" => return Some("not bound".into()),
        _ => return None,
    };
    let is_rolled_by_hand = live.text("spec.updateStrategy.type") == "OnDelete";
    let held_back = count("spec.updateStrategy.rollingUpdate.partition");
    if ready < wanted {
        Some(format!("{ready} of {wanted} pods ready"))
    } else if count("status.observedGeneration") < count("metadata.generation") {
        Some("its controller has not seen the change yet".into())
    } else if updated < wanted - held_back && !is_rolled_by_hand {
        Some(format!("{updated} of {wanted} pods updated"))
    } else {
        let old = count("status.replicas") - updated;
        (live.kind() == "Deployment" && old > 0).then(|| format!("{old} old pods still running"))
    }
}

/// Ready and wanted pods.
pub fn replicas(live: &Value) -> Option<(i64, i64)> {
    match live.kind() {
        "DaemonSet" => {
            Some((live.int("status.numberReady").unwrap_or(0), live.int("status.desiredNumberScheduled").unwrap_or(0)))
        }
        kind if rolls_pods(kind) => {
            Some((live.int("status.readyReplicas").unwrap_or(0), live.int("spec.replicas").unwrap_or(1)))
        }
        _ => None,
    }
}
