//! The way back: backups, restore and the journal.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

const APP_KINDS: [&str; 4] = ["ConfigMap", "Secret", "Service", "Deployment"];

fn orphan() -> Namespace {
    let ns = Namespace::new("backup");
    good_then_bad(&ns, Helm::V4, &flux_app(&ns).retired(&ns));
    ns
}

fn clean_up(ns: &Namespace) -> String {
    text(&act(ns, "cleanup web").0["backup"]).to_owned()
}

fn contents(ns: &Namespace) -> Vec<Value> {
    let objects = APP_KINDS.iter().flat_map(|kind| ns.list(kind));
    objects
        .map(|o| {
            json!([o["metadata"]["name"], o["metadata"]["labels"], o["metadata"]["annotations"], o["data"], o["spec"]])
        })
        .collect()
}

#[test]
#[ignore = "needs a control plane"]
fn a_backup_is_private_and_kubectl_can_put_it_back() {
    let ns = orphan();
    let before = contents(&ns);
    let backup = clean_up(&ns);
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(backup.as_ref()), 0o600);
    assert_eq!(mode(&ns.hrtop.state_dir().join("backups")), 0o700);
    ns.kubectl(&["create", "-f", &backup]).ok();
    assert_eq!(contents(&ns), before);
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_backs_up_what_it_overwrites() {
    let ns = orphan();
    let report = act(&ns, "rollback web 1");
    let backup = fs::read_to_string(text(&report.0["backup"])).unwrap();
    assert!(backup.contains("example.com/app:bad") && backup.contains("sh.helm.release.v1.web.v2"));
    act(&ns, &format!("restore {}", text(&report.0["backup"]))).warns("stays changed");
    assert_eq!(live_tag(&ns), "good");
}

#[test]
#[ignore = "needs a control plane"]
fn without_a_backup_nothing_happens() {
    let ns = orphan();
    fs::create_dir_all(ns.hrtop.state_dir()).unwrap();
    fs::write(ns.hrtop.state_dir().join("backups"), "a file in the folder's way").unwrap();
    refuses_for(&ns.hrtop, &ns, "cleanup web", "backup");
    ns.helmrelease(Engine::Old, "web", json!({}));
    refuses_for(&ns.hrtop, &ns, "rollback web 1", "backup");
}

#[test]
#[ignore = "needs a control plane"]
fn restore_undoes_a_cleanup_and_helm_carries_on() {
    let ns = orphan();
    let before = contents(&ns);
    let backup = clean_up(&ns);
    act(&ns, &format!("restore {backup}"));
    assert_eq!(contents(&ns), before);
    ns.deploy(Helm::V4, "web", &flux_app(&ns), tagged("next"));
    assert_eq!(ns.statuses("web"), ["superseded", "superseded", "deployed"]);
}

#[test]
#[ignore = "needs a control plane"]
fn restore_overwrites_nothing_and_can_be_run_twice() {
    let ns = orphan();
    let backup = clean_up(&ns);
    let newer = ns.apply("someone", config_map("web", json!({"made": "since"})));
    for _ in 0..2 {
        act(&ns, &format!("restore {backup}")).step("keep", "ConfigMap/web");
    }
    assert_eq!(ns.get("ConfigMap", "web"), newer);
    assert_eq!(live_tag(&ns), "bad");
}

#[test]
#[ignore = "needs a control plane"]
fn restore_does_not_mix_old_records_into_a_release_installed_since() {
    let ns = orphan();
    let backup = clean_up(&ns);
    ns.deploy(Helm::V4, "web", &Chart::app(), tagged("fresh"));
    refuses(&ns, &format!("restore {backup}"), "installed");
}

#[test]
#[ignore = "needs a control plane"]
fn restore_copes_with_what_the_server_allocated() {
    let ns = Namespace::new("allocated");
    let mut pod = one_container();
    pod["restartPolicy"] = json!("Never");
    let job = object("batch/v1", "Job", "seed", json!({"spec": {"template": {"spec": pod}}}));
    ns.deploy(Helm::V3, "web", &flux_app(&ns).retired(&ns).object(job), json!({}));
    let address = ns.get("Service", "web")["spec"]["clusterIP"].clone();
    let backup = clean_up(&ns);
    let spec = json!({"spec": {"clusterIP": address, "ports": [{"port": 80}]}});
    ns.apply("someone", object("v1", "Service", "squatter", spec));

    act(&ns, &format!("restore {backup}"));
    assert!(ns.has("Job", "seed"));
    assert_ne!(ns.get("Service", "web")["spec"]["clusterIP"], address);
}

#[test]
#[ignore = "needs a control plane"]
fn restore_refuses_another_cluster_and_files_it_does_not_know() {
    let ns = orphan();
    let backup = clean_up(&ns);
    let other = Namespace::on(&ControlPlane::private(Crds::None), &ns.name);
    refuses(&other, &format!("restore {backup}"), "cluster");

    fs::write(&backup, r#"{"apiVersion": "v1", "kind": "List", "items": []}"#).unwrap();
    refuses(&ns, &format!("restore {backup}"), "backup");
}

#[test]
#[ignore = "needs a control plane"]
fn the_journal_says_who_did_what_where() {
    let ns = orphan();
    plan(&ns, "rollback web 1");
    let path = ns.hrtop.state_dir().join("journal.jsonl");
    assert!(!path.exists());
    act(&ns, "rollback web 1");
    let backup = clean_up(&ns);

    let journal = fs::read_to_string(&path).unwrap();
    let entries: Vec<Value> = journal.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for entry in &entries {
        assert_eq!((&entry["version"], text(&entry["context"])), (&json!(1), "admin"));
        assert_eq!(entry["user"], *ns.hrtop.user);
    }
    assert_eq!(entries[0]["action"], "rollback");
    let last = entries.last().unwrap();
    assert_eq!((text(&last["action"]), text(&last["backup"])), ("cleanup", &*backup));
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
#[ignore = "needs a control plane"]
fn restore_brings_back_a_crd_and_then_its_resources() {
    let ns = Namespace::on(&ControlPlane::private(Crds::None), "widgets");
    ns.plane.install_widget_crd();
    let spec = &ns.get("CustomResourceDefinition", "widgets.example.com")["spec"];
    let crd =
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", json!({"spec": spec}));
    let widget = object("example.com/v1", "Widget", "web", json!({"spec": {"size": 1}}));
    // Whoever applied it before would still count as applying it.
    ns.edit("CustomResourceDefinition", "widgets.example.com", json!({"metadata": {"managedFields": [{}]}}));
    ns.try_deploy(Helm::V3, "web", &chart_of([crd, widget]), json!({}), "--take-ownership").ok();
    let report = act(&ns, "cleanup web --unmanaged --delete-data");
    wait_until("the CRD to go", || ns.plane.get("/apis/example.com/v1").is_none());

    act(&ns, &format!("restore {}", text(&report.0["backup"])));
    assert_eq!(ns.get("Widget", "web")["spec"]["size"], 1);
}
