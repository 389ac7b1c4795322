//! The list of releases: what it shows, in which order, and which row is selected.

use std::collections::BTreeSet;

use crate::diagnose::State;
use crate::redact::ReleaseList;
use crate::redact::ShownRow;
use crate::session::ReleaseRef;
use crate::session::Row;
use crate::session::Selection;
use crate::view::Incident;

/// An incident that blocks more releases than this is folded into one row.
const LARGEST_UNFOLDED: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    State,
    Namespace,
    Name,
    Chart,
    Age,
}

impl Sort {
    pub const ALL: [Sort; 5] = [Sort::State, Sort::Namespace, Sort::Name, Sort::Chart, Sort::Age];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Default)]
pub struct List {
    pub rows: Vec<ShownRow>,
    pub incidents: Vec<Incident>,
    /// How many releases in view are in each state, whatever the filter.
    pub counts: std::collections::BTreeMap<State, usize>,
    pub blind_spots: usize,
    pub cursor: usize,
    /// `None` keeps the cursor on the worst release, until the user does something.
    anchor: Option<ReleaseRef>,
    pub marked: BTreeSet<ReleaseRef>,
    pub filter: String,
    pub only_attention: bool,
    pub sort: Sort,
    pub is_unfolded: bool,
    /// Where the last frame started, and how many rows it had room for.
    pub top: usize,
    pub height: usize,
}

impl List {
    pub fn starting_at(anchor: Option<ReleaseRef>) -> Self {
        Self { anchor, ..Self::default() }
    }

    pub fn selected(&self) -> Option<&ShownRow> {
        self.rows.get(self.cursor)
    }

    pub fn on_screen(&self) -> Vec<ReleaseRef> {
        self.rows.iter().skip(self.top).take(self.height).map(|row| row.id.clone()).collect()
    }

    /// From now on the selection stays on its release, wherever the row moves.
    pub fn hold(&mut self) {
        self.anchor = self.selected().map(|row| row.id.clone()).or(self.anchor.take());
    }

    pub fn move_by(&mut self, rows: isize) {
        self.cursor = self.cursor.saturating_add_signed(rows).min(self.rows.len().saturating_sub(1));
        self.hold();
    }

    pub fn select(&mut self, id: &ReleaseRef) -> bool {
        let position = self.rows.iter().position(|row| row.id == *id);
        position.inspect(|position| (self.cursor, self.anchor) = (*position, Some(id.clone()))).is_some()
    }

    /// How many releases a row stands for, if its incident is folded.
    pub fn folded(&self, row: &Row) -> Option<&Incident> {
        let root = row.root().filter(|_| row.state == State::Blocked && !self.is_unfolded && self.filter.is_empty())?;
        self.incidents.iter().find(|incident| incident.root.label == root.label && incident.releases > LARGEST_UNFOLDED)
    }

    pub fn refresh(&mut self, releases: &ReleaseList, selection: &Selection) {
        let mut rows: Vec<ShownRow> = releases.selected(selection).cloned().collect();
        self.counts.clear();
        rows.iter().for_each(|row| *self.counts.entry(row.state).or_default() += 1);
        self.blind_spots = releases.blind_spots(&rows).len();
        self.incidents = crate::view::incidents(&rows);
        self.marked.retain(|id| rows.iter().any(|row| row.id == *id));
        let (filter, mut shown) = (self.filter.to_lowercase(), BTreeSet::new());
        rows.retain(|row| {
            let is_first_of_its_fold = self.folded(row).is_none_or(|incident| shown.insert(&incident.root.label));
            let is_kept =
                is_first_of_its_fold || self.anchor.as_ref() == Some(&row.id) || self.marked.contains(&row.id);
            is_kept
                && (!self.only_attention || row.state.needs_attention())
                && filter.split_whitespace().all(|word| matches(row, word))
        });
        match self.sort {
            Sort::State => {}
            Sort::Namespace => {
                rows.sort_by(|a, b| (a.id.namespace(), a.id.name()).cmp(&(b.id.namespace(), b.id.name())))
            }
            Sort::Name => rows.sort_by(|a, b| (a.id.name(), a.id.namespace()).cmp(&(b.id.name(), b.id.namespace()))),
            Sort::Chart => {
                rows.sort_by(|a, b| (&a.chart.name, &a.chart.version).cmp(&(&b.chart.name, &b.chart.version)))
            }
            Sort::Age => rows.sort_by_key(|row| std::cmp::Reverse(row.updated)),
        }
        self.rows = rows;
        if !self.anchor.clone().is_some_and(|id| self.select(&id)) {
            self.cursor = self.cursor.min(self.rows.len().saturating_sub(1));
        }
        if releases.is_settled {
            self.hold();
        }
    }

    /// The best match for a new filter is a release of that very name.
    pub fn select_best_match(&mut self) {
        let filter = self.filter.trim().to_lowercase();
        if !filter.is_empty() {
            let named = |row: &ShownRow| row.id.name() == filter || row.id.to_string() == filter;
            self.cursor = self
                .rows
                .iter()
                .position(named)
                .or_else(|| self.rows.iter().position(|row| row.id.name().contains(&filter)))
                .unwrap_or_default();
            self.hold();
        }
    }
}

/// A word that starts with `!` excludes.
fn matches(row: &Row, word: &str) -> bool {
    if let Some(unwanted) = word.strip_prefix('!') {
        return unwanted.is_empty() || !matches(row, unwanted);
    }
    let text = format!("{} {} {} {:?}", row.id, row.helm_name(), row.chart.name, row.state);
    text.to_lowercase().contains(word) || row.runs(word)
}
