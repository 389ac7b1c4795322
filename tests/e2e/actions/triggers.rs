//! Reconcile, suspend and resume, and `--readonly`. The tests answer in the controller's place.

use super::*;

pub const REQUESTED: &str = "reconcile.fluxcd.io/requestedAt";

fn managed(engine: Engine, spec: Value) -> Namespace {
    let ns = Namespace::new("trigger");
    good_then_bad(&ns, Helm::V3, &flux_app(&ns));
    ns.helmrelease(engine, "web", spec);
    ns
}

pub fn annotations(ns: &Namespace, kind: &str, name: &str) -> Value {
    ns.get(kind, name)["metadata"]["annotations"].clone()
}

/// Waits for a request, then handles it with these conditions.
pub fn answer(ns: &Namespace, kind: &str, name: &str, conditions: Value) {
    let token = wait_for("a request", || annotations(ns, kind, name).get(REQUESTED).cloned());
    let generation = &ns.get(kind, name)["metadata"]["generation"];
    let status = json!({"lastHandledReconcileAt": token, "observedGeneration": generation, "conditions": conditions});
    ns.set_status(kind, name, status);
}

pub fn ready(message: &str) -> Value {
    json!([condition("Ready", "True", "Succeeded", message)])
}

#[test]
#[ignore = "needs a control plane"]
fn reconcile_is_followed_until_the_controller_answers() {
    for engine in [Engine::New, Engine::Old] {
        let ns = managed(engine, json!({}));
        let reconcile = start(&ns.hrtop, &ns, "reconcile web");
        answer(&ns, "HelmRelease", "web", ready("a fresh answer"));
        reconcile.wait().ok().says("a fresh answer");
        assert_eq!(ns.hrtop.changes(), ["patch helmreleases/web"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_failure_or_a_blocked_dependency_is_the_answer() {
    let retrying = condition("Reconciling", "True", "ProgressingWithRetry", "");
    for reason in ["UpgradeFailed", "DependencyNotReady"] {
        let ns = managed(Engine::New, json!({}));
        let reconcile = start(&ns.hrtop, &ns, "reconcile web --timeout 1h");
        answer(&ns, "HelmRelease", "web", json!([condition("Ready", "False", reason, "the cause"), retrying]));
        reconcile.wait().exits(2).says("the cause");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn force_and_reset_carry_the_requests_token_and_silence_is_an_error() {
    let ns = managed(Engine::New, json!({}));
    ns.run("reconcile web --force --reset --yes --timeout 1s").exits(2).says("controller");
    let annotations = annotations(&ns, "HelmRelease", "web");
    assert!(annotations[REQUESTED].is_string());
    assert_eq!(annotations["reconcile.fluxcd.io/forceAt"], annotations[REQUESTED]);
    assert_eq!(annotations["reconcile.fluxcd.io/resetAt"], annotations[REQUESTED]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_force_that_made_no_revision_is_not_called_a_success() {
    let ns = managed(Engine::New, json!({}));
    let reconcile = start(&ns.hrtop, &ns, "reconcile web --force");
    answer(&ns, "HelmRelease", "web", ready("in sync"));
    reconcile.wait().exits(2).says("revision");
}

#[test]
#[ignore = "needs a control plane"]
fn with_source_asks_the_repository_then_the_chart_then_the_release() {
    for oci in [false, true] {
        let ns = Namespace::new("source");
        let source = json!({"kind": "HelmRepository", "name": "charts"});
        let chart = format!("{}-web", ns.name);
        ns.ready_helm_repository("charts");
        let spec = json!({"spec": {"chart": "app", "interval": "10m", "sourceRef": source}});
        ns.apply("helm-controller", object("source.toolkit.fluxcd.io/v1", "HelmChart", &chart, spec));
        ns.helmrelease(Engine::New, "web", json!({"chart": {"spec": {"sourceRef": {"namespace": ns.name}}}}));
        ns.set_status("HelmRelease", "web", json!({"helmChart": format!("{}/{chart}", ns.name)}));
        let mut order = vec![("HelmRepository", "charts"), ("HelmChart", &chart), ("HelmRelease", "web")];
        if oci {
            // Nothing reconciles an OCI HelmRepository, so asking it would wait for ever.
            ns.edit("HelmRepository", "charts", json!({"spec": {"type": "oci", "url": "oci://example.com/charts"}}));
            order.remove(0);
        }

        let reconcile = start(&ns.hrtop, &ns, "reconcile web --with-source");
        for (kind, name) in &order {
            wait_until("a request", || annotations(&ns, kind, name)[REQUESTED].is_string());
            assert_eq!(annotations(&ns, "HelmRelease", "web")[REQUESTED].is_string(), *kind == "HelmRelease");
            answer(&ns, kind, name, ready("done"));
        }
        reconcile.wait().ok();
        assert_eq!(ns.hrtop.changes().len(), order.len());
    }
}

#[test]
#[ignore = "needs a control plane"]
fn requests_that_would_do_nothing_are_refused() {
    refuses(&managed(Engine::New, json!({"suspend": true})), "reconcile web", "suspended");
    refuses(&managed(Engine::Old, json!({})), "reconcile web --force", "force");
    refuses(&managed(Engine::Legacy, json!({})), "suspend web", "operator");
    let plain = Namespace::new("plain");
    plain.deploy(Helm::V3, "web", &Chart::app(), json!({}));
    refuses(&plain, "reconcile web", "HelmRelease");
}

#[test]
#[ignore = "needs a control plane"]
fn the_legacy_operator_answers_with_an_event() {
    for (reason, code) in [("ReleaseSynced", 0), ("FailedReleaseSync", 2)] {
        let ns = managed(Engine::Legacy, json!({}));
        let uid = &ns.get("LegacyHelmRelease", "web")["metadata"]["uid"];
        let about = json!({
            "apiVersion": "helm.fluxcd.io/v1",
            "kind": "HelmRelease",
            "name": "web",
            "namespace": ns.name,
            "uid": uid,
        });
        let report = |message: &str, count: u32| {
            let fields = json!({
                "involvedObject": about,
                "reason": reason,
                "message": message,
                "count": count,
                "lastTimestamp": minutes_ago(0),
            });
            ns.apply("helm-operator", object("v1", "Event", "web.1", fields));
        };
        report("an old answer", 1);
        let reconcile = start(&ns.hrtop, &ns, "reconcile web");
        wait_until("an annotation", || annotations(&ns, "LegacyHelmRelease", "web").is_object());
        report("a fresh answer", 2);
        reconcile.wait().exits(code).says("a fresh answer");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_suspend_outlives_the_appliers_next_pass_and_resume_leaves_no_trace() {
    let ns = managed(Engine::New, json!({}));
    act(&ns, "suspend web");
    let held = ns.helmrelease(Engine::New, "web", json!({}));
    assert_eq!(held["spec"]["suspend"], true);
    // kustomize-controller takes over and removes whatever a `kubectl*` manager wrote.
    assert!(items(&held["metadata"]["managedFields"]).iter().any(|entry| entry["manager"] == "hrtop"));

    act(&ns, "resume web");
    let resumed = ns.get("HelmRelease", "web");
    assert!(resumed["spec"].get("suspend").is_none());
    assert!(!resumed["metadata"]["annotations"].to_string().contains("hrtop.dev/held"));
}

#[test]
#[ignore = "needs a control plane"]
fn readonly_refuses_every_write_and_sends_no_write_verb() {
    let ns = managed(Engine::New, json!({}));
    ns.helmrelease(Engine::New, "held", json!({"suspend": true}));
    ns.deploy(Helm::V3, "left", &Chart::app().made_by_flux(&ns.name, "left"), json!({}));
    ns.restate("left", 1, "pending-install", 90);
    for words in ["reconcile web", "suspend web", "resume held", "rollback web 1", "cleanup left", "unlock left"] {
        ns.run(&format!("{words} --yes --readonly")).exits(2).says("read-only");
    }
    let writes: Vec<_> = ns.hrtop.requests().into_iter().filter(AuditEntry::has_write_verb).collect();
    assert!(writes.is_empty(), "{writes:?}");
}
