//! The commands that show something about the selected release.

use crate::diagnose::Code;
use crate::query::LogSource;
use crate::query::Part;
use crate::session::Row;
use crate::text::{Line, Tone};
use crate::tui::keymap::Command;
use crate::tui::state::{App, Choice, PageScreen, ReleaseScreen, Screen, Tab};
use crate::tui::want::{Subject, Topic};

impl App {
    pub(super) fn show_of_subject(&mut self, command: Command) {
        let Some(row) = self.subject().cloned() else { return };
        let (id, revision) = (row.id.clone(), self.chosen_revision());
        let is_on_log =
            matches!(self.screens.last(), Some(Screen::Page(page)) if matches!(page.topic(), Some(Topic::Log(_))));
        let (title, topic) = match command {
            Command::Logs if is_on_log => {
                let choices = LogSource::all(&row)
                    .into_iter()
                    .map(|source| (Line::plain(source.to_string()), Choice::Log(source)));
                return self.pick("Logs", choices.collect(), "it has no pod whose log could be read");
            }
            Command::Logs => ("log", Topic::Log(None)),
            Command::Yaml => ("YAML", Topic::Document(Part::Yaml, revision)),
            Command::Values => ("values", Topic::Document(Part::Values, revision)),
            Command::Manifest => ("manifest", Topic::Document(Part::Manifest, revision)),
            Command::Notes => ("notes", Topic::Document(Part::Notes, revision)),
            Command::Watch => ("revisions as they come", Topic::Loop),
            Command::Report => ("hand-over", Topic::Report),
            Command::Root => return self.go_to_root(&row),
            _ => {
                match self.screens.last_mut() {
                    Some(Screen::Release(screen)) => screen.tab = explaining_tab(&row),
                    _ => self.open(Screen::Release(ReleaseScreen::new(id, explaining_tab(&row)))),
                }
                return;
            }
        };
        // One of these replaces another, so that Esc goes back to where the user came from.
        self.screens.pop_if(|screen| matches!(screen, Screen::Page(_)));
        self.open(PageScreen::loading(format!("{id} · {title}"), Subject::Release(id, topic)));
    }

    /// The revision under the rail's cursor, unless that is the newest.
    pub(super) fn chosen_revision(&self) -> Option<u32> {
        let id = &self.subject()?.id;
        let mut same_release = self.screens.iter().rev().take_while(|screen| screen.release() == Some(id));
        same_release
            .find_map(|screen| if let Screen::Release(screen) = screen { Some(screen.revision) } else { None })
            .flatten()
    }

    fn go_to_root(&mut self, row: &Row) {
        let root = row
            .root()
            .or(self.list.incidents.first().map(|incident| &incident.root).filter(|_| self.screens.is_empty()))
            .cloned();
        match root.as_ref().map(|root| (&root.label, root.release.clone().map(|id| row.id.cluster.release(id)))) {
            None => self.say(Tone::Dim, "no other release is behind its state"),
            Some((label, None)) => self.say(Tone::Warn, format!("the root cause is {label}")),
            Some((label, Some(id))) if id == row.id => {
                self.say(Tone::Warn, format!("this is the release nearest to the root cause, {label}"))
            }
            Some((_, Some(id))) if self.screens.is_empty() && self.list.select(&id) => {}
            Some((_, Some(id))) => self.open(Screen::Release(ReleaseScreen::new(id, Tab::Overview))),
        }
    }
}

/// Where the gap behind its worst finding shows.
fn explaining_tab(row: &Row) -> Tab {
    match row.findings.first().map(|finding| (finding.code, finding.cause)) {
        Some((Code::Drift, _) | (Code::UpgradeLoop, Some("drift"))) => Tab::Live,
        Some((Code::ValuesNotApplied | Code::ValuesUnresolvable | Code::HeldBack | Code::PendingReinstall, _)) => {
            Tab::Desired
        }
        Some(
            (Code::ContestedRelease | Code::StaleValues, _) | (Code::UpgradeLoop, Some("type-flip" | "contested")),
        ) => Tab::Values,
        _ if row.records().is_empty() => Tab::Desired,
        _ => Tab::Manifest,
    }
}
