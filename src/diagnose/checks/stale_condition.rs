use crate::diagnose::{Check, Code, Facts, Finding, Remedy, Severity, State};
use crate::flux::Obstacle;
use crate::helm::Status;

pub const CODE: Code = &Check {
    name: "stale-condition",
    meaning: "The status reports a failure, but a later revision succeeded.",
    explanation: EXPLANATION,
    fix: Some("Reconciles"),
    severities: &[Severity::Warning],
    state: State::Stale,
    disproves: &[super::release_failed::CODE],
    ..Check::of(check)
};

const EXPLANATION: &str = "\
The HelmRelease still reports a failure from before the newest revision was deployed. Do not roll back because of
it. The fix requests a reconcile, so that Flux updates the status.

A later rollback does not count as a success, and a failed Helm test is not reported here.";

fn check(facts: &Facts) -> Option<Finding> {
    // A rollback follows a failure without ending it.
    let newest = facts.newest().filter(|newest| newest.status == Status::Deployed && newest.rollback_of().is_none())?;
    let revision = newest.revision();
    let hr = facts.active_hr().filter(|hr| hr.known_revision.is_none_or(|known| known < revision))?;
    let condition = hr.blocked_by(Obstacle::Release).or(hr.blocked_by(Obstacle::Other))?;
    // A failed test follows a good revision. The legacy operator's reason for one is the only sign of it.
    let is_failure = condition.reason.contains("Failed") && !condition.reason.contains("Test");
    if !is_failure || condition.since?.as_second() >= newest.deployed_at?.as_second() {
        return None;
    }
    let summary = format!("its status reports a failure, but revision {revision} succeeded after that");
    let deployed = format!("revision {revision} was deployed {}", facts.ago(newest.deployed_at));
    let advice =
        "The status is out of date, so do not roll back because of it. Reconcile the HelmRelease to update it.";
    let finding = Finding::new(CODE, Severity::Warning, summary).proved(false);
    Some(finding.evidence([facts.quote(condition), deployed]).fix(advice, Remedy::Reconcile))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::checks;
    use crate::diagnose::testing::*;

    #[test]
    fn only_a_failure_older_than_the_good_revision_is_stale() {
        let codes = |minutes| {
            let scene = Scene::new([Rev::new(1).minutes_ago(60)]).hr(Hr::new("web").condition(
                "Ready",
                "False",
                "UpgradeFailed",
                "no",
                minutes,
            ));
            scene.findings().iter().map(|finding| finding.code).collect::<Vec<_>>()
        };
        assert_eq!((codes(600), codes(5)), (vec![CODE], vec![checks::release_failed::CODE]));
    }
}
