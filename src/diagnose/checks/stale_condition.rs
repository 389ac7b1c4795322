//! A failure condition that a later, successful revision has overtaken.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::helm::Status;

pub fn check(facts: &Facts) -> Option<Finding> {
    // A rollback follows a failure without ending it, and a failed test follows a good revision.
    let newest = facts.newest().filter(|newest| newest.status == Status::Deployed && newest.rollback_of().is_none())?;
    let hr = facts.active_hr().filter(|hr| hr.known_revision.is_none_or(|known| known < newest.revision()))?;
    let condition = hr.ready().filter(|ready| {
        ready.is_false()
            && ready.reason.contains("Failed")
            && !ready.reason.contains("Test")
            && ready.reason != "ArtifactFailed"
    })?;
    condition.since.zip(newest.deployed_at).filter(|(failed, deployed)| failed.as_second() < deployed.as_second())?;
    Some(
        Finding::new(
            Code::StaleCondition,
            Severity::Warning,
            format!("says it failed, but revision {} succeeded after that", newest.revision()),
        )
        .proved(false)
        .evidence([
            facts.quote(condition),
            format!("revision {} was deployed {}", newest.revision(), facts.ago(newest.deployed_at)),
        ])
        .fix(
            "Reconcile so that the status catches up. Do not roll back on the strength of this condition.",
            Remedy::Reconcile,
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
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
        assert_eq!((codes(600), codes(5)), (vec![Code::StaleCondition], vec![Code::ReleaseFailed]));
    }
}
