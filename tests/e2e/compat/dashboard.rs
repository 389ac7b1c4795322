//! The dashboard on clusters that change under it, that it may only partly see, or that are only a file.

use std::sync::{Mutex, mpsc};

use super::access::{VIEWER, holder_of};
use super::connections::{admin_token, with_plugin};
use super::saved::{body, list_of, record};
use super::*;

#[test]
#[ignore = "needs a control plane"]
fn flux_is_noticed_when_it_is_installed_and_removed() {
    let ns = Namespace::on(&ControlPlane::private(Crds::None), "shop");
    store(&ns, &["web"]);
    let terminal = dashboard(&ns.hrtop, "");
    wait_for_header(&terminal, &["1 release", "live"]);

    let crds =
        std::env::var("HRTOP_TEST_FLUX_CRDS").unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/crds").into());
    let crd = format!("{crds}/current/helmreleases-v2.yaml");
    ns.kubectl(&["create", "--validate=false", "-f", &crd]).ok();
    wait_until("it to be served", || {
        ns.plane.get("/apis/helm.toolkit.fluxcd.io").is_some() && ns.find("HelmRelease", "").is_some()
    });
    ns.helmrelease(Engine::New, "newcomer", json!({}));
    terminal.wait_for("newcomer");
    wait_for_header(&terminal, &["2 releases", "live"]);

    ns.kubectl(&["delete", "-f", &crd]).ok();
    wait_for_header(&terminal, &["1 release", "live"]);
    // Back again, at another version.
    ns.kubectl(&["create", "--validate=false", "-f", &format!("{crds}/helmreleases-v2beta1.yaml")]).ok();
    wait_until("it to be served", || {
        let group = ns.plane.get("/apis/helm.toolkit.fluxcd.io");
        group.is_some_and(|group| group["preferredVersion"]["version"] == "v2beta1")
            && ns.plane.get("/apis/helm.toolkit.fluxcd.io/v2beta1/helmreleases").is_some()
    });
    ns.helmrelease(Engine::Old, "veteran", json!({}));
    terminal.wait_for("veteran").wait_for_absence("blind spot");
    wait_for_header(&terminal, &["2 releases", "live"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_confined_user_has_a_live_dashboard_that_lists_its_blind_spots() {
    let (first, second) = (Namespace::new("first"), Namespace::new("second"));
    store(&first, &["web"]);
    let user = holder_of(VIEWER, &[&first.name, &second.name]);
    let terminal = dashboard(&user, &format!("-n {},{}", first.name, second.name));
    wait_for_header(&terminal, &["1 release", "blind spots", "live"]);
    second.helmrelease(Engine::New, "newcomer", json!({}));
    terminal
        .wait_for("newcomer")
        .press("B")
        .wait_for(&format!("HelmReleases outside {}", first.name))
        .wait_for("forbidden");
    assert!(!user.requests().iter().any(AuditEntry::has_write_verb));
}

#[test]
#[ignore = "needs a control plane"]
fn a_confined_user_can_name_their_namespace_later() {
    let ns = Namespace::new("later");
    store(&ns, &["checkout"]);
    let user = holder_of(VIEWER, &[&ns.name]);
    let terminal = dashboard(&user, "");
    terminal.wait_for("forbidden").press(&format!(":ns {}\r", ns.name)).wait_for("checkout");
}

#[test]
#[ignore = "needs a control plane"]
fn nothing_from_the_old_context_lands_in_the_new() {
    let (old, new) = (Namespace::new("old"), Namespace::new("new"));
    store(&old, &["yesterday"]);
    store(&new, &["tomorrow"]);
    let (proxy, (release, held)) = (Proxy::new(&old.plane), mpsc::channel::<()>());
    let (held, body_path) = (Mutex::new(held), old.path("Secret", "sh.helm.release.v1.yesterday.v1"));
    let is_body = move |call: &Call| call.path() == body_path;
    proxy.before_first(is_body.clone(), move || held.lock().unwrap().recv().unwrap_or_default());

    // Two users who each see one namespace stand in for two clusters.
    let mut config = holder_of(VIEWER, &[&old.name]).through(&proxy).kubeconfig();
    let theirs = holder_of(VIEWER, &[&new.name]).kubeconfig();
    config["clusters"] = json!([config["clusters"][0], {"name": "next", "cluster": theirs["clusters"][0]["cluster"]}]);
    config["users"][1] = json!({"name": "next", "user": theirs["users"][0]["user"]});
    config["contexts"][0]["context"]["namespace"] = json!(old.name);
    config["contexts"][1] =
        json!({"name": "next", "context": {"cluster": "next", "user": "next", "namespace": new.name}});
    let user = Hrtop::offline().with_kubeconfig(&config);

    let mut terminal = dashboard(&user, "");
    terminal.wait_for("yesterday").press(":ctx absent\r").wait_for("no context named absent");
    wait_until("a reply to be held up", || proxy.calls().iter().any(&is_body));
    terminal.press(":ctx next\r").wait_for("tomorrow");
    drop(release);
    proxy.reset();
    store(&old, &["too-late"]);
    store(&new, &["welcome"]);
    terminal.wait_for("welcome");
    wait_for_header(&terminal, &["next", "2 releases", "live"]);
    assert!(!terminal.text().contains("yesterday") && !terminal.raw().contains("too-late"), "{}", terminal.text());
    terminal.press("q");
    assert_eq!((terminal.wait_for_exit(), proxy.calls().len()), (0, 0));
}

#[test]
#[ignore = "needs a control plane"]
fn a_plan_that_is_open_does_not_survive_a_change_of_context() {
    let ns = Namespace::new("switch");
    ns.helmrelease(Engine::New, "web", json!({}));
    let slow = with_plugin(&ns, &format!("until [ -e go ]; do sleep 0.1; done; answer {}", admin_token(&ns)));
    let mut config = ns.hrtop.kubeconfig();
    config["users"][1] = json!({"name": "slow", "user": slow.kubeconfig()["users"][0]["user"]});
    config["contexts"][1] = json!({"name": "slow", "context": {"cluster": "test", "user": "slow"}});
    let user = ns.hrtop.with_kubeconfig(&config);

    let mut terminal = dashboard(&user, &format!("-n {}", ns.name));
    wait_for_header(&terminal, &["1 release", "live"]);
    terminal.press(":ctx slow\r").wait_for("connecting to slow").press("s").wait_for("until it is resumed");
    save(&user, "go", "");
    wait_for_header(&terminal, &["slow"]);
    terminal.wait_for_absence("until it is resumed").press("y\r").press(keys::CTRL_C);
    assert_eq!(terminal.wait_for_exit(), 0);
    assert_ne!(ns.get("HelmRelease", "web")["spec"]["suspend"], true);
}

#[test]
fn a_dump_on_standard_input_leaves_the_keyboard_working() {
    let hrtop = Hrtop::offline();
    save(&hrtop, "dump.json", list_of(&[record(&body("shop", "web", 1))]).to_string());
    let mut terminal = Terminal::spawn(&in_shell(&hrtop, "cat dump.json | $0 --from-file -"), 160, 40);
    wait_for_header(&terminal, &["1 release", "blind spots", "2024-03-01"]);
    terminal.press("B").wait_for("not in the file").press(keys::CTRL_C);
    assert_eq!(terminal.wait_for_exit(), 0);
}

#[test]
#[ignore = "needs a control plane"]
fn seeded_keys_resizes_and_watch_events_neither_crash_nor_hang_it() {
    use keys::*;
    let ns = Namespace::new("monkey");
    deploy_twice(&ns, Helm::V3, "web");
    ns.helmrelease(Engine::New, "web", json!({}));
    // Not among them: the keys that quit or pause, and the command line, which can quit too.
    let mut pool: Vec<String> = "jkgGnNlyvxRsbDfeB?!/ 1234567[]wuzéa".chars().map(String::from).collect();
    pool.extend(
        [ENTER, ENTER, "\x1b[27u", "\x1b[27u", TAB, BACKSPACE, UP, DOWN, LEFT, RIGHT, PAGE_UP, PAGE_DOWN]
            .map(String::from),
    );
    for mut seed in [1u64, 2, 3] {
        let mut below = |limit: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) as usize % limit
        };
        let mut terminal = dashboard(&ns.hrtop, &format!("--readonly -n {}", ns.name));
        wait_for_header(&terminal, &["live"]);
        for _ in 0..150 {
            (0..3).for_each(|_| _ = terminal.press(&pool[below(pool.len())]));
            terminal.resize(2 + below(200) as u16, 2 + below(60) as u16);
            let mut revision = body(&ns.name, ["web", "other"][below(2)], 3 + below(4) as u32);
            revision["info"]["status"] = json!(["deployed", "failed", "pending-upgrade"][below(3)]);
            let secret = record(&revision);
            match text(&secret["metadata"]["name"]) {
                name if ns.has("Secret", name) => ns.delete("Secret", name),
                _ => _ = ns.plane.create(&secret),
            }
        }
        terminal.press(CTRL_C);
        assert_eq!(terminal.wait_for_exit(), 0, "{}", terminal.text());
        assert!(!terminal.raw().contains("panicked"), "{}", terminal.text());
    }
}
