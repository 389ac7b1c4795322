//! A rollback's plan and checks, and each place where it means to differ from Helm.

use super::*;

fn values() -> Value {
    json!({})
}

#[test]
#[ignore = "needs a control plane"]
fn the_plan_lists_what_changes_and_writes_nothing() {
    let ns = Namespace::new("plan");
    ns.deploy(Helm::V3, "web", &Chart::app().object(config_map("old", json!({}))), tagged("good"));
    ns.deploy(Helm::V3, "web", &Chart::app().object(config_map("new", json!({}))), tagged("bad"));
    let plan = plan(&ns, "rollback web 1");
    assert_eq!(plan.objects("create"), ["ConfigMap/old"]);
    assert_eq!(plan.objects("update"), ["Deployment/web"]);
    assert_eq!(plan.objects("delete"), ["ConfigMap/new"]);
    plan.explains("update", "Deployment/web", "restart");
    assert!(plan.steps().iter().all(|step| step["status"] == "planned"));
    assert_eq!(ns.hrtop.changes(), [""; 0]);
    assert!(!ns.hrtop.state_dir().join("backups").exists());
}

#[test]
#[ignore = "needs a control plane"]
fn the_default_target_is_the_last_revision_that_worked() {
    let ns = Namespace::new("target");
    good_then_bad(&ns, Helm::V3, &Chart::app());
    ns.deploy(Helm::V3, "web", &Chart::app(), tagged("worse"));
    ns.restate("web", 1, "deployed", 9);
    ns.restate("web", 2, "failed", 6);
    ns.restate("web", 3, "failed", 3);
    ns.run("rollback web --dry-run").ok().says("revision 1");

    // A failed `helm rollback` marks the failed revision before it as superseded.
    ns.rewrite("web", 2, |body| {
        body["info"]["status"] = json!("superseded");
        body["info"]["description"] = json!("Upgrade \"web\" failed: context deadline exceeded");
    });
    ns.run("rollback web --dry-run").ok().says("revision 1");
}

#[test]
#[ignore = "needs a control plane"]
fn nothing_is_guessed_without_a_terminal() {
    let ns = Namespace::new("guess");
    good_then_bad(&ns, Helm::V3, &Chart::app());
    refuses(&ns, "rollback web", "revision");
    refuses(&ns, "rollback web 7", "7");
    ns.run("rollback web 1").exits(2).says("--yes");
    ns.hrtop.run("rollback web 1 --yes").exits(2).says("-n");
    assert_eq!(ns.hrtop.changes(), [""; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_string_data_key_that_the_target_lacks_is_removed() {
    for helm in [Helm::V3, Helm::V4] {
        let ns = Namespace::new("string-data");
        for data in [json!({"user": "a"}), json!({"user": "b", "token": "leaked"})] {
            let secret = object("v1", "Secret", "web", json!({"stringData": data}));
            ns.deploy(helm, "web", &chart_of([secret]), values());
        }
        act(&ns, "rollback web 1");
        assert_eq!(ns.get("Secret", "web")["data"], json!({"user": "YQ=="}));

        let next = object("v1", "Secret", "web", json!({"stringData": {"user": "c"}}));
        ns.deploy(helm, "web", &chart_of([next]), values());
        assert_eq!(ns.get("Secret", "web")["data"], json!({"user": "Yw=="}));
    }
}

#[test]
#[ignore = "needs a control plane"]
fn after_a_failed_upgrade_what_the_last_good_revision_added_is_removed_too() {
    for helm in [Helm::V3, Helm::V4] {
        let ns = Namespace::new("failed-latest");
        let second = [config_map("web", json!({"a": "2", "b": "2"})), config_map("second", json!({}))];
        ns.deploy(helm, "web", &chart_of([config_map("web", json!({"a": "1"}))]), values());
        ns.deploy(helm, "web", &chart_of(second), values());
        // The server rejects the key, so nothing of revision 3 reaches the cluster.
        let third = chart_of([config_map("web", json!({"not a key": "3"}))]);
        ns.try_deploy(helm, "web", &third, values(), "").exits(1);

        act(&ns, "rollback web 1");
        assert_eq!(ns.get("ConfigMap", "web")["data"], json!({"a": "1"}));
        assert!(!ns.has("ConfigMap", "second"));
        assert_eq!(ns.statuses("web"), ["superseded", "superseded", "failed", "deployed"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn history_is_never_pruned() {
    let ns = Namespace::new("history");
    good_then_bad(&ns, Helm::V3, &Chart::app());
    for target in [1, 2].repeat(5) {
        act(&ns, &format!("rollback web {target}"));
    }
    assert_eq!(ns.records("web").len(), 12);
}

#[test]
#[ignore = "needs a control plane"]
fn replicas_that_an_autoscaler_owns_are_left_alone() {
    for helm in [Helm::V3, Helm::V4] {
        let ns = Namespace::new("autoscaled");
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let spec = json!({"spec": {"scaleTargetRef": target, "maxReplicas": 20}});
        let scaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec);
        good_then_bad(&ns, helm, &Chart::app().object(scaler));
        ns.edit("Deployment", "web", json!({"spec": {"replicas": 11}}));

        ns.run("rollback web 1 --yes").ok().says("autoscaler");
        assert_eq!(ns.get("Deployment", "web")["spec"]["replicas"], 11);
        assert_eq!(live_tag(&ns), "good");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn data_and_other_releases_objects_outlive_a_rollback() {
    let ns = Namespace::new("prune");
    let adopted = config_map("adopted", json!({}));
    ns.deploy(Helm::V3, "web", &Chart::app(), values());
    ns.deploy(Helm::V3, "web", &Chart::app().object(claim("data")).object(adopted.clone()), values());
    ns.try_deploy(Helm::V3, "other", &chart_of([adopted]), values(), "--take-ownership").ok();

    let forced = plan(&ns, "rollback web 1 --delete-data");
    assert_eq!(forced.objects("delete"), ["PersistentVolumeClaim/data"]);
    let report = act(&ns, "rollback web 1");
    report.explains("keep", "PersistentVolumeClaim/data", "data");
    report.explains("keep", "ConfigMap/adopted", "other");
    assert!(ns.has("PersistentVolumeClaim", "data") && ns.has("ConfigMap", "adopted"));
}

#[test]
#[ignore = "needs a control plane"]
fn an_immutable_field_stops_it_before_any_write() {
    for helm in [Helm::V3, Helm::V4] {
        let ns = Namespace::new("immutable");
        let mut deployment = workload("Deployment", "web", one_container());
        let chart =
            |deployment: &Value, setting| chart_of([config_map("web", json!({"a": setting})), deployment.clone()]);
        ns.deploy(helm, "web", &chart(&deployment, "1"), values());
        ns.delete("Deployment", "web");
        deployment["spec"]["selector"]["matchLabels"]["tier"] = json!("front");
        deployment["spec"]["template"]["metadata"]["labels"]["tier"] = json!("front");
        ns.deploy(helm, "web", &chart(&deployment, "2"), values());
        refuses(&ns, "rollback web 1", "immutable");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_removed_api_stops_it_only_when_the_target_needs_it() {
    let ns = Namespace::new("removed-api");
    let spec = json!({"spec": {"minAvailable": 1}});
    let budget = object("policy/v1", "PodDisruptionBudget", "web", spec);
    ns.deploy(Helm::V3, "web", &Chart::app(), values());
    for _ in 0..2 {
        ns.deploy(Helm::V3, "web", &Chart::app().object(budget.clone()), values());
    }
    for revision in [2, 3] {
        ns.rewrite("web", revision, |body| {
            body["manifest"] = json!(text(&body["manifest"]).replace("policy/v1", "policy/v1beta1"));
        });
    }
    refuses(&ns, "rollback web 2", "policy/v1beta1");
    act(&ns, "rollback web 1");
    assert!(!ns.has("PodDisruptionBudget", "web"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_missing_right_stops_it_before_any_write() {
    let ns = Namespace::new("rights");
    ns.deploy(Helm::V3, "web", &Chart::app(), tagged("good"));
    ns.deploy(Helm::V3, "web", &Chart::app().object(config_map("new", json!({}))), tagged("bad"));
    let user = Hrtop::restricted(&ns.plane);
    let allow = |namespace: &str, resource: &str, verbs: Value| {
        user.grant(namespace, json!([{"apiGroups": ["*"], "resources": [resource], "verbs": verbs}]));
    };
    allow("", "*", json!(["get", "list", "watch"]));
    allow(&ns.name, "secrets", json!(["create", "update"]));
    refuses_for(&user, &ns, "rollback web 1", "deployment");
    allow(&ns.name, "deployments", json!(["patch"]));
    refuses_for(&user, &ns, "rollback web 1", "configmap");
    allow(&ns.name, "configmaps", json!(["delete"]));
    start(&user, &ns, "rollback web 1").wait().ok();
    assert_eq!(live_tag(&ns), "good");
}

#[test]
#[ignore = "needs a control plane"]
fn rights_in_one_namespace_are_enough() {
    let ns = Namespace::new("tenant");
    good_then_bad(&ns, Helm::V4, &flux_app(&ns));
    ns.helmrelease(Engine::Old, "web", json!({}));
    let user = Hrtop::restricted(&ns.plane);
    user.grant(&ns.name, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    start(&user, &ns, "rollback web 1").wait().ok();
    assert_eq!(live_tag(&ns), "good");
    assert_eq!(ns.get("HelmRelease", "web")["spec"]["suspend"], true);
}

#[test]
#[ignore = "needs a control plane"]
fn objects_go_to_the_target_namespace_and_records_to_the_storage_one() {
    let (storage, target) = (Namespace::new("storage"), Namespace::new("target"));
    target.deploy(Helm::V4, "web", &Chart::app().object(config_map("old", json!({}))), tagged("good"));
    target.deploy(Helm::V4, "web", &Chart::app(), tagged("bad"));
    target.move_records("web", &storage);

    act(&storage, "rollback web 1");
    assert_eq!(live_tag(&target), "good");
    let annotations = &target.get("ConfigMap", "old")["metadata"]["annotations"];
    assert_eq!(annotations["meta.helm.sh/release-namespace"], *target.name);
    assert_eq!(storage.record("web", 3).body["namespace"], *target.name);
    assert!(target.records("web").is_empty() && !storage.has("Deployment", "web"));
}

#[test]
#[ignore = "needs a control plane"]
fn an_unreadable_record_is_no_target_but_its_number_is_taken() {
    let ns = Namespace::new("unreadable");
    good_then_bad(&ns, Helm::V3, &Chart::app());
    ns.deploy(Helm::V3, "web", &Chart::app(), tagged("worse"));
    ns.corrupt("web", 3);
    refuses(&ns, "rollback web 3", "read");
    act(&ns, "rollback web 1").warns("read");
    assert_eq!(live_tag(&ns), "good");
    assert_eq!(ns.record("web", 4).status(), "deployed");
}

#[test]
#[ignore = "needs a control plane"]
fn fields_that_a_newer_helm_stored_survive() {
    let ns = Namespace::new("unknown-fields");
    good_then_bad(&ns, Helm::V4, &Chart::app());
    ns.rewrite("web", 2, |body| body["info"]["future"] = json!(1));
    act(&ns, "rollback web 1");
    assert_eq!(ns.record("web", 2).body["info"]["future"], 1);
}

#[test]
#[ignore = "needs a control plane"]
fn an_upgrade_that_may_be_running_is_not_overtaken() {
    let ns = Namespace::new("running");
    good_then_bad(&ns, Helm::V3, &Chart::app());
    ns.restate("web", 2, "pending-upgrade", 0);
    refuses(&ns, "rollback web 1 --timeout 1s", "pending-upgrade");
}

#[test]
#[ignore = "needs a control plane"]
fn a_port_number_used_for_two_protocols_keeps_both() {
    let ns = Namespace::new("ports");
    let (tcp, udp) = (json!({"name": "tcp", "port": 53}), json!({"name": "udp", "port": 53, "protocol": "UDP"}));
    for ports in [json!([tcp, udp]), json!([{"name": "http", "port": 80}])] {
        let service = object("v1", "Service", "dns", json!({"spec": {"clusterIP": "", "ports": ports}}));
        ns.deploy(Helm::V3, "web", &chart_of([service]), values());
    }
    let address = ns.get("Service", "dns")["spec"]["clusterIP"].clone();
    act(&ns, "rollback web 1");
    let spec = &ns.get("Service", "dns")["spec"];
    let protocols: Vec<_> = items(&spec["ports"]).iter().map(|port| text(&port["protocol"])).collect();
    assert_eq!((protocols, &spec["clusterIP"]), (vec!["TCP", "UDP"], &address));
}

#[test]
#[ignore = "needs a control plane"]
fn wait_follows_the_rollout() {
    let ns = Namespace::new("wait");
    good_then_bad(&ns, Helm::V3, &Chart::app());
    ns.workloads_ready();
    ns.run("rollback web 1 --yes --wait --timeout 1s").exits(2).says("Deployment/web");
    assert_eq!(ns.statuses("web"), ["superseded", "deployed", "failed"]);

    let rollback = start(&ns.hrtop, &ns, "rollback web 2 --wait");
    wait_until("the Deployment to change", || live_tag(&ns) == "bad");
    ns.workloads_ready();
    assert!(!Report::of(rollback.wait().ok()).objects("wait").is_empty());
    assert_eq!(ns.record("web", 4).status(), "deployed");
}

#[test]
#[ignore = "needs a control plane"]
fn no_secret_reaches_the_output_or_the_journal() {
    let ns = Namespace::new("masked");
    for password in ["first-canary-4471", "second-canary-9052"] {
        let values = json!({"password": password, "env": {"API_TOKEN": password}});
        ns.deploy(Helm::V4, "web", &Chart::app(), values);
    }
    let shown = ns.run("rollback web 1 --dry-run").ok().text() + &ns.run("rollback web 1 --yes -o json").ok().text();
    let journal = std::fs::read_to_string(ns.hrtop.state_dir().join("journal.jsonl")).unwrap();
    for leak in ["canary", "Zmlyc3QtY2FuYXJ5", "c2Vjb25kLWNhbmFy"] {
        assert!(!shown.contains(leak) && !journal.contains(leak), "{shown}{journal}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_revision_that_was_rolled_back_from_is_not_the_default() {
    let ns = Namespace::new("target");
    ns.deploy(Helm::V3, "web", &Chart::app(), tagged("older"));
    good_then_bad(&ns, Helm::V3, &Chart::app());
    act(&ns, "rollback web 2");
    ns.run("rollback web --dry-run").ok().says("to revision 1");
}

#[test]
#[ignore = "needs a control plane"]
fn a_server_side_rollback_removes_its_own_fields_and_not_their_neighbours() {
    let ns = Namespace::new("neighbours");
    ns.deploy(Helm::V4, "web", &Chart::app(), values());
    ns.deploy(Helm::V4, "web", &Chart::app(), json!({"env": {"DEBUG": "1"}}));
    let env = json!([{"name": "DEBUG", "value": "1"}, {"name": "TRACING", "value": "on"}]);
    let spec = json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "env": env}]}}}});
    ns.apply("injector", object("apps/v1", "Deployment", "web", spec));
    act(&ns, "rollback web 1").explains("update", "Deployment/web", "DEBUG");
    assert_eq!(ns.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["env"], json!([env[1]]));
}
