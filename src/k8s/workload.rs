//! What objects that run pods have in common. These may come from any manifest, so they are read untyped.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::links::{Link, links};
use super::object_id::is_built_in;
use crate::cluster::group_of;
use crate::json::{Json, same};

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
    let is_rolling = rolls_pods(after.kind()) && !after.flag("spec.paused");
    is_rolling && !pod_template(before).is_null() && !same(pod_template(before), pod_template(after))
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
pub fn configs(object: &Value) -> BTreeSet<(String, String)> {
    let spec = pod_template(object).at("spec");
    // A Secret that only pulls images or mounts a volume is no configuration.
    let volumes: Vec<&Value> = spec.items("volumes").iter().filter(|volume| volume.at("csi").is_null()).collect();
    let read = json!({"containers": spec.at("containers"), "init": spec.at("initContainers"), "volumes": volumes});
    let found = links(&json!({"kind": "Pod", "spec": read}), "");
    let configs = found.iter().filter_map(Link::reference).filter(|to| matches!(&*to.kind, "ConfigMap" | "Secret"));
    configs.map(|to| (to.kind.clone(), to.name.clone())).collect()
}

/// The names of the Secrets that its pods read. An operator's pods read those that its custom resource names.
pub fn secrets_read(object: &Value) -> BTreeSet<String> {
    let of_pods = configs(object).into_iter().filter(|(kind, _)| kind == "Secret").map(|(_, name)| name);
    let is_custom = pod_template(object).is_null() && !is_built_in(group_of(object.text("apiVersion")));
    let found = if is_custom { links(object, "") } else { Vec::new() };
    // A reference that gives a namespace is left out, so masking does not learn of that Secret from here.
    let named = found.iter().filter_map(Link::reference).filter(|to| to.kind == "Secret" && to.namespace.is_empty());
    of_pods.chain(named.map(|to| to.name.clone())).collect()
}

/// Whether this is a Job or a Pod that has run to its end.
pub fn has_ended(live: &Value) -> bool {
    let has_condition = |kind: &str| live.condition(kind).text("status") == "True";
    match live.kind() {
        "Job" => has_condition("Complete") || has_condition("Failed"),
        "Pod" => matches!(live.text("status.phase"), "Succeeded" | "Failed"),
        _ => false,
    }
}

/// Whether this is a Job or a Pod that is seen to be at work.
pub fn is_running(live: &Value) -> bool {
    match live.kind() {
        "Job" => live.int("status.active").is_some_and(|pods| pods > 0) && !has_ended(live),
        "Pod" => live.text("status.phase") == "Running",
        _ => false,
    }
}

/// Whether a change to its template replaces all its pods, without anyone's help.
pub fn replaces_pods(object: &Value) -> bool {
    rolls_pods(object.kind())
        && !object.flag("spec.paused")
        && object.text("spec.updateStrategy.type") != "OnDelete"
        && object.int("spec.updateStrategy.rollingUpdate.partition").unwrap_or(0) == 0
}
