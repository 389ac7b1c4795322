//! Live objects that are no longer what the release deployed.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::diff::{Change, Kind};
use crate::fleet::Provenance;
use crate::helm::{ObjectId, Status};

/// While an upgrade has failed or is running, the cluster is between two manifests and neither is the truth.
fn drifted<'a>(facts: &'a Facts) -> Vec<(&'a ObjectId, &'a Change)> {
    let is_left_over = matches!(facts.provenance(), Some(Provenance::Renamed(_) | Provenance::Migrated(_)));
    let live = facts.seen.live.iter().filter(|_| facts.status() == Status::Deployed && !is_left_over);
    live.flat_map(|live| live.drift()).collect()
}

/// One for each of the first few differences.
pub fn sentences(facts: &Facts) -> Vec<String> {
    let sentence = |(id, change): (&ObjectId, &Change)| {
        let what = match (change.kind, Change::brief(&change.after).zip(Change::brief(&change.before))) {
            _ if change.path.0.is_empty() => return format!("{id} is gone"),
            (Kind::Removed, _) => "was removed".into(),
            (Kind::Added, _) => "was added".into(),
            (_, Some((live, deployed))) => format!("is {live} live, {deployed} in Helm"),
            _ => "differs from Helm's".into(),
        };
        let who = change.owner.as_ref().map(|owner| format!(", set by {} {}", owner.manager, facts.ago(owner.time)));
        format!("{id} {} {what}{}", change.path, who.unwrap_or_default())
    };
    drifted(facts).into_iter().take(6).map(sentence).collect()
}

pub fn check(facts: &Facts) -> Option<Finding> {
    let (drifted, sentences) = (drifted(facts), sentences(facts));
    let more = if drifted.len() > 1 { format!(" (and {} more)", drifted.len() - 1) } else { String::new() };
    let summary = format!("{}{more}", sentences.first()?);
    let is_autoscaled = |change: &Change| change.owner.as_ref().is_some_and(|owner| owner.is_autoscaler());
    let finding = if drifted.iter().all(|(_, change)| is_autoscaled(change)) {
        Finding::new(Code::Drift, Severity::Info, summary)
            .cause("autoscaled")
            .fix("Each upgrade resets what the autoscaler chose. Ignore /spec/replicas in drift detection, then drop it from the chart.", None)
    } else {
        Finding::new(Code::Drift, Severity::Warning, summary)
            .fix("Restore what Helm deployed, or put the change in Git if it was meant.", Remedy::RestoreDrift)
    };
    Some(
        finding.evidence(sentences.into_iter().filter(|_| drifted.len() > 1)).evidence(
            facts.newest().map(|newest| format!("compared with the manifest of revision {}", newest.revision())),
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use serde_json::json;

    fn finding(status: &str) -> Option<Finding> {
        let mut drift = crate::diff::changes(&json!({"spec": {"replicas": 2}}), &json!({"spec": {"replicas": 5}}));
        drift[0].owner = Some(crate::helm::managed_fields::Owner {
            manager: "kubectl-edit".into(),
            time: Some(minutes_ago(60)),
            subresource: String::new(),
        });
        Scene::new([Rev::new(1).status(status)]).live(|object| object.drift = drift).find(Code::Drift)
    }

    #[test]
    fn drift_names_the_field_and_who_changed_it() {
        assert_eq!(
            finding("deployed").unwrap().summary,
            "Deployment/web spec.replicas is 5 live, 2 in Helm, set by kubectl-edit 1h ago"
        );
    }

    #[test]
    fn an_upgrade_in_flight_is_not_drift() {
        assert_eq!(finding("pending-upgrade"), None);
    }
}
