use crate::diagnose::drifted::{Drifted, SHOWN};
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Gap, Presence, Remedy, Severity, Stage, State};

pub const CODE: Code = &Check {
    name: "drift",
    meaning: "Live objects differ from what Helm deployed.",
    explanation: EXPLANATION,
    fix: Some("Undoes the drift"),
    severities: &[Severity::Warning, Severity::Info],
    state: State::Drifted,
    stage: Some(Stage::Objects),
    needs_live_objects: true,
    gap: |_| Some(Gap::Live),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
A field was changed or an object was deleted. The finding says who set each field, and `hrtop diff live NAME` shows
the differences. Ask that person first, because it may be a hotfix. If the change should stay, make it in Git.

The fix applies the deployed manifest to the changed objects, including custom resources, and creates no revision.
It leaves out changes that would make data less safe, and the plan says which. It refuses unless the newest revision
is deployed.

Ordinary drift has no cause. These are the exceptions:

- `autoscaled`: Both the chart and an autoscaler set the replicas. Ignore `/spec/replicas` in drift detection, then
  remove it from the chart.
- `rewritten`: Helm wrote the field last, so a webhook changed the value or another release set it. If that is
  intended, ignore the path in drift detection.
- `reported`: Flux reports drift that hrtop has not seen. If hrtop has read every live object and found none, the
  severity is info, and the fix reconciles so that Flux checks again.

The first two are info and have no fix, because a restored value would be changed again.

Only fields that the manifest sets are compared, and paths that the HelmRelease ignores do not count. Drift is not
reported while the newest revision is failed, pending or unreadable. Not every release is checked;
`hrtop explain objects` says which are.";

const ADVICE: &str = "Restore what Helm deployed. If the change was intended, make it in Git instead.";

fn check(facts: &Facts) -> Option<Finding> {
    let drifted = Drifted::all(facts);
    let Some((first, others)) = drifted.split_first() else { return reported_by_flux(facts) };
    let mut summary = first.sentence(facts);
    let mut evidence = Vec::new();
    if !others.is_empty() {
        summary = summary.and(format!(" (and {} more)", others.len()));
        evidence.extend(drifted.iter().take(SHOWN).map(|it| it.sentence(facts)));
    }
    evidence.push(format!("compared with the manifest of revision {}", facts.newest()?.revision()).into());
    let finding = match first.excuse() {
        Some((cause, advice)) => Finding::new(CODE, Severity::Info, summary).cause(cause).fix(advice, None),
        None => Finding::new(CODE, Severity::Warning, summary).fix(ADVICE, Remedy::RestoreDrift),
    };
    Some(finding.evidence(evidence))
}

/// Flux's own detection has found drift, and hrtop has not seen it.
fn reported_by_flux(facts: &Facts) -> Option<Finding> {
    // The condition also stays true for an interval after Flux has corrected the drift.
    let hr = facts.active_hr().filter(|hr| !hr.corrects_drift && hr.is_ready())?;
    let reported = hr.reported_drift()?;
    let objects: Vec<&str> = reported.message.lines().skip(1).collect();
    let objects = if objects.is_empty() { reported.message.clone() } else { objects.join("; ") };
    let is_all_read =
        facts.seen.live.as_ref().is_some_and(|live| live.objects.iter().all(|it| it.presence != Presence::Unreadable));
    let finding = if is_all_read {
        Finding::new(CODE, Severity::Info, format!("Flux reported drift that hrtop does not see now: {objects}"))
            .proved(false)
            .fix("Reconcile the HelmRelease, so that Flux checks for drift again.", Remedy::Reconcile)
    } else {
        Finding::new(CODE, Severity::Warning, format!("Flux reports drift: {objects}"))
            .fix(ADVICE, Remedy::RestoreDrift)
    };
    Some(finding.cause(Cause::Reported).evidence([facts.quote(reported)]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use serde_json::json;

    fn finding(status: &str) -> Option<Finding> {
        set_by("kubectl-edit", status)
    }

    fn set_by(manager: &str, status: &str) -> Option<Finding> {
        let mut drift = crate::diff::changes(&json!({"spec": {"replicas": 2}}), &json!({"spec": {"replicas": 5}}));
        drift[0].owner = Some(crate::k8s::managed_fields::FieldOwner {
            manager: manager.into(),
            time: Some(minutes_ago(60)),
            subresource: String::new(),
        });
        Scene::new([Rev::new(1).status(status)]).live(|object| object.drift = drift).find(CODE)
    }

    #[test]
    fn drift_names_the_field_and_who_changed_it() {
        assert_eq!(
            finding("deployed").unwrap().summary.spelled(),
            "Deployment/web spec.replicas is 5 live, 2 in Helm, set by kubectl-edit 1h ago"
        );
    }

    #[test]
    fn a_value_rewritten_on_its_way_in_is_a_note_with_no_fix() {
        let finding = set_by("helm-controller", "deployed").unwrap();
        assert_eq!((finding.severity, finding.cause, finding.remedy), (Severity::Info, Some(Cause::Rewritten), None));
    }

    #[test]
    fn an_upgrade_in_flight_is_not_drift() {
        assert_eq!(finding("pending-upgrade"), None);
    }

    #[test]
    fn what_flux_reports_counts_until_the_live_objects_say_otherwise() {
        let scene = |mode: &str| {
            Scene::managed(|hr| {
                let message = "has drifted:\nService/shop/web changed";
                hr.with("spec.driftDetection.mode", mode).condition("Drifted", "True", "DriftDetected", message, 1)
            })
        };
        assert_eq!(scene("warn").find(CODE).unwrap().summary, "Flux reports drift: Service/shop/web changed");
        assert_eq!(scene("warn").live(|_| ()).find(CODE).unwrap().severity, Severity::Info);
        assert_eq!(scene("disabled").find(CODE), None);
    }
}
