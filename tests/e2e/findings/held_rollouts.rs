//! Upgrades that Helm calls successful, while the real controllers leave the old pods running.

use super::*;

/// A workload of two pods, with `setting` merged into its spec.
fn chart(kind: &str, tag: &str, setting: &Value) -> Chart {
    let labels = json!({"app": "$NAME"});
    let pod = json!({"containers": [{"name": "app", "image": format!("example.com/app:{tag}")}]});
    let mut spec = json!({
        "replicas": 2,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    });
    json_patch::merge(&mut spec, setting);
    Chart::empty().object(json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "$NAME"}, "spec": spec}))
}

/// The strategy is there from the start, because Helm cannot switch to `OnDelete`.
fn upgrade_with(ns: &Namespace, kind: &str, name: &str, setting: Value) {
    ns.deploy(Helm::V3, name, &chart(kind, "1", &json!({"updateStrategy": setting["updateStrategy"]})), json!({}));
    ns.await_rollout(kind, name);
    ns.deploy(Helm::V3, name, &chart(kind, "2", &setting), json!({}));
}

#[test]
#[ignore = "needs a control plane"]
fn old_pods_that_a_setting_keeps_are_reported_until_they_are_replaced() {
    let ns = Namespace::live("held");
    upgrade_with(&ns, "Deployment", "web", json!({"paused": true}));
    upgrade_with(&ns, "StatefulSet", "db", json!({"updateStrategy": {"type": "OnDelete"}}));
    upgrade_with(&ns, "StatefulSet", "queue", json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}));
    let expected =
        ["db rollout-held/on-delete info", "queue rollout-held/partition info", "web rollout-held/paused warning"];
    wait_until("the three findings", || findings(&ns) == expected);
    ns.run("trace db").says("some pods still run the old version");

    ns.deploy(Helm::V3, "web", &chart("Deployment", "2", &json!({})), json!({}));
    ns.delete("Pod", "db-0");
    ns.delete("Pod", "db-1");
    ns.delete("Pod", "queue-0");
    wait_until("only the partition to be left", || findings(&ns) == ["queue rollout-held/partition info"]);
}
