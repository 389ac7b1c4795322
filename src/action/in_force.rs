//! Which of a release's revisions the cluster may hold parts of.

use anyhow::bail;

use crate::helm::{RecordMeta, Status};
use crate::store::Release;

/// The records whose objects the cluster may hold, oldest first. They go back to the last one that was applied whole,
/// because a failed upgrade leaves the objects of the revision before it.
pub fn records_in_force(release: &Release) -> Vec<RecordMeta> {
    let is_whole =
        |meta: &RecordMeta| matches!(meta.status, Status::Deployed | Status::Superseded | Status::Uninstalled);
    let start = release.records.iter().rposition(is_whole).unwrap_or(0);
    let mut in_force = Vec::new();
    for (index, meta) in release.records.iter().enumerate() {
        if index >= start || Some(meta) == release.deployed() {
            in_force.push(meta.clone());
        }
    }
    in_force
}

/// What is in force is not known while Helm is at work.
pub fn refuse_while_in_flight(release: &Release) -> anyhow::Result<()> {
    if let Some(newest) = release.newest()
        && newest.status.is_in_flight()
    {
        bail!(
            "revision {} of {} is {}; wait until Helm has finished, or unlock it",
            newest.revision,
            release.id,
            newest.status
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::helm::testing::RecordBuilder;
    use crate::store::ReleaseId;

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
            let id = ReleaseId::Helm(records[0].key.clone());
            let release = Release { id, hr: None, records: Arc::new(records), claimants: Vec::new() };
            let revisions: Vec<u32> = records_in_force(&release).iter().map(|meta| meta.revision).collect();
            assert_eq!(revisions, expected, "{statuses}");
        }
    }
}
