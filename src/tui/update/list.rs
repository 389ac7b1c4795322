//! Keys in the list of releases.

use crate::session::Depth;
use crate::text::Tone;
use crate::tui::command::{ListKey, MoveKey};
use crate::tui::message::Effect;
use crate::tui::state::{Screen, UiState};
use crate::tui::tab::Tab;

impl UiState {
    pub(super) fn move_in_list(&mut self, key: MoveKey) {
        match key {
            MoveKey::Down | MoveKey::Up | MoveKey::PageDown | MoveKey::PageUp | MoveKey::Top | MoveKey::Bottom => {
                self.list.move_by(key.distance(self.list.height));
            }
            MoveKey::Open | MoveKey::Right => {
                if let Some(row) = self.list.selected() {
                    self.open(Screen::of_release(row.id.clone(), Tab::Overview));
                }
            }
            MoveKey::Back => self.widen_list(),
            MoveKey::Left => {}
        }
    }

    /// The filter goes first, so that rows can be marked under one filter after another.
    fn widen_list(&mut self) {
        if self.list.filter.is_empty() {
            self.list.marked.clear();
            self.list.only_attention = false;
        } else {
            self.list.filter.clear();
        }
        self.refresh_list();
    }

    pub(super) fn list_key(&mut self, key: ListKey) {
        match key {
            ListKey::AllNamespaces => self.show_namespaces(Vec::new()),
            ListKey::Attention => self.list.only_attention = !self.list.only_attention,
            ListKey::Mark => self.list.toggle_mark(),
            ListKey::Sort => self.list.sort = self.list.sort.next(),
            ListKey::LiveChecks => self.check_live_objects(),
            ListKey::Matrix => self.open_matrix(),
            ListKey::Unfold => self.list.is_unfolded = !self.list.is_unfolded,
        }
        self.refresh_list();
    }

    fn check_live_objects(&mut self) {
        // Only the open release is watched, so asking again has to read again.
        for row in self.list.rows.iter().filter(|row| row.depth == Depth::Live) {
            self.effects.push(Effect::Refresh(row.id.clone()));
        }
        self.depth = Depth::Live;
        self.say(Tone::Dim, "checking the live objects of every release in view");
    }
}
