//! The commands that read several clusters, and those that refuse to write to them.

use super::{Clusters, each};
use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn every_command_that_lists_reads_each_cluster_and_puts_the_worst_first() {
    let clusters = Clusters::with_web("clusters-list");
    clusters.prod.restate("web", 1, "pending-install", 50);
    clusters.configure("contextGroups:\n  both: ['stag*', prod]\n");

    let list = clusters.run("list --contexts both -o json").ok().json();
    assert_eq!(each(&list["releases"], "context"), ["prod", "staging"]);
    assert_eq!(each(&list["releases"], "chartVersion"), ["1.0.0", "1.1.0"]);
    assert_eq!(list["blindSpots"], json!([]));
    clusters.run("list --contexts both").ok().says("CLUSTER");

    let doctor = clusters.run("doctor --contexts both -o json").exits(1).json();
    let stuck = items(&doctor["findings"]).iter().find(|finding| finding["code"] == "stuck-pending").unwrap();
    assert_eq!(stuck["context"], "prod");
    assert!(text(&stuck["command"]).ends_with(" --context prod"), "{stuck}");
    // Without the flag, a pasted command would go to the current context.
    clusters.run("doctor --context prod").exits(1).says(" --context prod");

    let timeline = clusters.run("timeline --contexts both -o json").ok().json();
    assert_eq!(each(&timeline["events"], "context"), ["staging", "prod"]);
    let heading = format!("### `prod {}/web` is Stuck", clusters.prod.name);
    clusters.run("report --contexts both").ok().says("in `staging`, `prod`").says(&heading);
    clusters.run("history web --contexts both").exits(2).says("ambiguous").says("--context prod");
    clusters.run("list --contexts staging,dev-*").exits(2).says("no context matches dev-*");
}

#[test]
#[ignore = "needs a control plane"]
fn a_cluster_that_cannot_be_read_is_a_blind_spot_and_never_an_empty_one() {
    let clusters = Clusters::with_web("clusters-dead");
    let list = clusters.run("list --contexts rejecting,no-plugin,staging -o json").ok().json();
    assert_eq!(each(&list["releases"], "context"), ["staging"]);
    assert_eq!(each(&list["blindSpots"], "what"), ["context rejecting", "context no-plugin"]);
    assert!(each(&list["blindSpots"], "why")[0].contains("log in again"), "{list}");
    assert!(clusters.rejecting.faults() > 0);

    for command in ["timeline", "report"] {
        clusters.run(&format!("{command} --contexts rejecting,staging")).ok().says("context rejecting");
    }
    clusters.run("doctor --contexts rejecting,staging").exits(1).says("cannot read context rejecting");
    clusters.run("compare web --contexts staging,rejecting").exits(2).says("cannot read context rejecting");
    let given_up = clusters.run("list --contexts silent,rejecting --context-timeout 1s").exits(2);
    given_up.says("context silent: no answer within 1s").says("context rejecting");
}

#[test]
#[ignore = "needs a control plane"]
fn a_table_does_not_wait_for_a_cluster_that_never_answers() {
    let clusters = Clusters::with_web("clusters-silent");
    let words = clusters.words("list --contexts silent,staging,prod --context-timeout 0 --request-timeout 0");
    let terminal = clusters.hrtop.terminal(&words, 160, 24);
    terminal.wait_for("app 1.1.0").wait_for("app 1.0.0").wait_for("Waiting for silent.");
    assert!(clusters.silent.faults() > 0);
}

#[test]
#[ignore = "needs a control plane"]
fn a_late_cluster_is_printed_when_it_answers() {
    let clusters = Clusters::with_web("clusters-late");
    let gate = std::sync::Arc::new(std::sync::OnceLock::new());
    let opened = gate.clone();
    clusters.slow.intercept(move |_| *opened.wait());
    let words = clusters.words("list --contexts slow,prod --context-timeout 0");
    let mut terminal = clusters.hrtop.terminal(&words, 160, 24);
    assert!(!terminal.wait_for("Waiting for slow.").text().contains("app 1.1.0"));
    gate.set(None).unwrap();
    terminal.wait_for("app 1.1.0");
    assert_eq!(terminal.wait_for_exit(), 0);
}

#[test]
#[ignore = "needs a control plane"]
fn a_write_with_several_contexts_is_refused_before_any_request() {
    let clusters = Clusters::with_web("clusters-write");
    for command in ["rollback web 1", "suspend web", "cleanup web", "fix web drift", "restart web"] {
        for contexts in ["staging,prod", "prod"] {
            clusters.run(&format!("{command} --yes --contexts {contexts}")).exits(2).says("exactly one cluster");
        }
    }
    assert!(clusters.staging.hrtop.requests().is_empty());
    assert!(clusters.prod.hrtop.requests().is_empty());
}
