//! A controller that has given up, and will not try again until something changes.

use super::held_back;
use crate::diagnose::cause::Failure;
use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::flux::{Condition, ControllerKind, HelmRelease};

fn given_up(hr: &HelmRelease) -> Option<&Condition> {
    let stalled = hr.condition("Stalled").filter(|stalled| {
        stalled.is_true() && matches!(stalled.reason.as_str(), "RetriesExceeded" | "MissingRollbackTarget")
    });
    stalled.or(hr.ready().filter(|ready| ready.is_false() && ready.message.contains("retries exhausted")))
}

pub fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.hr().filter(|hr| !(hr.is_suspended() && held_back::manual_rollback(facts).is_some()))?;
    // A newer spec resets the counters, so the condition then describes the past.
    let condition = given_up(hr)
        .filter(|_| hr.is_suspended() || hr.observed_generation >= hr.generation || hr.observed_generation < 0)?;
    let reported = hr.condition("Released").or(hr.ready()).unwrap_or(condition);
    let failure = Failure::of(facts, &reported.message);
    let lead = if condition.reason == "MissingRollbackTarget" {
        "failed with nothing to roll back to"
    } else {
        "retries used up"
    };
    let back = facts.last_good().filter(|_| facts.newest().is_some_and(|newest| newest.has_failed()));
    let way_back = back.filter(|good| !good.meta.key.driver.is_helm2()).map(|good| Remedy::RollBack(good.revision()));
    let back = back
        .map(|good| format!(" To stop the damage first, roll back to revision {}.", good.revision()))
        .unwrap_or_default();
    let (next, remedy) = match hr.controller {
        _ if failure.must_repeat() => ("Until then another attempt fails the same way.", way_back),
        ControllerKind::Current if !hr.is_suspended() => ("Then reset the retries.", Some(Remedy::ResetRetries)),
        _ => ("Resuming after a suspend makes it try again.", None),
    };
    let finding = failure.explain(Finding::new(Code::RetriesExhausted, Severity::Critical, lead));
    Some(finding.evidence([facts.quote(condition)]).fix(format!("{} {next}{back}", failure.advice), remedy))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use serde_json::json;

    fn stalled(hr: Hr) -> Scene {
        let failed =
            Rev::new(2).status("failed").with("info.description", "Upgrade \"web\" failed: context deadline exceeded");
        Scene::new([Rev::new(1), failed]).hr(hr.condition(
            "Stalled",
            "True",
            "RetriesExceeded",
            "Failed to upgrade after 1 attempt(s)",
            5,
        ))
    }

    #[test]
    fn the_pods_reason_replaces_the_timeout() {
        let status = json!({"name": "app", "image": "app:2", "state": {"waiting": {"reason": "ImagePullBackOff"}}});
        let pod =
            crate::k8s::Pod::new(&json!({"metadata": {"name": "web-1"}, "status": {"containerStatuses": [status]}}));
        let finding =
            stalled(Hr::new("web")).live(|object| object.pods = vec![pod]).find(Code::RetriesExhausted).unwrap();
        assert_eq!(finding.summary, "retries used up: a pod cannot pull image app:2 (ImagePullBackOff)");
        assert_eq!(finding.remedy, Some(Remedy::RollBack(1)), "a reset would fail again");
        assert!(finding.evidence.iter().any(|fact| fact.starts_with("deploy blocked, service up")));
    }

    #[test]
    fn a_condition_from_an_older_spec_is_only_history() {
        assert_eq!(stalled(Hr::new("web").with("metadata.generation", 2)).find(Code::RetriesExhausted), None);
    }
}
