//! Lines of styled text, some of which lead somewhere.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::k8s::ObjectId;
use crate::session::ReleaseRef;
use crate::text::{Line, Tone, table};

/// Where Enter leads from a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    Release(ReleaseRef),
    Revision(ReleaseRef, u32),
    Object(ReleaseRef, ObjectId),
    /// A backup, with the context that it was made in.
    Backup {
        path: PathBuf,
        context: String,
    },
    Comparison(ReleaseRef, ReleaseRef),
    /// The line further down that has this text.
    Heading(String),
}

#[derive(Default)]
pub struct Page {
    pub lines: Vec<Line>,
    /// By the index of the line.
    pub links: BTreeMap<usize, Link>,
    /// What is copied and saved in place of the lines.
    pub source: Option<String>,
    /// By the index of the line: what to show in its place where it would have to wrap.
    short_forms: BTreeMap<usize, Line>,
    /// The indexes of the lines that are cut off where they would have to wrap.
    unwrapped: BTreeSet<usize>,
}

impl Page {
    pub fn push(&mut self, line: Line) {
        self.lines.push(line);
    }

    pub fn push_blank(&mut self) {
        self.push(Line::default());
    }

    pub(super) fn push_linked(&mut self, line: Line, link: Option<Link>) {
        if let Some(link) = link {
            self.links.insert(self.lines.len(), link);
        }
        self.push(line);
    }

    pub(super) fn push_with_short_form(&mut self, line: Line, short_form: Line) {
        self.short_forms.insert(self.lines.len(), short_form);
        self.push(line);
    }

    /// A line, in the form that suits this many columns.
    pub fn line_within(&self, index: usize, width: usize) -> Option<Cow<'_, Line>> {
        let line = self.lines.get(index)?;
        match self.short_forms.get(&index) {
            Some(short_form) if line.width() > width => Some(Cow::Borrowed(short_form)),
            None if self.unwrapped.contains(&index) => Some(Cow::Owned(line.clipped(width))),
            Some(_) | None => Some(Cow::Borrowed(line)),
        }
    }

    /// Adds a text that may have several lines.
    pub(super) fn push_text(&mut self, tone: Tone, indent: usize, text: &str) {
        self.lines.extend(text.lines().map(|line| Line::indent(indent).and(tone, line)));
    }

    /// Adds a table, each of whose rows may have a link.
    pub(super) fn push_table(&mut self, rows: Vec<(Vec<Line>, Option<Link>)>, indent: usize) {
        let (cells, links): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        for (line, link) in table(cells, indent).into_iter().zip(links) {
            self.push_linked(line, link);
        }
    }

    pub(super) fn push_unwrapped_table(&mut self, rows: Vec<(Vec<Line>, Option<Link>)>) {
        self.unwrapped.extend(self.lines.len()..self.lines.len() + rows.len());
        self.push_table(rows, 0);
    }

    pub fn heading(&mut self, title: &str) {
        if !self.lines.is_empty() {
            self.push_blank();
        }
        self.push(Line::of(Tone::Accent, title));
    }
}

impl FromIterator<Line> for Page {
    fn from_iter<T: IntoIterator<Item = Line>>(lines: T) -> Self {
        Self { lines: lines.into_iter().collect(), ..Self::default() }
    }
}

/// A table under a line of titles.
pub fn titled_table(titles: &[&str], rows: impl Iterator<Item = Vec<Line>>) -> Vec<Line> {
    let mut all = vec![titles.iter().map(|title| Line::of(Tone::Dim, title)).collect()];
    all.extend(rows);
    table(all, 0)
}
