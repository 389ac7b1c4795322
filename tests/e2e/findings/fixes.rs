//! Each fix has its stated effect, and the finding then clears. Where a controller must answer, the test plays it.

use super::*;

#[track_caller]
fn fix(ns: &Namespace, name: &str, code: &str) {
    ns.run(&format!("fix {name} {code} --yes")).ok().says("has cleared");
}

fn start_fix(ns: &Namespace, name: &str, code: &str) -> Process {
    ns.hrtop.spawn(&format!("fix {name} {code} --yes -n {}", ns.name))
}

/// Waits for a request to reconcile, reports success, and returns the annotations that made the request.
fn answer(ns: &Namespace, kind: &str, name: &str) -> Value {
    let (token, mut metadata) = wait_for("a request to reconcile", || {
        let metadata = ns.get(kind, name)["metadata"].take();
        Some((metadata["annotations"].get("reconcile.fluxcd.io/requestedAt")?.clone(), metadata))
    });
    let ready = condition("Ready", "True", "Succeeded", "done");
    let status =
        json!({"lastHandledReconcileAt": token, "observedGeneration": metadata["generation"], "conditions": [ready]});
    ns.set_status(kind, name, status);
    metadata["annotations"].take()
}

fn is_suspended(ns: &Namespace, name: &str) -> bool {
    ns.get("HelmRelease", name)["spec"]["suspend"] == true
}

#[test]
#[ignore = "needs a control plane"]
fn a_loop_is_suspended() {
    let ns = Namespace::new("loop");
    for (revision, commit) in [(1, "aaa"), (2, "bbb"), (3, "ccc")] {
        ns.deploy(Helm::V4, "web", &Chart::empty(), json!({}));
        ns.rewrite("web", revision, |body| body["chart"]["metadata"]["version"] = json!(format!("1.0.0+{commit}")));
    }
    ns.helmrelease(Engine::New, "web", json!({}));
    assert_eq!(findings(&ns), ["web upgrade-loop/chart-churn critical"]);
    ns.run("fix web upgrade-loop --dry-run").ok();
    assert_eq!(ns.hrtop.changes(), NONE);
    fix(&ns, "web", "upgrade-loop");
    assert!(is_suspended(&ns, "web"));
    assert_eq!(findings(&ns), ["web held-back/suspended info"]);
}

#[test]
#[ignore = "needs a control plane"]
fn drift_is_restored_without_a_revision_and_helm_can_still_upgrade() {
    let ns = Namespace::new("drift");
    let api_version = ns.custom_kind(json!({"x-kubernetes-preserve-unknown-fields": true}));
    let gadget = json!({"apiVersion": api_version, "kind": "Gadget", "metadata": {"name": "$NAME"}, "spec": {"interval": "15s", "paths": ["a"]}});
    let (chart, kind) = (Chart::app().object(gadget), format!("Gadget.{api_version}"));
    for (name, helm) in [("three", Helm::V3), ("four", Helm::V4)] {
        ns.deploy(helm, name, &chart, json!({}));
        ns.edit(&kind, name, json!({"spec": {"interval": "5m", "paths": null, "added": true}}));
        ns.edit("Deployment", name, json!({"spec": {"replicas": 0}}));
        ns.edit("Secret", name, json!({"stringData": {"password": "by-hand"}}));
        ns.delete("Service", name);
        assert_eq!(findings(&ns), [format!("{name} drift warning")]);
        ns.run(&format!("fix {name} drift --dry-run")).ok().says("use the delete-data option");
        fix(&ns, name, "drift --delete-data");
        assert_eq!(ns.get(&kind, name)["spec"], json!({"interval": "15s", "paths": ["a"], "added": true}));
        assert_eq!(ns.get("Deployment", name)["spec"]["replicas"], 2);
        assert!(ns.has("Service", name));
        assert_eq!(ns.statuses(name), ["deployed"]);
        ns.deploy(helm, name, &chart, json!({"replicas": 3, "password": "rotated"}));
        assert_eq!(findings(&ns), NONE);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_loop_over_drift_loses_its_cause_and_the_command_does_not_wait_for_the_rest() {
    let ns = Namespace::new("drift-loop");
    for _ in 0..3 {
        ns.deploy(Helm::V3, "web", &Chart::app(), json!({}));
    }
    ns.edit("ConfigMap", "web", json!({"data": {"logLevel": "debug"}}));
    ns.helmrelease(Engine::Old, "web", json!({}));
    assert_eq!(findings(&ns), ["web drift warning", "web upgrade-loop/drift critical"]);
    ns.run("fix web upgrade-loop --yes").ok().says("The fix took effect");
    assert_eq!(ns.get("ConfigMap", "web")["data"]["logLevel"], "info");
}

#[test]
#[ignore = "needs a control plane"]
fn only_the_workloads_whose_config_changed_are_restarted() {
    let ns = Namespace::new("restart");
    let labels = json!({"app": "bystander"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let bystander =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "$NAME-other"}, "spec": spec});
    for (name, kind, helm) in [("queue", "StatefulSet", Helm::V3), ("agent", "DaemonSet", Helm::V4)] {
        for mode in ["old", "new"] {
            ns.deploy(helm, name, &unrolled_chart(kind, "app").object(bystander.clone()), json!({"mode": mode}));
        }
        if kind == "DaemonSet" {
            ns.set_status(kind, name, json!({"desiredNumberScheduled": 3}));
        }
        assert_eq!(findings(&ns), [format!("{name} config-not-rolled warning")]);
        fix(&ns, name, "config-not-rolled");
        let annotations = ns.get(kind, name)["spec"]["template"]["metadata"]["annotations"].take();
        assert!(annotations["kubectl.kubernetes.io/restartedAt"].is_string());
        assert_eq!(ns.get("Deployment", &format!("{name}-other"))["metadata"]["generation"], 1);
    }
    assert_eq!(findings(&ns), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn exactly_the_keys_that_git_does_not_own_are_removed() {
    let ns = Namespace::new("stale");
    let values = json!({"image": {"tag": "1.0.0"}, "replicas": 3});
    ns.deploy(Helm::V3, "web", &Chart::app(), values.clone());
    ns.helmrelease(Engine::New, "web", json!({}));
    ns.edit("HelmRelease", "web", json!({"spec": {"values": {"image": {"a/b~c.d": 1}, "debug": {"on": true}}}}));
    assert_eq!(findings(&ns), ["web stale-values/set-by-hand warning", "web values-not-applied info"]);
    ns.run("fix web stale-values --yes").exits(2).says("Apply this HelmRelease from Git again");

    // The server dates a manager's writes to the second, and only a write that changes something.
    let edited_at = minutes_ago(0);
    wait_until("the next second", || minutes_ago(0) != edited_at);
    ns.helmrelease(Engine::New, "web", json!({"interval": "5m"}));
    fix(&ns, "web", "stale-values");
    assert_eq!(ns.get("HelmRelease", "web")["spec"]["values"], values);
    assert_eq!(findings(&ns), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn used_up_retries_are_reset() {
    let ns = Namespace::new("retries");
    ns.deploy_failing(Helm::V3, "web", &Chart::app(), json!({}));
    ns.helmrelease(Engine::New, "web", json!({}));
    let stalled = condition("Stalled", "True", "RetriesExceeded", "Failed to install after 1 attempt(s)");
    ns.set_status(
        "HelmRelease",
        "web",
        json!({"conditions": [stalled, condition("Ready", "False", "InstallFailed", "timeout")]}),
    );
    assert_eq!(findings(&ns), ["web retries-exhausted/timeout critical"]);
    let fixing = start_fix(&ns, "web", "retries-exhausted");
    let asked = answer(&ns, "HelmRelease", "web");
    assert_eq!(asked["reconcile.fluxcd.io/resetAt"], asked["reconcile.fluxcd.io/requestedAt"]);
    fixing.wait().ok().says("retries-exhausted finding has cleared");
}

#[test]
#[ignore = "needs a control plane"]
fn new_values_are_followed_until_they_are_deployed() {
    let ns = Namespace::new("apply");
    ns.deploy(Helm::V3, "web", &Chart::app(), json!({"replicas": 3}));
    ns.helmrelease(Engine::New, "web", json!({"values": {"replicas": 4}}));
    assert_eq!(findings(&ns), ["web values-not-applied info"]);
    let fixing = start_fix(&ns, "web", "values-not-applied");
    answer(&ns, "HelmRelease", "web");
    wait_until("it to watch", || ns.hrtop.requests().iter().any(|request| request.verb == "watch"));
    assert!(!fixing.output().text().contains("cleared"));
    ns.deploy(Helm::V3, "web", &Chart::app(), json!({"replicas": 4}));
    fixing.wait().ok().says("has cleared");
}

#[test]
#[ignore = "needs a control plane"]
fn the_source_at_the_root_of_a_chain_is_reconciled() {
    let ns = Namespace::new("source");
    ns.ready_helm_repository("vendor");
    not_ready(&ns, "HelmRepository", "vendor", "Failed", "401 Unauthorized");
    let source = json!({"name": "vendor", "namespace": ns.name});
    ns.helmrelease(Engine::New, "db", json!({"chart": {"spec": {"sourceRef": source}}}));
    not_ready(&ns, "HelmRelease", "db", "SourceNotReady", "the chart is not ready");
    ns.helmrelease(Engine::New, "web", json!({"dependsOn": [{"name": "db"}]}));
    not_ready(&ns, "HelmRelease", "web", "DependencyNotReady", "db is not ready");
    assert_eq!(findings(&ns), ["db source-not-ready critical", "web dependency-blocked/not-ready warning"]);

    let fixing = start_fix(&ns, "web", "dependency-blocked");
    answer(&ns, "HelmRepository", "vendor");
    answer(&ns, "HelmRelease", "db");
    ns.set_status(
        "HelmRelease",
        "web",
        json!({"conditions": [condition("Ready", "True", "InstallSucceeded", "done")]}),
    );
    fixing.wait().ok().says("dependency-blocked finding has cleared");
    assert_eq!(ns.hrtop.changes(), ["patch helmrepositories/vendor", "patch helmreleases/db"]);
    assert_eq!(findings(&ns), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn with_the_controller_down_the_command_says_so_and_does_not_wait() {
    let plane = ControlPlane::private(Crds::Current);
    plane.pretend_flux_runs();
    let stopped = json!({"readyReplicas": 0, "availableReplicas": 0});
    Namespace::on(&plane, "flux-system").set_status("Deployment", "helm-controller", stopped);
    let ns = Namespace::on(&plane, "shop");
    ns.deploy(Helm::V3, "web", &Chart::empty(), json!({"a": 1}));
    ns.helmrelease(Engine::New, "web", json!({"values": {"a": 2}}));
    assert_eq!(findings(&ns), ["web controller-down warning", "web values-not-applied info"]);
    ns.run("fix web values-not-applied --yes --timeout 1h").ok().says("cannot clear until a helm-controller is ready");
}

#[test]
#[ignore = "needs a control plane"]
fn a_stuck_or_corrupt_record_stops_blocking_helm() {
    let ns = Namespace::new("stuck");
    for name in ["corrupt", "pending"] {
        for replicas in [1, 2] {
            ns.deploy(Helm::V3, name, &Chart::app(), json!({"replicas": replicas}));
        }
        ns.restate(name, 1, "deployed", 600);
    }
    ns.corrupt("corrupt", 2);
    ns.restate("pending", 2, "pending-upgrade", 45);
    assert_eq!(findings(&ns), ["corrupt unreadable-record/corrupt critical", "pending stuck-pending critical"]);
    for (name, code) in [("corrupt", "unreadable-record"), ("pending", "stuck-pending")] {
        ns.try_deploy(Helm::V3, name, &Chart::app(), json!({}), "").exits(1);
        fix(&ns, name, code);
        ns.deploy(Helm::V3, name, &Chart::app(), json!({}));
    }
    assert_eq!(findings(&ns), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn an_interrupted_uninstall_is_unlocked() {
    let ns = Namespace::new("uninstalling");
    ns.deploy(Helm::V3, "web", &Chart::app(), json!({}));
    ns.restate("web", 1, "uninstalling", 45);
    assert_eq!(findings(&ns), ["web stuck-deleting/uninstalling critical"]);
    fix(&ns, "web", "stuck-deleting");
    ns.deploy(Helm::V3, "web", &Chart::app(), json!({}));
    assert_eq!(findings(&ns), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn a_failed_upgrade_goes_back_to_the_last_good_revision() {
    let ns = Namespace::new("failed");
    ns.deploy(Helm::V4, "web", &Chart::app(), json!({}));
    ns.deploy_failing(Helm::V4, "web", &Chart::app(), json!({"replicas": 9}));
    assert_eq!(findings(&ns), ["web release-failed/timeout critical"]);
    fix(&ns, "web", "release-failed");
    assert_eq!(ns.get("Deployment", "web")["spec"]["replicas"], 2);
    assert_eq!(findings(&ns), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn leftovers_are_cleaned_up_and_the_survivor_keeps_what_they_share() {
    let ns = Namespace::new("leftovers");
    let (chart, values) = (Chart::app().made_by_flux(&ns.name, "api"), json!({"fullnameOverride": "api"}));
    ns.deploy(Helm::V3, "api-v1", &chart, values.clone());
    ns.try_deploy(Helm::V3, "api", &chart, values, "--take-ownership").ok();
    ns.helmrelease(Engine::New, "api", json!({}));
    ns.deploy(Helm::V4, "lost", &Chart::app().made_by_flux(&ns.name, "lost"), json!({}));
    let expected =
        ["api shared-objects warning", "api-v1 duplicate-release/renamed warning", "lost orphaned-release warning"];
    assert_eq!(findings(&ns), expected);
    fix(&ns, "api-v1", "duplicate-release");
    fix(&ns, "lost", "orphaned-release");
    assert!(ns.has("Deployment", "api") && !ns.has("Deployment", "lost"));
    assert_eq!(findings(&ns), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn a_rival_a_coming_uninstall_and_a_manual_rollback_are_held_by_suspending() {
    let ns = Namespace::new("hold");
    for name in ["fought", "renamed", "reverted"] {
        ns.deploy(Helm::V3, name, &Chart::empty(), json!({"a": 1}));
    }
    ns.deploy(Helm::V3, "reverted", &Chart::empty(), json!({"a": 2}));
    for (name, release) in [("fought", "fought"), ("rival", "fought"), ("renamed", "renamed"), ("reverted", "reverted")]
    {
        ns.helmrelease(Engine::New, name, json!({"releaseName": release}));
    }
    ns.edit("HelmRelease", "renamed", json!({"spec": {"releaseName": "another"}}));
    ns.helm(Helm::V3, "rollback reverted 1").ok();
    for (name, code) in [("rival", "contested-release"), ("renamed", "pending-reinstall"), ("reverted", "held-back")] {
        ns.run(&format!("fix hr/{name} {code} --yes")).ok().says("The fix took effect");
        assert!(is_suspended(&ns, name));
    }
    assert!(!is_suspended(&ns, "fought"));
    assert!(!findings(&ns).iter().any(|finding| finding.ends_with("critical")));

    let user = Hrtop::admin(&ns.plane);
    let resuming = user.spawn(&format!("fix hr/reverted held-back --yes -n {}", ns.name));
    wait_until("it to watch", || user.requests().iter().any(|request| request.verb == "watch"));
    assert!(!is_suspended(&ns, "reverted"));
    ns.deploy(Helm::V3, "reverted", &Chart::empty(), json!({"a": 2}));
    resuming.wait().ok().says("has cleared");
}

#[test]
#[ignore = "needs a control plane"]
fn a_stale_condition_is_reconciled_away() {
    let ns = Namespace::new("overtaken");
    ns.deploy(Helm::V3, "web", &Chart::empty(), json!({}));
    ns.helmrelease(Engine::New, "web", json!({}));
    not_ready(&ns, "HelmRelease", "web", "UpgradeFailed", "timeout");
    ns.deploy(Helm::V3, "web", &Chart::empty(), json!({}));
    assert_eq!(findings(&ns), ["web stale-condition warning"]);
    let fixing = start_fix(&ns, "web", "stale-condition");
    answer(&ns, "HelmRelease", "web");
    fixing.wait().ok().says("has cleared");
    assert_eq!(ns.hrtop.changes(), ["patch helmreleases/web"]);
}
