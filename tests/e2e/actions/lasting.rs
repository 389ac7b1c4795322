//! What is reported as done stays done: a suspend is not undone, and a restore puts back what was there.

use super::git::from_git;
use super::hooks::{complete, job, note};
use super::*;

/// Has `manager` apply HelmRelease `web` with `suspend: false`, under the labels of the applier `all`.
fn apply_as(ns: &Namespace, manager: &str, label_prefix: &str) {
    let live = ns.helmrelease(Engine::New, "web", json!({"suspend": false}));
    let labels = json!({format!("{label_prefix}/name"): "all", format!("{label_prefix}/namespace"): ns.name});
    let metadata = json!({"name": "web", "labels": labels});
    ns.apply(
        manager,
        json!({"apiVersion": live["apiVersion"], "kind": "HelmRelease", "metadata": metadata, "spec": live["spec"]}),
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_suspend_that_git_would_undo_comes_with_a_hold() {
    let (ns, git) = from_git(json!({"suspend": false}));
    act(&ns, "suspend web");
    git.sync();
    assert!(is_held(&ns) && is_suspended(&ns));
}

#[test]
#[ignore = "needs a control plane"]
fn a_suspend_that_an_umbrella_or_a_resource_set_would_undo_is_refused_and_names_it() {
    for (manager, prefix, kind) in [
        ("flux-operator", "resourceset.fluxcd.controlplane.io", "ResourceSet"),
        ("helm-controller", "helm.toolkit.fluxcd.io", "HelmRelease"),
    ] {
        let ns = Namespace::new("undone");
        good_then_bad(&ns, Helm::V3, &flux_app(&ns));
        ns.helmrelease(Engine::New, "all", json!({}));
        apply_as(&ns, manager, prefix);
        for words in ["suspend web", "rollback web 1"] {
            refuses(&ns, words, &format!("suspend {kind} {}/all first", ns.name));
        }
        plan(&ns, "suspend web --no-hold").warns("will undo");
        if kind == "HelmRelease" {
            act(&ns, "suspend all");
            act(&ns, "suspend web").warns("once it is resumed");
        }
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_suspend_by_kubectl_under_a_resource_set_is_not_taken_to_last() {
    let ns = Namespace::new("resource-set");
    apply_as(&ns, "flux-operator", "resourceset.fluxcd.controlplane.io");
    ns.edit("HelmRelease", "web", json!({"spec": {"suspend": true}}));
    refuses(&ns, "suspend web", "suspend ResourceSet");
}

/// Cleans up a release of these objects, after `prepare`. Returns the command that restores it.
fn cleaned_up(ns: &Namespace, objects: Vec<Value>, flags: &str, prepare: impl Fn()) -> String {
    ns.deploy(Helm::V3, "web", &chart_of(objects), json!({}));
    prepare();
    format!("restore {}", act(ns, &format!("cleanup web --unmanaged {flags}")).backup_path())
}

#[test]
#[ignore = "needs a control plane"]
fn a_restore_gives_a_claim_its_retained_volume_unless_another_claim_has_it() {
    let ns = Namespace::live("retained");
    let mut data = claim("data");
    data["spec"]["volumeName"] = json!(ns.name);
    let restore = cleaned_up(&ns, vec![data], "--delete-data", || {
        ns.await_bound("data");
        let uid = &ns.get("PersistentVolumeClaim", "data")["metadata"]["uid"];
        let holder = json!({"namespace": ns.name, "name": "data", "uid": uid});
        let spec = json!({
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"},
            "persistentVolumeReclaimPolicy": "Retain", "claimRef": holder,
        });
        ns.plane.create(&object("v1", "PersistentVolume", &ns.name, json!({"spec": spec})));
    });
    ns.edit("PersistentVolume", &ns.name, json!({"spec": {"claimRef": {"name": "other"}}}));
    refuses_for(&Hrtop::admin(&ns.plane), &ns, &restore, "now belongs to claim");
    ns.edit("PersistentVolume", &ns.name, json!({"spec": {"claimRef": {"name": "data"}}}));
    act(&ns, &restore);
    let holder = &ns.get("PersistentVolume", &ns.name)["spec"]["claimRef"];
    assert_eq!(holder["uid"], ns.get("PersistentVolumeClaim", "data")["metadata"]["uid"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_statefulset_comes_back_after_its_claims_so_that_it_makes_no_empty_ones() {
    let ns = Namespace::live("set");
    let mut set = workload("StatefulSet", "db", one_container());
    set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"});
    set["spec"]["volumeClaimTemplates"] = json!([claim("data")]);
    let restore = cleaned_up(&ns, vec![set], "--delete-data", || {
        ns.await_rollout("StatefulSet", "db");
        ns.await_bound("data-db-0");
        ns.edit("PersistentVolumeClaim", "data-db-0", json!({"metadata": {"labels": {"first": "yes"}}}));
    });
    act(&ns, &restore);
    let metadata = &ns.get("PersistentVolumeClaim", "data-db-0")["metadata"];
    assert_eq!(metadata["labels"]["first"], "yes");
    assert_eq!(metadata["ownerReferences"][0]["uid"], ns.get("StatefulSet", "db")["metadata"]["uid"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_restore_gives_a_detached_object_its_owner_again() {
    let ns = Namespace::live("detached");
    let restore = cleaned_up(&ns, vec![note("owner")], "", || {
        ns.apply("operator", note("state"));
        ns.attach("ConfigMap", "state", &ns.get("ConfigMap", "owner"));
    });
    act(&ns, &restore);
    let owners = &ns.get("ConfigMap", "state")["metadata"]["ownerReferences"];
    assert_eq!(owners[0]["uid"], ns.get("ConfigMap", "owner")["metadata"]["uid"]);
    assert_eq!(act(&ns, &restore).objects("update"), [""; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_restore_does_not_run_a_job_that_had_finished_or_may_have() {
    let ns = Namespace::new("finished");
    let restore = cleaned_up(&ns, vec![job("done"), job("busy")], "", || complete(&ns, "done"));
    act(&ns, &restore).explains("gone", "Job/done", "had finished");
    assert!(!ns.has("Job", "done") && ns.get("Job", "busy")["spec"]["suspend"] == false);

    // Earlier versions of hrtop saved no status.
    let path = restore.strip_prefix("restore ").unwrap();
    std::fs::write(path, std::fs::read_to_string(path).unwrap().replace("\"status\": {", "\"unknown\": {")).unwrap();
    act(&ns, &restore).warns("comes back suspended");
    assert_eq!(ns.get("Job", "done")["spec"]["suspend"], true);
}
