//! hrtop beside kubectl: the same kubeconfig, flags and environment must give the same outcome.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::mpsc;

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};

use super::connections::{admin_token, namespace_with_web, with_plugin};
use super::tunnel::{TUNNELLED_SERVER, Tunnel};
use super::*;

/// A way to log in. `user` replaces the administrator, and `cluster` is laid over the control plane's entry.
#[derive(Default)]
pub struct Setup {
    user: Option<Value>,
    cluster: Option<Value>,
    flags: String,
    variables: Vec<(&'static str, String)>,
}

impl Setup {
    pub fn user(user: Value) -> Self {
        Self { user: Some(user), ..Self::default() }
    }

    pub fn cluster(cluster: Value) -> Self {
        Self { cluster: Some(cluster), ..Self::default() }
    }

    pub fn flags(self, flags: impl Into<String>) -> Self {
        Self { flags: flags.into(), ..self }
    }

    fn env(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    fn person(&self, ns: &Namespace) -> Hrtop {
        let mut config = ns.plane.config();
        if let Some(user) = &self.user {
            config["users"][0]["user"] = user.clone();
        }
        if let Some(cluster) = &self.cluster {
            json_patch::merge(&mut config["clusters"][0]["cluster"], cluster);
        }
        let mut person = ns.hrtop.with_kubeconfig(&config);
        for (name, value) in &self.variables {
            person = person.with_env(name, value);
        }
        person
    }
}

/// One request, with the environment that `person` gives hrtop.
fn run_kubectl(ns: &Namespace, person: &Hrtop, flags: &str) -> Output {
    let kubectl = ns.plane.tool("HRTOP_TEST_KUBECTL").get_program().display().to_string();
    run_in_shell(person, &format!("{kubectl} get --raw /api/v1/namespaces/{}/secrets {flags}", ns.name))
}

/// Asserts that kubectl and hrtop both get in or both fail, and that a plugin runs as often for one as for the other.
#[track_caller]
pub fn assert_like_kubectl(ns: &Namespace, case: &str, setup: &Setup, works: bool) {
    let person = setup.person(ns);
    let take_runs = || {
        let runs = fs::read_to_string(person.home().join("runs")).unwrap_or_default();
        save(&person, "runs", "");
        runs
    };
    let theirs = run_kubectl(ns, &person, &setup.flags);
    assert_eq!(theirs.code == Some(0), works, "{case}: {theirs}");
    let their_runs = take_runs();
    let ours = person.run(&format!("list -n {} -o json {}", ns.name, setup.flags));
    assert_eq!(ours.code, Some(if works { 0 } else { 2 }), "{case}: {ours}");
    let our_runs = take_runs();
    if works {
        assert_eq!(refs(&ours.json()), ["helm/web"], "{case}");
        assert_eq!(our_runs, their_runs, "{case}");
    }
}

pub fn plane_file(ns: &Namespace, name: &str) -> String {
    ns.plane.kubeconfig().with_file_name(name).display().to_string()
}

fn encoded(path: &str) -> String {
    BASE64_STANDARD.encode(fs::read(path).unwrap())
}

/// A user whose plugin counts its runs, and then runs this script.
fn plugin_user(ns: &Namespace, script: &str) -> Value {
    with_plugin(ns, &format!("echo run >>runs; {script}")).kubeconfig()["users"][0]["user"].clone()
}

#[test]
#[ignore = "needs a control plane"]
fn users_log_in_as_with_kubectl() {
    let ns = namespace_with_web();
    let token = admin_token(&ns);
    let certificate = plane_file(&ns, "client.crt");
    let key = plane_file(&ns, "client.key");
    save(&ns.hrtop, "token", format!("{token}\n"));
    let token_file = ns.hrtop.home().join("token");
    let exec = plugin_user(&ns, &format!("answer {token}"))["exec"].clone();
    // A certificate without extensions is of version 1, unless openssl is new enough to add some by itself.
    let script = format!("openssl req -new -key {key} -subj /CN=old | openssl x509 -req -signkey {key} -out v1.crt");
    run_in_shell(&ns.hrtop, &script).ok();
    let old_certificate = ns.hrtop.home().join("v1.crt");
    for (case, user, works) in [
        ("a wrong token", json!({"token": "wrong"}), false),
        ("a token file", json!({"tokenFile": token_file}), true),
        ("a missing token file", json!({"tokenFile": "absent"}), false),
        ("an empty name and password", json!({"token": token, "username": "", "password": ""}), true),
        ("empty data", json!({"token": token, "client-certificate-data": "", "client-key-data": ""}), true),
        ("data", json!({"client-certificate-data": encoded(&certificate), "client-key-data": encoded(&key)}), true),
        ("a certificate without a key", json!({"client-certificate": certificate}), false),
        ("X.509 v1", json!({"token": token, "client-certificate": old_certificate, "client-key": key}), true),
        ("a plugin", json!({"exec": exec}), true),
        ("an empty token and a plugin", json!({"exec": exec, "token": ""}), true),
        ("a token and a plugin", json!({"exec": exec, "token": token}), true),
        ("impersonation", json!({"token": token, "as": "nobody"}), false),
        ("a group", json!({"token": token, "as": "a", "as-uid": "1", "as-groups": ["system:masters"]}), true),
    ] {
        assert_like_kubectl(&ns, case, &Setup::user(user), works);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn plugins_are_run_as_by_kubectl() {
    let ns = namespace_with_web();
    let token = admin_token(&ns);
    let pem = |name| fs::read_to_string(plane_file(&ns, name)).unwrap();
    let status = json!({"clientCertificateData": pem("client.crt"), "clientKeyData": pem("client.key")});
    let answer = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    save(&ns.hrtop, "answer.json", answer.to_string());
    let needs = |text: &str| format!("echo \"$KUBERNETES_EXEC_INFO $REGION\" | grep -q '{text}' && answer {token}");
    for (case, script, settings, works) in [
        ("it gives a certificate", "cat answer.json".to_owned(), json!({}), true),
        ("it has a variable", needs(" eu$"), json!({"env": [{"name": "REGION", "value": "eu"}]}), true),
        ("it is told of no terminal", needs("\"interactive\":false"), json!({}), true),
        ("it is told the server", needs("\"server\":\"https"), json!({"provideClusterInfo": true}), true),
        ("it is not told the server", needs("\"server\""), json!({}), false),
        ("it insists on a terminal", format!("answer {token}"), json!({"interactiveMode": "Always"}), false),
        ("it gives nothing", "answer ''".to_owned(), json!({}), false),
    ] {
        let mut user = plugin_user(&ns, &script);
        json_patch::merge(&mut user["exec"], &settings);
        assert_like_kubectl(&ns, case, &Setup::user(user), works);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn servers_are_reached_and_checked_as_by_kubectl() {
    let ns = namespace_with_web();
    let tunnel = Tunnel::to(&ns.plane);
    let authority = plane_file(&ns, "certs/apiserver.crt");
    let stranger = plane_file(&ns, "client.crt");
    let plain = Setup::default;
    let untrusted = || Setup::cluster(json!({"certificate-authority": null}));
    let as_data = json!({"certificate-authority": null, "certificate-authority-data": encoded(&authority)});
    let remote = || Setup::cluster(json!({"server": TUNNELLED_SERVER, "tls-server-name": "127.0.0.1"}));
    let bare_proxy = tunnel.url.replace("http://", "");
    for (case, setup, works, is_tunnelled) in [
        ("an unknown authority", untrusted(), false, false),
        ("another authority", Setup::cluster(json!({"certificate-authority": stranger})), false, false),
        ("another name", Setup::cluster(json!({"tls-server-name": "other.invalid"})), false, false),
        ("the authority as data", Setup::cluster(as_data), true, false),
        ("the authority as a flag", untrusted().flags(format!("--certificate-authority {authority}")), true, false),
        ("no check", untrusted().flags("--insecure-skip-tls-verify"), true, false),
        ("a check after all", untrusted().flags("--insecure-skip-tls-verify=false"), false, false),
        ("HTTP/1", plain().env("DISABLE_HTTP2", "1"), true, false),
        ("a proxy and loopback", plain().env("HTTPS_PROXY", &tunnel.url), true, false),
        ("a proxy", remote().env("HTTPS_PROXY", &tunnel.url).env("NO_PROXY", "other.invalid,"), true, true),
        ("a proxy without a scheme", remote().env("https_proxy", &bare_proxy).env("HTTPS_PROXY", ""), true, true),
        ("proxy-url", Setup::cluster(json!({"proxy-url": tunnel.url})).env("NO_PROXY", "*"), true, true),
    ] {
        assert_like_kubectl(&ns, case, &setup, works);
        // One connection is kubectl's. All of hrtop's requests share the other.
        assert_eq!(tunnel.asked.try_iter().count(), if is_tunnelled { 2 } else { 0 }, "{case}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn untidy_entries_that_are_not_in_use_are_accepted_as_by_kubectl() {
    let ns = namespace_with_web();
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "absent", "interactiveMode": ""});
    let mut config = ns.plane.config();
    for (list, entry) in [
        ("contexts", json!({"name": "bare", "context": {"user": "admin"}})),
        ("contexts", json!({"name": "empty", "context": null})),
        ("users", json!({"name": "provider", "user": {"auth-provider": {"name": "oidc", "config": null}}})),
        ("users", json!({"name": "plugin", "user": {"exec": plugin}})),
        ("users", json!({"name": "typo", "user": {"exec": {"command": "absent", "interactiveMode": "never"}}})),
        ("clusters", json!({"name": "extended", "cluster": {"server": "", "extensions": [{"name": "tool"}]}})),
    ] {
        config[list].as_array_mut().unwrap().push(entry);
    }
    save(&ns.hrtop, "untidy", format!("current-context: bare\n{}", serde_yaml::to_string(&config).unwrap()));
    assert_like_kubectl(&ns, "untidy", &Setup::default().flags("--kubeconfig untidy"), true);
}

#[test]
#[ignore = "needs a control plane"]
fn flags_override_the_kubeconfig_as_in_kubectl() {
    let ns = namespace_with_web();
    let token = admin_token(&ns);
    let server = text(&ns.plane.config()["clusters"][0]["cluster"]["server"]).to_owned();
    let authority = plane_file(&ns, "certs/apiserver.crt");
    let certificate = plane_file(&ns, "client.crt");
    let key = plane_file(&ns, "client.key");
    let whole = format!("-s {server} --token {token} --certificate-authority {authority}");
    for (flags, works) in [
        (format!("--kubeconfig /dev/null {whole}"), true),
        (format!("--context guest --token {token}"), true),
        (format!("--context guest --client-certificate {certificate} --client-key {key}"), true),
        ("--context guest --user admin --cluster test".into(), true),
        ("--user guest".into(), false),
        ("--user absent".into(), false),
        ("--cluster absent".into(), false),
        ("--tls-server-name other.invalid".into(), false),
        ("--as a --as-uid 1 --as-group system:masters --disable-compression".into(), true),
    ] {
        assert_like_kubectl(&ns, &flags, &Setup::default().flags(&flags), works);
    }
    assert_like_kubectl(&ns, "no kubeconfig", &Setup::default().flags(whole).env("KUBECONFIG", "absent"), true);
}

#[test]
#[ignore = "needs a control plane"]
fn a_server_without_a_scheme_is_reached_with_tls_if_it_has_an_authority() {
    let ns = namespace_with_web();
    let server = text(&ns.plane.config()["clusters"][0]["cluster"]["server"]).replace("https://", "");
    Setup::cluster(json!({"server": server})).person(&ns).run(&format!("list -n {}", ns.name)).ok().says("web");
    Setup::cluster(json!({"server": "not a url"})).person(&ns).run("list").exits(2).says("is not a URL");
}

#[test]
#[ignore = "needs a control plane"]
fn helms_context_variable_is_followed_and_shown_unless_a_flag_names_one() {
    let ns = namespace_with_web();
    let person = Setup::default().env("HELM_KUBECONTEXT", "guest").person(&ns);
    person.run("list").exits(2).says("\"guest\" cannot list").says("HELM_KUBECONTEXT: context guest");
    let named = person.run(&format!("list -n {} --context admin", ns.name)).ok();
    assert!(!named.text().contains("HELM_KUBECONTEXT"), "{named}");
}

#[test]
fn a_context_with_a_missing_cluster_names_both() {
    let config = json!({"current-context": "prod", "contexts": [{"name": "prod", "context": {"cluster": "eu"}}]});
    Hrtop::offline().with_kubeconfig(&config).run("list").exits(2).says("context prod").says("no cluster named eu");
}

fn id_token(expiry: i64) -> String {
    let part = |value: Value| BASE64_URL_SAFE_NO_PAD.encode(value.to_string());
    format!("{}.{}.eA", part(json!({"alg": "none"})), part(json!({"exp": expiry})))
}

/// An OIDC provider that wants the client's secret in the form, and rotates the refresh token. Returns its URL, and
/// each form that it has accepted.
fn identity_provider(new_id_token: String) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let reply = json!({
        "token_endpoint": format!("{url}/token"),
        "access_token": "unused",
        "id_token": new_id_token,
        "refresh_token": "second",
    });
    let (report, forms) = mpsc::channel();
    std::thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            let Ok(call) = read_call(&caller) else { continue };
            let form = String::from_utf8_lossy(&call.body).into_owned();
            let is_refused = call.method == "POST" && !form.contains("client_secret=");
            if call.method == "POST" && !is_refused {
                report.send(form).ok();
            }
            let (status, body) = if is_refused { (401, json!({})) } else { (200, reply.clone()) };
            let head = "content-type: application/json\r\nconnection: close";
            write!(caller, "HTTP/1.1 {status} X\r\n{head}\r\n\r\n{body}").ok();
        }
    });
    (url, forms)
}

#[test]
#[ignore = "needs a control plane"]
fn rotated_oidc_tokens_are_saved_for_kubectl_and_nothing_else_changes() {
    let ns = namespace_with_web();
    let fresh = id_token(4_000_000_000);
    let (issuer, forms) = identity_provider(fresh.clone());
    let users = |id_token: &str, refresh_token: &str| {
        format!(
            "# by hand\nusers:\n- name: admin\n  user:\n    auth-provider:\n      name: oidc\n      config:\n        \
             {{client-id: c, client-secret: s, idp-issuer-url: '{issuer}',\n         \
             id-token: {id_token}, refresh-token: {refresh_token}}}\n- {{name: other, user: {{token: first}}}}\n"
        )
    };
    let person = Hrtop::offline().with_env("KUBECONFIG", &format!("link:{}", ns.plane.kubeconfig().display()));
    let file = person.home().join("users");
    save(&person, "users", users(&id_token(1), "first"));
    fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&file, person.home().join("link")).unwrap();

    // The control plane trusts no provider, so it rejects the new token too.
    person.run("list").exits(2).says("log in again");
    assert_eq!(fs::read_to_string(&file).unwrap(), users(&fresh, "second"));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
    run_kubectl(&ns, &person, "").exits(1).says("logged in");
    let forms: Vec<String> = forms.try_iter().collect();
    assert!(forms.len() == 1 && forms[0].contains("refresh_token=first"), "{forms:?}");
}

#[test]
#[ignore = "needs a control plane"]
fn a_refresh_token_is_not_spent_if_the_next_cannot_be_saved() {
    let ns = namespace_with_web();
    let (issuer, forms) = identity_provider(id_token(4_000_000_000));
    let settings = json!({"client-id": "c", "client-secret": "s", "idp-issuer-url": issuer, "refresh-token": "first"});
    let person = Setup::user(json!({"auth-provider": {"name": "oidc", "config": settings}})).person(&ns);
    run_in_shell(&person, "$0 list --kubeconfig <(cat $KUBECONFIG)").exits(2).says("could not be saved");
    assert_eq!(forms.try_iter().count(), 0);
}

#[test]
#[ignore = "needs a control plane"]
fn a_device_code_is_shown_even_without_a_terminal() {
    let ns = namespace_with_web();
    let script = format!("echo ENTER CODE >&2; until [ -e go ]; do sleep 0.1; done; answer {}", admin_token(&ns));
    let listing = with_plugin(&ns, &script).with_env("NO_COLOR", "1");
    let process = listing.spawn(&format!("list -n {}", ns.name));
    wait_until("the code", || process.output().stderr.contains("ENTER CODE"));
    save(&listing, "go", "");
    process.wait().ok().says("web");
}

/// A dashboard on a context that needs no login, beside the context `next`, which logs in with this script.
fn dashboard_beside_plugin(ns: &Namespace, script: &str) -> (Hrtop, Terminal) {
    let mut config = ns.plane.config();
    config["users"][1] = json!({"name": "next", "user": plugin_user(ns, script)});
    config["contexts"][1] = json!({"name": "next", "context": {"cluster": "test", "user": "next"}});
    let person = ns.hrtop.with_kubeconfig(&config);
    let terminal = dashboard(&person, &format!("-n {}", ns.name));
    wait_for_header(&terminal, &["admin", "live"]);
    (person, terminal)
}

#[test]
#[ignore = "needs a control plane"]
fn the_dashboard_steps_aside_for_a_prompt_and_shows_neither_password_nor_token() {
    let ns = namespace_with_web();
    let token = admin_token(&ns);
    let ask = "stty -echo; printf Password: >/dev/tty; read -r word";
    let (person, terminal) = dashboard_beside_plugin(&ns, &format!("{ask}; [ $word = hunter2 ] && answer {token}"));
    terminal.press(":ctx next\r").wait_for("The login to next").wait_for("Password:").press(keys::CTRL_C);
    terminal.wait_for("the login was given up");
    terminal.press(":ctx next\r").wait_for("Password:").press("hunter2\r");
    wait_for_header(&terminal, &["next", "live"]);
    assert!(!terminal.raw().contains("hunter2") && !terminal.raw().contains(&token));
    assert_eq!(fs::read_to_string(person.home().join("runs")).unwrap(), "run\nrun\n");
}

#[test]
#[ignore = "needs a control plane"]
fn a_plugin_that_needs_nobody_never_draws_over_the_dashboard() {
    let ns = namespace_with_web();
    let script = format!("echo NOISE >&2; echo NOISE >/dev/tty; answer {}", admin_token(&ns));
    let (_person, terminal) = dashboard_beside_plugin(&ns, &script);
    terminal.press(":ctx next\r");
    wait_for_header(&terminal, &["next", "live"]);
    assert!(!terminal.raw().contains("NOISE"));
}
