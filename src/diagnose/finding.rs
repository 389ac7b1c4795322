//! What a check reports.

use serde::Serialize;

use super::cause::Cause;
use super::code::Code;
use crate::diff::Sentence;
use crate::json::FieldPath;
use crate::k8s::ObjectId;
use crate::store::ReleaseId;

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
    /// Has the source fetch, and then each applier and the HelmRelease reconcile.
    ReconcileFromGit,
    /// Resumes the Kustomization that applies the HelmRelease.
    ResumeKustomization,
    DeleteStrays(Vec<ObjectId>),
    /// Deletes a hook's object that an earlier attempt left, and tries again.
    DeleteHook(ObjectId),
    /// Removes the defaulted `rollingUpdate` from the live workloads, and tries again.
    SwitchStrategy,
    /// Rewrites the API versions in the stored manifest.
    MapRemovedApis,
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
    pub cause: Option<Cause>,
    pub severity: Severity,
    /// Whether the cluster shows it outright, or only makes it likely.
    pub is_proved: bool,
    /// Someone has said that they know about it, so it is only a note.
    pub is_accepted: bool,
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
            is_accepted: false,
            summary: summary.into(),
            evidence: Vec::new(),
            fix: String::new(),
            remedy: None,
            root: None,
        }
    }

    pub fn cause(self, cause: impl Into<Cause>) -> Self {
        Self { cause: Some(cause.into()), ..self }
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

    /// Whether it is more than a note, or would be if it had not been accepted.
    pub fn is_problem(&self) -> bool {
        self.severity != Severity::Info || self.is_accepted
    }

    pub fn confidence(&self) -> &'static str {
        if self.is_proved { "proved" } else { "likely" }
    }
}
