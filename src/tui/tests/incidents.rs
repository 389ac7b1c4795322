//! One row for one cause, one plan for many releases, and what the dashboard remembers.

use serde_json::json;

use super::*;
use crate::helm::testing::minutes_ago;

const BROKEN_BY_COMMIT: [&str; 3] = ["shop/cart", "shop/pricing", "shop/shipping"];

impl TestDashboard {
    /// The releases that have a line of their own.
    fn visible(&self, releases: [&str; 3]) -> usize {
        let entries = self.runner.ui.list.entries.iter();
        entries
            .filter_map(|entry| entry.release())
            .filter(|row| releases.contains(&row.id.to_string().as_str()))
            .count()
    }

    fn page(&self) -> String {
        self.runner.ui.screens.last().unwrap().pane().text()
    }

    /// Says how many of the two pods of a Deployment in `shop` are ready, as its controller would.
    async fn set_ready(&self, name: &str, ready: u32) {
        let status = if ready == 0 { "False" } else { "True" };
        let available = json!({"type": "Available", "status": status, "lastTransitionTime": minutes_ago(5)});
        let patch = json!({"status": {
            "observedGeneration": 100, "replicas": 2, "updatedReplicas": 2, "readyReplicas": ready,
            "availableReplicas": ready, "conditions": [available],
        }});
        let address = Resource::DEPLOYMENT.at("shop", name);
        self.other.write(&Write::new(&address, Mutation::MergePatch(patch))).await.unwrap();
    }
}

#[tokio::test]
async fn an_incident_is_one_row_that_unfolds_and_folds() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    assert_eq!(dashboard.visible(BROKEN_BY_COMMIT), 0);
    assert_eq!(dashboard.press("g j enter").await.visible(BROKEN_BY_COMMIT), 3);
    assert_eq!(dashboard.press("j").await.selected(), "shop/cart");
    assert_eq!(dashboard.press("left").await.visible(BROKEN_BY_COMMIT), 0);
    assert_eq!(dashboard.press("/shipping enter").await.selected(), "shop/shipping");
}

#[tokio::test]
async fn a_dead_node_is_not_answered_with_a_rollback() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    let screen = dashboard.press("g").await.screen();
    assert!(screen.contains("node prod-eu-d1 is not ready") && !screen.contains("b roll back"), "{screen}");
}

#[tokio::test]
async fn the_releases_of_a_commit_go_back_with_one_plan_and_are_handed_back_with_another() {
    let mut dashboard = TestDashboard::open(120, 45).await;
    dashboard.press("g j b").await.shows("Roll back 3 releases from commit 5d2e9ab").await;
    dashboard.press("y").await.shows("Done").await;
    dashboard.press("esc").await.shows("rolled back from commit 5d2e9ab; 3 releases not recovered yet").await;
    for name in ["cart", "pricing", "shipping"] {
        dashboard.set_ready(name, 2).await;
    }
    dashboard.shows("rolled back from commit 5d2e9ab; Git still has it").await;

    let page = dashboard.press("A").await.page();
    let recovered = page.lines().find(|line| line.contains("`shop/shipping`) were down"));
    assert!(recovered.is_some_and(|line| line.contains("crashing since commit 5d2e9ab")), "{page}");
    assert!(page.contains("a revert of `commit 5d2e9ab`"), "{page}");

    dashboard.press("esc /commit:5d2e9ab enter g s").await.shows("Resume shop/cart, shop/pricing, shop/shipping").await;
}

#[tokio::test]
async fn marked_rows_are_rolled_back_or_restarted_together() {
    let mut dashboard = TestDashboard::open(120, 45).await;
    dashboard.press("/catalog enter space esc /storefront enter space esc b").await.shows("Roll back 2 releases").await;
    dashboard.press("esc P y").await.shows("Done").await;
    for name in ["catalog", "storefront"] {
        let deployment = dashboard.other.get(&Resource::DEPLOYMENT.at("shop", name)).await.unwrap().unwrap();
        assert!(deployment.to_string().contains("kubectl.kubernetes.io/restartedAt"), "{name}");
    }
}

#[tokio::test]
async fn an_outage_that_nobody_watched_rings_once_is_marked_and_is_remembered() {
    let mut dashboard = TestDashboard::open(140, 50).await;
    assert!(dashboard.alerts.is_empty(), "what was down at the start is no news");
    assert_eq!(draw::title(&dashboard.runner.ui), "✖ 7 down · hrtop prod-eu");

    dashboard.set_ready("catalog", 0).await;
    dashboard.shows("8 down").await;
    dashboard.set_ready("catalog", 2).await;
    dashboard.shows("7 down").await;
    dashboard.settle().await;
    assert_eq!(dashboard.alerts, [None]);
    let is_marked =
        |dashboard: &TestDashboard| dashboard.screen().lines().any(|it| it.contains('•') && it.contains("catalog"));
    assert!(is_marked(&dashboard), "{}", dashboard.screen());
    assert!(!is_marked(dashboard.press("j").await));

    let page = dashboard.press("A").await.page();
    assert!(page.contains("`shop/catalog` was down for 5m"), "{page}");
    let timeline = dashboard.press("esc T").await.page();
    assert!(timeline.lines().any(|line| line.contains("shop/catalog") && line.contains("recovered")), "{timeline}");
}

#[tokio::test]
async fn the_alert_can_be_a_notification_or_off() {
    for (setting, expected) in [("notification", vec![Some("hrtop: shop/catalog down".to_owned())]), ("off", vec![])] {
        let mut dashboard = TestDashboard::configured(140, 40, &format!("alert: {setting}")).await;
        dashboard.set_ready("catalog", 0).await;
        dashboard.shows("8 down").await;
        assert_eq!(dashboard.alerts, expected);
    }
}

#[tokio::test]
async fn the_hand_over_is_a_page_on_screen_and_markdown_when_copied() {
    let mut dashboard = TestDashboard::open(120, 40).await;
    let screen = dashboard.press("A c").await.screen();
    assert!(screen.contains("Broken:") && !screen.contains("**") && !screen.contains("# "), "{screen}");
    assert!(dashboard.copied.unwrap().contains("- **Broken:**"));
}

#[tokio::test]
async fn the_hash_that_an_incident_quotes_finds_its_releases() {
    let screen = TestDashboard::open(120, 30).await.press("/5d2e9ab enter").await.screen();
    assert!(screen.contains("cart") && !screen.contains("checkout"), "{screen}");
}
