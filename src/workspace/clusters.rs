//! The workspace: its clusters, and what it takes to wait for them together.

use std::ops::Deref;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use futures::future::{BoxFuture, join_all};
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::member::{ClusterLink, ClusterState, Member};
use crate::cluster::{BlindSpot, Connection};
use crate::session::{ClusterId, Interest, Options, ReleaseRef, Session};

/// A cluster, and its login.
pub type Connecting = (ClusterId, BoxFuture<'static, anyhow::Result<Connection>>);

/// The clusters with their sessions, through which they can be read. Only `app` holds one.
#[derive(Clone)]
pub struct Workspace(Clusters);

/// What can be done with the clusters without seeing any of their data.
#[derive(Clone)]
pub struct Clusters {
    /// In the order in which they were named.
    members: Arc<[Arc<Member>]>,
    home: ClusterId,
    shared: Arc<Shared>,
    _tasks: Arc<JoinSet<()>>,
}

struct Shared {
    options: Options,
    /// How long a command waits for a cluster's first answer. `None` leaves that to the limit on each request.
    patience: Option<Duration>,
    /// Kept for the clusters that have yet to log in.
    interest: watch::Sender<Interest>,
    changes: watch::Sender<()>,
}

#[derive(Clone, Copy)]
enum Milestone {
    Loaded,
    Settled,
}

impl Shared {
    fn new(options: Options, patience: Option<Duration>) -> Arc<Self> {
        let interest = watch::Sender::new(options.interest.clone());
        Arc::new(Self { options, patience, interest, changes: watch::Sender::new(()) })
    }

    async fn open(&self, member: &Member, connection: anyhow::Result<Connection>, clusters: usize) {
        match connection {
            Ok(connection) => {
                let session = Arc::new(Session::start(connection, member.id.clone(), clusters, &self.options));
                // While this is borrowed no new interest can be set, so the session cannot miss one.
                let interest = self.interest.borrow();
                session.look_at(interest.clone());
                member.set(ClusterLink::Open(session));
            }
            Err(error) => member.set(ClusterLink::Closed(format!("{error:#}"))),
        }
        self.relay_changes(member).await;
    }

    async fn relay_changes(&self, member: &Member) {
        let snapshots = member.session().map(|session| session.snapshots());
        self.changes.send_replace(());
        let Ok(mut snapshots) = snapshots else { return };
        while snapshots.changed().await.is_ok() {
            self.changes.send_replace(());
        }
    }
}

impl Workspace {
    /// One cluster, which is already connected.
    pub fn start(connection: Connection, options: Options) -> Self {
        let home = ClusterId::alone(&connection.context, connection.is_named);
        let session = Session::start(connection, home.clone(), 1, &options);
        let member = Arc::new(Member::new(home.clone(), ClusterLink::Open(Arc::new(session))));
        let shared = Shared::new(options, None);
        let mut tasks = JoinSet::new();
        let relay = shared.clone();
        let relayed = member.clone();
        tasks.spawn(async move { relay.relay_changes(&relayed).await });
        Self(Clusters { members: Arc::new([member]), home, shared, _tasks: Arc::new(tasks) })
    }

    /// Returns at once. Each cluster is read as soon as its own login is done.
    pub fn start_logging_in(logins: Vec<Connecting>, options: Options, patience: Duration) -> Self {
        let shared = Shared::new(options, Some(patience));
        let clusters = logins.len();
        let mut members = Vec::new();
        let mut tasks = JoinSet::new();
        for (id, login) in logins {
            let member = Arc::new(Member::new(id, ClusterLink::LoggingIn));
            members.push(member.clone());
            let shared = shared.clone();
            tasks.spawn(async move { shared.open(&member, login.await, clusters).await });
        }
        let home = members.first().map(|member| member.id.clone()).unwrap_or_default();
        Self(Clusters { members: members.into(), home, shared, _tasks: Arc::new(tasks) })
    }

    /// The same sessions, with only some of them in sight.
    pub fn only(&self, is_kept: impl Fn(&ClusterId) -> bool) -> Self {
        let members = self.members.iter().filter(|member| is_kept(&member.id)).cloned().collect();
        Self(Clusters { members, ..self.0.clone() })
    }

    pub fn snapshots(&self) -> Vec<ClusterState> {
        self.states().collect()
    }

    /// What cannot be read of the clusters as wholes. A cluster that cannot be read at all is one blind spot.
    pub fn blind_spots(&self) -> Vec<BlindSpot> {
        self.states().flat_map(|cluster| cluster.blind_spots()).collect()
    }

    /// The sessions that are open.
    pub fn sessions(&self) -> Vec<Arc<Session>> {
        self.open_sessions().collect()
    }

    pub fn session(&self, cluster: &ClusterId) -> anyhow::Result<Arc<Session>> {
        self.member(cluster)?.session()
    }
}

impl Deref for Workspace {
    type Target = Clusters;

    fn deref(&self) -> &Clusters {
        &self.0
    }
}

impl Clusters {
    fn member(&self, cluster: &ClusterId) -> anyhow::Result<&Arc<Member>> {
        let member = self.members.iter().find(|member| member.id == *cluster);
        member.with_context(|| format!("hrtop is not connected to {}", cluster.name()))
    }

    fn states(&self) -> impl Iterator<Item = ClusterState> {
        self.members.iter().map(|member| member.state())
    }

    fn open_sessions(&self) -> impl Iterator<Item = Arc<Session>> {
        self.members.iter().filter_map(|member| member.session().ok())
    }

    pub fn options(&self) -> &Options {
        &self.shared.options
    }

    /// The cluster that was named first. With only one, it is the cluster that is meant where no release names one.
    pub fn home(&self) -> &ClusterId {
        &self.home
    }

    /// In the order in which they were named.
    pub fn ids(&self) -> Vec<ClusterId> {
        self.members.iter().map(|member| member.id.clone()).collect()
    }

    /// The error says why the cluster cannot be read.
    pub fn ensure_open(&self, cluster: &ClusterId) -> anyhow::Result<()> {
        self.member(cluster)?.session()?;
        Ok(())
    }

    /// For a command that is about to make a plan, whose first reads can then share round trips with its own.
    pub async fn start_reading_for_plan(&self) {
        self.logged_in().await;
        for session in self.open_sessions() {
            session.actions.start_listing();
        }
    }

    /// Fires whenever any cluster has a new snapshot, or its login has ended.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.shared.changes.subscribe()
    }

    pub fn now(&self) -> Timestamp {
        self.options().frozen_at.unwrap_or_else(Timestamp::now)
    }

    /// Whether nothing can be written to any of its clusters.
    pub fn is_readonly(&self) -> bool {
        self.members.iter().all(|member| self.options().is_readonly(&member.id))
    }

    pub fn look_at(&self, interest: Interest) {
        self.shared.interest.send_replace(interest.clone());
        for session in self.open_sessions() {
            session.look_at(interest.clone());
        }
    }

    /// Reads a release's references and live objects again.
    pub fn refresh(&self, id: &ReleaseRef) {
        if let Ok(session) = self.member(&id.cluster).and_then(|member| member.session()) {
            session.refresh(id.release.clone());
        }
    }

    /// Waits until every login has ended, so that none can still be using the terminal.
    pub async fn logged_in(&self) {
        join_all(self.members.iter().map(|member| member.logged_in())).await;
    }

    /// Waits until the releases have been listed. It is an error only if no cluster can be read.
    pub async fn loaded(&self) -> anyhow::Result<()> {
        self.reach(Milestone::Loaded).await
    }

    /// Waits until all that the interest asks for has been read. It is an error only if no cluster can be read.
    /// `progress` is told how many releases have been examined, and how many there are.
    pub async fn settled(&self, progress: impl Fn(usize, usize)) -> anyhow::Result<()> {
        let mut changes = self.changes();
        let mut settled = pin!(self.reach(Milestone::Settled));
        loop {
            tokio::select! {
                outcome = &mut settled => return outcome,
                Ok(()) = changes.changed() => self.report(&progress),
            }
        }
    }

    /// Waits until some cluster has been read, and the only ones left have said nothing at all. Returns those.
    pub async fn delayed_by_silence(&self) -> Vec<ClusterId> {
        let mut changes = self.changes();
        loop {
            let (silent, others): (Vec<_>, Vec<_>) = self.states().partition(ClusterState::is_silent);
            let readable: Vec<_> = others.iter().filter(|cluster| cluster.failure().is_none()).collect();
            let is_read = !readable.is_empty() && readable.iter().all(|cluster| cluster.snapshot.is_settled);
            if is_read && !silent.is_empty() {
                return silent.into_iter().map(|cluster| cluster.id).collect();
            }
            // Waiting fails only without a sender, and `self` holds it.
            changes.changed().await.ok();
        }
    }

    async fn reach(&self, milestone: Milestone) -> anyhow::Result<()> {
        let waits = self.members.iter().map(|member| self.reach_in(member, milestone));
        let mut errors: Vec<anyhow::Error> = join_all(waits).await.into_iter().filter_map(Result::err).collect();
        if errors.len() < self.members.len() {
            return Ok(());
        }
        if errors.len() == 1 {
            return Err(errors.remove(0));
        }
        let reasons: Vec<String> = errors.iter().map(|error| format!("{error:#}")).collect();
        bail!("{}", reasons.join("; "))
    }

    async fn reach_in(&self, member: &Member, milestone: Milestone) -> anyhow::Result<()> {
        let session = match self.shared.patience {
            Some(patience) => member.answered(patience).await?,
            None => member.session()?,
        };
        let reached = match milestone {
            Milestone::Loaded => session.loaded().await,
            Milestone::Settled => session.settled().await,
        };
        match reached {
            Ok(_) => Ok(()),
            Err(error) if member.id.is_among_several() => Err(member.close(&error)),
            Err(error) => Err(error),
        }
    }

    fn report(&self, progress: &impl Fn(usize, usize)) {
        let mut total = 0;
        let mut unexamined = 0;
        for cluster in self.states().filter(|cluster| cluster.snapshot.is_loaded) {
            total += cluster.snapshot.total;
            unexamined += cluster.snapshot.unexamined;
        }
        if unexamined > 0 {
            progress(total - unexamined, total);
        }
    }
}
