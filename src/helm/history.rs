//! Which of a release's revisions matter: those in force, the last good one, and those that failed since.
//!
//! The rules differ on purpose, and each says why.

use std::sync::Arc;

use super::storage::{RecordMeta, Status};
use super::summary::Summary;

/// The revisions that have been read, newest first.
#[derive(Clone, Copy)]
pub struct History<'a>(pub &'a [Arc<Summary>]);

/// A run of failed revisions that no upgrade has ended yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailedRun {
    pub last_good: u32,
    pub first_bad: u32,
    pub last_bad: u32,
}

impl<'a> History<'a> {
    fn iter(self) -> impl Iterator<Item = &'a Summary> {
        self.0.iter().map(Arc::as_ref)
    }

    /// The best evidence of what runs. A revision that failed its tests runs all the same.
    pub fn last_applied(self) -> Option<&'a Summary> {
        self.iter().find(|revision| revision.has_worked())
    }

    /// The revision to go back to, which must also have passed its tests.
    pub fn last_good(self) -> Option<&'a Summary> {
        self.iter().find(|revision| revision.is_good())
    }

    pub fn last_good_before(self, number: u32) -> Option<&'a Summary> {
        self.iter().find(|revision| revision.revision() < number && revision.is_good())
    }

    /// A chart that is packaged for each commit gets new revisions from commits that change nothing in it.
    pub fn first_with_content_of(self, revision: &'a Summary) -> &'a Summary {
        let earlier = self.iter().filter(|it| it.revision() < revision.revision() && !it.is_rollback());
        earlier.take_while(|it| it.has_content_of(revision)).last().unwrap_or(revision)
    }

    /// Where the trouble began, whatever has been tried since. Rollbacks and retries in flight do not end it.
    /// Returns `None` if nothing has failed since the last good upgrade, or if no good revision is known.
    pub fn failed_run(self) -> Option<FailedRun> {
        let mut bad = Vec::new();
        let mut good = None;
        for revision in self.iter() {
            if revision.is_bad() {
                bad.push(revision.revision());
            } else if revision.has_worked() {
                // If Helm has pruned the good revision, a rollback to it has the same content.
                good = Some(revision.revision());
                if revision.rollback_of().is_none() {
                    break;
                }
            }
        }
        Some(FailedRun { last_good: good?, first_bad: *bad.last()?, last_bad: *bad.first()? })
    }

    /// The end of that run which has one chart and one set of values, newest first. Only these share a cause.
    pub fn failed_attempts(self) -> Vec<&'a Summary> {
        let mut attempts: Vec<&Summary> = Vec::new();
        for revision in self.iter() {
            if !revision.is_bad() && (revision.rollback_of().is_some() || revision.status.is_in_flight()) {
                continue;
            }
            if !revision.is_bad() || attempts.first().is_some_and(|last| last.inputs() != revision.inputs()) {
                break;
            }
            attempts.push(revision);
        }
        attempts
    }
}

/// Whether a rollback that names no revision may go to an earlier one. It must be good, and must change something.
pub fn is_default_target(current: &Summary, earlier: &Summary) -> bool {
    let was_rolled_back_from = current.rollback_of().is_some_and(|kept| earlier.revision() > kept);
    // The newest readable revision is a way back from an unreadable one.
    let is_what_runs = current.has_worked()
        && current.revision() != earlier.revision()
        && earlier.inputs() == current.inputs()
        && earlier.manifest_hash == current.manifest_hash;
    earlier.is_good() && !was_rolled_back_from && !is_what_runs
}

/// Whether a revision is the last good one before the next. Every revision of a loop works, so a repeat is not.
pub fn is_last_before_change(earlier: &Summary, next: &Summary) -> bool {
    let is_repeated = earlier.chart.plain_version() == next.chart.plain_version()
        && earlier.untyped_values_hash == next.untyped_values_hash;
    earlier.has_worked() && !is_repeated
}

/// The records whose objects the cluster may hold, oldest first. They go back to the last one that was applied whole,
/// because a failed upgrade leaves the objects of the revision before it. It goes by labels, and so reads no record.
pub fn records_in_force(records: &[RecordMeta]) -> Vec<RecordMeta> {
    let is_whole =
        |meta: &RecordMeta| matches!(meta.status, Status::Deployed | Status::Superseded | Status::Uninstalled);
    let start = records.iter().rposition(is_whole).unwrap_or(0);
    let deployed = records.iter().rposition(|meta| meta.status == Status::Deployed);
    let in_force = records.iter().enumerate().filter(|(index, _)| *index >= start || Some(*index) == deployed);
    in_force.map(|(_, meta)| meta.clone()).collect()
}

/// The same question for a record that has been read: whether the cluster holds nothing of those before it.
/// A rollback relabels a failed revision as superseded, so this can go further back than the labels do.
pub fn replaces_earlier(revision: &Summary) -> bool {
    revision.has_worked() || revision.status == Status::Uninstalled
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::testing::RecordBuilder;

    #[test]
    fn a_revision_is_in_force_until_a_later_one_has_been_applied_whole() {
        for (statuses, expected) in [
            ("superseded deployed", vec![2]),
            ("superseded deployed failed failed", vec![2, 3, 4]),
            ("superseded failed deployed", vec![3]),
            ("failed failed", vec![1, 2]),
            ("deployed superseded pending-upgrade", vec![1, 2, 3]),
        ] {
            let meta = |(revision, status)| RecordBuilder::new(revision).status(status).meta();
            let records: Vec<RecordMeta> = (1..).zip(statuses.split(' ')).map(meta).collect();
            let revisions: Vec<u32> = records_in_force(&records).iter().map(|meta| meta.revision).collect();
            assert_eq!(revisions, expected, "{statuses}");
        }
    }
}
