//! The demo does what the guide says.

use crate::previews::with_renderers;
use crate::support::keys::{ENTER, ESC};
use crate::support::*;

/// The demo writes into the temporary folder.
fn visitor() -> Hrtop {
    let hrtop = Hrtop::offline();
    hrtop.with_env("TMPDIR", hrtop.home().to_str().unwrap())
}

fn apply(terminal: &Terminal, key: &str) {
    terminal.press(key).wait_for("y apply").press("y").wait_for("✔ Done").press(ESC).wait_for_absence("✔ Done");
}

#[test]
fn a_cleanup_prints_a_restore_that_works_and_the_next_run_starts_afresh() {
    let hrtop = visitor();
    let cleanup = hrtop.run("cleanup airflow-airflow -n airflow --yes --demo").ok().stdout;
    let restore = cleanup.split_once("To undo: hrtop ").unwrap().1;
    hrtop.run(&format!("{restore} --yes")).ok().says("✔ done  restore  Deployment/airflow-airflow");
    hrtop.run("list --demo").ok().says("Duplicate");
    assert!(!hrtop.run("timeline --demo").ok().stdout.contains("Clean up"));
    assert!(!hrtop.state_dir().exists());
}

#[test]
fn a_rollback_cures_the_pods_and_a_resume_breaks_them_again() {
    let hrtop = visitor();
    let terminal = hrtop.terminal("--demo --filter shop/cart", 140, 35);
    terminal.wait_for("● live").wait_for("✖ Down");
    apply(&terminal, "b");
    terminal.wait_for("‖ Held").wait_for("pods 2/2");
    terminal.press("s").wait_for("y apply").press("y").wait_for("confirmed again").wait_for("Git still has what");
    apply(&terminal, "");
    terminal.wait_for("✖ Down").wait_for("revision 4").wait_for("pods 0/2");
}

#[test]
fn a_resume_deploys_the_chart_that_was_waiting() {
    let hrtop = visitor();
    let terminal = hrtop.terminal("--demo", 140, 35);
    terminal.wait_for("● live").press("/keycloak").press(ENTER).wait_for("resuming changes chart");
    apply(&terminal, "s");
    terminal.wait_for("✔ Ready").wait_for("chart keycloak 24.4.9");
}

#[test]
fn a_fix_is_followed_until_its_finding_clears() {
    for (release, code) in [("mysql", "config-not-rolled"), ("payments", "values-not-applied")] {
        visitor().run(&format!("fix {release} {code} -n shop --yes --demo")).ok().says("finding has cleared");
    }
}

#[test]
#[ignore = "needs helm and kubectl"]
fn git_can_be_compared_and_previewed() {
    let hrtop = with_renderers(&visitor(), Helm::V4);
    hrtop.run("diff git checkout --demo").ok().says("apps/checkout.yaml");
    hrtop.run("diff git vault --demo").exits(1).says("tag: 1.17.2");
    hrtop.run("preview --git vault --demo").ok().says("reproduces revision 2");
    let trace = hrtop.run("trace cert-manager --demo").stdout;
    let error = trace.split_once("yaml: line").unwrap().1.lines().next().unwrap();
    hrtop.run("diff git cert-manager --demo").exits(2).says(error);
}
