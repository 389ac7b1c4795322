//! Healthy states that resemble a fault. A false alarm costs more than a miss.

use super::*;

#[test]
#[ignore = "needs a control plane"]
fn frequent_revisions_with_real_changes_are_not_a_loop() {
    let ns = Namespace::new("busy");
    for n in 0..4 {
        ns.deploy(Helm::V3, "pipeline", &Chart::app(), json!({"image": {"tag": format!("build-{n}")}}));
        let edited = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "draft"}, "data": {"n": n.to_string()}});
        ns.deploy(Helm::V3, "draft", &Chart::empty().object(edited), json!({}));
        ns.deploy(Helm::V3, "ended", &Chart::empty(), json!({}));
    }
    ns.retime("ended", 1, 600);
    assert_eq!(findings(&ns), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn releases_in_flight_uninstalled_or_recovered_are_fine() {
    let ns = Namespace::new("fine");
    for name in ["flying", "kept", "recovered"] {
        ns.deploy(Helm::V3, name, &Chart::app(), json!({}));
    }
    ns.deploy(Helm::V3, "flying", &Chart::app(), json!({"replicas": 5}));
    ns.restate("flying", 1, "deployed", 60);
    ns.restate("flying", 2, "pending-upgrade", 2);
    ns.helm(Helm::V3, "uninstall kept --keep-history").ok();
    ns.deploy_failing(Helm::V3, "recovered", &Chart::app(), json!({"logLevel": "bad"}));
    ns.helm(Helm::V3, "rollback recovered 1").ok();
    assert_eq!(findings(&ns), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn config_that_reloads_was_taken_back_or_has_newer_pods_needs_no_restart() {
    let ns = Namespace::new("rolled");
    for (name, container) in [("reloading", "config-reloader"), ("reverted", "app"), ("replaced", "app")] {
        for mode in ["old", "new"] {
            ns.deploy(Helm::V3, name, &unrolled_chart("StatefulSet", container), json!({"mode": mode}));
        }
    }
    ns.helm(Helm::V3, "rollback reverted 1").ok();
    ns.retime("replaced", 600, 60);
    add_pod(&ns, "replaced", json!({"phase": "Running"}));
    assert_eq!(findings(&ns), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn remote_waiting_and_elsewhere_stored_helm_releases_are_fine() {
    let (ns, target) = (Namespace::new("flux"), Namespace::new("target"));
    let values = json!({"empty": {}, "unset": null, "list": [], "dotted.key": {"a/b": 1.5}, "big": 12345678901_i64});
    ns.deploy(Helm::V4, "odd", &Chart::app().made_by_flux(&ns.name, "odd"), values.clone());
    let hr = ns.helmrelease(Engine::New, "odd", json!({}));
    let mut spec = hr["spec"].clone();
    spec["values"] = values;
    let object =
        json!({"apiVersion": hr["apiVersion"], "kind": "HelmRelease", "metadata": {"name": "odd"}, "spec": spec});
    ns.apply("kustomize-controller", object);

    ns.helmrelease(Engine::New, "remote", json!({"releaseName": "odd", "kubeConfig": {"secretRef": {"name": "far"}}}));
    ns.helmrelease(Engine::New, "waiting", json!({"dependsOn": [{"name": "odd"}]}));
    ns.set_status(
        "HelmRelease",
        "waiting",
        json!({"conditions": [condition("Ready", "False", "DependencyNotReady", "not yet")]}),
    );

    target.deploy(Helm::V3, "moved", &Chart::app().made_by_flux(&ns.name, "moved"), json!({}));
    target.move_records("moved", &ns);
    ns.helmrelease(Engine::New, "moved", json!({"releaseName": "moved", "targetNamespace": target.name}));
    assert_eq!(findings(&ns), NONE);
    assert_eq!(findings(&target), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn what_an_autoscaler_or_a_webhook_sets_is_only_a_note() {
    let ns = Namespace::new("scaled");
    for name in ["rewritten", "scaled"] {
        ns.deploy(Helm::V3, name, &Chart::app(), json!({}));
    }
    let scale = format!("{}/scale?fieldManager=kube-controller-manager", ns.path("Deployment", "scaled"));
    ns.plane.patch(&scale, &json!({"spec": {"replicas": 7}}));
    // The manifest says one thing and the object that Helm created another, as after a mutating webhook.
    ns.rewrite("rewritten", 1, |body| body["manifest"] = json!(text(&body["manifest"]).replace("example.com/", "")));
    assert_eq!(findings(&ns), ["rewritten drift/rewritten info", "scaled drift/autoscaled info"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_chart_that_stamps_its_revision_is_not_unstable() {
    let ns = Namespace::new("stamped");
    let stamp = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"revision": "{{ .Release.Revision }}"}});
    for _ in 0..2 {
        ns.deploy(Helm::V3, "web", &Chart::empty().object(stamp.clone()), json!({}));
    }
    assert_eq!(findings(&ns), NONE);
}
