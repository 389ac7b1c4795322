//! What the cluster takes in answer to a write, with the real garbage collector and StatefulSet controller.

use super::hooks::{hook, note};
use super::*;

/// Release `web`, whose HelmRelease is gone.
fn orphan(objects: impl IntoIterator<Item = Value>) -> Namespace {
    let ns = Namespace::live("reach");
    ns.deploy(Helm::V3, "web", &chart_of(objects).retired(&ns).made_by_flux(&ns.name, "web"), json!({}));
    ns
}

/// Release `web`, whose second revision adds these objects.
fn grown_by(ns: &Namespace, objects: impl IntoIterator<Item = Value>) {
    ns.deploy(Helm::V3, "web", &chart_of([note("base")]), json!({}));
    ns.deploy(Helm::V3, "web", &chart_of(objects).object(note("base")), json!({}));
}

fn widget(name: &str) -> Value {
    object("example.com/v1", "Widget", name, json!({"spec": {"size": 1}}))
}

/// Has an operator make an object that belongs to `owner`.
fn make_under(ns: &Namespace, owner: &Value, dependent: Value) -> Value {
    let made = ns.apply("operator", dependent);
    let kind = text(&made["kind"]);
    let name = text(&made["metadata"]["name"]);
    if kind == "PersistentVolumeClaim" {
        ns.await_bound(name);
    }
    ns.attach(kind, name, owner)
}

/// Gives `owner` a Widget, which has a ConfigMap, which has the claim `data`.
fn bury_claim_under(ns: &Namespace, owner: &Value) {
    let shard = make_under(ns, owner, widget("shard"));
    let layout = make_under(ns, &shard, note("layout"));
    make_under(ns, &layout, claim("data"));
}

const BURIED: [&str; 3] = ["Widget/shard", "ConfigMap/layout", "PersistentVolumeClaim/data"];

#[test]
#[ignore = "needs a control plane"]
fn a_claim_three_owners_down_goes_only_with_delete_data_and_is_then_listed_and_backed_up() {
    let ns = orphan([widget("store"), note("plain")]);
    bury_claim_under(&ns, &ns.get("Widget", "store"));
    let sparing = act(&ns, "cleanup web");
    sparing.explains("keep", "Widget/store", "data");
    ns.assert_survive(&BURIED);
    assert!(!ns.has("ConfigMap", "plain"));

    act(&ns, &format!("restore {}", sparing.backup_path()));
    let deleting = act(&ns, "cleanup web --delete-data");
    for object in BURIED {
        deleting.explains("delete", object, "garbage collector");
        deleting.saved(object);
    }
    ns.await_gone("PersistentVolumeClaim", "data");
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_keeps_the_owner_of_data_and_still_deletes_a_deployment_with_its_pods() {
    let ns = Namespace::live("reach");
    grown_by(&ns, [widget("store"), workload("Deployment", "worker", one_container())]);
    ns.await_rollout("Deployment", "worker");
    bury_claim_under(&ns, &ns.get("Widget", "store"));
    let report = act(&ns, "rollback web 1");
    assert_eq!(report.objects("keep"), ["Widget/store"]);
    assert_eq!(report.objects("delete"), ["Deployment/worker"]);
    wait_until("the pods to go", || ns.list("Pod").is_empty());
    ns.assert_survive(&BURIED);
}

#[test]
#[ignore = "needs a control plane"]
fn kept_objects_and_another_releases_are_detached_even_when_data_is_deleted() {
    for words in ["cleanup web --unmanaged", "rollback web 1"] {
        let ns = Namespace::live("reach");
        grown_by(&ns, [note("owner"), annotated(note("kept"), "helm.sh/resource-policy", "keep")]);
        ns.deploy(Helm::V3, "other", &chart_of([note("theirs")]), json!({}));
        let owner = ns.get("ConfigMap", "owner");
        ns.attach("ConfigMap", "kept", &owner);
        ns.attach("ConfigMap", "theirs", &make_under(&ns, &owner, note("between")));

        let report = act(&ns, &format!("{words} --delete-data"));
        report.explains("detach", "ConfigMap/kept", "keep policy");
        report.explains("detach", "ConfigMap/theirs", "other");
        ns.await_gone("ConfigMap", "between");
        ns.assert_survive(&["ConfigMap/kept", "ConfigMap/theirs"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn an_object_is_at_risk_only_when_all_its_owners_go() {
    let ns = orphan([note("first"), note("second")]);
    let first = ns.get("ConfigMap", "first");
    make_under(&ns, &first, note("of-both"));
    ns.attach("ConfigMap", "of-both", &ns.get("ConfigMap", "second"));
    make_under(&ns, &first, claim("also-held"));
    ns.attach("PersistentVolumeClaim", "also-held", &ns.apply("someone", note("bystander")));

    let report = act(&ns, "cleanup web");
    assert_eq!(report.objects("delete"), ["ConfigMap/first", "ConfigMap/second"]);
    assert_eq!(report.objects("detach"), ["ConfigMap/of-both"]);
    wait_until("the collector to drop the lost owner", || {
        items(&ns.get("PersistentVolumeClaim", "also-held")["metadata"]["ownerReferences"]).len() == 1
    });
    ns.assert_survive(&["ConfigMap/of-both", "PersistentVolumeClaim/also-held"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_helm_record_that_owns_something_does_not_take_it_along() {
    let ns = orphan([note("plain")]);
    make_under(&ns, &ns.record("web", 1).object, note("attached"));
    assert_eq!(act(&ns, "cleanup web").objects("detach"), ["ConfigMap/attached"]);
    ns.assert_survive(&["ConfigMap/attached"]);
}

#[test]
#[ignore = "needs a control plane"]
fn replacing_a_hook_spares_what_its_last_run_owns() {
    let ns = Namespace::live("reach");
    ns.deploy(Helm::V3, "web", &chart_of([note("base"), hook(note("setup"), "pre-rollback", 0, "")]), json!({}));
    ns.deploy(Helm::V3, "web", &chart_of([note("base")]), json!({}));
    let earlier = ns.apply("helm", note("setup"));
    make_under(&ns, &earlier, note("result"));
    assert_eq!(act(&ns, "rollback web 1").objects("detach"), ["ConfigMap/result"]);
    assert_ne!(ns.get("ConfigMap", "setup")["metadata"]["uid"], earlier["metadata"]["uid"]);
    ns.assert_survive(&["ConfigMap/result"]);

    make_under(&ns, &ns.get("ConfigMap", "setup"), claim("data"));
    refuses(&ns, "rollback web 1", "PersistentVolumeClaim/data");
}

#[test]
#[ignore = "needs a control plane"]
fn a_helmrelease_or_a_pruning_kustomization_in_a_manifest_holds_data() {
    let ns = Namespace::live("reach");
    let source = json!({"kind": "GitRepository", "name": "fleet"});
    let kustomization = |name: &str, prune: bool| {
        let spec = json!({"interval": "10m", "prune": prune, "sourceRef": source});
        object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, json!({"spec": spec}))
    };
    let spec = json!({"interval": "10m", "chart": {"spec": {"chart": "app", "sourceRef": source}}});
    let child = object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "child", json!({"spec": spec}));
    grown_by(&ns, [child, kustomization("pruning", true), kustomization("leaving", false)]);
    ns.deploy(Helm::V3, "child", &chart_of([claim("of-child")]).made_by_flux(&ns.name, "child"), json!({}));
    ns.apply("kustomize-controller", claim("applied"));
    let entry = json!({"id": format!("{}_applied__PersistentVolumeClaim", ns.name), "v": "v1"});
    ns.set_status("Kustomization", "pruning", json!({"inventory": {"entries": [entry]}}));

    for words in ["cleanup web --unmanaged", "rollback web 1"] {
        assert_eq!(plan(&ns, words).objects("keep"), ["HelmRelease/child", "Kustomization/pruning"]);
        let deleting = plan(&ns, &format!("{words} --delete-data"));
        deleting.explains("delete", "PersistentVolumeClaim/of-child", "HelmRelease/child");
        deleting.explains("delete", "PersistentVolumeClaim/applied", "Kustomization/pruning");
    }
    act(&ns, "rollback web 1");
    ns.assert_survive(&["HelmRelease/child", "Kustomization/pruning"]);
    assert!(!ns.has("Kustomization", "leaving"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_does_not_rename_the_release_of_a_helmrelease_in_the_manifest() {
    let ns = Namespace::live("reach");
    for name in ["before", "after"] {
        let chart = json!({"spec": {"chart": "app", "sourceRef": {"kind": "GitRepository", "name": "fleet"}}});
        let spec = json!({"interval": "10m", "releaseName": name, "chart": chart});
        let child = object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "child", json!({"spec": spec}));
        ns.deploy(Helm::V3, "web", &chart_of([child]), json!({}));
    }
    act(&ns, "rollback web 1").explains("keep", "HelmRelease/child", "uninstall");
    assert_eq!(ns.get("HelmRelease", "child")["spec"]["releaseName"], "after");
}

#[test]
#[ignore = "needs a control plane"]
fn a_statefulset_that_deletes_claims_when_scaled_keeps_its_replicas_unless_data_may_go() {
    for helm in [Helm::V3, Helm::V4] {
        let ns = Namespace::live("scaled");
        for (replicas, image) in [(1, "db:good"), (2, "db:bad")] {
            let mut set = workload("StatefulSet", "db", json!({"containers": [{"name": "db", "image": image}]}));
            set["spec"]["replicas"] = json!(replicas);
            set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
            set["spec"]["volumeClaimTemplates"] = json!([claim("data")]);
            ns.deploy(helm, "web", &chart_of([set]), json!({}));
        }
        ns.await_rollout("StatefulSet", "db");
        ns.await_bound("data-db-1");

        act(&ns, "rollback web 1 --wait").warns("data-db-1");
        assert_eq!(ns.get("Pod", "db-1")["spec"]["containers"][0]["image"], "db:good");
        ns.assert_survive(&["PersistentVolumeClaim/data-db-1"]);

        let deleting = act(&ns, "rollback web 1 --delete-data");
        assert_eq!(deleting.objects("delete"), ["PersistentVolumeClaim/data-db-1"]);
        deleting.saved("PersistentVolumeClaim/data-db-1");
        ns.await_gone("PersistentVolumeClaim", "data-db-1");
        ns.assert_survive(&["PersistentVolumeClaim/data-db-0"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn an_object_whose_reach_cannot_be_read_is_kept_and_the_plan_says_why() {
    let ns = Namespace::live("reach");
    grown_by(&ns, [note("owner")]);
    bury_claim_under(&ns, &ns.get("ConfigMap", "owner"));
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_all(Fault::Status(403), |call| call.path().ends_with("/widgets"));
    let report = Report::of(start(&ns.hrtop.through(&proxy), &ns, "rollback web 1").wait().ok());
    report.explains("keep", "ConfigMap/owner", "Widget objects cannot be read");
    assert!(report.0["blindSpots"].to_string().contains("Widget"));
    ns.assert_survive(&BURIED);
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_of_the_same_name_in_another_namespace_is_another_release() {
    let ns = Namespace::live("namesake");
    let namesake = Namespace::live("namesake");
    let mut contested = config_map("contested", json!({"user": "{{ .Release.Namespace }}"}));
    contested["metadata"]["namespace"] = json!(ns.name);
    grown_by(&ns, [contested.clone()]);
    namesake.try_deploy(Helm::V3, "web", &chart_of([contested]), json!({}), "--take-ownership").ok();
    let theirs = ns.get("ConfigMap", "contested");
    let owner = format!("release {}/web", namesake.name);

    ns.delete("ConfigMap", "base");
    let fixed = Report::of(ns.run("fix web drift --yes --timeout 1s -o json"));
    fixed.explains("keep", "ConfigMap/contested", &owner);
    assert!(ns.has("ConfigMap", "base"));
    plan(&ns, "cleanup web --unmanaged --delete-data").explains("keep", "ConfigMap/contested", &owner);
    act(&ns, "rollback web 1 --delete-data").explains("keep", "ConfigMap/contested", &owner);
    assert_eq!(ns.get("ConfigMap", "contested"), theirs);
}

#[test]
#[ignore = "needs a control plane"]
fn restore_points_owner_references_at_the_owners_that_are_there_now() {
    let ns = orphan([widget("store"), note("adopted")]);
    bury_claim_under(&ns, &ns.get("Widget", "store"));
    let cleaned = act(&ns, "cleanup web --delete-data");
    let mut backup: Value = serde_json::from_slice(&std::fs::read(cleaned.backup_path()).unwrap()).unwrap();
    let adopted = backup["items"].as_array_mut().unwrap().iter_mut().find(|item| item["metadata"]["name"] == "adopted");
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "since-deleted", "uid": "gone"});
    adopted.unwrap()["metadata"]["ownerReferences"] = json!([owner]);
    std::fs::write(cleaned.backup_path(), backup.to_string()).unwrap();

    // It does not wait for the garbage collector first, as someone in a hurry would not.
    act(&ns, &format!("restore {}", cleaned.backup_path()));
    ns.assert_survive(&BURIED);
    ns.assert_survive(&["ConfigMap/adopted"]);
    let owners = &ns.get("Widget", "shard")["metadata"]["ownerReferences"];
    assert_eq!(owners[0]["uid"], ns.get("Widget", "store")["metadata"]["uid"]);
}

#[test]
#[ignore = "needs a control plane"]
fn restore_waits_for_an_object_that_is_still_being_deleted_or_fails() {
    let ns = orphan([note("slow")]);
    let old = ns.edit("ConfigMap", "slow", json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    let words = format!("restore {}", act(&ns, "cleanup web").backup_path());
    ns.run(&format!("{words} --yes --timeout 1s")).exits(2).says("still being deleted");

    let terminal = &mut ns.hrtop.terminal(&format!("{words} --yes"), 200, 50);
    terminal.wait_for("deleted: it is still being deleted");
    ns.edit("ConfigMap", "slow", json!({"metadata": {"finalizers": null}}));
    assert_eq!(terminal.wait_for_exit(), 0);
    ns.assert_survive(&["ConfigMap/slow"]);
    assert_ne!(ns.get("ConfigMap", "slow")["metadata"]["uid"], old["metadata"]["uid"]);
    assert_eq!(ns.statuses("web"), ["deployed"]);
}

#[test]
#[ignore = "needs a control plane"]
fn restore_fails_if_something_has_gone_again_by_the_end() {
    let ns = orphan([note("fleeting")]);
    let cleaned = act(&ns, "cleanup web");
    let proxy = Proxy::new(&ns.plane);
    let other = Namespace::on(&ns.plane, &ns.name);
    proxy.before_first(|call| is_write_to(call, "/secrets"), move || other.delete("ConfigMap", "fleeting"));
    let words = format!("restore {}", cleaned.backup_path());
    start(&ns.hrtop.through(&proxy), &ns, &words).wait().exits(2).says("ConfigMap/fleeting is not there");
}
