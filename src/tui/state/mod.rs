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
use super::launch::{Launch, Look};
use super::want::{Inputs, Slot, Subject, Topic, Want};
use crate::diagnose::Code;
use crate::query::History;
use crate::query::Revision;
use crate::redact::Redacted;
use crate::redact::ReleaseList;
use crate::redact::ShownRow;
use crate::session::ClusterId;
use crate::session::Depth;
use crate::session::Interest;
use crate::session::ReleaseRef;
use crate::session::Selection;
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
    Row(ReleaseRef),
    Revision(u32),
    Tab(Tab),
    Entry(usize),
}

/// An action that is under way, whether or not its dialog is still open.
pub struct Running {
    pub title: String,
    pub fixes: Option<(ReleaseRef, Code)>,
}

pub struct App {
    pub look: Look,
    pub cluster: ClusterId,
    pub contexts: Vec<String>,
    pub source: Source,
    pub is_readonly: bool,
    pub releases: Arc<ReleaseList>,
    pub now: Timestamp,
    pub selection: Selection,
    pub depth: Depth,
    pub reveal: bool,
    pub always_reveals: bool,
    pub list: List,
    /// Over the list, the last one on top.
    pub screens: Vec<Screen>,
    pub overlay: Option<Overlay>,
    pub history: Option<(ReleaseRef, Redacted<History>)>,
    pub status: Option<(Line, Instant)>,
    pub running: HashMap<u64, Running>,
    /// A finding whose fix has been applied, until it clears.
    pub following: Option<(ReleaseRef, Code)>,
    /// Numbers plans, runs and reloads.
    pub serial: u64,
    pub is_quitting: bool,
    /// The last key asked to quit while an action was running.
    pub was_warned_of_quitting: bool,
    /// Filled in by each frame.
    pub targets: Vec<(Rect, Target)>,
    pub records_arrived: Option<Instant>,
}

impl App {
    pub fn new(launch: &Launch, contexts: Vec<String>) -> Self {
        let workspace = &launch.workspace;
        let interest = &workspace.options().interest;
        let source = match (launch.is_demo, &launch.login) {
            (true, _) => Source::Demo,
            (_, Some(_)) => Source::Cluster,
            (_, None) => Source::File,
        };
        Self {
            look: launch.look.clone(),
            cluster: workspace.home_cluster().clone(),
            contexts,
            source,
            is_readonly: workspace.is_readonly(),
            releases: Arc::default(),
            now: workspace.now(),
            selection: interest.selection.clone(),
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
            was_warned_of_quitting: false,
            targets: Vec::new(),
            records_arrived: None,
        }
    }

    pub fn can_exit(&self) -> bool {
        self.is_quitting && self.running.is_empty()
    }

    /// The release that keys apply to.
    pub fn subject(&self) -> Option<&ShownRow> {
        match self.screens.last() {
            Some(screen) => self.releases.row(screen.release()?),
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
    pub fn revisions_of(&self, id: &ReleaseRef) -> &[Revision] {
        self.history.as_ref().filter(|(of, _)| of == id).map_or(&[], |(_, history)| &history.revisions)
    }

    pub fn interest(&self) -> Interest {
        let on_screen = if self.releases.unexamined > 0 { self.list.on_screen() } else { Vec::new() };
        let open = self.screens.iter().rev().find_map(Screen::release).cloned();
        // A diff of revisions needs no live objects, so reading and watching them starts once it is on screen.
        let awaits_diff = matches!(
            self.screens.last(),
            Some(top @ Screen::Release(screen)) if screen.tab.follows_rail() && top.pane().shown.is_none()
        );
        let focus = open.filter(|open| !awaits_diff || self.releases.interest.focus.as_ref() == Some(open));
        Interest { selection: self.selection.clone(), depth: self.depth, focus, on_screen }
    }

    pub fn wanted(&self, slot: Slot) -> Option<Want> {
        match slot {
            Slot::Plan => match &self.overlay {
                Some(Overlay::Dialog(dialog)) if matches!(dialog.phase, Phase::Planning) => Some(Want {
                    subject: Subject::Plan(dialog.cluster.clone(), Box::new(dialog.request.clone())),
                    reveal: false,
                    inputs: Inputs { serial: dialog.serial, ..Inputs::default() },
                }),
                _ => None,
            },
            Slot::History => {
                let row = self.subject().filter(|_| self.releases.is_loaded)?;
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
                    subject: Subject::Release(row.id.clone(), topic),
                    reveal: false,
                    inputs: Inputs { release: Some(row.version.release.clone()), ..Inputs::default() },
                })
            }
            Slot::Pane => {
                let screen = self.screens.last().filter(|_| self.releases.is_loaded)?;
                let subject = screen.subject(self.subject())?;
                Some(Want {
                    inputs: Inputs { reloads: screen.pane().reloads, ..self.inputs(&subject) },
                    subject,
                    reveal: self.reveal,
                })
            }
        }
    }

    fn inputs(&self, subject: &Subject) -> Inputs {
        let mut inputs = Inputs::default();
        match subject {
            Subject::Release(_, topic) => return self.inputs_of_topic(topic),
            Subject::Timeline(..) => {
                inputs.revisions = self.releases.rows.iter().map(|row| (row.revision, row.status)).collect();
                inputs.period = self.now.as_second() / 10;
            }
            Subject::Journal => {
                inputs.serial = self.serial;
                inputs.running_actions = self.running.len();
            }
            Subject::Plan(..) => {}
        }
        inputs
    }

    fn inputs_of_topic(&self, topic: &Topic) -> Inputs {
        let Some(row) = self.subject() else { return Inputs::default() };
        let on_records = Inputs { release: Some(row.version.release.clone()), ..Inputs::default() };
        let on_row = Inputs { row: Some(row.version.clone()), ..Inputs::default() };
        match topic {
            Topic::InlineValues | Topic::Edited(..) => Inputs::default(),
            Topic::Diff(comparison) if comparison.is_fixed() => on_records,
            Topic::Document(..) | Topic::History { .. } => on_records,
            Topic::Diff(_) | Topic::Log(_) | Topic::Report => on_row,
            Topic::Loop => Inputs { period: self.now.as_second(), ..on_row },
            Topic::Overview | Topic::Events => {
                Inputs { verdict: Some((row.state, row.findings.len())), period: self.now.as_second() / 60, ..on_row }
            }
        }
    }
}
