//! Lines of text with a meaning attached to each part. The dashboard and the commands colour them their own way.

use serde::Deserialize;
use unicode_width::UnicodeWidthStr;

use super::visible;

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

    pub fn and(mut self, tone: Tone, text: impl AsRef<str>) -> Self {
        if !text.as_ref().is_empty() {
            self.spans.push(Span { tone, text: visible(text.as_ref()).into_owned() });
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

    pub fn padded(self, columns: usize) -> Self {
        let missing = columns.saturating_sub(self.width());
        self.and(Tone::Plain, " ".repeat(missing))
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
    let columns = rows.iter().map(Vec::len).max().unwrap_or_default();
    let widest =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(Line::width).max().unwrap_or_default();
    let widths: Vec<usize> = (0..columns).map(widest).collect();
    let lay_out = |mut row: Vec<Line>| {
        while row.last().is_some_and(|cell| cell.spans.is_empty()) {
            row.pop();
        }
        let last = row.pop().unwrap_or_default();
        let cells = row.into_iter().zip(&widths).filter(|(_, width)| **width > 0);
        cells
            .fold(Line::indent(indent), |line, (cell, width)| line.append(cell.padded(width + 2)))
            .hanging()
            .append(last)
    };
    rows.into_iter().map(lay_out).collect()
}
