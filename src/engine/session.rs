//! One connection to one cluster. Dropping it ends every watch and read, so nothing can land in the next one.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::history::ChangeCache;
use super::live::LiveCache;
use super::monitor::{Monitor, Signal};
use super::pages::LoopLog;
use super::{Interest, Purpose, Snapshot};
use crate::action;
use crate::cluster::{Client, Connection};
use crate::config::Config;
use crate::fleet::{Access, Records, ReleaseId};
use crate::mask::Rules;

#[derive(Clone)]
pub struct Options {
    pub purpose: Purpose,
    pub interest: Interest,
    pub tiller_namespace: String,
    pub readonly: bool,
    pub config: Arc<Config>,
    pub state_dir: Option<PathBuf>,
    /// For a dump, the moment that counts as now.
    pub frozen_at: Option<Timestamp>,
}

/// What the monitor's tasks and the pages both read through.
pub(super) struct Reader {
    pub access: Access,
    pub records: Arc<Records>,
    pub live: LiveCache,
    frozen_at: Option<Timestamp>,
}

impl Reader {
    pub fn client(&self) -> &Client {
        &self.access.client
    }

    pub fn now(&self) -> Timestamp {
        self.frozen_at.unwrap_or_else(Timestamp::now)
    }
}

pub struct Session {
    pub actions: Arc<action::Context>,
    pub snapshots: watch::Receiver<Arc<Snapshot>>,
    pub options: Options,
    pub(super) reader: Arc<Reader>,
    pub(super) changes: ChangeCache,
    pub(super) loop_log: Mutex<LoopLog>,
    interest: watch::Sender<Interest>,
    signals: mpsc::UnboundedSender<Signal>,
    _monitor: JoinSet<()>,
}

impl Session {
    pub fn start(connection: Connection, options: Options) -> Self {
        let patterns = |patterns: &[crate::config::Pattern]| patterns.iter().map(|pattern| pattern.0.clone()).collect();
        let rules = Arc::new(Rules {
            keys: patterns(&options.config.mask.keys),
            values: patterns(&options.config.mask.values),
        });
        let client =
            Client::new(connection.cluster, options.readonly || options.config.is_readonly(&connection.context));
        let records = Arc::new(Records::new(client.clone(), rules.clone()));
        let named = &options.interest.view.namespaces;
        let fallback_namespaces = if named.is_empty() { vec![connection.namespace] } else { named.clone() };
        let access = Access { client, fallback_namespaces, tiller_namespace: options.tiller_namespace.clone(), rules };
        let reader = Arc::new(Reader {
            access: access.clone(),
            records: records.clone(),
            live: LiveCache::default(),
            frozen_at: options.frozen_at,
        });
        let actions = action::Context {
            access,
            records,
            name: connection.context,
            server: connection.url,
            state_dir: options.state_dir.clone(),
            user: Default::default(),
        };

        let (interest, interests) = watch::channel(options.interest.clone());
        let (publisher, snapshots) = watch::channel(Arc::default());
        let (signals, inbox) = mpsc::unbounded_channel();
        let mut monitor = JoinSet::new();
        monitor.spawn(Monitor::new(reader.clone(), options.purpose, interests, signals.clone(), publisher).run(inbox));
        Self {
            actions: Arc::new(actions),
            snapshots,
            options,
            reader,
            changes: ChangeCache::default(),
            loop_log: Mutex::default(),
            interest,
            signals,
            _monitor: monitor,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.reader.now()
    }

    pub fn is_readonly(&self) -> bool {
        self.reader.client().is_readonly()
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshots.borrow().clone()
    }

    pub fn look_at(&self, interest: Interest) {
        self.interest.send_if_modified(|current| {
            *current != interest && {
                *current = interest;
                true
            }
        });
    }

    /// Reads a release's references and live objects again, as after an action.
    pub fn refresh(&self, id: ReleaseId) {
        // Sending fails only while the session is being dropped.
        self.signals.send(Signal::Refresh(id)).ok();
    }

    /// Waits until all that the current interest asks for has been read. `progress` sees each snapshot on the way.
    pub async fn settled(&self, mut progress: impl FnMut(&Snapshot)) -> anyhow::Result<Arc<Snapshot>> {
        let (mut snapshots, wanted) = (self.snapshots.clone(), self.interest.borrow().clone());
        let is_settled = |snapshot: &Arc<Snapshot>| {
            progress(snapshot);
            snapshot.is_settled && snapshot.interest == wanted
        };
        let snapshot = snapshots.wait_for(is_settled).await?.clone();
        match snapshot.fleet.failure() {
            Some(error) => Err(error.clone().into()),
            None => Ok(snapshot),
        }
    }
}
