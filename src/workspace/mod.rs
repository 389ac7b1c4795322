//! The sessions that a front end works with. For now there is exactly one.

use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;

use crate::cluster::Connection;
use crate::session::{ClusterId, Interest, Options, ReleaseRef, Session};

/// Cloning it is cheap, and the sessions end when the last clone is dropped.
#[derive(Clone)]
pub struct Workspace {
    home: Arc<Session>,
    options: Arc<Options>,
}

impl Workspace {
    pub fn start(connection: Connection, options: Options) -> Self {
        Self { home: Arc::new(Session::start(connection, &options)), options: Arc::new(options) }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The cluster that is meant where no release names one.
    pub fn home_cluster(&self) -> &ClusterId {
        &self.home.reader.cluster
    }

    pub fn home_session(&self) -> &Arc<Session> {
        &self.home
    }

    pub fn session(&self, cluster: &ClusterId) -> anyhow::Result<&Arc<Session>> {
        ensure!(cluster == self.home_cluster(), "hrtop is not connected to {}", cluster.name());
        Ok(&self.home)
    }

    pub fn now(&self) -> Timestamp {
        self.home.reader.now()
    }

    pub fn is_readonly(&self) -> bool {
        self.home.reader.client().is_readonly()
    }

    pub fn look_at(&self, interest: Interest) {
        self.home.look_at(interest);
    }

    /// Reads a release's references and live objects again.
    pub fn refresh(&self, id: &ReleaseRef) {
        if let Ok(session) = self.session(&id.cluster) {
            session.refresh(id.release.clone());
        }
    }

    /// Waits until the releases have been listed.
    pub async fn loaded(&self) -> anyhow::Result<()> {
        self.home.loaded().await?;
        Ok(())
    }

    /// Waits until all that the interest asks for has been read.
    /// `progress` is told how many releases have been examined, and how many there are.
    pub async fn settled(&self, progress: impl Fn(usize, usize)) -> anyhow::Result<()> {
        let settled = self.home.settled(|snapshot| {
            if snapshot.is_loaded && snapshot.unexamined > 0 {
                progress(snapshot.releases.len() - snapshot.unexamined, snapshot.releases.len());
            }
        });
        settled.await?;
        Ok(())
    }
}
