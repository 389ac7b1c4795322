//! Times are minutes ago. A commit is named by the digit that its hash repeats.

use serde_json::{Value, json};

use crate::diagnose::examination::DesiredFacts;
use crate::diagnose::testing::*;
use crate::diagnose::{Root, checks};
use crate::flux::Input;
use crate::flux::testing::LastWrites;
use crate::k8s::ObjectId;

fn revision(commit: u8) -> String {
    format!("main@sha1:{}", commit.to_string().repeat(40))
}

/// An entry of `status.history`, which has the commit of its last pass.
fn build(digest: &str, first: i64, last: i64, commit: u8) -> Value {
    json!({
        "digest": digest, "firstReconciled": minutes_ago(first), "lastReconciled": minutes_ago(last),
        "lastReconciledDuration": "200ms", "lastReconciledStatus": "ReconciliationSucceeded",
        "metadata": {"revision": revision(commit)},
    })
}

/// An event of Kustomization `apps`, which has the commit of its first time.
fn wrote(object: &str, first: i64, last: i64, count: i64, commit: u8) -> Value {
    let annotations = json!({"kustomize.toolkit.fluxcd.io/revision": revision(commit)});
    json!({
        "metadata": {"namespace": "shop", "name": format!("apps.{first}"), "annotations": annotations},
        "involvedObject": {"kind": "Kustomization", "name": "apps"},
        "type": "Normal", "reason": "Progressing", "message": format!("{object} configured"),
        "count": count, "firstTimestamp": minutes_ago(first), "lastTimestamp": minutes_ago(last),
    })
}

fn write(manager: &str, minutes: i64, fields: Value) -> Value {
    json!({"manager": manager, "operation": "Apply", "time": minutes_ago(minutes), "fieldsV1": fields})
}

fn spec_write(manager: &str, minutes: i64) -> Value {
    write(manager, minutes, json!({"f:spec": {"f:values": {}}}))
}

fn applied(minutes: i64) -> Hr {
    let writes = vec![spec_write("kustomize-controller", minutes)];
    Hr::new("web").with("metadata.labels", applied_by("apps")).with("metadata.managedFields", writes)
}

/// Flux installed the release yesterday, and upgraded it with new values at each of these times.
fn upgraded(times: &[i64], hr: Hr, history: Vec<Value>) -> Scene {
    let upgrade = |(number, minutes): (u32, &i64)| {
        let image = format!("app:{number}");
        Rev::new(number).with("config.image", image.as_str()).image(&image).made_by("web").minutes_ago(*minutes)
    };
    let revisions = [Rev::new(1).made_by("web")].into_iter().chain((2..).zip(times).map(upgrade));
    let earlier = (!history.is_empty()).then(|| build("first", 3000, 2000, 1));
    with_history(
        Scene::new(revisions).hr(hr.at_revision(times.len() as u32 + 1)),
        [history, Vec::from_iter(earlier)].concat(),
    )
}

fn with_history(scene: Scene, history: Vec<Value>) -> Scene {
    let mut apps = kustomization("apps", "True", "ReconciliationSucceeded");
    apps["status"]["history"] = history.into();
    scene.kustomization(apps)
}

/// The revisions that have a commit, as `revision=commit`.
fn commits(scene: &Scene) -> String {
    let name = |(number, commit): (&u32, &crate::flux::Commit)| format!("{number}={}", &commit.short()[..1]);
    scene.with_facts(|facts| Vec::from_iter(facts.commits().iter().map(name)).join(" "))
}

const WEB: &str = "HelmRelease/shop/web";

#[test]
fn the_pass_that_wrote_the_helm_release_gives_the_commit() {
    assert_eq!(commits(&upgraded(&[10], applied(10), vec![build("b", 10, 10, 2)])), "2=2");
}

#[test]
fn a_later_commit_that_took_over_the_history_entry_is_not_blamed() {
    let scene = upgraded(&[10], applied(10), vec![build("b", 10, 3, 3)]);
    assert_eq!(commits(&scene), "");
    assert_eq!(commits(&scene.git_event(&wrote(WEB, 10, 10, 1, 2))), "2=2");
}

#[test]
fn a_merged_event_names_only_its_first_commit() {
    let merged = wrote(WEB, 30, 10, 2, 2);
    let history = vec![build("c", 10, 10, 3), build("b", 30, 20, 2)];
    assert_eq!(commits(&upgraded(&[30, 10], applied(10), history).git_event(&merged)), "2=2 3=3");
    assert_eq!(commits(&upgraded(&[30, 10], applied(10), vec![]).git_event(&merged)), "2=2");
}

#[test]
fn of_several_passes_in_one_second_the_one_that_began_the_build_is_blamed() {
    let finished = |order: u8, minutes: i64, commit: u8| {
        let mut event = wrote("", minutes, minutes, 1, commit);
        event["metadata"]["name"] = format!("apps.4{order}").into();
        event["message"] = "Reconciliation finished in 200ms, next run in 10m0s".into();
        event
    };
    // Commits 3 and 5 change nothing.
    let history = vec![build("c", 10, 10, 5), build("b", 30, 10, 3)];
    let mut scene = upgraded(&[30, 10], applied(10), history).git_event(&wrote(WEB, 30, 10, 2, 2));
    for (order, minutes, commit) in [(1, 30, 2), (2, 10, 3), (3, 10, 4), (4, 10, 5)] {
        scene = scene.git_event(&finished(order, minutes, commit));
    }
    assert_eq!(commits(&scene), "2=2 3=4");
}

#[test]
fn a_revert_is_a_commit_of_its_own_although_it_builds_what_was_built_before() {
    let history = vec![build("a", 1440, 10, 3), build("b", 30, 20, 2)];
    assert_eq!(commits(&upgraded(&[30, 10], applied(10), history).git_event(&wrote(WEB, 30, 10, 2, 2))), "2=2 3=3");
}

#[test]
fn a_pass_that_only_undid_an_edit_blames_no_commit() {
    let scene = upgraded(&[10], applied(10), vec![build("a", 1440, 10, 3)]);
    assert_eq!(commits(&scene.git_event(&wrote(WEB, 10, 10, 1, 3))), "");
}

#[test]
fn the_first_pass_of_a_kustomization_has_a_commit_only_if_that_added_the_kustomization() {
    let installed = || {
        let scene = Scene::new([Rev::new(1).made_by("web").minutes_ago(10)]).hr(applied(10).at_revision(1));
        with_history(scene, vec![build("a", 10, 10, 2)])
    };
    let added_by_parent = |history: Vec<Value>| {
        let mut parent = kustomization("parent", "True", "ReconciliationSucceeded");
        parent["status"]["history"] = history.into();
        let mut event = wrote("Kustomization/shop/apps", 10, 10, 1, 2);
        event["involvedObject"]["name"] = "parent".into();
        installed().kustomization(parent).git_event(&event)
    };
    assert_eq!(commits(&installed()), "");
    assert_eq!(commits(&added_by_parent(vec![build("q", 10, 10, 2), build("p", 99, 20, 1)])), "1=2");
    assert_eq!(commits(&added_by_parent(vec![build("q", 10, 10, 2)])), "", "the whole cluster is new");
}

#[test]
fn an_edit_by_hand_after_the_commit_has_no_commit() {
    let writes = vec![spec_write("kustomize-controller", 11), spec_write("kubectl-edit", 10)];
    let hr = applied(11).with("metadata.managedFields", writes);
    assert_eq!(commits(&upgraded(&[10], hr, vec![build("b", 11, 11, 2)])), "");
}

#[test]
fn a_commit_can_change_only_an_object_in_values_from() {
    let values = |manager: &str| {
        let writes = [write(manager, 15, json!({"f:data": {"f:values.yaml": {}}}))];
        let object = json!({"metadata": {"labels": applied_by("apps"), "managedFields": writes}});
        let id = ObjectId {
            group: String::new(),
            kind: "ConfigMap".into(),
            namespace: "shop".into(),
            name: "values".into(),
        };
        let inputs = vec![Input { id, writes: LastWrites::of_entry(&object, "values.yaml") }];
        let hr = applied(1441).with("spec.valuesFrom", json!([{"kind": "ConfigMap", "name": "values"}]));
        let scene = upgraded(&[10], hr, vec![build("b", 15, 15, 2)]);
        scene.seeing(|seen| seen.desired = Some(DesiredFacts { inputs, ..DesiredFacts::default() }))
    };
    assert_eq!(commits(&values("kustomize-controller")), "2=2");
    assert_eq!(commits(&values("external-secrets")), "");
}

#[test]
fn a_commit_can_change_only_a_chart_in_git() {
    let new_chart = |kind: &str, fetched: i64| {
        let source = json!({"kind": kind, "name": "git"});
        let chart = json!({
            "kind": "HelmChart", "metadata": {"namespace": "shop", "name": "shop-web"}, "spec": {"sourceRef": source},
            "status": {"artifact": {"revision": "1.1.0", "lastUpdateTime": minutes_ago(10)}},
        });
        let mut repository = git_repository(&revision(2), fetched);
        repository["kind"] = kind.into();
        let hr = applied(1441).with("spec.chart.spec", json!({"chart": "app", "sourceRef": source})).at_revision(2);
        let upgrade = Rev::new(2).with("chart.metadata.version", "1.1.0").made_by("web").minutes_ago(10);
        Scene::new([Rev::new(1).made_by("web"), upgrade]).hr(hr).source(chart).source(repository)
    };
    assert_eq!(commits(&new_chart("GitRepository", 10)), "2=2");
    assert_eq!(commits(&new_chart("GitRepository", 3)), "", "that commit came after the upgrade");
    assert_eq!(commits(&new_chart("HelmRepository", 10)), "", "a range brought the chart");
}

#[test]
fn a_commit_is_a_root_only_of_trouble_in_pods_that_its_deploy_made() {
    let roots = |pod_seconds: i64| {
        let scene = upgraded(&[3], applied(3), vec![build("b", 3, 3, 2)]).workload(serving(0, 2));
        let scene = scene.pods([waiting_pod("CrashLoopBackOff", 7, pod_seconds)]);
        Vec::from_iter(scene.find(checks::service_down::CODE).unwrap().roots.iter().map(Root::to_string))
    };
    assert_eq!(roots(170), ["commit 2222222"]);
    assert_eq!(roots(3600), [""; 0]);
}
