//! The task that owns the fleet: it takes in updates, schedules examinations and publishes snapshots.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::examine::{Examined, examine, needs_reading};
use super::live::Watchlist;
use super::session::Reader;
use super::{Depth, Interest, Purpose, Row, Snapshot};
use crate::cluster::{Address, Resource};
use crate::diagnose::{Examination, Facts, Sharing};
use crate::fleet::{Feed, Fleet, Item, Release, ReleaseId, Update};
use crate::flux::Family;
use crate::json::{Json, hash_of};

/// How many releases are being read at once.
const CONCURRENCY: usize = 8;
/// Findings that depend on the time are worked out again this often. It sends no request.
const TICK: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// A rollout changes its pods many times a second.
const LIVE_PAUSE: Duration = Duration::from_millis(200);

pub enum Signal {
    Refresh(ReleaseId),
    /// A ConfigMap or Secret changed, or with `None` any may have.
    Reference(Option<Address>),
}

struct Known {
    seen: Arc<Examination>,
    depth: Depth,
    /// The stamp of the release when the examination began.
    stamp: u64,
    should_retry: bool,
}

pub(super) struct Monitor {
    reader: Arc<Reader>,
    purpose: Purpose,
    interests: watch::Receiver<Interest>,
    signals: mpsc::UnboundedSender<Signal>,
    publisher: watch::Sender<Arc<Snapshot>>,
    fleet: Arc<Fleet>,
    feeds: Vec<Feed>,
    watches_references: bool,
    watchlist: Option<(ReleaseId, Watchlist, AbortHandle)>,
    tasks: JoinSet<()>,
    known: HashMap<ReleaseId, Known>,
    /// Counts the changes to things that a release refers to.
    epochs: HashMap<ReleaseId, u64>,
    queue: VecDeque<(Release, Depth, u64)>,
    running: HashSet<ReleaseId>,
    examinations: JoinSet<(ReleaseId, u64, Examined)>,
    rows: HashMap<ReleaseId, (u64, Arc<Row>)>,
    sharing: Option<Arc<Sharing>>,
    /// Count the changes that can alter any row's findings, and those of rows that depend on other HelmReleases.
    world_epoch: u64,
    helm_release_epoch: u64,
}

impl Monitor {
    pub fn new(
        reader: Arc<Reader>,
        purpose: Purpose,
        interests: watch::Receiver<Interest>,
        signals: mpsc::UnboundedSender<Signal>,
        publisher: watch::Sender<Arc<Snapshot>>,
    ) -> Self {
        Self {
            fleet: Arc::new(Fleet::of(reader.client())),
            reader,
            purpose,
            interests,
            signals,
            publisher,
            feeds: Vec::new(),
            watches_references: false,
            watchlist: None,
            tasks: JoinSet::new(),
            known: HashMap::new(),
            epochs: HashMap::new(),
            queue: VecDeque::new(),
            running: HashSet::new(),
            examinations: JoinSet::new(),
            rows: HashMap::new(),
            sharing: None,
            world_epoch: 0,
            helm_release_epoch: 0,
        }
    }

    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Signal>) {
        let (sender, mut updates) = mpsc::unbounded_channel();
        self.start_feeds(Feed::RELEASES, &sender);
        let mut ticks = tokio::time::interval_at(Instant::now() + TICK, TICK);
        let (mut is_dirty, mut not_before) = (false, Instant::now());
        loop {
            tokio::select! {
                Some((feed, update)) = updates.recv() => {
                    // The first rows should not wait out a pause.
                    if matches!(&update, Update::Preview(items) | Update::Listed(items, _) if !items.is_empty()) {
                        not_before = Instant::now();
                    }
                    self.apply(feed, update);
                }
                Some(signal) = inbox.recv() => self.signal(signal),
                Some(Ok(finished)) = self.examinations.join_next() => self.finish(finished),
                Ok(()) = self.interests.changed() => {}
                _ = ticks.tick() => self.tick(),
                () = tokio::time::sleep_until(not_before), if is_dirty => {
                    let started = Instant::now();
                    self.start_later_feeds(&sender);
                    self.publish();
                    // However large the fleet, publishing takes no more than a tenth of a core.
                    (is_dirty, not_before) = (false, Instant::now() + (started.elapsed() * 9).max(SHORTEST_PAUSE));
                    continue;
                }
            }
            is_dirty = true;
        }
    }

    fn start_feeds(&mut self, feeds: impl IntoIterator<Item = Feed>, sender: &mpsc::UnboundedSender<(Feed, Update)>) {
        for feed in feeds {
            if self.feeds.contains(&feed) {
                continue;
            }
            self.feeds.push(feed);
            let (access, sender) = (self.reader.access.clone(), sender.clone());
            if self.purpose == Purpose::Dashboard {
                self.tasks.spawn(access.follow(feed, sender));
            } else {
                self.tasks.spawn(async move { drop(sender.send((feed, access.list(feed, true).await.0))) });
            }
        }
    }

    /// What only Flux has is not asked for until Flux is known to be there.
    fn start_later_feeds(&mut self, sender: &mpsc::UnboundedSender<(Feed, Update)>) {
        if self.purpose >= Purpose::List
            && self.fleet.has_loaded([Feed::HelmReleases(Family::Flux)])
            && self.fleet.has_flux()
        {
            self.start_feeds(Feed::CONTROLLERS, sender);
        }
        if self.purpose >= Purpose::Diagnose
            && self.fleet.has_loaded(Feed::RELEASES)
            && self.fleet.helm_releases.values().any(|hr| !hr.sources.is_empty())
        {
            self.start_feeds(Feed::sources(), sender);
        }
        if self.purpose == Purpose::Dashboard
            && !self.watches_references
            && self.fleet.helm_releases.values().any(|hr| !hr.values_from.is_empty())
        {
            self.watches_references = true;
            for resource in [Resource::CONFIG_MAP, Resource::SECRET] {
                self.tasks.spawn(watch_references(self.reader.clone(), resource, self.signals.clone()));
            }
        }
    }

    fn apply(&mut self, feed: Feed, update: Update) {
        match &update {
            Update::Applied(Item::Record(_)) | Update::Deleted(Item::Record(_)) => {}
            Update::Applied(Item::HelmRelease(_)) | Update::Deleted(Item::HelmRelease(_)) => {
                self.helm_release_epoch += 1
            }
            _ => self.world_epoch += 1,
        }
        Arc::make_mut(&mut self.fleet).apply(feed, update);
    }

    fn signal(&mut self, signal: Signal) {
        let touched: Vec<ReleaseId> = match signal {
            Signal::Refresh(id) => vec![id],
            Signal::Reference(changed) => {
                let uses = |hr: &&Arc<crate::flux::HelmRelease>| {
                    hr.values_from.iter().any(|reference| changed.is_none() || reference.address() == changed.as_ref())
                };
                self.fleet.helm_releases.values().filter(uses).map(|hr| ReleaseId::Managed(hr.key.clone())).collect()
            }
        };
        touched.into_iter().for_each(|id| *self.epochs.entry(id).or_default() += 1);
    }

    fn tick(&mut self) {
        self.world_epoch += 1;
        let failed: Vec<_> =
            self.known.iter().filter(|(_, known)| known.should_retry).map(|(id, _)| id.clone()).collect();
        failed.into_iter().for_each(|id| self.signal(Signal::Refresh(id)));
        let existing: HashSet<&str> =
            self.fleet.records.values().flat_map(|records| records.iter()).map(|record| record.uid.as_str()).collect();
        self.reader.records.forget_all_but(|uid| existing.contains(uid));
        while self.tasks.try_join_next().is_some() {}
    }

    fn finish(&mut self, (id, stamp, Examined { seen, depth, should_retry }): (ReleaseId, u64, Examined)) {
        self.running.remove(&id);
        let newest = |seen: &Examination| seen.revisions.first().map(|summary| (summary.manifest_hash, summary.status));
        if self.known.get(&id).is_none_or(|known| newest(&known.seen) != newest(&seen)) {
            self.sharing = None;
        }
        self.known.insert(id, Known { seen: Arc::new(seen), depth, stamp, should_retry });
        self.start_examinations();
    }

    fn start_examinations(&mut self) {
        while self.running.len() < CONCURRENCY
            && let Some((release, depth, stamp)) = self.queue.pop_front()
        {
            let is_focus = self.interests.borrow().focus.as_ref() == Some(&release.id);
            let (reader, fleet) = (self.reader.clone(), self.fleet.clone());
            self.running.insert(release.id.clone());
            self.examinations.spawn(async move {
                let examined = examine(&reader, &fleet, &release, depth, is_focus).await;
                (release.id, stamp, examined)
            });
        }
    }

    fn publish(&mut self) {
        let interest = self.interests.borrow_and_update().clone();
        let is_loaded = self.fleet.has_loaded(Feed::RELEASES);
        // Until the HelmReleases are in, every record would look as if nothing claimed it.
        let has_claims = self.fleet.has_loaded([Family::Flux, Family::Legacy].map(Feed::HelmReleases));
        let releases: Vec<Release> =
            self.fleet.releases().into_iter().filter(|release| has_claims || release.hr.is_some()).collect();
        self.forget_all_but(&releases);
        self.watch_focus(&interest, &releases);
        let newest = self.known.values().filter_map(|known| known.seen.revisions.first().map(Arc::as_ref));
        let sharing = self.sharing.get_or_insert_with(|| Arc::new(Sharing::among(newest))).clone();

        let (mut rows, mut queue, mut unexamined) = (Vec::with_capacity(releases.len()), Vec::new(), 0);
        for release in releases {
            let is_focus = interest.focus.as_ref() == Some(&release.id);
            let (depth, stamp) =
                (interest.depth_for(&release), hash_of(&(release.stamp(), self.epochs.get(&release.id), is_focus)));
            let known = self.known.get(&release.id);
            let is_shallow = known.is_none_or(|known| known.depth < depth);
            let is_due =
                needs_reading(&release, depth) && (is_shallow || known.is_some_and(|known| known.stamp != stamp));
            unexamined += usize::from(is_due && is_shallow);
            let row = self.row(&release, stamp, is_due, &sharing);
            if is_due && is_loaded && !self.running.contains(&release.id) {
                let urgency = (
                    !is_focus,
                    is_shallow && !row.state.needs_attention() && !interest.on_screen.contains(&release.id),
                    std::cmp::Reverse(depth),
                );
                queue.push((urgency, release, depth, stamp));
            }
            rows.push(row);
        }
        rows.sort_by(|a, b| a.rank().cmp(&b.rank()));
        queue.sort_by_key(|(urgency, ..)| *urgency);
        self.queue = queue.into_iter().map(|(_, release, depth, stamp)| (release, depth, stamp)).collect();
        self.start_examinations();
        let is_settled = self.fleet.has_loaded(self.feeds.iter().copied()) && self.running.is_empty();
        self.publisher.send_replace(Arc::new(Snapshot {
            rows,
            fleet: self.fleet.clone(),
            is_loaded,
            unexamined,
            is_settled,
            interest,
        }));
    }

    fn forget_all_but(&mut self, releases: &[Release]) {
        let existing: HashSet<&ReleaseId> = releases.iter().map(|release| &release.id).collect();
        let before = self.known.len();
        self.known.retain(|id, _| existing.contains(id));
        self.rows.retain(|id, _| existing.contains(id));
        self.epochs.retain(|id, _| existing.contains(id));
        self.sharing = self.sharing.take().filter(|_| self.known.len() == before);
    }

    /// The release's row, made again only if something that it rests on has changed.
    fn row(&mut self, release: &Release, stamp: u64, is_due: bool, sharing: &Sharing) -> Arc<Row> {
        let known = self.known.get(&release.id).filter(|known| is_due || known.stamp == stamp);
        let (seen, depth) =
            known.map_or_else(|| (Arc::default(), Depth::Nothing), |known| (known.seen.clone(), known.depth));
        let facts = Facts { now: self.reader.now(), release, seen: &seen, fleet: &self.fleet, sharing };
        let rests_on_others = release.hr.as_ref().is_none_or(|hr| !hr.depends_on.is_empty());
        let stamp = hash_of(&(stamp, known.map(|known| (known.stamp, known.depth))));
        let inputs =
            hash_of(&(stamp, self.world_epoch, rests_on_others.then_some(self.helm_release_epoch), facts.shared()));
        let earlier = self.rows.get(&release.id);
        if let Some((_, row)) = earlier.filter(|(earlier, _)| *earlier == inputs) {
            return row.clone();
        }
        let standing = earlier.map(|(_, row)| row.as_ref()).filter(|_| is_due && known.is_some());
        let row = Arc::new(Row::new(&facts, seen.clone(), depth, stamp, standing));
        self.rows.insert(release.id.clone(), (inputs, row.clone()));
        row
    }

    fn watch_focus(&mut self, interest: &Interest, releases: &[Release]) {
        let focus = releases
            .iter()
            .find(|release| self.purpose == Purpose::Dashboard && interest.focus.as_ref() == Some(&release.id));
        let wanted = focus.and_then(|release| {
            let newest = self.known.get(&release.id)?.seen.revisions.first();
            Some((release.id.clone(), Watchlist::of(release, newest.map(Arc::as_ref))))
        });
        if wanted.as_ref().map(|(id, list)| (id, list)) == self.watchlist.as_ref().map(|(id, list, _)| (id, list)) {
            return;
        }
        self.watchlist.take().inspect(|(.., task)| task.abort());
        self.reader.live.stop_watching();
        self.watchlist = wanted.map(|(id, list)| {
            let task =
                self.tasks.spawn(watch_live(self.reader.clone(), id.clone(), list.clone(), self.signals.clone()));
            (id, list, task)
        });
    }
}

async fn watch_live(reader: Arc<Reader>, id: ReleaseId, list: Watchlist, signals: mpsc::UnboundedSender<Signal>) {
    let touched = tokio::sync::Notify::new();
    let pass_on = async {
        loop {
            touched.notified().await;
            tokio::time::sleep(LIVE_PAUSE).await;
            signals.send(Signal::Refresh(id.clone())).ok();
        }
    };
    tokio::join!(reader.watch_live(&list, || touched.notify_one()), pass_on);
}

/// Hears of changes to ConfigMaps or Secrets that are not Helm's own, without listing them.
async fn watch_references(reader: Arc<Reader>, resource: Resource, signals: mpsc::UnboundedSender<Signal>) {
    let follow = async |namespace: &str| {
        let changed = |object: Option<bytes::Bytes>| {
            let object = object.and_then(|text| serde_json::from_slice::<Value>(&text).ok());
            signals.send(Signal::Reference(object.map(|object| resource.at(object.namespace(), object.name())))).ok();
        };
        reader.client().follow_changes(resource.all().within(namespace).labelled("owner!=helm"), changed).await;
    };
    // That one returns only if the whole cluster is forbidden.
    follow("").await;
    futures::future::join_all(
        reader.access.fallback_namespaces.iter().map(|namespace| follow(namespace)).collect::<Vec<_>>(),
    )
    .await;
}
