//! Our claims about Flux, against the real helm-controller.

use super::*;

impl RealFlux {
    /// HelmRelease `web` with `spec`, installed with the tag `good`.
    fn with_release(spec: Value) -> Self {
        let mut whole = json!({"values": tagged("good")});
        json_patch::merge(&mut whole, &spec);
        Self::start(Namespace::new("controller"), &Chart::app(), whole)
    }

    fn upgrade_to(&self, tag: &str) {
        self.change(json!({"values": tagged(tag)}));
        self.wait_for("Ready");
        assert_eq!(live_tag(&self.ns), tag);
    }

    /// Makes the controller look at the HelmRelease once more, and waits until it has.
    fn one_more_pass(&self) {
        let token = unique("pass");
        let annotations = json!({"reconcile.fluxcd.io/requestedAt": token});
        self.ns.edit("HelmRelease", "web", json!({"metadata": {"annotations": annotations}}));
        wait_until("a pass", || self.release()["status"]["lastHandledReconcileAt"] == *token);
    }

    fn resume(&self) {
        act(&self.ns, "resume web");
        self.wait_for("Ready");
        self.one_more_pass();
    }

    fn revision(&self) -> u32 {
        self.ns.records("web").last().unwrap().revision()
    }
}

#[test]
#[ignore = "needs a helm-controller binary"]
fn reconcile_makes_no_revision_and_force_makes_one() {
    let flux = RealFlux::with_release(json!({"interval": "1h"}));
    act(&flux.ns, "reconcile web");
    let release = flux.release();
    let requested = &release["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"];
    assert_eq!(release["status"]["lastHandledReconcileAt"], *requested);
    assert_eq!(flux.revision(), 1);
    act(&flux.ns, "reconcile web --force");
    assert_eq!(flux.ns.statuses("web"), ["superseded", "deployed"]);
}

#[test]
#[ignore = "needs a helm-controller binary"]
fn only_reset_retries_a_stalled_release() {
    let flux = RealFlux::with_release(json!({"interval": "1h"}));
    flux.ns.edit("ConfigMap", "web", json!({"immutable": true}));
    flux.change(json!({"values": {"logLevel": "debug"}}));
    flux.wait_for("Stalled");
    flux.ns.delete("ConfigMap", "web");

    flux.ns.run("reconcile web --yes").exits(2).says("reset or force");
    assert_eq!(flux.revision(), 2);
    act(&flux.ns, "reconcile web --reset");
    assert_eq!(flux.ns.record("web", 3).status(), "deployed");
}

#[test]
#[ignore = "needs a helm-controller binary"]
fn a_suspended_release_ignores_changes_until_it_is_resumed() {
    let flux = RealFlux::with_release(json!({}));
    act(&flux.ns, "suspend web");
    flux.change(json!({"values": tagged("next")}));
    flux.one_more_pass();
    assert_eq!(live_tag(&flux.ns), "good");
    flux.resume();
    assert_eq!(live_tag(&flux.ns), "next");
}

#[test]
#[ignore = "needs a helm-controller binary"]
fn helms_rollback_is_undone_and_ours_holds_until_resumed() {
    let flux = RealFlux::with_release(json!({"interval": "1h"}));
    flux.upgrade_to("bad");
    flux.ns.helm(Helm::V4, "rollback web 1 --force-conflicts").ok();
    flux.one_more_pass();
    assert_eq!(live_tag(&flux.ns), "bad");

    act(&flux.ns, "rollback web 1").explains("wait", "HelmRelease/web", "the controller has acknowledged the suspend");
    flux.one_more_pass();
    assert_eq!(live_tag(&flux.ns), "good");
    let deployment = flux.ns.get("Deployment", "web");
    let owners = items(&deployment["metadata"]["managedFields"]);
    assert!(owners.iter().all(|entry| entry["manager"] != "hrtop"));

    flux.resume();
    assert_eq!(live_tag(&flux.ns), "bad");
}

#[test]
#[ignore = "needs a helm-controller binary"]
fn the_controller_removes_what_our_rollback_put_back() {
    let values = json!({"env": {"OLD": "1"}});
    let flux = RealFlux::with_release(json!({"values": values}));
    flux.change(json!({"values": {"env": null}}));
    flux.upgrade_to("bad");
    let env = || flux.ns.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["env"].clone();
    act(&flux.ns, "rollback web 1");
    assert_eq!(env(), json!([{"name": "OLD", "value": "1"}]));
    flux.resume();
    assert_eq!(env(), Value::Null);
}

#[test]
#[ignore = "needs a helm-controller binary"]
fn a_rollback_holds_against_an_upgrade_loop() {
    let flux = RealFlux::with_release(json!({"maxHistory": 50}));
    let retry = json!({"name": "RetryOnFailure", "retryInterval": "100ms"});
    flux.change(
        json!({"values": tagged("bad"), "timeout": "1s", "upgrade": {"disableWait": false, "strategy": retry}}),
    );
    wait_until("a loop", || flux.revision() >= 4);

    act(&flux.ns, "rollback web 1");
    let held = flux.revision();
    flux.one_more_pass();
    assert_eq!((flux.revision(), &*live_tag(&flux.ns)), (held, "good"));
    assert_eq!(flux.ns.record("web", held).status(), "deployed");
}

#[test]
#[ignore = "needs a helm-controller binary"]
fn deleting_a_suspended_helmrelease_leaves_an_orphan_to_clean_up() {
    let flux = RealFlux::with_release(json!({}));
    let ns = &flux.ns;
    refuses(ns, "cleanup web", "HelmRelease");
    act(ns, "suspend web");
    ns.delete("HelmRelease", "web");
    wait_until("the HelmRelease to go", || !ns.has("HelmRelease", "web"));
    assert!(ns.has("Deployment", "web"));

    ns.run("doctor web -o json").exits(1).says("orphaned-release");
    act(ns, "cleanup web");
    assert!(!ns.has("Deployment", "web") && ns.records("web").is_empty());
}

#[test]
#[ignore = "needs a helm-controller binary"]
fn resume_names_rendering_settings_only_when_they_differ_from_what_the_controller_deployed() {
    let settings = |team: &str| {
        let patch = json!([{"op": "add", "path": "/data/team", "value": format!("<{team}>")}]).to_string();
        let patches = json!([{"patch": patch, "target": {"version": "v1", "kind": "ConfigMap", "name": "web"}}]);
        let images = json!([{"name": "example.com/other", "newTag": "2"}]);
        let renderer = json!({"kustomize": {"patches": patches, "images": images}});
        json!({"postRenderers": [renderer], "commonMetadata": {"labels": {"team": team}}})
    };
    let flux = RealFlux::with_release(settings("shop"));
    act(&flux.ns, "suspend web");
    plan(&flux.ns, "resume web").explains("resume", "HelmRelease/web", "are the same as those deployed");

    flux.change(settings("search"));
    let changed = plan(&flux.ns, "resume web");
    changed.explains("resume", "HelmRelease/web", "postRenderers");
    changed.explains("resume", "HelmRelease/web", "commonMetadata");
}
