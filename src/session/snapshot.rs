//! Everything that is known about one cluster at one moment.

use std::sync::Arc;

use super::examiner::Examined;
use super::interest::Interest;
use super::row::Row;
use crate::cluster::{BlindSpot, Error, Lost};
use crate::diagnose::Examination;
use crate::secrets::{Loaded, Secrets};
use crate::store::{Feed, Fleet, Reach, Release, ReleaseId};

/// A release, what reading it turned up, and the verdict.
pub struct Diagnosed {
    pub release: Release,
    pub row: Row,
    pub(super) examined: Option<Arc<Examined>>,
}

impl Diagnosed {
    pub fn seen(&self) -> Option<&Examination> {
        self.examined.as_ref().map(|examined| &examined.seen)
    }

    /// The secrets that the row and the examination can quote.
    pub fn secrets(&self) -> Secrets {
        self.examined.as_ref().map(|examined| examined.secrets.clone()).unwrap_or_default()
    }

    pub fn loaded_row(&self) -> Loaded<Row> {
        Loaded::new(self.row.clone(), self.secrets())
    }
}

#[derive(Default)]
pub struct Snapshot {
    /// Every release, in the selection or not, worst first.
    pub releases: Vec<Arc<Diagnosed>>,
    pub fleet: Arc<Fleet>,
    /// HelmReleases and record metadata have been listed and joined.
    pub is_loaded: bool,
    /// How many releases have never been examined as deeply as `interest` asks.
    pub unexamined: usize,
    /// Nothing that `interest` asks for is still being read.
    pub is_settled: bool,
    pub interest: Interest,
}

/// How far the list of a cluster's releases can be trusted.
#[derive(Clone, Default)]
pub struct ClusterStatus {
    pub has_flux: bool,
    /// Why there is nothing at all to show.
    pub failure: Option<Error>,
    /// The watch that has been down the longest.
    pub stale: Option<Lost>,
    pub blind_spots: Vec<BlindSpot>,
    /// The lists of releases that were forbidden in some namespaces.
    narrowed: Vec<Reach>,
}

impl ClusterStatus {
    /// A user who may not list the whole cluster has watches only in the namespaces where they started.
    pub fn is_watching(&self, namespace: &str) -> bool {
        self.narrowed.iter().all(|reach| reach.covers(namespace))
    }
}

impl Snapshot {
    pub fn find(&self, id: &ReleaseId) -> Option<&Arc<Diagnosed>> {
        self.releases.iter().find(|diagnosed| diagnosed.release.id == *id)
    }

    pub fn status(&self) -> Loaded<ClusterStatus> {
        let reaches = Feed::RELEASES.into_iter().take(3).map(|feed| self.fleet.reach(feed));
        let status = ClusterStatus {
            has_flux: self.fleet.has_flux(),
            failure: self.fleet.failure().cloned(),
            stale: self.fleet.stale().cloned(),
            blind_spots: self.fleet.blind_spots(),
            narrowed: reaches.filter(|reach| reach.error().is_some_and(Error::is_forbidden)).cloned().collect(),
        };
        // An error of a list quotes no object.
        Loaded::new(status, Secrets::default())
    }
}
