//! A case or more for each row of the table of kinds, and for the generic rule.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::k8s::judgement::ObjectStatus::{self, Broken, Ok, Paused, Unjudged, Waiting};
use crate::k8s::kind::Kind;

const NOW: i64 = 1_800_000_000;

fn ago(seconds: i64) -> Timestamp {
    Timestamp::from_second(NOW - seconds).unwrap()
}

/// Each condition is written `Type=Status Reason`, and changed this many seconds ago.
fn conditions(seconds: i64, all: &[&str]) -> Value {
    let condition = |text: &&str| {
        let (kind, rest) = text.split_once('=').unwrap();
        let (status, reason) = rest.split_once(' ').unwrap_or((rest, ""));
        json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": ago(seconds)})
    };
    json!({"conditions": all.iter().map(condition).collect::<Value>()})
}

/// An object that was made a day ago. `kind` is `apiVersion Kind`.
fn object(kind: &str, spec: Value, status: Value) -> Value {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    let metadata = json!({"name": "main", "generation": 2, "creationTimestamp": ago(86400)});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

#[track_caller]
fn expect(kind: &str, cases: Vec<(Value, ObjectStatus)>) {
    for (status, expected) in cases {
        expect_with(kind, json!({}), status, expected);
    }
}

#[track_caller]
fn expect_with(kind: &str, spec: Value, status: Value, expected: ObjectStatus) {
    let object = object(kind, spec, status);
    let judgement = judge(&object);
    assert_eq!(judgement.at(ago(0)), expected, "{judgement:?} of {object}");
}

const CUSTOM: &str = "example.com/v1 Widget";

#[test]
fn what_says_nothing_is_not_judged() {
    let mixed = conditions(9, &["JobCreated=True", "JobCompleted=False"]);
    expect(
        CUSTOM,
        vec![
            (Value::Null, Unjudged),
            (json!({"light": "ruby"}), Unjudged),
            (json!({"phase": "Xyzzy"}), Unjudged),
            (mixed, Unjudged),
        ],
    );
    expect("v1 ConfigMap", vec![(conditions(9, &["Ready=True"]), Unjudged)]);
    expect(
        CUSTOM,
        vec![(json!({"conditions": "none"}), Unjudged), (json!([1]), Unjudged), (json!({"conditions": [7]}), Unjudged)],
    );
}

#[test]
fn waiting_becomes_broken_after_a_time_that_suits_the_reason() {
    let unready = |seconds, reason: &str| conditions(seconds, &[&format!("Ready=False {reason}")]);
    expect(
        CUSTOM,
        vec![
            (unready(10, "SyncError"), Waiting),
            (unready(40, "SyncError"), Broken),
            (unready(40, "NoPrimary"), Waiting),
            (unready(90, "NoPrimary"), Broken),
            (unready(900, "Provisioning"), Waiting),
            (unready(4000, "Provisioning"), Broken),
        ],
    );
    let mut new = object(CUSTOM, json!({}), unready(300, "NoPrimary"));
    new["metadata"]["creationTimestamp"] = json!(ago(305));
    assert_eq!([0, -400].map(|seconds| judge(&new).at(ago(seconds))), [Waiting, Broken]);
}

#[test]
fn the_generic_rule_reads_conditions_and_state_fields() {
    let parent = |generation: i64, status: &str| json!({"conditions": [{"type": "Accepted", "status": status, "observedGeneration": generation}]});
    expect(
        CUSTOM,
        vec![
            (conditions(99, &["Ready=True", "Degraded=False", "Active=False ScalerNotActive", "Progressing=True"]), Ok),
            (conditions(99, &["Ready=True", "Degraded=True"]), Broken),
            (conditions(99, &["Ready=True", "Synced=False ReconcileError"]), Broken),
            (conditions(99, &["Ready=True", "Archiving=False ArchivingFailing"]), Broken),
            (conditions(99, &["Ready=True", "Reconciling=True"]), Waiting),
            (conditions(99, &["NotReady=True"]), Broken),
            (conditions(99, &["Ready=False", "Ready=True"]), Ok),
            (conditions(99, &["Ready=False", "Paused=True"]), Paused),
            (json!({"phase": "Ready", "health": "red"}), Broken),
            (json!({"phase": "Bound", "lastBackupStatus": "Failed"}), Ok),
            (json!({"applicationState": {"state": "FAILED"}}), Broken),
            (json!({"state": "Created", "ceph": {"health": "HEALTH_ERR"}}), Broken),
            (json!({"error": {"message": "no"}}), Broken),
            (json!({"readyReplicas": 1, "replicas": 2}), Waiting),
            (json!({"phase": "Running", "observedGeneration": 1}), Waiting),
            (json!({"parents": [parent(2, "True"), parent(2, "False")]}), Broken),
            (json!({"bindings": [parent(2, "False")]}), Broken),
            (json!({"parents": [parent(2, "True"), parent(1, "False")]}), Ok),
        ],
    );
    expect_with(CUSTOM, json!({"suspend": true}), conditions(99, &["Ready=False"]), Paused);
}

#[test]
fn an_object_s_own_words_are_quoted_only_while_it_is_unready() {
    let says = |status: &str| {
        let condition = json!({"type": "Ready", "status": status, "reason": "Checked", "message": "key hunter2"});
        judge(&object(CUSTOM, json!({}), json!({"conditions": [condition]}))).detail
    };
    assert_eq!(says("False"), "Ready=False (Checked): key hunter2");
    assert_eq!(says("True"), "Ready=True (Checked)");
    let failed = json!({"conditions": [{"type": "Ready", "status": "False", "message": "value hunter2"}]});
    assert_eq!(judge(&object("helm.toolkit.fluxcd.io/v2 HelmRelease", json!({}), failed)).detail, "Ready=False");
}

#[test]
fn workloads_say_what_they_are_waiting_for() {
    let pods = |all: i32, ready: i32, updated: i32| json!({"observedGeneration": 2, "replicas": all, "readyReplicas": ready, "updatedReplicas": updated});
    let two = json!({"replicas": 2});
    let partitioned = json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}});
    let daemons = json!({"observedGeneration": 2, "desiredNumberScheduled": 3, "numberReady": 3});
    for (kind, spec, status, expected, detail) in [
        ("Deployment", &two, pods(2, 2, 2), Ok, "2 of 2 pods ready"),
        ("Deployment", &two, pods(2, 1, 2), Waiting, "1 of 2 pods ready"),
        ("Deployment", &two, pods(3, 2, 2), Waiting, "1 old pods still running"),
        (
            "Deployment",
            &two,
            json!({"readyReplicas": 2, "observedGeneration": 1}),
            Waiting,
            "its controller has not seen the change yet",
        ),
        (
            "Deployment",
            &json!({"minReadySeconds": 40}),
            pods(1, 1, 1),
            Waiting,
            "0 of 1 pods have been ready for minReadySeconds",
        ),
        ("Deployment", &json!({"replicas": 0}), pods(0, 0, 0), Paused, "no pod is wanted"),
        ("StatefulSet", &two, pods(2, 2, 1), Waiting, "1 of 2 pods updated"),
        ("StatefulSet", &partitioned, pods(2, 2, 1), Paused, "2 of 2 pods ready, 1 of them updated"),
        ("DaemonSet", &Value::Null, daemons.clone(), Waiting, "0 of 3 pods updated"),
        ("DaemonSet", &json!({"updateStrategy": {"type": "OnDelete"}}), daemons, Ok, "3 of 3 pods ready"),
        ("ReplicaSet", &two, pods(2, 1, 0), Waiting, "1 of 2 pods ready"),
    ] {
        let judgement = judge(&object(&format!("apps/v1 {kind}"), spec.clone(), status));
        assert_eq!((judgement.status, judgement.detail.as_str()), (expected, detail), "{kind} {spec}");
    }
}

#[test]
fn jobs_cron_jobs_and_pods() {
    let running = |seconds| json!({"startTime": ago(seconds), "active": 1});
    expect(
        "batch/v1 Job",
        vec![
            (conditions(1, &["Complete=True"]), Ok),
            (conditions(1, &["Failed=True BackoffLimitExceeded"]), Broken),
            (running(3600), Waiting),
            (running(100_000), Broken),
            (json!({"startTime": ago(10)}), Waiting),
            (json!({"startTime": ago(300)}), Broken),
            (json!({"startTime": ago(300), "failed": 5}), Waiting),
        ],
    );
    expect_with("batch/v1 Job", json!({"suspend": true}), json!({}), Paused);
    let ran = |scheduled, worked| json!({"lastScheduleTime": ago(scheduled), "lastSuccessfulTime": ago(worked)});
    let mut at_work = ran(10, 900);
    at_work["active"] = json!([{}]);
    expect("batch/v1 CronJob", vec![(json!({}), Unjudged), (ran(90, 60), Ok), (ran(60, 900), Broken), (at_work, Ok)]);
    expect_with("batch/v1 CronJob", json!({"suspend": true}), ran(60, 900), Paused);
    expect(
        "v1 Pod",
        vec![
            (json!({"phase": "Succeeded"}), Ok),
            (json!({"phase": "Running"}), Broken),
            (json!({"phase": "Failed"}), Broken),
        ],
    );
    expect_with("v1 Pod", json!({"restartPolicy": "Never"}), json!({"phase": "Running"}), Waiting);
}

#[test]
fn the_other_built_in_kinds() {
    let balancer = json!({"type": "LoadBalancer"});
    expect_with("v1 Service", balancer.clone(), json!({}), Broken);
    expect_with("v1 Service", balancer, json!({"loadBalancer": {"ingress": [{}]}}), Unjudged);
    expect(
        "v1 PersistentVolumeClaim",
        vec![
            (json!({"phase": "Bound"}), Ok),
            (json!({"phase": "Pending"}), Broken),
            (json!({"phase": "Lost"}), Broken),
        ],
    );
    expect("v1 PersistentVolume", vec![(json!({"phase": "Available"}), Ok), (json!({"phase": "Failed"}), Broken)]);
    expect(
        "autoscaling/v2 HorizontalPodAutoscaler",
        vec![
            (conditions(999, &["ScalingActive=True", "ScalingLimited=True TooManyReplicas"]), Ok),
            (conditions(60, &["ScalingActive=False FailedGetResourceMetric"]), Waiting),
            (conditions(999, &["ScalingActive=False FailedGetResourceMetric"]), Broken),
            (conditions(999, &["ScalingActive=False ScalingDisabled"]), Paused),
        ],
    );
    let mut tight = conditions(999, &["DisruptionAllowed=False InsufficientPods"]);
    tight["expectedPods"] = 1.into();
    expect(
        "policy/v1 PodDisruptionBudget",
        vec![(tight, Ok), (conditions(999, &["DisruptionAllowed=False SyncFailed"]), Broken)],
    );
    expect(
        "apiextensions.k8s.io/v1 CustomResourceDefinition",
        vec![
            (conditions(99, &["NamesAccepted=True NoConflicts", "Established=True"]), Ok),
            (conditions(99, &["NamesAccepted=False PluralConflict", "Established=True"]), Broken),
        ],
    );
    expect("networking.k8s.io/v1 Ingress", vec![(json!({}), Unjudged)]);
}

#[test]
fn a_cron_job_is_broken_once_a_run_has_surely_been_missed() {
    let berlin = Some("Europe/Berlin");
    for (schedule, zone, last_run, last_good_time) in [
        ("* * * * *", None, Some("2026-03-02T10:00Z"), Some("2026-03-02T10:03Z")),
        ("0/5 * * * ?", None, Some("2026-03-02T10:00Z"), Some("2026-03-02T10:10Z")),
        // The controller is two hours ahead of UTC.
        ("0 2 * * *", None, Some("2026-03-02T00:00Z"), Some("2026-03-03T01:10Z")),
        // This can be Friday's last run, in a zone that is ahead.
        ("0 9-17 * * MON-FRI", None, Some("2026-03-06T15:00Z"), Some("2026-03-09T08:10Z")),
        ("@daily", berlin, Some("2026-03-01T23:00Z"), Some("2026-03-03T00:10Z")),
        // The clocks skip this time on the 29th.
        ("30 2 * * *", berlin, Some("2026-03-28T01:30Z"), Some("2026-03-30T01:40Z")),
        ("0 12 * * *", Some("UTC"), None, Some("2026-01-01T13:10Z")),
        ("0 0 31 2 *", None, None, None),
        ("@every 5m", None, None, None),
    ] {
        let spec = json!({"schedule": schedule, "timeZone": zone});
        let status = json!({"lastScheduleTime": last_run, "lastSuccessfulTime": last_run});
        let mut backup = object("batch/v1 CronJob", spec, status);
        backup["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
        let judgement = judge(&backup);
        assert_eq!(judgement.deadline, last_good_time.map(|time| time.parse().unwrap()), "{schedule}");
        assert_eq!(judgement.detail_at(ago(0)).contains("missed a run"), last_good_time.is_some());
        backup["status"]["active"] = json!([{}]);
        backup["spec"]["concurrencyPolicy"] = "Forbid".into();
        assert_ne!(judge(&backup).at(ago(0)), Broken);
    }
}

#[test]
fn a_refusal_counts_at_once_even_for_a_new_object_and_names_who_refuses() {
    let route = |reason: &str| {
        let mut parent = conditions(40, &[&format!("Accepted=False {reason}")]);
        parent["parentRef"] = json!({"name": "public"});
        let mut route = object("gateway.networking.k8s.io/v1 HTTPRoute", json!({}), json!({"parents": [parent]}));
        route["metadata"]["creationTimestamp"] = json!(ago(41));
        judge(&route)
    };
    let refused = route("NotAllowedByListeners");
    assert_eq!((refused.at(ago(0)), &*refused.detail), (Broken, "Accepted=False (NotAllowedByListeners) for public"));
    assert_eq!(route("Pending").at(ago(0)), Waiting);
}

#[test]
fn the_custom_kinds_with_a_rule_of_their_own() {
    let valid_for = |seconds: i64| {
        let mut status = conditions(999, &["Ready=True"]);
        status["notAfter"] = json!(ago(-seconds));
        status
    };
    let issuing = |seconds| conditions(seconds, &["Ready=False DoesNotExist", "Issuing=True"]);
    expect(
        "cert-manager.io/v1 Certificate",
        vec![(valid_for(60), Ok), (valid_for(-60), Broken), (issuing(200), Waiting), (issuing(900), Broken)],
    );
    for kind in ["cert-manager.io/v1 Issuer", "external-secrets.io/v1 ExternalSecret"] {
        expect(kind, vec![(conditions(40, &["Ready=False Pending"]), Broken), (conditions(40, &["Ready=True"]), Ok)]);
    }
    expect("bitnami.com/v1alpha1 SealedSecret", vec![(conditions(40, &["Synced=False"]), Broken)]);
    expect(
        "keda.sh/v1alpha1 ScaledObject",
        vec![
            (conditions(99, &["Ready=True", "Fallback=True"]), Broken),
            (conditions(99, &["Ready=True", "Fallback=False NoFallbackFound"]), Ok),
        ],
    );
    expect(
        "postgresql.cnpg.io/v1 Cluster",
        vec![
            (conditions(999, &["Ready=True", "LastBackupSucceeded=False"]), Broken),
            (conditions(999, &["Ready=True", "LastBackupSucceeded=False BackupStarted"]), Ok),
        ],
    );
    expect(
        "rabbitmq.com/v1beta1 RabbitmqCluster",
        vec![
            (
                conditions(
                    999,
                    &[
                        "AllReplicasReady=True",
                        "ClusterAvailable=True",
                        "NoWarnings=False MemoryRequestAndLimitDifferent",
                    ],
                ),
                Ok,
            ),
            (conditions(999, &["AllReplicasReady=False", "ClusterAvailable=True"]), Broken),
        ],
    );
    let mut analysing = conditions(9999, &["Promoted=Unknown Progressing"]);
    analysing["phase"] = "Progressing".into();
    expect(
        "flagger.app/v1beta1 Canary",
        vec![(analysing, Waiting), (json!({"phase": "Failed"}), Broken), (json!({"phase": "Succeeded"}), Ok)],
    );
}

#[test]
fn a_rollout_waits_for_what_helm_waits_for() {
    let awaits = |group, name| is_awaited(Kind::new(group, name));
    assert!(awaits("batch", "Job") && awaits("", "Service") && awaits("example.com", "CronJob"));
    assert!(!awaits("batch", "CronJob") && !awaits("", "ConfigMap") && !awaits("extensions", "Ingress"));
}
