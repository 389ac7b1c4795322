//! The list of releases, redacted. Only the rows that have changed are redacted again.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::redactor::{Redacted, Redactor};
use crate::cluster::BlindSpot;
use crate::session::{ClusterStatus, Diagnosed, Interest, ReleaseRef, Row, Selection, Snapshot};
use crate::workspace::Workspace;

pub type ShownRow = Arc<Redacted<Row>>;

#[derive(Default)]
pub struct ReleaseList {
    /// Every release, in the selection or not, worst first.
    pub rows: Vec<ShownRow>,
    pub cluster: Redacted<ClusterStatus>,
    /// HelmReleases and record metadata have been listed and joined.
    pub is_loaded: bool,
    /// How many releases have never been examined as deeply as `interest` asks.
    pub unexamined: usize,
    /// Nothing that `interest` asks for is still being read.
    pub is_settled: bool,
    pub interest: Interest,
}

impl ReleaseList {
    pub fn row(&self, id: &ReleaseRef) -> Option<&ShownRow> {
        self.rows.iter().find(|row| row.id == *id)
    }

    pub fn selected<'a>(&'a self, selection: &'a Selection) -> impl Iterator<Item = &'a ShownRow> {
        self.rows.iter().filter(|row| row.is_in(selection))
    }

    /// What could not be read, of the cluster as a whole and of these rows.
    pub fn blind_spots<'a>(&self, rows: impl IntoIterator<Item = &'a ShownRow>) -> Redacted<Vec<BlindSpot>> {
        let of_rows: BTreeSet<&BlindSpot> = rows.into_iter().flat_map(|row| &row.blind_spots).collect();
        Redacted::vouch(self.cluster.blind_spots.iter().chain(of_rows).cloned().collect())
    }
}

/// Each row beside what it was made from.
#[derive(Default)]
struct RowCache(HashMap<ReleaseRef, (Arc<Diagnosed>, ShownRow)>);

impl RowCache {
    fn list(&mut self, redactor: &Redactor, snapshot: &Snapshot) -> ReleaseList {
        let mut earlier = std::mem::take(&mut self.0);
        let mut rows = Vec::with_capacity(snapshot.releases.len());
        for diagnosed in &snapshot.releases {
            let row = match earlier.remove(&diagnosed.row.id) {
                Some((source, row)) if Arc::ptr_eq(&source, diagnosed) => row,
                _ => Arc::new(redactor.redact(diagnosed.loaded_row())),
            };
            self.0.insert(row.id.clone(), (diagnosed.clone(), row.clone()));
            rows.push(row);
        }
        ReleaseList {
            rows,
            cluster: redactor.redact(snapshot.status()),
            is_loaded: snapshot.is_loaded,
            unexamined: snapshot.unexamined,
            is_settled: snapshot.is_settled,
            interest: snapshot.interest.clone(),
        }
    }
}

/// Keeps a list current for as long as it is held.
pub struct ListFeed {
    pub lists: watch::Receiver<Arc<ReleaseList>>,
    _task: JoinSet<()>,
}

impl Redactor {
    /// The list as it is now.
    pub fn list(&self, workspace: &Workspace) -> ReleaseList {
        RowCache::default().list(self, &workspace.home_session().snapshot())
    }

    /// Redacts each new snapshot on a task of its own, away from the drawing path.
    pub fn follow_list(&self, workspace: &Workspace) -> ListFeed {
        let redactor = self.clone();
        let mut snapshots = workspace.home_session().snapshots();
        let (sender, lists) = watch::channel(Arc::default());
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut cache = RowCache::default();
            snapshots.mark_changed();
            while snapshots.changed().await.is_ok() {
                let snapshot = snapshots.borrow_and_update().clone();
                sender.send_replace(Arc::new(cache.list(&redactor, &snapshot)));
            }
        });
        ListFeed { lists, _task: task }
    }
}
