//! What takes the keys while it is open over a screen.

use super::Dialog;
use crate::action::Request;
use crate::diagnose::Code;
use crate::query::LogSource;
use crate::session::ReleaseRef;
use crate::text::Line;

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
    pub text: String,
}

#[derive(Clone)]
pub enum Choice {
    /// As if typed after the colon.
    Command(String),
    Entry(usize),
    Fix(Box<Request>, ReleaseRef, Code),
    Log(LogSource),
}

pub struct Picker {
    pub title: &'static str,
    pub choices: Vec<(Line, Choice)>,
    pub cursor: usize,
}
