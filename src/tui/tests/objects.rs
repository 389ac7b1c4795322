//! The objects in the Overview, and the actions that are offered on them and on Git.

use serde_json::Value;

use super::*;
use crate::json::Json;

async fn live(dashboard: &TestDashboard, group: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let address = dashboard.other.newest_resource(group, kind).await.unwrap().at(namespace, name);
    dashboard.other.get(&address).await.unwrap().unwrap()
}

/// Opens the Overview of shop/checkout, and puts the cursor on one of its objects.
async fn on_object(name: &str) -> TestDashboard {
    select("enter", name).await
}

async fn select(opening_keys: &str, name: &str) -> TestDashboard {
    let mut dashboard = TestDashboard::open(140, 60).await;
    dashboard.press(opening_keys).await;
    for _ in 0..20 {
        dashboard.press("n").await;
        if dashboard.runner.ui.selected_object().is_some_and(|object| object.to_string().starts_with(name)) {
            return dashboard;
        }
    }
    panic!("{name} cannot be selected:\n{}", dashboard.screen());
}

#[track_caller]
fn assert_has(screen: &str, wanted: &str) {
    assert!(screen.contains(wanted), "no {wanted:?} in:\n{screen}");
}

#[tokio::test]
async fn a_workload_opens_to_its_yaml_its_events_and_the_log_of_its_failing_pod() {
    let mut dashboard = on_object("Deployment/checkout").await;
    assert_has(&dashboard.press("enter G").await.screen(), "readyReplicas: 3");
    let events = dashboard.press("E").await.screen();
    assert_has(&events, "BackOff");
    assert!(!events.contains("HelmRelease/checkout"), "{events}");
    assert_has(&dashboard.press("l").await.screen(), "starting checkout 4.2.0");
    assert_has(&dashboard.press("esc").await.screen(), "1[Overview]");
}

#[tokio::test]
async fn a_failing_pod_opens_too() {
    let mut dashboard = on_object("Pod/").await;
    assert_has(&dashboard.press("y").await.screen(), "kind: Pod");
    assert_has(&dashboard.press("l").await.screen(), "starting checkout 4.2.0");
}

#[tokio::test]
async fn what_an_object_owns_opens_from_the_objects_tab() {
    for (name, yaml, log) in
        [("Database/", "kind: Database", "No space left"), ("Job/", "kind: Job", "does not accept")]
    {
        let mut dashboard = select("/orders-db enter enter 0", name).await;
        assert_has(&dashboard.press("y").await.screen(), yaml);
        assert_has(&dashboard.press("l").await.screen(), log);
    }
}

#[tokio::test]
async fn a_live_secret_is_masked_until_it_is_revealed() {
    let mut dashboard = on_object("Secret/checkout").await;
    let secret = live(&dashboard, "", "Secret", "shop", "checkout").await;
    let value = secret.entries("data").next().unwrap().1.as_str().unwrap();
    let screen = dashboard.press("enter c").await.screen();
    assert_has(&screen, "‹masked");
    assert!(!screen.contains(value) && !dashboard.copied.as_ref().unwrap().contains(value));
    assert_has(&dashboard.press("x").await.screen(), value);
}

#[tokio::test]
async fn what_has_no_pods_says_so_and_is_not_restarted() {
    let mut dashboard = on_object("Service/checkout").await;
    assert_has(&dashboard.press("P").await.screen(), "Service/checkout cannot be restarted");
    assert!(dashboard.runner.ui.overlay.is_none());
    assert_has(&dashboard.press("l").await.screen(), "Service/checkout has no pod");
}

#[tokio::test]
async fn a_workload_restarts_only_once_its_plan_is_confirmed() {
    let is_restarted = |deployment: Value| deployment.at("spec.template").to_string().contains("restartedAt");
    let mut dashboard = on_object("Deployment/checkout").await;
    assert_has(&dashboard.press("P enter").await.screen(), "restart  Deployment/checkout");
    assert!(!is_restarted(live(&dashboard, "apps", "Deployment", "shop", "checkout").await));
    dashboard.press("y").await.shows("✔ Done").await;
    assert!(is_restarted(live(&dashboard, "apps", "Deployment", "shop", "checkout").await));
}

#[tokio::test]
async fn a_kustomization_is_suspended_from_the_list_of_choices_and_its_resume_is_planned_from_the_command_line() {
    async fn is_suspended(dashboard: &TestDashboard) -> bool {
        live(dashboard, "kustomize.toolkit.fluxcd.io", "Kustomization", "flux-system", "apps")
            .await
            .flag("spec.suspend")
    }
    let mut dashboard = TestDashboard::open(140, 35).await;
    dashboard.press("K j enter").await;
    assert!(!is_suspended(&dashboard).await);
    dashboard.press("y").await.shows("✔ Done").await;
    assert!(is_suspended(&dashboard).await);

    assert_has(&dashboard.press("esc :resume space k tab enter").await.screen(), "it applies Git again");
    assert!(is_suspended(&dashboard).await);
}

#[tokio::test]
async fn a_typed_command_only_opens_a_plan_and_never_for_another_release_than_it_names() {
    let mut dashboard = TestDashboard::open(140, 35).await;
    assert_has(&dashboard.press(":reconcile space git enter").await.screen(), "[x] from-git");
    assert_has(&dashboard.press("esc :restart enter").await.screen(), "Restart the pods of shop/checkout");
    assert_has(&dashboard.press("esc :restart space redis enter").await.screen(), "does not take `redis`");
    assert!(dashboard.runner.ui.overlay.is_none());
    assert_has(&dashboard.press("J").await.screen(), "Nothing has been done");
}

#[tokio::test]
async fn a_read_only_dashboard_neither_offers_nor_takes_those_commands() {
    let mut dashboard = TestDashboard::configured(200, 35, "readonlyContexts: [prod-*]").await;
    assert!(!dashboard.press(":").await.screen().contains("restart  "));
    for keys in ["restart enter", ":suspend space kustomization enter", "K", "P"] {
        assert_has(&dashboard.press(keys).await.screen(), "hrtop is read-only here");
    }
}
