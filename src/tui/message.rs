//! What can happen to the dashboard, and what it can ask to have done.

use std::sync::Arc;
use std::time::Instant;

use crossterm::event::Event;

use super::load::{LoadResult, Offer};
use super::want::{Slot, Want};
use crate::action::{Plan, Report};
use crate::app::{App, ReleaseList};
use crate::redact::Redacted;
use crate::session::{ClusterId, ReleaseRef, Selection};
use crate::text::Line;

pub enum Message {
    Input(Event),
    Tick,
    /// At this moment no key was waiting to be handled.
    Quiet(Instant),
    /// Quit, after letting running actions end cleanly.
    Terminate,
    Releases(Arc<ReleaseList>),
    Loaded(Slot, Box<Want>, LoadResult),
    /// A step of a running action has moved on.
    Progress {
        run: u64,
        report: Box<Redacted<Report>>,
    },
    Ended {
        run: u64,
        report: Box<Redacted<Report>>,
        /// If the cluster had moved, this is the new plan to confirm.
        replanned: Option<Box<Offer>>,
    },
    Connected(Box<App>),
    /// This is the release that the command line has named.
    Found(ReleaseRef),
    /// How far a long load has come. It is empty once that has ended.
    Progressed(String),
    /// A file of the checkout has been saved.
    CheckoutSaved,
    /// A line for the footer.
    Status(Line),
}

pub enum Effect {
    Execute { run: u64, cluster: ClusterId, plan: Box<Redacted<Plan>> },
    Stop { run: u64 },
    Refresh(ReleaseRef),
    SwitchContext { contexts: Vec<String>, selection: Selection },
    SaveNewFile { path: String, text: String },
    Terminal(TerminalEffect),
}

pub enum TerminalEffect {
    Copy(String),
    /// Ring the bell, and send this notification.
    Alert(Option<String>),
    /// Give the terminal back to the shell, until the job is resumed.
    Pause,
}
