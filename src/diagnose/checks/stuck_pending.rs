use crate::diagnose::{Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::text::age;

pub const CODE: Code = &Check {
    name: "stuck-pending",
    meaning: "Helm says that another operation is in progress.",
    explanation: EXPLANATION,
    fix: Some("Marks the revision failed"),
    severities: &[Severity::Critical],
    state: State::Stuck,
    stage: Some(Stage::Revision),
    hides: &[super::rollout_failing::CODE, super::stuck_progressing::CODE],
    needs_live_objects: true,
    ..Check::of(check)
};

const EXPLANATION: &str = "\
The newest revision has been pending for too long, usually because Helm was killed during an upgrade. This blocks
every upgrade, but the app keeps running.

1. Make sure that no pipeline or person is still running Helm. Helm does not store its `--timeout`, so the
   revision's age does not prove that.
2. Run the fix, or `hrtop unlock NAME`. It backs up the stored revision and marks it failed. None of the release's
   objects changes.
3. Upgrade again, or roll back.

The timeout is the HelmRelease's, or 5 minutes without one. hrtop allows it once for the operation and once for each
run of a Job or Pod hook, and adds a minute. It neither reports nor unlocks a younger revision. But `hrtop unlock`
works at once if your own journal shows that the revision is from an hrtop process that died.

The fix refuses while one of the revision's hooks is running. Wait for the hook, or delete it if it is stuck. It
also refuses a Helm 2 release.

Since Flux 2.2, helm-controller unlocks its own releases. If it has not, check that it is running.";

fn check(facts: &Facts) -> Option<Finding> {
    let newest = facts.newest().filter(|newest| newest.status.is_pending())?;
    if newest.deadline(facts.timeout())? >= facts.now {
        return None;
    }
    let status = newest.status;
    let began = newest.began_at();
    let summary = format!("{status} for {}, which blocks every upgrade", age(began, facts.now));
    let since =
        format!("revision {} became {status} {}, and its timeout has passed", newest.revision(), facts.ago(began));
    let advice = "Make sure that no helm command is still running, then unlock the release. Unlocking marks the \
        revision as failed and changes nothing else.";
    let finding = Finding::new(CODE, Severity::Critical, summary)
        .proved(false)
        .evidence([since])
        .evidence(newest.failed_hook.iter().map(|hook| format!("it was waiting for hook {hook}")));
    Some(finding.fix(advice, Remedy::Unlock))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn pending_is_stuck_only_after_its_own_timeout() {
        let pending = || Scene::new([Rev::new(1).status("pending-upgrade").minutes_ago(20)]);
        assert_eq!(pending().find(CODE).unwrap().remedy, Some(Remedy::Unlock));
        assert_eq!(pending().hr(Hr::new("web").with("spec.timeout", "30m")).find(CODE), None);
    }
}
