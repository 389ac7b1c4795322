//! One line of the timeline.

use jiff::Timestamp;
use serde::Serialize;

use crate::diagnose::{Root, State};
use crate::session::ReleaseRef;

/// At equal times they are told in this order, in which a cause comes before its effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HappeningKind {
    /// A Kustomization applied a commit that changed the HelmRelease, its values or its chart.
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
    /// A release went down, or was degraded.
    Outage,
    /// A release failed, began to loop or was blocked.
    Problem,
    /// An outage or a problem ended.
    Recovery,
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
    /// What it has in common with the same thing in other releases.
    pub root: Option<Root>,
}

impl Happening {
    pub fn new(release: ReleaseRef, time: Timestamp, kind: HappeningKind, summary: String) -> Self {
        Self { release, time, first_time: time, count: 1, kind, summary, is_failure: false, root: None }
    }
}

/// A time for which a release was in trouble.
#[derive(Clone)]
pub struct Episode {
    pub release: ReleaseRef,
    /// The worst that it came to.
    pub state: State,
    pub summary: String,
    /// The cause that it shared with other releases.
    pub root: Option<Root>,
    /// `None` if it was there before hrtop looked, and the cluster does not say since when.
    pub began: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// It ended because the release was deleted.
    pub is_gone: bool,
    /// The last lines of a pod that crashed.
    pub log: Option<String>,
}

impl Episode {
    pub fn new(release: ReleaseRef, state: State, summary: String, began: Option<Timestamp>) -> Self {
        Self { release, state, summary, root: None, began, ended: None, is_gone: false, log: None }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let ends_before = |one: &Self, other: &Self| one.ended.is_some() && one.ended < other.began;
        self.release == other.release && !ends_before(self, other) && !ends_before(other, self)
    }
}
