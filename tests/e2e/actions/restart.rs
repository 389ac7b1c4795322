//! Restarting a release's workloads.

use super::*;

pub(super) fn is_restarted(ns: &Namespace, kind: &str, name: &str) -> bool {
    ns.get(kind, name)["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string()
}

fn with_three_workloads() -> Namespace {
    let ns = Namespace::new("restart");
    let chart = Chart::app().object(workload("StatefulSet", "db", one_container())).object(workload(
        "DaemonSet",
        "agent",
        one_container(),
    ));
    ns.deploy(Helm::V3, "web", &chart, json!({}));
    ns
}

#[test]
#[ignore = "needs a control plane"]
fn every_workload_is_restarted_by_default_and_no_revision_is_added() {
    let ns = with_three_workloads();
    let report = act(&ns, "restart web");
    assert_eq!(report.objects("restart"), ["DaemonSet/agent", "Deployment/web", "StatefulSet/db"]);
    report.warns("StatefulSet/db stops its pods");
    assert_eq!(ns.hrtop.changes(), ["patch daemonsets/agent", "patch deployments/web", "patch statefulsets/db"]);
    let journal = std::fs::read_to_string(ns.hrtop.state_dir().join("journal.jsonl")).unwrap();
    assert!(journal.contains(r#""action":"restart""#), "{journal}");
}

#[test]
#[ignore = "needs a control plane"]
fn only_the_named_workloads_are_restarted() {
    let ns = with_three_workloads();
    act(&ns, "restart web sts/db DaemonSet.apps/agent");
    assert!(is_restarted(&ns, "StatefulSet", "db") && is_restarted(&ns, "DaemonSet", "agent"));
    assert!(!is_restarted(&ns, "Deployment", "web"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_workload_that_would_not_restart_is_refused_by_name_and_skipped_among_all() {
    let ns = with_three_workloads();
    ns.apply("someone", workload("Deployment", "other", one_container()));
    ns.edit("Deployment", "web", json!({"spec": {"paused": true}}));
    ns.edit("DaemonSet", "agent", json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "agents"}}}));
    refuses(&ns, "restart web deploy/web", "paused");
    refuses(&ns, "restart web deploy/other", "not a workload of");
    refuses(&ns, "restart web svc/web", "deployment/NAME");

    let report = act(&ns, "restart web");
    report.explains("keep", "Deployment/web", "paused");
    report.explains("keep", "DaemonSet/agent", "agents owns it");
    assert_eq!(ns.hrtop.changes(), ["patch statefulsets/db"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_restart_is_refused_whole_when_one_right_is_missing() {
    let ns = with_three_workloads();
    let person = Hrtop::restricted(&ns.plane);
    person.grant(&ns.name, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]));
    person.grant(
        &ns.name,
        json!([{"apiGroups": ["apps"], "resources": ["daemonsets", "deployments"], "verbs": ["patch"]}]),
    );
    refuses_for(&person, &ns, "restart web", "patch StatefulSet/db");
}

#[test]
#[ignore = "needs a control plane"]
fn the_pods_are_really_replaced() {
    let ns = Namespace::live("restart");
    ns.deploy(Helm::V4, "web", &Chart::app(), json!({"replicas": 1}));
    ns.await_rollout("Deployment", "web");
    let old = ns.list("Pod").remove(0);
    act(&ns, "restart web");
    ns.await_gone("Pod", text(&old["metadata"]["name"]));
    ns.await_rollout("Deployment", "web");
}
