//! Previews an upgrade, and then has the real helm-controller make it.

use std::sync::Mutex;

use super::cases::{Case, FEATURES, KEPT, check_all, kept_cases, outcome};
use super::*;

/// What was foretold, and what happened.
fn preview_and_deploy(name: &str) -> (Value, Value) {
    let case = Case::new(name);
    let mut outcomes = try_once(&case);
    // On a busy machine the controller often renders a moment before the server lists a CRD that it has just created.
    for _ in 0..10 {
        if case.has_crds && outcomes.0 != outcomes.1 {
            outcomes = try_once(&case);
        }
    }
    outcomes
}

fn try_once(case: &Case) -> (Value, Value) {
    let spec =
        json!({"interval": "1h", "values": Case::first_values(), "install": {"serverSideApply": !case.is_client_side}});
    let flux = RealFlux::start(Namespace::new("invented"), &Chart::app(), spec);
    let ns = &flux.ns;
    let chart = case.stage(ns);
    let hrtop = with_renderers(&ns.hrtop, Helm::V4);
    std::fs::write(hrtop.home().join("next.tgz"), &chart).unwrap();
    let report = |words: &str| hrtop.run(&format!("{words} -n {} -o json --show-secrets", ns.name)).json();
    let foretold = outcome(ns, &report("preview web --chart next.tgz"));

    flux.serve("2.0.0", chart);
    flux.change(json!({"suspend": null}));
    let has_worked = wait_for("the upgrade", || {
        let release = flux.release();
        let is_current =
            |it: &&Value| it["type"] == "Released" && it["observedGeneration"] == release["metadata"]["generation"];
        let ended = items(&release["status"]["conditions"]).iter().find(is_current)?;
        text(&ended["reason"]).starts_with("Upgrade").then(|| ended["status"] == "True")
    });
    // With `preserveValues` it may go on upgrading.
    flux.change(json!({"suspend": true}));
    (foretold, if has_worked { outcome(ns, &report("diff manifest web --from 1 --to 2")) } else { json!("fails") })
}

fn disagreement(name: &str, foretold: &Value, actual: &Value) -> Option<String> {
    let only_in = |one: &Value, other: &Value| {
        if one.is_array() {
            items(one).iter().filter(|it| !items(other).contains(it)).cloned().collect()
        } else {
            one.clone()
        }
    };
    (foretold != actual)
        .then(|| format!("{name}\n  foretold {}\n  and got  {}", only_in(foretold, actual), only_in(actual, foretold)))
}

#[test]
#[ignore = "needs a helm-controller binary"]
fn invented_upgrades_go_as_foretold() {
    let mut dice = Dice(first_seed());
    let all = Vec::from_iter(FEATURES.iter().map(|(name, _)| *name));
    let names = Vec::from_iter((0..24).map(|_| dice.some(4, &all)[..4].join(" ")));
    check_all(&names, |name| {
        let (foretold, actual) = preview_and_deploy(name);
        disagreement(name, &foretold, &actual)
    });
}

/// With `HRTOP_TEST_KEEP` set, it writes what the controller did into the file of kept cases.
#[test]
#[ignore = "needs a helm-controller binary"]
fn the_kept_cases_are_what_the_controller_does() {
    let kept = kept_cases();
    let seen = Mutex::new(serde_json::Map::new());
    check_all(&Vec::from_iter(kept.keys().cloned()), |name| {
        let (foretold, actual) = preview_and_deploy(name);
        seen.lock().unwrap().insert(name.into(), actual.clone());
        disagreement(name, &foretold, &actual)
    });
    let seen = Value::Object(seen.into_inner().unwrap());
    if std::env::var_os("HRTOP_TEST_KEEP").is_some() {
        std::fs::write(KEPT, format!("{seen:#}\n")).unwrap();
    }
    assert_eq!(seen, Value::Object(kept_cases()));
}
