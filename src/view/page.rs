//! Lines of styled text, some of which lead somewhere.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::k8s::ObjectId;
use crate::session::ReleaseRef;
use crate::text::{Line, Tone, table};

/// A message that would take more rows than this is cut, so that it does not push the rest off screen.
pub const ROWS_OF_A_MESSAGE: usize = 5;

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

/// Makes a line for this many columns.
type Fitting = Arc<dyn Fn(usize) -> Line + Send + Sync>;

#[derive(Default)]
pub struct Page {
    pub lines: Vec<Line>,
    /// By the index of the line, as in the maps below.
    pub links: BTreeMap<usize, Link>,
    /// What is copied and saved in place of the lines.
    pub source: Option<String>,
    /// It is a document or a log, of which no line is cut.
    pub is_verbatim: bool,
    /// How many lines came before the first, and have been let go.
    pub dropped_lines: usize,
    fittings: BTreeMap<usize, Fitting>,
    /// For the lines that are not cut at the usual number of rows.
    most_rows: BTreeMap<usize, usize>,
    /// The lines that one line stands for, until everything is shown.
    hidden: BTreeMap<usize, Vec<Line>>,
}

impl Page {
    pub fn verbatim() -> Self {
        Self { is_verbatim: true, ..Self::default() }
    }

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

    /// On screen, `fitting` makes the line anew for the room that there is.
    pub(super) fn push_fitted(&mut self, line: Line, fitting: impl Fn(usize) -> Line + Send + Sync + 'static) {
        self.fittings.insert(self.lines.len(), Arc::new(fitting));
        self.push(line);
    }

    pub(super) fn push_within_rows(&mut self, line: Line, rows: usize) {
        self.most_rows.insert(self.lines.len(), rows);
        self.push(line);
    }

    /// Adds one row that stands for several lines.
    pub(super) fn push_hiding(&mut self, line: Line, hidden: Vec<Line>) {
        self.hidden.insert(self.lines.len(), hidden);
        self.push_within_rows(line, 1);
    }

    /// Adds the first lines of a message, and hides the rest.
    pub(super) fn push_message(&mut self, tone: Tone, indent: usize, message: &str) {
        let mut lines = Vec::from_iter(message.lines().map(|line| Line::indent(indent).and(tone, line)));
        if lines.len() <= ROWS_OF_A_MESSAGE {
            return self.lines.extend(lines);
        }
        let rest = lines.split_off(ROWS_OF_A_MESSAGE - 1);
        self.lines.extend(lines);
        self.push_hiding(Line::indent(indent).and(Tone::Dim, format!("⋯ {} more lines", rest.len())), rest);
    }

    pub fn append(&mut self, other: Page) {
        let Page { lines, links, fittings, most_rows, hidden, source: _, is_verbatim: _, dropped_lines: _ } = other;
        let start = self.lines.len();
        self.lines.extend(lines);
        self.links.extend(moved(links, |index| start + index));
        self.fittings.extend(moved(fittings, |index| start + index));
        self.most_rows.extend(moved(most_rows, |index| start + index));
        self.hidden.extend(moved(hidden, |index| start + index));
    }

    /// A line, in the form that suits this many columns.
    pub fn line_within(&self, index: usize, width: usize) -> Option<Cow<'_, Line>> {
        match self.fittings.get(&index) {
            Some(fitting) => Some(Cow::Owned(fitting(width))),
            None => self.lines.get(index).map(Cow::Borrowed),
        }
    }

    /// How many rows of the screen a line may take.
    pub fn most_rows(&self, index: usize) -> usize {
        let usual = if self.is_verbatim { usize::MAX } else { ROWS_OF_A_MESSAGE };
        self.most_rows.get(&index).copied().unwrap_or(usual)
    }

    pub fn hides_lines(&self) -> bool {
        !self.hidden.is_empty()
    }

    /// Its lines, with the hidden ones in their places.
    pub fn all_lines(&self) -> impl Iterator<Item = &Line> {
        let lines = self.lines.iter().enumerate();
        lines.flat_map(|(index, line)| self.hidden.get(&index).map_or(std::slice::from_ref(line), Vec::as_slice))
    }

    /// The same page with nothing hidden.
    pub fn whole(&self) -> Page {
        let place = |index: usize| {
            index + self.hidden.range(..index).map(|(_, lines)| lines.len().saturating_sub(1)).sum::<usize>()
        };
        Page {
            lines: self.all_lines().cloned().collect(),
            links: moved(self.links.clone(), place).collect(),
            fittings: moved(self.fittings.clone(), place).collect(),
            ..Page::verbatim()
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
        self.most_rows.extend((self.lines.len()..).take(rows.len()).map(|index| (index, 1)));
        self.push_table(rows, 0);
    }

    pub fn heading(&mut self, title: &str) {
        if !self.lines.is_empty() {
            self.push_blank();
        }
        self.push(Line::of(Tone::Accent, title));
    }
}

fn moved<T>(by_line: BTreeMap<usize, T>, place: impl Fn(usize) -> usize) -> impl Iterator<Item = (usize, T)> {
    by_line.into_iter().map(move |(index, item)| (place(index), item))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_page_has_every_line_and_its_links_stay_on_theirs() {
        let mut page = Page::default();
        page.push_message(Tone::Plain, 0, "1\n2\n3\n4\n5\n6\n7");
        page.push_linked(Line::plain("linked"), Some(Link::Heading("there".into())));
        let texts = |page: &Page| Vec::from_iter(page.lines.iter().map(Line::text)).join(" ");
        assert_eq!(texts(&page), "1 2 3 4 ⋯ 3 more lines linked");
        let whole = page.whole();
        assert_eq!(texts(&whole), "1 2 3 4 5 6 7 linked");
        assert_eq!(Vec::from_iter(whole.links.keys()), [&7]);
    }
}
