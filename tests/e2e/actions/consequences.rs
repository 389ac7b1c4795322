//! What a plan says will follow, and the settings of Helm and Flux that it honours.

use super::hooks::{hook, note};
use super::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn managed(chart: impl Fn(Chart) -> Chart, spec: Value) -> Namespace {
    let ns = Namespace::new("consequences");
    good_then_bad(&ns, Helm::V3, &chart(flux_app(&ns)));
    ns.helmrelease(Engine::New, "web", spec);
    ns
}

fn reader_role(kind: &str, name: &str) -> Value {
    object(RBAC, kind, name, json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]}))
}

#[test]
#[ignore = "needs a control plane"]
fn wait_follows_a_real_rollout_and_says_what_holds_it_up() {
    let ns = Namespace::live("rollout");
    for tag in ["wait", "unpullable", "crash"] {
        ns.deploy(Helm::V3, "web", &Chart::app(), json!({"image": {"tag": tag}, "replicas": 1}));
    }
    ns.run("rollback web 2 --yes --wait --timeout 1s").exits(2).says("Deployment/web");
    let rollback = start(&ns.hrtop, &ns, "rollback web 1 --wait");
    wait_until("the Deployment to change", || live_tag(&ns) == "wait");
    let pod = ns.await_waiting_pod();
    assert_eq!(ns.record("web", 5).status(), "pending-rollback");
    ns.release_pod(&pod);
    rollback.wait().ok();
    assert_eq!(ns.get("Deployment", "web")["status"]["readyReplicas"], 1);
    assert_eq!(ns.record("web", 5).status(), "deployed");
}

#[test]
#[ignore = "needs a control plane"]
fn a_hook_whose_pod_crashes_fails_the_rollback_with_the_jobs_reason() {
    let ns = Namespace::live("rollout");
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "chore", "image": "chore:crash"}]});
    let job = object("batch/v1", "Job", "chore", json!({"spec": {"backoffLimit": 0, "template": {"spec": pod}}}));
    good_then_bad(&ns, Helm::V3, &Chart::app().object(hook(job, "pre-rollback", 0, "")));
    ns.run("rollback web 1 --yes").exits(2).says("BackoffLimitExceeded");
    assert_eq!(live_tag(&ns), "bad");
}

#[test]
#[ignore = "needs a control plane"]
fn wait_includes_a_custom_resource_that_is_not_ready() {
    let ns = Namespace::live("rollout");
    let widget = object("example.com/v1", "Widget", "web", json!({"spec": {"tag": "{{ .Values.image.tag }}"}}));
    good_then_bad(&ns, Helm::V3, &chart_of([widget]));
    let report = |status: &str| {
        ns.edit("Widget", "web", json!({"status": {"conditions": [condition("Ready", status, "Test", "warming up")]}}))
    };
    report("False");
    ns.run("rollback web 1 --yes --wait --timeout 1s").exits(2).says("warming up");
    report("True");
    act(&ns, "rollback web 1 --wait");
}

#[test]
#[ignore = "needs a control plane"]
fn the_helmreleases_rollback_settings_apply() {
    let settings = json!({"timeout": "1s", "disableHooks": true, "serverSideApply": "enabled"});
    let ns = managed(|chart| chart.object(hook(note("chore"), "pre-rollback", 0, "")), json!({"rollback": settings}));
    acknowledge_suspend(&ns);
    Report::of(start(&ns.hrtop, &ns, "rollback web 1 --wait").wait().exits(2).says("timed out after 1s"))
        .warns("disableHooks");
    assert!(!ns.has("ConfigMap", "chore"));
    assert_eq!(ns.record("web", 3).body["apply_method"], "ssa");
}

#[test]
#[ignore = "needs a control plane"]
fn a_test_that_outlasts_the_releases_timeout_is_still_waited_for() {
    let ns = managed(|chart| chart, json!({"timeout": "1m", "test": {"enable": true, "timeout": "1h"}}));
    let mut testing = condition("Reconciling", "True", "Progressing", "Running 'test' action");
    testing["lastTransitionTime"] = json!(minutes_ago(30));
    ns.set_status("HelmRelease", "web", json!({"conditions": [testing]}));
    ns.run("rollback web 1 --yes --timeout 1s").exits(2).says("still reconciling");
    assert_eq!(live_tag(&ns), "bad");
}

#[test]
#[ignore = "needs a control plane"]
fn the_default_target_passed_its_tests() {
    let ns = Namespace::live("tested");
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "t", "image": "t:{{ .Values.probe }}"}]});
    let base = config_map("base", json!({"probe": "{{ .Values.probe }}"}));
    let chart = chart_of([base, hook(object("v1", "Pod", "smoke", json!({"spec": pod})), "test", 0, "")]);
    for (probe, code) in [("fine", 0), ("crash", 1)] {
        ns.deploy(Helm::V3, "web", &chart, json!({"probe": probe}));
        ns.helm(Helm::V3, "test web").exits(code);
    }
    ns.deploy(Helm::V3, "web", &chart, json!({"probe": "untried"}));
    ns.run("rollback web --dry-run").ok().says("to revision 1");
    plan(&ns, "rollback web 2").warns("failed its tests");
}

#[test]
#[ignore = "needs a control plane"]
fn neither_a_replaced_install_nor_what_already_runs_is_a_default_target() {
    let ns = Namespace::new("target");
    good_then_bad(&ns, Helm::V3, &Chart::app());
    ns.helm(Helm::V3, "rollback web 1").ok();
    ns.run("rollback web --dry-run").exits(2).says("differs from this one");

    for tag in ["failed", "running"] {
        ns.deploy(Helm::V3, "api", &Chart::app(), tagged(tag));
    }
    ns.rewrite("api", 1, |body| body["info"]["description"] = json!("superseded by new release"));
    ns.run("rollback api --dry-run").exits(2).says("known to have worked");
}

#[test]
#[ignore = "needs a control plane"]
fn a_namespace_admin_can_roll_back_to_a_role_and_its_binding() {
    let ns = Namespace::live("tenant");
    let binding = |name: &str, kind: &str, role: &str, user: &str| {
        let fields = json!({"roleRef": {"kind": kind, "name": role}, "subjects": [{"kind": "User", "name": user}]});
        object(RBAC, "RoleBinding", name, fields)
    };
    let chart = chart_of([reader_role("Role", "reader"), binding("reader", "Role", "reader", "someone")]);
    ns.deploy(Helm::V3, "web", &chart, json!({}));
    ns.deploy(Helm::V3, "web", &Chart::empty(), json!({}));
    let admin = Hrtop::restricted(&ns.plane);
    ns.apply("tests", binding("admin", "ClusterRole", "admin", &admin.user));
    // This returns once the authorizer has seen a later binding.
    admin.grant(&ns.name, json!([{"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["get"]}]));
    start(&admin, &ns, "rollback web 1").wait().ok();
    assert!(ns.has("Role", "reader") && ns.has("RoleBinding", "reader"));
}

#[test]
#[ignore = "needs a control plane"]
fn the_plan_warns_when_it_goes_beyond_the_service_account_that_flux_uses() {
    let ns = Namespace::new("tenant");
    ns.deploy(Helm::V3, "web", &chart_of([reader_role("ClusterRole", &ns.name)]), json!({}));
    ns.deploy(Helm::V3, "web", &Chart::empty(), json!({}));
    ns.helmrelease(Engine::New, "web", json!({"serviceAccountName": "tenant"}));
    plan(&ns, "rollback web 1").warns(&format!("may not create ClusterRole/{}", ns.name));
    assert_eq!(ns.hrtop.changes(), [""; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn the_controllers_default_service_account_counts_where_the_helmrelease_names_none() {
    let ns = Namespace::new("default-account");
    ns.deploy(Helm::V3, "web", &chart_of([note("extra")]), json!({}));
    ns.deploy(Helm::V3, "web", &Chart::empty(), json!({}));
    ns.helmrelease(Engine::New, "web", json!({}));
    assert!(!plan(&ns, "rollback web 1").has_warning("service account"));
    let mut pod = one_container();
    pod["containers"][0]["args"] = json!(["--watch-all-namespaces=false", "--default-service-account=tenant"]);
    ns.apply("flux", workload("Deployment", "helm-controller", pod));
    let planned = plan(&ns, "rollback web 1");
    ns.delete("Deployment", "helm-controller");
    planned.warns(&format!("service account {}/tenant, which may not create ConfigMap/extra", ns.name));
}

#[test]
#[ignore = "needs a control plane"]
fn a_server_side_hook_is_applied_over_what_its_last_run_left() {
    let ns = Namespace::new("leftover");
    let setup = hook(config_map("setup", json!({"run": "new"})), "pre-rollback", 0, "hook-failed");
    good_then_bad(&ns, Helm::V4, &Chart::app().object(setup));
    let earlier = ns.apply("helm", config_map("setup", json!({"run": "old"})));
    act(&ns, "rollback web 1");
    let now = ns.get("ConfigMap", "setup");
    assert_eq!((&now["metadata"]["uid"], text(&now["data"]["run"])), (&earlier["metadata"]["uid"], "new"));
}

#[test]
#[ignore = "needs a control plane"]
fn the_plan_leads_with_a_scaling_by_hand_and_with_a_helmrelease_in_another_cluster() {
    let ns = Namespace::new("leads");
    good_then_bad(&ns, Helm::V3, &Chart::app());
    ns.edit("Deployment", "web", json!({"spec": {"replicas": 7}}));
    assert!(text(&plan(&ns, "rollback web 1").0["warnings"][0]).contains("scaled by hand to 7"));

    let spoke = Namespace::new("leads");
    good_then_bad(&spoke, Helm::V3, &Chart::app().made_by_flux("only-on-the-hub", "shop"));
    assert!(text(&plan(&spoke, "rollback web 1").0["warnings"][0]).contains("only-on-the-hub/shop"));
}

#[test]
#[ignore = "needs a control plane"]
fn an_object_that_names_another_legacy_helmrelease_is_not_ours() {
    let ns = Namespace::new("legacy");
    ns.deploy(Helm::V3, "web", &chart_of(["adopted", "first", "second"].map(note)).retired(&ns), json!({}));
    let unmarked = json!({"meta.helm.sh/release-name": null, "meta.helm.sh/release-namespace": null});
    for (name, helmrelease) in [("adopted", "api"), ("first", "web"), ("second", "web")] {
        ns.edit("ConfigMap", name, json!({"metadata": {"annotations": unmarked}}));
        ns.mark_antecedent("ConfigMap", name, helmrelease);
    }
    let report = act(&ns, "cleanup web");
    report.explains("keep", "ConfigMap/adopted", "legacy HelmRelease");
    assert_eq!(report.objects("delete"), ["ConfigMap/first", "ConfigMap/second"]);
    assert!(ns.has("ConfigMap", "adopted"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_hook_on_two_events_counts_twice_before_an_unlock() {
    let ns = Namespace::new("unlock");
    let pod = object("v1", "Pod", "chore", json!({"spec": one_container()}));
    let chart = chart_of([hook(pod, "pre-upgrade,post-upgrade", 0, "")]);
    for _ in 0..2 {
        ns.try_deploy(Helm::V3, "web", &chart, json!({}), "--no-hooks").ok();
    }
    ns.restate("web", 2, "pending-upgrade", 13);
    refuses(&ns, "unlock web", "running");
    ns.restate("web", 2, "pending-upgrade", 17);
    act(&ns, "unlock web");
}

#[test]
#[ignore = "needs a control plane"]
fn a_write_that_the_server_is_too_busy_for_is_tried_again() {
    let ns = managed(|chart| chart, json!({}));
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_nth(1, Fault::Status(429), Call::is_change);
    start(&ns.hrtop.through(&proxy), &ns, "suspend web").wait().ok();
    assert!(proxy.faults() == 1 && is_suspended(&ns));
}

#[test]
#[ignore = "needs a control plane"]
fn resume_names_the_chart_that_flux_will_deploy_or_says_that_it_is_unknown() {
    let ns = Namespace::new("next-chart");
    ns.deploy(Helm::V3, "web", &flux_app(&ns), json!({}));
    let fetched = |kind: &str, name: &str, spec: Value, revision: &str| {
        ns.apply("flux", object("source.toolkit.fluxcd.io/v1", kind, name, json!({"spec": spec})));
        let artifact = json!({
            "revision": revision,
            "digest": digest(revision),
            "path": "app.tgz",
            "url": "http://127.0.0.1/app.tgz",
            "lastUpdateTime": minutes_ago(0),
        });
        ns.set_status(kind, name, json!({"artifact": artifact}));
    };
    let ranged = json!({"spec": {"version": ">=1.0.0", "sourceRef": {"namespace": ns.name}}});
    ns.helmrelease(Engine::New, "web", json!({"suspend": true, "chart": ranged}));
    plan(&ns, "resume web").warns("unknown");
    let source = json!({"kind": "HelmRepository", "name": "charts"});
    let spec = json!({"chart": "app", "version": ">=1.0.0", "interval": "10m", "sourceRef": source});
    fetched("HelmChart", &format!("{}-web", ns.name), spec, "2.4.0");
    plan(&ns, "resume web").explains("resume", "HelmRelease/web", "2.4.0");

    let reference = json!({"kind": "OCIRepository", "name": "app"});
    ns.helmrelease(Engine::New, "web", json!({"suspend": true, "chart": null, "chartRef": reference}));
    let spec = json!({"interval": "10m", "url": "oci://127.0.0.1/app"});
    fetched("OCIRepository", "app", spec, &format!("5.1.0@{}", digest("new")));
    plan(&ns, "resume web").explains("resume", "HelmRelease/web", "5.1.0");
}

#[test]
#[ignore = "needs a control plane"]
fn resume_names_the_hotfix_that_drift_correction_will_undo() {
    let ns = managed(|chart| chart, json!({"suspend": true, "driftDetection": {"mode": "enabled"}}));
    ns.edit("ConfigMap", "web", json!({"data": {"logLevel": "trace"}}));
    plan(&ns, "resume web").warns("trace");
}

#[test]
#[ignore = "needs a control plane"]
fn resume_says_that_the_same_inputs_already_failed() {
    let ns = managed(|chart| chart, json!({}));
    ns.restate("web", 1, "deployed", 9);
    ns.restate("web", 2, "failed", 5);
    acknowledge_suspend(&ns);
    act(&ns, "rollback web 1");
    plan(&ns, "resume web").warns("already failed as revision 2");
}

#[test]
#[ignore = "needs a control plane"]
fn no_fix_is_offered_for_an_uninstall_that_flux_keeps_retrying() {
    let ns = managed(|chart| chart, json!({}));
    ns.restate("web", 2, "uninstalling", 45);
    let finalizers = |list: Value| ns.edit("HelmRelease", "web", json!({"metadata": {"finalizers": list}}));
    finalizers(json!(["finalizers.fluxcd.io"]));
    ns.delete("HelmRelease", "web");
    refuses(&ns, "fix web stuck-deleting", "disableHooks");
    finalizers(Value::Null);
}
