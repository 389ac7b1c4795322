//! All that the dashboard knows and is in the middle of.

mod dialog;
mod editor;
mod list;
mod overlay;
mod pane;
mod screen;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use ratatui::layout::Rect;

pub use dialog::{Dialog, Guard, Phase};
pub use editor::Editor;
pub use list::{List, Sort};
pub use overlay::{Choice, Overlay, Picker, Prompt, Question};
pub use pane::{Entry, Pane};
pub use screen::{PageScreen, ReleaseScreen, Screen, Tab};

use super::keymap::Scope;
use super::load::{Slot, Subject, Topic, Want};
use super::{Launch, Look};
use crate::diagnose::Code;
use crate::engine::{Depth, History, Interest, Revision, Row, Snapshot, View};
use crate::fleet::ReleaseId;
use crate::json::hash_of;
use crate::text::Line;

/// The list shows this many of the selected release's revisions.
const REVISIONS_IN_LIST: usize = 5;
/// A long history is read this many revisions at a time, ahead of the cursor.
const REVISIONS_AHEAD: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Cluster,
    Demo,
    File,
}

/// What a click on part of the screen means.
#[derive(Clone, PartialEq)]
pub enum Target {
    Row(ReleaseId),
    Revision(u32),
    Tab(Tab),
    Entry(usize),
}

/// An action that is under way, whether or not its dialog is still open.
pub struct Running {
    pub title: String,
    pub fixes: Option<(ReleaseId, Code)>,
}

pub struct App {
    pub look: Look,
    pub context: String,
    pub contexts: Vec<String>,
    pub source: Source,
    pub is_readonly: bool,
    pub snapshot: Arc<Snapshot>,
    pub now: Timestamp,
    pub view: View,
    pub depth: Depth,
    pub reveal: bool,
    pub always_reveals: bool,
    pub list: List,
    /// Over the list, the last one on top.
    pub screens: Vec<Screen>,
    pub overlay: Option<Overlay>,
    pub history: Option<(ReleaseId, History)>,
    pub status: Option<(Line, Instant)>,
    pub running: HashMap<u64, Running>,
    /// A finding whose fix has been applied, until it clears.
    pub following: Option<(ReleaseId, Code)>,
    /// Numbers plans, runs and reloads.
    pub serial: u64,
    pub is_quitting: bool,
    /// Filled in by each frame.
    pub targets: Vec<(Rect, Target)>,
    pub records_arrived: Option<Instant>,
}

impl App {
    pub fn new(launch: &Launch, contexts: Vec<String>) -> Self {
        let (session, interest) = (&launch.session, &launch.session.options.interest);
        let source = match (launch.is_demo, &launch.login) {
            (true, _) => Source::Demo,
            (_, Some(_)) => Source::Cluster,
            (_, None) => Source::File,
        };
        Self {
            look: launch.look.clone(),
            context: session.actions.name.clone(),
            contexts,
            source,
            is_readonly: session.is_readonly(),
            snapshot: session.snapshot(),
            now: session.now(),
            view: interest.view.clone(),
            depth: interest.depth,
            reveal: launch.reveal,
            always_reveals: launch.reveal,
            list: List::starting_at(launch.open.clone()),
            screens: launch
                .open
                .iter()
                .map(|id| Screen::Release(ReleaseScreen::new(id.clone(), Tab::Overview)))
                .collect(),
            overlay: None,
            history: None,
            status: None,
            running: HashMap::new(),
            following: None,
            serial: 0,
            is_quitting: false,
            targets: Vec::new(),
            records_arrived: None,
        }
    }

    pub fn can_exit(&self) -> bool {
        self.is_quitting && self.running.is_empty()
    }

    /// The release that keys apply to.
    pub fn subject(&self) -> Option<&Arc<Row>> {
        match self.screens.last() {
            Some(screen) => self.snapshot.row(screen.release()?),
            None => self.list.selected(),
        }
    }

    pub fn scopes(&self) -> &'static [Scope] {
        match self.screens.last() {
            None => Scope::LIST,
            Some(Screen::Release(_)) => Scope::RELEASE,
            Some(Screen::Editor(_)) => &[Scope::Editor],
            Some(screen) if screen.release().is_some() => Scope::RELEASE_PAGE,
            Some(Screen::Page(_)) => Scope::PAGE,
        }
    }

    /// Newest first, and empty until they have been read.
    pub fn revisions_of(&self, id: &ReleaseId) -> &[Revision] {
        self.history.as_ref().filter(|(of, _)| of == id).map_or(&[], |(_, history)| &history.revisions)
    }

    pub fn interest(&self) -> Interest {
        let on_screen = if self.snapshot.unexamined > 0 { self.list.on_screen() } else { Vec::new() };
        let open = self.screens.iter().rev().find_map(Screen::release).cloned();
        // A diff of revisions needs no live objects, so reading and watching them starts once it is on screen.
        let awaits_diff = matches!(
            self.screens.last(),
            Some(top @ Screen::Release(screen)) if screen.tab.follows_rail() && top.pane().shown.is_none()
        );
        let focus = open.filter(|open| !awaits_diff || self.snapshot.interest.focus.as_ref() == Some(open));
        Interest { view: self.view.clone(), depth: self.depth, focus, on_screen }
    }

    pub fn wanted(&self, slot: Slot) -> Option<Want> {
        match slot {
            Slot::Plan => match &self.overlay {
                Some(Overlay::Dialog(dialog)) if matches!(dialog.phase, Phase::Planning) => Some(Want {
                    subject: Subject::Plan(Box::new(dialog.request.clone())),
                    reveal: false,
                    stamp: dialog.serial,
                }),
                _ => None,
            },
            Slot::History => {
                let row = self.subject().filter(|_| self.snapshot.is_loaded)?;
                let topic = match self.screens.last() {
                    None => Topic::History { depth: REVISIONS_IN_LIST, is_passing: true },
                    Some(Screen::Release(screen)) => {
                        let position = screen.position(self.revisions_of(&screen.id));
                        Topic::History {
                            depth: (position + REVISIONS_AHEAD).next_multiple_of(REVISIONS_AHEAD),
                            is_passing: false,
                        }
                    }
                    Some(_) => return None,
                };
                Some(Want {
                    subject: Subject::Release(row.release.id.clone(), topic),
                    reveal: false,
                    stamp: row.release.stamp(),
                })
            }
            Slot::Pane => {
                let screen = self.screens.last().filter(|_| self.snapshot.is_loaded)?;
                let subject = screen.subject(self.subject().map(Arc::as_ref))?;
                Some(Want {
                    stamp: hash_of(&(self.stamp(&subject), screen.pane().reloads)),
                    subject,
                    reveal: self.reveal,
                })
            }
        }
    }

    /// Changes when what the subject shows may have.
    fn stamp(&self, subject: &Subject) -> u64 {
        let every = |seconds: i64| self.now.as_second() / seconds;
        let row = self.subject();
        match subject {
            Subject::Release(_, Topic::InlineValues | Topic::Edited(..)) | Subject::Plan(_) => 0,
            Subject::Release(_, Topic::Loop) => hash_of(&(row.map(|row| row.stamp), every(1))),
            Subject::Release(_, Topic::Overview | Topic::Events) => {
                hash_of(&(row.map(|row| (row.stamp, row.state, row.findings.len())), every(60)))
            }
            Subject::Release(_, Topic::Diff { to: Some(_), .. } | Topic::Document(..)) => {
                hash_of(&row.map(|row| row.release.stamp()))
            }
            Subject::Release(..) => hash_of(&row.map(|row| row.stamp)),
            Subject::Timeline(..) => self
                .snapshot
                .rows
                .iter()
                .fold(hash_of(&every(10)), |sum, row| sum.wrapping_add(hash_of(&(row.revision, row.status)))),
            Subject::Journal => hash_of(&(self.running.len(), self.serial)),
        }
    }
}
