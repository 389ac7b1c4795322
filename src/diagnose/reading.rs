//! What the checks still need to have read, given what has been read so far.

use jiff::Timestamp;

use super::attempt::has_failed_without_record;
use super::checks::{config_not_rolled, record_near_limit, upgrade_loop};
use super::facts::Facts;
use super::verdict::diagnose;
use crate::helm::Status;
use crate::store::Release;

/// Helm keeps this many by default, and no check needs more.
const MOST_REVISIONS: usize = 10;

/// Whether the HelmRelease's status shows a quiet release: its last upgrade is long past, worked, followed one that
/// worked, and had another chart or other values. No loop, stray object or unstable render can involve those two.
pub fn is_quiet(release: &Release, now: Timestamp) -> bool {
    let Some(hr) = release.hr.found().filter(|hr| hr.is_ready()) else { return false };
    let [.., previous_record, newest_record] = release.records.as_slice() else { return false };
    let [newest, previous, ..] = hr.history.as_slice() else { return false };
    let has_both_worked = hr.snapshot_of(newest_record).is_some()
        && newest.status == Status::Deployed
        && previous.revision == previous_record.revision
        && previous_record.status == Status::Superseded;
    let has_new_inputs = newest.chart != previous.chart || newest.values_digest != previous.values_digest;
    has_both_worked && has_new_inputs && newest.deployed_at.is_some_and(|time| !upgrade_loop::is_recent(time, now))
}

/// Whether no check would learn anything from the revision before the newest.
fn is_newest_enough(facts: &Facts) -> bool {
    let Some(newest) = facts.newest() else { return false };
    is_quiet(facts.release, facts.now)
        && newest.is_good()
        && newest.rollback_of().is_none()
        && facts.health.is_settled()
        && !record_near_limit::is_near(newest)
        && config_not_rolled::has_only_newer_pods(facts)
}

/// Whether any check wants the revision before those that have been read.
pub fn needs_older(facts: &Facts) -> bool {
    let revisions = &facts.seen.revisions;
    if revisions.len() < 2 {
        return !is_newest_enough(facts);
    }
    if revisions.len() >= MOST_REVISIONS {
        return false;
    }
    let has_good = revisions.iter().any(|revision| revision.is_good());
    let is_among_failures = revisions.last().is_some_and(|oldest| oldest.has_failed());
    !has_good
        || is_among_failures
        || upgrade_loop::needs_older(revisions, facts.now)
        || config_not_rolled::needs_older(revisions)
}

pub fn needs_live_objects(facts: &Facts) -> bool {
    diagnose(facts, &[]).iter().any(|finding| finding.code.needs_live_objects)
}

/// A HelmRelease's events tell of the attempts whose records are gone.
pub fn needs_helm_release_events(facts: &Facts) -> bool {
    facts.is_retrying() || has_failed_without_record(facts) || upgrade_loop::may_be_hidden_by_pruning(facts)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::diagnose::testing::*;

    /// Revision 2 is `minutes` old and is all that has been read. Its workload's last rollout ended a day ago.
    fn upgraded(minutes: i64, earlier_digest: &str, earlier_status: &str, newest: Rev) -> Scene {
        let snapshot = |revision: u32, status: &str, digest: &str, minutes: i64| {
            json!({
                "name": "web", "namespace": "shop", "version": revision, "status": status, "configDigest": digest,
                "chartName": "app", "chartVersion": "1.0.0", "lastDeployed": minutes_ago(minutes),
            })
        };
        let history = vec![snapshot(2, "deployed", "new", minutes), snapshot(1, earlier_status, earlier_digest, 9000)];
        let scene = Scene::new([Rev::new(1).status(earlier_status), newest.minutes_ago(minutes)]);
        let scene = scene.hr(Hr::new("web").with("status.history", history)).workload(serving(2, 2));
        scene.seeing(|seen| seen.revisions.truncate(1))
    }

    #[test]
    fn only_a_quiet_release_is_judged_by_its_newest_revision_alone() {
        let without_pods = || Rev::new(2).objects(vec![config_map("a")]);
        for (case, scene, expected) in [
            ("quiet", upgraded(1440, "old", "superseded", Rev::new(2)), false),
            ("it could be looping", upgraded(1, "old", "superseded", without_pods()), true),
            ("the same inputs", upgraded(1440, "new", "superseded", Rev::new(2)), true),
            ("after a failure", upgraded(1440, "old", "failed", Rev::new(2)), true),
            ("its pods are older than the revision", upgraded(1000, "old", "superseded", Rev::new(2)), true),
        ] {
            assert_eq!(scene.with_facts(needs_older), expected, "{case}");
        }
    }
}
