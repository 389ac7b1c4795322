//! Following a pod's log. A proxy stands in for the kubelet.

use std::sync::Mutex;

use serde_json::json;

use crate::support::*;

const PASSWORD: &str = "c4nary-streamed-7q";

#[test]
#[ignore = "needs a control plane"]
fn a_log_grows_without_a_key_masked_and_bounded_with_the_previous_run_one_key_away() {
    static LOG: Mutex<String> = Mutex::new(String::new());
    let write = |text: &str| LOG.lock().unwrap().push_str(text);
    let ns = Namespace::live("following");
    ns.deploy(Helm::V4, "web", &Chart::app(), json!({"replicas": 1, "password": PASSWORD}));
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_all(Fault::Growing(&LOG), |call| call.path().ends_with("/log") && call.uri.contains("follow=true"));
    proxy.fail_all(Fault::Text("the run before\n"), |call| call.uri.contains("previous=true"));
    let hrtop = ns.hrtop.through(&proxy);
    let terminal = hrtop.terminal(&format!("open web -n {}", ns.name), 100, 24);

    // The secret comes in two pieces.
    let (start, end) = PASSWORD.split_at(11);
    write(&format!("listening\nlogging in with {start}"));
    terminal.wait_for("pods 1/1").press("l").wait_for("listening").wait_for("following Pod/web-");
    write(&format!("{end} now\n\x1b[2Jstill text\n"));
    terminal.wait_for("logging in with ‹masked").wait_for("still text").wait_for("listening");
    assert!(!terminal.raw().contains(start));

    write(&String::from_iter((1..=20_000).map(|number| format!("request {number} served\n"))));
    terminal.wait_for("request 20000 served").press("g").wait_for_absence("request 20000 served");
    assert!(terminal.text().contains("request 1") && !terminal.text().contains("listening"));
    terminal.press("p").wait_for("the run before").press("p").wait_for("request 20000 served");
}

#[test]
#[ignore = "needs a control plane"]
fn the_version_and_the_log_are_the_apps_although_a_sidecar_comes_first() {
    let workload = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {
        selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [
        {name: proxy, image: 'example.com/envoy:1.30'}, {name: orders, image: 'example.com/orders:{{ .Values.tag }}'}]}}}}";
    let ns = Namespace::live("sidecar");
    ns.deploy(
        Helm::V4,
        "web",
        &Chart::empty().template("web.yaml", &format!("---\n{workload}")),
        json!({"tag": "4.7.1"}),
    );
    let terminal = ns.hrtop.terminal(&format!("-n {}", ns.name), 120, 24);
    terminal.wait_for("runs 4.7.1").wait_for("pods 1/1").press("l").wait_for("container orders");
}

#[test]
#[ignore = "needs a control plane"]
fn the_version_is_not_that_of_a_workload_without_pods() {
    let workload = |name: &str, replicas: u32, tag: &str| {
        format!(
            "---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {{replicas: {replicas},
            selector: {{matchLabels: {{app: {name}}} }}, template: {{metadata: {{labels: {{app: {name}}} }},
            spec: {{containers: [{{name: app, image: 'example.com/app:{tag}'}}]}} }} }} }}"
        )
    };
    let ns = Namespace::live("colours");
    let chart =
        Chart::empty().template("a.yaml", &workload("blue", 0, "2.0")).template("b.yaml", &workload("green", 1, "3.0"));
    ns.deploy(Helm::V4, "web", &chart, json!({}));
    ns.hrtop.terminal(&format!("-n {}", ns.name), 120, 24).wait_for("pods 1/1").wait_for("runs 3.0");
}
