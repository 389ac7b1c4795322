//! The fixes that take an obstacle out of Helm's way: a left-over hook, a blocked strategy and a removed API.
//! In each, the real Helm fails before the fix and succeeds after it.

use super::hooks::{fail, hook, job};
use super::triggers::{REQUESTED, annotations, answer, ready};
use super::*;

/// The words that apply the fix for the finding with this cause.
#[track_caller]
fn fix_for(ns: &Namespace, cause: &str) -> String {
    let output = ns.run("doctor web -o json").exits(1).json();
    let Some(finding) = items(&output["findings"]).iter().find(|finding| finding["cause"] == cause) else {
        panic!("no finding has the cause {cause} in {output:#}");
    };
    format!("fix web {}", text(&finding["code"]))
}

/// Has a HelmRelease that gave up on the newest revision.
fn give_up(ns: &Namespace) {
    ns.helmrelease(Engine::New, "web", json!({}));
    let newest = ns.records("web").pop().unwrap();
    let error = text(&newest.body["info"]["description"]);
    let conditions = [
        condition("Stalled", "True", "RetriesExceeded", "Failed to upgrade after 1 attempt(s)"),
        condition("Ready", "False", "UpgradeFailed", error),
        condition("Released", "False", "UpgradeFailed", error),
    ];
    ns.set_status("HelmRelease", "web", json!({"conditions": conditions, "upgradeFailures": 1}));
}

/// Applies a fix, and plays the controller: once it has been reset, `upgrade` runs and the release is Ready.
#[track_caller]
fn fix_and_retry(ns: &Namespace, words: &str, upgrade: impl FnOnce()) -> Report {
    let fix = start(&ns.hrtop, ns, words);
    let token = wait_for("a request", || annotations(ns, "HelmRelease", "web").get(REQUESTED).cloned());
    assert_eq!(annotations(ns, "HelmRelease", "web")["reconcile.fluxcd.io/resetAt"], token);
    upgrade();
    ns.helmrelease(Engine::New, "web", json!({}));
    answer(ns, "HelmRelease", "web", ready("upgraded"));
    Report::of(fix.wait().ok())
}

/// The Job of a pre-upgrade hook has outlived one attempt, and the next has failed on its name.
fn blocked_by_hook(ns: &Namespace) -> Chart {
    let chart = flux_app(ns).object(hook(job("chore"), "pre-upgrade", 0, "hook-succeeded"));
    ns.deploy(Helm::V3, "web", &chart, json!({}));
    ns.try_deploy(Helm::V3, "web", &chart, tagged("a"), "--timeout 2s").exits(1);
    ns.try_deploy(Helm::V3, "web", &chart, tagged("b"), "--timeout 2s").exits(1).says("already exists");
    chart
}

#[test]
#[ignore = "needs a control plane"]
fn a_left_over_hook_is_deleted_and_flux_tries_again() {
    let ns = Namespace::new("leftover");
    let chart = blocked_by_hook(&ns);
    give_up(&ns);
    let words = fix_for(&ns, "leftover-hook");
    plan(&ns, &words).warns("Job/chore is still running");

    fail(&ns, "chore");
    let report = fix_and_retry(&ns, &words, || {
        std::thread::scope(|scope| {
            assert!(!ns.has("Job", "chore"));
            scope.spawn(|| super::hooks::complete(&ns, "chore"));
            ns.deploy(Helm::V3, "web", &chart, tagged("b"));
        });
    });
    assert!(!report.has_warning("is still running"));
    assert_eq!(report.saved("Job/chore")["metadata"]["annotations"]["helm.sh/hook"], "pre-upgrade");
    assert_eq!(ns.hrtop.changes(), ["delete jobs/chore", "patch helmreleases/web"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_hooks_name_does_not_make_an_object_ours_to_delete() {
    let ns = Namespace::new("leftover");
    blocked_by_hook(&ns);
    let words = fix_for(&ns, "leftover-hook");
    let annotate = |annotations: Value| ns.edit("Job", "chore", json!({"metadata": {"annotations": annotations}}));
    annotate(json!({"helm.sh/resource-policy": "keep"}));
    refuses(&ns, &words, "keep policy");
    annotate(json!({"helm.sh/resource-policy": null, "meta.helm.sh/release-name": "other"}));
    refuses(&ns, &words, "other owns it");
    annotate(json!({"meta.helm.sh/release-name": null, "helm.sh/hook": null}));
    refuses(&ns, &words, "not a hook of");
}

fn with_strategy(kind: &str, field: &str, strategy: Value) -> Chart {
    let mut object = workload(kind, "web", one_container());
    if !strategy.is_null() {
        object["spec"][field] = strategy;
    }
    chart_of([object])
}

#[test]
#[ignore = "needs a control plane"]
fn a_blocked_strategy_is_switched_and_left_to_helm() {
    for (kind, field, wanted) in [("Deployment", "strategy", "Recreate"), ("StatefulSet", "updateStrategy", "OnDelete")]
    {
        let ns = Namespace::new("strategy");
        let plain = with_strategy(kind, field, Value::Null);
        let switched = with_strategy(kind, field, json!({"type": wanted}));
        ns.deploy(Helm::V4, "web", &plain, json!({}));
        ns.try_deploy(Helm::V4, "web", &switched, json!({}), "").exits(1).says("rollingUpdate");
        give_up(&ns);

        let words = fix_for(&ns, "strategy-switch");
        let report = fix_and_retry(&ns, &words, || ns.deploy(Helm::V4, "web", &switched, json!({})));
        assert_eq!(ns.get(kind, "web")["spec"][field], json!({"type": wanted}));
        assert!(report.saved(&format!("{kind}/web"))["spec"][field]["rollingUpdate"].is_object());

        ns.deploy(Helm::V4, "web", &plain, json!({}));
        assert_eq!(ns.get(kind, "web")["spec"][field]["type"], "RollingUpdate");
    }
}

/// The record of release `web` names two API versions that the cluster has dropped.
fn with_removed_apis(helm: Helm) -> (Namespace, Chart) {
    let ns = Namespace::new("removed");
    let budget = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}});
    let chart = Chart::app().object(object("policy/v1", "PodDisruptionBudget", "web", budget));
    ns.deploy(helm, "web", &chart, json!({}));
    ns.rewrite("web", 1, |body| {
        let policy = object("policy/v1beta1", "PodSecurityPolicy", "web", json!({}));
        let manifest = text(&body["manifest"]).replace("policy/v1", "policy/v1beta1");
        body["manifest"] = json!(format!("{manifest}---\n{policy}\n"));
    });
    (ns, chart)
}

#[test]
#[ignore = "needs a control plane"]
fn removed_apis_are_mapped_or_left_out_and_helm_can_upgrade_again() {
    for helm in [Helm::V3, Helm::V4, Helm::V3ConfigMaps] {
        let (ns, chart) = with_removed_apis(helm);
        ns.try_deploy(helm, "web", &chart, tagged("new"), "").exits(1).says("policy/v1beta1");
        let before = ns.record("web", 1);
        let stored = format!("{}/{}", text(&before.object["kind"]), before.name());

        let report = act(&ns, "fix web removed-api");
        report.explains("update", &stored, "PodDisruptionBudget/web from policy/v1beta1 to policy/v1");
        report.explains("update", &stored, "PodSecurityPolicy/web is left out");
        report.warns("run helm upgrade");
        assert_eq!(report.saved(&stored)["data"], before.object["data"]);
        let mut after = ns.record("web", 1).body;
        after["manifest"] = before.body["manifest"].clone();
        assert_eq!(after, before.body);
        ns.deploy(helm, "web", &chart, tagged("new"));
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_rewrite_whose_reply_is_lost_is_recognised_and_not_repeated() {
    let (ns, chart) = with_removed_apis(Helm::V3);
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_nth(1, Fault::DropAfter, Call::is_change);
    start(&ns.hrtop.through(&proxy), &ns, "fix web removed-api").wait().ok();
    assert_eq!(proxy.faults(), 1);
    assert_eq!(ns.hrtop.changes(), ["patch secrets/sh.helm.release.v1.web.v1"]);
    ns.deploy(Helm::V3, "web", &chart, tagged("new"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_record_is_not_rewritten_while_helm_is_at_work_and_a_ready_release_is_not_retried() {
    let (ns, _) = with_removed_apis(Helm::V3);
    ns.helmrelease(Engine::New, "web", json!({}));
    let report = plan(&ns, "fix web removed-api");
    report.warns("will upgrade the release at its next reconcile");
    assert_eq!(report.objects("reconcile"), [""; 0]);
    ns.restate("web", 1, "pending-upgrade", 0);
    refuses(&ns, "fix web removed-api", "pending-upgrade");
}
