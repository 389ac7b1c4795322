//! `--log-file` and `HRTOP_LOG`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::*;

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

fn has_line(log: &str, words: &[&str]) -> bool {
    log.lines().any(|line| words.iter().all(|word| line.contains(word)))
}

#[track_caller]
fn assert_line(log: &str, words: &[&str]) {
    assert!(has_line(log, words), "no line with {words:?} in:\n{log}");
}

fn release(prefix: &str) -> Namespace {
    let ns = Namespace::new(prefix);
    for replicas in [1, 2] {
        ns.deploy(Helm::V3, "web", &Chart::app(), json!({"replicas": replicas}));
    }
    ns
}

#[test]
#[ignore = "needs a control plane"]
fn requests_retries_and_steps_are_logged_and_the_output_stays_as_it_was() {
    let ns = release("log-command");
    let file = ns.hrtop.home().join("run.log");
    let without_log = ns.run("history web -o json").ok();
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_nth(1, Fault::Status(429), |call| call.path().ends_with(".web.v1"));
    let with_log = ns.hrtop.through(&proxy).run(&format!("history web -o json --log-file run.log -n {}", ns.name)).ok();
    assert_eq!(with_log.text(), without_log.text());
    ns.run("rollback web 1 --yes --log-file run.log").ok();

    let log = read(&file);
    assert_line(&log, &["WARN", "retrying a read", "busy"]);
    assert_line(&log, &["DEBUG", "request", "status=429"]);
    assert_line(&log, &["DEBUG", "request", "method=GET", "/secrets/sh.helm.release.v1.web.v1", "status=200"]);
    assert_line(&log, &["request", "method=PATCH", "/deployments/web", "status=200"]);
    assert_line(&log, &["INFO", "step", "Deployment/web", "status=Done"]);
    assert_line(&log, &["INFO", "action", "Roll back", "phase=Done"]);
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
#[ignore = "needs a control plane"]
fn the_dashboard_logs_its_watches_and_nothing_of_that_reaches_the_screen() {
    let ns = release("log-dashboard");
    let hrtop = ns.hrtop.with_env("HRTOP_LOG", "trace");
    let file = hrtop.home().join("run.log");
    let mut terminal = hrtop.terminal(&format!("--log-file run.log -n {}", ns.name), 120, 35);
    terminal.wait_for("1 release");
    wait_until("a watch to be logged", || has_line(&read(&file), &["watch started", "kind=\"Secret\""]));
    terminal.press("q");
    assert_eq!(terminal.wait_for_exit(), 0);
    for word in ["DEBUG", "INFO", "watch started", "method="] {
        assert!(read(&file).contains(word) && !terminal.raw().contains(word), "{word}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn the_variable_sets_the_level_or_names_the_file() {
    let ns = release("log-variable");
    let home = ns.hrtop.home();
    let run = |setting: &str, words: &str| {
        ns.hrtop.with_env("HRTOP_LOG", setting).run(&format!("{words} -n {}", ns.name)).ok();
    };
    run("named.log", "list");
    assert_line(&read(home.join("named.log")), &["DEBUG", "request"]);

    run("off", "list --log-file off.log");
    run("ignored.log", "list --log-file flag.log");
    assert!(!home.join("off.log").exists() && !home.join("ignored.log").exists());
    assert_line(&read(home.join("flag.log")), &["request"]);

    run("info", "restart web --yes");
    let log = read(ns.hrtop.state_dir().join("hrtop.log"));
    assert_line(&log, &["INFO", "step"]);
    assert!(!log.contains("DEBUG"), "{log}");
}

#[test]
fn a_log_file_that_cannot_be_opened_is_an_error() {
    Hrtop::offline().run("list --demo --log-file no/such/folder.log").exits(2).says("cannot open the log file");
}
