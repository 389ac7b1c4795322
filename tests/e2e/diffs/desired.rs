//! What a HelmRelease asks for, against what is deployed.

use super::{NONE, changes, diff};
use crate::support::*;

fn put(ns: &Namespace, kind: &str, data: Value) {
    let field = if kind == "Secret" { "stringData" } else { "data" };
    ns.apply("tests", json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "values"}, field: data}));
}

/// Deployed exactly as its ConfigMap, its Secret and its inline values ask.
fn composed(prefix: &str) -> Namespace {
    let ns = Namespace::new(prefix);
    ns.deploy(
        Helm::V4,
        "web",
        &Chart::app(),
        json!({"logLevel": "info", "password": "hunter2", "replicas": 3, "debug": true}),
    );
    put(&ns, "ConfigMap", json!({"values.yaml": "logLevel: info\nreplicas: 9\ndebug: yes\n"}));
    put(&ns, "Secret", json!({"db": "hunter2"}));
    let references = json!([
        {"kind": "ConfigMap", "name": "values"},
        {"kind": "Secret", "name": "values", "valuesKey": "db", "targetPath": "password"},
        {"kind": "ConfigMap", "name": "absent", "optional": true},
    ]);
    let inline = json!({"logLevel": null, "password": null, "debug": null});
    ns.helmrelease(Engine::New, "web", json!({"values": inline, "valuesFrom": references}));
    ns
}

#[test]
#[ignore = "needs a control plane"]
fn an_edited_reference_shows_with_its_source_and_a_comment_does_not() {
    let ns = composed("edited");
    put(&ns, "ConfigMap", json!({"values.yaml": "# why\nlogLevel: 'info'\nreplicas: 1\ndebug: on\n"}));
    assert_eq!(changes(&ns, "desired web"), NONE);

    put(&ns, "ConfigMap", json!({"values.yaml": "logLevel: debug\ndebug: true\n"}));
    let source = "ConfigMap/values key values.yaml";
    let change = json!({"path": "logLevel", "kind": "changed", "before": "info", "after": "debug", "source": source});
    assert_eq!(diff(&ns, "desired web")["changes"], json!([change]));

    ns.edit("HelmRelease", "web", json!({"spec": {"chart": {"spec": {"chart": "shop", "version": "2.0.0"}}}}));
    put(&ns, "Secret", json!({"db": "hunter3"}));
    let expected = [
        "changed HelmRelease/web chart.name",
        "changed HelmRelease/web chart.version",
        "changed logLevel",
        "changed password",
    ];
    assert_eq!(changes(&ns, "desired web"), expected);
}

#[test]
#[ignore = "needs a control plane"]
fn a_reference_that_cannot_be_read_makes_the_diff_partial() {
    let ns = composed("partial");
    let user = Hrtop::restricted(&ns.plane);
    let reads =
        |group: &str, resource: &str| json!({"apiGroups": [group], "resources": [resource], "verbs": ["get", "list"]});
    user.grant(&ns.name, json!([reads("", "secrets"), reads("helm.toolkit.fluxcd.io", "helmreleases")]));
    user.run(&format!("diff desired web -n {}", ns.name)).says("partial: cannot read values from ConfigMap/values");
    let findings = user.run(&format!("doctor web -o json -n {}", ns.name)).json();
    assert_eq!(findings["findings"], json!([]));
    assert_ne!(findings["blindSpots"], json!([]));
}
