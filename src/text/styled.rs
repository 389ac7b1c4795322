//! Lines of text with a meaning attached to each part. The dashboard and the commands colour them their own way.

use std::ops::Range;

use serde::Deserialize;
use unicode_width::UnicodeWidthStr;

use super::terminal::{clip, visible};

/// The spaces between two columns of a table.
const COLUMN_GAP: usize = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tone {
    #[default]
    Plain,
    Dim,
    Strong,
    Accent,
    Good,
    Warn,
    Bad,
    Key,
    Literal,
    Masked,
}

/// Only `Line` makes these, so their text never holds a control character.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    pub tone: Tone,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    pub spans: Vec<Span>,
    /// The column at which the line goes on when it wraps.
    pub hang: usize,
}

impl Line {
    pub fn of(tone: Tone, text: impl AsRef<str>) -> Self {
        Self::default().and(tone, text)
    }

    pub fn plain(text: impl AsRef<str>) -> Self {
        Self::of(Tone::Plain, text)
    }

    pub fn indent(columns: usize) -> Self {
        Self::plain(" ".repeat(columns)).hanging()
    }

    /// Adds text at the end, with its control characters spelled out.
    pub fn and(mut self, tone: Tone, text: impl AsRef<str>) -> Self {
        let text = text.as_ref();
        if !text.is_empty() {
            self.spans.push(Span { tone, text: visible(text).into_owned() });
        }
        self
    }

    pub fn append(mut self, other: Line) -> Self {
        self.spans.extend(other.spans);
        self
    }

    /// Makes whatever is added next wrap under its own start.
    pub fn hanging(mut self) -> Self {
        self.hang = self.width();
        self
    }

    /// Adds spaces at the end until the line is `columns` wide.
    pub fn padded(self, columns: usize) -> Self {
        let missing = columns.saturating_sub(self.width());
        self.and(Tone::Plain, " ".repeat(missing))
    }

    /// Cuts it to at most this many columns.
    pub fn clipped(&self, columns: usize) -> Self {
        let fitting = |line: Self, span: &Span| {
            let room = columns.saturating_sub(line.width());
            line.and(span.tone, clip(&span.text, room))
        };
        self.spans.iter().fold(Self::default(), fitting)
    }

    /// The part that has these bytes of its text.
    pub fn slice(&self, bytes: Range<usize>) -> Self {
        let mut part = Self::default();
        let mut start = 0;
        for span in &self.spans {
            let own = bytes.start.saturating_sub(start)..bytes.end.saturating_sub(start).min(span.text.len());
            part = part.and(span.tone, span.text.get(own).unwrap_or_default());
            start += span.text.len();
        }
        part
    }

    pub fn width(&self) -> usize {
        self.spans.iter().map(|span| span.text.width()).sum()
    }

    pub fn text(&self) -> String {
        self.spans.iter().map(|span| span.text.as_str()).collect()
    }
}

/// Lines up cells in columns. The last cell of a row wraps under itself.
pub fn table(rows: Vec<Vec<Line>>, indent: usize) -> Vec<Line> {
    let widths = column_widths(&rows);
    rows.into_iter().map(|row| table_row(row, &widths, indent)).collect()
}

fn column_widths(rows: &[Vec<Line>]) -> Vec<usize> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or_default();
    let mut widths = vec![0; columns];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.width().max(*width);
        }
    }
    widths
}

fn table_row(mut cells: Vec<Line>, widths: &[usize], indent: usize) -> Line {
    // Empty cells at the end would leave trailing spaces.
    while cells.last().is_some_and(|cell| cell.spans.is_empty()) {
        cells.pop();
    }
    let last = cells.pop().unwrap_or_default();
    let mut line = Line::indent(indent);
    for (cell, &width) in cells.into_iter().zip(widths) {
        // A column that is empty in every row takes no room.
        if width > 0 {
            line = line.append(cell.padded(width + COLUMN_GAP));
        }
    }
    line.hanging().append(last)
}
