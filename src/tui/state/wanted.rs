//! From the state to what has to be read for it.

use super::dialog::DialogPhase;
use super::overlay::Overlay;
use super::screen::{ReleaseScreen, Screen};
use super::ui::UiState;
use crate::session::{Depth, Interest, ReleaseRef};
use crate::tui::tab::{Pending, Tab};
use crate::tui::want::{Slot, Topic, View, ViewInputs, Want};

/// The list shows this many of the selected release's revisions.
const REVISIONS_IN_LIST: usize = 5;
/// A long history is read this many revisions at a time, ahead of the cursor.
const REVISIONS_AHEAD: usize = 40;
/// A cluster can fail or go stale without any change to the rows.
const MATRIX_REFRESH_SECONDS: i64 = 5;
const TIMELINE_REFRESH_SECONDS: i64 = 10;
const SHIFT_REFRESH_SECONDS: i64 = 60;

impl UiState {
    /// What the session should examine, and what it should examine first.
    pub fn interest(&self) -> Interest {
        let on_screen = if self.releases.unexamined > 0 { self.list.on_screen() } else { Vec::new() };
        // A report needs every release's findings, even if the dashboard was started without background checks.
        let is_on_shift = matches!(self.screens.last().and_then(|screen| screen.view(None)), Some(View::Shift(..)));
        let depth = if is_on_shift { self.depth.max(Depth::Checks) } else { self.depth };
        Interest {
            selection: self.selection.clone(),
            depth,
            focus: self.focus(),
            on_screen,
            wants_nodes: self.list.filter.in_force.is_about_nodes(),
        }
    }

    /// The release whose live objects are to be read and watched.
    fn focus(&self) -> Option<ReleaseRef> {
        let open = self.screens.iter().rev().find_map(Screen::release)?;
        let is_focus_already = self.releases.interest.focus.as_ref() == Some(open);
        // A diff of revisions needs no live objects, so they wait until it is on screen.
        if !is_focus_already
            && let Some(Screen::Release(screen)) = self.screens.last()
            && screen.tab.follows_rail()
            && screen.pane.shown.is_none()
        {
            return None;
        }
        Some(open.clone())
    }

    pub fn wanted(&self, slot: Slot) -> Option<Want> {
        match slot {
            Slot::Plan => self.wanted_plan(),
            Slot::History | Slot::Pane | Slot::Verdict(_) if !self.releases.is_loaded => None,
            Slot::History => self.wanted_history(),
            Slot::Pane => self.wanted_in_pane(),
            Slot::Verdict(comparison) => self.wanted_verdict(comparison),
            Slot::EditorSide => self.wanted_beside_editor(),
        }
    }

    fn wanted_plan(&self) -> Option<Want> {
        let Some(Overlay::Dialog(dialog)) = &self.overlay else { return None };
        if !matches!(dialog.phase, DialogPhase::Planning) {
            return None;
        }
        Some(Want {
            view: View::Plan(dialog.cluster.clone(), Box::new(dialog.request.clone())),
            reveal: false,
            inputs: ViewInputs { serial: dialog.serial, ..ViewInputs::default() },
        })
    }

    fn wanted_history(&self) -> Option<Want> {
        let row = self.selected_release()?;
        let topic = match self.screens.last() {
            None => Topic::History { depth: REVISIONS_IN_LIST, is_passing: true },
            Some(Screen::Release(screen)) => {
                let position = screen.rail_position(self.revisions_of(&screen.id));
                let depth = (position + REVISIONS_AHEAD).next_multiple_of(REVISIONS_AHEAD);
                Topic::History { depth, is_passing: false }
            }
            Some(Screen::Page(_) | Screen::Editor(_)) => return None,
        };
        let inputs = topic.inputs(row, self.now);
        Some(Want { view: View::Release(row.id.clone(), topic), reveal: false, inputs })
    }

    fn wanted_in_pane(&self) -> Option<Want> {
        let screen = self.screens.last()?;
        let view = screen.view(self.selected_release())?;
        let inputs = ViewInputs { reloads: screen.pane().reloads, ..self.inputs_of(&view) };
        Some(Want { view, reveal: self.reveal, inputs })
    }

    fn wanted_verdict(&self, comparison: Pending) -> Option<Want> {
        let Some(Screen::Release(screen @ ReleaseScreen { tab: Tab::Pending, .. })) = self.screens.last() else {
            return None;
        };
        let view = View::Release(screen.id.clone(), Topic::Verdict(comparison));
        let inputs = ViewInputs { reloads: screen.pane.reloads, ..self.inputs_of(&view) };
        Some(Want { view, reveal: false, inputs })
    }

    fn wanted_beside_editor(&self) -> Option<Want> {
        let Some(Screen::Editor(editor)) = self.screens.last() else { return None };
        let view = View::Release(editor.id.clone(), editor.side_topic()?);
        Some(Want { view, reveal: self.reveal, inputs: ViewInputs::default() })
    }

    fn inputs_of(&self, view: &View) -> ViewInputs {
        match view {
            View::Release(id, topic) => {
                self.releases.row(id).map(|row| topic.inputs(row, self.now)).unwrap_or_default()
            }
            View::Timeline(..) => ViewInputs {
                states: self.releases.rows.iter().map(|row| row.state).collect(),
                revisions: self.releases.rows.iter().map(|row| (row.revision, row.status)).collect(),
                period: self.now.as_second() / TIMELINE_REFRESH_SECONDS,
                ..ViewInputs::default()
            },
            View::Shift(..) => ViewInputs {
                is_all_examined: self.releases.is_all_checked(),
                running_actions: self.running.len(),
                period: self.now.as_second() / SHIFT_REFRESH_SECONDS,
                ..ViewInputs::default()
            },
            View::Releases(first, second) => {
                let version = |id| self.releases.row(id).map(|row| row.release_version());
                ViewInputs { release: version(first), other_release: version(second), ..ViewInputs::default() }
            }
            View::Matrix(..) => ViewInputs {
                revisions: self.releases.rows.iter().map(|row| (row.revision, row.status)).collect(),
                states: self.releases.rows.iter().map(|row| row.state).collect(),
                period: self.now.as_second() / MATRIX_REFRESH_SECONDS,
                ..ViewInputs::default()
            },
            View::Checkout(_) => ViewInputs {
                serial: self.checkout_saves,
                revisions: self.releases.rows.iter().map(|row| (row.revision, row.status)).collect(),
                ..ViewInputs::default()
            },
            View::Journal => {
                ViewInputs { serial: self.serial, running_actions: self.running.len(), ..ViewInputs::default() }
            }
            View::Plan(..) => ViewInputs::default(),
        }
    }
}
