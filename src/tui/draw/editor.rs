//! The values editor, with its diff beside it or below it.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::widgets::Widget;

use super::canvas::Canvas;
use super::pane;
use crate::text::{Line, Tone};
use crate::tui::state::Editor;

pub fn draw(canvas: &mut Canvas, area: Rect, editor: &mut Editor) {
    let halves = [Constraint::Fill(1); 2];
    let [text, diff] =
        if area.width >= 100 { Layout::horizontal(halves) } else { Layout::vertical(halves) }.areas(area);
    let inner = canvas.frame(text, &Line::of(Tone::Strong, format!("{} · spec.values", editor.id)), true);
    let error = editor
        .parsed
        .as_ref()
        .and_then(|(_, parsed)| parsed.as_ref().err())
        .map(|error| Line::of(Tone::Bad, "✖ ").hanging().and(Tone::Bad, error.as_str()));
    let [input, message] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(if error.is_some() { 2 } else { 0 })]).areas(inner);
    editor.area.set_line_number_style(canvas.theme.tone(Tone::Dim));
    editor.area.set_cursor_line_style(Style::new());
    editor.area.render(input, canvas.buffer);
    canvas.lines(message, error.as_slice());
    pane::boxed(canvas, diff, &mut editor.pane, Line::of(Tone::Strong, "Changes"), false);
}
