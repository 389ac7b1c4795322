//! How far the list of one cluster's releases can be trusted.

use super::member::{ClusterLink, ClusterState};
use crate::cluster::{BlindSpot, Error, Lost};
use crate::flux::Family;
use crate::helm::Driver;
use crate::secrets::{Loaded, Secrets};
use crate::session::{ClusterId, Options};
use crate::store::{Feed, Reach};

#[derive(Clone, Default)]
pub struct ClusterStatus {
    pub id: ClusterId,
    pub has_flux: bool,
    pub is_readonly: bool,
    pub is_logging_in: bool,
    /// Its HelmReleases and record metadata have been listed and joined, or that has failed.
    pub is_loaded: bool,
    /// Why there is nothing at all to show.
    pub failure: Option<Error>,
    /// The watch that has been down the longest.
    pub stale: Option<Lost>,
    pub blind_spots: Vec<BlindSpot>,
    /// The lists of releases that were forbidden in some namespaces.
    pub narrowed: Vec<Reach>,
}

impl ClusterStatus {
    pub fn of(cluster: &ClusterState, options: &Options) -> Loaded<Self> {
        let fleet = &cluster.snapshot.fleet;
        let usual_feeds =
            [Feed::HelmReleases(Family::Flux), Feed::HelmReleases(Family::Legacy), Feed::Records(Driver::Secret)];
        let reaches = usual_feeds.into_iter().map(|feed| fleet.reach(feed));
        let status = Self {
            id: cluster.id.clone(),
            has_flux: fleet.has_flux(),
            is_readonly: options.is_readonly(&cluster.id),
            is_logging_in: matches!(cluster.access, ClusterLink::LoggingIn),
            is_loaded: cluster.snapshot.is_loaded || matches!(cluster.access, ClusterLink::Closed(_)),
            failure: cluster.failure(),
            stale: fleet.stale().cloned(),
            blind_spots: cluster.blind_spots(),
            narrowed: reaches.filter(|reach| reach.error().is_some_and(Error::is_forbidden)).cloned().collect(),
        };
        // An error of a list or a login quotes no object.
        Loaded::new(status, Secrets::default())
    }

    /// A user who may not list the whole cluster has watches only in the namespaces where they started.
    pub fn is_watching(&self, namespace: &str) -> bool {
        self.narrowed.iter().all(|reach| reach.covers(namespace))
    }

    /// Whether its releases are listed, so that one which is not among them is not there.
    pub fn is_listed(&self) -> bool {
        self.is_loaded && self.failure.is_none()
    }
}
