//! An uninstall, or the deletion of a HelmRelease, that should have ended by now.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::helm::Status;
use crate::text::age;

pub fn check(facts: &Facts) -> Option<Finding> {
    let finding = |summary: String| Finding::new(Code::StuckDeleting, Severity::Critical, summary).proved(false);
    let is_late =
        |newest: &&crate::helm::Summary| newest.deadline(facts.timeout()).is_some_and(|deadline| deadline < facts.now);
    if let Some(newest) = facts.newest().filter(|newest| newest.status == Status::Uninstalling).filter(is_late) {
        // Flux would start the uninstall again at once, and it would fail as before.
        let is_retried = facts.hr().is_some_and(|hr| hr.deleting_since.is_some() && !hr.is_suspended());
        let advice = if is_retried {
            "Its HelmRelease was deleted, and Flux keeps trying to uninstall it. Correct what fails, or set spec.uninstall.disableHooks."
        } else {
            "To keep the app, unlock it and upgrade. To be rid of it, finish the uninstall with a cleanup."
        };
        return Some(
            finding(format!("uninstalling for {}; some objects may be gone", age(newest.began_at(), facts.now)))
                .cause("uninstalling")
                .evidence([format!(
                    "revision {} became uninstalling {}, and its timeout has passed",
                    newest.revision(),
                    facts.ago(newest.began_at())
                )])
                .fix(advice, (!is_retried).then_some(Remedy::Unlock)),
        );
    }
    // An uninstall may wait for its hooks and then for its objects.
    let hr = facts.hr().filter(|hr| hr.has_finalizer && facts.is_older_than(hr.deleting_since, hr.timeout * 2))?;
    Some(
        finding(format!("deleted {}, but Flux's finalizer is still on it", facts.ago(hr.deleting_since)))
            .cause("finalizer")
            .evidence([format!("metadata.deletionTimestamp was set {}, and finalizers.fluxcd.io remains", facts.ago(hr.deleting_since))])
            .evidence(hr.ready().filter(|ready| ready.is_false()).map(|ready| facts.quote(ready)))
            .fix("Check that the controller runs and may uninstall. Remove the finalizer last: that leaves the release and its objects behind.", None),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn an_old_uninstall_is_stuck_and_a_new_one_is_not() {
        let since = |minutes| {
            Scene::new([Rev::new(1).status("uninstalling").with("info.deleted", minutes_ago(minutes).to_string())])
                .find(Code::StuckDeleting)
        };
        assert_eq!((since(60).unwrap().cause, since(1)), (Some("uninstalling"), None));
    }

    #[test]
    fn only_fluxs_own_finalizer_counts() {
        let held_by = |name: &str| {
            Scene::managed(|hr| {
                hr.with("metadata.deletionTimestamp", minutes_ago(60).to_string())
                    .with("metadata.finalizers", vec![name])
            })
            .find(Code::StuckDeleting)
        };
        assert_eq!(
            (held_by("finalizers.fluxcd.io").unwrap().cause, held_by("example.com/other")),
            (Some("finalizer"), None)
        );
    }
}
