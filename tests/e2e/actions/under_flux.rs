//! Rolling back what a HelmRelease manages. The tests write the controller's status themselves.

use super::*;

fn managed(engine: Engine, spec: Value) -> Namespace {
    let ns = Namespace::new("flux");
    good_then_bad(&ns, Helm::V3, &flux_app(&ns));
    ns.helmrelease(engine, "web", spec);
    ns
}

#[test]
#[ignore = "needs a control plane"]
fn the_helmrelease_is_suspended_first_and_a_dead_controller_does_not_block() {
    for engine in [Engine::New, Engine::Old] {
        let ns = managed(engine, json!({}));
        // Waiting out this timeout would outlast the test's patience.
        act(&ns, "rollback web 1 --timeout 1h");
        assert_eq!(ns.hrtop.changes()[0], "patch helmreleases/web");
        assert!(is_suspended(&ns));
        assert_eq!(live_tag(&ns), "good");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn the_hold_says_who_and_why_and_resume_says_what_it_will_undo() {
    let ns = managed(Engine::New, json!({}));
    acknowledge_suspend(&ns);
    act(&ns, "rollback web 1");
    let annotations = &ns.get("HelmRelease", "web")["metadata"]["annotations"];
    assert_eq!(annotations["hrtop.dev/held-by"], *ns.hrtop.user);
    assert!(text(&annotations["hrtop.dev/held-reason"]).contains("rolled back to 1"));
    ns.run("list").ok().says(&ns.hrtop.user);
    ns.run("resume web --dry-run").ok().says("tag").says("bad");
}

#[test]
#[ignore = "needs a control plane"]
fn a_running_upgrade_finishes_first_and_what_it_added_is_rolled_back_too() {
    let ns = managed(Engine::New, json!({}));
    ns.restate("web", 1, "deployed", 5);
    ns.restate("web", 2, "pending-upgrade", 0);
    let busy = condition("Reconciling", "True", "Progressing", "Running 'upgrade' action");
    ns.set_status("HelmRelease", "web", json!({"conditions": [busy]}));

    let rollback = start(&ns.hrtop, &ns, "rollback web 1");
    wait_until("the suspend", || is_suspended(&ns));
    ns.edit("ConfigMap", "web", json!({"data": {"logLevel": "debug"}}));
    assert_eq!(ns.statuses("web"), ["deployed", "pending-upgrade"]);
    ns.restate("web", 1, "superseded", 5);
    ns.restate("web", 2, "deployed", 0);
    ns.set_status("HelmRelease", "web", json!({"conditions": [], "observedGeneration": 2}));

    rollback.wait().ok();
    assert_eq!(ns.statuses("web"), ["superseded", "superseded", "deployed"]);
    assert_eq!(ns.get("ConfigMap", "web")["data"]["logLevel"], "info");
}

#[test]
#[ignore = "needs a control plane"]
fn an_upgrade_that_does_not_end_in_time_leaves_it_suspended_and_untouched() {
    let ns = managed(Engine::New, json!({}));
    ns.restate("web", 2, "pending-upgrade", 0);
    let report = Report::of(start(&ns.hrtop, &ns, "rollback web 1 --timeout 1s").wait().exits(2));
    assert_eq!(report.step("suspend", "HelmRelease/web")["status"], "done");
    assert_eq!(ns.hrtop.changes(), ["patch helmreleases/web"]);
    assert_eq!(plan(&ns, "rollback web 1").objects("wait"), ["HelmRelease/web"], "a second try waits too");
}

#[test]
#[ignore = "needs a control plane"]
fn after_a_controller_died_in_mid_upgrade_an_unlock_is_all_it_takes() {
    let ns = managed(Engine::New, json!({}));
    ns.restate("web", 1, "deployed", 90);
    ns.restate("web", 2, "pending-upgrade", 60);
    let mut busy = condition("Reconciling", "True", "Progressing", "Running 'upgrade' action");
    busy["lastTransitionTime"] = json!(minutes_ago(60));
    ns.set_status("HelmRelease", "web", json!({"conditions": [busy]}));
    refuses(&ns, "rollback web 1", "unlock");
    act(&ns, "unlock web");
    act(&ns, "rollback web 1 --timeout 1h");
    assert_eq!(ns.statuses("web"), ["superseded", "failed", "deployed"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_looping_release_is_rolled_back_though_it_moves_and_prunes_the_target() {
    let ns = managed(Engine::Old, json!({}));
    let (proxy, controller) = (Proxy::new(&ns.plane), Namespace::on(&ns.plane, &ns.name));
    proxy.before_first(Call::is_change, move || {
        let chart = flux_app(&controller);
        controller.try_deploy(Helm::V3, "web", &chart, tagged("bad"), "--history-max 2").ok();
        controller.delete("Secret", "sh.helm.release.v1.web.v2");
        let mut records = controller.records("web").into_iter();
        if let Some(target) = records.find(|record| record.revision() == 1) {
            controller.delete("Secret", target.name());
        }
    });
    start(&ns.hrtop.through(&proxy), &ns, "rollback web 1").wait().ok();
    assert_eq!(live_tag(&ns), "good");
    assert_eq!(ns.record("web", 4).status(), "deployed");
}

#[test]
#[ignore = "needs a control plane"]
fn it_warns_when_git_will_undo_the_suspend() {
    assert!(!plan(&managed(Engine::New, json!({})), "rollback web 1").has_warning("spec.suspend"));
    let declared = managed(Engine::New, json!({"suspend": false}));
    plan(&declared, "rollback web 1").warns("spec.suspend");
    plan(&declared, "suspend web").warns("spec.suspend");
}

#[test]
#[ignore = "needs a control plane"]
fn it_warns_that_the_legacy_operator_will_undo_it() {
    let ns = managed(Engine::Legacy, json!({}));
    let report = act(&ns, "rollback web 1");
    report.warns("operator");
    assert_eq!(report.objects("suspend"), [""; 0]);
    assert_eq!(live_tag(&ns), "good");
}

#[test]
#[ignore = "needs a control plane"]
fn every_helmrelease_that_claims_the_release_is_suspended() {
    let ns = managed(Engine::Old, json!({}));
    let elsewhere = Namespace::new("claimant");
    let spec = json!({"releaseName": "web", "storageNamespace": ns.name, "targetNamespace": ns.name});
    elsewhere.helmrelease(Engine::Old, "web", spec);
    act(&ns, "rollback helm/web 1");
    assert!(is_suspended(&ns) && is_suspended(&elsewhere));
}

#[test]
#[ignore = "needs a control plane"]
fn a_helmrelease_for_another_cluster_is_not_rolled_back_here() {
    let ns = managed(Engine::New, json!({"kubeConfig": {"secretRef": {"name": "edge"}}}));
    refuses(&ns, "rollback hr/web 1", "cluster");
}
