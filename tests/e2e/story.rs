//! The timeline's events, and the reports.

use crate::support::*;

fn add_event(ns: &Namespace, about: (&str, &str), reason: &str, message: &str, minutes: i64) {
    let (kind, name) = about;
    let annotations = json!({"kustomize.toolkit.fluxcd.io/revision": format!("main@sha1:{}", "a78b4e4f".repeat(5))});
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": unique(name), "annotations": annotations},
        "involvedObject": {"kind": kind, "namespace": ns.name, "name": name},
        "type": if reason.ends_with("Failed") { "Warning" } else { "Normal" },
        "reason": reason,
        "message": message,
        "firstTimestamp": minutes_ago(minutes),
        "lastTimestamp": minutes_ago(minutes),
    });
    ns.apply("tests", event);
}

#[test]
#[ignore = "needs a control plane"]
fn the_timeline_merges_commits_revisions_events_and_actions_and_folds_repeats() {
    let ns = Namespace::new("story");
    for replicas in [2, 3, 3, 3] {
        ns.deploy(Helm::V3, "web", &Chart::app(), json!({"replicas": replicas}));
    }
    ns.retime("web", 10, 20);
    ns.helmrelease(Engine::New, "web", json!({}));
    ns.kustomization_that_applied(&[("1111111", 90)]);
    let applied = format!("HelmRelease/{0}/web configured\nHelmRelease/{0}/old deleted", ns.name);
    add_event(&ns, ("Kustomization", "apps"), "Progressing", &applied, 42);
    add_event(&ns, ("HelmRelease", "old"), "UninstallFailed", "cannot use Zq9x-of-a-deleted-release", 41);
    add_event(&ns, ("HelmRelease", "web"), "TestFailed", "Helm test failed\n\nLast Helm logs:\n\nnoise", 15);
    for minutes in [90, 12, 11, 10] {
        add_event(&ns, ("HelmRelease", "web"), "DriftCorrected", "Deployment/web configured", minutes);
    }
    ns.run("suspend web --reason paged --yes").ok();

    let timeline = ns.run("timeline -o json").ok().json();
    let told = |event: &Value| format!("{} {} x{}", text(&event["name"]), text(&event["kind"]), event["count"]);
    let mut story: Vec<String> = items(&timeline["events"]).iter().rev().map(told).collect();
    story[1..3].sort();
    let expected = [
        "web revision x1",
        "old prune x1",
        "web commit x1",
        "old uninstall x1",
        "web revision x1",
        "web revision x2",
        "web test x1",
        "web drift x3",
        "web suspend x1",
        "web action x1",
    ];
    assert_eq!(story, expected);
    assert_eq!(items(&timeline["revisions"]).len(), 4);
    let table = ns.run("timeline").ok().says("a78b4e4").says("#3-4").says("3 times since").says("UninstallFailed");
    assert!(!table.stdout.contains("Zq9x") && !table.stdout.contains("noise"), "{table}");
}

#[test]
#[ignore = "needs a control plane"]
fn the_hand_over_for_a_shift_says_what_is_broken_done_held_and_owed() {
    let ns = Namespace::new("shift");
    for tag in ["1.0.0", "2.0.0"] {
        ns.deploy(Helm::V3, "web", &Chart::app(), json!({"image": {"tag": tag}}));
    }
    ns.helmrelease(Engine::New, "web", json!({}));
    ns.run("rollback web 1 --yes").ok();
    ns.deploy(Helm::V3, "db", &Chart::empty(), json!({}));
    ns.restate("db", 1, "pending-install", 50);

    let report = ns.run("report").ok();
    let section = |title: &str| report.stdout.split("\n## ").find(|part| part.starts_with(title)).unwrap().to_owned();
    for (title, expected) in [
        ("What is broken", "/db` is Stuck"),
        ("What changed", "image.tag 1.0.0 → 2.0.0"),
        ("What was done", ns.hrtop.user.as_str()),
        ("What is still held", "/web`: `suspended"),
        ("Rollbacks and edits that Git does not have yet", "-   tag: 1.0.0\n+   tag: 2.0.0"),
    ] {
        assert!(section(title).contains(expected), "{title}: {report}");
    }
    assert!(text(&ns.run("report -o json").ok().json()["markdown"]).starts_with("# Report"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_report_compares_the_last_good_revision_with_the_first_bad_one() {
    let ns = Namespace::new("first-bad");
    for tag in ["good", "bad", "worse"] {
        ns.deploy(Helm::V3, "web", &Chart::app(), json!({"image": {"tag": tag}}));
    }
    for revision in [2, 3] {
        ns.rewrite("web", revision, |body| body["info"]["description"] = json!("Upgrade \"web\" failed: timed out"));
    }
    ns.helm(Helm::V3, "rollback web 1").ok();
    ns.run("report web").ok().says("--- #1 superseded\n+++ #2 superseded").says("+   tag: bad");
}
