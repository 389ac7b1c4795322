//! What a cleanup deletes, keeps and refuses.

use super::*;

fn orphan(extra: impl IntoIterator<Item = Value>) -> Namespace {
    let ns = Namespace::new("orphan");
    ns.deploy(Helm::V3, "web", &extra.into_iter().fold(flux_app(&ns).retired(&ns), Chart::object), json!({}));
    ns
}

#[test]
#[ignore = "needs a control plane"]
fn an_orphan_goes_in_helms_order_and_its_records_last() {
    let ns = orphan([config_map("vanished", json!({}))]);
    ns.delete("ConfigMap", "vanished");
    let report = act(&ns, "cleanup web");
    assert_eq!(report.objects("gone"), ["ConfigMap/vanished"]);
    let deletes: Vec<String> =
        ns.hrtop.changes().iter().filter_map(|change| Some(change.strip_prefix("delete ")?.to_owned())).collect();
    let expected =
        ["services/web", "deployments/web", "configmaps/web", "secrets/web", "secrets/sh.helm.release.v1.web.v1"];
    assert_eq!(deletes, expected);
    assert!(ns.records("web").is_empty() && !ns.has("Deployment", "web"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_duplicates_shared_objects_are_not_touched() {
    let ns = Namespace::new("duplicate");
    duplicate_sharing_objects(&ns, Helm::V3, flux_app(&ns));
    let before = ns.get("Deployment", "web");
    let report = act(&ns, "cleanup web-old");
    assert_eq!(report.objects("delete"), ["ConfigMap/web-old-notes"]);
    report.explains("keep", "Deployment/web", "web");
    assert_eq!(ns.get("Deployment", "web"), before);
    assert!(ns.records("web-old").is_empty());
    assert_eq!(ns.statuses("web"), ["deployed"]);
}

#[test]
#[ignore = "needs a control plane"]
fn shared_objects_that_name_the_duplicate_are_handed_to_the_survivor() {
    for helm in [Helm::V3, Helm::V4] {
        let ns = Namespace::new("hand-over");
        let chart = duplicate_sharing_objects(&ns, helm, flux_app(&ns));
        let shared = json!({"fullnameOverride": "web"});
        ns.try_deploy(helm, "web-old", &chart, shared, "--take-ownership").ok();
        let owner = || ns.get("Deployment", "web")["metadata"]["annotations"]["meta.helm.sh/release-name"].clone();
        assert_eq!(owner(), "web-old");
        let spec = ns.get("Deployment", "web")["spec"].clone();

        act(&ns, "cleanup web-old").step("hand-over", "Deployment/web");
        assert_eq!(owner(), "web");
        assert_eq!(ns.get("Deployment", "web")["spec"], spec);
        ns.deploy(helm, "web", &chart, json!({"fullnameOverride": "web", "image": {"tag": "next"}}));
        assert_eq!(live_tag(&ns), "next");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_in_another_namespace_protects_what_it_lists() {
    let elsewhere = Namespace::new("elsewhere");
    let ns = orphan([]);
    let mut listed = config_map("web", json!({"logLevel": "info"}));
    listed["metadata"]["namespace"] = json!(ns.name);
    elsewhere.try_deploy(Helm::V3ConfigMaps, "other", &chart_of([listed]), json!({}), "--take-ownership").ok();
    let annotations = json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": ns.name});
    ns.edit("ConfigMap", "web", json!({"metadata": {"annotations": annotations}}));

    act(&ns, "cleanup web").explains("hand-over", "ConfigMap/web", "other");
    assert!(ns.has("ConfigMap", "web") && !ns.has("Deployment", "web"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_survivor_whose_upgrade_failed_still_protects_what_it_has_deployed() {
    let ns = Namespace::new("failed-survivor");
    let chart = duplicate_sharing_objects(&ns, Helm::V3, flux_app(&ns));
    ns.try_deploy(Helm::V3, "web-old", &chart, json!({"fullnameOverride": "web"}), "--take-ownership").ok();
    let rejected = chart_of([config_map("web-notes", json!({"not a key": "1"}))]);
    ns.try_deploy(Helm::V3, "web", &rejected, json!({}), "").exits(1);

    act(&ns, "cleanup web-old").warns("failed");
    assert!(ns.has("Deployment", "web"));
}

#[test]
#[ignore = "needs a control plane"]
fn the_plan_shows_the_duplicates_ready_pods() {
    let ns = Namespace::new("serving");
    ns.deploy(Helm::V3, "web-old", &flux_app(&ns), json!({"replicas": 3}));
    ns.deploy(Helm::V3, "web", &flux_app(&ns), json!({}));
    ns.helmrelease(Engine::New, "web", json!({}));
    ns.workloads_ready();
    plan(&ns, "cleanup web-old").explains("delete", "Deployment/web-old", "3 of 3 pods");
}

#[test]
#[ignore = "needs a control plane"]
fn the_keep_policy_counts_in_the_manifest_or_on_the_live_object() {
    let ns = orphan([annotated(config_map("stored", json!({})), "helm.sh/resource-policy", "keep")]);
    for (kind, name, policy) in [("ConfigMap", "stored", json!(null)), ("Service", "web", json!("keep"))] {
        ns.edit(kind, name, json!({"metadata": {"annotations": {"helm.sh/resource-policy": policy}}}));
    }
    let report = act(&ns, "cleanup web --delete-data");
    assert_eq!(report.objects("keep"), ["Service/web", "ConfigMap/stored"]);
    assert!(ns.has("ConfigMap", "stored") && ns.has("Service", "web"));
}

#[test]
#[ignore = "needs a control plane"]
fn data_is_kept_unless_asked() {
    let name = unique("data");
    let mut forgetful = workload("StatefulSet", "forgetful", one_container());
    forgetful["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"});
    forgetful["spec"]["volumeClaimTemplates"] = json!([claim("data")]);
    let volume =
        json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}});
    let version =
        json!({"name": "v1", "served": false, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let crd = json!({
        "group": format!("{name}.example.com"),
        "scope": "Namespaced",
        "names": {"kind": "Thing", "plural": "things"},
        "versions": [version],
    });
    // On a shared control plane, another test's unreadable record could add a warning between the plan and its recheck.
    let ns = Namespace::on(&ControlPlane::private(Crds::Current), "data");
    ns.plane.pretend_flux_runs();
    let objects = [
        claim("data"),
        forgetful,
        workload("StatefulSet", "retaining", one_container()),
        config_map("owner", json!({})),
        object("v1", "Namespace", &name, json!({})),
        object("v1", "PersistentVolume", &name, json!({"spec": volume})),
        object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("things.{name}.example.com"),
            json!({"spec": crd}),
        ),
    ];
    ns.deploy(Helm::V3, "web", &objects.into_iter().fold(flux_app(&ns).retired(&ns), Chart::object), json!({}));
    let mut owned = claim("owned");
    let uid = &ns.get("ConfigMap", "owner")["metadata"]["uid"];
    owned["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}]);
    ns.apply("operator", owned);

    assert_eq!(plan(&ns, "cleanup web --delete-data").objects("keep"), [""; 0]);
    let expected = [
        "StatefulSet/forgetful".to_owned(),
        format!("CustomResourceDefinition/things.{name}.example.com"),
        "PersistentVolumeClaim/data".to_owned(),
        format!("PersistentVolume/{name}"),
        "ConfigMap/owner".to_owned(),
        format!("Namespace/{name}"),
    ];
    assert_eq!(act(&ns, "cleanup web").objects("keep"), expected);
    for kept in &expected {
        let (kind, name) = kept.split_once('/').unwrap();
        assert!(ns.get(kind, name)["metadata"]["deletionTimestamp"].is_null());
    }
    assert!(!ns.has("StatefulSet", "retaining"));
}

#[test]
#[ignore = "needs a control plane"]
fn delete_data_deletes_it() {
    let ns = orphan([claim("data")]);
    act(&ns, "cleanup web --delete-data");
    assert!(!ns.has("PersistentVolumeClaim", "data"));
}

#[test]
#[ignore = "needs a control plane"]
fn records_only_touches_nothing_else() {
    let ns = orphan([hooks::hook(hooks::note("farewell"), "pre-delete", 0, "")]);
    act(&ns, "cleanup web --records-only");
    assert_eq!(ns.hrtop.changes(), ["delete secrets/sh.helm.release.v1.web.v1"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_kind_that_is_no_longer_served_is_already_gone() {
    let ns = orphan([]);
    ns.rewrite("web", 1, |body| {
        let mut policy = object("policy/v1beta1", "PodSecurityPolicy", "web", json!({}));
        policy["metadata"]["labels"] =
            json!({"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": ns.name});
        body["manifest"] = json!(format!("{}---\n{policy:#}\n", text(&body["manifest"])));
    });
    assert_eq!(act(&ns, "cleanup web").objects("gone"), ["PodSecurityPolicy/web"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_that_any_helmrelease_claims_is_refused() {
    let (ns, elsewhere) = (orphan([]), Namespace::new("claimant"));
    let spec = json!({"releaseName": "web", "storageNamespace": ns.name, "suspend": true});
    elsewhere.helmrelease(Engine::New, "afar", spec);
    for flags in ["", "--unmanaged", "--records-only"] {
        refuses(&ns, &format!("cleanup web {flags}"), "afar");
    }
    elsewhere.delete("HelmRelease", "afar");
    ns.helmrelease(Engine::Legacy, "elder", json!({"releaseName": "web"}));
    refuses(&ns, "cleanup web --unmanaged", "elder");
}

#[test]
#[ignore = "needs a control plane"]
fn plain_helm_releases_need_unmanaged_and_go_one_at_a_time() {
    let ns = Namespace::new("plain");
    for release in ["one", "two"] {
        ns.deploy(Helm::V4, release, &Chart::app(), json!({}));
    }
    refuses(&ns, "cleanup one", "--unmanaged");
    refuses(&ns, "cleanup one two --unmanaged", "one release");
    act(&ns, "cleanup one --unmanaged");
    assert!(ns.records("one").is_empty() && ns.has("Deployment", "two"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_that_another_cluster_probably_manages_needs_unmanaged() {
    let ns = Namespace::new("spoke");
    let chart = Chart::app().made_by_flux("only-on-the-hub", "web");
    ns.deploy(Helm::V3, "web", &chart, json!({}));
    refuses(&ns, "cleanup web", "--unmanaged");
}

#[test]
#[ignore = "needs a control plane"]
fn not_seeing_every_helmrelease_or_a_neighbours_manifest_needs_unmanaged() {
    let ns = orphan([]);
    let tenant = Hrtop::restricted(&ns.plane);
    tenant.grant(&ns.name, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    refuses_for(&tenant, &ns, "cleanup web", "--unmanaged");

    ns.deploy(Helm::V3, "neighbour", &Chart::app(), json!({}));
    ns.corrupt("neighbour", 1);
    refuses(&ns, "cleanup web", "neighbour");
    start(&tenant, &ns, "cleanup web --unmanaged").wait().ok();
    assert!(ns.records("web").is_empty());
}

#[test]
#[ignore = "needs a control plane"]
fn an_object_that_cannot_be_read_is_never_taken_for_gone() {
    let ns = orphan([]);
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_all(Fault::Status(403), |call| call.path().ends_with("/services/web"));
    refuses_for(&ns.hrtop.through(&proxy), &ns, "cleanup web", "Service/web");
}

#[test]
#[ignore = "needs a control plane"]
fn several_releases_go_in_one_plan_with_what_only_they_share() {
    let ns = Namespace::new("several");
    let chart = flux_app(&ns).retired(&ns).object(config_map("common", json!({})));
    for release in ["one", "two"] {
        ns.try_deploy(Helm::V3, release, &chart, json!({}), "--take-ownership").ok();
    }
    let report = act(&ns, "cleanup one two");
    let deleted = report.objects("delete");
    assert_eq!(deleted.iter().filter(|name| **name == "ConfigMap/common").count(), 1);
    assert!(ns.list("Secret").is_empty() && ns.list("ConfigMap").is_empty());
}

#[test]
#[ignore = "needs a control plane"]
fn a_legacy_rename_is_known_by_its_antecedent() {
    let ns = Namespace::new("legacy");
    for release in ["web-old", "web"] {
        ns.deploy(Helm::V3, release, &Chart::app(), json!({}));
        for kind in ["ConfigMap", "Secret", "Service", "Deployment"] {
            ns.mark_antecedent(kind, release, "web");
        }
    }
    ns.helmrelease(Engine::Legacy, "web", json!({}));
    act(&ns, "cleanup web-old");
    assert!(!ns.has("Deployment", "web-old") && ns.has("Deployment", "web"));
}

#[test]
#[ignore = "needs a control plane"]
fn what_an_uninstalled_release_once_had_is_not_deleted_again() {
    let ns = orphan([]);
    ns.helm(Helm::V3, "uninstall web --keep-history").ok();
    ns.apply("someone", config_map("web", json!({"mine": "now"})));
    act(&ns, "cleanup web --unmanaged");
    assert!(ns.has("ConfigMap", "web") && ns.records("web").is_empty());
}

#[test]
#[ignore = "needs a control plane"]
fn after_a_failed_upgrade_the_earlier_revisions_objects_go_too() {
    let ns = orphan([]);
    let rejected = chart_of([config_map("web", json!({"not a key": "1"}))]).retired(&ns).made_by_flux(&ns.name, "web");
    ns.try_deploy(Helm::V3, "web", &rejected, json!({}), "").exits(1);
    act(&ns, "cleanup web");
    assert!(!ns.has("Deployment", "web"));
}

#[test]
#[ignore = "needs a control plane"]
fn an_object_that_owns_a_claim_through_a_statefulset_is_data() {
    let ns = orphan([config_map("database", json!({}))]);
    let owned_by = |mut object: Value, owner: Value| {
        let reference = json!({
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "name": "database",
            "uid": owner["metadata"]["uid"],
        });
        object["metadata"]["ownerReferences"] = json!([reference]);
        ns.apply("operator", object)
    };
    let set = owned_by(workload("StatefulSet", "database", one_container()), ns.get("ConfigMap", "database"));
    owned_by(claim("database-0"), set);
    assert_eq!(plan(&ns, "cleanup web").objects("keep"), ["ConfigMap/database"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_namespace_stays_while_anything_in_it_is_kept() {
    let (ns, inner) = (Namespace::new("outer"), Namespace::new("inner"));
    let mut kept = annotated(config_map("kept", json!({})), "helm.sh/resource-policy", "keep");
    kept["metadata"]["namespace"] = json!(inner.name);
    let chart = chart_of([object("v1", "Namespace", &inner.name, json!({})), kept]);
    ns.try_deploy(Helm::V3, "web", &chart, json!({}), "--take-ownership").ok();
    plan(&ns, "cleanup web --delete-data --unmanaged").explains(
        "keep",
        &format!("Namespace/{}", inner.name),
        "ConfigMap/kept",
    );
}
