//! What Flux would delete once an action lets it: refused if that is foreseen, and protected if it is not.

use super::*;

const OPTIONAL: &str = "{{ if not .Values.bare }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, labels: $LABELS}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{ end }}
{{ if not .Values.unshared }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shared, labels: $LABELS}
{{ end }}";
const CLAIM: &str = "PersistentVolumeClaim";

fn chart() -> Chart {
    Chart::app().template("optional.yaml", OPTIONAL)
}

fn is_marked_keep(stage: &Stage, kind: &str, name: &str) -> bool {
    stage.ns.get(kind, name)["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
}

/// Does with Helm what helm-controller would do next.
fn upgrade(stage: &Stage, values: Value) {
    stage.ns.deploy(stage.helm, "web", &chart().made_by_flux(&stage.ns.name, "web"), values);
}

#[test]
#[ignore = "needs a control plane"]
fn whatever_lets_flux_delete_a_claim_needs_the_flag() {
    let stage = Stage::new("foreseen", Helm::V4, &chart());
    stage.ns.helmrelease(Engine::New, "cart", json!({"suspend": true}));
    stage.change(json!({"values": {"bare": true}}));
    for words in ["reconcile web", "reconcile web --force", "reconcile web --reset"] {
        stage
            .run(&format!("{words} --yes"))
            .exits(2)
            .says("would delete PersistentVolumeClaim/data")
            .says("--delete-data");
    }
    stage.change(json!({"suspend": true}));
    stage.run("resume cart web --yes").exits(2).says("would delete PersistentVolumeClaim/data");
    assert_eq!(stage.hrtop.changes(), [""; 0]);
    stage.run("resume cart web --yes --delete-data").ok();
    assert!(!is_marked_keep(&stage, CLAIM, "data"));
}

#[test]
#[ignore = "needs a control plane"]
fn an_upgrade_that_loses_nothing_needs_no_flag_and_no_mark() {
    let stage = Stage::new("harmless", Helm::V4, &chart());
    stage.change(json!({"suspend": true, "values": {"unshared": true}}));
    stage.run("resume web --yes").ok();
    assert_eq!(stage.hrtop.changes(), ["patch helmreleases/web"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_resume_that_would_reinstall_a_release_with_data_needs_the_flag() {
    let stage = Stage::new("renamed", Helm::V4, &chart());
    let deployed = json!({
        "name": "web", "namespace": stage.ns.name, "version": 1, "status": "deployed",
        "chartName": "app", "chartVersion": "1.0.0", "digest": "sha256:0", "configDigest": "sha256:0",
        "firstDeployed": minutes_ago(1), "lastDeployed": minutes_ago(1),
    });
    stage.ns.set_status("HelmRelease", "web", json!({"storageNamespace": stage.ns.name, "history": [deployed]}));
    stage.change(json!({"suspend": true, "releaseName": "shop"}));
    stage.run("resume web --yes").exits(2).says("would uninstall").says("PersistentVolumeClaim/data");
}

#[test]
#[ignore = "needs a control plane"]
fn an_upgrade_whose_failure_would_uninstall_a_release_with_data_needs_the_flag() {
    let stage = Stage::new("remediated", Helm::V4, &chart());
    stage.change(json!({"upgrade": {"remediation": {"strategy": "uninstall"}}}));
    stage.run("reconcile web --force --dry-run").ok();
    stage.change(json!({"upgrade": {"remediation": {"retries": 1}}}));
    stage.run("reconcile web --force --dry-run").exits(2).says("fails, Flux uninstalls it").says("--delete-data");
}

#[test]
#[ignore = "needs a control plane"]
fn what_something_else_uses_is_protected_from_the_upgrade() {
    let stage = Stage::new("in-use", Helm::V4, &chart());
    stage.ns.helmrelease(Engine::New, "cart", json!({"valuesFrom": [{"kind": "ConfigMap", "name": "shared"}]}));
    stage.change(json!({"suspend": true, "values": {"unshared": true}}));
    stage.run("resume web --yes").ok().says("HelmRelease/cart uses it");
    upgrade(&stage, json!({"unshared": true}));
    assert!(stage.ns.has("ConfigMap", "shared"));
}

#[test]
#[ignore = "needs a control plane"]
fn data_is_protected_from_an_upgrade_that_cannot_be_foreseen_until_the_flag_lifts_that() {
    for helm in [Helm::V3, Helm::V4] {
        let stage = Stage::new("unforeseen", helm, &chart());
        let change = json!({"suspend": true, "values": {"bare": true}});
        stage.change(change.clone());
        let blind = stage.hrtop.with_env("PATH", "/nonexistent");
        let resume_blindly =
            || blind.run(&format!("resume web --yes -n {}", stage.ns.name)).ok().says("cannot be foreseen");
        resume_blindly();
        assert!(is_marked_keep(&stage, CLAIM, "data") && !is_marked_keep(&stage, "ConfigMap", "shared"));

        stage.change(change.clone());
        stage.run("resume web --yes --delete-data").ok();
        assert!(!is_marked_keep(&stage, CLAIM, "data"));

        stage.change(change);
        resume_blindly();
        upgrade(&stage, json!({"bare": true}));
        assert!(stage.ns.get(CLAIM, "data")["metadata"]["deletionTimestamp"].is_null(), "{helm:?}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn an_unreadable_object_stops_an_unforeseen_upgrade_only_if_its_kind_can_hold_data() {
    let stage = Stage::new("unreadable", Helm::V4, &chart());
    stage.change(json!({"suspend": true, "values": {"bare": true}}));
    let resume_without = |plural: &'static str| {
        let proxy = Proxy::new(&stage.ns.plane);
        proxy.fail_all(Fault::Status(403), move |call| call.path().contains(plural));
        let blind = stage.ns.hrtop.through(&proxy).with_env("PATH", "/nonexistent");
        blind.run(&format!("resume web --dry-run -n {}", stage.ns.name))
    };
    resume_without("/services/").ok().says("mark it helm.sh/resource-policy: keep");
    resume_without("/persistentvolumeclaims/").exits(2).says("neither foresee nor protect");
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_leaves_values_alone_whose_change_would_cost_another_release_its_claim() {
    let stage = Stage::new("values", Helm::V4, &chart());
    for bare in [true, false] {
        let data = json!({"values.yaml": format!("bare: {bare}")});
        let values = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data});
        stage.ns.deploy(Helm::V4, "settings", &Chart::empty().object(values), json!({}));
    }
    stage.change(json!({"valuesFrom": [{"kind": "ConfigMap", "name": "settings"}]}));
    stage.run("rollback settings 1 --yes").ok().says("would delete PersistentVolumeClaim/data");
    assert_eq!(stage.ns.get("ConfigMap", "settings")["data"]["values.yaml"], "bare: false");
    stage.run("rollback settings 1 --yes --delete-data").ok();
    assert_eq!(stage.ns.get("ConfigMap", "settings")["data"]["values.yaml"], "bare: true");
}

#[test]
#[ignore = "needs a control plane"]
fn resuming_a_kustomization_that_would_prune_a_claim_needs_the_flag_or_protects_it() {
    let stage = super::git::in_git("pruning");
    let ns = &stage.ns;
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": ns.name});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    ns.apply(
        "kustomize-controller",
        json!({"apiVersion": "v1", "kind": CLAIM, "metadata": {"name": "data", "labels": labels}, "spec": spec}),
    );
    let entry = json!({"id": format!("{}_data__{CLAIM}", ns.name), "v": "v1"});
    ns.set_status("Kustomization", "apps", json!({"inventory": {"entries": [entry]}}));
    // A source that is suspended has no newer commit to wait for.
    for (kind, name) in [("Kustomization", "apps"), ("GitRepository", "git")] {
        ns.edit(kind, name, json!({"spec": {"suspend": true}}));
    }
    let words = format!("resume web --kustomization --dry-run -n {}", ns.name);
    stage.hrtop.run(&words).exits(2).says("would delete PersistentVolumeClaim/data");
    stage.hrtop.with_env("PATH", "/nonexistent").run(&words).ok().says("prune: disabled");
}
