//! The wheel scrolls what it is over, and a click selects. Neither ever confirms anything.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use crate::diagnose::State;
use crate::tui::command::{MoveKey, ReleaseKey};
use crate::tui::state::{ClickTarget, Overlay, Place, Screen, UiState};
use crate::tui::tab::TabView;

const WHEEL_LINES: isize = 3;

impl UiState {
    pub(super) fn mouse(&mut self, event: MouseEvent) {
        self.news.changed.clear();
        let target = self.target_at(Position::new(event.column, event.row));
        match event.kind {
            MouseEventKind::ScrollDown => self.wheel(1, target),
            MouseEventKind::ScrollUp => self.wheel(-1, target),
            MouseEventKind::Down(MouseButton::Left) if self.overlay.is_none() => {
                if let Some(target) = target {
                    self.click(target);
                }
            }
            _ => {}
        }
    }

    /// What was drawn last is on top.
    fn target_at(&self, position: Position) -> Option<ClickTarget> {
        let (_, target) = self.click_targets.iter().rfind(|(area, _)| area.contains(position))?;
        Some(target.clone())
    }

    fn wheel(&mut self, notches_down: isize, over: Option<ClickTarget>) {
        match &mut self.overlay {
            Some(Overlay::Dialog(dialog)) => dialog.pane.scroll_by(notches_down * WHEEL_LINES),
            Some(Overlay::Prompt(_) | Overlay::Picker(_)) => {}
            None => match self.screens.last_mut() {
                None => self.list.move_by(notches_down),
                Some(Screen::Release(_))
                    if matches!(over, Some(ClickTarget::Revision(_) | ClickTarget::Comparison(_))) =>
                {
                    self.release_key(if notches_down > 0 { ReleaseKey::Older } else { ReleaseKey::Newer });
                }
                Some(screen) => screen.pane_mut().scroll_by(notches_down * WHEEL_LINES),
            },
        }
    }

    /// The targets are those of the last frame, so each handler checks that its screen is still on top.
    fn click(&mut self, target: ClickTarget) {
        match target {
            ClickTarget::Row(place) => self.click_row(*place),
            ClickTarget::State(state) => self.click_count(state),
            ClickTarget::Tab(tab) => {
                if let Some(screen) = self.release_screen() {
                    screen.show(TabView::Tab(tab));
                }
            }
            ClickTarget::Comparison(comparison) => {
                if let Some(screen) = self.release_screen() {
                    screen.show(TabView::Pending(comparison));
                    screen.is_pane_focused = false;
                }
            }
            ClickTarget::Revision(number) => self.click_revision(number),
            ClickTarget::PaneEntry(index) => self.click_entry(index),
        }
    }

    /// A second click on a count shows every release again.
    fn click_count(&mut self, state: State) {
        if !self.is_in_list() {
            return;
        }
        let filter = format!("state:{}", state.word());
        self.list.filter.set(if self.list.filter.text() == filter { "" } else { &filter });
        self.refresh_list();
        self.list.select_best_match();
    }

    /// A second click on a row opens it.
    fn click_row(&mut self, place: Place) {
        if !self.is_in_list() {
            return;
        }
        if self.list.selected_entry().is_some_and(|entry| entry.place() == place) {
            self.move_in_list(MoveKey::Open);
        } else {
            self.list.select(place);
        }
    }

    fn click_revision(&mut self, number: u32) {
        let is_newest = self.selected_release().is_some_and(|row| row.revision == Some(number));
        if let Some(screen) = self.release_screen() {
            screen.revision = if is_newest { None } else { Some(number) };
            screen.is_pane_focused = false;
        }
    }

    /// A second click on a fold or a link opens it.
    fn click_entry(&mut self, index: usize) {
        let pane = match self.screens.last_mut() {
            Some(screen @ (Screen::Release(_) | Screen::Page(_))) => screen.focus_pane(),
            Some(Screen::Editor(_)) | None => return,
        };
        if pane.cursor == index {
            self.move_in_pane(MoveKey::Open);
        } else {
            pane.cursor = index;
        }
    }
}
