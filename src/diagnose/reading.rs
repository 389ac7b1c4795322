//! What the checks still need to have read, given what has been read so far.

use std::sync::Arc;

use jiff::Timestamp;

use super::checks::{config_not_rolled, upgrade_loop};
use super::code::Code;
use super::facts::Facts;
use super::verdict::diagnose;
use crate::helm::Summary;

/// Helm keeps this many by default, and no check needs more.
const MOST_REVISIONS: usize = 10;
/// The findings that live objects confirm, clear or explain.
const EXPLAINED_BY_LIVE_OBJECTS: [Code; 7] = [
    Code::UpgradeLoop,
    Code::ConfigNotRolled,
    Code::RetriesExhausted,
    Code::ReleaseFailed,
    Code::StuckPending,
    Code::Drift,
    Code::DriftFight,
];

/// Whether any check wants the revision before these, which are newest first.
pub fn needs_older(revisions: &[Arc<Summary>], now: Timestamp) -> bool {
    if revisions.len() < 2 {
        return true;
    }
    if revisions.len() >= MOST_REVISIONS {
        return false;
    }
    let has_good = revisions.iter().any(|revision| revision.is_good());
    let is_among_failures = revisions.last().is_some_and(|oldest| oldest.has_failed());
    !has_good
        || is_among_failures
        || upgrade_loop::needs_older(revisions, now)
        || config_not_rolled::needs_older(revisions)
}

pub fn needs_live_objects(facts: &Facts) -> bool {
    diagnose(facts).iter().any(|finding| EXPLAINED_BY_LIVE_OBJECTS.contains(&finding.code))
}

/// A HelmRelease's events tell of the attempts whose records are gone.
pub fn needs_helm_release_events(facts: &Facts) -> bool {
    facts.is_retrying() || upgrade_loop::may_be_hidden_by_pruning(facts)
}
