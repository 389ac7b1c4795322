use crate::diagnose::{Check, Code, Facts, Finding, Gap, Remedy, Severity, Stage, State};
use crate::helm::Status;
use crate::text::some_of;

pub const CODE: Code = &Check {
    name: "values-not-applied",
    meaning: "The values have changed, and are not deployed yet.",
    explanation: EXPLANATION,
    fix: Some("Reconciles"),
    severities: &[Severity::Warning, Severity::Info],
    state: State::Outdated,
    stage: Some(Stage::HelmRelease),
    gap: |_| Some(Gap::Desired),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
Usually someone edited a ConfigMap or Secret in `valuesFrom`, and Flux has not reconciled since.
`hrtop diff desired NAME` shows the difference, and the fix deploys it now.

The severity is info until one reconcile interval has passed. A changed spec also gets the HelmRelease's timeout,
because it may be queued behind other releases. A HelmRelease that is suspended or not Ready is not reported here.

Since Flux 2.7, edits are deployed at once if the ConfigMap or Secret has the label
`reconcile.fluxcd.io/watch: Enabled`.";

fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.active_hr()?;
    let newest = facts.newest()?;
    let desired = facts.seen.desired.as_ref()?;
    // When it is not ready or has a rival, another finding says why the values have not arrived.
    let is_settled = hr.is_ready() && facts.release.claimants.len() == 1 && newest.status == Status::Deployed;
    if !is_settled || desired.differing.is_empty() {
        return None;
    }
    // Whichever side moved last, the controller gets one interval to notice.
    // A new spec is in its queue already, where it may have to wait until another release has timed out.
    let is_queued = hr.observed_generation < hr.generation;
    let patience = if is_queued { hr.interval + hr.timeout } else { hr.interval };
    let is_overdue = facts.is_older_than(desired.changed_at.max(newest.deployed_at), patience);
    let severity = if is_overdue { Severity::Warning } else { Severity::Info };
    let state = if is_overdue { "not applied" } else { "waiting for the next reconcile" };
    let summary = format!("new values {state}: {}", some_of(&desired.differing, 3));
    let written = facts.ago(desired.changed_at);
    let evidence = [
        format!("the desired values differ from revision {} in {}", newest.revision(), some_of(&desired.differing, 8)),
        format!(
            "the values were last changed {written}, and that revision was deployed {}",
            facts.ago(newest.deployed_at)
        ),
    ];
    let advice = if hr.values_from.is_empty() {
        "Reconcile the HelmRelease to apply the new values."
    } else {
        "Reconcile the HelmRelease to apply the new values. Flux 2.7 and later apply changes to a ConfigMap or Secret \
        in spec.valuesFrom at once if it has the label reconcile.fluxcd.io/watch=Enabled."
    };
    Some(Finding::new(CODE, severity, summary).evidence(evidence).fix(advice, Remedy::Reconcile))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::DesiredFacts;
    use crate::diagnose::testing::*;

    fn severity(minutes: i64, change: impl FnOnce(Hr) -> Hr) -> Option<Severity> {
        let desired = DesiredFacts {
            differing: vec![crate::json::FieldPath::of_keys(["a"])],
            changed_at: Some(minutes_ago(minutes)),
            ..DesiredFacts::default()
        };
        let scene = Scene::managed(|hr| change(hr.with("spec.interval", "2m")));
        scene.seeing(|seen| seen.desired = Some(desired)).find(CODE).map(|finding| finding.severity)
    }

    #[test]
    fn it_is_a_note_until_the_interval_has_passed_and_nothing_while_suspended() {
        assert_eq!(severity(1, |hr| hr), Some(Severity::Info));
        assert_eq!(severity(3, |hr| hr), Some(Severity::Warning));
        assert_eq!(severity(3, |hr| hr.with("spec.suspend", true)), None);
    }

    #[test]
    fn a_spec_that_waits_in_the_queue_gets_a_timeout_longer() {
        let queued = |hr: Hr| hr.with("metadata.generation", 9);
        assert_eq!([severity(3, queued), severity(8, queued)], [Some(Severity::Info), Some(Severity::Warning)]);
    }
}
