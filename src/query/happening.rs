//! One line of the timeline.

use jiff::Timestamp;
use serde::Serialize;

use crate::session::ReleaseRef;

/// At equal times they are told in this order, in which a cause comes before its effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HappeningKind {
    /// A Kustomization applied a commit that created or changed the HelmRelease.
    Commit,
    /// A Kustomization deleted the HelmRelease.
    Prune,
    Suspend,
    Revision,
    /// Flux reported that something other than a test or an uninstall failed.
    Failure,
    Test,
    Drift,
    Uninstall,
    /// Something that the journal of this machine has.
    Action,
}

#[derive(Clone)]
pub struct Happening {
    pub release: ReleaseRef,
    /// When it last happened.
    pub time: Timestamp,
    pub first_time: Timestamp,
    pub count: i64,
    pub kind: HappeningKind,
    pub summary: String,
    pub is_failure: bool,
}

impl Happening {
    pub fn new(release: ReleaseRef, time: Timestamp, kind: HappeningKind, summary: String) -> Self {
        Self { release, time, first_time: time, count: 1, kind, summary, is_failure: false }
    }
}
