//! One cluster of a workspace, from its login to its session, and how far its list of releases can be trusted.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use tokio::sync::watch;

use crate::cluster::{BlindSpot, Error, Lost};
use crate::flux::Family;
use crate::helm::Driver;
use crate::secrets::{Loaded, Secrets};
use crate::session::{ClusterId, Options, Session, Snapshot};
use crate::store::{Feed, Reach};
use crate::text::span;

/// How far hrtop has got with a cluster.
#[derive(Clone)]
pub enum ClusterLink {
    LoggingIn,
    Open(Arc<Session>),
    /// The login failed, or a command gave up on the cluster. It holds the reason.
    Closed(String),
}

/// A cluster at one moment.
pub struct ClusterState {
    pub id: ClusterId,
    pub access: ClusterLink,
    /// It is empty unless the cluster is open.
    pub snapshot: Arc<Snapshot>,
}

pub struct Member {
    pub id: ClusterId,
    access: watch::Sender<ClusterLink>,
}

impl Member {
    pub fn new(id: ClusterId, access: ClusterLink) -> Self {
        Self { id, access: watch::Sender::new(access) }
    }

    pub fn set(&self, access: ClusterLink) {
        self.access.send_replace(access);
    }

    pub fn state(&self) -> ClusterState {
        let access = self.access.borrow().clone();
        let snapshot = match &access {
            ClusterLink::Open(session) => session.snapshot(),
            ClusterLink::LoggingIn | ClusterLink::Closed(_) => Arc::default(),
        };
        ClusterState { id: self.id.clone(), access, snapshot }
    }

    pub fn session(&self) -> anyhow::Result<Arc<Session>> {
        match &*self.access.borrow() {
            ClusterLink::Open(session) => Ok(session.clone()),
            ClusterLink::LoggingIn => bail!("hrtop is still logging in to {}", self.id.name()),
            ClusterLink::Closed(why) => bail!("cannot read context {}: {why}", self.id.name()),
        }
    }

    /// Waits until the login has ended, well or badly.
    pub async fn logged_in(&self) {
        // Waiting fails only without a sender, and `self` holds it.
        self.access.subscribe().wait_for(|access| !matches!(access, ClusterLink::LoggingIn)).await.ok();
    }

    /// Waits for the server's first answer, and closes the cluster if none comes within `patience` of the login.
    pub async fn answered(&self, patience: Duration) -> anyhow::Result<Arc<Session>> {
        self.logged_in().await;
        let session = self.session()?;
        let mut snapshots = session.snapshots();
        let answer = snapshots.wait_for(|snapshot| has_answered(snapshot));
        if tokio::time::timeout(patience, answer).await.is_err() {
            let waited = span(patience.try_into().unwrap_or_default());
            return Err(self.close(&anyhow!("no answer within {waited}; --context-timeout waits longer")));
        }
        Ok(session)
    }

    /// Returns the error with the cluster's name in it.
    pub fn close(&self, why: &anyhow::Error) -> anyhow::Error {
        self.set(ClusterLink::Closed(format!("{why:#}")));
        anyhow!("cannot read context {}: {why:#}", self.id.name())
    }
}

impl ClusterState {
    /// Why there is nothing at all to show.
    pub fn failure(&self) -> Option<Error> {
        match &self.access {
            ClusterLink::Closed(why) => Some(Error::Unreachable(why.clone())),
            ClusterLink::LoggingIn | ClusterLink::Open(_) => self.snapshot.store.failure().cloned(),
        }
    }

    /// Among several clusters each names its context, and a cluster that shows nothing is a single one.
    pub fn blind_spots(&self) -> Vec<BlindSpot> {
        if self.id.is_among_several() {
            let what = format!("context {}", self.id.name());
            if let Some(why) = self.failure() {
                return vec![BlindSpot::new(what, why)];
            }
            if self.is_silent() {
                let is_logging_in = matches!(self.access, ClusterLink::LoggingIn);
                let why = if is_logging_in { "hrtop is waiting for its login" } else { "it has not answered yet" };
                return vec![BlindSpot::new(what, why)];
            }
        }
        self.snapshot.store.blind_spots().iter().map(|spot| self.id.locate(spot)).collect()
    }

    /// Whether nothing at all is known of it yet, good or bad.
    pub fn is_silent(&self) -> bool {
        match self.access {
            ClusterLink::LoggingIn => true,
            ClusterLink::Open(_) => !has_answered(&self.snapshot),
            ClusterLink::Closed(_) => false,
        }
    }
}

fn has_answered(snapshot: &Snapshot) -> bool {
    Feed::RELEASES.into_iter().any(|feed| snapshot.store.has_loaded([feed]))
}

#[derive(Clone, Default)]
pub struct ClusterStatus {
    pub id: ClusterId,
    pub has_flux: bool,
    pub is_readonly: bool,
    pub is_logging_in: bool,
    /// Its login has failed, so nothing is tried again.
    pub is_closed: bool,
    /// Its HelmReleases and record metadata have been listed and joined, or that has failed.
    pub is_loaded: bool,
    /// Why there is nothing at all to show.
    pub failure: Option<Error>,
    /// The watch that has been down the longest.
    pub stale: Option<Lost>,
    pub blind_spots: Vec<BlindSpot>,
    /// Some list is missing because the server failed.
    pub has_failed_list: bool,
    /// The lists of releases that were forbidden in some namespaces.
    pub narrowed: Vec<Reach>,
}

impl ClusterStatus {
    pub fn of(cluster: &ClusterState, options: &Options) -> Loaded<Self> {
        let store = &cluster.snapshot.store;
        let usual_feeds =
            [Feed::HelmReleases(Family::Flux), Feed::HelmReleases(Family::Legacy), Feed::Records(Driver::Secret)];
        let reaches = usual_feeds.into_iter().map(|feed| store.reach(feed));
        let status = Self {
            id: cluster.id.clone(),
            has_flux: store.has_flux(),
            is_readonly: options.is_readonly(&cluster.id),
            is_logging_in: matches!(cluster.access, ClusterLink::LoggingIn),
            is_closed: matches!(cluster.access, ClusterLink::Closed(_)),
            is_loaded: cluster.snapshot.is_loaded || matches!(cluster.access, ClusterLink::Closed(_)),
            failure: cluster.failure(),
            stale: store.stale().cloned(),
            blind_spots: cluster.blind_spots(),
            has_failed_list: store.has_failed_list(),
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
