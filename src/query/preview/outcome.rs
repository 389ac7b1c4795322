//! The result of a preview.

use crate::diff::Diff;
use crate::render::RenderError;

#[derive(Clone, Default)]
pub struct Preview {
    pub diff: Diff,
    /// `None` if Flux would do nothing, or if that is not known.
    pub action: Option<ReleaseAction>,
    /// The gravest comes first.
    pub consequences: Vec<Consequence>,
    pub failure: Option<PreviewFailure>,
    /// What it could not take into account. It is complete if there is nothing.
    pub gaps: Vec<String>,
    /// The changes that were made and that Flux will not deploy.
    pub warnings: Vec<String>,
    /// It creates or changes CRDs, which are no part of the diff.
    pub changes_crds: bool,
    /// The deployed version of the chart and the next, if they differ.
    pub versions: Option<[String; 2]>,
    /// The program that rendered it, such as `helm v4.2.0`.
    pub renderer: Option<String>,
    /// The chart, and where it came from.
    pub chart: Option<String>,
    /// Whether rendering the deployed revision again gave its record. `None` if that could not be tried.
    pub is_verified: Option<bool>,
    pub verification: String,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ReleaseAction {
    Install,
    Upgrade,
    Uninstall,
}

#[derive(Clone)]
pub enum PreviewFailure {
    /// The upgrade would fail, with this error.
    WouldFail(String),
    /// Nothing is known about the upgrade, for this reason.
    Unavailable(String),
}

#[derive(Clone)]
pub struct Consequence {
    pub weight: Weight,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// Data is lost.
    Loss,
    Danger,
    Restart,
    Change,
    Note,
}

impl Preview {
    /// Whether something would change, or may.
    pub fn has_effect(&self) -> bool {
        self.diff.has_differences() || self.changes_crds || !self.is_complete()
    }

    pub fn is_complete(&self) -> bool {
        let may_be_inexact = self.is_verified == Some(false) && self.action.is_some();
        self.gaps.is_empty() && !may_be_inexact && !matches!(self.failure, Some(PreviewFailure::Unavailable(_)))
    }

    /// Keeps an empty diff from saying that all is well where it is not.
    pub(super) fn set_empty_text(&mut self) {
        if !self.is_complete() {
            self.diff.if_empty = Some("Nothing is seen to change, but the preview is incomplete.");
        } else if self.changes_crds || self.failure.is_some() {
            self.diff.if_empty = Some("The manifest stays the same.");
        }
    }

    pub(super) fn add_gaps(&mut self, gaps: &[String]) {
        for gap in gaps {
            if !self.gaps.contains(gap) {
                self.gaps.push(gap.clone());
            }
        }
    }

    pub(super) fn add(&mut self, weight: Weight, text: impl Into<String>) {
        let position = self.consequences.partition_point(|other| other.weight <= weight);
        self.consequences.insert(position, Consequence { weight, text: text.into() });
    }

    /// The first failure is the one that counts, since the upgrade would get no further.
    pub(super) fn fail(&mut self, error: String) {
        self.failure.get_or_insert(PreviewFailure::WouldFail(error));
    }
}

impl From<&RenderError> for PreviewFailure {
    fn from(error: &RenderError) -> Self {
        match error {
            RenderError::WouldFail(error) => Self::WouldFail(error.clone()),
            RenderError::Unavailable(_) => Self::Unavailable(error.to_string()),
        }
    }
}

impl PreviewFailure {
    pub fn text(&self) -> &str {
        let (Self::WouldFail(text) | Self::Unavailable(text)) = self;
        text
    }

    pub fn sentence(&self) -> String {
        match self {
            Self::WouldFail(error) => format!("it would fail: {error}"),
            Self::Unavailable(reason) => format!("it cannot be previewed: {reason}"),
        }
    }
}
