//! Incidents and commits, as the commands print them for the demo.

use crate::support::*;

fn names(releases: &Value) -> Vec<&str> {
    items(releases).iter().map(|release| text(&release["name"])).collect()
}

#[test]
fn incidents_lead_the_doctor_and_a_dead_node_is_not_blamed_on_a_deploy() {
    let hrtop = Hrtop::offline();
    assert!(hrtop.run("--demo doctor").exits(1).stdout.starts_with("Incident: node prod-eu-d1"));

    let doctor = hrtop.run("--demo doctor -o json").exits(1).json();
    let [node, commit, ..] = items(&doctor["incidents"]) else { panic!("{doctor:#}") };
    assert_eq!((text(&node["kind"]), text(&node["name"]), &node["command"]), ("node", "prod-eu-d1", &Value::Null));
    // The forum was upgraded ten minutes before its node died.
    assert_eq!(names(&node["releases"]), ["superset", "loki", "forum"]);
    assert_eq!(commit["command"], "hrtop rollback --commit 5d2e9ab");
    assert_eq!(names(&commit["releases"]), ["cart", "pricing", "shipping"]);
}

#[test]
fn the_history_and_the_timeline_name_the_same_commit() {
    let hrtop = Hrtop::offline();
    let history = hrtop.run("--demo history cart -o json").ok().json();
    let [install, upgrade] = items(&history["revisions"]) else { panic!("{history:#}") };
    assert!(install["commit"].is_null() && text(&upgrade["commit"]).starts_with("5d2e9ab"), "{history:#}");

    let timeline = hrtop.run("--demo timeline -o json").ok().json();
    let is_its = |event: &&Value| event["kind"] == "commit" && event["commit"] == upgrade["commit"];
    let entries = Vec::from_iter(items(&timeline["events"]).iter().filter(is_its).map(|it| names(&it["releases"])));
    assert_eq!(entries, [["cart", "pricing", "shipping"]]);
}
