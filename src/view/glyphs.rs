//! The glyph and the colour of each state. Colour never stands alone.

use crate::diagnose::State;
use crate::helm::Status;
use crate::k8s::ObjectStatus;
use crate::query::Revision;
use crate::session::Row;
use crate::text::{Line, Tone};

fn look(state: State) -> (&'static str, Tone) {
    match state {
        State::Degraded => ("▼", Tone::Bad),
        State::Accepted => ("▲", Tone::Dim),
        State::Down | State::Stalled | State::Failed | State::Failing | State::Stuck => ("✖", Tone::Bad),
        State::Looping | State::Contested => ("↻", Tone::Bad),
        State::Blocked => ("■", Tone::Warn),
        State::Unreadable | State::Stale => ("?", Tone::Warn),
        State::Held => ("‖", Tone::Warn),
        State::Duplicate | State::Orphaned => ("◌", Tone::Warn),
        State::Drifted | State::Outdated => ("≠", Tone::Warn),
        State::Risky => ("▲", Tone::Warn),
        State::Progressing => ("◐", Tone::Accent),
        State::Suspended => ("‖", Tone::Dim),
        State::Unknown => ("?", Tone::Dim),
        State::Uninstalled => ("◌", Tone::Dim),
        State::Ready => ("✔", Tone::Good),
    }
}

pub fn state_glyph(state: State) -> &'static str {
    look(state).0
}

pub fn state_tone(state: State) -> Tone {
    look(state).1
}

/// The glyph and the word.
pub fn state_label(state: State) -> Line {
    Line::of(state_tone(state), format!("{} {state}", state_glyph(state)))
}

pub fn revision_glyph(revision: &Revision) -> (&'static str, Tone) {
    let is_deployed = revision.status == Status::Deployed;
    if revision.status == Status::Failed {
        ("✖", Tone::Bad)
    } else if revision.status.is_in_flight() {
        ("◐", Tone::Warn)
    } else if revision.rollback_of.is_some() {
        ("↩", if is_deployed { Tone::Good } else { Tone::Dim })
    } else if is_deployed {
        ("✔", Tone::Good)
    } else if revision.has_failed {
        ("✖", Tone::Dim)
    } else {
        ("·", Tone::Dim)
    }
}

/// The glyph and Helm's word for the status.
pub fn revision_label(revision: &Revision) -> Line {
    let (glyph, tone) = revision_glyph(revision);
    Line::of(tone, format!("{glyph} {}", revision.status))
}

/// A release that Helm or Flux calls ready gets its tick only if its objects have been judged.
pub fn row_glyph(row: &Row) -> (&'static str, Tone) {
    if row.state == State::Ready && !row.is_judged { object_glyph(ObjectStatus::Unjudged) } else { look(row.state) }
}

pub fn row_label(row: &Row) -> Line {
    let (glyph, tone) = row_glyph(row);
    Line::of(tone, format!("{glyph} {}", row.state))
}

pub fn object_glyph(status: ObjectStatus) -> (&'static str, Tone) {
    match status {
        ObjectStatus::Broken => ("✖", Tone::Bad),
        ObjectStatus::Waiting => ("◐", Tone::Accent),
        ObjectStatus::Paused => ("‖", Tone::Dim),
        ObjectStatus::Ok => ("✔", Tone::Good),
        ObjectStatus::Unjudged => ("·", Tone::Dim),
    }
}
