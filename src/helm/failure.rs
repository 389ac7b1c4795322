//! Where in a history the latest trouble began.

use std::sync::Arc;

use super::summary::Summary;

/// A run of failed revisions that no upgrade has ended yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailedRun {
    pub last_good: u32,
    pub first_bad: u32,
    pub last_bad: u32,
}

impl FailedRun {
    /// `revisions` are newest first. Rollbacks and retries in flight answer a failure, and do not end it.
    /// Returns `None` if nothing has failed since the last good upgrade, or if no good revision is known.
    pub fn latest(revisions: &[Arc<Summary>]) -> Option<Self> {
        let mut bad = Vec::new();
        let mut good = None;
        for revision in revisions {
            if revision.has_failed() || revision.has_failed_test {
                bad.push(revision.revision());
            } else if revision.has_worked() {
                // If Helm has pruned the good revision, a rollback to it has the same content.
                good = Some(revision.revision());
                if revision.rollback_of().is_none() {
                    break;
                }
            }
        }
        Some(Self { last_good: good?, first_bad: *bad.last()?, last_bad: *bad.first()? })
    }
}
