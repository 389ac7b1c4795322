//! Holding a HelmRelease out of Git and handing it back. [`Git`] plays the two controllers that would undo it.

use std::sync::{Arc, Mutex};

use super::*;

/// Release `web` at the tag `bad`, which is what Git asks for.
pub fn from_git(spec: Value) -> (Namespace, Git) {
    let ns = Namespace::new("git");
    good_then_bad(&ns, Helm::V3, &flux_app(&ns));
    let git = Git::new(&ns, spec);
    acknowledge_suspend(&ns);
    (ns, git)
}

/// Git declares `spec.suspend`, so its next sync would undo a suspend.
fn declaring_suspend() -> (Namespace, Git) {
    from_git(json!({"suspend": false}))
}

fn values(ns: &Namespace) -> Value {
    ns.get("HelmRelease", "web")["spec"]["values"].take()
}

/// Runs an action while the controllers answer its requests.
pub fn served(ns: &Namespace, git: &Git, words: &str) -> Output {
    let proxy = Proxy::new(&ns.plane);
    git.serve(&proxy);
    start(&ns.hrtop.through(&proxy), ns, words).wait()
}

fn row(ns: &Namespace) -> Output {
    ns.run("list -o json").ok()
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_that_git_would_undo_is_held_and_the_row_says_who_and_why() {
    let (ns, git) = declaring_suspend();
    let report = act(&ns, "rollback web 1");
    assert_eq!([&report.steps()[0]["action"], &report.steps()[1]["action"]], ["hold", "suspend"]);
    git.sync();
    assert!(is_held(&ns) && is_suspended(&ns));
    row(&ns).says("Git updates put on hold").says(&ns.hrtop.user).says("rolled back to 1");

    // This is all that `flux resume` does.
    ns.edit("HelmRelease", "web", json!({"spec": {"suspend": null}}));
    row(&ns).says("resumed, but Git updates were put on hold").says(&ns.hrtop.user);
    served(&ns, &git, "resume web").ok();
    assert!(!is_held(&ns));
}

#[test]
#[ignore = "needs a control plane"]
fn a_commit_that_leaves_the_helmrelease_as_it_is_does_not_outdate_a_plan_with_a_hold() {
    let (ns, git) = declaring_suspend();
    let mut terminal = ns.hrtop.terminal(&format!("rollback web 1 -n {}", ns.name), 160, 200);
    terminal.wait_for("[y/N]");
    git.push(json!({}));
    git.fetch();
    git.sync();
    terminal.press("y\r");
    assert_eq!(terminal.wait_for_exit(), 0);
    assert!(is_held(&ns) && live_tag(&ns) == "good");
    plan(&ns, "resume web").warns("fetched no new commit");
}

#[test]
#[ignore = "needs a control plane"]
fn without_a_hold_the_plan_warns_and_the_row_says_when_git_has_undone_it() {
    let (ns, git) = declaring_suspend();
    let unheld = plan(&ns, "rollback web 1 --no-hold");
    unheld.warns("will undo spec.suspend");
    assert_eq!(unheld.objects("hold"), [""; 0]);
    assert_eq!(plan(&ns, "suspend web --hold").objects("hold"), ["HelmRelease/web"]);

    act(&ns, "suspend web --no-hold").warns("hold option");
    git.sync();
    assert!(!is_held(&ns) && !is_suspended(&ns));
    ns.run("doctor web").says(&format!("Kustomization {}/apps undid the suspend", ns.name));
}

#[test]
#[ignore = "needs a control plane"]
fn no_hold_is_made_and_no_warning_given_when_git_would_not_undo_it() {
    let assert_safe = |ns: &Namespace, case: &str| {
        let planned = plan(ns, "rollback web 1");
        assert!(planned.objects("hold").is_empty() && !planned.has_warning("spec.suspend"), "{case}");
    };
    assert_safe(&from_git(json!({})).0, "Git does not set it");

    let (ns, _git) = declaring_suspend();
    ns.edit("Kustomization", "apps", json!({"spec": {"ignore": [{"paths": ["/spec/suspend"]}]}}));
    assert_safe(&ns, "the Kustomization ignores the field");
    ns.edit("Kustomization", "apps", json!({"spec": {"ignore": null}}));
    let create_only = json!({"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"});
    ns.edit("HelmRelease", "web", json!({"metadata": {"annotations": create_only}}));
    assert_safe(&ns, "it is only ever created");
}

#[test]
#[ignore = "needs a control plane"]
fn resume_has_the_newest_commit_applied_before_flux_may_deploy() {
    for (spec, flags) in [(json!({"suspend": false}), ""), (json!({}), "--hold"), (json!({}), "")] {
        let (ns, git) = from_git(spec);
        act(&ns, &format!("rollback web 1 {flags}"));
        git.push(json!({"values": tagged("fixed")}));

        // Before each of hrtop's requests, the Kustomization's own interval comes round and Flux has a look.
        let proxy = Proxy::new(&ns.plane);
        let deployable = Arc::new(Mutex::new(Vec::new()));
        let seen = deployable.clone();
        let flux = Namespace::on(&ns.plane, &ns.name);
        let periodic = git.clone();
        git.serve(&proxy);
        proxy.intercept(move |call| {
            if call.is_change() || call.path().ends_with("/helmreleases/web") {
                let mut seen = seen.lock().unwrap();
                if call.is_change() {
                    periodic.sync();
                }
                if !is_suspended(&flux) {
                    seen.push(values(&flux));
                }
            }
            None
        });
        start(&ns.hrtop.through(&proxy), &ns, "resume web").wait().ok();

        assert!(deployable.lock().unwrap().iter().all(|values| *values == tagged("fixed")), "{deployable:?}");
        assert_eq!(values(&ns), tagged("fixed"));
        assert!(!is_held(&ns) && !is_suspended(&ns));
        assert!(!ns.get("HelmRelease", "web")["metadata"]["annotations"].to_string().contains("hrtop.dev/"));
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_resume_that_stopped_after_the_hand_back_still_has_git_applied_first() {
    for (policy, spec) in [("Override", json!({})), ("Merge", json!({})), ("Merge", json!({"suspend": false}))] {
        let (ns, git) = from_git(spec);
        let annotations = json!({"kustomize.toolkit.fluxcd.io/ssa": policy});
        ns.edit("HelmRelease", "web", json!({"metadata": {"annotations": annotations}}));
        act(&ns, "suspend web --hold");
        git.push(json!({"values": tagged("fixed")}));
        let proxy = Proxy::new(&ns.plane);
        git.serve(&proxy);
        proxy.fail_nth(2, Fault::Status(403), |call| is_write_to(call, "/kustomizations/"));
        start(&ns.hrtop.through(&proxy), &ns, "resume web").wait().exits(2);
        assert!(!is_held(&ns) && is_suspended(&ns), "{policy}");

        served(&ns, &git, "resume web").ok();
        assert_eq!(values(&ns), tagged("fixed"), "{policy}");
        assert!(!is_suspended(&ns), "{policy}");
        assert!(!ns.get("HelmRelease", "web")["metadata"]["annotations"].to_string().contains("hrtop.dev/"));
    }
}

#[test]
#[ignore = "needs a control plane"]
fn resume_changes_nothing_while_git_cannot_be_applied_unless_told_to_skip_it() {
    let (ns, _git) = declaring_suspend();
    act(&ns, "rollback web 1");
    plan(&ns, "resume web").warns("fetched no new commit");
    ns.run("resume web --yes --timeout 1s").exits(2).says("no controller has answered");
    assert!(is_held(&ns) && is_suspended(&ns));

    ns.edit("Kustomization", "apps", json!({"spec": {"suspend": true}}));
    refuses(&ns, "resume web", "--skip-git");
    act(&ns, "resume web --skip-git");
    assert!(!is_held(&ns) && !is_suspended(&ns));
}

#[test]
#[ignore = "needs a control plane"]
fn a_hold_that_is_not_hrtops_is_left_in_place() {
    let (ns, _git) = declaring_suspend();
    ns.edit("HelmRelease", "web", json!({"metadata": {"annotations": {RECONCILE: "disabled"}}}));
    assert_eq!(act(&ns, "rollback web 1").objects("hold"), [""; 0]);
    act(&ns, "resume web").warns("whatever Git says now");
    assert!(is_held(&ns) && !is_suspended(&ns));
}

/// Replaces the values in the dashboard's editor with these, which must fit on one line.
fn edit_in_dashboard(ns: &Namespace, values: &str, holds: bool) {
    const DELETE_TO_END_OF_LINE: &str = "\x0b";
    const SAVE: &str = "\x13";
    let terminal = ns.hrtop.terminal(&format!("open web -n {}", ns.name), 160, 50);
    terminal.wait_for("Conditions").press("e").wait_for("tag: bad");
    terminal.press(&DELETE_TO_END_OF_LINE.repeat(3));
    terminal.press(values).press(SAVE).wait_for("will reset image.tag");
    if holds {
        terminal.wait_for("y apply").press(" ").wait_for("does not update it");
    }
    terminal.wait_for("y apply").press("y").wait_for("Done.");
}

#[test]
#[ignore = "needs a control plane"]
fn an_edit_outlasts_a_sync_if_it_is_held_and_otherwise_the_row_says_that_git_undid_it() {
    let (ns, git) = from_git(json!({}));
    edit_in_dashboard(&ns, "image: {tag: hotfix}", false);
    assert_eq!(values(&ns), tagged("hotfix"));
    git.sync();
    assert_eq!(values(&ns), tagged("bad"));
    ns.run("doctor web").says(&format!("Kustomization {}/apps undid", ns.name)).says("image.tag");

    edit_in_dashboard(&ns, "image: {tag: hotfix}", true);
    git.sync();
    assert_eq!(values(&ns), tagged("hotfix"));
    row(&ns).says("Git updates were put on hold").says("edited image.tag");
    served(&ns, &git, "resume web").ok();
    assert_eq!(values(&ns), tagged("bad"));
    assert!(!is_held(&ns));
}

fn set_by_hand(ns: &Namespace, values: Value) {
    let path = format!("{}?fieldManager=k9s", ns.path("HelmRelease", "web"));
    ns.plane.patch(&path, &json!({"spec": {"values": values}}));
}

#[test]
#[ignore = "needs a control plane"]
fn stale_values_removes_an_added_key_and_hands_an_overridden_one_back() {
    let (ns, git) = from_git(json!({}));
    set_by_hand(&ns, json!({"image": {"tag": "hotfix"}, "debug": true}));
    let proxy = Proxy::new(&ns.plane);
    git.serve(&proxy);
    start(&ns.hrtop.through(&proxy), &ns, "fix web stale-values").wait().ok();
    assert_eq!(values(&ns), tagged("bad"));
    let rewrites = proxy.calls().into_iter().filter(|call| call.json()[0]["path"] == "/spec/values");
    let written: Vec<Value> = rewrites.map(|call| call.json()[0]["value"].take()).collect();
    assert_eq!(written, [tagged("bad")], "the key that Git sets is never unset");
}

#[test]
#[ignore = "needs a control plane"]
fn stale_values_removes_nothing_unless_the_applier_is_seen_to_leave_the_key() {
    let (ns, _git) = from_git(json!({}));
    set_by_hand(&ns, json!({"debug": true}));
    ns.run("fix web stale-values --yes --timeout 1s").exits(2);
    ns.edit("Kustomization", "apps", json!({"spec": {"suspend": true}}));
    refuses(&ns, "fix web stale-values", "suspended");
    ns.edit("Kustomization", "apps", json!({"spec": {"suspend": null, "ignore": [{"paths": ["/spec/values"]}]}}));
    refuses(&ns, "fix web stale-values", "ignores");
    ns.delete("Kustomization", "apps");
    refuses(&ns, "fix web stale-values", "hrtop cannot ask");
    assert_eq!(values(&ns)["debug"], true);
}

#[test]
#[ignore = "needs a control plane"]
fn a_client_side_applier_has_no_stale_values_and_can_undo_a_suspend() {
    let ns = Namespace::new("git");
    let chart = json!({"spec": {"chart": "app", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}});
    let spec = json!({"interval": "10m", "suspend": false, "chart": chart, "values": {"persistence": true}});
    let whole = |spec: Value| object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", json!({"spec": spec}));
    let path = format!("{}?fieldManager=argocd-controller", ns.path("HelmRelease", ""));
    assert_eq!(ns.plane.request("POST", &path, "json", &whole(spec)).0, 201);
    ns.apply("kubectl", whole(json!({"maxHistory": 3})));
    refuses(&ns, "fix web stale-values", "has no stale-values finding");
    refuses(&ns, "suspend web", "turn off the automatic sync");
    plan(&ns, "suspend web --no-hold").warns("argocd-controller will undo spec.suspend");
}
