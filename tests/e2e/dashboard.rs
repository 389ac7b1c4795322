//! The real binary's dashboard in a pseudo-terminal.

use crate::support::keys::{BACKSPACE, CTRL_C, CTRL_Z, DOWN, ENTER, ESC};
use crate::support::*;

fn demo(columns: u16, rows: u16) -> (Hrtop, Terminal) {
    let hrtop = Hrtop::offline();
    let terminal = hrtop.terminal("--demo", columns, rows);
    (hrtop, terminal)
}

fn is_restored(terminal: &Terminal) -> bool {
    let screen = terminal.screen();
    terminal.is_cooked()
        && !screen.alternate_screen()
        && !screen.hide_cursor()
        && !screen.bracketed_paste()
        && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
}

fn managed_release(prefix: &str) -> Namespace {
    let ns = Namespace::new(prefix);
    ns.plane.pretend_flux_runs();
    for replicas in [1, 2] {
        ns.deploy(
            Helm::V4,
            "web",
            &Chart::app().made_by_flux(&ns.name, "web"),
            json!({"replicas": replicas, "password": "c4nary-dashboard"}),
        );
    }
    ns.helmrelease(Engine::New, "web", json!({}));
    ns
}

#[test]
fn the_worst_cause_needs_no_key_a_diff_one_and_a_rollback_two() {
    let (_hrtop, terminal) = demo(80, 24);
    terminal.wait_for("[demo]").wait_for("node prod-eu-d1 is not ready");
    terminal.press("/shop/checkout").press(ENTER).wait_for("a pod is in a crash loop (CrashLoopBackOff");
    terminal.press("d").wait_for("restarts pods");
    terminal.press("b").wait_for("y apply").press("y").wait_for("✔ Done");
    terminal.press(ESC).wait_for_absence("✔ Done").press("1").wait_for("rolled back to 17");
}

#[test]
fn the_demos_loop_keeps_ticking() {
    let (_hrtop, terminal) = demo(120, 35);
    terminal.wait_for("Looping").press("/search").press(ENTER).press("w").wait_for("482…");
}

#[test]
#[ignore = "needs a control plane"]
fn a_loop_of_real_changes_shows_its_diff_on_a_small_screen_and_no_pruning() {
    let ns = Namespace::new("flipflop");
    for replicas in [1, 2, 1, 2] {
        ns.deploy(Helm::V4, "web", &Chart::app().made_by_flux(&ns.name, "web"), json!({"replicas": replicas}));
    }
    ns.helmrelease(Engine::New, "web", json!({}));
    let terminal = ns.hrtop.terminal(&format!("-n {}", ns.name), 80, 24);
    terminal.wait_for("1 release").press("w").wait_for("↻ Running").wait_for("+ replicas: 2");
    assert!(!terminal.text().contains("prunes"), "{}", terminal.text());
}

#[test]
fn the_terminal_is_restored_however_it_ends() {
    let endings: [fn(&Terminal); 4] =
        [|it| _ = it.press("q"), |it| _ = it.press(CTRL_C), |it| it.signal("TERM"), |it| it.signal("HUP")];
    for end in endings {
        let (_hrtop, mut terminal) = demo(80, 24);
        terminal.wait_for("33 releases");
        assert!(!is_restored(&terminal));
        end(&terminal);
        assert_eq!(terminal.wait_for_exit(), 0);
        wait_until("the terminal to be restored", || is_restored(&terminal));
    }
}

#[test]
fn a_key_that_comes_with_a_resize_is_read_without_another() {
    let (_hrtop, terminal) = demo(80, 24);
    terminal.wait_for("33 releases").press(":000");
    // The two must meet within microseconds, which happens in a few rounds of a hundred.
    for round in 1..300 {
        (0..20).for_each(|wider| _ = terminal.resize(80 + wider, 24));
        terminal.press(&format!("{}{round:03}", BACKSPACE.repeat(3))).wait_for(&format!(":{round:03}"));
    }
}

#[test]
fn a_long_burst_of_input_is_read_to_its_end() {
    let (_hrtop, mut terminal) = demo(80, 24);
    // Stopped, so that more is waiting than one read takes.
    terminal.wait_for("33 releases").signal("STOP");
    terminal.press(&DOWN.repeat(500)).press(CTRL_C).signal("CONT");
    assert_eq!(terminal.wait_for_exit(), 0);
}

#[test]
fn ctrl_z_gives_the_terminal_back_and_takes_it_again() {
    let (_hrtop, terminal) = demo(80, 24);
    terminal.wait_for("33 releases").press(CTRL_Z);
    wait_until("the terminal to be restored", || is_restored(&terminal));
    wait_until("the dashboard to come back", || {
        terminal.signal("CONT");
        terminal.text().contains("33 releases") && !terminal.is_cooked()
    });
}

#[test]
fn a_tiny_terminal_says_so_and_recovers() {
    let (_hrtop, terminal) = demo(20, 5);
    terminal.wait_for("Terminal too small").resize(80, 24).wait_for("33 releases");
}

#[test]
fn no_color_leaves_only_bold_dim_and_reverse() {
    let terminal = Hrtop::offline().with_env("NO_COLOR", "1").terminal("--demo", 100, 30);
    terminal.wait_for("crashing since commit").press("jd").wait_for("restarts pods");
    let screen = terminal.screen();
    let mut cells = (0..30)
        .flat_map(|row| (0..100).map(move |column| (row, column)))
        .filter_map(|(row, column)| screen.cell(row, column));
    assert!(cells.clone().all(|cell| (cell.fgcolor(), cell.bgcolor()) == Default::default()));
    assert!(cells.any(vt100::Cell::inverse), "the selection and changed words still stand out");
}

#[test]
fn a_pane_is_saved_masked_and_never_over_a_file() {
    let (hrtop, terminal) = demo(200, 35);
    let file = hrtop.home().join("values.txt");
    let save = || terminal.press("S\x15").press(file.to_str().unwrap()).press(ENTER);
    terminal.wait_for("● live").press("/shop/checkout").press(ENTER).press("v").wait_for("currency: EUR");
    save().wait_for("saved ");
    assert!(std::fs::read_to_string(&file).unwrap().contains("password: ‹masked"));
    save().wait_for("cannot save");
}

#[test]
#[ignore = "needs a control plane"]
fn a_helm_upgrade_appears_with_its_diff_without_a_key() {
    let ns = managed_release("follow");
    let terminal = ns.hrtop.terminal(&format!("open deployment/web -n {}", ns.name), 140, 35);
    terminal.wait_for("Overview").press("4").wait_for("replicas: 2");
    ns.deploy(Helm::V4, "web", &Chart::app(), json!({"replicas": 7}));
    terminal.wait_for("#3 deployed").wait_for("replicas: 7");
}

#[test]
#[ignore = "needs a control plane"]
fn the_live_and_desired_comparisons_follow_edits() {
    let ns = managed_release("live-tab");
    let values = |text: &str| {
        let data = json!({"values.yaml": text});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "more"}, "data": data});
        ns.apply("kubectl", object)
    };
    values("");
    ns.edit("HelmRelease", "web", json!({"spec": {"valuesFrom": [{"kind": "ConfigMap", "name": "more"}]}}));
    let terminal = ns.hrtop.terminal(&format!("open web -n {}", ns.name), 140, 35);
    terminal.wait_for("Overview").press("5").wait_for("Live     ✔ same").press("G").wait_for("No differences");
    ns.edit("Deployment", "web", json!({"spec": {"replicas": 9}}));
    terminal.wait_for("replicas: 9").wait_for("set by");

    terminal.wait_for("Live     ≠ differs").press("kk").wait_for("▸Desired").wait_for("No differences");
    values("logLevel: trace\n");
    terminal.wait_for("logLevel: trace").wait_for("from ConfigMap/more");
}

#[test]
#[ignore = "needs a control plane"]
fn browsing_every_screen_writes_nothing_and_shows_no_secret() {
    let ns = managed_release("browse");
    let terminal = ns.hrtop.terminal(&format!("-n {}", ns.name), 140, 45);
    terminal.wait_for("1 release").press(ENTER).wait_for("Objects");
    let tabs = [
        ("2", "Deployment/web"),
        ("3", "replicas: 2"),
        ("4", "spec.replicas"),
        ("C", "Chart ·"),
        ("5", "Comparisons"),
        ("G", "Live ·"),
        ("6", "No events"),
    ];
    let pages = [
        ("v", "‹masked"),
        ("m", "kind: Secret"),
        ("y", "kind: HelmRelease"),
        ("w", " now"),
        ("H", "│ Findings"),
        ("T", "replicas 1 → 2"),
    ];
    for (key, shown) in tabs.into_iter().chain(pages) {
        terminal.press(key).wait_for(shown);
    }
    assert!(!terminal.raw().contains("c4nary"));
    let requests = ns.hrtop.requests();
    assert!(!requests.is_empty() && !requests.iter().any(AuditEntry::has_write_verb));
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_is_reconciled_and_rolled_back_from_the_dashboard() {
    let ns = managed_release("dashboard-act");
    let terminal = ns.hrtop.terminal(&format!("-n {}", ns.name), 120, 35);
    terminal.wait_for("1 release").press("R").wait_for("y apply").press("y");
    let token = wait_for("the request", || {
        ns.get("HelmRelease", "web")["metadata"]["annotations"].get("reconcile.fluxcd.io/requestedAt").cloned()
    });
    ns.set_status("HelmRelease", "web", json!({"lastHandledReconcileAt": token}));
    terminal.wait_for("✔ Done").press(ENTER).wait_for_absence("✔ Done");

    terminal.press("b").wait_for("y apply").press("y").wait_for("✔ Done").press(ENTER).wait_for("‖ Held");
    assert_eq!(ns.statuses("web"), ["superseded", "superseded", "deployed"]);
    assert_eq!(
        (&ns.get("Deployment", "web")["spec"]["replicas"], &ns.get("HelmRelease", "web")["spec"]["suspend"]),
        (&json!(1), &json!(true))
    );
}

#[test]
#[ignore = "needs a control plane"]
fn quitting_during_a_rollback_leaves_no_record_pending() {
    let ns = Namespace::new("dashboard-quit");
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "example.com/a"}]});
    let hook = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "hang", "annotations": {"helm.sh/hook": "pre-rollback"}},
        "spec": {"template": {"spec": pod}},
    });
    for replicas in [1, 2] {
        ns.deploy(Helm::V3, "web", &Chart::app().object(hook.clone()), json!({"replicas": replicas}));
    }
    let mut terminal = ns.hrtop.terminal(&format!("-n {}", ns.name), 120, 35);
    terminal.wait_for("1 release").press("b").wait_for("y apply").press("y");
    wait_until("the hook to start", || ns.has("Job", "hang"));
    terminal.press(CTRL_C);
    assert_eq!(terminal.wait_for_exit(), 0);
    assert_eq!(ns.statuses("web"), ["superseded", "deployed", "failed"]);
}
