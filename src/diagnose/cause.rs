//! What tells two findings of one code apart. Scripts rely on these names, so none may change.

use serde::{Deserialize, Serialize};

use crate::flux::Condition;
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
    RewrittenValues,
    TwoAppliers,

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

    UnreadValue,
    UnbumpedChart,
    // Why an object does not work.
    ObjectNotReady,
    KindNotServed,
    NoEndpoints,
    NoPort,
    LeftAtZero,
    // Why something was left behind.
    NotAdopted,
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
        FaultKind::NodeLost => "Look at the node. Nothing is wrong with the release, and a rollback does not help.",
        FaultKind::Evicted => "Find out what the node ran short of, and set the pod's requests and limits for it.",
        FaultKind::Terminating => {
            "Look at the pod's finalizers and at its node. Its replacement waits until it has gone."
        }
        FaultKind::SchedulingGate => "Find the controller that is to remove the gate, and see why it has not.",
        FaultKind::NotReady => "Read the pod's log and events to see why it does not become ready.",
    }
}

/// The next step for a source that fails. It names something to correct only if the error does.
pub fn advice_for_source(failure: &Condition) -> &'static str {
    const KNOWN: [(&[&str], &str); 5] = [
        (
            &["verificationerror", "verify the signature", "signature verification"],
            "Check the artifact's signature, and the key that the source verifies it with",
        ),
        (
            &["authentication", "authorization failed", "unauthorized", " 401 ", " 403 ", "denied:", "credentials"],
            "Correct the source's credentials, or their rights on the server",
        ),
        (
            &["no chart version", "no chart name", "chart with version", "no match found for semver"],
            "Correct the chart's name or version, or publish that version",
        ),
        (&["reference not found", "remote ref", "manifest_unknown"], "Correct the source's branch or tag, or push it"),
        (
            &["no such host", "connection refused", "timeout", " 404 ", "repository not found"],
            "Check that the source's URL is right, and that its server is up",
        ),
    ];
    // A name or a URL can have any word in it.
    let words = failure.message.split_whitespace().filter(|word| !word.contains(['\'', '"', '/', '.']));
    let said = format!("{} {} ", failure.reason, Vec::from_iter(words).join(" ")).to_lowercase();
    let known = KNOWN.iter().find(|(phrases, _)| phrases.iter().any(|phrase| said.contains(phrase)));
    known.map_or("Fix the error that the source reports", |(_, advice)| advice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_about_a_source_names_only_what_its_error_does() {
        let advice = |message: &str| advice_for_source(&Condition { message: message.into(), ..Condition::default() });
        assert!(advice("dial tcp: lookup charts.example.com: no such host").contains("URL"));
        assert!(advice("no 'app' chart with version matching '9' found").contains("version"));
        assert!(advice("no 'oauth2-proxy' chart with version matching '9' found").contains("version"));
        assert!(advice("dial tcp: lookup credentials.example.com: no such host").contains("URL"));
        assert!(advice("failed to fetch https://example.com/index.yaml : 401 Unauthorized").contains("credentials"));
        assert!(advice("failed to verify the signature using provider 'cosign'").contains("signature"));
        assert_eq!(
            advice("tls: failed to verify certificate: x509: certificate signed by unknown authority"),
            "Fix the error that the source reports"
        );
        assert_eq!(
            advice("failed to extract layer contents: gzip: invalid header"),
            "Fix the error that the source reports"
        );
    }
}
