//! The screens that open over the list.

use super::comparisons::Comparisons;
use super::editor::Editor;
use super::pane::Pane;
use crate::app::ShownRow;
use crate::k8s::ObjectId;
use crate::query::{Aspect, Comparison, Revision};
use crate::session::ReleaseRef;
use crate::tui::tab::{Pending, Tab, TabView};
use crate::tui::want::{Topic, View};
use crate::view::{Link, Page};

pub enum Screen {
    Release(ReleaseScreen),
    Page(PageScreen),
    Editor(Box<Editor>),
}

/// An open release: its tabs, its pane, and the rail, which is the list of revisions beside the pane.
pub struct ReleaseScreen {
    pub id: ReleaseRef,
    pub tab: Tab,
    /// The revision under the rail's cursor. `None` follows the newest.
    pub revision: Option<u32>,
    /// The revision that was pinned to compare with. `None` compares with the one before.
    pub base: Option<u32>,
    /// Values are merged over the chart's defaults.
    pub is_merged: bool,
    /// The Manifest tab compares the chart's files.
    pub shows_chart: bool,
    pub comparisons: Comparisons,
    pub is_pane_focused: bool,
    /// The rail is hidden.
    pub is_zoomed: bool,
    pub pane: Pane,
    pub rail_top: usize,
}

impl ReleaseScreen {
    pub fn new(id: ReleaseRef, tab: Tab) -> Self {
        Self {
            id,
            tab,
            revision: None,
            base: None,
            is_merged: false,
            shows_chart: false,
            comparisons: Comparisons::default(),
            is_pane_focused: false,
            is_zoomed: false,
            pane: Pane::default(),
            rail_top: 0,
        }
    }

    pub fn show(&mut self, view: TabView) {
        let tab = match view {
            TabView::Tab(tab) => tab,
            TabView::Chart => Tab::Manifest,
            TabView::Pending(_) => Tab::Pending,
        };
        self.shows_chart = view == TabView::Chart && !self.shows_chart;
        if tab != self.tab {
            self.tab = tab;
            self.comparisons = Comparisons::default();
            self.pane.blank();
        }
        if let TabView::Pending(comparison) = view {
            self.comparisons.choose(comparison);
        }
    }

    /// Whether the keys that move go to the rail, and not to the pane.
    pub fn is_on_rail(&self) -> bool {
        !self.is_pane_focused && !self.is_zoomed
    }

    pub fn rail_position(&self, revisions: &[Revision]) -> usize {
        let Some(number) = self.revision else { return 0 };
        let position = revisions.iter().position(|revision| revision.number <= number);
        position.unwrap_or(revisions.len().saturating_sub(1))
    }

    /// The revision that the rail's cursor would be on after moving down by `rows`. `None` is the newest.
    pub fn revision_after(&self, revisions: &[Revision], rows: isize) -> Option<u32> {
        let last = revisions.len().saturating_sub(1);
        let position = self.rail_position(revisions).saturating_add_signed(rows).min(last);
        if position == 0 {
            return None;
        }
        Some(revisions.get(position)?.number)
    }

    /// Returns `None` until the Pending tab knows which comparison to show.
    fn topic(&self, row: Option<&ShownRow>) -> Option<Topic> {
        let newest = row.and_then(|row| row.records().last()).map(|record| record.revision);
        let mut to = self.revision.or(newest);
        let mut from = if self.base == to { None } else { self.base };
        // The newest revision of a failure is often a rollback or a retry, which says nothing of what went wrong.
        if self.revision.is_none()
            && self.base.is_none()
            && let Some(failure) = row.and_then(|row| row.failure)
        {
            from = Some(failure.last_good);
            to = Some(failure.last_bad);
        }
        let diff = |comparison| Topic::Diff(Box::new(comparison));
        let between_revisions = |aspect| diff(Comparison::revisions(&self.id, aspect, from, to));
        Some(match self.tab {
            Tab::Overview => Topic::Overview,
            Tab::Objects => Topic::Objects,
            Tab::Values if self.is_merged => between_revisions(Aspect::AllValues),
            Tab::Values => between_revisions(Aspect::Values),
            Tab::Manifest if self.shows_chart => between_revisions(Aspect::Chart),
            Tab::Manifest => between_revisions(Aspect::Manifest),
            Tab::Pending => match self.comparisons.shown()? {
                Pending::Git => Topic::Git,
                Pending::Desired => diff(Comparison::desired(&self.id)),
                Pending::Next => Topic::Preview,
                Pending::Live => diff(Comparison::live(&self.id)),
            },
            Tab::Events => Topic::Events,
        })
    }
}

/// A pane that has the screen to itself.
pub struct PageScreen {
    pub title: String,
    pub source: PageSource,
    pub pane: Pane,
}

pub enum PageSource {
    Help,
    Explanation,
    BlindSpots,
    Loaded(View),
}

impl PageScreen {
    fn view(&self) -> Option<&View> {
        match &self.source {
            PageSource::Loaded(view) => Some(view),
            PageSource::Help | PageSource::Explanation | PageSource::BlindSpots => None,
        }
    }

    /// Returns `None` for a page that is not about one release.
    pub fn topic(&self) -> Option<&Topic> {
        self.view()?.topic()
    }

    pub fn topic_mut(&mut self) -> Option<&mut Topic> {
        if let PageSource::Loaded(View::Release(_, topic)) = &mut self.source { Some(topic) } else { None }
    }

    fn release(&self) -> Option<&ReleaseRef> {
        if let View::Release(id, _) = self.view()? { Some(id) } else { None }
    }
}

impl Screen {
    pub fn of_release(id: ReleaseRef, tab: Tab) -> Self {
        Self::Release(ReleaseScreen::new(id, tab))
    }

    pub fn of_view(title: impl Into<String>, view: View) -> Self {
        Self::Page(PageScreen { title: title.into(), source: PageSource::Loaded(view), pane: Pane::default() })
    }

    pub fn of_page(title: &str, source: PageSource, page: Page) -> Self {
        Self::Page(PageScreen { title: title.into(), source, pane: Pane::of(page) })
    }

    pub fn release(&self) -> Option<&ReleaseRef> {
        match self {
            Self::Release(screen) => Some(&screen.id),
            Self::Page(page) => page.release(),
            Self::Editor(editor) => Some(&editor.id),
        }
    }

    /// What has to be loaded into its pane, if anything has.
    pub fn view(&self, row: Option<&ShownRow>) -> Option<View> {
        match self {
            Self::Release(screen) => Some(View::Release(screen.id.clone(), screen.topic(row)?)),
            Self::Page(page) => page.view().cloned(),
            Self::Editor(editor) => Some(View::Release(editor.id.clone(), editor.topic())),
        }
    }

    /// Returns `None` unless this is a page about one release.
    pub fn page_topic(&self) -> Option<&Topic> {
        match self {
            Self::Page(page) => page.topic(),
            Self::Release(_) | Self::Editor(_) => None,
        }
    }

    /// The object that keys apply to in place of the release: the one that is open, or the one under the cursor.
    pub fn selected_object(&self) -> Option<&ObjectId> {
        if let Some(Topic::Object(object, _)) = self.page_topic() {
            return Some(object);
        }
        if let Self::Release(screen) = self
            && !screen.is_on_rail()
            && let Some(Link::Object(_, object)) = screen.pane.link_at_cursor()
        {
            return Some(object);
        }
        None
    }

    pub fn pane(&self) -> &Pane {
        match self {
            Self::Release(screen) => &screen.pane,
            Self::Page(page) => &page.pane,
            Self::Editor(editor) => &editor.pane,
        }
    }

    pub fn pane_mut(&mut self) -> &mut Pane {
        match self {
            Self::Release(screen) => &mut screen.pane,
            Self::Page(page) => &mut page.pane,
            Self::Editor(editor) => &mut editor.pane,
        }
    }

    /// Gives the keys to the pane, and returns it.
    pub fn focus_pane(&mut self) -> &mut Pane {
        if let Self::Release(screen) = self {
            screen.is_pane_focused = true;
            screen.comparisons.keep_shown();
        }
        self.pane_mut()
    }
}
