//! What a HelmRelease's status says of its attempts: its retries, its revisions and the legacy operator's phase.

use std::cmp::Reverse;

use jiff::Timestamp;
use strum::EnumString;

use super::schema::{HistoryEntry, Spec, Status, StrategyName};
use crate::helm::{self, ChartRef};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retries {
    /// The failed attempts at the action that was tried last. A later success does not always clear this.
    pub failures: u32,
    pub is_install: bool,
    /// The strategy is RetryOnFailure, which tries for ever and never remediates.
    pub retries_on_failure: bool,
}

impl Retries {
    pub(super) fn of(spec: &Spec, status: &Status) -> Self {
        let is_install = match status.last_attempted_release_action.as_str() {
            "" => status.upgrade_failures == 0,
            action => action == "install",
        };
        // RetryOnFailure follows a failed install with upgrades, and counts each kind by itself.
        let strategy = if status.install_failures > 0 { &spec.install.strategy } else { &spec.upgrade.strategy };
        let retries_on_failure = strategy.name == StrategyName::RetryOnFailure;
        let failures = if retries_on_failure {
            status.install_failures.saturating_add(status.upgrade_failures)
        } else if is_install {
            status.install_failures
        } else {
            status.upgrade_failures
        };
        Self { failures, is_install, retries_on_failure }
    }
}

/// What the controller remembers of a revision. It has no values or manifest.
#[derive(Clone, Debug)]
pub struct ReportedRevision {
    pub release: String,
    pub namespace: String,
    pub revision: u32,
    pub status: helm::Status,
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
            status: helm::Status::parse(&entry.status),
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
pub enum LegacyPhase {
    ChartFetched,
    ChartFetchFailed,
    Installing,
    Upgrading,
    Deployed,
    DeployFailed,
    Testing,
    Tested,
    TestFailed,
    Succeeded,
    Failed,
    RollingBack,
    RolledBack,
    RollbackFailed,
}

impl LegacyPhase {
    /// A completed rollback counts, because the operator rolls back only after a failure.
    pub fn is_failure(self) -> bool {
        matches!(
            self,
            Self::ChartFetchFailed
                | Self::DeployFailed
                | Self::TestFailed
                | Self::Failed
                | Self::RolledBack
                | Self::RollbackFailed
        )
    }

    /// Whether a Helm action is running.
    pub fn is_action(self) -> bool {
        matches!(self, Self::Installing | Self::Upgrading | Self::Testing | Self::RollingBack)
    }

    /// Whether the operator itself is rolling back, or has tried to.
    pub fn is_rollback(self) -> bool {
        matches!(self, Self::RollingBack | Self::RolledBack | Self::RollbackFailed)
    }
}
