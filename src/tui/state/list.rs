//! The list of releases: what it shows, in which order, and which row is selected.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

use super::entries::{Entry, IncidentKey, Place, grouped};
use crate::app::{ReleaseList, ShownIncident, ShownRow};
use crate::diagnose::State;
use crate::session::{ClusterId, ReleaseRef, Selection};
use crate::store::ReleaseId;
use crate::view::Filter;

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
    pub entries: Vec<Entry>,
    /// The releases that the filter leaves, whether or not they are folded away.
    pub rows: Vec<ShownRow>,
    /// The releases that no HelmRelease claims, and that have the namespace and name of one.
    pub namesakes: BTreeSet<ReleaseRef>,
    /// How many releases in view are in each state, whatever the filter.
    pub counts: BTreeMap<State, usize>,
    /// The same for the states that need attention. A Kustomization that fails without a release counts as a row.
    pub problems: BTreeMap<State, usize>,
    pub blind_spots: usize,
    pub cursor: usize,
    /// The entry that the cursor stays on when rows move. `None` keeps it on the worst one.
    anchor: Option<Place>,
    /// The release that was selected before the context changed, until the new list is complete.
    sought: Option<ReleaseRef>,
    pub marked: BTreeSet<ReleaseRef>,
    pub filter: TypedFilter,
    pub only_attention: bool,
    pub sort: Sort,
    /// Incidents are open unless they have been closed, and not the other way round.
    is_unfolded: bool,
    /// The incidents that have been opened or closed by themselves.
    toggled: BTreeSet<IncidentKey>,
    /// The first row of the last frame.
    pub top: usize,
    /// How many rows the last frame had room for.
    pub height: usize,
}

impl List {
    pub fn starting_at(anchor: Option<ReleaseRef>, filter: &str) -> Self {
        let mut list = Self { anchor: anchor.map(Place::of), ..Self::default() };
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
            self.anchor = Some(Place::of(row.id.clone()));
        }
        if is_complete {
            self.sought = None;
        }
    }

    pub fn selected_entry(&self) -> Option<&Entry> {
        self.entries.get(self.cursor)
    }

    /// For an incident, that is the release nearest to its cause.
    pub fn selected(&self) -> Option<&ShownRow> {
        self.selected_entry()?.rows().first().copied()
    }

    /// The incident whose own line the cursor is on.
    pub fn selected_incident(&self) -> Option<&Arc<ShownIncident>> {
        self.selected_entry().filter(|entry| entry.release().is_none())?.incident()
    }

    pub fn on_screen(&self) -> Vec<ReleaseRef> {
        self.entries.iter().skip(self.top).take(self.height).flat_map(Entry::rows).map(|row| row.id.clone()).collect()
    }

    /// From now on the selection stays on its release, wherever the row moves.
    pub fn anchor_selection(&mut self) {
        if let Some(entry) = self.selected_entry() {
            self.anchor = Some(entry.place());
        }
    }

    pub fn move_by(&mut self, rows: isize) {
        self.sought = None;
        self.cursor = self.cursor.saturating_add_signed(rows).min(self.last_index());
        self.anchor_selection();
    }

    fn last_index(&self) -> usize {
        self.entries.len().saturating_sub(1)
    }

    /// A release can move into an incident or out of one, and is still the same.
    fn position_of(&self, place: &Place) -> Option<usize> {
        let is_its_release =
            |entry: &Entry| place.release.is_some() && entry.release().map(|row| &row.id) == place.release.as_ref();
        let is_its_incident = |entry: &Entry| entry.incident().map(|incident| incident.key()) == place.incident;
        let is_it = |entry: &Entry| (is_its_release(entry) || place.release.is_none()) && is_its_incident(entry);
        self.entries.iter().position(is_it).or_else(|| self.entries.iter().position(is_its_release))
    }

    pub fn shows(&self, id: &ReleaseRef) -> bool {
        self.rows.iter().any(|row| row.id == *id)
    }

    /// A release that is folded away comes out at the next refresh.
    pub fn select(&mut self, place: Place) {
        self.sought = None;
        self.cursor = self.position_of(&place).unwrap_or(self.cursor);
        self.anchor = Some(place);
    }

    pub fn toggle_mark(&mut self) {
        let rows = self.selected_entry().map(Entry::rows).unwrap_or_default();
        let ids = Vec::from_iter(rows.into_iter().map(|row| row.id.clone()));
        if ids.iter().all(|id| self.marked.contains(id)) {
            self.marked.retain(|id| !ids.contains(id));
        } else {
            self.marked.extend(ids);
        }
        self.move_by(1);
    }

    /// Opens or closes the incident that the cursor is on or under.
    pub fn set_open(&mut self, is_open: bool) {
        let Some(key) = self.selected_entry().and_then(Entry::incident).map(|incident| incident.key()) else { return };
        if is_open == self.opens_by_default() {
            self.toggled.remove(&key);
        } else {
            self.toggled.insert(key.clone());
        }
        if !is_open {
            self.anchor = Some(Place { incident: Some(key), release: None });
        }
    }

    pub fn toggle_all(&mut self) {
        self.is_unfolded = !self.is_unfolded;
        self.toggled.clear();
        if !self.opens_by_default() {
            self.set_open(false);
        }
    }

    /// Whoever filters is looking for something, which must not be folded away.
    fn opens_by_default(&self) -> bool {
        self.is_unfolded || !self.filter.is_empty()
    }

    pub fn refresh(&mut self, releases: &ReleaseList, selection: &Selection) {
        let in_view: Vec<ShownRow> = releases.selected(selection).cloned().collect();
        self.counts.clear();
        for row in &in_view {
            *self.counts.entry(row.state).or_default() += 1;
        }
        self.problems = self.counts.clone();
        self.problems.retain(|state, _| state.needs_attention());
        for incident in releases.incidents.iter().filter(|incident| incident.rows().len() == 0) {
            *self.problems.entry(incident.state).or_default() += 1;
        }
        self.blind_spots = releases.blind_spots(&in_view).len();

        self.namesakes = namesakes(&in_view);
        self.marked.retain(|id| in_view.iter().any(|row| row.id == *id));
        self.find_sought(&in_view, releases.is_all_loaded());
        self.rows = in_view;
        self.rows
            .retain(|row| (!self.only_attention || row.state.needs_attention()) && self.filter.in_force.matches(row));
        self.sort.apply(&mut self.rows);
        self.entries = self.lay_out(releases, selection);
        let anchored = self.anchor.as_ref().and_then(|place| self.position_of(place));
        self.cursor = anchored.unwrap_or(self.cursor).min(self.last_index());
        // Until every release has been examined, a worse one may yet come to the top.
        if releases.is_settled {
            self.anchor_selection();
        }
    }

    fn lay_out(&self, releases: &ReleaseList, selection: &Selection) -> Vec<Entry> {
        let filter = &self.filter.in_force;
        // The incidents are those of the selection that was asked for last, and a new one takes a moment.
        let mut incidents =
            if releases.interest.selection == *selection { filter.incidents(&releases.incidents) } else { Vec::new() };
        // Under a filter or in another order the releases stand by themselves, unless their cause is what is sought.
        let shows_all = filter.is_empty() && self.sort == Sort::State;
        incidents
            .retain(|it| shows_all || filter.names(&it.root) || (it.rows().len() == 0 && filter.finds_applier_of(it)));
        let mut singled_out = self.marked.clone();
        singled_out.extend(self.anchor.as_ref().and_then(|anchor| anchor.release.clone()));
        let is_open = |incident: &ShownIncident| self.opens_by_default() != self.toggled.contains(&incident.key());
        grouped(incidents, self.rows.clone(), is_open, &singled_out)
    }

    /// The best match for a new filter is a release of that very name.
    pub fn select_best_match(&mut self) {
        let filter = self.filter.text().trim().to_lowercase();
        self.sought = None;
        if filter.is_empty() {
            return;
        }
        let find = |is_it: &dyn Fn(&ReleaseRef) -> bool| {
            self.entries.iter().position(|it| it.release().is_some_and(|row| is_it(&row.id)))
        };
        let exact = find(&|id| id.name() == filter || id.release.to_string() == filter);
        let partial = find(&|id| id.name().contains(&filter));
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
