//! Opens every screen on the planted release, and looks for canaries on it, in the clipboard and in the log.

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::planted::*;
use crate::previews::with_renderers;
use crate::support::keys::{ENTER, ESC, LEFT};
use crate::support::*;

/// A unit test keeps this equal to the keymap.
const MANUAL: &str = include_str!("../../../docs/reference.md");
const POD_LOG: &str = "connecting with Zq9x-target-4\nretrying with Zq9x-by-hand\n";

/// The name of each command that shows a tab, with a text that is on screen once that has loaded.
const TABS: &[(&str, &str)] = &[
    ("tab-values", "API_TOKEN"),
    ("tab-manifest", "fromTarget"),
    ("tab-pending", "from Secret/values"),
    ("tab-live", "set by kubectl-edit"),
    ("tab-desired", "from Secret/values"),
    ("tab-chart", "Chart · #2"),
    ("tab-events", "an event says"),
    ("tab-next", "rendered by helm"),
    ("tab-git", "is not that of a Service"),
    ("tab-objects", "its kind has no status"),
    ("tab-overview", "Conditions"),
];

/// The same for the commands that open a page, which Esc closes.
const PAGES: &[(&str, &str)] = &[
    ("logs", "connecting with ‹masked"),
    ("yaml", "kind: HelmRelease"),
    ("values", "API_TOKEN"),
    ("manifest", "kind: Secret"),
    ("notes", "Log in with"),
    ("trace", "✖ kustomization"),
    ("watch", "─ now"),
    ("report", "│ Findings"),
    ("timeline", "#3"),
    ("shift-report", "│ What is broken"),
    ("journal", "Restart the pods"),
    ("blind-spots", "Blind spots"),
    ("help", "Moving"),
    ("explain", "Explanation"),
];

/// The same for the commands that open a plan or a list of choices, from which nothing can be copied.
const OVERLAYS: &[(&str, &str)] = &[
    ("fix", "restore"),
    ("reconcile", "y apply"),
    ("suspend", "y apply"),
    ("roll-back", "esc close"),
    ("clean-up", "esc close"),
    ("kustomization", "Reconcile from Git"),
    ("objects", "enter choose"),
];

/// The sweep uses these on its way.
const USED_IN_PASSING: &str = "open back search copy save edit apply restart confirm events merged next \
    chart-defaults copy-patch matrix compare previous-log show-all";

/// These only move, rearrange, or lead to a screen that another command shows too. Revealing is what it says.
const NO_SCREEN_OF_THEIR_OWN: &str = "down up page-down page-up top bottom left right prompt quit reveal reload \
    all-namespaces attention mark sort live-checks unfold diff root next-tab previous-tab pin older newer zoom \
    previous wrap layout next-option toggle stop undo reason switch-side";

/// The commands that have no key until the settings give them one.
const BOUND_HERE: [(&str, &str); 4] = [("tab-git", "7"), ("tab-desired", "8"), ("tab-next", "9"), ("tab-live", "%")];

/// Each command's name, with its first key.
fn commands() -> Vec<(&'static str, &'static str)> {
    let keys = MANUAL.split_once("\n## Keys").unwrap().1.split_once("### After a colon").unwrap().0;
    let rows = keys.lines().filter(|line| line.ends_with("` |"));
    let with_key = |row: &'static str| (row.rsplit('`').nth(1).unwrap(), row.split('`').nth(1).unwrap());
    rows.map(with_key).map(|own| BOUND_HERE.into_iter().find(|(name, _)| *name == own.0).unwrap_or(own)).collect()
}

fn key(name: &str) -> &'static str {
    commands().into_iter().find(|(own, _)| *own == name).unwrap().1
}

#[test]
fn the_sweep_knows_of_every_tab_and_key() {
    let mut known: Vec<&str> = [TABS, PAGES, OVERLAYS].concat().into_iter().map(|(name, _)| name).collect();
    known.extend(USED_IN_PASSING.split_whitespace().chain(NO_SCREEN_OF_THEIR_OWN.split_whitespace()));
    known.sort_unstable();
    let mut names: Vec<&str> = commands().into_iter().map(|(name, _)| name).collect();
    names.sort_unstable();
    assert_eq!(names, known, "add the new command to the sweep");
}

struct Sweep(Terminal);

impl Sweep {
    #[track_caller]
    fn look(&self, keys: &str, sign: &str) {
        assert_no_leak(sign, &self.0.press(keys).wait_for(sign).text());
    }

    /// The clipboard gets the whole pane, and not only what fits on screen.
    #[track_caller]
    fn look_and_copy(&self, keys: &str, sign: &str) {
        self.look(keys, sign);
        let copies = self.copies().len();
        self.0.press(key("copy")).wait_for("to the clipboard");
        wait_until("the copy", || self.copies().len() > copies);
        assert_no_leak(&format!("the copy of {sign}"), self.copies().last().unwrap());
    }

    /// What the program has asked the terminal to put on the clipboard.
    fn copies(&self) -> Vec<String> {
        let raw = self.0.raw();
        let payloads = raw.split("\x1b]52;c;").skip(1).filter_map(|rest| Some(rest.split_once('\x1b')?.0));
        payloads.map(|payload| String::from_utf8(BASE64_STANDARD.decode(payload).unwrap()).unwrap()).collect()
    }

    #[track_caller]
    fn close_page(&self) {
        self.0.press(ESC).wait_for("1[Overview]").wait_for("Conditions");
    }

    #[track_caller]
    fn close_overlay(&self) {
        self.0.press(ESC).wait_for("? help");
    }

    /// Puts the Overview's cursor on the line of one of its objects.
    #[track_caller]
    fn select_object(&self, name: &str) {
        let is_selected = |screen: &str| screen.lines().any(|line| line.contains("│▸  ") && line.contains(name));
        self.0.press("g/Objects").press(ENTER).wait_for("/objects");
        self.0.press(ESC).wait_for_absence("/objects");
        for _ in 0..20 {
            let cursor_line = |screen: &str| screen.lines().position(|line| line.contains("││▸"));
            let before = cursor_line(&self.0.text());
            self.0.press(key("next")).wait_until("the cursor to move", |screen| cursor_line(screen) != before);
            if is_selected(&self.0.text()) {
                return;
            }
        }
        panic!("{name} cannot be selected:\n{}", self.0.text());
    }
}

#[test]
#[ignore = "needs a control plane"]
fn no_screen_and_no_copy_shows_a_secret() {
    let ns = planted("canary-screens");
    ns.plane.pretend_flux_runs();
    Git::new(&ns, planted_spec());
    plant_pod_and_events(&ns);
    report_failure(&ns, "HelmRelease", "web", "UpgradeFailed");
    report_failure(&ns, "Kustomization", "apps", "ReconciliationFailed");
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_all(Fault::Text(POD_LOG), |call| call.path().ends_with("/log"));
    let hrtop = logging_everything(&with_renderers(&ns.hrtop.through(&proxy), Helm::V3));
    let keys = serde_json::Map::from_iter(BOUND_HERE.map(|(name, key)| (name.to_owned(), json!([key]))));
    std::fs::write(hrtop.home().join("keys.json"), json!({"keys": keys}).to_string()).unwrap();
    let sweep = Sweep(hrtop.terminal(&format!("-n {} --config keys.json", ns.name), 200, 150));

    sweep.look_and_copy("", "cannot use ‹masked");
    sweep.look_and_copy(key("matrix"), "not installed");
    sweep.0.press(ESC).wait_for_absence("not installed");
    ns.deploy(Helm::V3, "worker", &Chart::empty(), json!({}));
    sweep.look("", "worker");
    sweep.look(&format!("g {}", key("compare")), "Compare · ");
    sweep.look_and_copy("", "API_TOKEN");
    sweep.0.press(ESC).wait_for("1 marked").press(ESC).wait_for_absence("1 marked").press("g");
    sweep.look(ENTER, "Pod/web-abc-def");
    for (name, sign) in TABS {
        sweep.look_and_copy(key(name), sign);
    }
    sweep.look(key("restart"), "y apply");
    sweep.look(key("confirm"), "✔ Done");
    sweep.close_overlay();
    for (name, sign) in PAGES {
        sweep.look_and_copy(key(name), sign);
        sweep.close_page();
    }
    for (name, sign) in OVERLAYS {
        sweep.look(key(name), sign);
        sweep.close_overlay();
    }
    sweep.look(key("roll-back"), "esc close");
    sweep.look(LEFT, "y apply");
    sweep.look(key("show-all"), "record ");
    sweep.close_overlay();

    for (object, kind) in [("Deployment/web", "Deployment"), ("Pod/web-abc-def", "Pod")] {
        sweep.select_object(object);
        sweep.look_and_copy(ENTER, &format!("kind: {kind}"));
        sweep.look_and_copy(key("events"), "an event says");
        sweep.look_and_copy(key("logs"), "connecting with ‹masked");
        sweep.look_and_copy(key("previous-log"), "the previous run");
        sweep.close_page();
    }
    for object in ["Secret/web", "Secret/literal", "ConfigMap/web", "ConfigMap/spread"] {
        sweep.select_object(object);
        sweep.look_and_copy(ENTER, "resourceVersion:");
        sweep.close_page();
    }

    sweep.look(key("values"), "API_TOKEN");
    sweep.look_and_copy(key("merged"), "apiKey");
    sweep.look(&format!("{}\x15saved.txt{ENTER}", key("save")), "saved saved.txt");
    assert_no_leak("the saved file", &std::fs::read_to_string(hrtop.home().join("saved.txt")).unwrap());

    // The page below has the same values, so they do not show that the editor has loaded.
    sweep.look(key("edit"), "No differences.");
    sweep.look("", "password: ‹masked");
    sweep.look("added: 1\r", "+1 −0");
    sweep.look("", "rendered by helm");
    sweep.look("\x07", "apiKey");
    sweep.look("\x0f", "copied the edit");
    assert_no_leak("the copied patch", &sweep.copies().concat());
    sweep.look("\x13", "y apply");

    assert!(!sweep.0.raw().contains(MARK), "a frame between those that were looked at shows a secret");
    assert_no_leak("the journal or the log", &written_files(&hrtop));
}

/// Shows that the sweep above would see a secret on screen and in the clipboard.
#[test]
#[ignore = "needs a control plane"]
fn revealing_shows_the_canaries_on_screen_and_in_a_copy_but_not_in_the_log() {
    let ns = planted("canary-revealed");
    let hrtop = logging_everything(&ns.hrtop);
    let sweep = Sweep(hrtop.terminal(&format!("open web -n {}", ns.name), 200, 60));
    sweep.0.wait_for("Overview").press(key("values")).wait_for("‹masked").press(key("reveal")).wait_for(MARK);
    sweep.0.press(key("copy"));
    wait_until("a copy that holds a canary", || sweep.copies().iter().any(|copy| leaks(copy)));
    assert_no_leak("the log", &written_files(&hrtop));
}
