//! An action writes only what was confirmed, whatever happens while its plan is open or its hook runs.

use std::sync::mpsc;

use super::hooks::{hook, note};
use super::*;

/// A Job whose pod runs until the test releases it.
fn waiting_hook(event: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "chore", "image": "chore:wait"}]});
    hook(object("batch/v1", "Job", "chore", json!({"spec": {"template": {"spec": pod}}})), event, 0, "")
}

/// A rollback to 1 runs a hook, updates Deployment `web`, leaves Secret `web` unchanged and deletes ConfigMap `extra`.
fn hooked() -> Namespace {
    let ns = Namespace::live("confirmed");
    ns.deploy(Helm::V3, "web", &flux_app(&ns).retired(&ns).object(waiting_hook("pre-rollback")), tagged("good"));
    ns.deploy(Helm::V3, "web", &flux_app(&ns).retired(&ns).object(note("extra")), tagged("bad"));
    ns
}

fn during_hook(ns: &Namespace, words: &str, meanwhile: impl FnOnce()) -> Output {
    let action = start(&ns.hrtop, ns, words);
    let pod = ns.await_waiting_pod();
    meanwhile();
    ns.release_pod(&pod);
    action.wait()
}

#[track_caller]
fn assert_not_rolled_back(ns: &Namespace) {
    assert_eq!(live_tag(ns), "bad");
    assert!(ns.has("ConfigMap", "extra"));
}

fn set_password(ns: &Namespace, password: &str) -> Value {
    ns.edit("Secret", "web", json!({"stringData": {"password": password}}))["data"].take()
}

fn await_second_question(terminal: &Terminal) {
    terminal.wait_until("a second question", |screen| screen.matches("[y/N]").count() == 2);
}

#[test]
#[ignore = "needs a control plane"]
fn a_secret_that_changes_behind_its_mask_is_confirmed_again_and_left_as_it_is() {
    let ns = Namespace::live("confirmed");
    for password in ["first-canary", "second-canary"] {
        ns.deploy(Helm::V3, "web", &Chart::app(), json!({"password": password}));
    }
    let original = ns.record("web", 1);
    let mut terminal = ns.hrtop.terminal(&format!("rollback web 1 -n {}", ns.name), 160, 200);
    terminal.wait_for("[y/N]");
    let rotated = set_password(&ns, "third-canary");
    await_second_question(terminal.press("y\r"));
    assert_eq!(ns.hrtop.changes(), [""; 0]);

    terminal.press("y\r");
    assert_eq!(terminal.wait_for_exit(), 0);
    assert!(!terminal.raw().contains("canary"));
    assert_eq!(ns.record("web", 3).body["manifest"], original.body["manifest"]);
    assert_eq!(ns.get("Secret", "web")["data"], rotated);
}

#[test]
#[ignore = "needs a control plane"]
fn a_resume_is_confirmed_again_when_a_secret_among_its_values_changes() {
    let ns = Namespace::live("confirmed");
    ns.deploy(Helm::V3, "web", &flux_app(&ns), json!({}));
    let store = |password: &str| {
        let data = json!({"stringData": {"values.yaml": format!("password: {password}")}});
        ns.apply("someone", object("v1", "Secret", "values", data));
    };
    store("first-canary");
    let reference = json!({"kind": "Secret", "name": "values"});
    ns.helmrelease(Engine::New, "web", json!({"valuesFrom": [reference]}));
    act(&ns, "suspend web");
    let terminal = ns.hrtop.terminal(&format!("resume web -n {}", ns.name), 160, 200);
    terminal.wait_for("[y/N]");
    store("second-canary");
    await_second_question(terminal.press("y\r"));
    assert!(is_suspended(&ns));
}

#[test]
#[ignore = "needs a control plane"]
fn an_object_edited_during_a_hook_stops_it_before_any_object_is_written() {
    for (kind, name) in [("Deployment", "web"), ("ConfigMap", "extra")] {
        let ns = hooked();
        let edit = || drop(ns.edit(kind, name, json!({"metadata": {"labels": {"edited": "by-hand"}}})));
        during_hook(&ns, "rollback web 1", edit).exits(2).says(&format!("{kind}/{name}: it was edited"));
        assert_not_rolled_back(&ns);
        assert_eq!(ns.statuses("web"), ["superseded", "deployed", "failed"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_step_shown_as_unchanged_reverts_nothing_and_a_change_of_status_stops_nothing() {
    let ns = hooked();
    ns.await_rollout("Deployment", "web");
    let mut rotated = Value::Null;
    let output = during_hook(&ns, "rollback web 1", || {
        rotated = set_password(&ns, "rotated");
        let version = || ns.get("Deployment", "web")["metadata"]["resourceVersion"].take();
        let before = version();
        ns.plane.delete(&format!("{}?labelSelector=app%3Dweb", ns.path("Pod", "")));
        wait_until("the controller to write status", || version() != before);
    });
    Report::of(output.ok()).explains("unchanged", "Secret/web", "left alone");
    assert_eq!(ns.get("Secret", "web")["data"], rotated);
    assert_eq!(live_tag(&ns), "good");
}

#[test]
#[ignore = "needs a control plane"]
fn data_attached_during_a_hook_stops_the_deletion_of_its_owner() {
    let ns = hooked();
    let attach = || {
        ns.apply("operator", claim("data"));
        ns.attach("PersistentVolumeClaim", "data", &ns.get("ConfigMap", "extra"));
    };
    during_hook(&ns, "rollback web 1", attach).exits(2).says("PersistentVolumeClaim/data");
    assert_not_rolled_back(&ns);
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_whose_record_was_ended_or_removed_during_a_hook_writes_no_object() {
    let meddlings: [fn(&Namespace); 2] =
        [|ns| ns.restate("web", 3, "failed", 0), |ns| ns.delete("Secret", "sh.helm.release.v1.web.v3")];
    for meddle in meddlings {
        let ns = hooked();
        during_hook(&ns, "rollback web 1", || meddle(&ns)).exits(2).says("pending revision");
        assert_not_rolled_back(&ns);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn hrtop_will_not_resume_during_a_rollback_and_another_tools_resume_stops_it() {
    let ns = hooked();
    ns.helmrelease(Engine::New, "web", json!({}));
    acknowledge_suspend(&ns);
    let output = during_hook(&ns, "rollback web 1", || {
        refuses(&ns, "resume web", "is running");
        ns.run("resume web --yes").exits(2).says("is running");
        ns.edit("HelmRelease", "web", json!({"spec": {"suspend": null}}));
    });
    output.exits(2).says("was resumed meanwhile");
    assert_not_rolled_back(&ns);
    assert_eq!(ns.statuses("web"), ["superseded", "deployed", "failed"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_hold_that_is_lifted_during_a_hook_stops_a_rollback() {
    let ns = hooked();
    Git::new(&ns, json!({"suspend": false}));
    acknowledge_suspend(&ns);
    let lift = || drop(ns.edit("HelmRelease", "web", json!({"metadata": {"annotations": {RECONCILE: null}}})));
    during_hook(&ns, "rollback web 1", lift).exits(2).says("removed the hold");
    assert_not_rolled_back(&ns);
}

#[test]
#[ignore = "needs a control plane"]
fn a_helmrelease_that_claims_the_release_during_a_delete_hook_stops_a_cleanup() {
    let ns = Namespace::live("confirmed");
    ns.deploy(Helm::V3, "web", &flux_app(&ns).retired(&ns).object(waiting_hook("pre-delete")), json!({}));
    let claim = || drop(ns.helmrelease(Engine::New, "web", json!({})));
    during_hook(&ns, "cleanup web", claim).exits(2).says("has started to manage");
    ns.assert_survive(&["Deployment/web", "Secret/sh.helm.release.v1.web.v1"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_check_after_a_delete_hook_that_cannot_read_the_helmreleases_stops_a_cleanup() {
    let ns = Namespace::live("confirmed");
    ns.deploy(Helm::V3, "web", &flux_app(&ns).retired(&ns).object(waiting_hook("pre-delete")), json!({}));
    let proxy = Proxy::new(&ns.plane);
    let person = ns.hrtop.through(&proxy);
    let cleanup = start(&person, &ns, "cleanup web");
    let pod = ns.await_waiting_pod();
    proxy.fail_all(Fault::Status(403), |call| call.path().ends_with("/helmreleases"));
    ns.release_pod(&pod);
    cleanup.wait().exits(2).says("cannot check that it is still safe");
    ns.assert_survive(&["Deployment/web", "Secret/sh.helm.release.v1.web.v1"]);
}

#[test]
#[ignore = "needs a control plane"]
fn the_backup_has_what_flux_wrote_before_it_stopped() {
    let ns = Namespace::live("confirmed");
    good_then_bad(&ns, Helm::V3, &flux_app(&ns));
    ns.helmrelease(Engine::New, "web", json!({}));
    acknowledge_suspend(&ns);
    let proxy = Proxy::new(&ns.plane);
    let flux = Namespace::on(&ns.plane, &ns.name);
    proxy.before_first(Call::is_change, move || flux.deploy(Helm::V3, "web", &flux_app(&flux), tagged("worse")));
    let report = Report::of(start(&ns.hrtop.through(&proxy), &ns, "rollback web 1").wait().ok());
    let saved = report.saved("Deployment/web");
    assert_eq!(saved["spec"]["template"]["spec"]["containers"][0]["image"], "example.com/app:worse");
}

#[test]
#[ignore = "needs a control plane"]
fn keys_typed_before_the_plan_is_shown_confirm_nothing() {
    for (words, answer, question) in [("rollback web 1", "y", "[y/N]"), ("cleanup web", "web", "to confirm")] {
        let ns = Namespace::new("typed-ahead");
        good_then_bad(&ns, Helm::V3, &flux_app(&ns).retired(&ns));
        let proxy = Proxy::new(&ns.plane);
        let (release, released) = mpsc::channel::<()>();
        proxy.before_first(|call| call.path().ends_with("/deployments/web"), move || released.recv().unwrap());
        let person = ns.hrtop.through(&proxy);
        let mut terminal = person.terminal(&format!("{words} -n {}", ns.name), 160, 200);
        // The echo shows that the line has reached the terminal's input queue.
        terminal.press(&format!("{answer}\r"));
        wait_until("the echo", || terminal.raw().contains(&format!("{answer}\r\n")));
        release.send(()).unwrap();

        terminal.wait_for(question).press("\r");
        assert_eq!(terminal.wait_for_exit(), 2);
        assert_eq!(ns.hrtop.changes(), [""; 0]);
    }
}
