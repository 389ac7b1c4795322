//! The dashboard over several real clusters.

use std::sync::{Arc, OnceLock};

use super::{Clusters, merged_kubeconfig};
use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn the_list_and_the_matrix_show_the_clusters_that_answer_and_name_those_that_do_not() {
    let clusters = Clusters::with_web("screens-dead");
    let words = clusters.words("--contexts staging,silent,prod,no-plugin --request-timeout 0");
    let terminal = clusters.hrtop.terminal(&words, 200, 30);
    terminal.wait_for("app 1.1.0").wait_for("app 1.0.0");
    terminal.wait_for("staging ●  silent ◐ loading  prod ●  no-plugin ✖ not connected");
    terminal.press("M").wait_until("a cell for each cluster", |screen| {
        screen.lines().any(|line| {
            let cells: Vec<&str> = line.split_whitespace().filter(|cell| *cell == "?" || cell.contains('.')).collect();
            line.contains('≠') && cells == ["1.1.0", "?", "1.0.0", "?"]
        })
    });
    terminal.press("B").wait_for("cannot read context silent: it has not answered yet");
}

#[test]
#[ignore = "needs a control plane"]
fn an_action_without_a_release_says_to_wait_while_any_cluster_is_loading() {
    let clusters = Clusters::with_web("screens-early");
    let words = clusters.words("--contexts staging,silent --request-timeout 0");
    let terminal = clusters.hrtop.terminal(&words, 200, 30);
    terminal.wait_for("staging ●  silent ◐ loading");
    terminal.press("/no-such-release\r").wait_for("No release matches");
    terminal.press("R").wait_for("the releases are still loading");
}

#[test]
#[ignore = "needs a control plane"]
fn a_comparison_follows_both_clusters() {
    let clusters = Clusters::with_web("screens-compare");
    let terminal = clusters.hrtop.terminal(&clusters.words("--contexts staging,prod"), 200, 60);
    terminal.wait_for("app 1.1.0").wait_for("app 1.0.0").press("=");
    terminal.wait_for("logLevel: debug").wait_for("logLevel: warn").wait_for("ConfigMap/web");
    clusters.prod.deploy(Helm::V3, "web", &Chart::app().version("1.1.0"), json!({"logLevel": "debug"}));
    terminal.wait_for("No differences.");
}

/// `slow` and `prod` have a release of the same name. The plan for the first is held up until one for the second is
/// on screen.
#[test]
#[ignore = "needs a control plane"]
fn neither_an_action_nor_a_late_reply_lands_in_the_wrong_cluster() {
    let clusters = Clusters::with_web("screens-write");
    for ns in [&clusters.staging, &clusters.prod] {
        ns.helmrelease(Engine::New, "web", json!({}));
    }
    let terminal = clusters.hrtop.terminal(&clusters.words("--contexts slow,prod"), 200, 40);
    terminal.wait_for("app 1.1.0").wait_for("app 1.0.0");
    terminal.press("/context:slow\r").wait_for_absence("app 1.0.0");

    let gate = Arc::new(OnceLock::new());
    let opened = gate.clone();
    clusters.slow.reset();
    clusters.slow.intercept(move |_| *opened.wait());
    terminal.press("s").wait_for(" in slow");
    wait_until("the plan to be held up", || {
        clusters.slow.calls().iter().any(|call| call.path().contains("helmreleases"))
    });
    terminal.press(keys::ESC).wait_for_absence(" in slow");
    terminal.press("/\x15context:prod\r").wait_for_absence("app 1.1.0");
    terminal.press("s").wait_for(" in prod").wait_for("y apply");
    gate.set(None).unwrap();
    // The slow cluster's answers are getting through again once this shows in the header.
    clusters.staging.deploy(Helm::V3, "late", &Chart::empty(), json!({}));
    terminal.wait_for("3 releases").wait_for(" in prod");
    wait_until("the plan to take its confirmation", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        terminal.text().contains("Done.") || terminal.press("y").text().contains("Done.")
    });

    assert_eq!(clusters.prod.hrtop.changes(), ["patch helmreleases/web"]);
    assert_eq!(clusters.staging.hrtop.changes(), [] as [&str; 0]);
    let journal = std::fs::read_to_string(clusters.hrtop.state_dir().join("journal.jsonl")).unwrap();
    assert!(journal.lines().all(|line| line.contains(r#""context":"prod""#)), "{journal}");
}

#[test]
#[ignore = "needs a control plane"]
fn the_matrix_fits_twenty_clusters_on_a_small_screen() {
    let clusters = Clusters::with_web("twenty");
    let names = Vec::from_iter((1..=20).map(|number| format!("region-{number:02}")));
    let behind = |name: &str| if name == "region-20" { &clusters.prod } else { &clusters.staging };
    let contexts = Vec::from_iter(names.iter().map(|name| (name.as_str(), behind(name).hrtop.kubeconfig())));
    let hrtop = clusters.hrtop.with_kubeconfig(&merged_kubeconfig(&contexts));
    let terminal = hrtop.terminal(&clusters.words("--contexts region-*"), 80, 24);
    terminal.wait_for("20 releases").press("M").wait_for("A=region-01").wait_for("T=region-20");
    terminal.wait_until("a cell for each cluster in one line", |screen| {
        screen.lines().any(|line| line.contains("web") && line.matches('1').count() >= 19 && line.contains("1.1.0"))
    });
}
