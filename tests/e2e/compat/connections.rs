//! Kubeconfigs, credentials and proxies, and what is said when they do not work.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use super::saved::{body, record};
use super::*;

pub fn namespace_with_web() -> Namespace {
    let ns = Namespace::new("connect");
    ns.plane.create(&record(&body(&ns.name, "web", 1)));
    ns
}

#[track_caller]
fn assert_lists_web(hrtop: &Hrtop, ns: &Namespace, flags: &str) {
    assert_eq!(refs(&hrtop.run(&format!("list -n {} -o json {flags}", ns.name)).ok().json()), ["helm/web"]);
}

pub fn admin_token(ns: &Namespace) -> String {
    text(&ns.plane.config()["users"][0]["user"]["token"]).into()
}

fn as_user(ns: &Namespace, user: Value) -> Hrtop {
    let mut config = ns.plane.config();
    config["users"][0]["user"] = user;
    ns.hrtop.with_kubeconfig(&config)
}

/// Logs in with a shell script, in which `answer TOKEN [MORE]` prints a credential.
pub fn with_plugin(ns: &Namespace, script: &str) -> Hrtop {
    let (path, version) = (ns.hrtop.home().join("plugin"), "client.authentication.k8s.io/v1");
    let answer = format!(
        r#"answer() {{ printf '{{"apiVersion":"{version}","kind":"ExecCredential","status":{{"token":"%s"%s}}}}' "$1" "$2"; }}"#
    );
    std::fs::write(&path, format!("{answer}\n{script}\n")).unwrap();
    as_user(
        ns,
        json!({"exec": {"apiVersion": version, "command": "sh", "args": [path], "interactiveMode": "IfAvailable"}}),
    )
}

fn kubeconfig_for(server: &str) -> Value {
    json!({
        "current-context": "prod",
        "clusters": [{"name": "prod", "cluster": {"server": server}}],
        "contexts": [{"name": "prod", "context": {"cluster": "prod", "user": "me"}}],
        "users": [{"name": "me", "user": {"token": "hunter2"}}],
    })
}

/// A port of our own that accepts connections and never answers.
fn silent_server() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[test]
fn with_no_kubeconfig_every_command_points_to_the_demo() {
    for words in ["", "list", "doctor", "history web", "rollback web 1 -n shop --yes"] {
        let refusal = Hrtop::offline().run(words).exits(2).says("no kubeconfig").says("--demo");
        assert_eq!(refusal.text().lines().count(), 1, "{refusal}");
    }
}

#[test]
fn an_unusable_kubeconfig_is_explained_without_quoting_it() {
    let (_listener, url) = silent_server();
    let hrtop = Hrtop::offline().with_kubeconfig(&kubeconfig_for(&url));
    hrtop.run("list --context staging").exits(2).says("no context named staging").says("prod");
    hrtop.run("list --kubeconfig absent").exits(2).says("absent").says("--demo");
    for (content, cause) in [
        ("users:\n- user: {token: hunter2 ]\n", "line 2"),
        ("users:\n- name: me\n  user: [hunter2]\n", "users[0].user"),
        ("", "no contexts"),
        ("contexts: [{name: prod, context: {cluster: prod}}]", "no current context"),
    ] {
        save(&hrtop, "broken", content);
        let refusal = hrtop.run("list --kubeconfig broken").exits(2).says(cause);
        assert!(!refusal.text().contains("hunter2"), "{refusal}");
    }
}

#[test]
fn a_server_that_is_silent_or_hangs_up_is_named() {
    let (listener, url) = silent_server();
    let hrtop = Hrtop::offline().with_kubeconfig(&kubeconfig_for(&url));
    hrtop.run("list --request-timeout 200ms").exits(2).says(&format!("no answer from {url}"));
    std::thread::spawn(move || listener.incoming().for_each(drop));
    hrtop.run("list").exits(2).says(&format!("cannot reach {url}"));
}

#[test]
#[ignore = "needs a control plane"]
fn an_expired_token_says_to_log_in_again() {
    let ns = namespace_with_web();
    as_user(&ns, json!({"token": "expired"})).run("list").exits(2).says("log in again");
}

#[test]
#[ignore = "needs a control plane"]
fn kubeconfigs_merge_and_their_paths_start_at_their_own_folder() {
    let (ns, hrtop) = (namespace_with_web(), Hrtop::offline());
    let mut config = ns.plane.config();
    let authority = &mut config["clusters"][0]["cluster"]["certificate-authority"];
    save(&hrtop, "one/ca.crt", std::fs::read(text(authority)).unwrap());
    *authority = json!("ca.crt");
    save(
        &hrtop,
        "one/config",
        json!({"current-context": "", "clusters": config["clusters"], "users": null}).to_string(),
    );
    save(&hrtop, "two/token", admin_token(&ns) + "\n");
    config["users"][0]["user"] = json!({"tokenFile": "token"});
    config["clusters"][0]["cluster"]["certificate-authority"] = json!("the first file wins");
    save(&hrtop, "two/config", format!("\u{feff}{}", serde_yaml::to_string(&config).unwrap().replace('\n', "\r\n")));

    let hrtop = hrtop.with_env("KUBECONFIG", "one/config:absent::two/config");
    assert_lists_web(&hrtop, &ns, "");
    hrtop.run("list --kube-context guest").exits(2).says("\"guest\" cannot list");
    let piped = format!("$0 list -n {} --kubeconfig <(cat {})", ns.name, ns.plane.kubeconfig().display());
    run_in_shell(&hrtop, &piped).ok().says("web");
}

#[test]
#[ignore = "needs a control plane"]
fn a_client_certificate_logs_in() {
    let ns = namespace_with_web();
    let file = |name| ns.plane.kubeconfig().with_file_name(name);
    assert_lists_web(
        &as_user(&ns, json!({"client-certificate": file("client.crt"), "client-key": file("client.key")})),
        &ns,
        "",
    );
}

#[test]
#[ignore = "needs a control plane"]
fn impersonation_takes_the_rights_of_the_user_and_groups() {
    let ns = namespace_with_web();
    ns.run("list --as nobody").exits(2).says("\"nobody\" cannot list");
    assert_lists_web(&ns.hrtop, &ns, "--as nobody --as-group others --as-group system:masters");
}

#[test]
#[ignore = "needs a control plane"]
fn a_credential_plugin_logs_in_or_says_why_not() {
    let ns = namespace_with_web();
    assert_lists_web(&with_plugin(&ns, &format!("answer {}", admin_token(&ns))), &ns, "");
    let refusal = with_plugin(&ns, "answer hunter2; echo run sso login >&2; exit 1").run("list");
    assert!(!refusal.exits(2).says("run sso login").text().contains("hunter2"));
    as_user(&ns, json!({"exec": {"command": "./absent"}})).run("list").exits(2).says("did not start");

    let hrtop = Hrtop::offline();
    let mut config = with_plugin(&ns, &format!("answer {}", admin_token(&ns))).kubeconfig();
    config["users"][0]["user"]["exec"]["command"] = json!("bin/login");
    save(&hrtop, "kube/config", config.to_string());
    save(&hrtop, "kube/bin/login", "#!/bin/sh\nexec sh \"$1\"\n");
    std::fs::set_permissions(hrtop.home().join("kube/bin/login"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_lists_web(&hrtop, &ns, "--kubeconfig kube/config");
}

#[test]
#[ignore = "needs a control plane"]
fn a_token_that_expires_or_is_rejected_is_renewed() {
    for expiry in ["", r#"',"expirationTimestamp":"2001-01-01T00:00:00Z"'"#] {
        let ns = namespace_with_web();
        let script = format!(
            "if [ -e ran ]; then answer {} {expiry}; else touch ran; answer stale {expiry}; fi",
            admin_token(&ns)
        );
        assert_lists_web(&with_plugin(&ns, &script), &ns, "");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_busy_server_is_asked_again_and_a_failing_list_is_a_blind_spot() {
    let ns = namespace_with_web();
    let proxy = Proxy::new(&ns.plane);
    let user = ns.hrtop.through(&proxy);
    for fault in [Fault::Busy(0), Fault::DropBefore, Fault::DropAfter] {
        proxy.fail_first(5, fault, |call| call.path() == "/api/v1/secrets");
        assert_lists_web(&user, &ns, "");
        assert_eq!(proxy.faults(), 5);
        proxy.reset();
    }

    proxy.fail_all(Fault::Status(503), |call| call.path().starts_with("/apis/helm.toolkit.fluxcd.io"));
    let list = user.run(&format!("list -n {} -o json", ns.name)).ok().json();
    assert!(refs(&list) == ["helm/web"] && is_blind_to(&list, "HelmReleases"), "{list:#}");
}

#[test]
#[ignore = "needs a control plane"]
fn a_gateway_that_refuses_metadata_alone_is_asked_for_whole_objects() {
    let ns = namespace_with_web();
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_all(Fault::Status(406), |call| call.header("accept").contains("PartialObjectMetadata"));
    let user = ns.hrtop.through(&proxy);
    let list = user.run(&format!("list -n {} -o json", ns.name)).ok().json();
    assert!(refs(&list) == ["helm/web"] && !is_blind_to(&list, "records"), "{list:#}");
    let terminal = dashboard(&user, &format!("-n {}", ns.name));
    wait_for_header(&terminal, &["1 release", "live"]);
    store(&ns, &["later"]);
    terminal.wait_for("later");
}

#[test]
#[ignore = "needs a control plane"]
fn a_compressed_list_reads_like_a_plain_one() {
    let ns = Namespace::on(&ControlPlane::private(Crds::None), "many");
    // The server compresses only past 128 KiB.
    (1..=300).for_each(|revision| _ = ns.plane.create(&record(&body(&ns.name, "web", revision))));
    let mut config = ns.plane.config();
    let cluster = &mut config["clusters"][0]["cluster"];
    // Another spelling of loopback, where hrtop does not know to turn compression off.
    cluster["server"] = json!(text(&cluster["server"]).replace("127.0.0.1", "127.1"));
    cluster["tls-server-name"] = json!("127.0.0.1");
    let list = ns.hrtop.with_kubeconfig(&config).run("list -o json").ok().json();
    assert_eq!((&list["releases"][0]["revision"], &list["blindSpots"]), (&json!(300), &json!([])));
}
