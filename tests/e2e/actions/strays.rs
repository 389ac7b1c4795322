//! Deleting objects that carry a release's marks and are in none of its manifests.

use super::*;

const FIX: &str = "fix web stray-object";

/// The failed revision 2 makes these objects. Revision 3 starts from revision 1, and so leaves them behind.
pub(super) fn with_strays(ns: &Namespace, strays: impl IntoIterator<Item = Value>) {
    let chart = chart_of([config_map("web", json!({}))]);
    ns.deploy(Helm::V3, "web", &chart, json!({}));
    ns.deploy(Helm::V3, "web", &strays.into_iter().fold(chart.clone(), Chart::object), json!({}));
    ns.restate("web", 1, "deployed", 30);
    ns.restate("web", 2, "failed", 20);
    ns.deploy(Helm::V3, "web", &chart, json!({"again": true}));
}

#[test]
#[ignore = "needs a control plane"]
fn a_stray_is_deleted_and_its_backup_brings_it_back() {
    let ns = Namespace::new("stray");
    with_strays(&ns, [config_map("extra", json!({"a": "1"}))]);
    let report = act(&ns, FIX);
    assert_eq!(ns.hrtop.changes(), ["delete configmaps/extra"]);
    act(&ns, &format!("restore {}", report.backup_path()));
    assert_eq!(ns.get("ConfigMap", "extra")["data"], json!({"a": "1"}));
}

#[test]
#[ignore = "needs a control plane"]
fn data_and_dependents_survive_unless_data_may_be_deleted() {
    let ns = Namespace::live("stray");
    let owner = config_map("extra", json!({}));
    with_strays(&ns, [owner, config_map("holder", json!({}))]);
    ns.apply("operator", config_map("dependent", json!({})));
    ns.attach("ConfigMap", "dependent", &ns.get("ConfigMap", "extra"));
    ns.apply("operator", claim("data"));
    ns.await_bound("data");
    ns.attach("PersistentVolumeClaim", "data", &ns.get("ConfigMap", "holder"));

    let report = Report::of(ns.run(&format!("{FIX} --yes -o json")).ok());
    report.explains("keep", "ConfigMap/holder", "PersistentVolumeClaim/data");
    assert_eq!(report.objects("delete"), ["ConfigMap/extra"]);
    ns.assert_survive(&["ConfigMap/dependent", "ConfigMap/holder", "PersistentVolumeClaim/data"]);

    let report = act(&ns, &format!("{FIX} --delete-data"));
    assert_eq!(report.objects("delete"), ["ConfigMap/holder", "PersistentVolumeClaim/data"]);
    ns.await_gone("PersistentVolumeClaim", "data");
}

#[test]
#[ignore = "needs a control plane"]
fn a_stray_that_is_wanted_again_while_the_plan_is_open_is_not_deleted() {
    let listed = |ns: &Namespace| ns.deploy(Helm::V3, "web", &chart_of([config_map("extra", json!({}))]), json!({}));
    let moved_to_git = |ns: &Namespace| {
        super::from_git::applied_by(ns, config_map("extra", json!({})), "apps");
    };
    let changes: [&dyn Fn(&Namespace); 2] = [&listed, &moved_to_git];
    for change in changes {
        let ns = Namespace::new("stray");
        with_strays(&ns, [config_map("extra", json!({}))]);
        let mut terminal = ns.hrtop.terminal(&format!("{FIX} -n {}", ns.name), 160, 200);
        terminal.wait_for("Type web to confirm");
        change(&ns);
        terminal.press("web\r");
        assert_eq!(terminal.wait_for_exit(), 2);
        assert_eq!(ns.hrtop.changes(), [""; 0]);
    }
}
