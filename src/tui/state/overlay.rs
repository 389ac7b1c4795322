//! What takes the keys while it is open over a screen.

use super::dialog::{Dialog, FindingRef};
use super::line_input::LineInput;
use crate::action::Request;
use crate::query::LogSource;
use crate::session::ClusterId;
use crate::text::Line;
use crate::view::Link;

pub enum Overlay {
    Prompt(Prompt),
    Picker(Picker),
    Dialog(Box<Dialog>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Question {
    Filter,
    Search,
    Command,
    FileName,
}

pub struct Prompt {
    pub question: Question,
    pub input: LineInput,
}

/// What choosing a line of a picker does.
#[derive(Clone)]
pub enum Choice {
    /// Runs this as if it had been typed after the colon.
    Command(String),
    /// Goes to this entry of the pane.
    JumpTo(usize),
    Follow(Link),
    /// Opens a plan, which may be the fix for a finding.
    Plan(ClusterId, Box<Request>, Option<FindingRef>),
    Log(LogSource),
}

pub struct Picker {
    pub title: &'static str,
    pub choices: Vec<(Line, Choice)>,
    pub cursor: usize,
}
