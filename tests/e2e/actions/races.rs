//! The cluster moving between the plan and the write.

use std::sync::{Arc, Barrier};

use super::*;

/// Runs an action, with `meanwhile` happening just before its first write to a path holding `at`.
fn racing(
    ns: &Namespace,
    words: &str,
    at: &'static str,
    meanwhile: impl FnOnce(&Namespace) + Send + 'static,
) -> Output {
    let (proxy, other) = (Proxy::new(&ns.plane), Namespace::on(&ns.plane, &ns.name));
    proxy.before_first(move |call| is_write_to(call, at), move || meanwhile(&other));
    start(&ns.hrtop.through(&proxy), ns, words).wait()
}

fn release(helm: Helm) -> Namespace {
    let ns = Namespace::new("race");
    good_then_bad(&ns, helm, &flux_app(&ns).retired(&ns));
    ns
}

fn replace_deployment(ns: &Namespace) {
    ns.delete("Deployment", "web");
    ns.apply("someone", workload("Deployment", "web", one_container()));
}

#[test]
#[ignore = "needs a control plane"]
fn a_mere_status_write_is_retried() {
    for helm in [Helm::V3, Helm::V4] {
        let ns = release(helm);
        racing(&ns, "rollback web 1", "/deployments/", Namespace::workloads_ready).ok();
        assert_eq!(live_tag(&ns), "good");
        racing(&ns, "cleanup web", "/deployments/", Namespace::workloads_ready).ok();
        assert!(!ns.has("Deployment", "web"));
    }
}

#[test]
#[ignore = "needs a control plane"]
fn an_object_replaced_since_the_plan_is_not_written() {
    for (helm, words) in [(Helm::V3, "rollback web 1"), (Helm::V4, "rollback web 1"), (Helm::V3, "cleanup web")] {
        let ns = release(helm);
        racing(&ns, words, "/deployments/", replace_deployment).exits(2);
        assert_eq!(live_tag(&ns), "1", "{words}");
        assert!(!ns.records("web").is_empty());
    }
}

#[test]
#[ignore = "needs a control plane"]
fn an_object_created_since_the_plan_is_not_written_over() {
    for helm in [Helm::V3, Helm::V4] {
        let ns = release(helm);
        ns.delete("Deployment", "web");
        let create = |ns: &Namespace| drop(ns.apply("someone", workload("Deployment", "web", one_container())));
        racing(&ns, "rollback web 1", "/deployments", create).exits(2).says("someone else has created it");
        assert_eq!(live_tag(&ns), "1", "{helm:?}");

        ns.delete("Deployment", "web");
        act(&ns, "rollback web 1");
        assert_eq!(live_tag(&ns), "good", "{helm:?}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn an_object_adopted_since_the_plan_is_not_deleted() {
    let ns = release(Helm::V3);
    let adopt = |ns: &Namespace| {
        let annotations = json!({"meta.helm.sh/release-name": "successor"});
        ns.edit("Deployment", "web", json!({"metadata": {"annotations": annotations}}));
    };
    racing(&ns, "cleanup web", "/deployments/", adopt).exits(2);
    assert!(ns.has("Deployment", "web"));
}

#[test]
#[ignore = "needs a control plane"]
fn an_upgrade_that_takes_the_revision_number_first_wins() {
    let ns = release(Helm::V3);
    let upgrade = |ns: &Namespace| ns.deploy(Helm::V3, "web", &flux_app(ns), tagged("fixed"));
    racing(&ns, "rollback web 1", "/secrets", upgrade).exits(2).says("revision 3");
    assert_eq!(live_tag(&ns), "fixed");
    assert_eq!(ns.statuses("web"), ["superseded", "superseded", "deployed"]);
}

#[test]
#[ignore = "needs a control plane"]
fn of_two_people_rolling_back_at_once_one_wins_and_the_other_is_told() {
    let ns = release(Helm::V4);
    let line = Arc::new(Barrier::new(2));
    let runs = [(); 2].map(|()| {
        let (proxy, line) = (Proxy::new(&ns.plane), line.clone());
        proxy.before_first(Call::is_change, move || {
            line.wait();
        });
        let person = Hrtop::admin(&ns.plane).through(&proxy);
        (start(&person, &ns, "rollback web 1"), person, proxy)
    });
    let mut outputs = runs.map(|(process, _person, _proxy)| process.wait());
    outputs.sort_by_key(|output| output.code);
    let [winner, loser] = outputs;
    winner.ok();
    let lost = Report::of(loser.exits(2).says("revision 3"));
    assert!(lost.steps().iter().all(|step| step["status"] != "done"));
    assert_eq!(ns.statuses("web"), ["superseded", "superseded", "deployed"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_plan_outrun_while_it_is_being_read_is_shown_and_confirmed_again() {
    let ns = release(Helm::V3);
    let mut terminal = ns.hrtop.terminal(&format!("rollback web 1 -n {}", ns.name), 120, 100);
    terminal.wait_for("[y/N]");
    let chart = flux_app(&ns).object(config_map("latecomer", json!({})));
    ns.deploy(Helm::V3, "web", &chart, tagged("worse"));
    terminal.press("y\r").wait_for("ConfigMap/latecomer");
    terminal.wait_until("a second question", |screen| screen.matches("[y/N]").count() == 2);
    assert_eq!(ns.hrtop.changes(), [""; 0]);

    terminal.press("y\r");
    assert_eq!(terminal.wait_for_exit(), 0);
    assert!(live_tag(&ns) == "good" && !ns.has("ConfigMap", "latecomer"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_helmrelease_that_appears_before_the_confirmation_stops_a_cleanup() {
    let ns = release(Helm::V3);
    let mut terminal = ns.hrtop.terminal(&format!("cleanup web -n {}", ns.name), 120, 100);
    terminal.wait_for("Type ");
    ns.helmrelease(Engine::New, "web", json!({}));
    terminal.press("web\r");
    assert_eq!(terminal.wait_for_exit(), 2);
    assert_eq!(ns.hrtop.changes(), [""; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_neighbour_that_is_uninstalled_while_it_is_read_is_no_blind_spot() {
    let ns = release(Helm::V3);
    ns.deploy(Helm::V3, "neighbour", &Chart::app(), json!({}));
    let (proxy, other) = (Proxy::new(&ns.plane), Namespace::on(&ns.plane, &ns.name));
    let record = format!("/namespaces/{}/secrets/sh.helm.release.v1.neighbour.v1", ns.name);
    proxy.before_first(
        move |call| call.path().ends_with(&record),
        move || other.delete("Secret", "sh.helm.release.v1.neighbour.v1"),
    );
    let plan = ns.hrtop.through(&proxy).run(&format!("cleanup web --unmanaged --dry-run -n {}", ns.name)).ok();
    assert!(!plan.text().contains("neighbour"), "{plan}");
    ns.run("history neighbour").exits(2);
}
