//! The revisions that a HelmRelease's status remembers.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde_json::Value;

use super::schema::{HistoryEntry, Stored};
use crate::helm::{ChartRef, Status};
use crate::k8s::lenient;

/// What the controller remembers of a revision. It has no values or manifest.
#[derive(Clone, Debug)]
pub struct ReportedRevision {
    pub release: String,
    pub namespace: String,
    pub revision: u32,
    pub status: Status,
    pub chart: ChartRef,
    pub deployed_at: Option<Timestamp>,
}

impl ReportedRevision {
    /// The snapshots of a HelmRelease, newest first.
    pub fn all(object: &Value) -> Vec<Self> {
        let stored: Stored = lenient(object);
        Self::newest_first(&stored.status.history)
    }

    pub(super) fn newest_first(history: &[HistoryEntry]) -> Vec<Self> {
        let mut snapshots: Vec<Self> = history.iter().filter_map(Self::new).collect();
        snapshots.sort_by_key(|snapshot| Reverse(snapshot.revision));
        snapshots
    }

    fn new(entry: &HistoryEntry) -> Option<Self> {
        Some(Self {
            release: entry.name.clone(),
            namespace: entry.namespace.clone(),
            revision: entry.version?,
            status: Status::parse(&entry.status),
            chart: ChartRef {
                name: entry.chart_name.clone(),
                version: entry.chart_version.clone(),
                app_version: entry.app_version.clone(),
            },
            deployed_at: entry.last_deployed,
        })
    }
}
