//! Everything known about the cluster at one moment. Front ends draw from this and nothing else.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Interest, Row, View};
use crate::cluster::BlindSpot;
use crate::diagnose::Root;
use crate::fleet::{Fleet, ReleaseId};

#[derive(Default)]
pub struct Snapshot {
    /// Every release, in view or not, worst first.
    pub rows: Vec<Arc<Row>>,
    pub fleet: Arc<Fleet>,
    /// HelmReleases and record metadata have been listed and joined.
    pub is_loaded: bool,
    /// How many releases have not been examined as deeply as `interest` asks, even once.
    pub unexamined: usize,
    pub is_settled: bool,
    pub interest: Interest,
}

/// One cause behind several releases.
pub struct Incident {
    pub root: Root,
    pub releases: usize,
}

impl Snapshot {
    pub fn row(&self, id: &ReleaseId) -> Option<&Arc<Row>> {
        self.rows.iter().find(|row| row.release.id == *id)
    }

    pub fn in_view<'a>(&'a self, view: &'a View) -> impl Iterator<Item = &'a Arc<Row>> {
        self.rows.iter().filter(|row| view.shows(&row.release))
    }

    /// What could not be read, of the cluster as a whole and of these rows.
    pub fn blind_spots<'a>(&self, rows: impl IntoIterator<Item = &'a Arc<Row>>) -> Vec<BlindSpot> {
        let of_rows: BTreeSet<_> = rows.into_iter().flat_map(|row| row.seen.blind_spots.iter().cloned()).collect();
        self.fleet.blind_spots().into_iter().chain(of_rows).collect()
    }

    /// The largest first.
    pub fn incidents<'a>(rows: impl IntoIterator<Item = &'a Arc<Row>>) -> Vec<Incident> {
        let mut incidents: Vec<Incident> = Vec::new();
        for root in rows.into_iter().filter_map(|row| row.root()) {
            match incidents.iter_mut().find(|incident| incident.root.label == root.label) {
                Some(incident) => incident.releases += 1,
                None => incidents.push(Incident { root: root.clone(), releases: 1 }),
            }
        }
        incidents.retain(|incident| incident.releases > 1);
        incidents.sort_by_key(|incident| std::cmp::Reverse(incident.releases));
        incidents
    }
}
