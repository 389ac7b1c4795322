//! The event loop of a session: it applies updates to the store, runs examinations, and sends out snapshots.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};

use super::examine::{JobResult, examine};
use super::interest::{Interest, Options};
use super::publisher::Publisher;
use super::revisits;
use super::scheduler::Job;
use super::shared::Shared;
use super::snapshot::Snapshot;
use super::stopped::StoppedAppliers;
use super::watches::{Signal, Watches, Watchlist};
use crate::cluster::metered;
use crate::store::{Feed, Item, ReleaseId, Store, Update};

/// Findings that depend on the time are worked out again this often.
const TICK: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);

/// The ends of the channels between a session and its monitor.
pub struct Channels {
    pub interests: watch::Receiver<Interest>,
    pub snapshots: watch::Sender<Arc<Snapshot>>,
    pub signals: mpsc::UnboundedSender<Signal>,
    pub inbox: mpsc::UnboundedReceiver<Signal>,
}

pub struct Monitor {
    shared: Arc<Shared>,
    options: Options,
    channels: Channels,
    store: Arc<Store>,
    watches: Watches,
    publisher: Publisher,
    examinations: JoinSet<JobResult>,
    stopped: StoppedAppliers,
}

impl Monitor {
    pub fn new(shared: Arc<Shared>, options: Options, clusters: usize, channels: Channels) -> Self {
        Self {
            store: Arc::new(Store::of(shared.client())),
            watches: Watches::new(shared.clone(), channels.signals.clone()),
            publisher: Publisher::new(shared.clone(), &options, clusters),
            examinations: JoinSet::new(),
            stopped: StoppedAppliers::default(),
            shared,
            options,
            channels,
        }
    }

    pub async fn run(mut self) {
        self.watches.start_needed(&self.store, &self.options);
        let mut ticks = tokio::time::interval_at(Instant::now() + TICK, TICK);
        let mut turns = tokio::time::interval(revisits::TURN);
        turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut has_news = false;
        let mut not_before = Instant::now();
        loop {
            self.start_examinations();
            tokio::select! {
                Some(signal) = self.channels.inbox.recv() => {
                    if self.is_awaited(&signal) {
                        not_before = Instant::now();
                    }
                    self.take_signal(signal);
                }
                Some(Ok(examined)) = self.examinations.join_next() => {
                    self.publisher.add_examination(examined);
                    self.watches.start_kinds(&self.publisher.kinds, &self.options);
                    // The last rows should not wait out a pause, for a caller who waits for them all.
                    if !self.options.publishes_early && self.publisher.is_idle() {
                        not_before = Instant::now();
                    }
                }
                () = self.stopped.read_one(), if !self.stopped.is_idle() => {}
                Ok(()) = self.channels.interests.changed() => {}
                _ = ticks.tick() => self.tick(),
                _ = turns.tick(), if self.options.watches => {
                    has_news |= self.publisher.revisit();
                    continue;
                }
                () = tokio::time::sleep_until(not_before), if has_news => {
                    let started = Instant::now();
                    self.publish();
                    has_news = false;
                    // However many releases there are, publishing takes no more than a tenth of a core.
                    not_before = Instant::now() + (started.elapsed() * 9).max(SHORTEST_PAUSE);
                    continue;
                }
            }
            has_news = true;
        }
    }

    /// Whether it should not wait out a pause, because the first rows, the next reads or the last rows wait for it.
    fn is_awaited(&self, signal: &Signal) -> bool {
        let Signal::Update(feed, Update::Preview(items) | Update::Listed(items, _)) = signal else { return false };
        let is_early = self.options.publishes_early;
        let is_one_of_many = matches!(feed, Feed::Objects(_)) && !self.publisher.is_idle();
        !is_one_of_many && (!items.is_empty() || !is_early)
    }

    fn take_signal(&mut self, signal: Signal) {
        match signal {
            Signal::Update(feed, update) => {
                self.forget_outdated_references(feed, &update);
                self.note_change_of_values(feed, &update);
                Arc::make_mut(&mut self.store).apply(feed, update);
            }
            Signal::Refresh(id) => self.publisher.invalidate(id),
        }
    }

    /// A release's values are read again when an object in its `valuesFrom` may have changed.
    fn note_change_of_values(&mut self, feed: Feed, update: &Update) {
        let Feed::Objects(kind) = feed else { return };
        let changed = match update {
            _ if !kind.is("ConfigMap") && !kind.is("Secret") => return,
            Update::Applied(Item::Object(object)) | Update::Deleted(Item::Object(object)) => Some(object.id()),
            Update::Listed(..) if self.options.watches => None,
            _ => return,
        };
        for hr in self.store.helm_releases.values() {
            let mut references = hr.values_from.iter().filter_map(|reference| reference.address());
            if references.any(|address| {
                address.resource.kind == kind.name() && changed.as_ref().is_none_or(|id| id.is_at(address))
            }) {
                self.publisher.invalidate(ReleaseId::Managed(hr.key.clone()));
            }
        }
    }

    /// Whatever has been applied or deployed may have read a Secret that is newer than the one that hrtop has.
    fn forget_outdated_references(&self, feed: Feed, update: &Update) {
        let caches = &self.shared.caches;
        let changed = match update {
            Update::Applied(item) | Update::Deleted(item) => item,
            Update::Listed(..) if matches!(feed, Feed::HelmReleases(_) | Feed::Records(_) | Feed::Appliers(_)) => {
                return caches.forget_all_secrets();
            }
            Update::Listed(..) | Update::Preview(_) | Update::Failed(_) | Update::Resumed => return,
        };
        match changed {
            Item::Record(_) => {
                caches.forget_references();
                caches.forget_all_secrets();
            }
            Item::Applier(applier) => {
                caches.forget_references();
                caches.forget_secrets(applier.variable_sources.iter().map(|source| &source.address));
            }
            Item::HelmRelease(hr) => {
                if self.store.helm_releases.get(&hr.key).is_none_or(|it| it.generation != hr.generation) {
                    caches.forget_references();
                }
                caches.forget_secrets(hr.values_from.iter().filter_map(|reference| reference.address()));
            }
            Item::Object(_)
            | Item::DriftCorrection(_)
            | Item::GitEvent(_)
            | Item::Placement(_)
            | Item::Controller(_)
            | Item::Source(_) => {}
        }
    }

    fn tick(&mut self) {
        self.publisher.tick();
        let records = self.store.records.values().flat_map(|records| records.iter());
        let existing: HashSet<&str> = records.map(|record| record.uid.as_str()).collect();
        self.shared.caches.records.forget_all_but(|uid| existing.contains(uid));
        self.shared.caches.forget_all_but(|key| self.store.helm_releases.contains_key(key));
    }

    fn start_examinations(&mut self) {
        for (Job { depth, is_focus, .. }, release) in self.publisher.jobs.drain(..) {
            let shared = self.shared.clone();
            let store = self.store.clone();
            self.examinations.spawn(async move {
                let examination = AssertUnwindSafe(examine(&shared, &store, &release, depth, is_focus));
                let (examined, cost) = metered(examination.catch_unwind()).await;
                let mut examined = examined.unwrap_or_else(|_| JobResult::failed(&release, depth));
                examined.follow_up.cost = cost;
                examined
            });
        }
    }

    fn publish(&mut self) {
        self.watches.start_needed(&self.store, &self.options);
        let interest = self.channels.interests.borrow_and_update().clone();
        self.watches.follow_placements(interest.wants_nodes, &self.options);
        if !interest.wants_nodes && self.store.has_loaded([Feed::Placements]) {
            Arc::make_mut(&mut self.store).forget(Feed::Placements);
        }
        let is_all_loaded = self.watches.are_loaded(&self.store);
        let mut snapshot = self.publisher.snapshot(&self.store, interest, is_all_loaded);
        if snapshot.is_loaded {
            snapshot.stopped_appliers = self.stopped.update(&self.shared, &self.store);
            snapshot.is_settled &= self.stopped.is_idle();
        }
        self.watches.start_kinds(&self.publisher.kinds, &self.options);
        if self.options.watches {
            let focus = snapshot.releases.iter().find(|it| snapshot.interest.focus.as_ref() == Some(&it.row.id));
            self.watches.focus_on(focus.and_then(|focus| Some(Watchlist::of(&focus.release, focus.seen()?))));
        }
        self.channels.snapshots.send_replace(Arc::new(snapshot));
    }
}
