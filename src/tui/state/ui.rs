//! The one owner of the dashboard's state.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use ratatui::layout::Rect;

use super::dialog::FindingRef;
use super::entries::Place;
use super::list::List;
use super::news::News;
use super::overlay::Overlay;
use super::screen::Screen;
use crate::app::{ReleaseList, ShownRow};
use crate::diagnose::State;
use crate::k8s::ObjectId;
use crate::query::{CheckoutRequest, CheckoutScope, History, Revision};
use crate::redact::Redacted;
use crate::render::{Pull, WhatIf};
use crate::session::{ClusterId, Depth, ReleaseRef, Selection};
use crate::text::{Line, short_path, some_of};
use crate::tui::command::KeyGroup;
use crate::tui::contexts::Contexts;
use crate::tui::launch::{Launch, Look};
use crate::tui::message::Effect;
use crate::tui::tab::{Pending, Tab};
use crate::tui::want::{Topic, View};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DataSource {
    Cluster,
    Demo,
    File,
}

/// What a click on part of the screen means.
#[derive(Clone, PartialEq)]
pub enum ClickTarget {
    Row(Box<Place>),
    /// A count in the header.
    State(State),
    Revision(u32),
    Comparison(Pending),
    Tab(Tab),
    PaneEntry(usize),
}

/// An action that is under way, whether or not its dialog is still open.
pub struct RunningAction {
    pub cluster: ClusterId,
    pub title: String,
    pub fixes: Option<FindingRef>,
}

/// A message in the footer.
pub struct StatusLine {
    pub line: Line,
    pub since: Instant,
}

pub struct UiState {
    pub look: Look,
    /// The clusters that are open, in the order in which they were named.
    pub clusters: Vec<ClusterId>,
    /// The contexts and the groups that `:ctx` offers.
    pub contexts: Vec<String>,
    pub source: DataSource,
    /// Every cluster is read-only.
    pub is_readonly: bool,
    pub releases: Arc<ReleaseList>,
    pub now: Timestamp,
    pub selection: Selection,
    pub depth: Depth,
    pub reveal: bool,
    /// The dashboard was started with `--show-secrets`.
    pub always_reveals: bool,
    /// The folder of the checkout that it was started with, and where charts may be pulled from.
    pub checkout: Option<(PathBuf, Pull)>,
    pub checkout_saves: u64,
    pub list: List,
    pub news: News,
    /// The screens that are open over the list. The last one is on top.
    pub screens: Vec<Screen>,
    pub overlay: Option<Overlay>,
    /// The revisions of the release that was last selected.
    pub history: Option<(ReleaseRef, Redacted<History>)>,
    pub status: Option<StatusLine>,
    /// By the number of the run.
    pub running: HashMap<u64, RunningAction>,
    /// A finding whose fix has been applied, until it clears.
    pub following: Option<FindingRef>,
    /// The last number that was given to a plan or a run.
    pub serial: u64,
    pub is_quitting: bool,
    /// The last key asked to quit while an action was running.
    pub was_warned_of_quitting: bool,
    /// What the message that is being handled has asked for so far.
    pub effects: Vec<Effect>,
    /// Each frame fills this in.
    pub click_targets: Vec<(Rect, ClickTarget)>,
}

impl UiState {
    pub fn new(launch: &Launch, contexts: Vec<String>) -> Self {
        let clusters = launch.app.clusters();
        let interest = &clusters.options().interest;
        let source = match launch.contexts {
            Some(Contexts::Kubeconfig(_)) => DataSource::Cluster,
            Some(Contexts::Demo) => DataSource::Demo,
            None => DataSource::File,
        };
        let groups = clusters.options().config.context_groups.keys().cloned();
        let mut ui = Self {
            look: launch.look.clone(),
            checkout: launch.checkout.clone(),
            checkout_saves: 0,
            clusters: clusters.ids(),
            contexts: contexts.into_iter().chain(groups).collect(),
            source,
            is_readonly: clusters.is_readonly(),
            releases: Arc::default(),
            now: clusters.now(),
            selection: interest.selection.clone(),
            depth: interest.depth,
            reveal: launch.reveal,
            always_reveals: launch.reveal,
            list: List::starting_at(launch.open.clone(), &launch.filter),
            screens: launch.open.iter().map(|id| Screen::of_release(id.clone(), Tab::Overview)).collect(),
            overlay: None,
            news: News::default(),
            history: None,
            status: None,
            running: HashMap::new(),
            following: None,
            serial: 0,
            is_quitting: false,
            was_warned_of_quitting: false,
            effects: Vec::new(),
            click_targets: Vec::new(),
        };
        ui.screens.extend(ui.checkout_screen().filter(|_| launch.open.is_none()));
        ui
    }

    /// `None` unless it was started with a checkout.
    pub fn checkout_screen(&self) -> Option<Screen> {
        let (folder, pull) = self.checkout.clone()?;
        let title = format!("What pushing {} would do", short_path(&std::path::absolute(&folder).ok()?));
        let scope = CheckoutScope { selection: self.selection.clone(), named: None };
        let request = CheckoutRequest { folder, scope, what_if: WhatIf { pull, ..WhatIf::default() } };
        Some(Screen::of_view(title, View::Checkout(Box::new(request))))
    }

    pub fn can_exit(&self) -> bool {
        self.is_quitting && self.running.is_empty()
    }

    /// The names of the open contexts, for a sentence.
    pub fn cluster_names(&self) -> String {
        some_of(self.clusters.iter().map(ClusterId::name), 4)
    }

    pub fn is_in_list(&self) -> bool {
        self.screens.is_empty()
    }

    pub fn is_editing(&self) -> bool {
        matches!(self.screens.last(), Some(Screen::Editor(_)))
    }

    /// The release that keys apply to: the one that is open, or else the one under the list's cursor.
    pub fn selected_release(&self) -> Option<&ShownRow> {
        match self.screens.last() {
            Some(screen) => self.releases.row(screen.release()?),
            None => self.list.selected(),
        }
    }

    pub fn selected_object(&self) -> Option<&ObjectId> {
        self.screens.last()?.selected_object()
    }

    /// The revision under the rail's cursor, unless that is the newest. A page keeps the choice of the screen below it.
    pub fn chosen_revision(&self) -> Option<u32> {
        let id = &self.selected_release()?.id;
        for screen in self.screens.iter().rev().take_while(|screen| screen.release() == Some(id)) {
            if let Screen::Release(screen) = screen {
                return screen.revision;
            }
        }
        None
    }

    /// The groups of keys that work on the screen that is on top.
    pub fn key_groups(&self) -> &'static [KeyGroup] {
        match self.screens.last() {
            None => KeyGroup::IN_LIST,
            Some(Screen::Release(_)) => KeyGroup::IN_RELEASE,
            Some(Screen::Editor(_)) => KeyGroup::IN_EDITOR,
            Some(Screen::Page(page)) if page.topic().is_some_and(Topic::is_log) => KeyGroup::IN_LOG,
            Some(Screen::Page(page)) if page.topic().is_some() => KeyGroup::IN_RELEASE_PAGE,
            Some(Screen::Page(_)) => KeyGroup::IN_PAGE,
        }
    }

    /// Returns `None` until it has been read.
    pub fn history_of(&self, id: &ReleaseRef) -> Option<&Redacted<History>> {
        let (owner, history) = self.history.as_ref()?;
        if owner == id { Some(history) } else { None }
    }

    /// The newest comes first. There are none until they have been read.
    pub fn revisions_of(&self, id: &ReleaseRef) -> &[Revision] {
        self.history_of(id).map_or(&[], |history| &history.revisions)
    }
}
