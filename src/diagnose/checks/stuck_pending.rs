use crate::diagnose::{Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::text::age;

pub const CODE: Code = &Check {
    name: "stuck-pending",
    meaning: "Helm says that another operation is in progress.",
    fix: Some("Marks the revision failed"),
    severities: &[Severity::Critical],
    state: State::Stuck,
    stage: Some(Stage::Revision),
    hides: &[super::rollout_failing::CODE, super::stuck_progressing::CODE],
    needs_live_objects: true,
    ..Check::of(check)
};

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
