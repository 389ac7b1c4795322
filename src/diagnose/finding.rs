//! What a check reports.

use std::fmt;

use serde::Serialize;

use crate::diff::Sentence;
use crate::helm::ObjectId;
use crate::json::FieldPath;
use crate::store::ReleaseId;

/// In the order in which they explain a release: of two findings that are as severe, the earlier is the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    RetriesExhausted,
    ContestedRelease,
    UpgradeLoop,
    ReleaseFailed,
    StuckPending,
    StuckDeleting,
    UnreadableRecord,
    PendingReinstall,
    ValuesUnresolvable,
    SourceNotReady,
    DependencyBlocked,
    HeldBack,
    DuplicateRelease,
    OrphanedRelease,
    ConfigNotRolled,
    Drift,
    ValuesNotApplied,
    StaleValues,
    UnstableRender,
    SharedObjects,
    RemovedApi,
    RecordNearLimit,
    StaleCondition,
    ControllerDown,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
    Info,
}

/// A fix that hrtop can plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    Suspend,
    Resume,
    Reconcile,
    ResetRetries,
    /// Of this release or of the one at the root of its chain.
    ReconcileWithSource(ReleaseId),
    RollBack(u32),
    RestoreDrift,
    Restart(Vec<ObjectId>),
    RemoveValues(Vec<FieldPath>),
    Unlock,
    CleanUp {
        records_only: bool,
    },
    DropRecord(u32),
}

/// A cause that many releases can share.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Root {
    pub label: String,
    /// The release nearest to it.
    pub release: Option<ReleaseId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub code: Code,
    pub cause: Option<&'static str>,
    pub severity: Severity,
    /// Whether the cluster shows it outright, or only makes it likely.
    pub is_proved: bool,
    pub summary: Sentence,
    /// Checks quote the cluster whole, so that nothing cuts a secret before it has been hidden.
    pub evidence: Vec<Sentence>,
    /// The next step, and what is still owed in Git.
    pub fix: String,
    pub remedy: Option<Remedy>,
    pub root: Option<Root>,
}

impl Finding {
    pub fn new(code: Code, severity: Severity, summary: impl Into<Sentence>) -> Self {
        Self {
            code,
            cause: None,
            severity,
            is_proved: true,
            summary: summary.into(),
            evidence: Vec::new(),
            fix: String::new(),
            remedy: None,
            root: None,
        }
    }

    pub fn cause(self, cause: &'static str) -> Self {
        Self { cause: Some(cause), ..self }
    }

    pub fn proved(self, is_proved: bool) -> Self {
        Self { is_proved, ..self }
    }

    pub fn evidence(mut self, facts: impl IntoIterator<Item = impl Into<Sentence>>) -> Self {
        self.evidence.extend(facts.into_iter().map(Into::into));
        self
    }

    pub fn fix(self, fix: impl Into<String>, remedy: impl Into<Option<Remedy>>) -> Self {
        Self { fix: fix.into(), remedy: remedy.into(), ..self }
    }

    pub fn root(self, label: impl Into<String>, release: Option<ReleaseId>) -> Self {
        Self { root: Some(Root { label: label.into(), release }), ..self }
    }

    pub fn confidence(&self) -> &'static str {
        if self.is_proved { "proved" } else { "likely" }
    }
}
