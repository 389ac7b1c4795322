//! The keys that show something about the selected release.

use crate::diagnose::{Gap, Root, checks};
use crate::k8s::ObjectId;
use crate::query::{ContainerRun, LogSource, Part};
use crate::session::{ReleaseRef, Row};
use crate::text::{Line, Tone};
use crate::tui::command::{KeyCommand, ListKey, ShowKey};
use crate::tui::state::{Choice, Place, Screen, UiState};
use crate::tui::tab::{Pending, Tab, TabView};
use crate::tui::want::{ObjectPage, Topic, View};
use crate::view::{Link, namesakes, row_label};

impl UiState {
    pub(super) fn show_key(&mut self, key: ShowKey) {
        let Some(row) = self.selected_release().cloned() else { return };
        let revision = self.chosen_revision();
        let is_on_log = self.screens.last().and_then(Screen::page_topic).is_some_and(Topic::is_log);
        match (key, self.selected_object().cloned()) {
            (ShowKey::Logs, _) if is_on_log => self.pick_log(&row),
            (ShowKey::Logs, Some(object)) => self.show_object(object, ObjectPage::Log(ContainerRun::Current)),
            (ShowKey::Logs, None) => self.show_page("log", Topic::Log(None, ContainerRun::Current)),
            (ShowKey::Yaml, Some(object)) => self.show_object(object, ObjectPage::Yaml),
            (ShowKey::Yaml, None) => self.show_page("YAML", Topic::Document(Part::Yaml, revision)),
            (ShowKey::Events, Some(object)) => self.show_object(object, ObjectPage::Events),
            (ShowKey::Events, None) => self.show_tab(TabView::Tab(Tab::Events)),
            (ShowKey::Diff, _) => self.show_tab(explaining_tab(&row)),
            (ShowKey::Values, _) => self.show_page("values", Topic::Document(Part::Values, revision)),
            (ShowKey::Manifest, _) => self.show_page("manifest", Topic::Document(Part::Manifest, revision)),
            (ShowKey::Notes, _) => self.show_page("notes", Topic::Document(Part::Notes, revision)),
            (ShowKey::Trace, _) => self.show_page("from Git to its pods", Topic::Trace),
            (ShowKey::Watch, _) => self.show_page("loop", Topic::Loop),
            (ShowKey::Report, _) => self.show_page("report", Topic::Report),
            (ShowKey::Compare, _) => self.compare(&row),
            (ShowKey::Root, _) => self.go_to_root(&row),
        }
    }

    /// One page replaces another, so that Esc goes back to where the user came from.
    pub(super) fn show_page(&mut self, title: &str, topic: Topic) {
        let Some(id) = self.selected_release().map(|row| row.id.clone()) else { return };
        let is_loop = topic == Topic::Loop;
        let mut page = Screen::of_view(format!("{id} · {title}"), View::Release(id, topic));
        // In one column, the strip would leave room for half a change.
        page.pane_mut().wants_unified = is_loop.then_some(false);
        match self.screens.last_mut() {
            Some(top @ Screen::Page(_)) => *top = page,
            Some(Screen::Release(_) | Screen::Editor(_)) | None => self.open(page),
        }
    }

    pub(super) fn show_object(&mut self, object: ObjectId, page: ObjectPage) {
        let what = match page {
            ObjectPage::Yaml => "live YAML",
            ObjectPage::Events => "events",
            ObjectPage::Log(_) => "log",
        };
        self.show_page(&format!("{object} · {what}"), Topic::Object(object, page));
    }

    pub(super) fn toggle_previous_log(&mut self) {
        if let Some(Screen::Page(page)) = self.screens.last_mut()
            && let Some(Topic::Log(_, run) | Topic::Object(_, ObjectPage::Log(run))) = page.topic_mut()
        {
            *run = match run {
                ContainerRun::Current => ContainerRun::Previous,
                ContainerRun::Previous => ContainerRun::Current,
            };
        }
    }

    fn pick_log(&mut self, row: &Row) {
        let choices = LogSource::all(row).into_iter().map(|it| (Line::plain(it.to_string()), Choice::Log(it)));
        self.pick("Logs", choices.collect(), "it has no pod whose log could be read");
    }

    fn go_to_root(&mut self, row: &Row) {
        let incident =
            self.releases.incidents.iter().find(|incident| incident.rows().any(|member| member.id == row.id));
        let Some(root) = incident.map(|incident| &incident.root).or(row.root()).cloned() else {
            self.say(Tone::Dim, "no other release is causing a problem for this one");
            return;
        };
        let nearest = match &root {
            Root::Release(id) => self.releases.row(&row.id.cluster.release(id.clone())),
            // The releases that wait for another have its source as their root too.
            Root::Source(_) => self.releases.rows.iter().find(|other| {
                let own = other.finding(checks::source_not_ready::CODE);
                other.id.cluster == row.id.cluster && own.is_some_and(|finding| finding.roots.contains(&root))
            }),
            Root::Node(_) | Root::Commit(_) | Root::Object(_) | Root::Kustomization(_) | Root::Controller(_) => None,
        };
        let is_on_incident = self.is_in_list() && self.list.selected_incident().is_some();
        match nearest.map(|nearest| nearest.id.clone()) {
            None => self.say(Tone::Warn, format!("the root cause is {root}")),
            Some(id) if id == row.id && !is_on_incident => {
                self.say(Tone::Warn, format!("this is the release nearest to the root cause, {root}"))
            }
            Some(id) if self.is_in_list() && self.list.shows(&id) => {
                self.list.select(Place::of(id));
                self.refresh_list();
            }
            Some(id) => self.open(Screen::of_release(id, Tab::Overview)),
        }
    }

    /// Compares two marked releases, or one marked with the selected, or else the selected with itself elsewhere.
    pub(super) fn compare(&mut self, selected: &Row) {
        let marked = if self.is_in_list() { Vec::from_iter(self.list.marked.clone()) } else { Vec::new() };
        match marked.as_slice() {
            [first, second] => self.open_comparison(first.clone(), second.clone()),
            [first] if *first != selected.id => self.open_comparison(first.clone(), selected.id.clone()),
            [] | [_] => self.compare_with_namesake(selected),
            _ => self.say(Tone::Warn, "a comparison has two sides, so mark only two releases"),
        }
    }

    fn compare_with_namesake(&mut self, selected: &Row) {
        let mut choices = Vec::new();
        for other in namesakes(&self.releases.rows, &selected.id) {
            let version = format!("  {}  ", other.chart.version);
            let line = Line::plain(other.id.to_string()).and(Tone::Dim, version).append(row_label(other));
            choices.push((line, Choice::Follow(Link::Comparison(selected.id.clone(), other.id.clone()))));
        }
        match choices.as_slice() {
            [] => {
                let mark = self.look.keymap.key(KeyCommand::List(ListKey::Mark));
                let said = format!(
                    "no other release has this name; mark two releases with {mark}, or open more clusters with :ctx a,b"
                );
                self.say(Tone::Dim, said);
            }
            [(_, only)] => self.choose(only.clone()),
            _ => self.open_picker("Compare with", choices),
        }
    }

    pub(super) fn open_comparison(&mut self, first: ReleaseRef, second: ReleaseRef) {
        self.open(Screen::of_view("Compare", View::Releases(first, second)));
    }

    pub(super) fn open_matrix(&mut self) {
        let view = View::Matrix(self.selection.clone(), self.list.filter.in_force.clone());
        self.open(Screen::of_view("Versions in each cluster", view));
    }
}

/// Where the gap behind its worst finding shows.
fn explaining_tab(row: &Row) -> TabView {
    match row.findings.first().and_then(|worst| (worst.code.gap)(worst.cause)) {
        Some(Gap::Git) => TabView::Pending(Pending::Git),
        Some(Gap::Desired) => TabView::Pending(Pending::Desired),
        Some(Gap::Values) => TabView::Tab(Tab::Values),
        Some(Gap::Live) => TabView::Pending(Pending::Live),
        None if row.records().is_empty() => TabView::Pending(Pending::Desired),
        None => TabView::Tab(Tab::Manifest),
    }
}
