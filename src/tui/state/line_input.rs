//! One line of text that is being typed.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tui_textarea::{CursorMove, TextArea};

use crate::text::{Line, Tone};

pub struct LineInput(Box<TextArea<'static>>);

impl LineInput {
    /// The cursor is at the end.
    pub fn new(text: &str) -> Self {
        let mut area = TextArea::from([text]);
        area.move_cursor(CursorMove::End);
        Self(Box::new(area))
    }

    pub fn text(&self) -> &str {
        self.0.lines().first().map_or("", String::as_str)
    }

    pub fn insert(&mut self, text: &str) {
        self.0.insert_str(text);
    }

    pub fn press(&mut self, key: KeyEvent) {
        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            // This is what a shell does. The text area would undo.
            KeyCode::Char('u') if has_control => *self = Self::new(""),
            // These would add a line or an indent.
            KeyCode::Enter | KeyCode::Tab => {}
            KeyCode::Char('m') if has_control => {}
            _ => {
                self.0.input(key);
            }
        }
    }

    pub fn line(&self) -> Line {
        let column = self.0.cursor().1;
        let before: String = self.text().chars().take(column).collect();
        let after: String = self.text().chars().skip(column).collect();
        let cursor = if after.is_empty() { "█" } else { "│" };
        Line::plain(before).and(Tone::Accent, cursor).and(Tone::Plain, after)
    }
}
