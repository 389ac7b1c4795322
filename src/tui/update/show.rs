//! The keys that show something about the selected release.

use crate::diagnose::{Gap, Root};
use crate::k8s::ObjectId;
use crate::query::{LogSource, Part};
use crate::session::{ClusterId, ReleaseRef, Row};
use crate::text::{Line, Tone};
use crate::tui::command::{KeyCommand, ListKey, ShowKey};
use crate::tui::state::{Choice, Screen, UiState};
use crate::tui::tab::Tab;
use crate::tui::want::{ObjectPage, Topic, View};
use crate::view::{Link, namesakes, row_label};

impl UiState {
    pub(super) fn show_key(&mut self, key: ShowKey) {
        let Some(row) = self.selected_release().cloned() else { return };
        let revision = self.chosen_revision();
        let is_on_log = self.screens.last().and_then(Screen::page_topic).is_some_and(Topic::is_log);
        match (key, self.selected_object().cloned()) {
            (ShowKey::Logs, _) if is_on_log => self.pick_log(&row),
            (ShowKey::Logs, Some(object)) => self.show_object(object, ObjectPage::Log),
            (ShowKey::Logs, None) => self.show_page("log", Topic::Log(None)),
            (ShowKey::Yaml, Some(object)) => self.show_object(object, ObjectPage::Yaml),
            (ShowKey::Yaml, None) => self.show_page("YAML", Topic::Document(Part::Yaml, revision)),
            (ShowKey::Events, Some(object)) => self.show_object(object, ObjectPage::Events),
            (ShowKey::Events, None) => self.show_tab(Tab::Events),
            (ShowKey::Diff, _) => self.show_tab(explaining_tab(&row)),
            (ShowKey::Values, _) => self.show_page("values", Topic::Document(Part::Values, revision)),
            (ShowKey::Manifest, _) => self.show_page("manifest", Topic::Document(Part::Manifest, revision)),
            (ShowKey::Notes, _) => self.show_page("notes", Topic::Document(Part::Notes, revision)),
            (ShowKey::Trace, _) => self.show_page("from Git to its pods", Topic::Trace),
            (ShowKey::Watch, _) => self.show_page("revisions as they come", Topic::Loop),
            (ShowKey::Report, _) => self.show_page("hand-over", Topic::Report),
            (ShowKey::Compare, _) => self.compare(&row),
            (ShowKey::Root, _) => self.go_to_root(&row),
        }
    }

    /// One page replaces another, so that Esc goes back to where the user came from.
    pub(super) fn show_page(&mut self, title: &str, topic: Topic) {
        let Some(id) = self.selected_release().map(|row| row.id.clone()) else { return };
        let page = Screen::of_view(format!("{id} · {title}"), View::Release(id, topic));
        match self.screens.last_mut() {
            Some(top @ Screen::Page(_)) => *top = page,
            Some(Screen::Release(_) | Screen::Editor(_)) | None => self.open(page),
        }
    }

    pub(super) fn show_object(&mut self, object: ObjectId, page: ObjectPage) {
        let what = match page {
            ObjectPage::Yaml => "live YAML",
            ObjectPage::Events => "events",
            ObjectPage::Log => "log",
        };
        self.show_page(&format!("{object} · {what}"), Topic::Object(object, page));
    }

    fn pick_log(&mut self, row: &Row) {
        let choices = LogSource::all(row).into_iter().map(|it| (Line::plain(it.to_string()), Choice::Log(it)));
        self.pick("Logs", choices.collect(), "it has no pod whose log could be read");
    }

    fn go_to_root(&mut self, row: &Row) {
        let Some((cluster, root)) = self.root_for(row) else {
            self.say(Tone::Dim, "no other release is causing a problem for this one");
            return;
        };
        let Some(release) = root.release else {
            self.say(Tone::Warn, format!("the root cause is {}", root.label));
            return;
        };
        let id = cluster.release(release);
        if id == row.id {
            self.say(Tone::Warn, format!("this is the release nearest to the root cause, {}", root.label));
        } else if self.is_in_list() && self.list.shows(&id) {
            self.list.select(&id);
        } else {
            self.open(Screen::of_release(id, Tab::Overview));
        }
    }

    /// In the list, a row that has no root cause of its own leads to the one in the first banner.
    fn root_for(&self, row: &Row) -> Option<(ClusterId, Root)> {
        if let Some(root) = row.root() {
            return Some((row.id.cluster.clone(), root.clone()));
        }
        if !self.is_in_list() {
            return None;
        }
        let incident = self.list.incidents.first()?;
        Some((incident.cluster.clone(), incident.root.clone()))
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
fn explaining_tab(row: &Row) -> Tab {
    match row.findings.first().and_then(|worst| (worst.code.gap)(worst.cause)) {
        Some(Gap::Git) => Tab::Git,
        Some(Gap::Desired) => Tab::Desired,
        Some(Gap::Values) => Tab::Values,
        Some(Gap::Live) => Tab::Live,
        None if row.records().is_empty() => Tab::Desired,
        None => Tab::Manifest,
    }
}
