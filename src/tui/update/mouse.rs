//! The wheel scrolls what it is over, and a click selects. Neither ever confirms anything.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use crate::tui::keymap::Command;
use crate::tui::message::Effects;
use crate::tui::state::{App, Overlay, Screen, Target};

const WHEEL_LINES: isize = 3;

impl App {
    pub(super) fn mouse(&mut self, event: MouseEvent, effects: &mut Effects) {
        let target = self
            .targets
            .iter()
            .rfind(|(area, _)| area.contains(Position::new(event.column, event.row)))
            .map(|(_, target)| target.clone());
        match event.kind {
            MouseEventKind::ScrollDown => self.wheel(1, target, effects),
            MouseEventKind::ScrollUp => self.wheel(-1, target, effects),
            MouseEventKind::Down(MouseButton::Left) if self.overlay.is_none() => {
                target.into_iter().for_each(|target| self.click(target, effects))
            }
            _ => {}
        }
    }

    fn wheel(&mut self, direction: isize, over: Option<Target>, effects: &mut Effects) {
        match (&mut self.overlay, self.screens.last_mut(), over) {
            (Some(Overlay::Dialog(dialog)), ..) => dialog.pane.scroll_by(direction * WHEEL_LINES),
            (Some(_), ..) => {}
            (None, None, _) => self.list.move_by(direction),
            (None, Some(Screen::Release(_)), Some(Target::Revision(_))) => {
                self.run(if direction > 0 { Command::Older } else { Command::Newer }, effects)
            }
            (None, Some(screen), _) => screen.pane_mut().scroll_by(direction * WHEEL_LINES),
        }
    }

    /// A second click on the same thing opens it.
    fn click(&mut self, target: Target, effects: &mut Effects) {
        let newest = self.subject().and_then(|row| row.revision);
        let is_again = match (target, self.screens.last_mut()) {
            (Target::Row(id), None) => self.list.selected().is_some_and(|row| row.id == id) || !self.list.select(&id),
            (Target::Tab(tab), Some(Screen::Release(screen))) => return screen.tab = tab,
            (Target::Revision(number), Some(Screen::Release(screen))) => {
                return (screen.revision, screen.is_pane_focused) =
                    (Some(number).filter(|_| Some(number) != newest), false);
            }
            (Target::Entry(index), Some(Screen::Release(_) | Screen::Page(_))) => {
                self.focus_pane().is_some_and(|pane| std::mem::replace(&mut pane.cursor, index) == index)
            }
            _ => false,
        };
        if is_again {
            self.run(Command::Open, effects);
        }
    }
}
