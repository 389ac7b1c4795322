//! Suspending and resuming the Kustomization that applies a release.

use super::from_git::{add_root, applied_by, kustomization};
use super::git::{from_git, served};
use super::*;

fn apps(ns: &Namespace) -> Value {
    ns.get("Kustomization", "apps")
}

/// A second HelmRelease that Kustomization `apps` applies.
fn add_sibling(ns: &Namespace, name: &str) {
    let web = ns.get("HelmRelease", "web");
    applied_by(ns, object(text(&web["apiVersion"]), "HelmRelease", name, json!({"spec": web["spec"]})), "apps");
}

#[test]
#[ignore = "needs a control plane"]
fn a_suspend_names_what_else_it_stops_and_notes_who_made_it() {
    let (ns, _git) = from_git(json!({}));
    add_sibling(&ns, "cart");
    ns.apply("flux", kustomization("reports", json!({"dependsOn": [{"name": "apps"}]})));
    let report = act(&ns, "suspend web --kustomization --reason freeze");
    report.warns(&format!("1 other release ({}/cart)", ns.name));
    report.warns(&format!("{}/reports", ns.name));
    assert!(!report.has_warning("undo"));

    let notes = &apps(&ns)["metadata"]["annotations"];
    assert_eq!([&notes["hrtop.dev/held-by"], &notes["hrtop.dev/held-reason"]], [&ns.hrtop.user, "freeze"]);
    assert_eq!(apps(&ns)["spec"]["suspend"], true);
    act(&ns, "suspend web cart --kustomization").explains("unchanged", "Kustomization/apps", "already");
    assert_eq!(ns.hrtop.changes(), ["patch kustomizations/apps"]);
}

#[test]
#[ignore = "needs a control plane"]
fn it_is_held_against_a_parent_that_would_undo_its_suspend() {
    let (ns, git) = from_git(json!({}));
    add_root(&ns, json!({}));
    assert_eq!(plan(&ns, "suspend web --kustomization").objects("hold"), [""; 0]);
    add_root(&ns, json!({"suspend": false}));
    act(&ns, "suspend web --kustomization");
    assert_eq!(apps(&ns)["metadata"]["annotations"][RECONCILE], "disabled");
    served(&ns, &git, "resume web --kustomization").ok();
    assert!(apps(&ns)["metadata"]["annotations"][RECONCILE].is_null());
}

#[test]
#[ignore = "needs a control plane"]
fn the_plan_warns_when_a_parent_will_undo_its_resume() {
    let (ns, _git) = from_git(json!({}));
    let undoes = |words: &str| plan(&ns, words).has_warning("root sets spec.suspend");
    add_root(&ns, json!({"suspend": true}));
    assert!(undoes("resume web --kustomization"));
    ns.edit("Kustomization", "root", json!({"spec": {"suspend": true}}));
    assert!(!undoes("resume web --kustomization"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_resume_fetches_first_and_is_done_when_the_newest_commit_is_applied() {
    let (ns, git) = from_git(json!({}));
    act(&ns, "suspend web --kustomization");
    git.push(json!({"values": tagged("fixed")}));
    let report = Report::of(served(&ns, &git, "resume web --kustomization").ok());
    report.warns("deletes what Git no longer has");
    let actions: Vec<&str> = report.steps().iter().map(|step| text(&step["action"])).collect();
    assert_eq!(actions, ["reconcile", "wait", "resume", "reconcile", "wait"]);
    assert_eq!(ns.get("HelmRelease", "web")["spec"]["values"], tagged("fixed"));
    assert!(apps(&ns)["spec"]["suspend"].is_null());
    assert!(apps(&ns)["metadata"]["annotations"]["hrtop.dev/held-by"].is_null());
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_outlasts_its_resume() {
    for flag in ["", "--no-hold"] {
        let (ns, git) = from_git(json!({"suspend": false}));
        act(&ns, "suspend web --kustomization");
        act(&ns, &format!("rollback web 1 {flag}"));
        assert_eq!(is_held(&ns), flag.is_empty());
        served(&ns, &git, "resume web --kustomization").ok();
        assert!(is_held(&ns) && is_suspended(&ns));
    }
}

#[test]
#[ignore = "needs a control plane"]
fn it_is_refused_without_a_kustomization_or_the_right_to_patch_it() {
    let (ns, _git) = from_git(json!({}));
    let person = Hrtop::restricted(&ns.plane);
    person.grant(&ns.name, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]));
    refuses_for(&person, &ns, "suspend web --kustomization", "patch Kustomization/apps");
    refuses(&ns, "suspend web --kustomization --hold", "cannot be used with");
    ns.delete("Kustomization", "apps");
    refuses(&ns, "suspend web --kustomization", "not in this cluster");
    ns.edit("HelmRelease", "web", json!({"metadata": {"labels": null}}));
    refuses(&ns, "resume web --kustomization", "no Kustomization applies");
}
