use std::time::Duration;

use crate::diagnose::{Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::helm::Status;
use crate::text::age;

pub const CODE: Code = &Check {
    name: "stuck-progressing",
    meaning: "The HelmRelease has been reconciling for too long.",
    explanation: EXPLANATION,
    fix: Some("Reconciles"),
    severities: &[Severity::Warning],
    state: State::Stuck,
    stage: Some(Stage::HelmRelease),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
The HelmRelease's Ready condition has been Unknown for over 30 minutes, and for more than twice as long as one
reconcile may take. That allows one timeout for the upgrade, one for a rollback, and one for each hook that Helm
waits for. A suspended HelmRelease is not reported.

The fix requests a reconcile, which usually clears it. If nothing happens, read the log of helm-controller and
restart it.";

/// A busy controller can leave a release waiting for a worker, however short its timeout is.
const SHORTEST_PATIENCE: Duration = Duration::from_secs(1800);
/// How often a pass may use up its timeout, if the hooks have not been counted.
const USUAL_WAITS: u32 = 4;

fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.active_hr()?;
    let ready = hr.ready().filter(|ready| ready.is_unknown())?;
    let waits = facts.newest().map_or(USUAL_WAITS, |newest| newest.waits_in_a_pass);
    let longest_pass = hr.timeout.max(hr.test_timeout).saturating_mul(waits);
    if !facts.is_older_than(ready.since, longest_pass.saturating_mul(2).max(SHORTEST_PATIENCE)) {
        return None;
    }
    let summary = format!("Ready has been Unknown for {}, far longer than its timeout", age(ready.since, facts.now));
    let mut finding = Finding::new(CODE, Severity::Warning, summary).evidence([facts.quote(ready)]);
    if facts.status() == Status::Deployed {
        finding = finding.evidence(["its newest revision is deployed, so no Helm operation is running"]);
    }
    Some(finding.fix(
        "Reconcile the HelmRelease. If nothing happens, read the log of helm-controller and restart it.",
        Remedy::Reconcile,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn how_long_is_too_long_depends_on_the_timeout() {
        let codes = |minutes, timeout: &str| {
            Scene::managed(|hr| {
                hr.with("spec.timeout", timeout).condition("Ready", "Unknown", "Progressing", "", minutes)
            })
            .codes()
        };
        assert_eq!([codes(10, "5m"), codes(90, "5m"), codes(90, "1h")], [vec![], vec![CODE], vec![]]);
    }
}
