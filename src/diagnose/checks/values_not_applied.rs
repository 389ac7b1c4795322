//! A HelmRelease that says Ready while the values it asks for are not the deployed ones.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::helm::Status;
use crate::text::some_of;

pub fn check(facts: &Facts) -> Option<Finding> {
    // When it is not ready or has a rival, another finding says why the values have not arrived.
    let hr = facts.active_hr().filter(|hr| hr.is_ready() && facts.release.claimants.len() == 1)?;
    let newest = facts.newest().filter(|newest| newest.status == Status::Deployed)?;
    let desired = facts.seen.desired.as_ref().filter(|desired| !desired.differing.is_empty())?;
    // Whichever side moved last, the controller gets one interval to notice.
    let is_overdue = facts.is_older_than(desired.changed_at.max(newest.deployed_at), hr.interval);
    let (severity, lead) = if is_overdue {
        (Severity::Warning, "not applied")
    } else {
        (Severity::Info, "waiting for the next reconcile")
    };
    Some(
        Finding::new(Code::ValuesNotApplied, severity, format!("new values {lead}: {}", some_of(&desired.differing, 3)))
            .evidence([
                format!("the desired values differ from revision {} in {}", newest.revision(), some_of(&desired.differing, 8)),
                format!("they were last written {}; that revision was deployed {}", facts.ago(desired.changed_at), facts.ago(newest.deployed_at)),
            ])
            .fix("Reconcile to apply them. From Flux 2.7, the label reconcile.fluxcd.io/watch=Enabled on a referenced object applies its edits at once.", Remedy::Reconcile),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::DesiredFacts;
    use crate::diagnose::testing::*;

    fn severity(minutes: i64, is_suspended: bool) -> Option<Severity> {
        let desired = DesiredFacts {
            differing: vec![crate::json::FieldPath::of_keys(["a"])],
            problems: Vec::new(),
            changed_at: Some(minutes_ago(minutes)),
        };
        let scene =
            Scene::managed(|hr| hr.with("spec.suspend", is_suspended)).seeing(|seen| seen.desired = Some(desired));
        scene.find(Code::ValuesNotApplied).map(|finding| finding.severity)
    }

    #[test]
    fn it_is_a_note_until_the_interval_has_passed_and_nothing_while_suspended() {
        assert_eq!(
            [severity(1, false), severity(60, false), severity(60, true)],
            [Some(Severity::Info), Some(Severity::Warning), None]
        );
    }
}
