//! The handle that a front end holds. Nothing that it gives out leads to a session, and so to unredacted data.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::memory::Memory;
use crate::cluster::Connection;
use crate::redact::{Redact, Redacted, Redactor};
use crate::secrets::Loaded;
use crate::session::{ClusterId, Options};
use crate::store::cpu_pool;
use crate::workspace::{Clusters, Connecting, Workspace};

/// Cloning it is cheap, and the sessions end when the last clone is dropped.
#[derive(Clone)]
pub struct App {
    pub(super) workspace: Workspace,
    pub(super) redactor: Redactor,
    pub(super) memory: Arc<Mutex<Memory>>,
}

impl App {
    /// One cluster, which is already connected.
    pub fn start(connection: Connection, options: Options) -> Self {
        Self {
            redactor: Redactor::new(options.config.secret_rules()),
            workspace: Workspace::start(connection, options),
            memory: Arc::default(),
        }
    }

    /// Returns at once. `patience` is how long a command waits for a cluster's first answer.
    pub fn start_logging_in(logins: Vec<Connecting>, options: Options, patience: Duration) -> Self {
        let redactor = Redactor::new(options.config.secret_rules());
        Self { redactor, workspace: Workspace::start_logging_in(logins, options, patience), memory: Arc::default() }
    }

    /// Keeps what an earlier one has seen, for when other contexts are opened.
    pub fn following(self, earlier: &Self) -> Self {
        Self { memory: earlier.memory.clone(), ..self }
    }

    /// For waiting on the clusters, and for saying what to read of them.
    pub fn clusters(&self) -> &Clusters {
        &self.workspace
    }

    /// The same sessions, with only some of them in sight.
    pub fn only(&self, is_kept: impl Fn(&ClusterId) -> bool) -> Self {
        Self { workspace: self.workspace.only(is_kept), ..self.clone() }
    }

    /// Returns one whose pages about a release hide nothing, if the user has asked to see secrets.
    pub fn revealing(&self, reveals: bool) -> Self {
        Self { redactor: self.redactor.revealing(reveals), ..self.clone() }
    }

    pub fn error(&self, error: &anyhow::Error) -> Redacted<String> {
        self.hiding_redactor().error(error)
    }

    /// For lists, plans, the journal and the log, which never show secrets.
    pub(super) fn hiding_redactor(&self) -> Redactor {
        self.redactor.revealing(false)
    }

    /// Masking a large document takes long enough to delay a key.
    pub(super) async fn redact_large<T: Redact + Send + 'static>(
        &self,
        loaded: Loaded<T>,
    ) -> anyhow::Result<Redacted<T>> {
        let redactor = self.redactor.clone();
        Ok(cpu_pool::run(move || redactor.redact(loaded)).await?)
    }
}
