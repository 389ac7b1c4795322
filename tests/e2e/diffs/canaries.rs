//! Particular ways in which a secret could get out, and values that must stay readable.

use super::diff;
use super::planted::*;
use crate::support::*;

#[track_caller]
fn assert_masked(ns: &Namespace, commands: &[&str]) {
    let mut leaked = Vec::new();
    for command in commands {
        for format in ["table", "json", "yaml"] {
            let output = ns.run(&format!("{command} -o {format}"));
            assert!(matches!(output.code, Some(0 | 1)), "{output}");
            let printed = output.text();
            leaked.extend(
                printed.lines().filter(|line| leaks(line)).map(|line| format!("{command} -o {format}: {line}")),
            );
        }
    }
    assert!(leaked.is_empty(), "{}", leaked.join("\n"));
}

#[test]
#[ignore = "needs a control plane"]
fn no_diff_shows_a_secret_unless_asked_to() {
    let ns = planted("canary-diffs");
    let diffs = [
        "diff values web",
        "diff values web --all --to 1",
        "diff manifest web --to 1",
        "diff manifest web --from 1 --unfold",
        "diff chart web --to 1",
        "diff desired web",
        "diff live web",
        "get values web",
        "get manifest web",
        "get notes web",
        "compare web bare",
        "compare bare web --manifest",
    ];
    ns.deploy(Helm::V3, "bare", &Chart::empty(), json!({}));
    assert_masked(&ns, &diffs);
    for command in diffs {
        assert!(leaks(&ns.run(&format!("{command} --show-secrets")).stdout), "{command} has no canary to hide");
    }
    let printed = ns.run("diff values web --to 1").says("existingSecret: db-credentials").says("tag: 1.0.0");
    printed.says("postgres://web:‹masked").says("›@db/web");
}

#[test]
#[ignore = "needs a control plane"]
fn no_summary_plan_or_journal_entry_shows_a_secret() {
    let ns = planted("canary-plans");
    let failing = |message: String| json!({"conditions": [condition("Ready", "False", "UpgradeFailed", &message)]});
    ns.set_status("HelmRelease", "web", failing(format!("cannot use {MARK}-target-4 or {MARK}-document-4")));
    assert_masked(&ns, &["list"]);
    ns.set_status("HelmRelease", "web", failing(quoting(2)));
    let plans = ["rollback web 1 --dry-run", "fix web drift --dry-run", "suspend web --dry-run"];
    assert_masked(&ns, &["history web", "timeline", "doctor web", "doctor --live", "report web"]);
    assert_masked(&ns, &plans);
    assert!(!leaks(&ns.run("rollback web 1 --yes").ok().text()));
    assert_masked(&ns, &["resume web --dry-run", "report web"]);
    let journal = written_files(&ns.hrtop);
    assert!(journal.contains("rollback") && !leaks(&journal), "{journal}");
}

#[test]
#[ignore = "needs a control plane"]
fn values_from_a_secret_that_is_gone_stay_masked() {
    let ns = planted("canary-gone");
    ns.delete("Secret", "values");
    assert_masked(
        &ns,
        &["diff desired web", "diff values web --from 1", "diff manifest web", "history web", "report web"],
    );
    ns.run("diff values web").says("tag: 3.0.0");
}

#[test]
#[ignore = "needs a control plane"]
fn a_server_error_that_quotes_a_secret_is_masked() {
    let ns = Namespace::new("canary-error");
    for _ in 0..2 {
        ns.deploy(Helm::V3, "web", &Chart::app(), json!({"password": format!("{MARK} is no label")}));
    }
    ns.rewrite("web", 1, |body| {
        let invalid = format!(
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: bad, labels: {{a: {MARK} is no label}}}}\n"
        );
        body["manifest"] = json!(format!("{}\n{invalid}", text(&body["manifest"])));
    });
    for format in ["table", "json", "yaml"] {
        let output = ns.run(&format!("rollback web 1 --yes -o {format}")).exits(2).says("Invalid value");
        assert!(!leaks(&output.text()), "{output}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_fingerprint_shows_a_change_and_means_nothing_in_another_run() {
    let ns = Namespace::new("fingerprint");
    for (first, second) in [("a", "b"), ("b", "b")] {
        ns.deploy(
            Helm::V3,
            "web",
            &Chart::empty(),
            json!({"first": {"password": first}, "second": {"password": second}}),
        );
    }
    let [once, again] = [(); 2].map(|()| diff(&ns, "values web")["changes"].take());
    assert_eq!(items(&once).len(), 1);
    assert_ne!(once[0]["before"], once[0]["after"]);
    assert_ne!(once, again);
}

#[test]
#[ignore = "needs a control plane"]
fn an_everyday_word_as_a_password_does_not_hide_names() {
    let ns = Namespace::new("everyday");
    let container = json!({"name": "db", "image": "example.com/postgres:17"});
    let cron = json!({
        "schedule": "@daily",
        "jobTemplate": {"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}},
    });
    let chart = Chart::app()
        .object(json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "db"}, "spec": cron}));
    ns.deploy(Helm::V3, "web", &chart, json!({"password": "postgres", "admin": {"password": "password"}}));
    ns.run("diff manifest web").says("image: example.com/postgres:17").says("password: ‹masked");
}

#[test]
#[ignore = "needs a control plane"]
fn no_tab_of_the_dashboard_shows_a_secret() {
    let ns = planted("canary-screens");
    plant_pod_and_events(&ns);
    let terminal = ns.hrtop.terminal(&format!("open web -n {}", ns.name), 200, 120);
    terminal.wait_for("Overview");
    let screens = [
        ("3", "API_TOKEN"),
        ("4", "fromTarget"),
        ("5", "from Secret/values"),
        ("G", "set by kubectl-edit"),
        ("6", "an event says"),
        ("i", "Log in with"),
    ];
    for (key, sign) in screens {
        let screen = terminal.press(key).wait_for(sign).text();
        assert!(screen.contains("‹masked") && !leaks(&screen), "{screen}");
    }
    assert!(!terminal.raw().contains(MARK));
}
