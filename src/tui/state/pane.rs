//! Something to scroll through: lines of text, a diff, or the one above the other.

use std::collections::HashSet;
use std::sync::Arc;

use crate::text::{Line, Tone};
use crate::tui::want::Want;
use crate::view::Link;
use crate::view::Page;
use crate::view::diff::{DiffLayout, DiffRow, Fold, Item, Side};

/// Two columns of YAML need about this much room.
const NARROWEST_SIDE_BY_SIDE: u16 = 88;

#[derive(Default)]
pub struct Pane {
    /// What the content was loaded for.
    pub shown: Option<Want>,
    page: Page,
    pub diff: Option<Arc<DiffLayout>>,
    items: Vec<Item>,
    opened: HashSet<Fold>,
    pub is_unified: bool,
    /// The user's choice, which beats the width.
    pub wants_unified: Option<bool>,
    pub is_unwrapped: bool,
    pub search: String,
    pub cursor: usize,
    pub left: usize,
    pub reloads: u64,
    /// Since when it has been waiting for a new subject.
    pub asked_at: Option<std::time::Instant>,
    /// Where the last frame started, and how many entries it had room for.
    pub top: usize,
    pub visible: usize,
}

pub enum Entry<'a> {
    Line(&'a Line),
    Heading { title: &'a Line, counts: &'a Line },
    Row(&'a DiffRow, Side),
}

impl Pane {
    pub fn of(page: Page) -> Self {
        Self { page, ..Self::default() }
    }

    pub fn failure(message: &str) -> Page {
        [Line::of(Tone::Warn, "▲ ").hanging().and(Tone::Plain, crate::text::one_line(message))].into_iter().collect()
    }

    /// Keeps the reader's place, unless `is_new` says that this is something else.
    pub fn fill(&mut self, page: Page, diff: Option<Arc<DiffLayout>>, is_new: bool) {
        if is_new {
            (self.cursor, self.top, self.left) = (0, 0, 0);
            self.opened.clear();
        }
        (self.page, self.diff) = (page, diff);
        self.lay_out();
    }

    /// Empties it, and keeps the reader's place in case the same subject comes back.
    pub fn blank(&mut self) {
        self.fill(Page::default(), None, false);
    }

    pub fn fit(&mut self, width: u16) {
        let is_unified = self.wants_unified.unwrap_or(width < NARROWEST_SIDE_BY_SIDE);
        if is_unified != self.is_unified {
            self.is_unified = is_unified;
            self.lay_out();
        }
    }

    fn lay_out(&mut self) {
        let outline = |diff: &Arc<DiffLayout>| {
            if self.is_unified { diff.unified_outline(&self.opened) } else { diff.outline(&self.opened) }
        };
        self.items = self.diff.as_ref().map(outline).unwrap_or_default();
        if self.len() > 0 {
            self.move_by(0);
        }
    }

    pub fn len(&self) -> usize {
        self.page.lines.len() + self.items.len()
    }

    fn item(&self, index: usize) -> Option<&Item> {
        self.items.get(index.checked_sub(self.page.lines.len())?)
    }

    pub fn entry(&self, index: usize) -> Option<Entry<'_>> {
        Some(match self.item(index) {
            None => Entry::Line(self.page.lines.get(index)?),
            Some(Item::Note(line) | Item::Fold { label: line, .. }) => Entry::Line(line),
            Some(Item::Heading { title, counts, .. }) => Entry::Heading { title, counts },
            Some(Item::Row { section, row, side }) => Entry::Row(self.diff.as_ref()?.row(*section, *row)?, *side),
        })
    }

    pub fn link(&self) -> Option<&Link> {
        self.page.links.get(&self.cursor)
    }

    pub fn has_links(&self) -> bool {
        !self.page.links.is_empty()
    }

    /// Whether there is anything for a cursor to stop at.
    pub fn has_cursor(&self) -> bool {
        self.has_links() || self.diff.is_some() || !self.search.is_empty()
    }

    pub fn move_by(&mut self, entries: isize) {
        self.cursor = self.cursor.saturating_add_signed(entries).min(self.len().saturating_sub(1));
    }

    /// Moves the view, and the cursor with it.
    pub fn scroll_by(&mut self, entries: isize) {
        let is_at_end = self.top + self.visible >= self.len();
        let top = if entries > 0 && is_at_end {
            self.top
        } else {
            self.top.saturating_add_signed(entries).min(self.len().saturating_sub(1))
        };
        self.cursor = if top == self.top {
            self.cursor.saturating_add_signed(entries).min(self.len().saturating_sub(1))
        } else {
            top
        };
        self.top = top;
    }

    pub fn jump_to(&mut self, index: usize) {
        (self.cursor, self.top) =
            (index, index.saturating_sub(if matches!(self.entry(index), Some(Entry::Heading { .. })) { 0 } else { 2 }));
    }

    pub fn open_fold(&mut self) -> bool {
        let Some(&Item::Fold { fold, .. }) = self.item(self.cursor) else { return false };
        self.opened.insert(fold);
        self.lay_out();
        true
    }

    pub fn heading_of(&self, wanted: usize) -> Option<usize> {
        (0..self.len())
            .find(|index| matches!(self.item(*index), Some(Item::Heading { section, .. }) if *section == wanted))
    }

    /// Opens every fold that hides a match, and goes to the first from here.
    pub fn search_for(&mut self, text: &str) -> bool {
        self.search = text.to_lowercase();
        let hidden = |fold: &Fold, diff: &DiffLayout| match fold {
            Fold::Lines { section, start } => {
                diff.rows(*section).iter().skip(*start).take_while(|row| !row.differs).any(|row| self.is_in_row(row))
            }
            Fold::Noise => false,
        };
        let folds =
            self.items.iter().filter_map(|item| if let Item::Fold { fold, .. } = item { Some(*fold) } else { None });
        let hiding: Vec<Fold> = folds
            .filter(|fold| !self.search.is_empty() && self.diff.as_ref().is_some_and(|diff| hidden(fold, diff)))
            .collect();
        self.opened.extend(hiding);
        self.lay_out();
        self.search.is_empty() || self.is_stop(self.cursor) || self.go_to_next(true)
    }

    fn is_in_row(&self, row: &DiffRow) -> bool {
        [&row.left, &row.right].into_iter().flatten().any(|cell| cell.text.to_lowercase().contains(&self.search))
    }

    fn is_stop(&self, index: usize) -> bool {
        match self.entry(index) {
            entry if self.search.is_empty() => matches!(entry, Some(Entry::Heading { .. })),
            Some(Entry::Line(line) | Entry::Heading { title: line, .. }) => {
                line.text().to_lowercase().contains(&self.search)
            }
            Some(Entry::Row(row, _)) => self.is_in_row(row),
            None => false,
        }
    }

    /// To the next match, or without a search to the next change. It goes round at the end.
    pub fn go_to_next(&mut self, is_forward: bool) -> bool {
        let length = self.len();
        let mut candidates =
            (1..=length).map(|step| (self.cursor + if is_forward { step } else { length - step }) % length);
        candidates.find(|index| self.is_stop(*index)).map(|index| self.jump_to(index)).is_some()
    }

    /// All of it, masked as it is on screen.
    pub fn text(&self) -> String {
        let diff = self.diff.iter().flat_map(|diff| diff.unified(&self.opened));
        self.page.lines.iter().cloned().chain(diff).map(|line| line.text() + "\n").collect()
    }
}
