//! What an outage makes hrtop ask of the server.

use super::saved::{body, record};
use super::*;

/// A release of one Deployment, whose only pod is in a crash loop.
fn crashing(ns: &Namespace, name: &str) {
    let labels = json!({"app": name});
    let pod = json!({"containers": [{"name": "app", "image": "example.com/app:1"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let mut deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/managed-by": "Helm", "tier": "web"}},
        "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": template},
    });
    let mut revision = body(&ns.name, name, 1);
    revision["manifest"] = json!(deployment.to_string());
    ns.plane.create(&record(&revision));
    deployment["metadata"]["annotations"] =
        json!({"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": ns.name});
    ns.apply("helm", deployment);
    let mut unavailable = condition("Available", "False", "MinimumReplicasUnavailable", "");
    unavailable["lastTransitionTime"] = json!(minutes_ago(10));
    let status = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "conditions": [unavailable]});
    ns.set_status("Deployment", name, status);

    let set = format!("{name}-5d8f");
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set, "uid": "0", "controller": true});
    let labels = json!({"app": name, "pod-template-hash": "5d8f"});
    let metadata = json!({"name": format!("{set}-abcde"), "labels": labels, "ownerReferences": [owner]});
    ns.apply("controller", json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}));
    exit_with(ns, name, "Error");
}

fn exit_with(ns: &Namespace, name: &str, reason: &str) {
    let container = json!({
        "name": "app", "image": "example.com/app:1", "imageID": "", "ready": false, "restartCount": 5,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1, "reason": reason}},
    });
    let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": minutes_ago(10)});
    let status = json!({"phase": "Running", "containerStatuses": [container], "conditions": [unready]});
    ns.set_status("Pod", &format!("{name}-5d8f-abcde"), status);
}

fn is_for(call: &Call, plural: &str) -> bool {
    call.path().ends_with(&format!("/{plural}"))
}

fn lists_of(proxy: &Proxy, plural: &str) -> usize {
    proxy.calls().iter().filter(|call| is_for(call, plural) && !call.is_watch()).count()
}

fn many_crashing(prefix: &str) -> (Namespace, Proxy) {
    let ns = Namespace::new(prefix);
    (0..12).for_each(|number| crashing(&ns, &format!("app-{number}")));
    let proxy = Proxy::new(&ns.plane);
    (ns, proxy)
}

#[test]
#[ignore = "needs a control plane"]
fn releases_in_trouble_share_their_pods_and_events_and_learn_of_changes_by_a_watch() {
    let (ns, proxy) = many_crashing("shared");
    let user = ns.hrtop.through(&proxy);
    let terminal = dashboard(&user, &format!("-n {}", ns.name));
    terminal.wait_until("every cause", |screen| screen.matches("crash").count() >= 12);
    assert!(lists_of(&proxy, "pods") <= 2 && lists_of(&proxy, "events") <= 4, "{:#?}", proxy.calls());
    proxy.reset();
    exit_with(&ns, "app-7", "OOMKilled");
    terminal.wait_for("memory");
    assert_eq!((lists_of(&proxy, "pods"), lists_of(&proxy, "events")), (0, 0));
    assert!(!proxy.calls().iter().any(|call| call.path() == ns.path("Deployment", "app-7")));
}

#[test]
#[ignore = "needs a control plane"]
fn pods_that_may_not_be_watched_are_polled_with_one_list() {
    let (ns, proxy) = many_crashing("polled");
    proxy.fail_all(Fault::Status(403), |call| is_for(call, "pods") && call.is_watch());
    let user = ns.hrtop.through(&proxy);
    let terminal = dashboard(&user, &format!("-n {}", ns.name));
    terminal.wait_until("every cause", |screen| screen.matches("crash").count() >= 12);
    (0..12).for_each(|number| exit_with(&ns, &format!("app-{number}"), "OOMKilled"));
    terminal.wait_until("every new cause", |screen| screen.matches("memory").count() >= 12);
    assert!(lists_of(&proxy, "pods") <= 6, "{:#?}", proxy.calls());
}

#[test]
#[ignore = "needs a control plane"]
fn a_command_reads_the_pods_events_and_live_objects_of_a_namespace_together() {
    let (ns, proxy) = many_crashing("together");
    ns.edit("Deployment", "app-3", json!({"metadata": {"labels": null}}));
    let doctor = ns.hrtop.through(&proxy).run(&format!("doctor --live -n {} -o json", ns.name)).exits(1).json();
    let count = |code: &str| items(&doctor["findings"]).iter().filter(|finding| finding["code"] == code).count();
    assert_eq!((count("service-down"), count("drift")), (12, 1), "{doctor:#}");
    assert!(lists_of(&proxy, "pods") <= 2 && lists_of(&proxy, "events") <= 4, "{:#?}", proxy.calls());
    // Without Helm's label it is in no list.
    let is_read_whole = |call: &Call| call.path().contains("/deployments/") && !call.header("accept").contains("as=");
    let alone = Vec::from_iter(proxy.calls().into_iter().filter(is_read_whole).map(|call| call.path().to_owned()));
    assert_eq!(alone, [ns.path("Deployment", "app-3")]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_cause_is_kept_and_marked_as_old_while_its_pods_or_workloads_cannot_be_read() {
    let ns = Namespace::new("old-cause");
    crashing(&ns, "web");
    exit_with(&ns, "web", "OOMKilled");
    let proxy = Proxy::new(&ns.plane);
    let user = ns.hrtop.through(&proxy);
    let terminal = dashboard(&user, &format!("-n {}", ns.name));
    terminal.wait_for("memory");
    let is_marked = |line: &str| line.contains("as of") && line.contains("memory") && line.contains("Down");
    proxy.fail_all(Fault::Status(503), |call| is_for(call, "pods"));
    proxy.disconnect();
    terminal.wait_until("the old cause", |screen| screen.lines().any(is_marked));
    proxy.reset();
    terminal.wait_for_absence("as of");

    // Access that has been granted for an incident can end before it does.
    proxy.fail_all(Fault::Status(403), |call| is_for(call, "deployments"));
    proxy.disconnect();
    wait_for_header(&terminal, &["1 down", "blind spot"]);
    terminal.wait_until("the old cause", |screen| screen.lines().any(is_marked));
    exit_with(&ns, "web", "Error");
    proxy.reset();
    terminal.wait_for_absence("as of").wait_for_absence("memory").wait_for("crash");
}

#[test]
#[ignore = "needs a control plane"]
fn a_cause_is_not_old_for_someone_who_never_could_read_more() {
    let ns = Namespace::new("never-read");
    crashing(&ns, "web");
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_all(Fault::Status(403), |call| is_for(call, "pods") || is_for(call, "events"));
    let user = ns.hrtop.through(&proxy);
    let terminal = dashboard(&user, &format!("-n {}", ns.name));
    wait_for_header(&terminal, &["1 down"]);
    terminal.press("B").wait_for("the pods of");
    assert!(!terminal.raw().contains("as of"), "{}", terminal.text());
}

#[test]
#[ignore = "needs a control plane"]
fn values_are_read_again_only_when_their_config_map_changes() {
    let ns = Namespace::new("values");
    let set = |replicas: u32| {
        let data = json!({"values.yaml": format!("replicas: {replicas}")});
        ns.apply(
            "tests",
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "common"}, "data": data}),
        );
    };
    set(1);
    // This one is selected, and the page of the selected row makes reads of its own.
    crashing(&ns, "down");
    let names = ["one", "two", "three"];
    names.iter().for_each(|name| ns.deploy(Helm::V3, name, &Chart::empty(), json!({"replicas": 1})));
    let spec = json!({"values": null, "valuesFrom": [{"kind": "ConfigMap", "name": "common"}]});
    names.iter().for_each(|name| _ = ns.helmrelease(Engine::New, name, spec.clone()));
    let proxy = Proxy::new(&ns.plane);
    let reads = || proxy.calls().iter().filter(|call| call.path().ends_with("/configmaps/common")).count();
    let user = ns.hrtop.through(&proxy);
    let terminal = dashboard(&user, &format!("-n {}", ns.name));
    // A message is shown only after its release has been examined again.
    let fail_all = |message: &str| {
        let conditions = [condition("Ready", "False", "UpgradeFailed", message)];
        names.iter().for_each(|name| _ = ns.set_status("HelmRelease", name, json!({"conditions": conditions})));
        terminal.wait_until(message, |screen| screen.matches(message).count() >= names.len());
    };
    wait_until("the watch", || {
        proxy.calls().iter().any(|call| call.is_watch() && call.uri.contains("configmaps?labelSelector=owner%21"))
    });
    terminal.wait_for("crash").press("g");
    fail_all("first try");
    proxy.reset();
    fail_all("second try");
    assert_eq!(reads(), 0);
    set(2);
    wait_until("a read", || reads() > 0);
    fail_all("third try");
    assert_eq!(reads(), 1);
}
