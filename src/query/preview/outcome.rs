//! The result of a preview.

use crate::diff::Diff;

#[derive(Clone, Default)]
pub struct Preview {
    pub diff: Diff,
    /// The gravest comes first.
    pub consequences: Vec<Consequence>,
    pub failure: Option<PreviewFailure>,
    /// The program that rendered it, such as `helm v4.2.0`.
    pub renderer: Option<String>,
    /// The chart, and where it came from.
    pub chart: Option<String>,
    /// Whether rendering the deployed revision again gave its record. `None` if that could not be tried.
    pub is_verified: Option<bool>,
    pub verification: String,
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
    Danger,
    Change,
    Note,
}

impl Preview {
    pub(super) fn add(&mut self, weight: Weight, text: impl Into<String>) {
        let position = self.consequences.partition_point(|other| other.weight <= weight);
        self.consequences.insert(position, Consequence { weight, text: text.into() });
    }

    /// The first failure is the one that counts, since the upgrade would get no further.
    pub(super) fn fail(&mut self, error: String) {
        self.failure.get_or_insert(PreviewFailure::WouldFail(error));
    }
}

impl PreviewFailure {
    pub fn sentence(&self) -> String {
        match self {
            Self::WouldFail(error) => format!("it would fail: {error}"),
            Self::Unavailable(reason) => format!("it cannot be previewed: {reason}"),
        }
    }
}
