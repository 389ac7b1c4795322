//! One plan rolls back all the releases that a commit has changed.

use std::time::Duration;

use super::*;

/// In the order in which they have to be rolled back, since `api` depends on `web`.
pub const CHANGED: [&str; 2] = ["web", "api"];
pub const ROLLBACK: &str = "rollback --commit badc0de";

/// Commit `badc0de` has changed the tag of two releases from `good` to `bad`. Git would undo a suspend of `web`.
pub fn broken_by_a_commit(ns: &Namespace) {
    let chart = |name: &str| {
        let pod = json!({"containers": [{"name": "app", "image": "app:{{ .Values.image.tag }}"}]});
        chart_of([workload("Deployment", name, pod)]).made_by_flux(&ns.name, name)
    };
    let apply = |name: &str| {
        let mut spec = if name == "web" { json!({"suspend": false}) } else { json!({"dependsOn": [{"name": "web"}]}) };
        spec["values"] = tagged("bad");
        ns.helmrelease(Engine::New, name, spec);
        let labels =
            json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": ns.name});
        ns.edit("HelmRelease", name, json!({"metadata": {"labels": labels}}));
        ns.set_status("HelmRelease", name, json!({"observedGeneration": 2}));
    };
    for name in CHANGED {
        ns.deploy(Helm::V3, name, &chart(name), tagged("good"));
    }
    // The server rounds the time of a write down to the second, and the write must come after the install.
    std::thread::sleep(Duration::from_secs(1));
    CHANGED.into_iter().for_each(apply);
    ns.kustomization_that_applied(&[("badc0de", 0), ("1111111", 9)]);
    for name in CHANGED {
        ns.deploy(Helm::V3, name, &chart(name), tagged("bad"));
        apply(name);
    }
}

pub fn assert_all_are_back(ns: &Namespace, case: &str) {
    assert!(is_held(ns), "{case}");
    for name in CHANGED {
        assert_eq!(ns.get("HelmRelease", name)["spec"]["suspend"], true, "{name} after {case}");
        assert_eq!(tag_of(ns, name), "good", "{name} after {case}");
        let mut statuses = ns.statuses(name);
        assert_eq!(statuses.pop().unwrap(), "deployed", "{name} after {case}");
        assert!(statuses.iter().all(|it| it == "superseded" || it == "failed"), "{statuses:?} after {case}");
    }
}

fn outcomes(report: &Report) -> Vec<&str> {
    items(&report.0["releases"]).iter().map(|release| text(&release["status"])).collect()
}

#[test]
#[ignore = "needs a control plane"]
fn flux_is_stopped_on_all_first_dependencies_lead_and_other_releases_stay() {
    let ns = Namespace::new("several");
    good_then_bad_by_hand(&ns);
    broken_by_a_commit(&ns);
    refuses(&ns, "rollback --commit 1234567", "no release is known to have been changed by commit 1234567");

    let proxy = Proxy::new(&ns.plane);
    let report = Report::of(start(&ns.hrtop.through(&proxy), &ns, ROLLBACK).wait().ok());
    assert_eq!(outcomes(&report), ["done", "done"]);
    assert_all_are_back(&ns, "one run");
    assert_eq!(tag_of(&ns, "other"), "bad");

    let calls = proxy.calls();
    let first = |part: &str| calls.iter().position(|call| is_write_to(call, part)).unwrap();
    assert!(first("/helmreleases/web").max(first("/helmreleases/api")) < first("/secrets"));
    assert!(first("/deployments/web") < first("/deployments/api"));
    assert_eq!(report.0["warnings"].to_string().matches("stays suspended").count(), 1, "{:#}", report.0);
}

fn good_then_bad_by_hand(ns: &Namespace) {
    for tag in ["good", "bad"] {
        ns.deploy(Helm::V3, "other", &Chart::app(), tagged(tag));
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_second_run_finishes_what_failed_and_leaves_the_rest() {
    for (failing, expected) in [("api", ["done", "failed"]), ("web", ["failed", "not-done"])] {
        let ns = Namespace::new("several");
        broken_by_a_commit(&ns);
        let proxy = Proxy::new(&ns.plane);
        let path = ns.path("Deployment", failing);
        proxy.fail_all(Fault::Status(403), move |call| is_write_to(call, &path));
        assert_eq!(outcomes(&Report::of(start(&ns.hrtop.through(&proxy), &ns, ROLLBACK).wait().exits(2))), expected);

        act(&ns, ROLLBACK);
        assert_all_are_back(&ns, failing);
        let revisions = CHANGED.map(|name| if name == failing { 4 } else { 3 });
        assert_eq!(CHANGED.map(|name| ns.records(name).len()), revisions);
        act(&ns, ROLLBACK);
        assert_eq!(CHANGED.map(|name| ns.records(name).len()), revisions, "a third run goes no further back");
    }
}
