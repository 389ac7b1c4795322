//! The dashboard over both of the demo's clusters.

use super::TestDashboard;
use crate::tui::state::Overlay;

impl TestDashboard {
    async fn switch(&mut self, contexts: &str, clusters: usize) {
        self.press(":ctx space").await.type_word(contexts);
        self.type_word("enter");
        self.until(|dashboard| dashboard.runner.ui.releases.clusters.len() == clusters).await;
        self.settle().await;
    }

    async fn with_both(columns: u16, rows: u16, settings: &str) -> Self {
        let mut dashboard = Self::configured(columns, rows, settings).await;
        dashboard.switch("staging,prod-*", 2).await;
        dashboard
    }

    fn cluster_of_plan(&self) -> Option<&str> {
        let Some(Overlay::Dialog(dialog)) = &self.runner.ui.overlay else { return None };
        Some(dialog.cluster.name())
    }
}

#[tokio::test]
async fn screens_of_two_clusters() {
    let mut dashboard = TestDashboard::with_both(80, 24, "").await;
    for (name, columns, rows, keys) in [
        ("clusters_small", 80, 24, "g"),
        ("clusters_large", 200, 50, "g"),
        ("matrix", 80, 24, "M"),
        ("compare_small", 80, 24, "esc /storefront enter ="),
        ("compare_large", 200, 50, "g"),
    ] {
        dashboard.terminal.backend_mut().resize(columns, rows);
        let screen = dashboard.press(keys).await.screen();
        insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
            insta::assert_snapshot!(name, screen)
        });
    }
}

#[tokio::test]
async fn switching_context_keeps_the_filter_and_the_selected_release() {
    let mut dashboard = TestDashboard::open(120, 30).await;
    dashboard.press("/ns:shop enter g").await.select("shop/redis").await;
    dashboard.switch("staging,prod-eu", 2).await;
    assert_eq!(dashboard.selected(), "prod-eu shop/redis");
    dashboard.switch("staging", 1).await;
    assert_eq!(dashboard.selected(), "shop/redis");
    assert!(dashboard.screen().contains("Releases · /ns:shop"), "{}", dashboard.screen());
}

#[tokio::test]
async fn marks_in_two_clusters_can_be_compared_and_not_acted_on() {
    let mut dashboard = TestDashboard::with_both(120, 30, "").await;
    dashboard.press("/shop/redis enter g space space").await;
    for key in ["s", "R", "D", "K"] {
        assert!(dashboard.press(key).await.screen().contains("a plan is for one cluster"), "{key}");
        assert!(dashboard.runner.ui.overlay.is_none(), "{key}");
    }
    assert!(dashboard.press("=").await.screen().contains("version: 20.12.0"), "{}", dashboard.screen());
}

#[tokio::test]
async fn a_plan_is_for_the_cluster_of_the_marked_release_and_not_of_the_cursor() {
    let mut dashboard = TestDashboard::with_both(120, 30, "").await;
    dashboard.press("/shop/redis enter g space").await;
    assert_eq!(dashboard.selected(), "staging shop/redis");
    assert_eq!(dashboard.press("s").await.cluster_of_plan(), Some("prod-eu"));
    assert_eq!(dashboard.press("esc K enter").await.cluster_of_plan(), Some("prod-eu"));
}

#[tokio::test]
async fn each_cluster_is_read_only_on_its_own() {
    let mut dashboard = TestDashboard::with_both(160, 30, "readonlyContexts: ['prod-*']").await;
    assert!(dashboard.screen().contains("prod-eu [read-only] ●"), "{}", dashboard.screen());
    assert!(dashboard.press("/shop/redis enter g s").await.screen().contains("read-only in prod-eu"));
    assert_eq!(dashboard.press("down s").await.cluster_of_plan(), Some("staging"));
}

#[tokio::test]
async fn a_bad_filter_says_why_and_keeps_the_last_list() {
    let mut dashboard = TestDashboard::open(160, 30).await;
    let screen = dashboard.press("/redis|imgae:x enter").await.screen();
    assert!(screen.contains("`imgae:` is not a field"), "{screen}");
    assert!(dashboard.runner.ui.overlay.is_some());
    assert_eq!(dashboard.selected(), "shop/redis");
}

#[tokio::test]
async fn the_image_that_a_filter_matched_is_shown() {
    let screen = TestDashboard::open(100, 14).await.press("/image:redis").await.screen();
    assert!(screen.contains("registry.example.com/redis:"), "{screen}");
}
