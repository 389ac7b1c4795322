//! The files that commit dd8a797 left on people's disks still open. `tests/fixtures` says how these were made.

use std::fs;

use super::*;

const BACKUP: &str = include_str!("../../fixtures/backup-v1.json");
const JOURNAL: &str = include_str!("../../fixtures/journal-v1.jsonl");

#[test]
#[ignore = "needs a control plane"]
fn a_released_backup_is_restored_whole() {
    let backup: Value = serde_json::from_str(BACKUP).unwrap();
    let saved = items(&backup["items"]);
    let ns = Namespace::on(&ControlPlane::live(), text(&saved[0]["metadata"]["namespace"]));
    // A backup is restored only to the cluster that it came from.
    let cluster = ns.get("Namespace", "kube-system");
    let file = BACKUP.replace(text(&backup["hrtop"]["clusterId"]), text(&cluster["metadata"]["uid"]));
    fs::write(ns.hrtop.home().join("backup.json"), file).unwrap();

    assert_eq!(act(&ns, "restore backup.json").objects("restore").len(), 7);
    for object in saved {
        let live = ns.get(text(&object["kind"]), text(&object["metadata"]["name"]));
        for field in ["/data", "/spec", "/type", "/metadata/labels"] {
            assert_eq!(live.pointer(field), object.pointer(field), "{field} of {}", object["kind"]);
        }
    }
    ns.await_rollout("Deployment", "web");
    ns.deploy(Helm::V4, "web", &Chart::app(), tagged("next"));
    assert_eq!(ns.statuses("web"), ["superseded", "superseded", "superseded", "deployed"]);
    ns.helm(Helm::V4, "uninstall web").ok();
}

#[test]
#[ignore = "needs a control plane"]
fn a_released_journal_shows_every_run_and_is_only_added_to() {
    let ns = Namespace::new("journal");
    ns.helmrelease(Engine::New, "api", json!({}));
    let path = ns.hrtop.state_dir().join("journal.jsonl");
    fs::create_dir_all(ns.hrtop.state_dir()).unwrap();
    fs::write(&path, JOURNAL).unwrap();
    act(&ns, "suspend api");
    assert!(fs::read_to_string(&path).unwrap().starts_with(JOURNAL));

    let terminal = ns.hrtop.terminal(&format!("-n {}", ns.name), 240, 40);
    terminal.wait_for("api").press("J");
    let runs = [
        ("done", "Suspend"),
        ("done", "Clean up"),
        ("done", "Roll back"),
        ("unfinished", "Roll back"),
        ("failed", "timed out after 1s"),
    ];
    terminal.wait_until("every run, newest first", |screen| {
        let mut lines = screen.lines();
        runs.iter().all(|(outcome, title)| lines.any(|line| line.contains(outcome) && line.contains(title)))
    });
    terminal.wait_for("(can be undone)");
}
