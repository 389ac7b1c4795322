//! Reconciling from Git downwards. The tests answer in the controllers' place.

use super::git::from_git;
use super::triggers::{REQUESTED, annotations, answer, ready};
use super::*;

/// Has a Flux object applied by the Kustomization of that name.
pub fn applied_by(ns: &Namespace, mut object: Value, parent: &str) -> Value {
    object["metadata"]["labels"] =
        json!({"kustomize.toolkit.fluxcd.io/name": parent, "kustomize.toolkit.fluxcd.io/namespace": ns.name});
    ns.apply("kustomize-controller", object)
}

/// A Kustomization of GitRepository `fleet`, with `spec` merged in.
pub fn kustomization(name: &str, mut spec: Value) -> Value {
    let base = json!({"interval": "10m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "fleet"}});
    json_patch::merge(&mut spec, &base);
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, json!({"spec": spec}))
}

/// Kustomization `root` applies itself and `apps`.
pub fn add_root(ns: &Namespace, apps_spec: Value) {
    applied_by(ns, kustomization("root", json!({})), "root");
    applied_by(ns, kustomization("apps", apps_spec), "root");
}

fn await_request(ns: &Namespace, kind: &str, name: &str) {
    wait_until(&format!("a request to {kind}/{name}"), || is_asked(ns, kind, name));
}

fn is_asked(ns: &Namespace, kind: &str, name: &str) -> bool {
    annotations(ns, kind, name)[REQUESTED].is_string()
}

fn fetched(ns: &Namespace) -> Value {
    ns.get("GitRepository", "fleet")["status"]["artifact"]["revision"].take()
}

/// As a message gives it.
fn short(revision: &Value) -> String {
    text(revision).replace("sha1:", "")[..12].into()
}

/// Starts the action after a push, and has the source fetch that commit.
fn start_after_push(ns: &Namespace, git: &Git) -> Process {
    git.push(json!({"values": tagged("fixed")}));
    let reconcile = start(&ns.hrtop, ns, "reconcile web --from-git");
    await_request(ns, "GitRepository", "fleet");
    assert!(!is_asked(ns, "Kustomization", "apps"));
    git.fetch();
    reconcile
}

fn failed(reason: &str, message: &str) -> Value {
    json!([condition("Ready", "False", reason, message)])
}

#[test]
#[ignore = "needs a control plane"]
fn the_commit_goes_from_the_source_through_each_parent_to_the_release() {
    let (ns, git) = from_git(json!({}));
    add_root(&ns, json!({}));
    let reconcile = start_after_push(&ns, &git);

    await_request(&ns, "Kustomization", "root");
    assert!(!is_asked(&ns, "Kustomization", "apps"));
    let revision = fetched(&ns);
    ns.set_status("Kustomization", "root", json!({"lastAppliedRevision": revision, "lastAttemptedRevision": revision}));
    answer(&ns, "Kustomization", "root", ready("applied"));

    await_request(&ns, "Kustomization", "apps");
    assert!(!is_asked(&ns, "HelmRelease", "web"));
    git.sync();
    answer(&ns, "HelmRelease", "web", ready("upgraded"));

    Report::of(reconcile.wait().ok()).explains("wait", "Kustomization/apps", &short(&revision));
    let order = ["gitrepositories/fleet", "kustomizations/root", "kustomizations/apps", "helmreleases/web"];
    assert_eq!(ns.hrtop.changes(), order.map(|object| format!("patch {object}")));
}

#[test]
#[ignore = "needs a control plane"]
fn a_stage_that_fails_ends_it_with_that_stages_error() {
    let (ns, git) = from_git(json!({}));
    let reconcile = start_after_push(&ns, &git);
    answer(&ns, "Kustomization", "apps", failed("BuildFailed", "cart.yaml line 5"));
    reconcile.wait().exits(2).says("Kustomization/apps: BuildFailed: cart.yaml line 5");
    assert!(!is_asked(&ns, "HelmRelease", "web"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_that_the_commit_drops_without_pruning_is_not_a_success() {
    let (ns, git) = from_git(json!({}));
    let reconcile = start_after_push(&ns, &git);
    await_request(&ns, "Kustomization", "apps");
    ns.set_status("Kustomization", "apps", json!({"inventory": {"entries": []}}));
    git.sync();
    reconcile.wait().exits(2).says("apps no longer applies it");
}

#[test]
#[ignore = "needs a control plane"]
fn a_ready_kustomization_at_an_older_commit_is_not_done() {
    let (ns, git) = from_git(json!({}));
    git.push(json!({}));
    let reconcile = start(&ns.hrtop, &ns, "reconcile web --from-git --timeout 5s");
    await_request(&ns, "GitRepository", "fleet");
    git.fetch();
    answer(&ns, "Kustomization", "apps", ready("applied the old one"));
    reconcile.wait().exits(2).says(&format!("has not applied {}", short(&fetched(&ns))));
}

#[test]
#[ignore = "needs a control plane"]
fn a_dependency_is_waited_for_unless_it_has_failed_on_this_commit() {
    let (ns, git) = from_git(json!({}));
    ns.apply("flux", kustomization("infra", json!({})));
    ns.edit("Kustomization", "apps", json!({"spec": {"dependsOn": [{"name": "infra"}]}}));
    let reconcile = start_after_push(&ns, &git);
    answer(&ns, "Kustomization", "apps", failed("DependencyNotReady", "infra is not ready"));
    let status = json!({"lastAttemptedRevision": fetched(&ns), "conditions": failed("BuildFailed", "no such folder")});
    ns.set_status("Kustomization", "infra", status);
    reconcile.wait().exits(2).says("infra: BuildFailed: no such folder");
}

#[test]
#[ignore = "needs a control plane"]
fn a_chart_that_the_commit_asks_for_is_waited_for_until_it_fails() {
    let (ns, git) = from_git(json!({"chart": {"spec": {"sourceRef": {"namespace": null}}}}));
    let chart = format!("{}-web", ns.name);
    let spec = json!({"chart": "app", "interval": "10m", "sourceRef": {"kind": "HelmRepository", "name": "charts"}});
    ns.apply("helm-controller", object("source.toolkit.fluxcd.io/v1", "HelmChart", &chart, json!({"spec": spec})));
    let reconcile = start_after_push(&ns, &git);
    await_request(&ns, "Kustomization", "apps");
    git.sync();
    answer(&ns, "HelmRelease", "web", failed("SourceNotReady", "latest generation has not been reconciled"));
    let mut conditions = failed("InvalidChartReference", "no chart version 9.9.9");
    conditions[0]["observedGeneration"] = json!(1);
    ns.set_status("HelmChart", &chart, json!({"conditions": conditions}));
    reconcile.wait().exits(2).says("no chart version 9.9.9");
}

#[test]
#[ignore = "needs a control plane"]
fn it_is_refused_where_git_cannot_arrive_and_warns_of_a_parent_that_is_stopped() {
    let (ns, _git) = from_git(json!({}));
    add_root(&ns, json!({}));
    let suspend = |kind: &str, name: &str, value: Value| ns.edit(kind, name, json!({"spec": {"suspend": value}}));
    for (kind, name) in [("Kustomization", "apps"), ("GitRepository", "fleet")] {
        suspend(kind, name, json!(true));
        refuses(&ns, "reconcile web --from-git", &format!("{name} is suspended"));
        suspend(kind, name, Value::Null);
    }
    suspend("Kustomization", "root", json!(true));
    let report = plan(&ns, "reconcile web --from-git");
    report.warns("root is suspended");
    assert_eq!(report.objects("reconcile"), ["GitRepository/fleet", "Kustomization/apps", "HelmRelease/web"]);

    ns.edit("HelmRelease", "web", json!({"metadata": {"annotations": {RECONCILE: "disabled"}}}));
    refuses(&ns, "reconcile web --from-git", "reconcile: disabled");
    ns.edit("HelmRelease", "web", json!({"metadata": {"labels": null}}));
    refuses(&ns, "reconcile web --from-git", "no Kustomization");
}

/// Installs a kind that takes any fields, and returns its name as `Namespace::get` takes it.
fn install_kind(plane: &ControlPlane, kind: &str, group: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
    let spec = json!({
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [version],
    });
    let name = format!("{plural}.{group}");
    plane.apply("tests", &object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, json!({"spec": spec})));
    wait_until("the kind to be served", || plane.get(&format!("/apis/{group}/v1/{plural}")).is_some());
    format!("{kind}.{group}/v1")
}

#[test]
#[ignore = "needs a control plane"]
fn a_resource_set_and_an_artifact_generator_are_asked_in_their_turn() {
    let plane = ControlPlane::private(Crds::Current);
    let resource_set = install_kind(&plane, "ResourceSet", "fluxcd.controlplane.io");
    let generator = install_kind(&plane, "ArtifactGenerator", "source.extensions.fluxcd.io");
    let artifact = install_kind(&plane, "ExternalArtifact", "source.toolkit.fluxcd.io");
    let ns = Namespace::on(&plane, "shop");
    Git::new(&ns, json!({"chart": null, "chartRef": {"kind": "ExternalArtifact", "name": "chart"}}));
    applied_by(&ns, object("fluxcd.controlplane.io/v1", "ResourceSet", "tenants", json!({})), "apps");
    let labels = json!({
        "kustomize.toolkit.fluxcd.io/name": null,
        "resourceset.fluxcd.controlplane.io/name": "tenants",
        "resourceset.fluxcd.controlplane.io/namespace": "shop",
    });
    ns.edit("HelmRelease", "web", json!({"metadata": {"labels": labels}}));
    let sources = json!({"spec": {"sources": [{"alias": "repo", "kind": "GitRepository", "name": "fleet"}]}});
    ns.apply("flux", object("source.extensions.fluxcd.io/v1", "ArtifactGenerator", "charts", sources));
    let maker = json!({"apiVersion": "source.extensions.fluxcd.io/v1", "kind": "ArtifactGenerator", "name": "charts"});
    ns.apply(
        "flux",
        object("source.toolkit.fluxcd.io/v1", "ExternalArtifact", "chart", json!({"spec": {"sourceRef": maker}})),
    );

    let asked = plan(&ns, "reconcile web --with-source");
    assert_eq!(asked.objects("reconcile"), ["GitRepository/fleet", "ArtifactGenerator/charts", "HelmRelease/web"]);

    let reconcile = start(&ns.hrtop, &ns, "reconcile web --from-git --with-source");
    let order = [
        ("GitRepository", "fleet"),
        ("Kustomization", "apps"),
        (&resource_set, "tenants"),
        (&generator, "charts"),
        ("HelmRelease", "web"),
    ];
    for (kind, name) in order {
        answer(&ns, kind, name, ready("done"));
    }
    reconcile.wait().ok();
    assert_eq!(ns.hrtop.changes().len(), order.len());

    ns.edit(&artifact, "chart", json!({"spec": {"sourceRef": {"apiVersion": "example.com/v1", "kind": "Oven"}}}));
    let unasked = plan(&ns, "reconcile web --with-source");
    unasked.warns("its current artifact is used");
    assert_eq!(unasked.objects("reconcile"), ["HelmRelease/web"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_resume_fetches_through_the_same_chain_as_a_reconcile_from_git() {
    let plane = ControlPlane::private(Crds::Current);
    install_kind(&plane, "ArtifactGenerator", "source.extensions.fluxcd.io");
    install_kind(&plane, "ExternalArtifact", "source.toolkit.fluxcd.io");
    let ns = Namespace::on(&plane, "shop");
    Git::new(&ns, json!({}));
    let sources = json!({"spec": {"sources": [{"alias": "repo", "kind": "GitRepository", "name": "fleet"}]}});
    ns.apply("flux", object("source.extensions.fluxcd.io/v1", "ArtifactGenerator", "part", sources));
    let maker = json!({"apiVersion": "source.extensions.fluxcd.io/v1", "kind": "ArtifactGenerator", "name": "part"});
    ns.apply(
        "flux",
        object("source.toolkit.fluxcd.io/v1", "ExternalArtifact", "part", json!({"spec": {"sourceRef": maker}})),
    );
    ns.edit("Kustomization", "apps", json!({"spec": {"sourceRef": {"kind": "ExternalArtifact", "name": "part"}}}));
    let chain = ["GitRepository/fleet", "ArtifactGenerator/part", "Kustomization/apps"];
    assert_eq!(plan(&ns, "reconcile web --from-git").objects("reconcile")[..3], chain);
    act(&ns, "suspend web --hold");
    assert_eq!(plan(&ns, "resume web").objects("reconcile")[..3], chain);
}

#[test]
#[ignore = "needs a control plane"]
fn a_resume_lets_the_commit_reach_the_parents_before_the_release_goes_on() {
    let (ns, git) = from_git(json!({}));
    add_root(&ns, json!({}));
    let applied = || json!({"lastAppliedRevision": fetched(&ns), "conditions": ready("applied")});
    ns.set_status("Kustomization", "root", applied());
    git.sync();
    for (suspend, resume) in [("--hold", ""), ("--kustomization", "--kustomization"), ("", "")] {
        act(&ns, &format!("suspend web {suspend}"));
        let waits = plan(&ns, &format!("resume web {resume}")).objects("wait").join(" ");
        assert!(waits.starts_with("GitRepository/fleet Kustomization/root"), "{suspend}: {waits}");
        ns.edit("Kustomization", "apps", json!({"spec": {"suspend": null}}));
        act(&ns, "resume web --skip-git");
    }

    act(&ns, "suspend web");
    git.sync();
    git.push(json!({"values": tagged("fixed")}));
    let proxy = Proxy::new(&ns.plane);
    git.serve(&proxy);
    start(&ns.hrtop.through(&proxy), &ns, "resume web --timeout 5s").wait().exits(2).says("Kustomization/root");
    assert!(is_suspended(&ns));

    ns.set_status("Kustomization", "root", json!({"conditions": failed("BuildFailed", "no such folder")}));
    plan(&ns, "resume web").warns("root is not ready");
}

#[test]
#[ignore = "needs a control plane"]
fn a_source_that_cannot_be_read_is_not_taken_for_absent_or_up_to_date() {
    let (ns, _git) = from_git(json!({}));
    act(&ns, "suspend web");
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_all(Fault::Status(403), |call| call.path().contains("/gitrepositories"));
    let hrtop = ns.hrtop.through(&proxy);
    start(&hrtop, &ns, "resume web --dry-run").wait().ok().says("fleet cannot be read");
    let trace = hrtop.run(&format!("trace web -n {} -o json", ns.name)).json();
    assert_eq!(trace["stages"][0]["detail"], "it has not been read", "{trace}");
}
