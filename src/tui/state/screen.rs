//! The screens that open over the list.

use super::{Editor, Pane};
use crate::query::Aspect;
use crate::query::Comparison;
use crate::query::Revision;
use crate::redact::ShownRow;
use crate::session::ReleaseRef;
use crate::tui::keymap::Command;
use crate::tui::want::{Subject, Topic};
use crate::view::Page;

pub enum Screen {
    Release(ReleaseScreen),
    Page(PageScreen),
    Editor(Box<Editor>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tab {
    Overview,
    Values,
    Manifest,
    Desired,
    Live,
    Chart,
    Events,
}

impl Tab {
    pub const ALL: [(Tab, Command); 7] = [
        (Tab::Overview, Command::TabOverview),
        (Tab::Values, Command::TabValues),
        (Tab::Manifest, Command::TabManifest),
        (Tab::Desired, Command::TabDesired),
        (Tab::Live, Command::TabLive),
        (Tab::Chart, Command::TabChart),
        (Tab::Events, Command::TabEvents),
    ];

    pub fn follows_rail(self) -> bool {
        matches!(self, Tab::Values | Tab::Manifest | Tab::Chart)
    }
}

pub struct ReleaseScreen {
    pub id: ReleaseRef,
    pub tab: Tab,
    /// `None` follows the newest.
    pub revision: Option<u32>,
    pub base: Option<u32>,
    pub is_merged: bool,
    pub is_pane_focused: bool,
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
            is_pane_focused: false,
            is_zoomed: false,
            pane: Pane::default(),
            rail_top: 0,
        }
    }

    /// The cursor's place in the rail.
    pub fn position(&self, revisions: &[Revision]) -> usize {
        self.revision.map_or(0, |number| {
            revisions.iter().position(|revision| revision.number <= number).unwrap_or(revisions.len().saturating_sub(1))
        })
    }

    pub fn move_rail(&mut self, revisions: &[Revision], by: isize) {
        let position = self.position(revisions).saturating_add_signed(by).min(revisions.len().saturating_sub(1));
        self.revision = revisions.get(position).filter(|_| position > 0).map(|revision| revision.number);
    }

    fn topic(&self, row: Option<&ShownRow>) -> Topic {
        let to = self.revision.or_else(|| Some(row?.records().last()?.revision));
        let from = if self.base == to { None } else { self.base };
        let between = |aspect| Comparison::revisions(&self.id, aspect, from, to);
        let comparison = match self.tab {
            Tab::Overview => return Topic::Overview,
            Tab::Events => return Topic::Events,
            Tab::Values => between(if self.is_merged { Aspect::AllValues } else { Aspect::Values }),
            Tab::Manifest => between(Aspect::Manifest),
            Tab::Chart => between(Aspect::Chart),
            Tab::Desired => Comparison::desired(&self.id),
            Tab::Live => Comparison::live(&self.id),
        };
        Topic::Diff(Box::new(comparison))
    }
}

pub struct PageScreen {
    pub title: String,
    /// `None` for a page that needs no loading.
    pub subject: Option<Subject>,
    pub is_help: bool,
    pub pane: Pane,
}

impl PageScreen {
    pub fn loading(title: impl Into<String>, subject: Subject) -> Screen {
        Screen::Page(Self { title: title.into(), subject: Some(subject), is_help: false, pane: Pane::default() })
    }

    pub fn fixed(title: &str, page: Page) -> Screen {
        Screen::Page(Self { title: title.into(), subject: None, is_help: false, pane: Pane::of(page) })
    }

    pub fn help(page: Page) -> Screen {
        Screen::Page(Self { title: "Help".into(), subject: None, is_help: true, pane: Pane::of(page) })
    }

    pub fn topic(&self) -> Option<&Topic> {
        if let Some(Subject::Release(_, topic)) = &self.subject { Some(topic) } else { None }
    }
}

impl Screen {
    pub fn release(&self) -> Option<&ReleaseRef> {
        match self {
            Screen::Release(ReleaseScreen { id, .. })
            | Screen::Page(PageScreen { subject: Some(Subject::Release(id, _)), .. }) => Some(id),
            Screen::Editor(editor) => Some(&editor.id),
            Screen::Page(_) => None,
        }
    }

    pub fn subject(&self, row: Option<&ShownRow>) -> Option<Subject> {
        match self {
            Screen::Release(screen) => Some(Subject::Release(screen.id.clone(), screen.topic(row))),
            Screen::Page(screen) => screen.subject.clone(),
            Screen::Editor(editor) => Some(Subject::Release(editor.id.clone(), editor.topic())),
        }
    }

    pub fn pane(&self) -> &Pane {
        match self {
            Screen::Release(ReleaseScreen { pane, .. }) | Screen::Page(PageScreen { pane, .. }) => pane,
            Screen::Editor(editor) => &editor.pane,
        }
    }

    pub fn pane_mut(&mut self) -> &mut Pane {
        match self {
            Screen::Release(ReleaseScreen { pane, .. }) | Screen::Page(PageScreen { pane, .. }) => pane,
            Screen::Editor(editor) => &mut editor.pane,
        }
    }
}
