//! Each HelmRelease CRD, alone on a cluster, with the status and the rules of its controller.

use super::saved::{body, made_by_flux, record};
use super::*;

/// A release `web` of two revisions, and its HelmRelease.
fn cluster_with(crds: Crds, engine: Engine) -> Namespace {
    let ns = Namespace::on(&ControlPlane::private(crds), "shop");
    if engine != Engine::Legacy {
        ns.plane.pretend_flux_runs();
    }
    deploy_twice(&ns, Helm::V3, "web");
    ns.workloads_ready();
    ns.helmrelease(engine, "web", json!({}));
    ns
}

#[track_caller]
fn assert_every_view_works(ns: &Namespace, reference: &str) {
    let list = ns.run("list -o json").ok().json();
    assert_eq!((refs(&list), &list["blindSpots"]), (vec![reference], &json!([])));
    let web = row(&list, reference);
    assert_eq!(json!([web["state"], web["revision"], web["chartVersion"]]), json!(["ready", 2, "1.0.0"]));
    assert_eq!(column(&ns.run("history web -o json").ok().json()["revisions"], "revision"), json!([1, 2]));
    assert_eq!(changes(ns.run("diff values web -o json")), json!([["replicas", 2, 3]]));
    ns.run("diff desired web").ok();
    ns.run("diff live web").ok();
    assert_eq!(ns.run("doctor --live -o json").ok().json()["findings"], json!([]));
    ns.run("report web").ok().says("shop/web");
    ns.run("timeline").ok().says("replicas");
}

/// Answers a reconcile as both engines do, by copying its token into the status.
fn reconcile(ns: &Namespace, kind: &str, flags: &str) -> Value {
    let running = ns.hrtop.spawn(&format!("reconcile web -n shop --yes {flags}"));
    let annotations = wait_for("the request", || ns.get(kind, "web")["metadata"].get("annotations").cloned());
    ns.set_status(kind, "web", json!({"lastHandledReconcileAt": annotations["reconcile.fluxcd.io/requestedAt"]}));
    running.wait().ok();
    annotations
}

#[track_caller]
fn assert_rolls_back_and_resumes(ns: &Namespace, kind: &str) {
    let running = ns.hrtop.spawn("rollback web 1 -n shop --yes");
    let suspended = wait_for("the suspend", || Some(ns.get(kind, "web")).filter(|hr| hr["spec"]["suspend"] == true));
    // The old engine writes no status while it is suspended.
    if suspended["status"]["history"].is_array() {
        ns.set_status(kind, "web", json!({"observedGeneration": suspended["metadata"]["generation"]}));
    }
    running.wait().ok();
    assert_eq!(ns.get("Deployment", "web")["spec"]["replicas"], 2);
    assert_eq!(row(&ns.run("list -o json").ok().json(), "hr/web")["state"], "held");
    ns.run("resume web --yes").ok();
    assert_ne!(ns.get(kind, "web")["spec"]["suspend"], true);
}

/// What `diff desired` makes of a reference to a key that is not there, marked optional.
fn with_a_missing_optional_key(ns: &Namespace, kind: &str, reference: Value) -> Value {
    ns.edit(kind, "web", json!({"spec": {"valuesFrom": [reference]}}));
    let codes = column(&ns.run("doctor web -o json").json()["findings"], "code");
    ns.edit(kind, "web", json!({"spec": {"valuesFrom": null}}));
    codes
}

/// Whether a `targetPath` write outlives the inline value at the same path.
fn target_path_wins(ns: &Namespace, kind: &str) -> bool {
    ns.apply(
        "tests",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tags"}, "data": {"tag": "referenced"}}),
    );
    let reference = json!({"kind": "ConfigMap", "name": "tags", "valuesKey": "tag", "targetPath": "image.tag"});
    ns.edit(kind, "web", json!({"spec": {"values": {"image": {"tag": "inline"}}, "valuesFrom": [reference]}}));
    let desired = changes(ns.run("diff desired web -o json")).to_string();
    ns.edit(kind, "web", json!({"spec": {"values": {"image": null}, "valuesFrom": null}}));
    assert_ne!(desired.contains("referenced"), desired.contains("inline"), "{desired}");
    desired.contains("referenced")
}

fn optional_key() -> Value {
    json!({"kind": "ConfigMap", "name": "web", "valuesKey": "absent", "optional": true})
}

#[test]
#[ignore = "needs a control plane"]
fn current_flux() {
    let ns = cluster_with(Crds::Current, Engine::New);
    assert_every_view_works(&ns, "hr/web");
    let asked = reconcile(&ns, "HelmRelease", "--reset");
    assert_eq!(asked["reconcile.fluxcd.io/resetAt"], asked["reconcile.fluxcd.io/requestedAt"]);
    assert_eq!(with_a_missing_optional_key(&ns, "HelmRelease", optional_key()), json!([]));
    assert!(target_path_wins(&ns, "HelmRelease"));
    assert_rolls_back_and_resumes(&ns, "HelmRelease");
}

#[test]
#[ignore = "needs a control plane"]
fn three_served_versions_are_listed_once_at_the_newest_and_so_are_two() {
    let ns = cluster_with(Crds::WithBetas, Engine::New);
    assert_every_view_works(&ns, "hr/web");
    assert!(!ns.hrtop.requests().iter().any(|request| request.uri.contains("/v2beta")));

    // Flux 2.2 served the two betas alone.
    let crd = path("CustomResourceDefinition", "", "helmreleases.helm.toolkit.fluxcd.io");
    let mut versions = ns.plane.get(&crd).unwrap()["spec"]["versions"].take();
    versions.as_array_mut().unwrap().iter_mut().for_each(|version| version["served"] = json!(version["name"] != "v2"));
    ns.plane.patch(&crd, &json!({"spec": {"versions": versions}}));
    wait_until("v2 to go", || ns.plane.get("/apis/helm.toolkit.fluxcd.io/v2").is_none());
    let kind = "HelmRelease.helm.toolkit.fluxcd.io/v2beta2";
    assert_every_view_works(&ns, "hr/web");
    reconcile(&ns, kind, "--reset");
    assert_rolls_back_and_resumes(&ns, kind);
}

#[test]
#[ignore = "needs a control plane"]
fn the_old_engine() {
    let (ns, kind) = (cluster_with(Crds::Beta1, Engine::Old), "HelmRelease.helm.toolkit.fluxcd.io/v2beta1");
    assert_every_view_works(&ns, "hr/web");
    for flag in ["--force", "--reset"] {
        ns.run(&format!("reconcile web --yes {flag}")).exits(2).says("older than Flux 2.2");
    }
    assert_eq!(ns.hrtop.changes(), [""; 0]);
    reconcile(&ns, kind, "");
    assert_eq!(with_a_missing_optional_key(&ns, kind, optional_key()), json!(["values-unresolvable"]));
    assert!(!target_path_wins(&ns, kind));
    assert_rolls_back_and_resumes(&ns, kind);

    let spent = |kind| condition(kind, "False", "UpgradeFailed", "upgrade retries exhausted");
    let generation = &ns.get(kind, "web")["metadata"]["generation"];
    ns.set_status(kind, "web", json!({"observedGeneration": generation, "upgradeFailures": 1, "conditions": [spent("Ready"), spent("Released")]}));
    assert_eq!(row(&ns.run("list -o json").ok().json(), "hr/web")["state"], "stalled");
}

#[test]
#[ignore = "needs a control plane"]
fn the_legacy_operator() {
    let (ns, kind) = (cluster_with(Crds::Legacy, Engine::Legacy), "LegacyHelmRelease");
    assert_every_view_works(&ns, "legacy/web");
    ns.run("suspend web --yes").exits(2).says("cannot suspend");
    ns.run("reconcile web --yes --force").exits(2).says("legacy operator");
    assert_eq!(ns.hrtop.changes(), [""; 0]);

    let running = ns.hrtop.spawn("reconcile web -n shop --yes");
    let hr =
        wait_for("an annotation", || Some(ns.get(kind, "web")).filter(|hr| hr["metadata"]["annotations"].is_object()));
    let about = json!({"apiVersion": hr["apiVersion"], "kind": "HelmRelease", "namespace": "shop", "name": "web", "uid": hr["metadata"]["uid"]});
    ns.plane.create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "web.1", "namespace": "shop"}, "involvedObject": about,
        "type": "Normal", "reason": "ReleaseSynced", "message": "synchronized", "lastTimestamp": minutes_ago(0),
    }));
    running.wait().ok();

    let reference = json!({"configMapKeyRef": {"name": "web", "key": "absent", "optional": true}});
    assert_eq!(with_a_missing_optional_key(&ns, kind, reference), json!([]));
    ns.run("rollback web 1 --yes").ok().says("will undo this");

    ns.set_status(
        kind,
        "web",
        json!({"phase": "DeployFailed", "conditions": [condition("Released", "False", "DeployFailed", "no")]}),
    );
    assert_eq!(row(&ns.run("list -o json").ok().json(), "legacy/web")["state"], "failed");
}

#[test]
#[ignore = "needs a control plane"]
fn each_family_finds_its_records_by_its_own_names() {
    let (ns, target) = (Namespace::new("names"), Namespace::new("target"));
    let (own, other) = (&ns.name, &target.name);
    let stored = [("hr/web", &ns, format!("{other}-web")), ("legacy/web", &target, format!("{own}-{other}-web"))];
    for (_, storage, release) in &stored {
        storage.plane.create(&record(&body(&storage.name, release, 4)));
    }
    ns.helmrelease(Engine::New, "web", json!({"targetNamespace": other}));
    ns.helmrelease(Engine::Legacy, "web", json!({"targetNamespace": other, "releaseName": null}));
    let list = ns.hrtop.run(&format!("list -n {own},{other} -o json")).ok().json();
    assert_eq!(refs(&list), ["hr/web", "legacy/web"]);
    for (reference, storage, release) in stored {
        let found = row(&list, reference);
        assert_eq!(
            json!([found["release"], found["storageNamespace"], found["revision"]]),
            json!([release, storage.name, 4])
        );
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_remote_helm_release_is_never_matched_to_local_records() {
    let ns = Namespace::new("remote");
    ns.helmrelease(Engine::New, "web", json!({"kubeConfig": {"secretRef": {"name": "spoke"}}}));
    ns.plane.create(&record(&body(&ns.name, "web", 1)));
    let list = ns.run("list -o json").ok().json();
    assert_eq!(refs(&list), ["helm/web", "hr/web"]);
    assert_eq!(json!([row(&list, "hr/web")["remote"], row(&list, "hr/web")["revision"]]), json!([true, null]));
    ns.run("rollback hr/web 1 --yes").exits(2).says("another cluster");
}

#[test]
#[ignore = "needs a control plane"]
fn a_cluster_without_flux_says_so_and_has_no_orphans() {
    let ns = Namespace::on(&ControlPlane::private(Crds::None), "shop");
    ns.run("list").ok().says("0 releases").says("Flux is not installed");
    ns.plane.create(&record(&made_by_flux(body("shop", "web", 1), ("shop", "web"))));
    let doctor = ns.run("doctor -o json").ok().json();
    assert_eq!(json!([column(&doctor["findings"], "cause"), doctor["blindSpots"]]), json!([["managed-elsewhere"], []]));
    ns.run("reconcile web --yes").exits(2).says("no HelmRelease");

    // An aggregated API with no server behind it, as when metrics-server is down.
    let service = json!({"namespace": "shop", "name": "absent"});
    let spec = json!({"group": "metrics.k8s.io", "version": "v1beta1", "service": service, "insecureSkipTLSVerify": true, "groupPriorityMinimum": 100, "versionPriority": 100});
    ns.plane.create(&json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1beta1.metrics.k8s.io"}, "spec": spec}));
    // Not by asking the API itself: the tests' client retries a 503 for minutes.
    wait_until("it to break", || {
        let registered = ns.plane.get("/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io");
        registered.is_some_and(|registered| registered["status"]["conditions"][0]["status"] == "False")
    });
    deploy_twice(&ns, Helm::V4, "api");
    assert_eq!(ns.run("doctor api -o json").json()["blindSpots"], json!([]));
    ns.run("rollback api 1 --yes").ok();
}
