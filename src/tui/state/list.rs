//! The list of releases: what it shows, in which order, and which row is selected.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

use super::tally::{ProblemKind, tally};
use crate::app::{ReleaseList, ShownRow};
use crate::diagnose::State;
use crate::session::{ClusterId, ReleaseRef, Row, Selection};
use crate::store::ReleaseId;
use crate::view::{Filter, Incident, incidents};

/// An incident that blocks more releases than this is folded into one row.
const LARGEST_UNFOLDED: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumIter, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Sort {
    #[default]
    State,
    Namespace,
    Name,
    Chart,
    Age,
}

impl Sort {
    /// After the last comes the first.
    pub fn next(self) -> Self {
        Sort::iter().skip_while(|sort| *sort != self).nth(1).unwrap_or_default()
    }

    fn apply(self, rows: &mut [ShownRow]) {
        match self {
            // They arrive with the worst first.
            Sort::State => {}
            Sort::Namespace => {
                rows.sort_by(|a, b| (a.id.namespace(), a.id.name()).cmp(&(b.id.namespace(), b.id.name())));
            }
            Sort::Name => rows.sort_by(|a, b| (a.id.name(), a.id.namespace()).cmp(&(b.id.name(), b.id.namespace()))),
            Sort::Chart => {
                rows.sort_by(|a, b| (&a.chart.name, &a.chart.version).cmp(&(&b.chart.name, &b.chart.version)));
            }
            Sort::Age => rows.sort_by_key(|row| Reverse(row.updated)),
        }
    }
}

#[derive(Default)]
pub struct List {
    pub rows: Vec<ShownRow>,
    pub incidents: Vec<Incident>,
    /// The releases that no HelmRelease claims, and that have the namespace and name of one.
    pub namesakes: BTreeSet<ReleaseRef>,
    /// How many releases in view are in each state, whatever the filter.
    pub counts: BTreeMap<State, usize>,
    pub problems: BTreeMap<ProblemKind, usize>,
    pub blind_spots: usize,
    pub cursor: usize,
    /// The release that the cursor stays on when rows move. `None` keeps it on the worst one.
    anchor: Option<ReleaseRef>,
    /// The release that was selected before the context changed, until the new list is complete.
    sought: Option<ReleaseRef>,
    pub marked: BTreeSet<ReleaseRef>,
    pub filter: TypedFilter,
    pub only_attention: bool,
    pub sort: Sort,
    pub is_unfolded: bool,
    /// The first row of the last frame.
    pub top: usize,
    /// How many rows the last frame had room for.
    pub height: usize,
}

impl List {
    pub fn starting_at(anchor: Option<ReleaseRef>, filter: &str) -> Self {
        let mut list = Self { anchor, ..Self::default() };
        list.filter.set(filter);
        list
    }

    /// An empty list that keeps the user's place: the filter, the order and the selected release.
    pub fn for_other_clusters(&self) -> Self {
        Self {
            sought: self.sought.clone().or(self.selected().map(|row| row.id.clone())),
            filter: self.filter.clone(),
            only_attention: self.only_attention,
            sort: self.sort,
            is_unfolded: self.is_unfolded,
            ..Self::default()
        }
    }

    /// Prefers the very same release, and otherwise takes its namesake in another cluster.
    fn find_sought(&mut self, rows: &[ShownRow], is_complete: bool) {
        let Some(sought) = &self.sought else { return };
        let namesakes = rows.iter().filter(|row| row.id.release == sought.release);
        if let Some(row) = namesakes.min_by_key(|row| row.id.cluster.name() != sought.cluster.name()) {
            self.anchor = Some(row.id.clone());
        }
        if is_complete {
            self.sought = None;
        }
    }

    pub fn selected(&self) -> Option<&ShownRow> {
        self.rows.get(self.cursor)
    }

    pub fn on_screen(&self) -> Vec<ReleaseRef> {
        self.rows.iter().skip(self.top).take(self.height).map(|row| row.id.clone()).collect()
    }

    /// From now on the selection stays on its release, wherever the row moves.
    pub fn anchor_selection(&mut self) {
        if let Some(row) = self.selected() {
            self.anchor = Some(row.id.clone());
        }
    }

    pub fn move_by(&mut self, rows: isize) {
        self.sought = None;
        self.cursor = self.cursor.saturating_add_signed(rows).min(self.last_index());
        self.anchor_selection();
    }

    fn last_index(&self) -> usize {
        self.rows.len().saturating_sub(1)
    }

    fn position_of(&self, id: &ReleaseRef) -> Option<usize> {
        self.rows.iter().position(|row| row.id == *id)
    }

    pub fn shows(&self, id: &ReleaseRef) -> bool {
        self.position_of(id).is_some()
    }

    /// Does nothing if the release has no row.
    pub fn select(&mut self, id: &ReleaseRef) {
        if let Some(position) = self.position_of(id) {
            self.sought = None;
            self.cursor = position;
            self.anchor_selection();
        }
    }

    pub fn toggle_mark(&mut self) {
        let Some(row) = self.selected() else { return };
        let id = row.id.clone();
        if self.marked.contains(&id) {
            self.marked.remove(&id);
        } else {
            self.marked.insert(id);
        }
        self.move_by(1);
    }

    /// The incident that a row stands for, if that is folded.
    pub fn folded(&self, row: &Row) -> Option<&Incident> {
        if row.state != State::Blocked || self.is_unfolded || !self.filter.is_empty() {
            return None;
        }
        let root = row.root()?;
        self.incidents
            .iter()
            .find(|incident| incident.is(&row.id.cluster, root) && incident.releases > LARGEST_UNFOLDED)
    }

    pub fn refresh(&mut self, releases: &ReleaseList, selection: &Selection) {
        let in_view: Vec<ShownRow> = releases.selected(selection).cloned().collect();
        self.counts.clear();
        for row in &in_view {
            *self.counts.entry(row.state).or_default() += 1;
        }
        self.problems = tally(&in_view);
        self.blind_spots = releases.blind_spots(&in_view).len();
        self.incidents = incidents(&in_view);
        self.namesakes = namesakes(&in_view);
        self.marked.retain(|id| in_view.iter().any(|row| row.id == *id));
        self.find_sought(&in_view, releases.is_all_loaded());
        self.rows = self.narrowed(in_view);
        self.sort.apply(&mut self.rows);
        let anchored = self.anchor.as_ref().and_then(|id| self.position_of(id));
        self.cursor = anchored.unwrap_or(self.cursor).min(self.last_index());
        // Until every release has been examined, a worse one may yet come to the top.
        if releases.is_settled {
            self.anchor_selection();
        }
    }

    /// The rows that folding and filtering leave.
    fn narrowed(&self, rows: Vec<ShownRow>) -> Vec<ShownRow> {
        let mut folds_shown = BTreeSet::new();
        let mut kept = Vec::new();
        for row in rows {
            if let Some(incident) = self.folded(&row) {
                let is_first_of_fold = folds_shown.insert((&incident.cluster, &incident.root.label));
                let is_singled_out = self.anchor.as_ref() == Some(&row.id) || self.marked.contains(&row.id);
                if !is_first_of_fold && !is_singled_out {
                    continue;
                }
            }
            if self.only_attention && !row.state.needs_attention() {
                continue;
            }
            if self.filter.in_force.matches(&row) {
                kept.push(row);
            }
        }
        kept
    }

    /// The best match for a new filter is a release of that very name.
    pub fn select_best_match(&mut self) {
        let filter = self.filter.text().trim().to_lowercase();
        self.sought = None;
        if filter.is_empty() {
            return;
        }
        let exact = self.rows.iter().position(|row| row.id.name() == filter || row.id.release.to_string() == filter);
        let partial = self.rows.iter().position(|row| row.id.name().contains(&filter));
        self.cursor = exact.or(partial).unwrap_or_default();
        self.anchor_selection();
    }
}

fn namesakes(rows: &[ShownRow]) -> BTreeSet<ReleaseRef> {
    fn shown_name(id: &ReleaseRef) -> (&ClusterId, &str, &str) {
        (&id.cluster, id.namespace(), id.name())
    }
    let (managed, unclaimed): (Vec<&ReleaseRef>, Vec<&ReleaseRef>) =
        rows.iter().map(|row| &row.id).partition(|id| matches!(id.release, ReleaseId::Managed(_)));
    let taken: HashSet<_> = managed.into_iter().map(shown_name).collect();
    unclaimed.into_iter().filter(|id| taken.contains(&shown_name(id))).cloned().collect()
}

#[derive(Clone, Default)]
pub struct TypedFilter {
    text: String,
    /// The last text that made sense, so that the list holds still in the middle of a word.
    pub in_force: Filter,
    /// What is wrong with the text.
    pub problem: Option<String>,
}

impl TypedFilter {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn set(&mut self, text: &str) {
        self.text = text.into();
        self.problem = None;
        match text.parse() {
            Ok(filter) => self.in_force = filter,
            Err(problem) => self.problem = Some(problem),
        }
    }

    pub fn clear(&mut self) {
        self.set("");
    }
}
