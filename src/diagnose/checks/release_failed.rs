use crate::diagnose::attempt::failed_condition;
use crate::diagnose::failure::{Failure, Outlook};
use crate::diagnose::{Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::helm::Status;

pub const CODE: Code = &Check {
    name: "release-failed",
    meaning: "The last install or upgrade failed.",
    explanation: EXPLANATION,
    fix: Some("Rolls back, or recreates an object"),
    severities: &[Severity::Critical],
    state: State::Failed,
    stage: Some(Stage::Revision),
    hides: &[super::rollout_failing::CODE],
    needs_live_objects: true,
    ..Check::of(check)
};

const EXPLANATION: &str = "\
If Flux has rolled back, the old version runs, but Git still asks for the broken one. The finding stays while Flux
retries.

1. Check whether a database migration ran. The old version may not work with the migrated data.
2. If the failed upgrade is doing harm, roll back to the revision that the finding names.
3. Correct or revert the change in Git. If the HelmRelease is suspended, run `hrtop resume NAME`.

Helm's own error is often only `context deadline exceeded`, so the finding begins with the cause:

- `pods-not-ready`: A pod crashes or cannot start. Read its log (`l` in the dashboard) and its events.
- `object-not-ready`: Helm waited in vain for another object, such as a volume claim. Fix what it reports.
- `failed-hook`: Read the hook's log, or fix what kept its pod from starting. A migration may be half done.
- `failed-test`: The upgrade was applied, and then a Helm test failed. Read the test pod's log.
- `leftover-hook`: A hook without the delete policy `before-hook-creation` is blocked by the object from its last
  run. Run the fix.
- `strategy-switch`: The chart asks for `Recreate` or `OnDelete`, but a server-side apply leaves the default
  `rollingUpdate` on the live workload. Run the fix.
- `immutable-field`: Kubernetes does not let this field change, even in a forced upgrade. Revert it in Git, or run
  the fix.
- `kind-not-served`: The cluster lacks a kind or an API version. Install its CRD, or update the chart.
- `ownership-conflict`: An object exists and is not this release's. Find its owner before you adopt or delete it.
- `schema-error`: The values or the rendered objects do not match their schema. Correct the values or the chart.
- `record-too-large`: The revision is too large to store. See `hrtop explain record-near-limit`.
- `timeout`: No object explains the timeout. If all have become ready since, try again. Otherwise raise the timeout,
  but only if the rollout was making progress.
- `error`: This is any other failure. Read Helm's message in the finding.

A newer error on the HelmRelease is preferred to a failed revision, because a template error creates no revision.
Pods explain only a timeout, and only those of the failed attempt count. If they are gone, hrtop uses their events,
and what an open dashboard saw. For an install that Flux uninstalled again, it may have to guess the pods by name,
and the cause is then only `likely`.

The fix usually rolls back to the last revision that worked. After a timeout that has cleared, it reconciles. It can
also delete a pod that blocks a StatefulSet (see `hrtop explain service-down`), or remove one of these obstacles:

- It deletes a left-over hook, which must have the annotation `helm.sh/hook` and be a hook in one of the last 10
  revisions. Save the log first, because the backup lacks it. If the hook is still running, you confirm by typing
  the release's name.
- It sets the new update strategy and removes `rollingUpdate` in one write, then gives the field back to Helm. No
  pod is replaced, but a Deployment in the middle of a rollout stops its old pods at once. It refuses if the chart
  itself sets both.
- It deletes an object whose immutable field changed, so that the next upgrade makes it again. It refuses if the
  server would reject the new object, and warns if the server cannot say. If this interrupts anything, you confirm
  by typing the release's name.

A Deployment or DaemonSet loses its pods when it is deleted, and a Job runs again. A StatefulSet keeps its pods,
unless the new selector does not match them. Its volume claims stay, so a larger size applies only to new ones. A
Service, ConfigMap, role binding, disruption budget, or storage, priority or ingress class is missing until the
upgrade. hrtop recreates no other kind, nothing with an owner or a keep policy, and nothing whose volume claims
would be deleted. Except for a Job, Flux must be able to upgrade at once.

These three fixes refuse while the newest revision is pending. Afterwards hrtop resets the retries, and fails unless
the release becomes Ready. If that is interrupted, run `hrtop reconcile NAME --reset`. If the HelmRelease is
suspended or Flux is older than 2.2, the plan tells you to resume it. Without a HelmRelease, run `helm upgrade`.";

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
