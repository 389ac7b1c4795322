//! The codes of findings, and the stage of a change's way at which each is found.

use serde::Serialize;
use strum::{Display, EnumString};

/// In the order in which they explain a release: of two findings that are as severe, the earlier is the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, EnumString, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    ServiceDown,
    ServiceDegraded,
    RetriesExhausted,
    ContestedRelease,
    UpgradeLoop,
    ReleaseFailed,
    RolloutFailing,
    StuckPending,
    StuckDeleting,
    UnreadableRecord,
    PendingReinstall,
    ValuesUnresolvable,
    SourceNotReady,
    DependencyBlocked,
    GitNotApplied,
    HeldBack,
    DuplicateRelease,
    OrphanedRelease,
    DriftFight,
    RolloutHeld,
    ConfigNotRolled,
    Drift,
    ValuesNotApplied,
    StaleValues,
    UnstableRender,
    SharedObjects,
    StrayObject,
    RemovedApi,
    RecordNearLimit,
    IneffectiveSetting,
    StaleCondition,
    ControllerDown,
    StuckProgressing,
}

/// The way that a change takes from Git to the pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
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

impl Code {
    /// Where such a finding stops a change. Returns `None` for a risk, and for what comes before the HelmRelease.
    pub fn stops_at(self) -> Option<Stage> {
        match self {
            Self::ContestedRelease
            | Self::StuckDeleting
            | Self::ValuesUnresolvable
            | Self::DependencyBlocked
            | Self::HeldBack
            | Self::OrphanedRelease
            | Self::ValuesNotApplied
            | Self::StaleValues
            | Self::ControllerDown
            | Self::StuckProgressing => Some(Stage::HelmRelease),
            Self::SourceNotReady => Some(Stage::Chart),
            Self::RetriesExhausted
            | Self::UpgradeLoop
            | Self::ReleaseFailed
            | Self::StuckPending
            | Self::UnreadableRecord => Some(Stage::Revision),
            Self::DriftFight | Self::Drift => Some(Stage::Objects),
            Self::ServiceDown
            | Self::ServiceDegraded
            | Self::RolloutFailing
            | Self::RolloutHeld
            | Self::ConfigNotRolled => Some(Stage::Workloads),
            Self::GitNotApplied
            | Self::PendingReinstall
            | Self::DuplicateRelease
            | Self::UnstableRender
            | Self::SharedObjects
            | Self::StrayObject
            | Self::RemovedApi
            | Self::RecordNearLimit
            | Self::IneffectiveSetting
            | Self::StaleCondition => None,
        }
    }
}
