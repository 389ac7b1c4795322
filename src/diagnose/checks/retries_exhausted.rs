use crate::diagnose::failure::{Failure, Outlook};
use crate::diagnose::{Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::flux::{HelmRelease, Obstacle};

pub const CODE: Code = &Check {
    name: "retries-exhausted",
    meaning: "The install or upgrade failed, and Flux has stopped trying.",
    explanation: EXPLANATION,
    fix: Some("Resets the retries, rolls back, or recreates an object"),
    severities: &[Severity::Critical],
    state: State::Stalled,
    stage: Some(Stage::Revision),
    hides: &[super::release_failed::CODE, super::rollout_failing::CODE],
    needs_live_objects: true,
    ..Check::of(check)
};

const EXPLANATION: &str = "\
helm-controller tries again only when the HelmRelease's spec changes or its retries are reset. It also stops at once
if the spec has an invalid CEL expression, or a reference that it may not follow.

1. If the service is down, run `hrtop rollback NAME REVISION` with the revision that the finding names. It names
   none if the upgrade stopped in a pre-upgrade hook, because Helm has then changed no object.
2. Correct the cause. `hrtop explain release-failed` lists the causes. If you correct it in Git, Flux starts a new
   attempt by itself.
3. If the cause was outside Git, run `hrtop reconcile NAME --reset`.

What the fix does depends on the cause. If hrtop can remove the obstacle, such as a left-over hook, it does that and
retries. If a retry may work, it resets the retries. If a retry would fail again, it rolls back, provided that there
is a revision to go back to.

The retries cannot be reset while the HelmRelease is suspended, or before Flux 2.2. On an older Flux, suspend and
resume the HelmRelease instead.";

fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.hr()?;
    let condition = hr.given_up()?;
    // A newer spec resets the counters, so the condition then describes the past.
    let is_about_older_spec = !hr.is_suspended() && (0..hr.generation).contains(&hr.observed_generation);
    if is_about_older_spec || facts.is_held_after_rollback() {
        return None;
    }
    let outcome = if hr.blocked_by(Obstacle::Other).is_some() {
        "Flux will not try again"
    } else if condition.reason == "MissingRollbackTarget" {
        "there is nothing to roll back to"
    } else {
        "retries used up"
    };
    let failure = Failure::of(facts);
    let (next_step, remedy) = next_step(hr, &failure);
    let finding = failure.explain(Finding::new(CODE, Severity::Critical, outcome));
    let evidence = hr.error().filter(|error| !failure.quotes(error)).into_iter().chain([condition]);
    let finding = finding.evidence(evidence.map(|condition| facts.quote(condition)));
    Some(finding.fix(format!("{} {next_step}", failure.advice).trim_end(), remedy))
}

fn next_step(hr: &HelmRelease, failure: &Failure) -> (String, Option<Remedy>) {
    let can_reset = hr.controller.can_reset_retries && !hr.is_suspended();
    let reset = can_reset.then_some(Remedy::ResetRetries);
    let resume = "To make Flux try again, suspend the HelmRelease and then resume it.";
    let way_back = failure.way_back;
    let stop_damage = way_back
        .map(|revision| format!(" If the failed upgrade is doing harm, first roll back to revision {revision}."))
        .unwrap_or_default();
    match &failure.outlook {
        Outlook::WorksAfter(remedy) => (String::new(), Some(remedy.clone())),
        Outlook::MayWorkAfter(remedy) => (format!("Then try again.{stop_damage}"), Some(remedy.clone())),
        Outlook::Works if can_reset => {
            ("Reset the retries, so that Flux tries again. Nothing else is needed.".into(), reset)
        }
        Outlook::Works => (resume.into(), None),
        Outlook::FailsAgain => {
            (format!("A retry will fail until the cause is fixed.{stop_damage}"), way_back.map(Remedy::RollBack))
        }
        Outlook::MayWork if can_reset => {
            (format!("Then reset the retries, so that Flux tries again.{stop_damage}"), reset)
        }
        Outlook::MayWork => (format!("{resume}{stop_damage}"), None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use serde_json::json;

    fn stalled(hr: Hr) -> Scene {
        let failed = Rev::new(2)
            .image("app:2")
            .status("failed")
            .with("info.description", "Upgrade \"web\" failed: context deadline exceeded");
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
        let finding = stalled(Hr::new("web")).live(|object| object.pods = vec![pod]).find(CODE).unwrap();
        assert_eq!(finding.summary, "a pod cannot pull image app:2 (ImagePullBackOff); retries used up");
        assert_eq!(finding.remedy, Some(Remedy::RollBack(1)), "a reset would fail again");
        assert!(finding.evidence.iter().any(|fact| fact.starts_with("deploy blocked, service up")));
    }

    #[test]
    fn a_condition_from_an_older_spec_is_only_history() {
        assert_eq!(stalled(Hr::new("web").with("metadata.generation", 2)).find(CODE), None);
    }

    #[test]
    fn a_reset_is_enough_once_the_pods_are_ready() {
        let finding = stalled(Hr::new("web")).workload(serving(2, 2)).live(|_| ()).find(CODE).unwrap();
        assert!(finding.fix.contains("Nothing else is needed"), "{}", finding.fix);
        assert_eq!(finding.remedy, Some(Remedy::ResetRetries));
    }

    #[test]
    fn a_refused_reference_stalls_it_too() {
        let denied = |hr: Hr, kind, status| hr.condition(kind, status, "AccessDenied", "references are not allowed", 1);
        let scene = Scene::managed(|hr| denied(denied(hr, "Ready", "False"), "Stalled", "True"));
        assert_eq!(scene.findings()[0].summary, "references are not allowed; Flux will not try again");
        assert_eq!(scene.state(), crate::diagnose::State::Stalled);
    }
}
