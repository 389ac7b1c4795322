//! Something to scroll through: lines of text, a diff, or the one above the other.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use crate::text::{Line, Tone, one_line};
use crate::tui::command::MoveKey;
use crate::tui::want::Want;
use crate::view::diff::{DiffItem, DiffLayout, DiffRow, Fold, ShownSide};
use crate::view::{Link, Page};

/// Two columns of YAML need about this much room.
const NARROWEST_SIDE_BY_SIDE: u16 = 88;
/// A line's number and sign, and the space before them.
const GUTTER: usize = 8;
/// A jump leaves this many entries in sight above its target.
const CONTEXT_ABOVE: usize = 2;
const BOX_AND_MARGINS: usize = 4;
const SIDEWAYS_STEP: usize = 16;

#[derive(Default)]
pub struct Pane {
    /// What the content was loaded for.
    pub shown: Option<Want>,
    page: Page,
    /// The page with nothing hidden, while that is asked for and differs.
    whole_page: Option<Page>,
    /// The user has asked for long messages and hidden steps in full.
    pub shows_all: bool,
    /// The last frame left out the end of a line.
    pub has_cut_line: bool,
    pub diff: Option<Arc<DiffLayout>>,
    items: Vec<DiffItem>,
    opened: HashSet<Fold>,
    /// The columns that the last frame had for text.
    text_width: usize,
    pub is_unified: bool,
    /// The user's choice, which beats the width.
    pub wants_unified: Option<bool>,
    pub is_unwrapped: bool,
    /// In lower case.
    pub search: String,
    pub cursor: usize,
    /// How many columns it is scrolled sideways.
    pub left: usize,
    pub reloads: u64,
    /// The first entry of the last frame.
    pub top: usize,
    /// How many entries the last frame had room for.
    pub visible: usize,
}

/// What the cursor moves over. The page's lines come first, and then the diff's items.
pub enum PaneEntry<'a> {
    Line(Cow<'a, Line>),
    Heading { title: &'a Line, counts: &'a Line },
    Row(&'a DiffRow, ShownSide),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

impl Pane {
    pub fn of(page: Page) -> Self {
        Self { page, ..Self::default() }
    }

    pub fn failure(message: &str) -> Page {
        Page::from_iter([Line::of(Tone::Warn, "▲ ").hanging().and(Tone::Plain, one_line(message))])
    }

    /// Replaces the content, and keeps the reader's place.
    pub fn fill(&mut self, page: Page, diff: Option<Arc<DiffLayout>>) {
        let selected = self.link_at_cursor().filter(|link| matches!(link, Link::Object(..))).cloned();
        // A log that lets its first lines go must not move under the reader.
        let dropped = page.dropped_lines.saturating_sub(self.page.dropped_lines);
        self.cursor = self.cursor.saturating_sub(dropped);
        self.top = self.top.saturating_sub(dropped);
        self.whole_page = (self.shows_all && page.hides_lines()).then(|| page.whole());
        self.page = page;
        self.diff = diff;
        // Keys act on the selected object, so the cursor follows it when the lines above it come and go.
        if let Some((index, _)) = self.shown_page().links.iter().find(|(_, link)| Some(*link) == selected.as_ref()) {
            self.cursor = *index;
        }
        self.lay_out();
    }

    fn shown_page(&self) -> &Page {
        self.whole_page.as_ref().unwrap_or(&self.page)
    }

    pub fn show_all(&mut self, shows_all: bool) {
        self.shows_all = shows_all;
        self.whole_page = (shows_all && self.page.hides_lines()).then(|| self.page.whole());
        self.lay_out();
    }

    /// Whether showing all would show more.
    pub fn has_more(&self) -> bool {
        !self.shows_all && (self.has_cut_line || self.page.hides_lines())
    }

    /// How many rows of the screen an entry may take.
    pub fn most_rows(&self, index: usize) -> usize {
        if self.shows_all || self.item(index).is_some() { usize::MAX } else { self.page.most_rows(index) }
    }

    /// Whether the reader is at the end, and has not gone to a match. A frame may not have been drawn since.
    pub fn is_following(&self) -> bool {
        self.cursor >= self.last_index() || (self.is_at_end() && self.search.is_empty())
    }

    fn is_at_end(&self) -> bool {
        self.top + self.visible >= self.len()
    }

    /// Forgets the reader's place, for content that is about something else.
    pub fn rewind(&mut self) {
        self.cursor = 0;
        self.top = 0;
        self.left = 0;
        self.opened.clear();
    }

    /// Empties it, and keeps the reader's place in case the same view comes back.
    pub fn blank(&mut self) {
        self.fill(Page::default(), None);
    }

    /// `width` includes the box around it.
    pub fn fit(&mut self, width: u16) {
        self.text_width = usize::from(width).saturating_sub(BOX_AND_MARGINS);
        let is_unified = self.wants_unified.unwrap_or_else(|| !self.fits_side_by_side(width));
        if is_unified != self.is_unified {
            self.is_unified = is_unified;
            self.lay_out();
        }
    }

    /// Two columns are no help if they would break a changed word that one column shows whole.
    fn fits_side_by_side(&self, width: u16) -> bool {
        let half = (usize::from(width.saturating_sub(2)) / 2).saturating_sub(GUTTER);
        let whole = usize::from(width.saturating_sub(2)).saturating_sub(GUTTER);
        width >= NARROWEST_SIDE_BY_SIDE && !self.diff.as_ref().is_some_and(|diff| diff.breaks_changed_word(half, whole))
    }

    fn lay_out(&mut self) {
        self.items = match &self.diff {
            Some(diff) if self.is_unified => diff.unified_outline(&self.opened),
            Some(diff) => diff.outline(&self.opened),
            None => Vec::new(),
        };
        if !self.is_empty() {
            self.cursor = self.cursor.min(self.last_index());
        }
    }

    pub fn len(&self) -> usize {
        self.shown_page().lines.len() + self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn last_index(&self) -> usize {
        self.len().saturating_sub(1)
    }

    fn item(&self, index: usize) -> Option<&DiffItem> {
        self.items.get(index.checked_sub(self.shown_page().lines.len())?)
    }

    pub fn entry(&self, index: usize) -> Option<PaneEntry<'_>> {
        let entry = match self.item(index) {
            None => PaneEntry::Line(self.shown_page().line_within(index, self.text_width)?),
            Some(DiffItem::Note(line) | DiffItem::Fold { label: line, .. }) => PaneEntry::Line(Cow::Borrowed(line)),
            Some(DiffItem::Heading { title, counts, .. }) => PaneEntry::Heading { title, counts },
            Some(DiffItem::Row { section, row, side }) => {
                PaneEntry::Row(self.diff.as_ref()?.row(*section, *row)?, *side)
            }
        };
        Some(entry)
    }

    fn is_heading(&self, index: usize) -> bool {
        matches!(self.item(index), Some(DiffItem::Heading { .. }))
    }

    pub fn link_at_cursor(&self) -> Option<&Link> {
        self.shown_page().links.get(&self.cursor)
    }

    /// The lines that lead to a live object.
    pub fn object_lines(&self) -> impl Iterator<Item = (&Line, &Link)> {
        let objects = self.shown_page().links.iter().filter(|(_, link)| matches!(link, Link::Object(..)));
        objects.filter_map(|(index, link)| Some((self.shown_page().lines.get(*index)?, link)))
    }

    pub fn has_links(&self) -> bool {
        !self.shown_page().links.is_empty()
    }

    /// Whether there is anything for a cursor to stop at.
    pub fn has_cursor(&self) -> bool {
        self.has_links() || self.diff.is_some() || !self.search.is_empty()
    }

    /// The cursor walks where there is something to stop at. Plain text only scrolls.
    pub fn move_with(&mut self, key: MoveKey) {
        let entries = key.distance(self.visible);
        match key {
            MoveKey::Top | MoveKey::Bottom => self.move_by(entries),
            MoveKey::Down | MoveKey::Up if self.has_cursor() => self.move_by(entries),
            MoveKey::Down | MoveKey::Up | MoveKey::PageDown | MoveKey::PageUp => self.scroll_by(entries),
            MoveKey::Left => self.left = self.left.saturating_sub(SIDEWAYS_STEP),
            MoveKey::Right if self.is_unwrapped => self.left += SIDEWAYS_STEP,
            MoveKey::Right | MoveKey::Open | MoveKey::Back => {}
        }
    }

    fn move_by(&mut self, entries: isize) {
        self.cursor = self.cursor.saturating_add_signed(entries).min(self.last_index());
    }

    /// Moves the view, and the cursor with it. Where the view can go no further, the cursor goes on alone.
    pub fn scroll_by(&mut self, entries: isize) {
        let top = self.top.saturating_add_signed(entries).min(self.last_index());
        if top == self.top || (entries > 0 && self.is_at_end()) {
            self.move_by(entries);
        } else {
            self.top = top;
            self.cursor = top;
        }
    }

    pub fn jump_to(&mut self, index: usize) {
        self.cursor = index;
        self.top = if self.is_heading(index) { index } else { index.saturating_sub(CONTEXT_ABOVE) };
    }

    /// Goes to the line of the diff that has this text.
    pub fn jump_to_line(&mut self, text: &str) {
        let has_text = |index: &usize| matches!(self.item(*index), Some(DiffItem::Note(line)) if line.text() == text);
        if let Some(index) = (0..self.len()).find(has_text) {
            (self.cursor, self.top) = (index, index);
        }
    }

    pub fn fold_at_cursor(&self) -> Option<Fold> {
        if let DiffItem::Fold { fold, .. } = self.item(self.cursor)? { Some(*fold) } else { None }
    }

    pub fn open_fold(&mut self, fold: Fold) {
        self.opened.insert(fold);
        self.lay_out();
    }

    /// The index of the first heading of one of the diff's sections.
    pub fn heading_of(&self, wanted: usize) -> Option<usize> {
        (0..self.len())
            .find(|index| matches!(self.item(*index), Some(DiffItem::Heading { section, .. }) if *section == wanted))
    }

    /// Also shows whatever could hide a match.
    pub fn set_search(&mut self, text: &str) {
        self.search = text.to_lowercase();
        if self.search.is_empty() {
            return;
        }
        self.show_all(true);
        for item in &self.items {
            if let DiffItem::Fold { fold, .. } = item
                && self.hides_match(*fold)
            {
                self.opened.insert(*fold);
            }
        }
        self.lay_out();
    }

    fn hides_match(&self, fold: Fold) -> bool {
        let Some(diff) = &self.diff else { return false };
        match fold {
            Fold::Lines { section, start } => {
                let mut hidden = diff.rows(section).iter().skip(start).take_while(|row| !row.differs);
                hidden.any(|row| self.matches_row(row))
            }
            Fold::Noise => false,
        }
    }

    fn matches_row(&self, row: &DiffRow) -> bool {
        [&row.left, &row.right].into_iter().flatten().any(|cell| cell.text.to_lowercase().contains(&self.search))
    }

    /// Whether `n` stops here: at a match, or without a search at a change or a link.
    pub fn is_stop(&self, index: usize) -> bool {
        if self.search.is_empty() {
            return self.is_heading(index) || self.shown_page().links.contains_key(&index);
        }
        match self.entry(index) {
            Some(PaneEntry::Line(line)) => line.text().to_lowercase().contains(&self.search),
            Some(PaneEntry::Heading { title, .. }) => title.text().to_lowercase().contains(&self.search),
            Some(PaneEntry::Row(row, _)) => self.matches_row(row),
            None => false,
        }
    }

    /// The nearest stop from the cursor. The search goes round at the end.
    pub fn next_stop(&self, direction: Direction) -> Option<usize> {
        let length = self.len();
        let index_after = |steps: usize| match direction {
            Direction::Forward => (self.cursor + steps) % length,
            Direction::Backward => (self.cursor + length - steps) % length,
        };
        (1..=length).map(index_after).find(|index| self.is_stop(*index))
    }

    /// All of it, masked as it is on screen.
    pub fn text(&self) -> String {
        if let Some(source) = &self.page.source {
            return source.clone();
        }
        let diff = self.diff.iter().flat_map(|diff| diff.unified(&self.opened));
        self.page.all_lines().cloned().chain(diff).map(|line| line.text() + "\n").collect()
    }
}
