//! The list of releases, redacted. Only the rows that have changed are redacted again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::handle::App;
use super::incidents::{ShownApplier, ShownIncident, ShownRow};
use super::memory::Sight;
use crate::cluster::{BlindSpot, Error, Lost};
use crate::diagnose::StoppedApplier;
use crate::redact::Redacted;
use crate::secrets::Loaded;
use crate::session::{ClusterId, Depth, Diagnosed, Interest, ReleaseRef, Selection};
use crate::workspace::{ClusterLink, ClusterStatus};

#[derive(Default)]
pub struct ReleaseList {
    /// Every release, in the selection or not, worst first.
    pub rows: Vec<ShownRow>,
    /// Those among the releases in the selection, worst first.
    pub incidents: Vec<ShownIncident>,
    /// In the order in which they were named.
    pub clusters: Vec<Redacted<ClusterStatus>>,
    /// The releases of some cluster have been listed, or every cluster has failed.
    pub is_loaded: bool,
    /// How many releases have never been examined as deeply as `interest` asks.
    pub unexamined: usize,
    /// Nothing that `interest` asks for is still being read.
    pub is_settled: bool,
    /// The releases whose rows rest on something that is still being read.
    pub unfinished: HashSet<ReleaseRef>,
    pub interest: Interest,
}

impl ReleaseList {
    pub fn row(&self, id: &ReleaseRef) -> Option<&ShownRow> {
        self.rows.iter().find(|row| row.id == *id)
    }

    pub fn selected<'a>(&'a self, selection: &'a Selection) -> impl Iterator<Item = &'a ShownRow> {
        self.rows.iter().filter(|row| row.is_in(selection))
    }

    /// Whether every cluster has listed its releases or has failed.
    pub fn is_all_loaded(&self) -> bool {
        self.is_loaded && self.clusters.iter().all(|cluster| cluster.is_loaded)
    }

    /// Whether the checks have run on every release in the selection.
    pub fn is_all_checked(&self) -> bool {
        self.interest.depth >= Depth::Checks && self.unexamined == 0
    }

    pub fn cluster(&self, id: &ClusterId) -> Option<&Redacted<ClusterStatus>> {
        self.clusters.iter().find(|cluster| cluster.id == *id)
    }

    /// Whether each row has to say which cluster it is in.
    pub fn names_clusters(&self) -> bool {
        self.clusters.iter().any(|cluster| cluster.id.is_among_several())
    }

    pub fn has_flux(&self) -> bool {
        self.clusters.is_empty() || self.clusters.iter().any(|cluster| cluster.has_flux)
    }

    /// Why there is nothing at all to show. That takes a failure in every cluster.
    pub fn failure(&self) -> Option<&Error> {
        if self.clusters.iter().any(|cluster| cluster.failure.is_none()) {
            return None;
        }
        self.clusters.first()?.failure.as_ref()
    }

    /// The watch that has been down the longest.
    pub fn stale(&self) -> Option<&Lost> {
        self.clusters.iter().filter_map(|cluster| cluster.stale.as_ref()).min_by_key(|lost| lost.since)
    }

    pub fn is_watching(&self, namespace: &str) -> bool {
        self.clusters.iter().all(|cluster| cluster.is_watching(namespace))
    }

    /// What could not be read, of the clusters as wholes and of these rows.
    pub fn blind_spots<'a>(&self, rows: impl IntoIterator<Item = &'a ShownRow>) -> Vec<BlindSpot> {
        let mut of_rows = BTreeSet::new();
        for row in rows {
            of_rows.extend(row.blind_spots.iter().map(|spot| row.id.cluster.locate(spot)));
        }
        let of_clusters = self.clusters.iter().flat_map(|cluster| cluster.blind_spots.iter().cloned());
        of_clusters.chain(of_rows).collect()
    }

    pub(super) fn sight(&self) -> Sight<'_> {
        let trusted = self.clusters.iter().filter(|it| it.is_listed() && it.stale.is_none() && !it.has_failed_list);
        Sight {
            clusters: trusted.map(|cluster| &cluster.id).collect(),
            rows: &self.rows,
            unfinished: &self.unfinished,
            selection: &self.interest.selection,
            incidents: &self.incidents,
        }
    }
}

/// Each row beside what it was made from.
#[derive(Default)]
struct RowCache {
    rows: HashMap<ReleaseRef, (Arc<Diagnosed>, ShownRow)>,
    appliers: Vec<(Arc<Loaded<StoppedApplier>>, ShownApplier)>,
}

impl RowCache {
    fn list(&mut self, app: &App) -> ReleaseList {
        let (redactor, workspace) = (app.hiding_redactor(), &app.workspace);
        let Self { rows: mut earlier, appliers: earlier_appliers } = std::mem::take(self);
        let clusters = workspace.snapshots();
        let mut list = ReleaseList { is_settled: true, ..ReleaseList::default() };
        let first_open = clusters.iter().find(|cluster| matches!(cluster.access, ClusterLink::Open(_)));
        list.interest = first_open.map(|cluster| cluster.snapshot.interest.clone()).unwrap_or_default();
        for cluster in &clusters {
            let snapshot = &cluster.snapshot;
            for diagnosed in &snapshot.releases {
                let row = match earlier.remove(&diagnosed.row.id) {
                    Some((source, row)) if Arc::ptr_eq(&source, diagnosed) => row,
                    _ => Arc::new(redactor.redact(diagnosed.loaded_row())),
                };
                self.rows.insert(row.id.clone(), (diagnosed.clone(), row.clone()));
                list.rows.push(row);
            }
            let mut appliers = Vec::new();
            for loaded in
                snapshot.stopped_appliers.iter().filter(|it| list.interest.selection.includes_applier(it.unredacted()))
            {
                let shown = match earlier_appliers.iter().find(|(source, _)| Arc::ptr_eq(source, loaded)) {
                    Some((_, shown)) => shown.clone(),
                    None => Arc::new(redactor.redact(Loaded::clone(loaded))),
                };
                self.appliers.push((loaded.clone(), shown.clone()));
                appliers.push(shown);
            }
            let rows =
                Vec::from_iter(list.selected(&list.interest.selection).filter(|row| row.id.cluster == cluster.id));
            let incidents = ShownIncident::all_of(&cluster.id, &rows, &appliers);
            list.incidents.extend(incidents);
            list.clusters.push(redactor.redact(ClusterStatus::of(cluster, workspace.options())));
            list.unexamined += snapshot.unexamined;
            list.unfinished.extend(snapshot.unfinished.iter().map(|id| cluster.id.release(id.clone())));
            let is_closed = matches!(cluster.access, ClusterLink::Closed(_));
            list.is_settled &= is_closed || (snapshot.is_settled && snapshot.interest == list.interest);
        }
        if clusters.len() > 1 {
            list.rows.sort_by(|a, b| a.rank().cmp(&b.rank()));
            list.incidents.sort_by_key(ShownIncident::rank);
        }
        list.is_loaded = list.clusters.iter().any(|cluster| cluster.is_listed()) || list.failure().is_some();
        list
    }
}

/// Keeps a list current for as long as it is held.
pub struct ListFeed {
    pub lists: watch::Receiver<Arc<ReleaseList>>,
    _task: JoinSet<()>,
}

impl App {
    /// The list as it is now.
    pub fn list(&self) -> ReleaseList {
        RowCache::default().list(self)
    }

    pub(super) fn remember(&self, list: &ReleaseList) {
        self.memory.lock().note(&list.sight(), self.workspace.now());
    }

    /// Redacts each new snapshot on a task of its own, away from the drawing path.
    pub fn follow_list(&self) -> ListFeed {
        let app = self.clone();
        let mut changes = app.workspace.changes();
        let (sender, lists) = watch::channel(Arc::default());
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut cache = RowCache::default();
            changes.mark_changed();
            while changes.changed().await.is_ok() {
                let list = cache.list(&app);
                app.remember(&list);
                sender.send_replace(Arc::new(list));
            }
        });
        ListFeed { lists, _task: task }
    }
}
