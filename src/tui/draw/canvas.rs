//! Puts styled lines and boxes on the screen.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use crate::text::wrap::{Fit, Strip, strips};
use crate::text::{Line, Tone};
use crate::tui::state::ClickTarget;
use crate::tui::theme::Theme;

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub theme: &'a Theme,
    pub click_targets: Vec<(Rect, ClickTarget)>,
}

/// A style to lay over some bytes of a line's text.
pub struct Highlight {
    pub bytes: Range<usize>,
    pub style: Style,
}

/// A number of rows or columns, in the type that the terminal counts in.
pub fn cells(count: usize) -> u16 {
    u16::try_from(count).unwrap_or(u16::MAX)
}

/// The nth row of an area, or an empty one past its end.
pub fn row(area: Rect, index: usize) -> Rect {
    let offset = cells(index);
    if offset < area.height { Rect { y: area.y + offset, height: 1, ..area } } else { Rect::ZERO }
}

pub fn last_row(area: Rect) -> Rect {
    row(area, usize::from(area.height).saturating_sub(1))
}

/// `area` without its first `from` columns, and at most `width` wide.
pub fn columns(area: Rect, from: usize, width: usize) -> Rect {
    let from = cells(from).min(area.width);
    Rect { x: area.x + from, width: cells(width).min(area.width - from), ..area }
}

/// `area` without this many columns on its left and on its right.
pub fn inset(area: Rect, left: usize, right: usize) -> Rect {
    columns(area, left, usize::from(area.width).saturating_sub(left + right))
}

/// The first row to show so that `cursor` is among `height` of them, moving as little as possible.
pub fn scrolled(top: usize, cursor: usize, height: usize, total: usize) -> usize {
    let lowest = (cursor + 1).saturating_sub(height.max(1));
    top.min(total.saturating_sub(height)).clamp(lowest, cursor)
}

impl Canvas<'_> {
    pub fn strip(&mut self, area: Rect, line: &Line, strip: &Strip, highlights: &[Highlight]) {
        let mut room = inset(area, strip.indent, 0);
        let mut span_start = 0;
        for span in &line.spans {
            let span_end = span_start + span.text.len();
            let mut from = strip.bytes.start.max(span_start);
            let to = strip.bytes.end.min(span_end);
            // Each piece ends where the style next changes.
            while from < to {
                let edges = highlights.iter().flat_map(|highlight| [highlight.bytes.start, highlight.bytes.end]);
                let piece_end = edges.filter(|edge| *edge > from).fold(to, usize::min);
                let mut style = self.theme.tone(span.tone);
                for highlight in highlights.iter().filter(|highlight| highlight.bytes.contains(&from)) {
                    style = style.patch(highlight.style);
                }
                let text = span.text.get(from - span_start..piece_end - span_start).unwrap_or_default();
                room = self.write(room, text, style);
                from = piece_end;
            }
            span_start = span_end;
        }
        if strip.is_cut {
            self.write(room, "…", self.theme.tone(Tone::Dim));
        }
    }

    /// Writes at the start of `room`, and returns what is left of it.
    pub fn write(&mut self, room: Rect, text: &str, style: Style) -> Rect {
        if room.is_empty() {
            return room;
        }
        let (end, _) = self.buffer.set_stringn(room.x, room.y, text, room.width.into(), style);
        inset(room, end.saturating_sub(room.x).into(), 0)
    }

    /// Draws on one row, with an ellipsis if the line is cut.
    pub fn line(&mut self, area: Rect, line: &Line) {
        for strip in strips(line, area.width, Fit::Scroll { first_column: 0 }) {
            self.strip(area, line, &strip, &[]);
        }
    }

    pub fn right_aligned(&mut self, area: Rect, line: &Line) {
        self.line(inset(area, usize::from(area.width).saturating_sub(line.width()), 0), line);
    }

    /// Draws as many as fit, wrapped.
    pub fn lines(&mut self, area: Rect, lines: &[Line]) {
        let mut used = 0;
        for line in lines {
            let most_rows = usize::from(area.height).saturating_sub(used);
            for strip in strips(line, area.width, Fit::Wrap { most_rows }) {
                self.strip(row(area, used), line, &strip, &[]);
                used += 1;
            }
        }
    }

    pub fn fill(&mut self, area: Rect, style: Style) {
        self.buffer.set_style(area, style);
    }

    pub fn clear(&mut self, area: Rect) {
        Clear.render(area, self.buffer);
    }

    /// Draws a box over whatever is there, and returns its inside.
    pub fn frame(&mut self, area: Rect, title: &Line, is_focused: bool) -> Rect {
        let style = if is_focused { self.theme.tone(Tone::Dim) } else { self.theme.border };
        let block = Block::bordered().border_type(BorderType::Rounded).border_style(style);
        let inner = block.inner(area);
        self.clear(area);
        block.render(area, self.buffer);
        self.label(inset(row(area, 0), 1, 1), title);
        inner
    }

    /// Draws text on a border, with a space on each side.
    pub fn label(&mut self, area: Rect, text: &Line) {
        if text.width() > 0 {
            let area = columns(area, 0, text.width() + 2);
            self.clear(area);
            self.line(inset(area, 1, 1), text);
        }
    }

    /// Draws a label at the right end of a box's bottom border.
    pub fn corner(&mut self, area: Rect, text: &Line) {
        let start = usize::from(area.width).saturating_sub(text.width() + 4).max(1);
        self.label(inset(last_row(area), start, 1), text);
    }
}
