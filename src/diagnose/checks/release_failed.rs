//! The last attempt to install or upgrade failed.

use super::{held_back, retries_exhausted, source_not_ready, stale_condition, values_unresolvable};
use crate::diagnose::cause::Failure;
use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::flux::{Condition, HelmRelease};
use crate::helm::Status;

/// A failure that the HelmRelease reports and that no other check explains.
fn reported<'a>(facts: &Facts, hr: &'a HelmRelease) -> Option<&'a Condition> {
    let is_explained = source_not_ready::reported(hr).or(values_unresolvable::reported(hr)).is_some()
        || stale_condition::check(facts).is_some()
        || hr.is_suspended() && held_back::manual_rollback(facts).is_some();
    let failing =
        if hr.has_failed_phase() { hr.conditions.iter().find(|condition| condition.is_bad()) } else { hr.ready() };
    failing.filter(|ready| {
        ready.is_false() && !is_explained && !matches!(ready.reason.as_str(), "DependencyNotReady" | "Progressing")
    })
}

pub fn check(facts: &Facts) -> Option<Finding> {
    let reported = facts.hr().and_then(|hr| reported(facts, hr));
    let has_failed_revision = facts.status() == Status::Failed;
    if (reported.is_none() && !has_failed_revision) || retries_exhausted::check(facts).is_some() {
        return None;
    }
    let is_remediated = facts.hr().and_then(|hr| hr.condition("Remediated")).is_some_and(Condition::is_true);
    let error = facts
        .hr()
        .and_then(|hr| hr.condition("Released"))
        .filter(|released| is_remediated && released.is_false())
        .or(reported);
    let failure = Failure::of(facts, error.map_or("its record could not be read", |condition| &condition.message));
    let lead = if is_remediated && !has_failed_revision { "failed and was rolled back" } else { "failed" };
    let back = facts
        .last_good()
        .filter(|good| has_failed_revision && !good.meta.key.driver.is_helm2())
        .map(|good| good.revision());
    let advice = back
        .map(|revision| {
            format!(" To stop the damage first, roll back to revision {revision}, unless a migration has run.")
        })
        .unwrap_or_default();
    let finding = failure.explain(Finding::new(Code::ReleaseFailed, Severity::Critical, lead));
    Some(
        finding
            .evidence(reported.map(|condition| facts.quote(condition)))
            .fix(format!("{}{advice}", failure.advice), back.map(Remedy::RollBack)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    fn failed(revision: u32, error: &str) -> Rev {
        Rev::new(revision).status("failed").with("info.description", format!("Upgrade \"web\" failed: {error}"))
    }

    #[test]
    fn the_first_error_is_the_cause_and_the_way_back_skips_failures() {
        let finding = Scene::new([Rev::new(1), failed(2, "spec.selector: field is immutable"), failed(3, "timed out")])
            .find(Code::ReleaseFailed)
            .unwrap();
        assert_eq!((finding.cause, finding.remedy), (Some("immutable-field"), Some(Remedy::RollBack(1))));
    }

    #[test]
    fn a_failure_that_wrote_no_revision_comes_from_the_condition() {
        let message = "Helm upgrade failed for release shop/web with chart app@1.0.0: invalid ownership metadata";
        let finding = Scene::managed(|hr| hr.condition("Ready", "False", "UpgradeFailed", message, 1))
            .find(Code::ReleaseFailed)
            .unwrap();
        assert_eq!(
            (finding.cause, &*finding.summary),
            (Some("ownership-conflict"), "failed: invalid ownership metadata")
        );
    }

    #[test]
    fn an_old_failure_is_only_history() {
        assert_eq!(Scene::new([failed(1, "timed out"), Rev::new(2)]).findings(), []);
    }
}
