//! What tells two findings of one code apart. Scripts rely on these names, so none may change.

use serde::{Deserialize, Serialize};

use crate::k8s::FaultKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    // Why a Helm action failed.
    PodsNotReady,
    FailedHook,
    LeftoverHook,
    FailedTest,
    ImmutableField,
    StrategySwitch,
    OwnershipConflict,
    SchemaError,
    RecordTooLarge,
    Timeout,
    Error,

    // Why revisions or attempts keep coming.
    NoChange,
    TypeFlip,
    Drift,
    Remediation,
    Contested,
    ChartChurn,
    Reinstall,
    ShortHistory,

    // Why a change does not arrive.
    Failing,
    SourceFailing,
    SourceSuspended,
    Behind,
    OptedOut,
    Suspended,
    RolledBack,
    GitHold,
    Undone,
    Cycle,
    Absent,
    Unknown,
    Shard,
    SourceController,
    KustomizeController,

    // Why what runs is not what was meant.
    Unowned,
    SetByHand,
    AtRisk,
    MisplacedChecksum,
    Autoscaled,
    Rewritten,
    Reported,
    PostRenderer,
    SkippedCrds,
    Paused,
    OnDelete,
    Partition,

    // Why something was left behind.
    Renamed,
    Migrated,
    Moved,
    ManagedElsewhere,
    FailedRevision,
    Unlisted,
    Kept,

    // What is wrong with a record or a deletion.
    Uninstalling,
    Finalizer,
    Corrupt,
    Unsupported,
    Manifest,

    /// Why pods are not ready.
    #[serde(untagged)]
    Pods(FaultKind),
}

impl From<FaultKind> for Cause {
    fn from(kind: FaultKind) -> Self {
        Self::Pods(kind)
    }
}

/// The next step for pods with this kind of fault.
pub fn advice_for(kind: FaultKind) -> &'static str {
    match kind {
        FaultKind::OutOfMemory => "Raise the container's memory limit, or find out why it needs more memory.",
        FaultKind::ImagePull => "Correct the image's name or tag, or the credentials for its registry.",
        FaultKind::MissingConfig => "Create the missing Secret or ConfigMap, or correct the reference to it.",
        FaultKind::Crash => "Read the pod's log to see why it exits.",
        FaultKind::Quota => "Raise the namespace's ResourceQuota, or change what the pods request.",
        FaultKind::Admission => {
            "Change the pod, or the admission policy that rejects it. A longer timeout will not help."
        }
        FaultKind::UnboundClaim => "Look at the events of the PersistentVolumeClaim, and check its StorageClass.",
        FaultKind::Unschedulable => {
            "Add a node that the pod can run on, or change the pod's requests, selectors or tolerations."
        }
        FaultKind::CannotStart => "Fix the error shown above. The pod's events have more detail.",
        FaultKind::NotReady => "Read the pod's log and events to see why it does not become ready.",
    }
}
