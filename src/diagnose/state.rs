//! The one word that sums a release up, and the stages at which a change can stop.

use serde::Serialize;

/// Worst first. Screens, filters and JSON show these names, so none can be renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Down,
    Degraded,
    Stalled,
    Failed,
    Failing,
    Stuck,
    Contested,
    Looping,
    Blocked,
    Unreadable,
    Held,
    Duplicate,
    Orphaned,
    Drifted,
    Outdated,
    Risky,
    Stale,
    Progressing,
    Suspended,
    /// It is not ready, and all that is wrong with it has been accepted.
    Accepted,
    Unknown,
    Uninstalled,
    Ready,
}

impl State {
    /// Whether a new version cannot get out, whatever the running one is doing.
    pub fn blocks_deploys(self) -> bool {
        matches!(self, Self::Stalled | Self::Failed | Self::Failing | Self::Stuck | Self::Blocked)
    }

    /// Its name within a sentence.
    pub fn word(self) -> String {
        self.to_string().to_lowercase()
    }

    pub fn needs_attention(self) -> bool {
        self <= Self::Stale
    }
}

/// The way that a change takes from Git to the pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    Source,
    /// Also a ResourceSet or an umbrella release.
    Kustomization,
    HelmRelease,
    Chart,
    Revision,
    Objects,
    Workloads,
}
