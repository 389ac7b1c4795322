//! `hrtop compare`.

use super::{Clusters, each};
use crate::support::*;

const WIRING: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-wiring", namespace: "{{ .Release.Namespace }}", labels: $LABELS}
data:
  url: http://{{ .Release.Name }}.{{ .Release.Namespace }}.svc:80
  {{ .Release.Name }}.conf: same
"#;

const RANDOM_HOOK: &str = r#"apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test-{{ randAlphaNum 5 | lower }}
  annotations: {helm.sh/hook: test}
spec:
  containers: [{name: curl, image: example.com/curl:1}]
"#;

fn chart() -> Chart {
    Chart::app().template("wiring.yaml", WIRING).template("test.yaml", RANDOM_HOOK)
}

#[test]
#[ignore = "needs a control plane"]
fn one_release_in_two_clusters_shows_the_chart_and_the_values_that_differ() {
    let clusters = Clusters::with_web("compare-clusters");
    let values = clusters.run("compare web --contexts staging,prod -o json").exits(1).json();
    assert_eq!(each(&values["changes"], "path"), ["appVersion", "version", "logLevel"]);
    assert_eq!(each(&values["changes"], "before"), ["1.1.0", "1.1.0", "debug"]);
    assert!(text(&values["from"]).starts_with("staging ") && text(&values["to"]).starts_with("prod "), "{values}");

    let manifest = clusters.run("compare web --contexts prod,staging --manifest -o json").exits(1).json();
    assert_eq!(each(&manifest["changes"], "object"), ["ConfigMap/web", "Deployment/web"]);
    assert_eq!(manifest["changes"][0]["before"], "warn");
    clusters.run("compare web --contexts staging,slow").ok().says("No differences.");
    clusters.run("compare web --contexts staging,slow,prod").exits(2).says("two sides");
    clusters.run("compare web db --contexts staging,prod").exits(2).says("in context prod: no release matches db");
}

#[test]
#[ignore = "needs a control plane"]
fn what_differs_only_by_name_and_namespace_folds_away() {
    let blue = Namespace::new("compare-blue");
    let green = Namespace::new("compare-green");
    blue.deploy(Helm::V3, "web", &chart(), json!({"image": {"tag": "web"}}));
    green.deploy(Helm::V3, "web-next", &chart(), json!({"image": {"tag": "web"}}));
    let words = format!("compare {}/web {}/web-next --manifest -o json", blue.name, green.name);
    let same = blue.hrtop.run(&words).ok().json();
    assert_eq!(same["changes"], json!([]));
    assert!(each(&same["folded"], "path").contains(&"data.url"), "{same}");

    green.deploy(Helm::V3, "web-next", &chart(), json!({"image": {"tag": "web-next"}, "replicas": 3}));
    let changed = blue.hrtop.run(&words).exits(1).json();
    assert_eq!(each(&changed["changes"], "path"), ["spec.replicas", "spec.template.spec.containers[app].image"]);
}

#[test]
#[ignore = "needs a control plane"]
fn secrets_stay_masked_and_show_whether_they_are_equal() {
    let ns = Namespace::new("compare-secrets");
    for release in ["blue", "green"] {
        let values = json!({"password": format!("{release}-Zq9x-word"), "mail": {"apiKey": "Zq9x-shared"}});
        ns.deploy(Helm::V3, release, &Chart::app(), values);
    }
    let output = ns.run("compare blue green -o json").exits(1);
    assert!(!output.text().contains("Zq9x"), "{output}");
    let changes = &output.json()["changes"];
    assert_eq!(each(changes, "path"), ["password"]);
    assert_ne!(changes[0]["before"], changes[0]["after"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_hook_with_a_random_name_pairs_up_between_revisions() {
    let ns = Namespace::new("random-hook");
    for replicas in [1, 2] {
        ns.deploy(Helm::V3, "web", &chart(), json!({"replicas": replicas}));
    }
    let diff = ns.run("diff manifest web -o json").exits(1).json();
    assert_eq!(each(&diff["changes"], "path"), ["spec.replicas"]);
    assert_eq!(each(&diff["folded"], "path"), ["metadata.name"]);
    ns.run("diff manifest web").says("1 hook got a new random name");
}
