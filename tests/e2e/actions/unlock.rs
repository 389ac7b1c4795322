//! Ending a record that a dead Helm left in progress.

use super::*;

fn stuck(status: &str, minutes: i64) -> Namespace {
    let ns = Namespace::new("unlock");
    good_then_bad(&ns, Helm::V3, &Chart::app());
    ns.restate("web", 1, "deployed", 600);
    ns.restate("web", 2, status, minutes);
    ns
}

#[test]
#[ignore = "needs a control plane"]
fn a_record_past_its_timeout_is_failed_so_that_helm_works_again() {
    for status in ["pending-upgrade", "uninstalling"] {
        let ns = stuck(status, 45);
        let report = act(&ns, "unlock web");
        assert!(std::path::Path::new(text(&report.0["backup"])).exists());
        assert_eq!(ns.hrtop.changes(), ["update secrets/sh.helm.release.v1.web.v2"]);
        assert_eq!(ns.statuses("web"), ["deployed", "failed"]);
        ns.deploy(Helm::V3, "web", &Chart::app(), tagged("next"));
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_record_that_may_still_be_running_is_refused() {
    refuses(&stuck("pending-upgrade", 1), "unlock web", "running");

    let uninstalling = stuck("uninstalling", 1);
    uninstalling.rewrite("web", 2, |body| body["info"]["last_deployed"] = json!(minutes_ago(500)));
    refuses(&uninstalling, "unlock web", "running");
}

#[test]
#[ignore = "needs a control plane"]
fn the_helmreleases_own_timeout_counts() {
    let ns = stuck("pending-upgrade", 45);
    ns.helmrelease(Engine::Old, "web", json!({"timeout": "2h"}));
    refuses(&ns, "unlock web", "running");
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_that_is_not_locked_is_refused() {
    refuses(&stuck("failed", 45), "unlock web", "failed");
}

#[test]
#[ignore = "needs a control plane"]
fn a_record_that_finishes_at_the_last_moment_is_left_alone() {
    let ns = stuck("pending-upgrade", 45);
    let (proxy, helm) = (Proxy::new(&ns.plane), Namespace::on(&ns.plane, &ns.name));
    proxy.before_first(Call::is_change, move || helm.restate("web", 2, "deployed", 0));
    start(&ns.hrtop.through(&proxy), &ns, "unlock web").wait().exits(2);
    assert_eq!(ns.record("web", 2).status(), "deployed");
}
