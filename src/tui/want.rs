//! What the screen wants to show, as values. When a want changes, its content is loaded again.

use std::sync::Arc;
use std::time::Duration;

use crate::action::Request;
use crate::diagnose::State;
use crate::helm::Status;
use crate::query::{Comparison, LogSource, Part};
use crate::redact::Editing;
use crate::session::{ClusterId, ReleaseRef, RowVersion, Selection};
use crate::store::ReleaseVersion;

/// Each slot has at most one load running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    History,
    Pane,
    Plan,
}

/// The values that an editor was opened on. Two are equal only if they are the same opening.
#[derive(Clone)]
pub struct Original(pub Arc<Editing>);

impl PartialEq for Original {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Clone, PartialEq)]
pub enum Topic {
    History {
        depth: usize,
        /// The cursor may be on its way to another release.
        is_passing: bool,
    },
    Overview,
    Events,
    Diff(Box<Comparison>),
    Document(Part, Option<u32>),
    /// The likeliest one, if none is chosen.
    Log(Option<LogSource>),
    Loop,
    Report,
    InlineValues,
    Edited(Original, String),
}

#[derive(Clone, PartialEq)]
pub enum Subject {
    Release(ReleaseRef, Topic),
    Timeline(Selection, Duration),
    Journal,
    Plan(ClusterId, Box<Request>),
}

/// What a subject's content rests on. A field that it does not rest on stays at its default.
#[derive(Clone, Default, PartialEq)]
pub struct Inputs {
    pub release: Option<ReleaseVersion>,
    pub row: Option<RowVersion>,
    /// The release's state and its number of findings, which other releases can change.
    pub verdict: Option<(State, usize)>,
    /// The newest revision of every release.
    pub revisions: Vec<(Option<u32>, Option<Status>)>,
    /// Counts seconds or minutes, for content that shows ages.
    pub period: i64,
    /// Counts plans and runs.
    pub serial: u64,
    pub running_actions: usize,
    /// How often the user has asked to load it again.
    pub reloads: u64,
}

#[derive(Clone, PartialEq)]
pub struct Want {
    pub subject: Subject,
    pub reveal: bool,
    pub inputs: Inputs,
}

impl Want {
    /// Whether one is a fair stand-in for the other while that loads: the same view of the same release.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_same_view = match (&self.subject, &other.subject) {
            (Subject::Release(a, own), Subject::Release(b, theirs)) => a == b && own.is_like(theirs),
            (Subject::Plan(..), _) => self == other,
            (a, b) => a == b,
        };
        is_same_view && self.reveal == other.reveal
    }
}

impl Topic {
    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Topic::Diff(a), Topic::Diff(b)) => a.is_like(b),
            (Topic::History { .. }, Topic::History { .. }) => true,
            (Topic::Edited(a, _), Topic::Edited(b, _)) => a == b,
            (a, b) => a == b,
        }
    }
}
