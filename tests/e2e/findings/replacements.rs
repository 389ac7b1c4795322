//! The fixes that delete something so that it is made again, with the real workload controllers and garbage collector.

use super::*;

fn workload(kind: &str, tag: &str, setting: Value) -> Chart {
    let labels = json!({"app": "$NAME"});
    let pod = json!({"containers": [{"name": "app", "image": format!("example.com/app:{tag}")}]});
    let mut spec =
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    json_patch::merge(&mut spec, &setting);
    let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    Chart::empty().object(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "$NAME"}, "spec": spec}))
}

fn finding(ns: &Namespace, code: &str) -> Option<Value> {
    items(&ns.run("doctor -o json").json()["findings"]).iter().find(|finding| finding["code"] == code).cloned()
}

#[test]
#[ignore = "needs a control plane"]
fn a_job_whose_template_changed_is_deleted_so_that_the_upgrade_works() {
    let ns = Namespace::live("job");
    let job =
        |tag: &str| workload("Job", tag, json!({"selector": null, "template": {"spec": {"restartPolicy": "Never"}}}));
    ns.deploy(Helm::V3, "web", &job("1"), json!({}));
    wait_until("the Job to complete", || ns.get("Job", "web")["status"]["completionTime"].is_string());
    ns.try_deploy(Helm::V3, "web", &job("2"), json!({}), "").exits(1);

    ns.run("doctor").says("image example.com/app:1 → example.com/app:2");
    // An admission webhook answers so.
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_all(Fault::Status(400), |call| call.method == "POST" && call.path().ends_with("/jobs"));
    let denied = ns.hrtop.through(&proxy).run(&format!("fix web release-failed --yes -n {}", ns.name));
    denied.exits(2).says("would reject the new one");
    assert!(ns.has("Job", "web"));

    let fixed = ns.run("fix web release-failed --yes").ok().says("run helm upgrade afterwards");
    assert!(!fixed.text().contains("is not known whether"));
    assert!(!ns.has("Job", "web"));
    ns.deploy(Helm::V3, "web", &job("2"), json!({}));
}

#[test]
#[ignore = "needs a control plane"]
fn a_stateful_set_is_deleted_without_its_pods_and_only_if_flux_will_make_it_again() {
    let ns = Namespace::live("set");
    let set = |policy: &str| workload("StatefulSet", "1", json!({"podManagementPolicy": policy}));
    ns.deploy(Helm::V3, "web", &set("OrderedReady"), json!({}));
    ns.await_rollout("StatefulSet", "web");
    let pod = ns.get("Pod", "web-0")["metadata"]["uid"].clone();
    ns.try_deploy(Helm::V3, "web", &set("Parallel"), json!({}), "").exits(1);
    ns.run("doctor").says("podManagementPolicy OrderedReady → Parallel").says("Revert the change");

    ns.helmrelease(Engine::New, "web", json!({}));
    let failed = old_condition(
        "Ready",
        "False",
        "UpgradeFailed",
        ns.record("web", 2).body["info"]["description"].as_str().unwrap(),
    );
    let history = json!([{
        "name": "web", "namespace": ns.name, "version": 2, "status": "failed", "chartName": "app", "chartVersion": "1.0.0",
        "digest": "sha256:0", "configDigest": "sha256:0", "firstDeployed": minutes_ago(1), "lastDeployed": minutes_ago(1),
    }]);
    ns.set_status("HelmRelease", "web", json!({"observedGeneration": 1, "conditions": [failed], "history": history}));
    // No controller answers the reset that ends the plan.
    ns.run("fix web release-failed --yes --timeout 20s")
        .exits(2)
        .says("leave its pods")
        .says("no controller has answered");
    assert!(!ns.has("StatefulSet", "web"));
    ns.assert_survive(&["Pod/web-0"]);

    ns.deploy(Helm::V3, "web", &set("Parallel"), json!({}));
    ns.await_rollout("StatefulSet", "web");
    assert_eq!(ns.get("Pod", "web-0")["metadata"]["uid"], pod);
}

#[test]
#[ignore = "needs a control plane"]
fn the_pod_that_keeps_a_stateful_set_on_a_bad_template_is_deleted() {
    let ns = Namespace::live("ordinal");
    ns.deploy(Helm::V3, "web", &workload("StatefulSet", "crash", json!({})), json!({}));
    let down = wait_for("the outage to count", || finding(&ns, "service-down"));
    assert!(down["command"].is_null(), "{down}");

    ns.deploy(Helm::V3, "web", &workload("StatefulSet", "2", json!({})), json!({}));
    wait_until("the fix to be offered", || finding(&ns, "service-down").is_some_and(|it| it["command"].is_string()));
    ns.run("fix web service-down --yes").ok().says("Pod/web-0");
    ns.await_rollout("StatefulSet", "web");
    assert_eq!(ns.get("Pod", "web-0")["spec"]["containers"][0]["image"], "example.com/app:2");
}
