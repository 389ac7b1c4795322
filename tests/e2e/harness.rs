//! The support code itself. Other tests conclude things from an empty audit log or an injected
//! fault, which means something only if these hold.

use std::process::Command;

use crate::support::*;

/// Runs kubectl with the kubeconfig that `hrtop` would get.
fn kubectl_as(hrtop: &Hrtop, ns: &Namespace, words: &str) -> Output {
    let file = hrtop.home().join("kubeconfig");
    std::fs::write(&file, hrtop.kubeconfig().to_string()).unwrap();
    let mut args = vec!["--kubeconfig", file.to_str().unwrap()];
    args.extend(words.split_whitespace());
    ns.kubectl(&args)
}

#[test]
#[ignore = "needs a control plane"]
fn the_audit_log_shows_one_persons_changes_and_nobody_elses() {
    let ns = Namespace::new("audit");
    ns.kubectl(&["create", "configmap", "theirs"]).ok();
    kubectl_as(&ns.hrtop, &ns, "create configmap rehearsed --dry-run=server").ok();
    kubectl_as(&ns.hrtop, &ns, "create configmap mine").ok();
    assert_eq!(ns.hrtop.changes(), ["create configmaps/mine"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_restricted_user_has_only_the_rights_granted() {
    let ns = Namespace::new("rights");
    let user = Hrtop::restricted(&ns.plane);
    user.grant(&ns.name, json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]));
    kubectl_as(&user, &ns, "get pods").ok();
    kubectl_as(&user, &ns, "get secrets").exits(1).says("forbidden");
}

#[test]
#[ignore = "needs a control plane"]
fn the_proxy_loses_a_request_or_only_its_answer() {
    let ns = Namespace::new("proxy");
    let proxy = Proxy::new(&ns.plane);
    let user = ns.hrtop.through(&proxy);
    for (name, fault, happens) in [
        ("refused", Fault::Status(500), false),
        ("lost", Fault::DropBefore, false),
        ("unanswered", Fault::DropAfter, true),
    ] {
        proxy.fail_nth(1, fault, Call::is_change);
        kubectl_as(&user, &ns, &format!("create configmap {name}")).exits(1);
        assert_eq!(ns.has("ConfigMap", name), happens, "{name}");
    }
    kubectl_as(&user, &ns, "create configmap untroubled").ok();
    assert_eq!(proxy.faults(), 3);
}

#[test]
#[ignore = "needs a control plane"]
fn helm_reads_the_records_that_tests_rewrite() {
    let ns = Namespace::new("records");
    for (release, helm) in [("three", Helm::V3), ("four", Helm::V4), ("maps", Helm::V3ConfigMaps)] {
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "$NAME"}});
        ns.deploy(helm, release, &Chart::app().object(account), json!({"replicas": 3}));
        ns.restate(release, 1, "failed", 10);
        let history = ns.helm(helm, &format!("history {release} -o json")).ok();
        assert_eq!(history.json()[0]["status"], "failed");
        assert!(ns.has("ServiceAccount", release));
    }
    for (name, engine) in [("three", Engine::New), ("four", Engine::Old), ("three", Engine::Legacy)] {
        let written = ns.helmrelease(engine, name, json!({}));
        assert_eq!(written["spec"]["values"], json!({"replicas": 3}));
        assert_eq!(written["status"]["conditions"][0]["status"], "True");
    }
}

#[test]
fn the_terminal_passes_keys_and_size_to_the_program() {
    let mut shell = Command::new("/bin/sh");
    shell.env("PATH", std::env::var_os("PATH").unwrap());
    shell.args(["-c", "stty raw; echo ready; head -c 1 >/dev/null; stty size; exit 3"]);
    let mut terminal = Terminal::spawn(&shell, 80, 24);
    assert!(!terminal.wait_for("ready").is_cooked());
    terminal.resize(100, 30).press("x").wait_for("30 100");
    assert_eq!(terminal.wait_for_exit(), 3);
}
