//! Faults that have no automatic fix, and the causes behind a failure.

use super::*;

#[test]
#[ignore = "needs a control plane"]
fn an_immutable_field_and_a_failed_hook_are_named_under_either_helm() {
    let ns = Namespace::new("causes");
    let frozen = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "$NAME"}, "immutable": true, "data": {"a": "{{ .Release.Revision }}"}});
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
    let metadata = json!({"name": "$NAME-migrate", "annotations": {"helm.sh/hook": "pre-install"}});
    let job =
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}});
    for (suffix, helm) in [(3, Helm::V3), (4, Helm::V4)] {
        let (release, chart) = (format!("frozen{suffix}"), Chart::empty().object(frozen.clone()));
        ns.deploy(helm, &release, &chart, json!({}));
        ns.try_deploy(helm, &release, &chart, json!({"new": 1}), "").exits(1);
        ns.deploy_failing(helm, &format!("hook{suffix}"), &Chart::empty().object(job.clone()), json!({}));
    }
    let expected = [
        "frozen3 release-failed/immutable-field critical",
        "frozen4 release-failed/immutable-field critical",
        "hook3 release-failed/failed-hook critical",
        "hook4 release-failed/failed-hook critical",
    ];
    assert_eq!(findings(&ns), expected);
}

#[test]
#[ignore = "needs a control plane"]
fn a_random_template_is_an_unstable_render_with_no_safe_fix() {
    let ns = Namespace::new("random");
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "ca"}, "stringData": {"ca": "{{ randAlphaNum 16 }}"}});
    for _ in 0..2 {
        ns.deploy(Helm::V4, "web", &Chart::empty().object(secret.clone()), json!({}));
    }
    assert_eq!(findings(&ns), ["web unstable-render warning"]);
    ns.run("fix web unstable-render --yes").exits(2).says("no fix for this is safe").says("pin the value");
    ns.run("fix web drift --yes").exits(2).says("has no drift finding (it has unstable-render)");
    assert_eq!(ns.hrtop.changes(), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn a_cluster_wide_object_is_shared_across_namespaces() {
    let (ns, other) = (Namespace::new("shared"), Namespace::new("sharer"));
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": ns.name, "labels": {}}});
    ns.deploy(Helm::V3, "first", &Chart::empty().object(role.clone()), json!({}));
    other.try_deploy(Helm::V3, "second", &Chart::empty().object(role), json!({}), "--take-ownership").ok();
    assert_eq!(findings(&ns), ["first shared-objects warning"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_stored_api_version_that_is_no_longer_served_is_found() {
    let ns = Namespace::new("removed");
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": {"minAvailable": 1}});
    ns.deploy(Helm::V3, "web", &Chart::empty().object(budget), json!({}));
    ns.rewrite("web", 1, |body| {
        body["manifest"] = json!(text(&body["manifest"]).replace("policy/v1", "policy/v1beta1"))
    });
    assert_eq!(findings(&ns), ["web removed-api warning"]);
}
