//! The dashboard says when its data is stale, and recovers with what was deleted meanwhile.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::connections::{admin_token, with_plugin};
use super::tunnel::Tunnel;
use super::*;

fn watching_two(ns: &Namespace, hrtop: &Hrtop, flags: &str) -> Terminal {
    store(ns, &["kept", "doomed"]);
    let terminal = dashboard(hrtop, &format!("-n {} {flags}", ns.name));
    wait_for_header(&terminal, &["2 releases", "live"]);
    terminal
}

fn is_for_records(call: &Call) -> bool {
    call.path() == "/api/v1/secrets" && call.uri.contains("owner%3Dhelm")
}

fn is_list_of_records(call: &Call) -> bool {
    is_for_records(call) && !call.is_watch()
}

fn is_watch_of_records(call: &Call) -> bool {
    is_for_records(call) && call.is_watch()
}

fn delete_doomed(ns: &Namespace) {
    ns.delete("Secret", "sh.helm.release.v1.doomed.v1");
}

#[track_caller]
fn assert_goes_stale(terminal: &Terminal) {
    wait_for_header(terminal, &["2 releases", "disconnected"]);
    assert!(terminal.text().contains("doomed"), "{}", terminal.text());
}

#[track_caller]
fn assert_recovers(ns: &Namespace, terminal: &Terminal) {
    wait_for_header(terminal, &["1 release", "live"]);
    terminal.wait_for_absence("doomed").wait_for_absence("blind spot");
    store(ns, &["later"]);
    terminal.wait_for("later");
}

#[test]
#[ignore = "needs a control plane"]
fn a_server_restart() {
    let ns = Namespace::on(&ControlPlane::private(Crds::None), "shop");
    let terminal = watching_two(&ns, &ns.hrtop, "");
    ns.plane.stop();
    assert_goes_stale(&terminal);
    // Stopped, so that it cannot be watching again before the deletion.
    terminal.signal("STOP");
    ns.plane.start();
    delete_doomed(&ns);
    terminal.signal("CONT");
    assert_recovers(&ns, &terminal);
}

#[test]
#[ignore = "needs a control plane"]
fn an_expired_watch() {
    let ns = Namespace::new("expired");
    let proxy = Proxy::new(&ns.plane);
    let terminal = watching_two(&ns, &ns.hrtop.through(&proxy), "");
    proxy.fail_all(Fault::Status(410), Call::is_watch);
    proxy.disconnect();
    wait_until("a watch to expire", || proxy.faults() > 0);
    assert_goes_stale(&terminal);
    delete_doomed(&ns);
    terminal.wait_for_absence("doomed");
    proxy.reset();
    assert_recovers(&ns, &terminal);
}

#[test]
#[ignore = "needs a control plane"]
fn a_throttling_server() {
    let ns = Namespace::new("throttled");
    let proxy = Proxy::new(&ns.plane);
    let terminal = watching_two(&ns, &ns.hrtop.through(&proxy), "");
    proxy.fail_all(Fault::Status(429), |_| true);
    proxy.disconnect();
    wait_until("it to keep asking", || proxy.faults() > 30);
    assert_goes_stale(&terminal);
    delete_doomed(&ns);
    proxy.reset();
    assert_recovers(&ns, &terminal);
}

#[test]
#[ignore = "needs a control plane"]
fn a_silent_connection() {
    let ns = Namespace::new("silent");
    let tunnel = Tunnel::to(&ns.plane);
    let mut config = ns.hrtop.kubeconfig();
    config["clusters"][0]["cluster"]["proxy-url"] = json!(tunnel.url);
    let user = ns.hrtop.with_kubeconfig(&config);
    let terminal = watching_two(&ns, &user, "--request-timeout 10s");
    tunnel.set_silent(true);
    delete_doomed(&ns);
    assert_goes_stale(&terminal);
    tunnel.set_silent(false);
    assert_recovers(&ns, &terminal);
}

#[test]
#[ignore = "needs a control plane"]
fn a_server_that_fails_from_the_start_is_asked_ever_less_often_and_never_called_live() {
    let ns = Namespace::new("backoff");
    store(&ns, &["kept"]);
    let (proxy, (report, attempts)) = (Proxy::new(&ns.plane), mpsc::channel());
    proxy.intercept(move |call| {
        (call.path() == "/api/v1/secrets").then(|| report.send(Instant::now()));
        Some(Fault::Status(500))
    });
    let user = ns.hrtop.through(&proxy);
    let terminal = dashboard(&user, &format!("-n {}", ns.name));
    let times: Vec<Instant> = (0..5).map(|_| attempts.recv_timeout(PATIENCE).unwrap()).collect();
    assert!(times[4] - times[3] >= Duration::from_secs(2), "{times:?}");
    let screen = terminal.wait_for("injected fault 500").text();
    assert!(!screen.lines().next().unwrap().contains("live"), "{screen}");
    proxy.reset();
    assert_recovers(&ns, &terminal);
}

#[test]
#[ignore = "needs a control plane"]
fn a_broken_watch_is_resumed_without_a_new_list() {
    let ns = Namespace::new("resumed");
    let proxy = Proxy::new(&ns.plane);
    let user = ns.hrtop.through(&proxy);
    let terminal = watching_two(&ns, &user, "");
    // This shows that the watch is open.
    store(&ns, &["third"]);
    terminal.wait_for("third");
    proxy.reset();
    proxy.disconnect();
    ns.delete("Secret", "sh.helm.release.v1.third.v1");
    delete_doomed(&ns);
    assert_recovers(&ns, &terminal);
    assert!(!proxy.calls().iter().any(is_list_of_records));
}

#[test]
#[ignore = "needs a control plane"]
fn a_watch_waits_as_long_as_the_server_asks_and_is_then_resumed() {
    let ns = Namespace::new("paused");
    let (proxy, (report, attempts)) = (Proxy::new(&ns.plane), mpsc::channel());
    let terminal = watching_two(&ns, &ns.hrtop.through(&proxy), "");
    wait_until("the watch", || proxy.calls().iter().any(is_watch_of_records));
    proxy.reset();
    proxy.intercept(move |call| is_watch_of_records(call).then(|| report.send(Instant::now())).and(None));
    proxy.fail_nth(1, Fault::Busy(4), is_watch_of_records);
    proxy.disconnect();
    let refused = attempts.recv_timeout(PATIENCE).unwrap();
    delete_doomed(&ns);
    assert!(attempts.recv_timeout(PATIENCE).unwrap() - refused >= Duration::from_secs(4));
    assert_recovers(&ns, &terminal);
    assert!(!proxy.calls().iter().any(is_list_of_records));
}

#[test]
#[ignore = "needs a control plane"]
fn a_watch_that_expires_in_its_time_is_listed_again_from_the_cache_and_nothing_is_stale() {
    let ns = Namespace::new("routine");
    let proxy = Proxy::new(&ns.plane);
    let terminal = watching_two(&ns, &ns.hrtop.through(&proxy), "");
    wait_until("the watch", || proxy.calls().iter().any(is_watch_of_records));
    proxy.reset();
    // The server ends every watch within half a minute.
    proxy.fail_nth(1, Fault::Status(410), is_watch_of_records);
    let list = wait_for("another list", || proxy.calls().into_iter().find(is_list_of_records));
    assert!(list.uri.contains("NotOlderThan"), "{}", list.uri);
    delete_doomed(&ns);
    assert_recovers(&ns, &terminal);
    assert!(!terminal.raw().contains("disconnected"));
}

#[test]
#[ignore = "needs a control plane"]
fn the_dashboard_opens_while_a_silent_plugin_runs_and_names_its_context() {
    let ns = Namespace::new("silent-plugin");
    store(&ns, &["kept"]);
    let user = with_plugin(&ns, &format!("until [ -e go ]; do sleep 0.1; done; answer {}", admin_token(&ns)));
    let terminal = dashboard(&user, &format!("-n {}", ns.name));
    terminal.wait_for("Waiting for the login to admin");
    save(&user, "go", "");
    assert_recovers(&ns, &terminal);
}

#[test]
#[ignore = "needs a control plane"]
fn a_credential_plugin_may_prompt_at_the_start() {
    let ns = Namespace::new("prompt");
    let script = format!(
        "[ -s code ] || {{ echo Your code: >&2; read -r code && echo $code >code; }} && answer {}",
        admin_token(&ns)
    );
    let user = with_plugin(&ns, &script);
    let terminal = dashboard(&user, &format!("-n {}", ns.name));
    terminal.wait_for("Your code:").press("1234\r");
    wait_for_header(&terminal, &["live"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_login_in_another_terminal_is_picked_up() {
    let (ns, user) = (Namespace::new("relogin"), Hrtop::offline());
    store(&ns, &["kept"]);
    let mut expired = ns.plane.config();
    expired["users"][0]["user"]["token"] = json!("expired");
    save(&user, ".kube/config", expired.to_string());
    let terminal = dashboard(&user, &format!("-n {}", ns.name));
    terminal.wait_for("log in again");
    // Switching context there must not switch it here.
    let mut renewed = ns.plane.config();
    renewed["current-context"] = json!("guest");
    save(&user, ".kube/config", renewed.to_string());
    assert_recovers(&ns, &terminal);
}
