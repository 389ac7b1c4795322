//! Keys in an open release: its tabs and its rail of revisions.

use crate::tui::command::{MoveKey, ReleaseKey};
use crate::tui::state::{ReleaseScreen, Screen, UiState};
use crate::tui::tab::Tab;

impl UiState {
    pub(super) fn release_screen(&mut self) -> Option<&mut ReleaseScreen> {
        if let Screen::Release(screen) = self.screens.last_mut()? { Some(screen) } else { None }
    }

    pub(super) fn move_in_release(&mut self, key: MoveKey) {
        let Some(screen) = self.release_screen() else { return };
        if key == MoveKey::Left && screen.pane.left == 0 {
            screen.is_pane_focused = false;
            screen.is_zoomed = false;
            return;
        }
        if !screen.is_on_rail() {
            self.move_in_pane(key);
            return;
        }
        match key {
            MoveKey::Open if !screen.tab.follows_rail() => screen.tab = Tab::Manifest,
            MoveKey::Open | MoveKey::Right => screen.is_pane_focused = true,
            MoveKey::Down | MoveKey::Up | MoveKey::Top | MoveKey::Bottom => self.move_rail(key.distance(0)),
            MoveKey::PageDown | MoveKey::PageUp | MoveKey::Left | MoveKey::Back => self.move_in_pane(key),
        }
    }

    /// Opens the selected release first, if something else is on top.
    pub(super) fn show_tab(&mut self, tab: Tab) {
        if let Some(screen) = self.release_screen() {
            screen.tab = tab;
        } else if let Some(row) = self.selected_release() {
            self.open(Screen::of_release(row.id.clone(), tab));
        }
    }

    pub(super) fn release_key(&mut self, key: ReleaseKey) {
        let Some(screen) = self.release_screen() else { return };
        match key {
            ReleaseKey::NextTab => screen.tab = screen.tab.next(),
            ReleaseKey::PreviousTab => screen.tab = screen.tab.previous(),
            ReleaseKey::Zoom => screen.is_zoomed = !screen.is_zoomed,
            ReleaseKey::Pin => self.toggle_pin(),
            ReleaseKey::Older => self.move_rail(1),
            ReleaseKey::Newer => self.move_rail(-1),
        }
    }

    fn move_rail(&mut self, rows: isize) {
        let Some(Screen::Release(screen)) = self.screens.last() else { return };
        let revision = screen.revision_after(self.revisions_of(&screen.id), rows);
        if let Some(screen) = self.release_screen() {
            screen.revision = revision;
        }
    }

    fn toggle_pin(&mut self) {
        let Some(Screen::Release(screen)) = self.screens.last() else { return };
        let revisions = self.revisions_of(&screen.id);
        let at_cursor = revisions.get(screen.rail_position(revisions)).map(|revision| revision.number);
        if let Some(screen) = self.release_screen() {
            screen.base = if screen.base == at_cursor { None } else { at_cursor };
        }
    }
}
