//! Hooks during a rollback or cleanup. The tests play the part of the Job controller.

use super::*;

pub fn hook(object: Value, event: &str, weight: i32, delete_policy: &str) -> Value {
    let object = annotated(object, "helm.sh/hook", event);
    let object = annotated(object, "helm.sh/hook-weight", &weight.to_string());
    match delete_policy {
        "" => object,
        policy => annotated(object, "helm.sh/hook-delete-policy", policy),
    }
}

pub fn note(name: &str) -> Value {
    config_map(name, json!({}))
}

pub fn job(name: &str) -> Value {
    let mut pod = one_container();
    pod["restartPolicy"] = json!("Never");
    object("batch/v1", "Job", name, json!({"spec": {"template": {"spec": pod}}}))
}

pub fn complete(ns: &Namespace, job: &str) {
    wait_until("the hook's Job", || ns.has("Job", job));
    let conditions = ["SuccessCriteriaMet", "Complete"].map(|kind| condition(kind, "True", "CompletionsReached", ""));
    let status = json!({
        "startTime": minutes_ago(1),
        "completionTime": minutes_ago(0),
        "succeeded": 1,
        "conditions": conditions,
    });
    ns.set_status("Job", job, status);
}

pub fn fail(ns: &Namespace, job: &str) {
    wait_until("the hook's Job", || ns.has("Job", job));
    let conditions = ["FailureTarget", "Failed"]
        .map(|kind| condition(kind, "True", "BackoffLimitExceeded", "Job has reached the specified backoff limit"));
    ns.set_status("Job", job, json!({"startTime": minutes_ago(1), "failed": 1, "conditions": conditions}));
}

/// Only revision 1 has the hooks: a rollback runs its target's.
fn with_hooks(hooks: impl IntoIterator<Item = Value>) -> Namespace {
    let ns = Namespace::new("hooks");
    ns.deploy(Helm::V3, "web", &hooks.into_iter().fold(Chart::app(), Chart::object), tagged("good"));
    ns.deploy(Helm::V3, "web", &Chart::app(), tagged("bad"));
    ns
}

#[test]
#[ignore = "needs a control plane"]
fn hooks_run_by_weight_then_name_around_the_update() {
    let ns = with_hooks([
        hook(note("after"), "post-rollback", -9, ""),
        hook(note("heavy"), "pre-rollback", 10, "hook-succeeded"),
        hook(note("b"), "pre-rollback", 2, ""),
        hook(note("a"), "pre-rollback", 2, "hook-succeeded"),
        hook(note("migration"), "pre-upgrade", 0, ""),
    ]);
    act(&ns, "rollback web 1");
    let requests = ns.hrtop.requests().into_iter();
    let changes: Vec<String> = requests
        .filter(|entry| entry.is_change() && entry.resource != "secrets" && entry.code < 300)
        .map(|entry| format!("{} {}", entry.verb, entry.name))
        .collect();
    let expected = ["create a", "create b", "create heavy", "delete heavy", "delete a", "patch web", "create after"];
    assert_eq!(changes, expected);
    assert!(ns.get("ConfigMap", "b")["metadata"]["annotations"]["meta.helm.sh/release-name"].is_null());

    for hook in items(&ns.record("web", 3).body["hooks"]) {
        let phase = if hook["name"] == "migration" { "" } else { "Succeeded" };
        assert_eq!(hook["last_run"]["phase"], phase, "{hook}");
    }
    ns.helm(Helm::V3, "get hooks web").ok().says("heavy");
}

#[test]
#[ignore = "needs a control plane"]
fn by_default_a_hook_replaces_what_its_last_run_left() {
    let ns = with_hooks([hook(note("again"), "pre-rollback", 0, "")]);
    let earlier = ns.apply("helm", note("again"));
    act(&ns, "rollback web 1");
    assert_ne!(ns.get("ConfigMap", "again")["metadata"]["uid"], earlier["metadata"]["uid"]);
}

#[test]
#[ignore = "needs a control plane"]
fn nothing_is_updated_until_the_job_completes() {
    let ns = with_hooks([hook(job("restore"), "pre-rollback", 0, "hook-succeeded")]);
    let rollback = start(&ns.hrtop, &ns, "rollback web 1");
    wait_until("the hook's Job", || ns.has("Job", "restore"));
    assert_eq!(ns.record("web", 3).status(), "pending-rollback");
    assert_eq!(live_tag(&ns), "bad");
    complete(&ns, "restore");
    rollback.wait().ok();
    assert_eq!(live_tag(&ns), "good");
    assert!(!ns.has("Job", "restore"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_failed_hook_gives_its_reason_and_leaves_no_pending_record() {
    let ns = with_hooks([
        hook(note("setup"), "pre-rollback", 0, "hook-succeeded"),
        hook(job("restore"), "pre-rollback", 1, "hook-failed"),
        hook(note("never"), "pre-rollback", 2, ""),
    ]);
    let rollback = start(&ns.hrtop, &ns, "rollback web 1");
    fail(&ns, "restore");
    let report = Report::of(rollback.wait().exits(2).says("backoff limit"));
    assert_eq!(report.step("hook", "ConfigMap/setup")["status"], "done");
    assert_eq!(report.step("hook", "Job/restore")["status"], "failed");
    assert_eq!(report.step("update", "Deployment/web")["status"], "not-done");
    assert_eq!(ns.statuses("web"), ["superseded", "deployed", "failed"]);
    assert!(!ns.has("Job", "restore") && !ns.has("ConfigMap", "setup") && !ns.has("ConfigMap", "never"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_failed_pod_hook_is_kept_to_be_read() {
    let pod = object("v1", "Pod", "check", json!({"spec": one_container()}));
    let ns = with_hooks([hook(pod, "post-rollback", 0, "hook-succeeded")]);
    let rollback = start(&ns.hrtop, &ns, "rollback web 1");
    wait_until("the hook's Pod", || ns.has("Pod", "check"));
    ns.set_status("Pod", "check", json!({"phase": "Failed", "message": "out of memory"}));
    let report = Report::of(rollback.wait().exits(2).says("out of memory"));
    assert_eq!(report.step("update", "Deployment/web")["status"], "done");
    assert!(ns.has("Pod", "check"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_hook_that_never_ends_times_out_and_no_hooks_skips_it() {
    let ns = with_hooks([hook(job("restore"), "pre-rollback", 0, "")]);
    ns.run("rollback web 1 --yes --timeout 1s").exits(2).says("Job/restore");
    assert_eq!(ns.statuses("web"), ["superseded", "deployed", "failed"]);
    assert_eq!(act(&ns, "rollback web 1 --no-hooks").objects("hook"), [""; 0]);
    assert_eq!(live_tag(&ns), "good");
}

#[test]
#[ignore = "needs a control plane"]
fn an_interrupted_rollback_marks_its_record_failed() {
    for signal in ["INT", "TERM", "HUP"] {
        let ns = with_hooks([hook(job("restore"), "pre-rollback", 0, "")]);
        let rollback = start(&ns.hrtop, &ns, "rollback web 1");
        wait_until("the hook's Job", || ns.has("Job", "restore"));
        rollback.signal(signal);
        let report = Report::of(rollback.wait().exits(2));
        assert_eq!(report.step("update", "Deployment/web")["status"], "not-done");
        assert_eq!(ns.statuses("web"), ["superseded", "deployed", "failed"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_dashboard_that_is_hung_up_on_ends_the_record_of_its_rollback() {
    let ns = with_hooks([hook(job("restore"), "pre-rollback", 0, "")]);
    let mut terminal = ns.hrtop.terminal(&format!("-n {}", ns.name), 160, 50);
    terminal.wait_for("web").press("b").wait_for("Job/restore");
    wait_until("the plan to be confirmed", || {
        // A key counts only after a second without typing.
        std::thread::sleep(std::time::Duration::from_millis(1200));
        terminal.press("y");
        ns.has("Job", "restore")
    });
    terminal.signal("HUP");
    terminal.wait_for_exit();
    assert_eq!(ns.statuses("web"), ["superseded", "deployed", "failed"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_hook_that_cannot_be_created_stops_it_before_any_write() {
    let ns = with_hooks([hook(note("stays"), "post-rollback", 0, "hook-failed")]);
    ns.apply("helm", note("stays"));
    refuses(&ns, "rollback web 1", "ConfigMap/stays");
}

#[test]
#[ignore = "needs a control plane"]
fn delete_hooks_run_around_a_cleanup() {
    let ns = Namespace::new("delete-hooks");
    let chart = flux_app(&ns).retired(&ns).object(hook(job("drain"), "pre-delete", 0, "")).object(hook(
        note("farewell"),
        "post-delete",
        0,
        "",
    ));
    ns.deploy(Helm::V3, "web", &chart, json!({}));
    let cleanup = start(&ns.hrtop, &ns, "cleanup web");
    wait_until("the hook's Job", || ns.has("Job", "drain"));
    assert!(ns.has("Deployment", "web") && !ns.has("ConfigMap", "farewell"));
    complete(&ns, "drain");
    cleanup.wait().ok();
    assert!(!ns.has("Deployment", "web") && ns.has("ConfigMap", "farewell"));
}

#[test]
#[ignore = "needs a control plane"]
fn an_interrupted_cleanup_changes_how_only_its_own_hooks_are_replaced() {
    let ns = Namespace::new("second-try");
    for name in ["first", "second"] {
        let drain = hook(job(&format!("drain-{name}")), "pre-delete", 0, "hook-succeeded");
        ns.deploy(Helm::V3, name, &chart_of([note(name), drain]).made_by_flux(&ns.name, name).retired(&ns), json!({}));
    }
    start(&ns.hrtop, &ns, "cleanup first --timeout 1s").wait().exits(2);
    ns.apply("helm", job("drain-second"));
    assert_eq!(plan(&ns, "cleanup first").objects("hook"), ["Job/drain-first"]);
    start(&ns.hrtop, &ns, "cleanup first second").wait().exits(2).says("Job/drain-second is still there");
}

#[test]
#[ignore = "needs a control plane"]
fn delete_hooks_are_skipped_when_anything_is_kept() {
    let ns = Namespace::new("kept-hooks");
    let chart = flux_app(&ns).retired(&ns).object(claim("data")).object(hook(job("wipe"), "pre-delete", 0, ""));
    ns.deploy(Helm::V3, "web", &chart, json!({}));
    act(&ns, "cleanup web").warns("hook");
    assert!(!ns.has("Job", "wipe"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_hook_never_replaces_data_or_another_releases_object() {
    let ns = with_hooks([hook(claim("data"), "pre-rollback", 0, "")]);
    ns.apply("helm", claim("data"));
    refuses(&ns, "rollback web 1", "holds data");

    let ns = with_hooks([hook(note("shared"), "pre-rollback", 0, "")]);
    ns.deploy(Helm::V3, "other", &chart_of([note("shared")]), json!({}));
    refuses(&ns, "rollback web 1", &format!("release {}/other", ns.name));
}

#[test]
#[ignore = "needs a control plane"]
fn a_waiting_step_shows_what_it_waits_for() {
    let ns = with_hooks([hook(job("restore"), "pre-rollback", 0, "")]);
    let mut terminal = ns.hrtop.terminal(&format!("rollback web 1 --yes --wait -n {}", ns.name), 200, 100);
    terminal.wait_for("it has not finished");
    complete(&ns, "restore");
    terminal.wait_for("0 of 2 pods ready");
    ns.workloads_ready();
    assert_eq!(terminal.wait_for_exit(), 0);
}
