use crate::diagnose::failure::Failure;
use crate::diagnose::objects::Sight;
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::flux::Obstacle;
use crate::helm::Status;
use crate::text::age;

pub const CODE: Code = &Check {
    name: "stuck-deleting",
    meaning: "An uninstall or a deletion did not finish.",
    explanation: EXPLANATION,
    fix: Some("Marks the revision failed"),
    severities: &[Severity::Critical],
    state: State::Stuck,
    stage: Some(Stage::HelmRelease),
    hides: &[super::release_failed::CODE, super::stuck_progressing::CODE],
    ..Check::of(check)
};

const EXPLANATION: &str = "\
Some of the release's objects may already be gone. hrtop reports this at once if Flux says that the uninstall
failed. Otherwise it waits for the time that `hrtop explain stuck-pending` gives, or for twice the timeout if only
the finalizer remains.

- `uninstalling`: An uninstall was interrupted or keeps failing. To keep the app, run the fix and then upgrade. To
  remove it, run `hrtop cleanup NAME`.
- `kind-not-served`: The CRD of one of its objects was deleted first. Install it again until the uninstall has
  finished.
- `finalizer`: The HelmRelease was deleted, but still has Flux's finalizer. Check that helm-controller is running
  and may uninstall the release. Remove the finalizer only as a last resort, because the release then stays
  installed.

The fix is the same unlock as for `stuck-pending`, and refuses in the same cases. It is not offered while Flux keeps
trying to uninstall, because Flux would start again at once. If Flux fails on a `pre-delete` hook, correct the hook
or set `spec.uninstall.disableHooks`.";

const KEEPS_TRYING: &str = "Its HelmRelease was deleted, and Flux keeps trying to uninstall it.";

fn check(facts: &Facts) -> Option<Finding> {
    failing_uninstall(facts).or_else(|| unfinished_uninstall(facts)).or_else(|| remaining_finalizer(facts))
}

fn stuck(summary: impl Into<String>) -> Finding {
    Finding::new(CODE, Severity::Critical, summary.into())
}

fn failing_uninstall(facts: &Facts) -> Option<Finding> {
    let reported = facts.active_hr()?.blocked_by(Obstacle::Uninstall)?;
    if let Some(finding) = kind_not_served(facts) {
        return Some(finding.evidence([facts.quote(reported)]));
    }
    let failure = Failure::of(facts);
    let way_out = if failure.cause == Cause::FailedHook {
        "Fix the hook, or set spec.uninstall.disableHooks. That is safer than removing the finalizer, which \
        leaves the release and its objects behind."
    } else {
        "Fix the error shown above. Remove the finalizer only as a last resort, because that leaves the release \
        and its objects behind."
    };
    let cause = if facts.status() == Status::Uninstalling { Cause::Uninstalling } else { Cause::Finalizer };
    let finding = failure.explain(stuck("it cannot be uninstalled")).cause(cause).evidence([facts.quote(reported)]);
    Some(finding.fix(format!("{KEEPS_TRYING} {way_out}"), None))
}

/// Helm cannot delete an object whose kind is gone, and its error does not say which that is.
fn kind_not_served(facts: &Facts) -> Option<Finding> {
    let members = facts.objects.tree.members.iter();
    let unserved: Vec<_> = members.filter(|member| matches!(member.sight, Sight::KindGone)).collect();
    let id = &unserved.first()?.id;
    let finding = stuck(format!("the kind of {id} is no longer served; it cannot be uninstalled"))
        .cause(Cause::KindNotServed)
        .evidence(unserved.iter().take(8).map(|member| facts.objects.describe(member)));
    let advice = format!("{KEEPS_TRYING} Install the CRD of {} again until the uninstall has finished.", id.kind);
    Some(finding.fix(advice, None))
}

fn unfinished_uninstall(facts: &Facts) -> Option<Finding> {
    let newest = facts.newest().filter(|newest| newest.status == Status::Uninstalling)?;
    if newest.deadline(facts.timeout())? >= facts.now {
        return None;
    }
    let began = newest.began_at();
    let evidence =
        format!("revision {} became uninstalling {}, and its timeout has passed", newest.revision(), facts.ago(began));
    let finding = stuck(format!("uninstalling for {}; some objects may be gone", age(began, facts.now)))
        .proved(false)
        .cause(Cause::Uninstalling)
        .evidence([evidence])
        .evidence(newest.failed_hook.iter().map(|hook| format!("its hook {hook} did not succeed")));
    // Flux would start the uninstall again at once, and it would fail as before.
    if facts.active_hr().is_some_and(|hr| hr.deleting_since.is_some()) {
        return Some(finding.fix(
            format!("{KEEPS_TRYING} Fix whatever makes the uninstall fail, or set spec.uninstall.disableHooks."),
            None,
        ));
    }
    let advice = "To keep the app, unlock the release, which marks this revision as failed, and then upgrade \
        it. To remove the app, finish the uninstall with hrtop's cleanup.";
    Some(finding.fix(advice, Remedy::Unlock))
}

fn remaining_finalizer(facts: &Facts) -> Option<Finding> {
    // An uninstall may wait for its hooks and then for its objects.
    let hr = facts.hr().filter(|hr| hr.has_finalizer && facts.is_older_than(hr.deleting_since, hr.timeout * 2))?;
    let when = facts.ago(hr.deleting_since);
    let advice = "Check that the controller is running and has permission to uninstall the release. Remove the \
        finalizer only as a last resort, because that leaves the release and its objects behind.";
    let finding = stuck(format!("deleted {when}, but Flux's finalizer is still on it"))
        .proved(false)
        .cause(Cause::Finalizer)
        .evidence([format!("metadata.deletionTimestamp was set {when}, and finalizers.fluxcd.io remains")])
        .evidence(hr.error().map(|error| facts.quote(error)));
    Some(finding.fix(advice, None))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn an_old_uninstall_is_stuck_and_a_new_one_is_not() {
        let since = |minutes| {
            Scene::new([Rev::new(1).status("uninstalling").with("info.deleted", minutes_ago(minutes).to_string())])
                .find(CODE)
        };
        assert_eq!((since(60).unwrap().cause, since(1)), (Some(Cause::Uninstalling), None));
    }

    #[test]
    fn only_fluxs_own_finalizer_counts() {
        let held_by = |name: &str| {
            Scene::managed(|hr| {
                hr.with("metadata.deletionTimestamp", minutes_ago(60).to_string())
                    .with("metadata.finalizers", vec![name])
            })
            .find(CODE)
        };
        assert_eq!(
            (held_by("finalizers.fluxcd.io").unwrap().cause, held_by("example.com/other")),
            (Some(Cause::Finalizer), None)
        );
    }
}
