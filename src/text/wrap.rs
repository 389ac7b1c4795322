//! Cuts a line into the rows that it takes on screen, counting columns as the terminal does.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::styled::{Line, Tone};

/// A line wraps under its own last column only if that leaves this much room.
const NARROWEST_COLUMN: usize = 24;

/// One screen row's worth of a line.
pub struct Strip {
    pub indent: usize,
    /// A range of the line's text.
    pub bytes: Range<usize>,
    /// The rest of the line is not shown, so an ellipsis follows.
    pub is_cut: bool,
}

/// How to fit a line that is too long.
#[derive(Clone, Copy)]
pub enum Fit {
    Wrap { most_rows: usize },
    Scroll { first_column: usize },
}

pub fn strips(line: &Line, width: u16, fit: Fit) -> Vec<Strip> {
    let text = line.text();
    let width = usize::from(width).max(2);
    let (most_rows, first_column) = match fit {
        Fit::Wrap { most_rows } => (most_rows.max(1), 0),
        Fit::Scroll { first_column } => (1, first_column),
    };
    let later_indent = if line.hang + NARROWEST_COLUMN <= width { line.hang } else { width / 8 };
    let mut strips = Vec::new();
    let mut start = end_of_fitting(&text, 0, first_column);
    loop {
        let indent = if strips.is_empty() { 0 } else { later_indent };
        let room = width - indent;
        let end = end_of_fitting(&text, start, room);
        if end == text.len() {
            strips.push(Strip { indent, bytes: start..end, is_cut: false });
            return strips;
        }
        if strips.len() + 1 == most_rows || end == start {
            strips.push(Strip { indent, bytes: start..end_of_fitting(&text, start, room - 1), is_cut: true });
            return strips;
        }
        let end = best_break(&text, start..end);
        strips.push(Strip { indent, bytes: start..end, is_cut: false });
        start = if has_space_at(&text, end) { end + 1 } else { end };
    }
}

/// As much of a line as takes this many rows.
pub fn cut(line: &Line, width: u16, most_rows: usize) -> Line {
    match strips(line, width, Fit::Wrap { most_rows }).pop().filter(|last| last.is_cut) {
        Some(last) => Line { hang: line.hang, ..line.slice(0..last.bytes.end).and(Tone::Dim, "…") },
        None => line.clone(),
    }
}

/// A line for each row, for a terminal that would break it in the middle of a word.
pub fn wrapped(line: &Line, width: u16) -> impl Iterator<Item = Line> {
    let strips = strips(line, width, Fit::Wrap { most_rows: usize::MAX }).into_iter();
    strips.map(|strip| Line::indent(strip.indent).append(line.slice(strip.bytes)))
}

/// How many rows these lines take when they are wrapped.
pub fn wrapped_height(lines: &[Line], width: u16, most_rows: usize) -> usize {
    lines.iter().map(|line| strips(line, width, Fit::Wrap { most_rows }).len()).sum()
}

/// The byte at which the text from `start` on has filled `room` columns.
fn end_of_fitting(text: &str, start: usize, room: usize) -> usize {
    let rest = text.get(start..).unwrap_or_default();
    // No character takes more columns than bytes, so most lines need no measuring.
    if rest.len() <= room {
        return text.len();
    }
    let mut used = 0;
    for (offset, grapheme) in rest.grapheme_indices(true) {
        used += grapheme.width();
        if used > room {
            return start + offset;
        }
    }
    text.len()
}

/// Breaks at a space, or else after a dot or a slash, if there is one in the second half of the row.
fn best_break(text: &str, row: Range<usize>) -> usize {
    if has_space_at(text, row.end) {
        return row.end;
    }
    let row_text = text.get(row.clone()).unwrap_or_default();
    let mut candidates = [row_text.rfind(' '), row_text.rfind(['.', '/'])].into_iter().flatten();
    match candidates.find(|offset| *offset > row_text.len() / 2) {
        Some(offset) => row.start + offset + 1,
        None => row.end,
    }
}

fn has_space_at(text: &str, offset: usize) -> bool {
    text.as_bytes().get(offset) == Some(&b' ')
}
