//! `hrtop doctor` and `hrtop fix`, on releases that the real Helm made.

mod faults;
mod fixes;
mod held_rollouts;
mod look_alikes;
mod objects;
mod replacements;

use crate::support::*;

/// Each finding in the namespace as `name code/cause severity`, sorted.
#[track_caller]
fn findings(ns: &Namespace) -> Vec<String> {
    let output = ns.run("doctor --live -o json");
    let line = |finding: &Value| {
        assert!(!items(&finding["evidence"]).is_empty() && !text(&finding["fix"]).is_empty(), "{finding}");
        let code = format!("{}/{}", text(&finding["code"]), text(&finding["cause"]));
        format!("{} {} {}", text(&finding["name"]), code.trim_end_matches('/'), text(&finding["severity"]))
    };
    let mut lines: Vec<String> = items(&output.json()["findings"]).iter().map(line).collect();
    output.exits(lines.iter().any(|line| !line.ends_with("info")).into());
    lines.sort();
    lines
}

const NONE: [&str; 0] = [];

/// A workload of any kind that mounts a ConfigMap holding `.Values.mode`, with no checksum.
fn unrolled_chart(kind: &str, container: &str) -> Chart {
    let (labels, metadata) = (json!({"app": "$NAME"}), json!({"name": "$NAME"}));
    let volume = json!({"name": "config", "projected": {"sources": [{"configMap": {"name": "$NAME"}}]}});
    let pod = json!({"containers": [{"name": container, "image": "example.com/app:1"}], "volumes": [volume]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    Chart::empty()
        .object(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mode": "{{ .Values.mode }}"}}))
        .object(json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}))
}

/// A condition that has stood for half an hour.
fn old_condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    let mut old = condition(kind, status, reason, message);
    old["lastTransitionTime"] = json!(minutes_ago(30));
    old
}

fn not_ready(ns: &Namespace, kind: &str, name: &str, reason: &str, message: &str) {
    ns.set_status(kind, name, json!({"conditions": [old_condition("Ready", "False", reason, message)]}));
}

fn add_pod(ns: &Namespace, app: &str, status: Value) {
    let name = format!("{app}-0");
    let spec = json!({"containers": [{"name": "app", "image": "example.com/app:1"}]});
    ns.apply("tests", json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}));
    ns.apply(
        "tests",
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": app}}, "spec": spec}),
    );
    ns.set_status("Pod", &name, status);
}
