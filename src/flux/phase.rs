//! The phases that the legacy operator reports in `status.phase`.

use strum::EnumString;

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
