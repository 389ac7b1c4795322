//! The revisions that a HelmRelease's status remembers.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::schema::HistoryEntry;
use crate::helm::{ChartRef, Status};

/// What the controller remembers of a revision. It has no values or manifest.
#[derive(Clone, Debug)]
pub struct ReportedRevision {
    pub release: String,
    pub namespace: String,
    pub revision: u32,
    pub status: Status,
    pub chart: ChartRef,
    pub values_digest: String,
    pub deployed_at: Option<Timestamp>,
}

impl ReportedRevision {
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
            values_digest: entry.config_digest.clone(),
            deployed_at: entry.last_deployed,
        })
    }
}
