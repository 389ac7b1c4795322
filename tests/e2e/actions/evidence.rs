//! An object goes only on evidence that nobody needs it, and a release only on evidence that it is left over.

use super::from_git::{applied_by, kustomization};
use super::hooks::{hook, job, note};
use super::*;

pub fn secret(name: &str, value: &str) -> Value {
    object("v1", "Secret", name, json!({"stringData": {"key": value}}))
}

/// Release `web`, whose HelmRelease is gone.
fn orphan(objects: impl IntoIterator<Item = Value>) -> Namespace {
    let ns = Namespace::live("evidence");
    ns.deploy(Helm::V3, "web", &chart_of(objects).retired(&ns).made_by_flux(&ns.name, "web"), json!({}));
    ns
}

fn reading(name: &str, secret: &str) -> Value {
    let mut pod = one_container();
    pod["containers"][0]["envFrom"] = json!([{"secretRef": {"name": secret}}]);
    workload("Deployment", name, pod)
}

#[test]
#[ignore = "needs a control plane"]
fn what_stays_keeps_what_it_uses_and_what_goes_does_not() {
    let ns = orphan([secret("db", "a"), secret("tls", "a"), secret("own", "a"), note("values"), reading("web", "own")]);
    ns.apply("kubectl", reading("report", "db"));
    let routes = json!({"spec": {"tls": [{"secretName": "tls"}], "rules": [{"host": "example.com"}]}});
    ns.apply("kubectl", object("networking.k8s.io/v1", "Ingress", "front", routes));
    ns.helmrelease(Engine::New, "cart", json!({"valuesFrom": [{"kind": "ConfigMap", "name": "values"}]}));
    ns.await_rollout("Deployment", "web");

    let report = act(&ns, "cleanup web --delete-data");
    report.explains("keep", "Secret/db", "Deployment/report uses it");
    report.explains("keep", "Secret/tls", "Ingress/front uses it");
    report.explains("keep", "ConfigMap/values", "HelmRelease/cart uses it");
    assert_eq!(report.objects("delete"), ["Deployment/web", "Secret/own"]);
    report.warns("another cluster");
}

#[test]
#[ignore = "needs a control plane"]
fn what_git_or_argo_applies_now_is_kept() {
    let ns = orphan([note("in-git"), note("in-argo"), note("plain")]);
    ns.apply("flux", kustomization("apps", json!({})));
    applied_by(&ns, note("in-git"), "apps");
    ns.apply(
        "argocd-controller",
        annotated(note("in-argo"), "argocd.argoproj.io/tracking-id", "app:/ConfigMap:in-argo"),
    );
    let report = act(&ns, "cleanup web");
    report.explains("keep", "ConfigMap/in-git", "Kustomization");
    report.explains("keep", "ConfigMap/in-argo", "Argo CD");
    assert_eq!(report.objects("delete"), ["ConfigMap/plain"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_custom_resource_holds_data_if_it_has_a_finalizer() {
    let ns = orphan(["database", "monitor"].map(|name| object("example.com/v1", "Widget", name, json!({"spec": {}}))));
    ns.edit("Widget", "database", json!({"metadata": {"finalizers": ["example.com/destroy"]}}));
    assert_eq!(plan(&ns, "cleanup web").objects("keep"), ["Widget/database"]);
    assert_eq!(plan(&ns, "cleanup web --delete-data").objects("keep"), [""; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn no_delete_hook_runs_while_the_claims_of_a_statefulset_stay() {
    let mut set = workload("StatefulSet", "db", one_container());
    set["spec"]["volumeClaimTemplates"] = json!([claim("data")]);
    let ns = orphan([set, hook(job("wipe"), "post-delete", 0, "")]);
    ns.await_bound("data-db-0");
    let report = plan(&ns, "cleanup web");
    report.warns("1 delete hook skipped, because PersistentVolumeClaim/data-db-0 is kept");
    assert_eq!(report.objects("hook"), [""; 0]);
    assert_eq!(plan(&ns, "cleanup web --delete-data").objects("hook"), ["Job/wipe"]);
}

#[test]
#[ignore = "needs a control plane"]
fn the_old_copy_stays_until_its_successor_is_serving() {
    let ns = Namespace::live("successor");
    let old = chart_of([workload("Deployment", "old", one_container())]);
    ns.deploy(Helm::V3, "web", &old.made_by_flux(&ns.name, "web"), json!({}));
    ns.await_rollout("Deployment", "old");
    ns.helmrelease(Engine::New, "web", json!({"releaseName": "shop"}));
    refuses(&ns, "cleanup helm/web", "may be the only copy that works");

    let waiting = workload("Deployment", "new", json!({"containers": [{"name": "app", "image": "app:wait"}]}));
    ns.deploy(Helm::V3, "shop", &chart_of([waiting]).made_by_flux(&ns.name, "web"), json!({}));
    refuses(&ns, "cleanup helm/web", "Deployment/new has pods that are not ready");

    ns.release_pod(&ns.await_waiting_pod());
    ns.await_rollout("Deployment", "new");
    assert_eq!(act(&ns, "cleanup helm/web").objects("delete"), ["Deployment/old"]);
}

#[test]
#[ignore = "needs a control plane"]
fn labels_that_were_pasted_onto_one_object_do_not_make_a_duplicate() {
    let ns = Namespace::new("pasted");
    ns.helmrelease(Engine::New, "web", json!({}));
    let mut pasted = note("pasted");
    pasted["metadata"]["labels"] =
        json!({"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": ns.name});
    ns.deploy(Helm::V3, "report", &chart_of([pasted, note("own")]), json!({}));
    refuses(&ns, "cleanup report", "nothing shows that it is left over");
}

#[test]
#[ignore = "needs a control plane"]
fn a_helmrelease_that_may_not_be_read_by_name_is_not_called_gone() {
    let ns = orphan([note("plain")]);
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_all(Fault::Status(403), |call| call.path().ends_with("/helmreleases/web"));
    refuses_for(&ns.hrtop.through(&proxy), &ns, "cleanup web", "cannot be seen");
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_is_not_unlocked_while_its_hook_is_running() {
    let ns = Namespace::new("hooked");
    ns.deploy(Helm::V3, "web", &chart_of([note("base"), hook(job("migrate"), "pre-upgrade", 0, "")]), json!({}));
    ns.restate("web", 1, "pending-upgrade", 600);
    ns.apply("helm", job("migrate"));
    ns.set_status("Job", "migrate", json!({"startTime": minutes_ago(600), "active": 1}));
    refuses(&ns, "unlock web", "Job/migrate of revision 1 is still running");
    ns.set_status("Job", "migrate", json!({"active": 0}));
    act(&ns, "unlock web");
}
