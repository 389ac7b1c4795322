//! A pending record whose writer must have died. It blocks every later upgrade.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::text::age;

pub fn check(facts: &Facts) -> Option<Finding> {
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
    let finding = Finding::new(Code::StuckPending, Severity::Critical, summary)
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
        assert_eq!(pending().find(Code::StuckPending).unwrap().remedy, Some(Remedy::Unlock));
        assert_eq!(pending().hr(Hr::new("web").with("spec.timeout", "30m")).find(Code::StuckPending), None);
    }
}
