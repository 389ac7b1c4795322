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
    /// It covers more than a hold, as `held-back` and `rollout-held` do. Users know these names, so they stay.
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
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Down => "It is not serving.",
            Self::Degraded => "A workload has too few ready pods, or another object is broken.",
            Self::Stalled => "The install or upgrade failed, and Flux has stopped trying.",
            Self::Failed => "The last install or upgrade failed.",
            Self::Failing => "The new pods of a rollout are failing.",
            Self::Stuck => "An operation started and never finished.",
            Self::Contested => "Two HelmReleases or two Kustomizations manage it.",
            Self::Looping => "It is upgraded again and again.",
            Self::Blocked => "New changes cannot be deployed.",
            Self::Unreadable => "A revision that Helm stored cannot be read.",
            Self::Held => "A suspend, a rollback or a hold keeps it from following Git.",
            Self::Duplicate => "It is an old copy of another release.",
            Self::Orphaned => "Its HelmRelease no longer exists.",
            Self::Drifted => "Live objects differ from what Helm deployed.",
            Self::Outdated => "A change has not reached the pods.",
            Self::Risky => "It works now, but a later upgrade or uninstall may do damage.",
            Self::Stale => "The HelmRelease's status may be out of date.",
            Self::Progressing => "Helm or Flux is working on it, or its pods or other objects are still starting.",
            Self::Suspended => "It is suspended, and hrtop has found nothing that a resume would change.",
            Self::Accepted => "It is not ready, and you have accepted all its findings.",
            Self::Unknown => {
                "The server failed to give what a verdict needs, Flux has not reported on it yet, or hrtop cannot tell \
                 what its status means."
            }
            Self::Uninstalled => "It was uninstalled, and its history was kept.",
            Self::Ready => {
                "hrtop has found no problem. It has a dot in place of its tick unless its objects were judged."
            }
        }
    }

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
