//! What the screen wants to show, as values. When a want changes, its content is loaded again.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::tab::Pending;
use crate::action::Request;
use crate::diagnose::State;
use crate::helm::Status;
use crate::k8s::ObjectId;
use crate::query::{CheckoutRequest, Comparison, ContainerRun, LogSource, Part};
use crate::redact::Editing;
use crate::session::{ClusterId, ReleaseRef, Row, RowVersion, Selection};
use crate::store::ReleaseVersion;
use crate::view::Filter;

/// Each slot has at most one load running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    History,
    Pane,
    /// Whether one of the comparisons of the Pending tab differs.
    Verdict(Pending),
    /// What the editor shows beside the text.
    EditorSide,
    Plan,
}

#[derive(Clone, PartialEq)]
pub struct Want {
    pub view: View,
    pub reveal: bool,
    pub inputs: ViewInputs,
}

#[derive(Clone, PartialEq)]
pub enum View {
    Release(ReleaseRef, Topic),
    Timeline(Selection, Duration),
    /// The report on all the releases in the list.
    Shift(Selection, Filter, Duration),
    /// What two releases have deployed, side by side.
    Releases(ReleaseRef, ReleaseRef),
    Matrix(Selection, Filter),
    Journal,
    Checkout(Box<CheckoutRequest>),
    Plan(ClusterId, Box<Request>),
}

/// Something to show about one release.
#[derive(Clone, PartialEq)]
pub enum Topic {
    History {
        depth: usize,
        /// The cursor may be on its way to another release.
        is_passing: bool,
    },
    Overview,
    Objects,
    Events,
    Diff(Box<Comparison>),
    /// Without a revision, it comes from the newest.
    Document(Part, Option<u32>),
    /// Without a source, it is the likeliest one.
    Log(Option<LogSource>, ContainerRun),
    Object(ObjectId, ObjectPage),
    Trace,
    Loop,
    Report,
    /// What Flux would deploy next.
    Preview,
    /// The HelmRelease against Git.
    Git,
    Verdict(Pending),
    ChartDefaults,
    /// The text to open the editor with.
    InlineValues,
    /// What the editor's text changes.
    Edited(OriginalValues, String),
    /// What Flux would deploy with the editor's text.
    EditedPreview(OriginalValues, String),
}

/// What to show about one live object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ObjectPage {
    Yaml,
    Events,
    Log(ContainerRun),
}

/// The values that an editor was opened on. Two are equal only if they are the same opening.
#[derive(Clone)]
pub struct OriginalValues(pub Arc<Editing>);

impl PartialEq for OriginalValues {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// What a view's content rests on. A field that it does not rest on stays at its default.
#[derive(Clone, Default, PartialEq)]
pub struct ViewInputs {
    pub release: Option<ReleaseVersion>,
    pub other_release: Option<ReleaseVersion>,
    pub row: Option<RowVersion>,
    /// The newest revision of every release.
    pub revisions: Vec<(Option<u32>, Option<Status>)>,
    /// The state of every release.
    pub states: Vec<State>,
    /// Counts seconds or minutes, for content that shows ages.
    pub period: i64,
    /// Counts plans and runs, or for a checkout the saves.
    pub serial: u64,
    pub running_actions: usize,
    pub is_all_examined: bool,
    /// How often the user has asked to load it again.
    pub reloads: u64,
}

impl Want {
    /// Whether one is a fair stand-in for the other while that loads: the same view of the same release.
    pub fn is_like(&self, other: &Self) -> bool {
        if self.reveal != other.reveal {
            return false;
        }
        match (&self.view, &other.view) {
            (View::Release(id, topic), View::Release(other_id, other_topic)) => {
                id == other_id && topic.is_like(other_topic)
            }
            // An older plan must never stand in for a newer one.
            (View::Plan(..), _) => self == other,
            (view, other_view) => view == other_view,
        }
    }
}

impl View {
    pub fn topic(&self) -> Option<&Topic> {
        match self {
            View::Release(_, topic) => Some(topic),
            View::Timeline(..)
            | View::Shift(..)
            | View::Releases(..)
            | View::Matrix(..)
            | View::Journal
            | View::Checkout(_)
            | View::Plan(..) => None,
        }
    }
}

impl Topic {
    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Topic::Diff(comparison), Topic::Diff(other)) => comparison.is_like(other),
            (Topic::History { .. }, Topic::History { .. }) => true,
            (Topic::Edited(original, _), Topic::Edited(other, _)) => original == other,
            (topic, other) => topic == other,
        }
    }

    /// Whether it compares two revisions that were given by number, whose content cannot change.
    pub fn is_fixed_diff(&self) -> bool {
        matches!(self, Topic::Diff(comparison) if comparison.is_fixed())
    }

    pub fn is_log(&self) -> bool {
        self.log_run().is_some()
    }

    /// Returns `None` unless it is a log.
    pub fn log_run(&self) -> Option<ContainerRun> {
        if let Topic::Log(_, run) | Topic::Object(_, ObjectPage::Log(run)) = self { Some(*run) } else { None }
    }

    pub fn inputs(&self, row: &Row, now: Timestamp) -> ViewInputs {
        let on_records = ViewInputs { release: Some(row.release_version()), ..ViewInputs::default() };
        let on_row = ViewInputs { row: Some(row.version), ..ViewInputs::default() };
        match self {
            Topic::InlineValues | Topic::Edited(..) | Topic::EditedPreview(..) | Topic::ChartDefaults => {
                ViewInputs::default()
            }
            Topic::Diff(comparison) if comparison.is_fixed() => on_records,
            Topic::Document(..) | Topic::History { .. } => on_records,
            Topic::Diff(_) | Topic::Report | Topic::Preview | Topic::Git | Topic::Verdict(_) => on_row,
            Topic::Object(_, ObjectPage::Yaml) => on_row,
            // A log keeps itself up to date.
            Topic::Log(..) | Topic::Object(_, ObjectPage::Log(_)) => ViewInputs::default(),
            Topic::Loop => ViewInputs { period: now.as_second(), ..on_row },
            Topic::Overview | Topic::Objects | Topic::Trace | Topic::Events | Topic::Object(_, ObjectPage::Events) => {
                ViewInputs { period: now.as_second() / 60, ..on_row }
            }
        }
    }
}
