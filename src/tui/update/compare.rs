//! The keys that set releases beside each other.

use crate::session::{ReleaseRef, Row};
use crate::text::{Line, Tone};
use crate::tui::command::{KeyCommand, ListKey};
use crate::tui::state::{Choice, Screen, UiState};
use crate::tui::want::View;
use crate::view::{Link, namesakes, state_label};

impl UiState {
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
            let line = Line::plain(other.id.to_string()).and(Tone::Dim, version).append(state_label(other.state));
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
