//! A rollback or a drift fix never makes data less safe, and says what it cannot undo.

use super::evidence::secret;
use super::hooks::{hook, note};
use super::*;

const KEEP: &str = "helm.sh/resource-policy";

/// Deploys each list of objects as a revision of `web`. ConfigMap `version` holds the revision's number.
fn revisions(ns: &Namespace, helm: Helm, revisions: Vec<Vec<Value>>) {
    for (number, objects) in (1..).zip(revisions) {
        let version = config_map("version", json!({"is": number.to_string()}));
        ns.deploy(helm, "web", &chart_of(objects).object(version), json!({}));
    }
}

fn version(ns: &Namespace) -> Value {
    ns.get("ConfigMap", "version")["data"]["is"].take()
}

fn write_as(ns: &Namespace, manager: &str, kind: &str, name: &str, patch: Value) {
    ns.plane.patch(&format!("{}?fieldManager={manager}", ns.path(kind, name)), &patch);
}

#[test]
#[ignore = "needs a control plane"]
fn a_keep_policy_outlasts_a_rollback_and_the_uninstall_after_it() {
    for helm in [Helm::V3, Helm::V4] {
        let ns = Namespace::new("keep");
        revisions(&ns, helm, vec![vec![claim("data")], vec![annotated(claim("data"), KEEP, "keep")]]);
        act(&ns, "rollback web 1").explains("keep", "PersistentVolumeClaim/data", "resource-policy");
        assert_eq!(version(&ns), "1");
        ns.helm(helm, "uninstall web").ok();
        assert!(ns.get("PersistentVolumeClaim", "data")["metadata"]["deletionTimestamp"].is_null());
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_claim_that_has_grown_is_left_out_and_the_rest_is_rolled_back() {
    let ns = Namespace::new("grown");
    revisions(&ns, Helm::V3, vec![vec![claim("data")], vec![claim("data")]]);
    ns.rewrite("web", 1, |record| record["manifest"] = json!(text(&record["manifest"]).replace("1Gi", "512Mi")));
    act(&ns, "rollback web 1").explains("keep", "PersistentVolumeClaim/data", "the server refuses");
    assert_eq!(version(&ns), "1");
}

#[test]
#[ignore = "needs a control plane"]
fn an_object_that_another_release_has_adopted_stays_theirs_and_out_of_the_new_revision() {
    let ns = Namespace::new("adopted");
    revisions(&ns, Helm::V3, vec![vec![note("moved")], vec![]]);
    ns.deploy(Helm::V3, "db", &chart_of([config_map("moved", json!({"for": "db"}))]), json!({}));
    let theirs = ns.get("ConfigMap", "moved");
    act(&ns, "rollback web 1").explains("keep", "ConfigMap/moved", "/db owns it");
    revisions(&ns, Helm::V3, vec![vec![]]);
    assert_eq!(ns.get("ConfigMap", "moved"), theirs);
}

#[test]
#[ignore = "needs a control plane"]
fn an_entry_that_somebody_rotated_stays_unless_the_drift_fix_may_delete_data() {
    for helm in [Helm::V3, Helm::V4] {
        let ns = Namespace::new("rotated");
        revisions(&ns, helm, vec![vec![secret("db", "revoked")], vec![secret("db", "revoked")]]);
        write_as(&ns, "rotator", "Secret", "db", json!({"data": {"key": "bmV3"}}));
        act(&ns, "rollback web 1").explains("keep", "Secret/db", "key");
        ns.run("fix web drift --yes --timeout 1s");
        assert_eq!((version(&ns), &ns.get("Secret", "db")["data"]["key"]), (json!("1"), &json!("bmV3")), "{helm:?}");
        act(&ns, "fix web drift --delete-data");
        assert_ne!(ns.get("Secret", "db")["data"]["key"], "bmV3");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_crd_keeps_a_field_for_as_long_as_a_resource_uses_it() {
    let ns = Namespace::new("schema");
    let group = format!("{}.example.com", ns.name);
    let definition = |fields: &[&str]| {
        let fields: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
        let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]);
        let names = json!({"kind": "Tenant", "plural": "tenants"});
        let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": versions});
        object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("tenants.{group}"),
            json!({"spec": spec}),
        )
    };
    revisions(&ns, Helm::V3, vec![vec![definition(&["size"])], vec![definition(&["size", "bucket"])]]);
    let crd = format!("CustomResourceDefinition/tenants.{group}");
    plan(&ns, "rollback web 1").step("update", &crd);
    let tenant = object(&format!("{group}/v1"), "Tenant", "a", json!({"spec": {"bucket": "b"}}));
    let path = format!("/apis/{group}/v1/namespaces/{}/tenants?fieldValidation=Strict", ns.name);
    wait_until("the new schema", || ns.plane.request("POST", &path, "json", &tenant).0 == 201);
    act(&ns, "rollback web 1").explains("keep", &crd, "spec.bucket");
    assert_eq!(version(&ns), "1");
}

#[test]
#[ignore = "needs a control plane"]
fn a_copy_of_a_namespace_is_rolled_back_where_its_records_are() {
    let (ns, copy) = (Namespace::new("original"), Namespace::new("copy"));
    revisions(&ns, Helm::V3, vec![vec![], vec![]]);
    for (kind, mut item) in
        ["Secret", "ConfigMap"].into_iter().flat_map(|kind| ns.list(kind).into_iter().map(move |item| (kind, item)))
    {
        let old = item["metadata"].take();
        item["metadata"] = json!({"namespace": copy.name, "labels": old["labels"], "annotations": old["annotations"]});
        copy.plane.create(&object("v1", kind, text(&old["name"]), item));
    }
    act(&copy, "rollback web 1");
    assert_eq!([version(&ns), version(&copy)], ["2", "1"]);
}

#[test]
#[ignore = "needs a control plane"]
fn the_hooks_of_every_revision_that_is_crossed_count() {
    let ns = Namespace::new("crossed");
    revisions(&ns, Helm::V3, vec![vec![], vec![hook(note("migrate"), "pre-upgrade", 0, "")], vec![], vec![]]);
    plan(&ns, "rollback web 1").warns("upgrade hooks (ConfigMap/migrate)");
    assert!(!plan(&ns, "rollback web 2").has_warning("migration"));
    ns.delete("Secret", "sh.helm.release.v1.web.v2");
    plan(&ns, "rollback web 1").warns("some later revisions are gone");
}

#[test]
#[ignore = "needs a control plane"]
fn hrtop_does_not_choose_a_rollback_that_would_change_nothing() {
    let ns = Namespace::new("pointless");
    for unused in [1, 2] {
        ns.deploy(Helm::V3, "web", &chart_of([note("base")]), json!({"unused": unused}));
    }
    ns.run("rollback web --dry-run").exits(2).says("would change no object");
    act(&ns, "rollback web 1");
}

#[test]
#[ignore = "needs a control plane"]
fn a_wait_skips_a_paused_deployment_but_not_a_job() {
    let ns = Namespace::new("waits");
    let paused = |image: &str| {
        let mut deployment = workload("Deployment", "web", json!({"containers": [{"name": "app", "image": image}]}));
        deployment["spec"]["paused"] = json!(true);
        deployment
    };
    revisions(
        &ns,
        Helm::V3,
        vec![vec![paused("a:1"), super::hooks::job("seed")], vec![paused("a:2")], vec![paused("a:3")]],
    );
    act(&ns, "rollback web 2 --wait").warns("is paused, so its pods stay");
    ns.run("rollback web 1 --wait --yes --timeout 1s").exits(2).says("Job/seed: it has not completed");
}

#[test]
#[ignore = "needs a control plane"]
fn a_wait_is_over_for_a_job_that_removes_itself_when_it_ends() {
    let ns = Namespace::new("ttl");
    let mut seed = super::hooks::job("seed");
    seed["spec"]["ttlSecondsAfterFinished"] = json!(0);
    revisions(&ns, Helm::V3, vec![vec![seed], vec![]]);
    let rollback = start(&ns.hrtop, &ns, "rollback web 1 --wait");
    wait_until("the Job", || ns.has("Job", "seed"));
    ns.kubectl(&["delete", "job", "seed"]).ok();
    rollback.wait().ok();
}
