//! One connection to one cluster. Dropping it ends every watch and read, so nothing can land in the next one.

use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::crash_logs::CrashLogs;
use super::interest::{ClusterId, Interest, Options};
use super::monitor::{Channels, Monitor};
use super::remembered_pods::RememberedPods;
use super::shared::{ChangeCache, Shared};
use super::snapshot::Snapshot;
use super::watches::Signal;
use crate::action;
use crate::cluster::{Client, Connection};
use crate::diagnose::Acceptance;
use crate::render::Renderer;
use crate::store::{Access, Cache, Caches, Freshness, ReleaseId};

const MOST_PLAIN_RECORDS: usize = 10_000;

pub struct Session {
    pub shared: Arc<Shared>,
    pub actions: Arc<action::Context>,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    interest: watch::Sender<Interest>,
    signals: mpsc::UnboundedSender<Signal>,
    _monitor: JoinSet<()>,
}

impl Session {
    /// `clusters` is how many sessions share the budgets for memory and for concurrent reads.
    pub fn start(connection: Connection, cluster: ClusterId, clusters: usize, options: &Options) -> Self {
        let rules = Arc::new(options.config.secret_rules());
        let client = Client::new(connection.cluster, options.is_readonly(&cluster));
        let named = &options.interest.selection.namespaces;
        let access = Access {
            client: client.clone(),
            fallback_namespaces: if named.is_empty() { vec![connection.namespace] } else { named.clone() },
            tiller_namespace: options.tiller_namespace.clone(),
        };
        let shared = Arc::new(Shared {
            cluster,
            access: access.clone(),
            caches: Arc::new(Caches::new(client.clone(), rules.clone(), clusters, options.watches)),
            renderer: Arc::new(Renderer::new(client, rules, options.config.helm.as_deref())),
            changes: ChangeCache::default(),
            remembered_pods: RememberedPods::default(),
            crash_logs: CrashLogs::default(),
            plain_records: Cache::new(MOST_PLAIN_RECORDS, 0),
            watches: options.watches,
            // A mistake in the settings has stopped the program before it connects.
            accepted: Acceptance::all_in(&options.config, &connection.context).unwrap_or_default(),
            frozen_at: options.frozen_at,
        });
        let actions = Arc::new(action::Context {
            access,
            caches: shared.caches.clone(),
            reader: Arc::new(shared.release_reader(Freshness::Fresh)),
            renderer: shared.renderer.clone(),
            name: connection.context,
            server: connection.url,
            state_dir: options.state_dir.clone(),
            user: Arc::default(),
            head_start: Arc::default(),
            scan: Arc::default(),
        });

        let (interest, interests) = watch::channel(options.interest.clone());
        let (publisher, snapshots) = watch::channel(Arc::default());
        let (signals, inbox) = mpsc::unbounded_channel();
        let channels = Channels { interests, snapshots: publisher, signals: signals.clone(), inbox };
        let mut monitor = JoinSet::new();
        monitor.spawn(Monitor::new(shared.clone(), options.clone(), clusters, channels).run());
        Self { shared, actions, snapshots, interest, signals, _monitor: monitor }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshots.borrow().clone()
    }

    pub fn snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshots.clone()
    }

    pub fn look_at(&self, interest: Interest) {
        if *self.interest.borrow() != interest {
            self.interest.send_replace(interest);
        }
    }

    /// Reads a release's references and live objects again, as is needed after an action.
    pub fn refresh(&self, id: ReleaseId) {
        self.shared.caches.forget_unwatched_lists();
        // Sending fails only while the session is being dropped.
        self.signals.send(Signal::Refresh(id)).ok();
    }

    /// Waits until all that the current interest asks for has been read.
    pub async fn settled(&self) -> anyhow::Result<Arc<Snapshot>> {
        let wanted = self.interest.borrow().clone();
        self.wait_for(|snapshot| snapshot.is_settled && snapshot.interest == wanted).await
    }

    /// Waits until the releases have been listed.
    pub async fn loaded(&self) -> anyhow::Result<Arc<Snapshot>> {
        self.wait_for(|snapshot| snapshot.is_loaded).await
    }

    async fn wait_for(&self, is_ready: impl Fn(&Snapshot) -> bool) -> anyhow::Result<Arc<Snapshot>> {
        let snapshot = self.snapshots().wait_for(|snapshot| is_ready(snapshot)).await?.clone();
        match snapshot.store.failure() {
            Some(error) => Err(error.clone().into()),
            None => Ok(snapshot),
        }
    }
}
