//! What can happen to the dashboard, and what it can ask to have done.

use std::sync::Arc;
use std::time::Instant;

use crossterm::event::Event;

use super::load::{Content, Offer};
use super::want::{Slot, Want};
use crate::action::{Plan, Report};
use crate::cluster::Login;
use crate::redact::{Redacted, ReleaseList};
use crate::session::{ClusterId, ReleaseRef, Selection};
use crate::text::Line;
use crate::workspace::Workspace;

pub enum Message {
    Input(Event),
    Tick,
    /// At this moment no key was waiting to be handled.
    Quiet(Instant),
    /// Quit, after letting running actions end cleanly.
    Terminate,
    Releases(Arc<ReleaseList>),
    Loaded(Slot, Box<Want>, Result<Content, Redacted<String>>),
    /// A run, by its number, has moved on.
    Progress(u64, Box<Redacted<Plan>>),
    /// A run has ended. If the cluster had moved, there is a new plan to confirm.
    Ended(u64, Box<Redacted<Report>>, Option<Box<Offer>>),
    Connected(Result<Box<(Workspace, Login)>, Redacted<String>>),
    Said(Line),
}

pub enum Effect {
    /// Start a run under this number.
    Execute(u64, ClusterId, Box<Redacted<Plan>>),
    Stop(u64),
    Refresh(ReleaseRef),
    /// Switch to this context.
    Connect(String, Selection),
    /// Write a new file of this name, with this text.
    Save(String, String),
    Terminal(TerminalEffect),
}

pub enum TerminalEffect {
    Copy(String),
    /// Give the terminal back to the shell, until the job is resumed.
    Pause,
}

pub type Effects = Vec<Effect>;
