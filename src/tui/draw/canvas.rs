//! Puts styled lines on the screen: clipped or wrapped, counting columns as the terminal does.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear, Widget};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::text::{Line, Tone};
use crate::tui::state::Target;
use crate::tui::theme::Theme;

/// A line wraps under its own last column only if that leaves this much room.
const NARROWEST_COLUMN: usize = 24;

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub theme: &'a Theme,
    pub targets: Vec<(Rect, Target)>,
}

/// One screen row's worth of a line.
pub struct Strip {
    indent: usize,
    /// Bytes of the line's text.
    bytes: Range<usize>,
    is_cut: bool,
}

/// How to fit a line that is too long.
#[derive(Clone, Copy)]
pub enum Fit {
    /// Onto at most this many rows.
    Wrap(usize),
    /// Onto one row, starting at this column.
    Scroll(usize),
}

/// Breaks at a space, or else after a dot or a slash, if there is one in the second half of the row.
pub fn strips(line: &Line, width: u16, fit: Fit) -> Vec<Strip> {
    let (text, width) = (line.text(), usize::from(width).max(2));
    let (most, skipped) = match fit {
        Fit::Wrap(rows) => (rows.max(1), 0),
        Fit::Scroll(columns) => (1, columns),
    };
    let fitting = |from: usize, room: usize| {
        let (rest, mut used) = (text.get(from..).unwrap_or_default(), 0);
        let overflows = |(_, grapheme): &(usize, &str)| {
            used += grapheme.width();
            used > room
        };
        if rest.len() <= room {
            text.len()
        } else {
            rest.grapheme_indices(true).find(overflows).map_or(text.len(), |(at, _)| from + at)
        }
    };
    let (mut strips, mut start) = (Vec::new(), fitting(0, skipped));
    loop {
        let indent = if strips.is_empty() {
            0
        } else if line.hang + NARROWEST_COLUMN <= width {
            line.hang
        } else {
            width / 8
        };
        let mut end = fitting(start, width - indent);
        let is_cut = end < text.len() && (strips.len() + 1 == most || end == start);
        if is_cut {
            end = fitting(start, width - indent - 1);
        } else if end < text.len() && !text.get(end..).is_some_and(|rest| rest.starts_with(' ')) {
            let row = text.get(start..end).unwrap_or_default();
            let mut breaks = [row.rfind(' '), row.rfind(['.', '/'])].into_iter().flatten();
            end = breaks.find(|at| *at > row.len() / 2).map_or(end, |at| start + at + 1);
        }
        strips.push(Strip { indent, bytes: start..end, is_cut });
        if is_cut || end == text.len() {
            return strips;
        }
        start = end + usize::from(text.get(end..).is_some_and(|rest| rest.starts_with(' ')));
    }
}

/// The nth row of an area, or an empty one past its end.
pub fn row(area: Rect, index: usize) -> Rect {
    let y = u16::try_from(index).ok().filter(|index| *index < area.height);
    y.map_or(Rect::ZERO, |y| Rect { y: area.y + y, height: 1, ..area })
}

/// `area` without its first columns, and at most `width` wide.
pub fn columns(area: Rect, from: usize, width: usize) -> Rect {
    let from = u16::try_from(from).unwrap_or(u16::MAX).min(area.width);
    Rect { x: area.x + from, width: u16::try_from(width).unwrap_or(u16::MAX).min(area.width - from), ..area }
}

/// The first row to show so that `cursor` is among `height` of them, moving as little as possible.
pub fn scrolled(top: usize, cursor: usize, height: usize, total: usize) -> usize {
    top.min(total.saturating_sub(height)).clamp((cursor + 1).saturating_sub(height.max(1)), cursor)
}

impl Canvas<'_> {
    /// `marks` restyle byte ranges of the line's text.
    pub fn strip(&mut self, area: Rect, line: &Line, strip: &Strip, marks: &[(Range<usize>, Style)]) {
        let (area, mut offset) = (columns(area, strip.indent, usize::MAX), 0);
        let mut x = area.x;
        for span in line.spans.iter().filter(|_| !area.is_empty()) {
            let (mut from, to) = (strip.bytes.start.max(offset), strip.bytes.end.min(offset + span.text.len()));
            while from < to {
                let edges = marks.iter().flat_map(|(range, _)| [range.start, range.end]);
                let next = edges.filter(|edge| *edge > from).fold(to, usize::min);
                let style = marks
                    .iter()
                    .filter(|(range, _)| range.contains(&from))
                    .fold(self.theme.tone(span.tone), |style, (_, mark)| style.patch(*mark));
                x = self
                    .buffer
                    .set_stringn(
                        x,
                        area.y,
                        span.text.get(from - offset..next - offset).unwrap_or_default(),
                        area.right().saturating_sub(x).into(),
                        style,
                    )
                    .0;
                from = next;
            }
            offset += span.text.len();
        }
        if strip.is_cut && !area.is_empty() {
            self.buffer.set_stringn(x, area.y, "…", area.right().saturating_sub(x).into(), self.theme.tone(Tone::Dim));
        }
    }

    /// On one row, with an ellipsis if it is cut.
    pub fn line(&mut self, area: Rect, line: &Line) {
        strips(line, area.width, Fit::Scroll(0)).iter().for_each(|strip| self.strip(area, line, strip, &[]));
    }

    pub fn right_aligned(&mut self, area: Rect, line: &Line) {
        self.line(columns(area, usize::from(area.width).saturating_sub(line.width()), usize::MAX), line);
    }

    /// Wrapped, for as many as fit. Returns the rows used.
    pub fn lines(&mut self, area: Rect, lines: &[Line]) -> usize {
        let (height, mut used) = (usize::from(area.height), 0);
        for line in lines {
            for strip in strips(line, area.width, Fit::Wrap(height.saturating_sub(used))) {
                self.strip(row(area, used), line, &strip, &[]);
                used += 1;
            }
        }
        used.min(height)
    }

    pub fn fill(&mut self, area: Rect, style: Style) {
        self.buffer.set_style(area, style);
    }

    /// Draws a box over whatever is there, and returns its inside.
    pub fn frame(&mut self, area: Rect, title: &Line, is_focused: bool) -> Rect {
        let block = Block::bordered().border_type(BorderType::Rounded).border_style(if is_focused {
            self.theme.tone(Tone::Dim)
        } else {
            self.theme.border
        });
        let inner = block.inner(area);
        Clear.render(area, self.buffer);
        block.render(area, self.buffer);
        self.label(columns(row(area, 0), 1, inner.width.into()), title);
        inner
    }

    /// Text on a border, with a space on each side.
    pub fn label(&mut self, area: Rect, text: &Line) {
        if text.width() > 0 {
            let area = columns(area, 0, text.width() + 2);
            Clear.render(area, self.buffer);
            self.line(columns(area, 1, usize::from(area.width).saturating_sub(2)), text);
        }
    }

    /// At the right end of a box's bottom border.
    pub fn corner(&mut self, area: Rect, text: &Line) {
        let bottom = row(area, usize::from(area.height).saturating_sub(1));
        self.label(
            columns(
                bottom,
                usize::from(area.width).saturating_sub(text.width() + 4).max(1),
                usize::from(area.width).saturating_sub(2),
            ),
            text,
        );
    }
}
