//! Each API call of an action fails in turn, and the process is killed at each write.
//!
//! Whatever happens, the report must match the cluster, and a second run must finish the job.

use std::collections::HashMap;

use super::hooks::{hook, note};
use super::restart::is_restarted;
use super::several::{CHANGED, ROLLBACK, assert_all_are_back, broken_by_a_commit};
use super::strays::with_strays;
use super::*;

const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
const KINDS: [&str; 5] = ["ConfigMap", "Secret", "Service", "Deployment", "HelmRelease"];

struct Scenario {
    ns: Namespace,
    proxy: Proxy,
    words: &'static str,
    start: Vec<Value>,
    git: Option<Git>,
    /// Asserts that the job is done.
    finished: fn(&Namespace, &str),
}

/// The `nth` call with this method and path. Reads run concurrently, so position alone would not do.
#[derive(Clone, Debug)]
struct Place {
    method: String,
    path: String,
    is_change: bool,
    nth: usize,
}

impl Scenario {
    fn new(ns: Namespace, words: &'static str, finished: fn(&Namespace, &str)) -> Self {
        let mut start = Vec::new();
        for kind in KINDS {
            for object in ns.list(kind) {
                let mut object = ns.get(kind, text(&object["metadata"]["name"]));
                let assigned = json!({"metadata": {"uid": null, "resourceVersion": null}});
                json_patch::merge(&mut object, &assigned);
                if kind == "Service" {
                    json_patch::merge(&mut object, &json!({"spec": {"clusterIP": null, "clusterIPs": null}}));
                }
                start.push(object);
            }
        }
        // An owner has to be made before what it owns.
        start.sort_by_key(|object| object["metadata"]["ownerReferences"].is_array());
        let proxy = Proxy::new(&ns.plane);
        Self { ns, proxy, words, start, git: None, finished }
    }

    /// Puts the namespace back as it began, which is far quicker than running Helm again.
    fn rewind(&self) -> Hrtop {
        let ns = &self.ns;
        for kind in KINDS {
            ns.plane.delete(&ns.path(kind, ""));
        }
        if let Some(git) = &self.git {
            git.forget_fetches();
        }
        for object in &self.start {
            let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
            let mut object = object.clone();
            if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0") {
                owner["uid"] = ns.get(text(&owner["kind"]), text(&owner["name"]))["metadata"]["uid"].take();
            }
            ns.plane.create(&object);
            if kind == "HelmRelease" {
                // Whoever creates an object takes all its fields, which would hide what Git sets.
                let owners = json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}});
                ns.plane.patch(&ns.path(kind, name), &owners);
                ns.set_status(kind, name, object["status"].clone());
            }
        }
        self.clear_faults();
        Hrtop::admin(&ns.plane).through(&self.proxy)
    }

    fn clear_faults(&self) {
        self.proxy.reset();
        if let Some(git) = &self.git {
            git.serve(&self.proxy);
        }
    }

    /// The search for dependents reads every kind in the same way, so a few kinds stand for all.
    fn is_worth_failing(&self, call: &Call) -> bool {
        let path = call.path();
        let in_namespace = format!("/namespaces/{}/", self.ns.name);
        let sampled = ["configmaps", "secrets", "persistentvolumeclaims", "horizontalpodautoscalers", "helmreleases"];
        if let Some((_, rest)) = path.split_once(&in_namespace) {
            return rest.contains('/') || sampled.contains(&rest);
        }
        let is_group_discovery = path.starts_with("/apis/") && path.matches('/').count() == 3;
        if is_group_discovery {
            return ["/apis/apps/", "/apis/batch/"].iter().any(|group| path.starts_with(group))
                || path.contains("fluxcd.io/");
        }
        !path.contains("/sh.helm.")
    }

    /// The calls of an undisturbed run, except reads of other tests' releases and of most kinds.
    fn places(&self) -> Vec<Place> {
        start(&self.rewind(), &self.ns, self.words).wait().ok();
        (self.finished)(&self.ns, "undisturbed");
        let mut seen = HashMap::new();
        let calls = self.proxy.calls().into_iter();
        calls
            .filter(|call| self.is_worth_failing(call))
            .map(|call| {
                let (path, is_change) = (call.path().to_owned(), call.is_change());
                let count = seen.entry((call.method.clone(), path.clone(), is_change)).or_insert(0);
                *count += 1;
                Place { method: call.method, path, is_change, nth: *count }
            })
            .collect()
    }

    fn inject(&self, place: &Place, fault: Fault) {
        let Place { method, path, is_change, nth } = place.clone();
        self.proxy.fail_nth(nth, fault, move |call| {
            call.method == method && call.path() == path && call.is_change() == is_change
        });
    }

    fn fail_each_write(&self, faults: &[Fault]) {
        let writes: Vec<Place> = self.places().into_iter().filter(|place| place.is_change).collect();
        assert!(writes.len() >= 2, "{writes:?}");
        for (place, fault) in writes.iter().flat_map(|place| faults.iter().map(move |fault| (place, *fault))) {
            let person = self.rewind();
            self.inject(place, fault);
            let output = start(&person, &self.ns, self.words).wait();
            assert_eq!(self.proxy.faults(), 1, "never reached {place:?}");
            self.check_and_finish(&person, output, &format!("{fault:?} at {place:?}"));
        }
    }

    /// Reads, dry runs and access reviews leave no doubt behind, so each gets one of the faults in rotation.
    fn fail_each_read(&self) {
        let reads: Vec<Place> = self.places().into_iter().filter(|place| !place.is_change).collect();
        assert!(reads.len() >= 20, "{reads:?}");

        let mut person = self.rewind();
        for (place, fault) in reads.iter().zip(FAULTS.into_iter().cycle()) {
            self.clear_faults();
            self.inject(place, fault);
            let output = start(&person, &self.ns, self.words).wait();
            if self.proxy.calls().iter().any(Call::is_change) {
                self.check_and_finish(&person, output, &format!("{fault:?} at {place:?}"));
                person = self.rewind();
            } else {
                let report = Report::of(output.exits(2));
                assert!(report.0["error"].is_string() && report.steps().iter().all(|step| step["status"] != "done"));
            }
        }
    }

    /// One failure is usually retried away. Here every attempt at one write fails.
    fn refuse_each_write_for_good(&self) {
        for place in self.places().into_iter().filter(|place| place.is_change && place.nth == 1) {
            // Nothing can end a pending record while every write to it fails.
            if place.method == "PUT" && place.path.ends_with(".v3") {
                continue;
            }
            let (person, case) = (self.rewind(), format!("always 403 at {place:?}"));
            self.proxy.fail_all(Fault::Status(403), move |call| {
                call.is_change() && call.method == place.method && call.path() == place.path
            });
            let output = start(&person, &self.ns, self.words).wait().exits(2);
            self.check_and_finish(&person, output, &case);
        }
    }

    fn kill_at_each_write(&self) {
        let writes: Vec<Place> = self.places().into_iter().filter(|place| place.is_change).collect();
        // Dying after the last write is finishing.
        for place in &writes[..writes.len() - 1] {
            let person = self.rewind();
            self.inject(place, Fault::HangAfter);
            let doomed = start(&person, &self.ns, self.words);
            wait_until("the write to land", || self.proxy.faults() == 1);
            doomed.signal("KILL");
            doomed.wait();
            let case = format!("killed after {place:?}");
            self.assert_safe(&case);
            self.run_again(&person, &case);
        }
    }

    /// What must hold wherever a run stops. No garbage collector runs here, so a lost owner stays to be seen.
    fn assert_safe(&self, case: &str) {
        let ns = &self.ns;
        for object in ns.list("ConfigMap") {
            for owner in items(&object["metadata"]["ownerReferences"]) {
                assert!(ns.has("ConfigMap", text(&owner["name"])), "a dependent has lost its owner after {case}");
            }
        }
        if self.words == ROLLBACK {
            let is_stopped = CHANGED.iter().all(|name| ns.get("HelmRelease", name)["spec"]["suspend"] == true);
            let is_back = |name: &str| tag_of(ns, name) == "good";
            assert!(!is_back("api") || is_back("web"), "a release went back before its dependency after {case}");
            assert!(!is_back("api") || is_stopped, "Flux would undo a rollback after {case}");
            assert!(!is_back("web") || (is_held(ns) && is_suspended(ns)), "Flux would undo a rollback after {case}");
        }
        let is_from_git = self.git.is_some();
        if is_from_git && self.words.starts_with("rollback") {
            assert!(is_held(ns) || !is_suspended(ns), "Git would undo the suspend after {case}");
        } else if is_from_git {
            let values = &ns.get("HelmRelease", "web")["spec"]["values"];
            assert!(is_suspended(ns) || *values == tagged("fixed"), "Flux would deploy {values} after {case}");
        }
    }

    fn check_and_finish(&self, person: &Hrtop, output: Output, case: &str) {
        let case = &format!("{case}\n{output}");
        self.assert_safe(case);
        let report = Report(output.json());
        for step in report.steps() {
            self.assert_truthful(step, case);
        }
        for release in items(&report.0["releases"]).iter().filter(|release| release["status"] == "done") {
            let (_, name) = text(&release["name"]).split_once('/').unwrap();
            assert_eq!(tag_of(&self.ns, name), "good", "{release} after {case}");
        }
        for release in ["web", "web-old", "api"] {
            let statuses = self.ns.statuses(release);
            assert!(!statuses.iter().any(|status| status.starts_with("pending")), "{case}");
        }
        if output.code == Some(0) {
            (self.finished)(&self.ns, case);
        } else {
            assert!(output.code == Some(2) && report.0["error"].is_string(), "{case}");
            self.run_again(person, case);
        }
    }

    fn assert_truthful(&self, step: &Value, case: &str) {
        let (kind, name) = text(&step["object"]).split_once('/').unwrap();
        let is_done = step["status"] == "done";
        let is_marked =
            |status: &str| self.ns.find(kind, name).is_some_and(|it| it["metadata"]["labels"]["status"] == status);
        let happened = match text(&step["action"]) {
            "create" => self.ns.has(kind, name),
            "delete" | "forget" => !self.ns.has(kind, name),
            "update" if kind == "Deployment" => tag_of(&self.ns, name) == "good",
            "suspend" => self.ns.get(kind, name)["spec"]["suspend"] == true,
            "hold" => has_hold(&self.ns.get(kind, name)),
            "detach" => self.ns.get(kind, name)["metadata"]["ownerReferences"].is_null(),
            "resume" => !is_suspended(&self.ns),
            "restart" => is_restarted(&self.ns, kind, name),
            "hand-over" => owner(&self.ns, kind) == "web",
            "hand-back" => !is_held(&self.ns),
            "record" => match Vec::from_iter(text(&step["detail"]).split([' ', ':'])).as_slice() {
                ["add", ..] => self.ns.has(kind, name),
                ["mark", _, _, status, ..] => is_marked(status),
                _ => panic!("the sweep cannot check {step}"),
            },
            // These look the same as before the run unless they are done, so only that can be checked.
            "hook" => is_done && !self.ns.has(kind, name),
            "reconcile" => is_done && self.ns.get(kind, name)["metadata"]["annotations"][REQUESTED_AT].is_string(),
            "keep" | "unchanged" => return assert!(self.ns.has(kind, name), "{step} after {case}"),
            // These write nothing.
            "wait" | "gone" => return,
            _ => panic!("the sweep cannot check {step}"),
        };
        assert_eq!(is_done, happened, "{step} after {case}");
    }

    fn run_again(&self, person: &Hrtop, case: &str) {
        self.clear_faults();
        // An answer that came between the second run's plan and its recheck would rightly stop it.
        if let Some(git) = &self.git {
            git.catch_up();
        }
        let again = start(person, &self.ns, self.words).wait();
        assert_eq!(again.code, Some(0), "{case}\nand then {again}");
        (self.finished)(&self.ns, case);
    }
}

fn owner(ns: &Namespace, kind: &str) -> Value {
    ns.get(kind, "web")["metadata"]["annotations"]["meta.helm.sh/release-name"].clone()
}

/// Gives a ConfigMap a dependent, which has to be detached before its owner is deleted.
fn add_dependent(ns: &Namespace, owner: &str) {
    ns.apply("operator", note("dependent"));
    ns.attach("ConfigMap", "dependent", &ns.get("ConfigMap", owner));
}

fn is_detached(ns: &Namespace) -> bool {
    ns.get("ConfigMap", "dependent")["metadata"]["ownerReferences"].is_null()
}

/// A hold, a suspend, a hook, a create, an update, a detach and a delete.
fn rollback(helm: Helm) -> Scenario {
    let ns = Namespace::new("faults");
    let chart = |tag: &str, others: Vec<Value>| {
        let pod = json!({"containers": [{"name": "app", "image": format!("app:{tag}")}]});
        chart_of(others).object(workload("Deployment", "web", pod)).made_by_flux(&ns.name, "web")
    };
    let earlier = vec![note("old"), hook(note("hook"), "pre-rollback", 0, "hook-succeeded")];
    ns.deploy(helm, "web", &chart("good", earlier), json!({}));
    ns.deploy(helm, "web", &chart("bad", vec![note("new")]), json!({}));
    add_dependent(&ns, "new");
    let git = Git::new(&ns, json!({"suspend": false}));
    acknowledge_suspend(&ns);
    let scenario = Scenario::new(ns, "rollback web 1", |ns, case| {
        assert!(is_held(ns) && is_detached(ns), "{case}");
        assert_eq!(live_tag(ns), "good", "{case}");
        assert!(ns.has("ConfigMap", "old") && !ns.has("ConfigMap", "new"), "{case}");
        assert_eq!(ns.get("HelmRelease", "web")["spec"]["suspend"], true, "{case}");
        let mut statuses = ns.statuses("web");
        assert_eq!(statuses.pop().unwrap(), "deployed", "{case}");
        assert!(statuses.iter().all(|s| s == "superseded" || s == "failed"), "{statuses:?} {case}");
    });
    Scenario { git: Some(git), ..scenario }
}

/// A hold, two suspends and two rollbacks, of which one waits for the other.
fn several() -> Scenario {
    let ns = Namespace::new("faults");
    broken_by_a_commit(&ns);
    Scenario::new(ns, ROLLBACK, assert_all_are_back)
}

/// Three requests to reconcile, the hand-back of a hold, and the resume.
fn resume() -> Scenario {
    let ns = Namespace::new("faults");
    ns.deploy(Helm::V3, "web", &chart_of([note("base")]).made_by_flux(&ns.name, "web"), tagged("bad"));
    let git = Git::new(&ns, json!({}));
    act(&ns, "suspend web --hold");
    git.push(json!({"values": tagged("fixed")}));
    let scenario = Scenario::new(ns, "resume web", |ns, case| {
        assert!(!is_held(ns) && !is_suspended(ns), "{case}");
        assert_eq!(ns.get("HelmRelease", "web")["spec"]["values"], tagged("fixed"), "{case}");
    });
    Scenario { git: Some(git), ..scenario }
}

/// A hand-over, a detach, a delete and two records.
fn cleanup() -> Scenario {
    let ns = Namespace::new("faults");
    let shared = chart_of([workload("Deployment", "web", one_container())]).made_by_flux(&ns.name, "web");
    let chart = duplicate_sharing_objects(&ns, Helm::V3, shared);
    ns.try_deploy(Helm::V3, "web-old", &chart, json!({}), "--take-ownership").ok();
    add_dependent(&ns, "web-old-notes");
    Scenario::new(ns, "cleanup web-old", |ns, case| {
        assert!(is_detached(ns), "{case}");
        assert!(ns.records("web-old").is_empty() && !ns.has("ConfigMap", "web-old-notes"), "{case}");
        assert!(ns.has("ConfigMap", "web-notes"), "{case}");
        assert_eq!(owner(ns, "Deployment"), "web", "{case}");
        assert_eq!(ns.statuses("web"), ["deployed"], "{case}");
    })
}

/// Three writes that are sent together.
fn restart() -> Scenario {
    const WORKLOADS: [&str; 3] = ["api", "web", "worker"];
    let ns = Namespace::new("faults");
    let chart = chart_of(WORKLOADS.map(|name| workload("Deployment", name, one_container())));
    ns.deploy(Helm::V3, "web", &chart, json!({}));
    Scenario::new(ns, "restart web", |ns, case| {
        assert!(WORKLOADS.iter().all(|name| is_restarted(ns, "Deployment", name)), "{case}");
    })
}

/// A detach and a delete.
fn stray() -> Scenario {
    let ns = Namespace::new("faults");
    with_strays(&ns, [note("extra")]);
    add_dependent(&ns, "extra");
    Scenario::new(ns, "fix web stray-object", |ns, case| {
        assert!(is_detached(ns) && !ns.has("ConfigMap", "extra") && ns.has("ConfigMap", "web"), "{case}");
    })
}

const FAULTS: [Fault; 3] = [Fault::Status(500), Fault::Status(409), Fault::DropAfter];

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_survives_a_fault_in_each_write() {
    rollback(Helm::V3).fail_each_write(&FAULTS);
}

#[test]
#[ignore = "needs a control plane"]
fn a_server_side_rollback_survives_a_lost_request_or_reply_in_each_write() {
    rollback(Helm::V4).fail_each_write(&[Fault::DropBefore, Fault::DropAfter]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_survives_a_fault_in_each_read() {
    rollback(Helm::V3).fail_each_read();
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_of_several_releases_survives_a_fault_or_a_death_in_each_write() {
    let several = several();
    several.fail_each_write(&FAULTS);
    several.refuse_each_write_for_good();
    several.kill_at_each_write();
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_of_several_releases_survives_a_fault_in_each_read() {
    several().fail_each_read();
}

#[test]
#[ignore = "needs a control plane"]
fn a_cleanup_survives_a_fault_in_each_write() {
    cleanup().fail_each_write(&FAULTS);
}

#[test]
#[ignore = "needs a control plane"]
fn a_cleanup_survives_a_fault_in_each_read() {
    cleanup().fail_each_read();
}

#[test]
#[ignore = "needs a control plane"]
fn a_resume_never_lets_the_old_spec_through_wherever_it_fails_or_dies() {
    let resume = resume();
    resume.fail_each_write(&[Fault::Status(403), Fault::DropAfter]);
    resume.kill_at_each_write();
}

#[test]
#[ignore = "needs a control plane"]
fn a_restart_and_the_deletion_of_a_stray_survive_a_fault_or_a_death_in_each_write() {
    for scenario in [restart(), stray()] {
        scenario.fail_each_write(&[Fault::Status(500), Fault::Status(403), Fault::DropAfter]);
        scenario.kill_at_each_write();
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_write_that_keeps_failing_is_reported_and_a_second_run_finishes() {
    rollback(Helm::V3).refuse_each_write_for_good();
    cleanup().refuse_each_write_for_good();
}

#[test]
#[ignore = "needs a control plane"]
fn a_run_killed_after_any_write_is_finished_by_the_next() {
    rollback(Helm::V3).kill_at_each_write();
    cleanup().kill_at_each_write();
}

#[test]
#[ignore = "needs a control plane"]
fn only_our_own_dead_run_is_taken_over() {
    let ns = Namespace::new("take-over");
    good_then_bad(&ns, Helm::V3, &Chart::app());
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_all(Fault::Hang, |call| is_write_to(call, "/deployments/"));
    let through_proxy = ns.hrtop.through(&proxy);
    let first = start(&through_proxy, &ns, "rollback web 1");
    wait_until("the rollback to be under way", || proxy.faults() == 1);
    proxy.reset();
    start(&through_proxy, &ns, "rollback web 1").wait().exits(2).says("pending-rollback");

    first.signal("KILL");
    first.wait();
    refuses(&ns, "rollback web 1", "pending-rollback");
    start(&through_proxy, &ns, "rollback web 1").wait().ok();
    assert_eq!(live_tag(&ns), "good");
}

#[test]
#[ignore = "needs a control plane"]
fn a_failed_update_leaves_the_running_revision_deployed() {
    let ns = Namespace::new("failed-update");
    good_then_bad(&ns, Helm::V3, &Chart::app());
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_all(Fault::Status(403), |call| is_write_to(call, "/deployments/"));
    let report = Report::of(start(&ns.hrtop.through(&proxy), &ns, "rollback web 1").wait().exits(2));
    assert_eq!(report.step("update", "Deployment/web")["status"], "failed");
    assert_eq!(ns.statuses("web"), ["superseded", "deployed", "failed"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_record_that_cannot_be_ended_is_reported_and_ours_to_unlock_at_once() {
    let ns = Namespace::new("left-pending");
    good_then_bad(&ns, Helm::V3, &Chart::app());
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_all(Fault::Status(403), |call| call.method == "PUT");
    Report::of(start(&ns.hrtop.through(&proxy), &ns, "rollback web 1").wait().exits(2)).warns("left pending");
    refuses(&ns, "unlock web", "running");
    act(&ns, "unlock web");
    assert_eq!(ns.statuses("web"), ["superseded", "deployed", "failed"]);
}
