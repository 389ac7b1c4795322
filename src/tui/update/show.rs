//! The keys that show something about the selected release.

use crate::diagnose::{Cause, Code, Root};
use crate::query::{LogSource, Part};
use crate::session::Row;
use crate::text::{Line, Tone};
use crate::tui::command::ShowKey;
use crate::tui::state::{Choice, Screen, UiState};
use crate::tui::tab::Tab;
use crate::tui::want::{Topic, View};

impl UiState {
    pub(super) fn show_key(&mut self, key: ShowKey) {
        let Some(row) = self.selected_release().cloned() else { return };
        let revision = self.chosen_revision();
        let is_on_log = matches!(self.screens.last().and_then(Screen::page_topic), Some(Topic::Log(_)));
        match key {
            ShowKey::Diff => self.show_tab(explaining_tab(&row)),
            ShowKey::Logs if is_on_log => self.pick_log(&row),
            ShowKey::Logs => self.show_page(&row, "log", Topic::Log(None)),
            ShowKey::Yaml => self.show_page(&row, "YAML", Topic::Document(Part::Yaml, revision)),
            ShowKey::Values => self.show_page(&row, "values", Topic::Document(Part::Values, revision)),
            ShowKey::Manifest => self.show_page(&row, "manifest", Topic::Document(Part::Manifest, revision)),
            ShowKey::Notes => self.show_page(&row, "notes", Topic::Document(Part::Notes, revision)),
            ShowKey::Watch => self.show_page(&row, "revisions as they come", Topic::Loop),
            ShowKey::Report => self.show_page(&row, "hand-over", Topic::Report),
            ShowKey::Root => self.go_to_root(&row),
        }
    }

    /// One page replaces another, so that Esc goes back to where the user came from.
    fn show_page(&mut self, row: &Row, title: &str, topic: Topic) {
        if let Some(Screen::Page(_)) = self.screens.last() {
            self.screens.pop();
        }
        self.open(Screen::of_view(format!("{} · {title}", row.id), View::Release(row.id.clone(), topic)));
    }

    fn pick_log(&mut self, row: &Row) {
        let choices = LogSource::all(row).into_iter().map(|it| (Line::plain(it.to_string()), Choice::Log(it)));
        self.pick("Logs", choices.collect(), "it has no pod whose log could be read");
    }

    fn go_to_root(&mut self, row: &Row) {
        let Some(root) = self.root_for(row) else {
            self.say(Tone::Dim, "no other release is behind its state");
            return;
        };
        let Some(release) = root.release else {
            self.say(Tone::Warn, format!("the root cause is {}", root.label));
            return;
        };
        let id = row.id.cluster.release(release);
        if id == row.id {
            self.say(Tone::Warn, format!("this is the release nearest to the root cause, {}", root.label));
        } else if self.is_in_list() && self.list.shows(&id) {
            self.list.select(&id);
        } else {
            self.open(Screen::of_release(id, Tab::Overview));
        }
    }

    /// In the list, a row that has no root cause of its own leads to the one in the first banner.
    fn root_for(&self, row: &Row) -> Option<Root> {
        if let Some(root) = row.root() {
            return Some(root.clone());
        }
        if !self.is_in_list() {
            return None;
        }
        Some(self.list.incidents.first()?.root.clone())
    }
}

/// Where the gap behind its worst finding shows.
fn explaining_tab(row: &Row) -> Tab {
    match row.findings.first().map(|finding| (finding.code, finding.cause)) {
        Some((Code::Drift, _) | (Code::UpgradeLoop, Some(Cause::Drift))) => Tab::Live,
        Some((Code::ValuesNotApplied | Code::ValuesUnresolvable | Code::HeldBack | Code::PendingReinstall, _)) => {
            Tab::Desired
        }
        Some(
            (Code::ContestedRelease | Code::StaleValues, _)
            | (Code::UpgradeLoop, Some(Cause::TypeFlip | Cause::Contested)),
        ) => Tab::Values,
        _ if row.records().is_empty() => Tab::Desired,
        _ => Tab::Manifest,
    }
}
