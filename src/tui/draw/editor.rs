//! The values editor, with its diff beside it or below it.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::widgets::Widget;

use super::canvas::Canvas;
use super::pane;
use crate::text::{Line, Tone};
use crate::tui::state::Editor;

const NARROWEST_BESIDE: u16 = 100;
const ERROR_ROWS: u16 = 2;

pub fn draw(canvas: &mut Canvas, area: Rect, editor: &mut Editor) {
    let halves = [Constraint::Fill(1); 2];
    let layout = if area.width >= NARROWEST_BESIDE { Layout::horizontal(halves) } else { Layout::vertical(halves) };
    let [text, diff] = layout.areas(area);
    let mut input = canvas.frame(text, &Line::of(Tone::Strong, format!("{} · spec.values", editor.id)), true);
    if let Some(error) = editor.parse_error() {
        let [above, message] = Layout::vertical([Constraint::Fill(1), Constraint::Length(ERROR_ROWS)]).areas(input);
        canvas.lines(message, &[Line::of(Tone::Bad, "✖ ").hanging().and(Tone::Bad, error.as_str())]);
        input = above;
    }
    editor.area.set_line_number_style(canvas.theme.tone(Tone::Dim));
    editor.area.set_cursor_line_style(Style::new());
    editor.area.render(input, canvas.buffer);
    pane::draw_boxed(canvas, diff, &mut editor.pane, Line::of(Tone::Strong, "Changes"), false);
}
