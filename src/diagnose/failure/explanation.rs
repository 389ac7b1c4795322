//! What is known of a failure: its cause, the advice, and whether a retry can work.

use jiff::Timestamp;

use crate::diagnose::cause::Cause;
use crate::diagnose::finding::{Finding, Remedy};
use crate::diagnose::helm_error::HelmError;
use crate::diagnose::root::Root;
use crate::diff::Sentence;
use crate::flux::Condition;
use crate::k8s::ObjectId;

pub(super) const SHOWN_FAULTS: usize = 3;

pub struct Failure {
    pub cause: Cause,
    /// The cause in a few words.
    pub sentence: Sentence,
    pub advice: String,
    pub outlook: Outlook,
    /// The revision to roll back to, if that would undo anything.
    pub way_back: Option<u32>,
    /// The object that Helm waited for in vain, or the deepest broken one below that.
    pub object: Option<ObjectId>,
    /// What other releases may have in common with it, the likeliest first.
    pub(super) roots: Vec<Root>,
    pub(super) since: Option<Timestamp>,
    pub(super) is_proved: bool,
    pub(super) evidence: Vec<Sentence>,
}

/// What another attempt with the same chart and values would do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outlook {
    FailsAgain,
    MayWork,
    /// It cannot work until this has been done.
    MayWorkAfter(Remedy),
    /// The cause has gone.
    Works,
    /// It works once this has been done.
    WorksAfter(Remedy),
}

impl Failure {
    pub(super) fn new(
        cause: Cause,
        sentence: impl Into<Sentence>,
        advice: impl Into<String>,
        outlook: Outlook,
    ) -> Self {
        Self {
            cause,
            sentence: sentence.into(),
            advice: advice.into(),
            outlook,
            way_back: None,
            object: None,
            roots: Vec::new(),
            since: None,
            is_proved: true,
            evidence: Vec::new(),
        }
    }

    pub(super) fn with_evidence(mut self, evidence: impl IntoIterator<Item = impl Into<Sentence>>) -> Self {
        self.evidence.extend(evidence.into_iter().map(Into::into));
        self
    }

    /// Whether its evidence already has the error that this condition reports.
    pub fn quotes(&self, condition: &Condition) -> bool {
        let error = HelmError::within(&condition.message).0;
        self.evidence.iter().any(|fact| fact.spelled().contains(error))
    }

    /// Puts the cause in front of a finding's summary, which says what became of the failure.
    pub fn explain(&self, mut finding: Finding) -> Finding {
        finding.summary = self.sentence.clone().and("; ").and(finding.summary);
        if !self.is_proved {
            finding = finding.proved(false);
        }
        finding.cause(self.cause).roots(self.roots.clone()).since(self.since).evidence(self.evidence.clone())
    }
}
