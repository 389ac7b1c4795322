//! Releases of several objects, from the store to the verdict.

use serde_json::{Value, json};

use crate::cluster::Error;
use crate::diagnose::checks::{dangling_reference, object_unhealthy, service_down};
use crate::diagnose::testing::*;
use crate::diagnose::{Cause, Remedy, Serving, StageState, State, is_judged, trace};
use crate::json::Json;
use crate::k8s::{FaultKind, Kind, ObjectId, ObjectStatus};
use crate::store::{Feed, Reach, Update};

/// `kind` is `apiVersion Kind`. Its UID is its name.
fn object(kind: &str, name: &str, fields: Value) -> Value {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    let metadata = json!({"namespace": "shop", "name": name, "uid": name, "creationTimestamp": minutes_ago(600)});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    json_patch::merge(&mut object, &fields);
    object
}

fn owned_by(owner: &Value, mut object: Value) -> Value {
    let reference =
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "uid": owner.uid(), "controller": true});
    object["metadata"]["ownerReferences"] = json!([reference]);
    object
}

fn custom(kind: &str, name: &str, ready: &str) -> Value {
    let condition =
        json!({"type": "Ready", "status": ready, "message": "no disk", "lastTransitionTime": minutes_ago(9)});
    object(&format!("example.com/v1 {kind}"), name, json!({"status": {"conditions": [condition]}}))
}

/// Deployment `web`, whose pods are labelled `app=web`, listen on `http`, and have these further fields.
fn web(ready: i64, wanted: i64, pod: Value) -> Value {
    let mut web = object("apps/v1 Deployment", "web", serving(ready, wanted));
    let container = json!({"name": "app", "ports": [{"name": "http", "containerPort": 8080}]});
    web["spec"]["template"] = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}});
    json_patch::merge(&mut web["spec"]["template"]["spec"], &pod);
    web
}

fn service(name: &str, selector: Value, target: Value) -> Value {
    object("v1 Service", name, json!({"spec": {"selector": selector, "ports": [{"port": 80, "targetPort": target}]}}))
}

fn crashing(name: &str) -> Value {
    let mut pod = object("v1 Pod", name, json!({"spec": {"nodeName": "worker-1", "containers": []}}));
    pod["status"] = waiting_pod("CrashLoopBackOff", 3, 600)["status"].take();
    pod
}

/// A release whose manifest has the first objects. The cluster has those of both lists, but for the `absent` ones.
fn release(listed: &[Value], others: &[Value], absent: &[&str]) -> Scene {
    let in_manifest = listed.iter().cloned().map(|mut object| {
        object.take_out(&["spec", "replicas"]);
        object
    });
    let revision = Rev::new(1).with("info.first_deployed", minutes_ago(600).to_string()).objects(in_manifest.collect());
    let scene = Scene::new([revision]).hr(Hr::new("web").at_revision(1).with("metadata.labels", applied_by("apps")));
    let present = listed.iter().chain(others).filter(|object| !absent.contains(&object.name()));
    present.fold(scene, |scene, object| scene.object(object.clone())).all_listed()
}

fn verdict(scene: &Scene) -> (State, Option<Serving>, String) {
    let summary = scene.findings().first().map(|finding| finding.summary.to_string()).unwrap_or_default();
    (scene.state(), scene.with_facts(|facts| facts.health.serving), summary)
}

#[track_caller]
fn assert_quiet(scene: Scene) {
    assert_eq!((scene.state(), verdict(&scene).2), (State::Ready, String::new()));
}

#[test]
fn the_cause_is_the_deepest_broken_object_whatever_its_owner_says() {
    let database = custom("Database", "db", "True");
    let pod_set = owned_by(&database, object("example.com/v1 PodSet", "set", json!({})));
    let scene = release(&[database], &[owned_by(&pod_set, crashing("db-1")), pod_set], &[]);
    let summary = "Pod/db-1 is in a crash loop (CrashLoopBackOff, out of memory); it belongs to Database/db";
    assert_eq!(verdict(&scene), (State::Down, Some(Serving::Down), summary.into()));
    let listing = scene.with_facts(|facts| facts.objects.listing(facts.seen));
    let lines: Vec<_> = listing.iter().map(|it| (it.depth, it.status, it.node.as_deref())).collect();
    assert_eq!(
        lines,
        [(0, ObjectStatus::Broken, None), (1, ObjectStatus::Broken, None), (2, ObjectStatus::Broken, Some("worker-1"))]
    );
}

#[test]
fn the_trace_says_of_the_pods_only_what_is_true_of_them() {
    let pods = |scene: Scene| scene.with_facts(|facts| trace(facts, &scene.findings())).pop().unwrap().state;
    let (database, failed) = (custom("Database", "db", "True"), custom("Queue", "jobs", "False"));
    let instance = owned_by(&database, crashing("db-1"));
    assert_eq!(pods(release(&[database, web(1, 1, json!({}))], &[instance], &[])), StageState::Stopped);
    let no_port = service("web", json!({"app": "web"}), json!("admin"));
    assert_eq!(pods(release(&[no_port, web(1, 1, json!({}))], &[], &[])), StageState::Ok);
    assert_eq!(pods(release(&[failed], &[], &[])), StageState::Unknown);
}

#[test]
fn owners_in_a_circle_end_the_walk() {
    let (one, other) = (custom("Ring", "one", "False"), custom("Ring", "other", "False"));
    let scene = release(&[owned_by(&other, one.clone())], &[owned_by(&one, other)], &[]);
    assert_eq!(scene.codes(), [object_unhealthy::CODE]);
}

#[test]
fn only_the_last_run_of_a_cron_job_counts() {
    let status = json!({"lastScheduleTime": minutes_ago(1), "lastSuccessfulTime": minutes_ago(50), "active": [{}]});
    let backup = object("batch/v1 CronJob", "backup", json!({"status": status}));
    let run = |minutes: i64, outcome: &str| {
        let fields = json!({"metadata": {"creationTimestamp": minutes_ago(minutes)}, "status": {"conditions": [{"type": outcome, "status": "True"}]}});
        owned_by(&backup, object("batch/v1 Job", &format!("backup-{minutes}"), fields))
    };
    let listed = std::slice::from_ref(&backup);
    assert_quiet(release(listed, &[run(90, "Failed"), run(50, "Complete"), run(1, "Running")], &[]));
    // The next run has begun, and the failure stands until that has worked.
    let failing = release(listed, &[run(50, "Complete"), run(20, "Failed"), run(1, "Running")], &[]);
    assert_eq!(verdict(&failing).2, "Job/backup-20: Failed=True; it belongs to CronJob/backup");
}

#[test]
fn a_job_whose_pods_are_refused_is_broken_and_its_event_says_why() {
    let job = object("batch/v1 Job", "backup", json!({"status": {"startTime": minutes_ago(3)}}));
    let refusal = warning("Job", "backup", "FailedCreate", "pods is forbidden: failed quota: team", 1);
    let finding = release(&[job], &[], &[]).event(refusal).find(object_unhealthy::CODE).unwrap();
    assert_eq!(finding.cause, Some(FaultKind::Quota.into()));
    assert!(finding.summary.starts_with("Job/backup: it has not completed, and has no pod; "), "{}", finding.summary);
    assert!(finding.summary.ends_with("failed quota: team"), "{}", finding.summary);
}

#[test]
fn a_failing_writer_of_a_secret_is_the_cause_of_the_pods_that_lack_it() {
    let mut applier = kustomization("apps", "True", "");
    applier["status"]["inventory"] =
        json!({"entries": [{"id": "shop_key_example.com_VaultKey"}, {"id": "shop_other_example.com_VaultKey"}]});
    let deployment = web(0, 1, json!({"volumes": [{"secret": {"secretName": "key"}}]}));
    let mut pod = waiting_pod("CreateContainerConfigError", 0, 600);
    pod["status"]["containerStatuses"][0]["state"]["waiting"]["message"] = "secret \"key\" not found".into();
    let beside = [custom("VaultKey", "key", "False"), custom("VaultKey", "other", "False")];
    let scene = release(&[deployment], &beside, &[]).kustomization(applier).all_listed().pods([pod]);
    assert_eq!(scene.codes(), [service_down::CODE]);
    assert!(verdict(&scene).2.starts_with("VaultKey/key: Ready=False: no disk; Deployment/web has been down"));
}

#[test]
fn a_service_must_reach_a_pod_and_a_port() {
    let with = |services: &[Value]| {
        let scene = release(&[&[web(1, 1, json!({}))], services].concat(), &[], &[]);
        let none_selected = services.iter().map(|service| (Kind::new("", "Service").at("shop", service.name()), 0));
        scene.seeing(|seen| seen.selected_pods = none_selected.collect())
    };
    let good = service("web", json!({"app": "web"}), json!("http"));
    let cause =
        |scene: Scene| scene.find(dangling_reference::CODE).map(|it| (it.cause.unwrap(), it.is_proved, it.state()));
    assert_quiet(with(std::slice::from_ref(&good)));
    let misspelt = with(&[service("web", json!({"app": "wbe"}), json!(8080))]);
    assert_eq!(
        verdict(&misspelt).2,
        "Service/web: its selector app=wbe matches no pod; those of Deployment/web have app=web"
    );
    assert_eq!(cause(misspelt), Some((Cause::NoEndpoints, true, State::Down)));
    let named = with(&[good.clone(), service("admin", json!({"app": "web"}), json!("admin"))]);
    assert_eq!(cause(named), Some((Cause::NoPort, true, State::Degraded)));
    assert_eq!(
        cause(with(&[service("web", json!({"app": "web"}), json!(9090))])),
        Some((Cause::NoPort, false, State::Degraded))
    );
    // A role that no pod has at the moment is a fault only if nothing else reaches the pods.
    let standby = service("standby", json!({"app": "web", "role": "standby"}), json!("http"));
    assert_quiet(with(&[good, standby.clone()]));
    assert_eq!(cause(with(&[standby])), Some((Cause::NoEndpoints, true, State::Down)));
}

#[test]
fn what_an_object_points_at_must_exist() {
    let backend = |name: &str, port: i64| json!({"service": {"name": name, "port": {"number": port}}});
    let ingress = |spec: Value| object("networking.k8s.io/v1 Ingress", "site", json!({"spec": spec}));
    let route = json!({"spec": {"rules": [{"backendRefs": [{"name": "api", "port": 80}]}]}});
    let scaler = json!({"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "api"}}});
    let with = |object: Value| {
        release(&[web(1, 1, json!({})), service("front", json!({"app": "web"}), json!(8080)), object], &[], &[])
    };
    assert_quiet(with(ingress(json!({"defaultBackend": backend("front", 80)}))));
    for (object, expected) in [
        (
            ingress(json!({"defaultBackend": backend("api", 80)})),
            "Ingress/site: it points at Service/api, which does not exist",
        ),
        (
            ingress(json!({"defaultBackend": backend("front", 81)})),
            "Ingress/site: it points at port 81, which Service/front does not have",
        ),
        (
            ingress(json!({"tls": [{"secretName": "tls"}]})),
            "Ingress/site: it points at Secret/tls, which does not exist",
        ),
        (
            object("gateway.networking.k8s.io/v1 HTTPRoute", "site", route),
            "HTTPRoute/site: it points at Service/api, which does not exist",
        ),
        (
            object("autoscaling/v2 HorizontalPodAutoscaler", "api", scaler),
            "HorizontalPodAutoscaler/api: it points at Deployment/api, which does not exist",
        ),
    ] {
        assert_eq!(verdict(&with(object)), (State::Degraded, Some(Serving::Up), expected.into()));
    }
}

#[test]
fn a_running_workload_needs_the_config_that_its_next_pod_will() {
    let reading =
        |optional: bool| web(1, 1, json!({"volumes": [{"configMap": {"name": "conf", "optional": optional}}]}));
    assert_quiet(release(&[reading(true)], &[], &[]));
    assert_eq!(release(&[reading(false)], &[], &[]).codes(), [dangling_reference::CODE]);
    let deleted = release(&[reading(false), object("v1 ConfigMap", "conf", json!({}))], &[], &["conf"]);
    assert_eq!(deleted.codes(), [object_unhealthy::CODE]);
    assert_eq!(verdict(&deleted).2, "ConfigMap/conf: it has been deleted, and Deployment/web needs it");
    assert_eq!(deleted.findings()[0].remedy, Some(Remedy::RestoreDrift));
}

#[test]
fn a_workload_at_zero_needs_something_that_explains_it() {
    let target = json!({"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}});
    let scaler = object("autoscaling/v2 HorizontalPodAutoscaler", "scaler", target.clone());
    let keda = object("keda.sh/v1alpha1 ScaledObject", "keda", target);
    let idle = [web(0, 0, json!({}))];
    let state = |others: &[Value]| release(&idle, others, &[]).state();
    assert_eq!(state(&[]), State::Degraded);
    assert_eq!(state(std::slice::from_ref(&scaler)), State::Down);
    assert_eq!(state(&[owned_by(&keda, scaler)]), State::Ready);
    let mut parked = idle[0].clone();
    parked["metadata"]["annotations"]["downscaler/original-replicas"] = "2".into();
    assert_quiet(release(&[parked], &[], &[]));
}

#[test]
fn an_unbound_claim_is_fine_only_while_its_class_waits_for_a_pod() {
    let claim = [object("v1 PersistentVolumeClaim", "data", json!({"spec": {"storageClassName": "fast"}}))];
    let class = |mode: &str| json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "fast"}, "volumeBindingMode": mode});
    assert_quiet(release(&claim, &[class("WaitForFirstConsumer")], &[]));
    assert_eq!(release(&claim, &[class("Immediate")], &[]).codes(), [object_unhealthy::CODE]);
    assert_eq!(release(&claim, &[], &[]).codes(), [dangling_reference::CODE]);
}

#[test]
fn what_was_not_read_gets_no_tick_and_a_failed_read_is_unknown() {
    let listed = [web(1, 1, json!({})), custom("Database", "db", "True")];
    let after = |reach: Reach| {
        let mut scene = release(&listed, &[], &["db"]);
        let id = ObjectId {
            group: "example.com".into(),
            kind: "Database".into(),
            namespace: String::new(),
            name: String::new(),
        };
        scene.store.apply(Feed::Objects(Kind::of(&id)), Update::Listed(Vec::new(), reach));
        (scene.state(), scene.with_facts(is_judged), scene.findings().first().and_then(|finding| finding.cause))
    };
    assert!(release(&listed, &[], &[]).with_facts(is_judged));
    assert!(!release(&[object("example.com/v1 Silent", "s", json!({}))], &[], &[]).with_facts(is_judged));
    assert_eq!(after(Reach::Nowhere(Error::api(403, "forbidden"))), (State::Ready, false, None));
    assert_eq!(after(Reach::Nowhere(Error::api(500, "etcd"))), (State::Unknown, false, None));
    assert_eq!(after(Reach::Everywhere), (State::Degraded, true, Some(Cause::Absent)));
    assert_eq!(after(Reach::NotServed), (State::Degraded, true, Some(Cause::KindNotServed)));
}

#[test]
fn a_status_that_no_rule_understands_costs_the_release_its_tick_and_a_kind_without_one_does_not() {
    let beside_pods = |fields: Value| {
        release(&[web(1, 1, json!({})), object("example.com/v1 Queue", "jobs", fields)], &[], &[]).with_facts(is_judged)
    };
    assert!(beside_pods(json!({})));
    assert!(!beside_pods(json!({"status": {"phase": "Xyzzy"}})));
}

#[test]
fn a_release_with_more_objects_than_a_tree_holds_gets_no_tick() {
    let database = custom("Database", "db", "True");
    let shard = |number| owned_by(&database, custom("Database", &format!("shard-{number}"), "True"));
    let scene = release(std::slice::from_ref(&database), &Vec::from_iter((0..5000).map(shard)), &[]);
    assert_eq!((scene.state(), scene.with_facts(is_judged)), (State::Ready, false));
}

#[test]
fn the_cause_of_a_timeout_is_gone_only_once_every_object_is_seen_ready() {
    let timed_out = |key: Value, absent: &[&str]| {
        let listed = [web(2, 2, json!({})), key];
        let failed =
            Rev::new(1).status("failed").with("info.description", "Release \"web\" failed: context deadline exceeded");
        let present = listed.iter().filter(|object| !absent.contains(&object.name()));
        let scene = present.fold(Scene::new([failed.objects(listed.to_vec())]), |scene, it| scene.object(it.clone()));
        scene.live(|_| ())
    };
    let says = |scene: Scene| Vec::from_iter(scene.findings().iter().map(|finding| finding.summary.to_string()));
    assert_eq!(
        says(timed_out(custom("VaultKey", "key", "False"), &[]).all_listed()),
        ["Helm waited for VaultKey/key: Ready=False: no disk; the release failed"]
    );
    assert_eq!(
        says(timed_out(custom("VaultKey", "key", "True"), &[]).all_listed()),
        ["it timed out, but its pods have become ready since; the release failed"]
    );
    assert_eq!(
        says(timed_out(custom("VaultKey", "key", "True"), &["key"])),
        ["context deadline exceeded; the release failed"]
    );
}
