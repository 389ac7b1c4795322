//! The HelmRelease in the cluster against the one that its Kustomization builds.

use super::*;

const BASE: &str = "# The shop's front.\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: web}\nspec:\n  \
                    interval: 10m\n  chart: {spec: {chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts, namespace: '${here}'}}}\n";
const PATCH: &str = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: web}\n\
                     spec:\n  values:\n    replicas: ${count:=2}\n    password: ${password}\n";
const OVERLAY: &str = "resources: [../base]\npatches:\n  - path: web.yaml\n";

/// The cluster is in step with the files above.
pub fn in_git(prefix: &str) -> Stage {
    let ns = Namespace::new(prefix);
    // A Secret that is newer than the revision would count as changed since, and more would be masked.
    let data = json!({"password": "Zq9x-substituted"});
    ns.apply("test", json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "vars"}, "stringData": data}));
    let stage = Stage::in_namespace(ns, Helm::V4, &Chart::app(), json!({}));
    let ns = &stage.ns;
    let level = json!([{"op": "add", "path": "/spec/values/logLevel", "value": "warn"}]);
    let spec = json!({
        "interval": "10m", "prune": true, "path": "./prod", "targetNamespace": ns.name,
        "sourceRef": {"kind": "GitRepository", "name": "git"},
        "patches": [{"target": {"kind": "HelmRelease"}, "patch": level.to_string()}],
        "postBuild": {"substitute": {"here": ns.name}, "substituteFrom": [{"kind": "Secret", "name": "vars"}]},
    });
    let version = "kustomize.toolkit.fluxcd.io/v1";
    ns.apply(
        "flux",
        json!({"apiVersion": version, "kind": "Kustomization", "metadata": {"name": "apps"}, "spec": spec}),
    );
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": ns.name});
    let values = json!({"replicas": 2, "password": "Zq9x-substituted", "logLevel": "warn"});
    ns.edit("HelmRelease", "web", json!({"metadata": {"labels": labels}, "spec": {"values": values}}));
    push(&stage, OVERLAY, PATCH);
    stage
}

fn push(stage: &Stage, overlay: &str, patch: &str) {
    let files = [
        ("base/kustomization.yaml", "resources: [web.yaml]"),
        ("base/web.yaml", BASE),
        ("prod/kustomization.yaml", overlay),
        ("prod/web.yaml", patch),
    ];
    let spec = json!({"interval": "10m", "url": "https://git.example.com/shop"});
    stage.artifacts.publish(&stage.ns, "GitRepository", "git", spec, "main@sha1:a78b4e4c0ffee", archive(&files));
}

#[test]
#[ignore = "needs a control plane"]
fn an_overlay_with_patches_and_substitutions_is_built_as_the_controller_builds_it() {
    let stage = in_git("overlay");
    let report = stage.run("diff git web -o json").ok().json();
    assert_eq!(report["commit"], "main@sha1:a78b4e4c0ffee");
    assert_eq!(report["files"], json!([{"path": "base/web.yaml", "line": 2}, {"path": "prod/web.yaml", "line": 1}]));

    stage.change(json!({"values": {"debug": true, "password": "Zq9x-by-hand-1"}}));
    let output = stage.run("diff git web -o json").exits(1);
    assert_eq!(changed(&output.json()), ["HelmRelease/web spec.values.debug", "HelmRelease/web spec.values.password"]);
    assert!(!output.text().contains("Zq9x"), "{}", output.text());
}

#[test]
#[ignore = "needs a control plane"]
fn git_is_not_called_the_same_while_its_source_fetches_nothing() {
    let stage = in_git("unfetched");
    let terminal = stage.hrtop.terminal(&format!("open web -n {}", stage.ns.name), 160, 30);
    terminal.wait_for("Conditions").press("5").wait_for("Git      ✔ same");
    stage.ns.edit("GitRepository", "git", json!({"spec": {"suspend": true}}));
    terminal.wait_for("Git      ? unknown");
    stage.run("diff git web").says("is suspended, so Git may have a newer commit").says("in what was compared");

    stage.ns.edit("GitRepository", "git", json!({"spec": {"suspend": false}}));
    let failure = json!({
        "type": "Ready", "status": "False", "reason": "AuthenticationFailed", "message": "no such Secret",
        "lastTransitionTime": minutes_ago(1),
    });
    stage.ns.set_status("GitRepository", "git", json!({"conditions": [failure]}));
    stage.run("diff git web").says("is failing, so Git may have a newer commit");
    stage.run("preview web --git").says("is failing, so Git may have a newer commit");
}

#[test]
#[ignore = "needs a control plane"]
fn a_preview_can_start_from_git() {
    let stage = in_git("gitnext");
    push(&stage, OVERLAY, &PATCH.replace(":=2", ":=7"));
    // The stand-in now serves Git's artifact, so the chart comes from the record.
    let report = stage.run("preview web --git -o json").exits(1).json();
    let replicas = items(&report["changes"]).iter().find(|change| change["path"] == "spec.replicas").unwrap();
    assert_eq!(replicas["after"], 7);
}

#[test]
#[ignore = "needs a control plane"]
fn what_cannot_be_compared_or_built_is_named() {
    let stage = in_git("unbuilt");
    push(&stage, OVERLAY, &PATCH.replace("${password}", "ENC[AES256_GCM,data:abc]"));
    stage.run("diff git web").ok().says("SOPS has encrypted spec.values.password");
    push(&stage, "resources: ['https://git.example.com/base?ref=v1']", PATCH);
    stage.run("diff git web").exits(2).says("the remote base https://git.example.com/base?ref=v1");
    push(&stage, OVERLAY, "kind: [");
    stage.run("diff git web").exits(2).says("does not build");
    let bare = stage.hrtop.with_env("PATH", "/nonexistent");
    bare.run(&format!("diff git web -n {}", stage.ns.name)).exits(2).says("neither kubectl nor kustomize is installed");
}

#[test]
#[ignore = "needs a control plane"]
fn a_variable_that_is_not_set_fails_the_build_where_the_controller_is_strict() {
    let stage = in_git("strict");
    push(&stage, OVERLAY, &PATCH.replace("${password}", "app.${domian}"));
    stage.run("preview web --git").exits(1).says("incomplete: the variable domian");
    stage.run_controller("kustomize-controller", "v1.9.4", "");
    stage.run("preview web --git").exits(2).says("it would fail").says("the variable domian is not set");
    stage.run("diff git web").exits(2).says("does not build");
    stage.run_controller("kustomize-controller", "v1.8.0", "");
    stage.run("diff git web").exits(1);

    push(&stage, &format!("{OVERLAY}configMapGenerator: [{{name: other, literals: ['a=${{foo.bar}}']}}]"), PATCH);
    stage.run("preview web --git").exits(2).says("it would fail").says("in ConfigMap/other");
}

#[test]
#[ignore = "needs a control plane"]
fn a_value_of_another_manager_stays() {
    let stage = in_git("managers");
    let own = json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "web"}, "spec": {"values": {"env": {"A": "kept"}}}});
    stage.ns.apply("terraform", own);
    stage.run("preview web --git").exits(1).says("value: kept");
}

#[test]
#[ignore = "needs a control plane"]
fn a_file_gets_the_patches_of_its_kustomization_and_a_fragment_is_refused() {
    let stage = in_git("patched");
    let from_git = changed(&stage.run("preview web --git -o json").json());
    stage.write("web.yaml", BASE);
    assert_eq!(changed(&stage.run("preview web -f web.yaml -o json").json()), from_git);
    assert!(from_git.contains(&"ConfigMap/web data.logLevel".into()), "{from_git:?}");
    stage.write("patch.yaml", PATCH);
    stage.run("preview web -f patch.yaml").exits(2).says("a patch or a fragment").says("--checkout");
}
