//! Comparisons between two stored revisions.

use super::{NONE, changes, diff};
use crate::support::*;

const IMAGE: &str = "changed Deployment/web spec.template.spec.containers[app].image";

#[test]
#[ignore = "needs a control plane"]
fn an_upgrade_shows_its_real_change_and_folds_the_version_labels() {
    let ns = Namespace::new("upgrade");
    ns.deploy(Helm::V4, "web", &Chart::app(), json!({}));
    ns.deploy(Helm::V4, "web", &Chart::app().version("1.1.0"), json!({"image": {"tag": "2.0.0"}}));
    assert_eq!(changes(&ns, "manifest web"), [IMAGE]);
    let data = diff(&ns, "manifest web");
    assert_eq!((&data["changes"][0]["restartsPods"], items(&data["folded"]).len()), (&json!(true), 4));
    assert_eq!(changes(&ns, "manifest web --unfold").len(), 5);
    ns.run("diff manifest web").says("3 objects changed only chart version labels").says("restarts pods");
    assert_eq!(changes(&ns, "values web"), ["added image.tag"]);
    assert_eq!(changes(&ns, "values web --all"), ["changed image.tag"]);
    assert_eq!(changes(&ns, "values deployment/web --from 2 --to 1"), ["removed image.tag"]);
    ns.run("diff values web --from 7").exits(2).says("no revision 7");
    assert_eq!(ns.hrtop.changes(), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn a_type_flip_shows_in_the_values_and_not_in_the_manifest() {
    let ns = Namespace::new("flip");
    for replicas in [json!(1), json!(1.0), json!("1")] {
        ns.deploy(Helm::V3, "web", &Chart::app(), json!({"replicas": replicas}));
    }
    assert_eq!(changes(&ns, "values web --to 2"), NONE);
    assert_eq!(changes(&ns, "values web"), ["retyped replicas"]);
    ns.run("diff values web").says("only the type changed: number → string");
    assert_eq!(changes(&ns, "manifest web"), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn order_quoting_comments_and_line_ends_change_the_chart_and_not_the_manifest() {
    let ns = Namespace::new("spelling");
    let before = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata:\n  a: x\n  b: |\n    one\n    two\n";
    let after = "# note\r\nkind: ConfigMap\r\napiVersion: \"v1\"\r\n\
        data:\r\n  b: |\r\n    one\r\n    two\r\n  a: 'x'\r\nmetadata:\r\n  name: web\r\n";
    for template in [before, after] {
        ns.deploy(Helm::V3, "web", &Chart::empty().template("map.yaml", template), json!({}));
    }
    assert_eq!(changes(&ns, "manifest web"), NONE);
    assert_eq!(changes(&ns, "chart web"), ["changed templates/map.yaml"]);
    ns.run("diff chart web").says("+ # note");
}

#[test]
#[ignore = "needs a control plane"]
fn hooks_are_compared_and_a_checksum_stays_visible() {
    let ns = Namespace::new("hooks");
    let metadata = json!({"name": "seed", "annotations": {"helm.sh/hook": "pre-install,pre-upgrade"}});
    let hook = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata,
        "data": {"level": "{{ .Values.logLevel }}"},
    });
    let chart = Chart::app().object(hook);
    ns.deploy(Helm::V3, "web", &chart, json!({}));
    ns.deploy(Helm::V3, "web", &chart, json!({"logLevel": "debug"}));
    let checksum = "changed Deployment/web spec.template.metadata.annotations.checksum/config";
    let expected = ["changed ConfigMap/web data.logLevel", "changed ConfigMap/seed data.level", checksum];
    assert_eq!(changes(&ns, "manifest web"), expected);
    assert_eq!(diff(&ns, "manifest web")["changes"][1]["hook"], true);
    assert_eq!(changes(&ns, "manifest web --ignore ConfigMap/*:data"), [checksum]);

    std::fs::create_dir_all(ns.hrtop.config_dir()).unwrap();
    std::fs::write(ns.hrtop.config_dir().join("config.yaml"), "ignorePaths: [data, '*.checksum/*']").unwrap();
    ns.run("diff manifest web").ok().says("3 changes at ignored paths");
}

#[test]
#[ignore = "needs a control plane"]
fn a_document_that_does_not_parse_is_compared_as_text() {
    let ns = Namespace::new("unparsed");
    for _ in 0..2 {
        ns.deploy(Helm::V3, "web", &Chart::empty(), json!({}));
    }
    for revision in [1, 2] {
        ns.rewrite("web", revision, |body| body["manifest"] = json!(format!("kind: ConfigMap\ndata: [{revision}\n")));
    }
    ns.run("diff manifest web").exits(1).says("compared as text").says("+ data: [2");
}

#[test]
#[ignore = "needs a control plane"]
fn history_timeline_and_report_say_what_each_revision_changed() {
    let ns = Namespace::new("history");
    for values in [json!({"replicas": 2}), json!({"replicas": 3}), json!({"replicas": 3})] {
        ns.deploy(Helm::V3, "web", &Chart::app(), values);
    }
    ns.helm(Helm::V3, "rollback web 1").ok();
    ns.retime("web", 100, 30);
    let described = |words: &str| {
        let revisions = ns.run(&format!("{words} -o json")).ok().json()["revisions"].take();
        items(&revisions).iter().map(|revision| text(&revision["change"]).to_owned()).collect::<Vec<_>>()
    };
    let rollback = "rollback to 1: replicas 3 → 2";
    assert_eq!(described("history web"), ["installed", "replicas 2 → 3", "nothing changed", rollback]);
    assert_eq!(described("timeline"), [rollback]);
    assert_eq!(described("timeline --since 3h"), [rollback, "nothing changed"]);
    ns.run("report web").ok().says(rollback).says("```diff\n--- #3").says("- replicas: 3");
}
