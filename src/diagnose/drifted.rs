//! The differences between a release's manifest and its live objects, and which of them restoring would end.

use super::cause::Cause;
use super::facts::Facts;
use crate::diff::{Change, ChangeKind, Sentence, Wording};
use crate::helm::Status;
use crate::k8s::ObjectId;

pub const SHOWN: usize = 6;

pub struct Drifted<'a> {
    pub object: &'a ObjectId,
    pub change: &'a Change,
}

impl<'a> Drifted<'a> {
    /// Those that restoring would end come first.
    pub fn all(facts: &Facts<'a>) -> Vec<Self> {
        // While an upgrade has failed or is running, the cluster is between two manifests and neither is the truth.
        // If the newest record cannot be read, the manifest at hand is not the one that was deployed.
        let is_settled = facts.newest().is_some_and(|newest| newest.status == Status::Deployed);
        let Some(live) = &facts.seen.live else { return Vec::new() };
        if !is_settled || facts.is_left_over() {
            return Vec::new();
        }
        let mut all: Vec<Self> = live.drift().map(|(object, change)| Self { object, change }).collect();
        all.sort_by_key(|drifted| drifted.excuse().is_some());
        all
    }

    /// The cause and the advice for a difference that restoring would not end.
    pub fn excuse(&self) -> Option<(Cause, &'static str)> {
        let owner = self.change.owner.as_ref()?;
        if owner.is_autoscaler() {
            let advice = "Each upgrade resets the number of replicas that the autoscaler chose. Ignore \
                /spec/replicas in drift detection, then remove that field from the chart.";
            return Some((Cause::Autoscaled, advice));
        }
        if owner.is_helm() && matches!(self.change.kind, ChangeKind::Changed | ChangeKind::Retyped) {
            let advice = "Helm was the last to write this field, so an admission webhook changed the value \
                or another release set it. If that is intended, ignore the field's path in drift detection.";
            return Some((Cause::Rewritten, advice));
        }
        None
    }

    pub fn sentence(&self, facts: &Facts) -> Sentence {
        let Self { object, change } = self;
        if change.is_whole() {
            return format!("{object} is gone").into();
        }
        let sentence = Sentence::from(format!("{object} ")).and(Sentence::about(change, Wording::Drift));
        match &change.owner {
            Some(owner) => sentence.and(format!(", set by {} {}", owner.manager, facts.ago(owner.time))),
            None => sentence,
        }
    }
}
