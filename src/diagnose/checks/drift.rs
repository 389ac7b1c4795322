//! Live objects that are no longer what the release deployed.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::diff::{Change, Kind, Sentence, Wording};
use crate::helm::{ObjectId, Status};
use crate::store::Provenance;

const SHOWN: usize = 6;

/// While an upgrade has failed or is running, the cluster is between two manifests and neither is the truth.
/// If the newest record cannot be read, the manifest at hand is not the one that was deployed.
fn drifted<'a>(facts: &'a Facts) -> Vec<(&'a ObjectId, &'a Change)> {
    let is_left_over = matches!(facts.provenance(), Some(Provenance::Renamed(_) | Provenance::Migrated(_)));
    let is_settled = facts.newest().is_some_and(|newest| newest.status == Status::Deployed);
    let mut drifted: Vec<_> =
        facts.seen.live.iter().filter(|_| is_settled && !is_left_over).flat_map(|live| live.drift()).collect();
    drifted.sort_by_key(|(_, change)| excuse(change).is_some());
    drifted
}

/// The cause and the advice for a difference that restoring would not end.
fn excuse(change: &Change) -> Option<(&'static str, &'static str)> {
    let owner = change.owner.as_ref()?;
    if owner.is_autoscaler() {
        let advice = "Each upgrade resets what the autoscaler chose. Ignore /spec/replicas in drift detection, then drop it from the chart.";
        return Some(("autoscaled", advice));
    }
    let advice = "Helm wrote this value, so an admission webhook rewrote it on the way in, or another release set it. If that is meant, ignore the path.";
    (owner.is_helm() && matches!(change.kind, Kind::Changed | Kind::Retyped)).then_some(("rewritten", advice))
}

fn sentence(facts: &Facts, (id, change): (&ObjectId, &Change)) -> Sentence {
    if change.is_whole() {
        return format!("{id} is gone").into();
    }
    let sentence = Sentence::from(format!("{id} ")).and(Sentence::about(change, Wording::Drift));
    match &change.owner {
        Some(owner) => sentence.and(format!(", set by {} {}", owner.manager, facts.ago(owner.time))),
        None => sentence,
    }
}

/// A sentence for each of the first few differences that restoring would end.
pub fn restorable(facts: &Facts) -> Vec<Sentence> {
    let restorable = drifted(facts).into_iter().filter(|(_, change)| excuse(change).is_none());
    restorable.take(SHOWN).map(|drift| sentence(facts, drift)).collect()
}

pub fn check(facts: &Facts) -> Option<Finding> {
    let (drifted, revision) = (drifted(facts), facts.newest()?.revision());
    let (id, change) = *drifted.first()?;
    let more = if drifted.len() > 1 { format!(" (and {} more)", drifted.len() - 1) } else { String::new() };
    let summary = sentence(facts, (id, change)).and(more);
    let finding = match excuse(change) {
        Some((cause, advice)) => Finding::new(Code::Drift, Severity::Info, summary).cause(cause).fix(advice, None),
        None => Finding::new(Code::Drift, Severity::Warning, summary)
            .fix("Restore what Helm deployed, or put the change in Git if it was meant.", Remedy::RestoreDrift),
    };
    let each = drifted.iter().take(SHOWN).filter(|_| drifted.len() > 1).map(|drift| sentence(facts, *drift));
    Some(finding.evidence(each).evidence([format!("compared with the manifest of revision {revision}")]))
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
        Scene::new([Rev::new(1).status(status)]).live(|object| object.drift = drift).find(Code::Drift)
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
        assert_eq!((finding.severity, finding.cause, finding.remedy), (Severity::Info, Some("rewritten"), None));
    }

    #[test]
    fn an_upgrade_in_flight_is_not_drift() {
        assert_eq!(finding("pending-upgrade"), None);
    }
}
