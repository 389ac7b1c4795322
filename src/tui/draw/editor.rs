//! The values editor. Beside it or below it are the changed values, and the manifest or the chart's defaults.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::widgets::Widget;

use super::canvas::{Canvas, cells};
use super::pane;
use crate::text::{Line, Tone};
use crate::tui::state::{Editor, EditorSide};

const NARROWEST_BESIDE: u16 = 100;
const ERROR_ROWS: u16 = 2;
const BORDER_ROWS: u16 = 2;

pub fn draw(canvas: &mut Canvas, area: Rect, editor: &mut Editor) {
    let halves = [Constraint::Fill(1); 2];
    let is_wide = area.width >= NARROWEST_BESIDE;
    let layout = if is_wide { Layout::horizontal(halves) } else { Layout::vertical(halves) };
    let [text, results] = layout.areas(area);
    draw_text(canvas, text, editor);

    // Of the two results, the one that has less to say gives way.
    let has_much_beside = editor.side == EditorSide::ChartDefaults || editor.side_pane.diff.is_some();
    let changes_rows = match (has_much_beside, is_wide) {
        (true, true) => (cells(editor.pane.len().max(1)) + BORDER_ROWS).min(results.height / 3),
        (true, false) => 0,
        (false, true) => results.height / 3,
        (false, false) => results.height / 2,
    };
    let [changes, side] = Layout::vertical([Constraint::Length(changes_rows), Constraint::Fill(1)]).areas(results);
    if changes_rows > 0 {
        pane::draw_boxed(canvas, changes, &mut editor.pane, Line::of(Tone::Strong, "Changes"), false);
    }
    draw_side(canvas, side, editor);
}

fn draw_text(canvas: &mut Canvas, area: Rect, editor: &mut Editor) {
    let title = Line::of(Tone::Strong, format!("{} · spec.values", editor.id));
    let mut input = canvas.frame(area, &title, !editor.is_side_focused);
    if let Some(error) = editor.parse_error() {
        let [above, message] = Layout::vertical([Constraint::Fill(1), Constraint::Length(ERROR_ROWS)]).areas(input);
        canvas.lines(message, &[Line::of(Tone::Bad, "✖ ").hanging().and(Tone::Bad, error.as_str())]);
        input = above;
    }
    editor.area.set_line_number_style(canvas.theme.tone(Tone::Dim));
    editor.area.set_cursor_line_style(Style::new());
    editor.area.render(input, canvas.buffer);
}

fn draw_side(canvas: &mut Canvas, area: Rect, editor: &mut Editor) {
    let (title, waiting) = match editor.side {
        EditorSide::ChartDefaults => ("Chart defaults", "Reading the chart…"),
        EditorSide::Manifest if editor.parse_error().is_some() => {
            ("Manifest", "The preview appears when the values are valid YAML.")
        }
        EditorSide::Manifest => ("Manifest", "Rendering…"),
    };
    let title = Line::of(Tone::Strong, title);
    if editor.side_pane.shown.is_some() {
        pane::draw_boxed(canvas, area, &mut editor.side_pane, title, editor.is_side_focused);
    } else {
        let inner = canvas.frame(area, &title, editor.is_side_focused);
        canvas.lines(inner, &[Line::of(Tone::Dim, waiting)]);
    }
}
