//! What a check is, and what it reports.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::cause::Cause;
use super::facts::Facts;
use super::root::Root;
use super::state::{Stage, State};
use crate::diff::Sentence;
use crate::json::FieldPath;
use crate::k8s::ObjectId;
use crate::store::ReleaseId;

/// Names a check, and with it the findings of that check.
pub type Code = &'static Check;

/// All that the rest of the program knows of a check.
#[derive(Debug)]
pub struct Check {
    /// Commands, settings and JSON use this, so it cannot change.
    pub name: &'static str,
    pub meaning: &'static str,
    /// Markdown for `hrtop explain`, the dashboard and the reference: its thresholds, its causes and its fix.
    pub explanation: &'static str,
    /// What `hrtop fix` does about it.
    pub fix: Option<&'static str>,
    pub severities: &'static [Severity],
    /// The state of a release whose worst finding this is.
    pub state: State,
    /// Where it stops a change. A risk has none, and nor has what comes before the HelmRelease.
    pub stage: Option<Stage>,
    /// The findings that would only repeat it.
    pub hides: &'static [Code],
    /// The findings that it shows to be mistaken.
    pub disproves: &'static [Code],
    /// The release's live objects confirm, clear or explain it.
    pub needs_live_objects: bool,
    /// The comparison that shows a finding with this cause, unless the latest change shows it best.
    pub gap: fn(Option<Cause>) -> Option<Gap>,
    pub find: fn(&Facts) -> Option<Finding>,
}

/// What the deployed revision is compared with. For `Values`, that is the values of the revision before it.
pub enum Gap {
    Git,
    Desired,
    Values,
    Live,
}

impl Check {
    /// The defaults for the fields that a check does not set.
    pub const fn of(find: fn(&Facts) -> Option<Finding>) -> Self {
        Self {
            name: "",
            meaning: "",
            explanation: "",
            fix: None,
            severities: &[],
            state: State::Unknown,
            stage: None,
            hides: &[],
            disproves: &[],
            needs_live_objects: false,
            gap: |_| None,
            find,
        }
    }

    /// What degrades a service, at its worst, takes it down.
    pub fn state_at(&self, severity: Severity) -> State {
        if self.state == State::Degraded && severity == Severity::Critical { State::Down } else { self.state }
    }
}

impl PartialEq for Check {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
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
    /// Deletes objects whose immutable fields have changed, and tries again.
    Recreate(Vec<ObjectId>),
    /// Deletes a pod of an earlier template that its StatefulSet waits for.
    DeletePod(ObjectId),
    /// Removes the defaulted `rollingUpdate` from the live workloads, and tries again.
    SwitchStrategy,
    /// Rewrites the API versions in the stored manifest.
    MapRemovedApis,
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
    /// The causes that it may share with other releases, the likeliest first.
    pub roots: Vec<Root>,
    /// When it began, if the cluster shows that.
    pub since: Option<Timestamp>,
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
            roots: Vec::new(),
            since: None,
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

    pub fn roots(mut self, roots: impl IntoIterator<Item = Root>) -> Self {
        self.roots.extend(roots);
        self
    }

    pub fn since(self, since: Option<Timestamp>) -> Self {
        Self { since, ..self }
    }

    /// The cause, without what has come of it.
    pub fn brief(&self) -> &str {
        cause_in(&self.summary)
    }

    /// The state of a release whose worst finding this is.
    pub fn state(&self) -> State {
        self.code.state_at(self.severity)
    }

    /// Whether it is more than a note, or would be if it had not been accepted.
    pub fn is_problem(&self) -> bool {
        self.severity != Severity::Info || self.is_accepted
    }

    pub fn confidence(&self) -> &'static str {
        if self.is_proved { "proved" } else { "likely" }
    }
}

/// A summary gives the cause, and after a semicolon what has come of it.
pub fn cause_in(summary: &str) -> &str {
    summary.split("; ").next().unwrap_or_default()
}
