use crate::diagnose::attempt::failed_condition;
use crate::diagnose::failure::{Failure, Outlook};
use crate::diagnose::{Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::helm::Status;

pub const CODE: Code = &Check {
    name: "release-failed",
    meaning: "The last install or upgrade failed.",
    fix: Some("Rolls back, or recreates an object"),
    severities: &[Severity::Critical],
    state: State::Failed,
    stage: Some(Stage::Revision),
    hides: &[super::rollout_failing::CODE],
    needs_live_objects: true,
    ..Check::of(check)
};

fn check(facts: &Facts) -> Option<Finding> {
    let reported = facts.hr().filter(|_| !facts.is_held_after_rollback()).and_then(failed_condition);
    let has_failed_revision = facts.status() == Status::Failed;
    if reported.is_none() && !has_failed_revision && !facts.is_retrying() {
        return None;
    }
    let failure = Failure::of(facts);
    let (next_step, remedy) = next_step(facts, &failure);
    let finding = failure.explain(Finding::new(CODE, Severity::Critical, outcome(facts)));
    let finding = finding.evidence(reported.map(|condition| facts.quote(condition)));
    Some(finding.fix(format!("{}{next_step}", failure.advice), remedy))
}

fn outcome(facts: &Facts) -> &'static str {
    let is_remediated = facts.hr().is_some_and(|hr| hr.is_remediated()) && facts.status() != Status::Failed;
    let is_install = facts.hr().is_some_and(|hr| hr.retries.is_install && hr.retries.failures > 0);
    if facts.is_retrying() {
        "it failed, and Flux is trying again"
    } else if is_remediated && is_install {
        "the install failed and was uninstalled"
    } else if is_remediated {
        "the upgrade failed and was rolled back"
    } else {
        "the release failed"
    }
}

fn next_step(facts: &Facts, failure: &Failure) -> (String, Option<Remedy>) {
    let hr = facts.active_hr();
    match (&failure.outlook, failure.way_back) {
        (Outlook::WorksAfter(remedy), _) => (String::new(), Some(remedy.clone())),
        (Outlook::Works, _) if hr.is_some() => (" Reconcile to try again now.".into(), Some(Remedy::Reconcile)),
        (Outlook::Works, _) => (" Run the upgrade again, so that Helm marks the release as deployed.".into(), None),
        (Outlook::FailsAgain | Outlook::MayWork | Outlook::MayWorkAfter(_), Some(revision)) => (
            format!(
                " If the failed upgrade is doing harm, first roll back to revision {revision}. A rollback \
                does not undo a database migration."
            ),
            Some(Remedy::RollBack(revision)),
        ),
        (Outlook::MayWorkAfter(remedy), None) => (String::new(), Some(remedy.clone())),
        (Outlook::FailsAgain | Outlook::MayWork, None) => (String::new(), None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::Cause;
    use crate::diagnose::testing::*;

    fn failed(revision: u32, error: &str) -> Rev {
        Rev::new(revision)
            .image("app:2")
            .status("failed")
            .with("info.description", format!("Upgrade \"web\" failed: {error}"))
    }

    #[test]
    fn the_first_error_is_the_cause_and_the_way_back_skips_failures() {
        let finding = Scene::new([Rev::new(1), failed(2, "spec.selector: field is immutable"), failed(3, "timed out")])
            .find(CODE)
            .unwrap();
        assert_eq!((finding.cause, finding.remedy), (Some(Cause::ImmutableField), Some(Remedy::RollBack(1))));
    }

    #[test]
    fn a_failure_that_wrote_no_revision_comes_from_the_condition() {
        let message = "Helm upgrade failed for release shop/web with chart app@1.0.0: invalid ownership metadata";
        let finding =
            Scene::managed(|hr| hr.condition("Ready", "False", "UpgradeFailed", message, 1)).find(CODE).unwrap();
        assert_eq!(
            (finding.cause, &*finding.summary),
            (Some(Cause::OwnershipConflict), "invalid ownership metadata; the release failed")
        );
    }

    #[test]
    fn an_old_failure_is_only_history() {
        assert_eq!(Scene::new([failed(1, "timed out"), Rev::new(2)]).findings(), []);
    }

    #[test]
    fn the_failure_stands_while_the_controller_tries_again() {
        let retrying = |previous: Rev| {
            let hr = Hr::new("web").condition("Ready", "Unknown", "Progressing", "Running 'upgrade' action", 0);
            let again = Rev::new(3).status("pending-upgrade").minutes_ago(0);
            Scene::new([Rev::new(1), previous, again]).hr(hr.with("status.upgradeFailures", 1)).codes()
        };
        assert_eq!(retrying(failed(2, "boom")), [CODE]);
        assert!(retrying(Rev::new(2)).is_empty());
    }

    #[test]
    fn a_wait_that_a_newer_spec_interrupted_is_no_failure() {
        assert!(Scene::managed(|hr| hr.condition("Ready", "False", "HealthCheckCanceled", "", 0)).codes().is_empty());
    }
}
