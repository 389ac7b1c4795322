//! One cluster of a workspace, from its login to its session.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use tokio::sync::watch;

use crate::cluster::{BlindSpot, Error};
use crate::session::{ClusterId, Session, Snapshot};
use crate::store::Feed;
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
            ClusterLink::LoggingIn | ClusterLink::Open(_) => self.snapshot.fleet.failure().cloned(),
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
                return vec![BlindSpot::new(what, "it has not answered yet")];
            }
        }
        self.snapshot.fleet.blind_spots().iter().map(|spot| self.id.locate(spot)).collect()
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
    Feed::RELEASES.into_iter().any(|feed| snapshot.fleet.has_loaded([feed]))
}
