//! The task that owns the fleet: it takes in updates, runs the scheduler's jobs and publishes snapshots.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::examine::{examine, needs_reading};
use super::examiner::Examined;
use super::feeds::needed_feeds;
use super::interest::{Interest, Purpose};
use super::reader::Reader;
use super::row::Row;
use super::rows::{Basis, Rows};
use super::scheduler::{Event, Freshness, Inputs, Job, Need, Priority, Scheduler};
use super::snapshot::Snapshot;
use super::watches::{Signal, Watchlist, watch_live, watch_references};
use crate::cluster::{Address, Resource, limits};
use crate::flux::{ApplierKind, Family, HelmRelease};
use crate::k8s::LiveWorkload;
use crate::store::{Feed, Fleet, Item, Release, ReleaseId, Update};

/// Findings that depend on the time are worked out again this often. Only a rollout costs a request then.
const TICK: Duration = Duration::from_secs(10);
/// The pods of a release that is already known to be in trouble are read less often than those of a rollout.
const TICKS_BETWEEN_LOOKS: u64 = 3;
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);

/// The ends of the channels between a session and its monitor.
pub struct Channels {
    pub interests: watch::Receiver<Interest>,
    pub publisher: watch::Sender<Arc<Snapshot>>,
    pub signals: mpsc::UnboundedSender<Signal>,
    pub inbox: mpsc::UnboundedReceiver<Signal>,
}

pub struct Monitor {
    reader: Arc<Reader>,
    purpose: Purpose,
    channels: Channels,
    update_sender: mpsc::UnboundedSender<(Feed, Update)>,
    updates: mpsc::UnboundedReceiver<(Feed, Update)>,
    fleet: Arc<Fleet>,
    started_feeds: Vec<Feed>,
    is_watching_references: bool,
    focus_watch: Option<(Watchlist, AbortHandle)>,
    watches: JoinSet<()>,
    scheduler: Scheduler,
    /// The releases as they were when the scheduler was last told what they need.
    needy: HashMap<ReleaseId, Release>,
    examinations: JoinSet<(ReleaseId, Examined)>,
    rows: Rows,
    ticks: u64,
}

impl Monitor {
    pub fn new(reader: Arc<Reader>, purpose: Purpose, clusters: usize, channels: Channels) -> Self {
        let (update_sender, updates) = mpsc::unbounded_channel();
        let concurrency = if purpose == Purpose::Dashboard { limits::EXAMINATIONS / 2 } else { limits::EXAMINATIONS };
        Self {
            fleet: Arc::new(Fleet::of(reader.client())),
            reader,
            purpose,
            channels,
            update_sender,
            updates,
            started_feeds: Vec::new(),
            is_watching_references: false,
            focus_watch: None,
            watches: JoinSet::new(),
            scheduler: Scheduler::new((2 * concurrency).div_ceil(clusters.max(2))),
            needy: HashMap::new(),
            examinations: JoinSet::new(),
            rows: Rows::default(),
            ticks: 0,
        }
    }

    pub async fn run(mut self) {
        self.start_watches();
        let mut ticks = tokio::time::interval_at(Instant::now() + TICK, TICK);
        let mut has_news = false;
        let mut not_before = Instant::now();
        loop {
            tokio::select! {
                Some((feed, update)) = self.updates.recv() => {
                    // The first rows should not wait out a pause.
                    let has_rows = matches!(&update, Update::Preview(items) | Update::Listed(items, _) if !items.is_empty());
                    if has_rows || self.purpose != Purpose::Dashboard {
                        not_before = Instant::now();
                    }
                    self.apply(feed, update);
                }
                Some(signal) = self.channels.inbox.recv() => self.take_signal(signal),
                Some(Ok((id, examined))) = self.examinations.join_next() => {
                    self.finish(id, examined);
                    // Nor should the last, which a command is waiting for.
                    if self.purpose != Purpose::Dashboard && self.scheduler.is_idle() {
                        not_before = Instant::now();
                    }
                }
                Ok(()) = self.channels.interests.changed() => {}
                _ = ticks.tick() => self.tick(),
                () = tokio::time::sleep_until(not_before), if has_news => {
                    let started = Instant::now();
                    self.start_watches();
                    self.publish();
                    has_news = false;
                    // However large the fleet, publishing takes no more than a tenth of a core.
                    not_before = Instant::now() + (started.elapsed() * 9).max(SHORTEST_PAUSE);
                    continue;
                }
            }
            has_news = true;
        }
    }

    fn start_feeds(&mut self, feeds: impl IntoIterator<Item = Feed>) {
        for feed in feeds {
            if self.started_feeds.contains(&feed) {
                continue;
            }
            self.started_feeds.push(feed);
            let access = self.reader.access.clone();
            if self.purpose == Purpose::Dashboard {
                self.watches.spawn(access.follow(feed, self.update_sender.clone()));
            } else {
                self.watches.spawn(access.list_once(feed, self.update_sender.clone()));
            }
        }
    }

    fn start_watches(&mut self) {
        self.start_feeds(needed_feeds(&self.fleet, self.purpose));
        let uses_references = self.fleet.helm_releases.values().any(|hr| !hr.values_from.is_empty());
        if self.purpose == Purpose::Dashboard && !self.is_watching_references && uses_references {
            self.is_watching_references = true;
            for resource in [Resource::CONFIG_MAP, Resource::SECRET] {
                self.watches.spawn(watch_references(self.reader.clone(), resource, self.channels.signals.clone()));
            }
        }
    }

    fn apply(&mut self, feed: Feed, update: Update) {
        match &update {
            Update::Applied(item) | Update::Deleted(item) => self.invalidate_for(item),
            Update::Preview(_) | Update::Listed(..) | Update::Failed(_) => self.rows.invalidate(|_| true),
        }
        Arc::make_mut(&mut self.fleet).apply(feed, update);
    }

    /// A row notices a change to its own HelmRelease and records by their versions. This is for the other rows.
    fn invalidate_for(&mut self, changed: &Item) {
        let is_new_spec =
            |hr: &HelmRelease| self.fleet.helm_releases.get(&hr.key).is_none_or(|it| it.generation != hr.generation);
        if matches!(changed, Item::Record(_) | Item::Applier(_))
            || matches!(changed, Item::HelmRelease(hr) if is_new_spec(hr))
        {
            self.reader.caches.forget_references();
        }
        match changed {
            Item::Record(_) => {}
            Item::HelmRelease(_) => {
                let is_about_others = |hr: &Arc<HelmRelease>| {
                    let has_umbrella = hr.applier.key.as_ref().is_some_and(|key| key.kind == ApplierKind::HelmRelease);
                    has_umbrella || !hr.depends_on.is_empty()
                };
                self.rows.invalidate(|release| release.hr.found().is_none_or(is_about_others));
            }
            Item::Applier(_) => {
                self.rows.invalidate(|release| release.hr.found().is_some_and(|hr| hr.applier.key.is_some()))
            }
            Item::Workload(workload) => {
                let earlier = self.fleet.workloads.get(&workload.key);
                let owners: Vec<_> = earlier.into_iter().chain([workload]).map(|it| it.release.as_ref()).collect();
                self.rows.invalidate(|release| {
                    owners.iter().any(|owner| match owner {
                        Some((_, name)) => name == release.helm_name(),
                        None => workload.key.namespace == release.target_namespace(),
                    })
                });
            }
            Item::DriftCorrection(event) => self.rows.invalidate(|release| release.id.name() == event.object.name),
            Item::Controller(_) | Item::Source(_) => self.rows.invalidate(|_| true),
        }
    }

    fn take_signal(&mut self, signal: Signal) {
        let touched = match signal {
            Signal::Refresh(id) => vec![id],
            Signal::Reference(changed) => {
                let users = self.fleet.helm_releases.values().filter(|hr| refers_to(hr, changed.as_ref()));
                users.map(|hr| ReleaseId::Managed(hr.key.clone())).collect()
            }
        };
        for id in touched {
            self.schedule(Event::Invalidated(id));
        }
    }

    fn tick(&mut self) {
        self.rows.invalidate(|_| true);
        self.schedule(Event::RetryDue);
        self.ticks += 1;
        // Pods are not watched, and one can begin to fail without any change to its workload.
        let is_due = |row: &Row| !row.state.needs_attention() || self.ticks.is_multiple_of(TICKS_BETWEEN_LOOKS);
        for id in self.rows.ids_where(|row| row.internals.has_pods_in_motion && is_due(row)) {
            self.schedule(Event::Invalidated(id));
        }
        let records = self.fleet.records.values().flat_map(|records| records.iter());
        let existing: HashSet<&str> = records.map(|record| record.uid.as_str()).collect();
        self.reader.caches.records.forget_all_but(|uid| existing.contains(uid));
        self.reader.caches.forget_all_but(|key| self.fleet.helm_releases.contains_key(key));
        while self.watches.try_join_next().is_some() {}
    }

    fn finish(&mut self, id: ReleaseId, examined: Examined) {
        let event = Event::Finished { id: id.clone(), depth: examined.depth, should_retry: examined.should_retry };
        self.rows.add_examination(id, examined);
        self.schedule(event);
    }

    fn schedule(&mut self, event: Event) {
        for Job { id, depth, is_focus } in self.scheduler.step(event) {
            let Some(release) = self.needy.get(&id).cloned() else { continue };
            let reader = self.reader.clone();
            let fleet = self.fleet.clone();
            self.examinations.spawn(async move {
                let examination = AssertUnwindSafe(examine(&reader, &fleet, &release, depth, is_focus));
                let examined = examination.catch_unwind().await.unwrap_or_else(|_| Examined::failed(&release, depth));
                (id, examined)
            });
        }
    }

    fn publish(&mut self) {
        let interest = self.channels.interests.borrow_and_update().clone();
        let is_loaded = self.fleet.has_loaded(Feed::RELEASES);
        // An examination rests on the other feeds too, so a command that began sooner would have to begin again.
        let is_all_loaded = self.fleet.has_loaded(self.started_feeds.iter().copied());
        let may_examine = if self.purpose == Purpose::Dashboard { is_loaded } else { is_all_loaded };
        // A command shows nothing before then, so rows that were made sooner would only be made again.
        let releases = if self.purpose == Purpose::Dashboard || is_all_loaded { self.releases() } else { Vec::new() };
        let existing: HashSet<ReleaseId> = releases.iter().map(|release| release.id.clone()).collect();
        self.rows.forget_all_but(&existing);
        self.reader.sightings.forget_all_but(&existing);
        self.schedule(Event::Existing(existing));
        self.watch_focus(&interest, &releases);
        let sharing = self.rows.update_sharing();

        let mut snapshot = Snapshot { fleet: self.fleet.clone(), is_loaded, ..Snapshot::default() };
        let mut needs = Vec::new();
        self.needy.clear();
        for release in releases {
            let depth = interest.depth_for(&self.reader.cluster, &release);
            let inputs = self.inputs(&release, &interest);
            let is_needy = needs_reading(&release, &self.fleet, depth);
            let basis = match self.scheduler.freshness(&release.id, &inputs) {
                Freshness::Current => Basis::Current,
                Freshness::Outdated if is_needy => Basis::Earlier,
                Freshness::Outdated | Freshness::NeverExamined => Basis::Nothing,
            };
            let diagnosed = self.rows.diagnose(&self.reader, &self.fleet, &sharing, &release, basis);
            let has_reached_depth = self.scheduler.has_reached(&release.id, depth);
            if is_needy && !has_reached_depth {
                snapshot.unexamined += 1;
            }
            if is_needy && may_examine && !(has_reached_depth && basis == Basis::Current) {
                let row = &diagnosed.row;
                // Finding out who made a release takes several round trips, which a command should not begin last.
                let is_slow = self.purpose != Purpose::Dashboard && release.claimants.is_empty();
                let is_urgent =
                    has_reached_depth || row.state.needs_attention() || interest.on_screen.contains(&row.id);
                let priority = if inputs.is_focus {
                    Priority::Focus
                } else if is_urgent || is_slow {
                    Priority::Soon
                } else {
                    Priority::Background
                };
                needs.push(Need { id: release.id.clone(), depth, inputs, priority });
                self.needy.insert(release.id.clone(), release);
            }
            snapshot.releases.push(diagnosed);
        }
        self.schedule(Event::Needed(needs));

        snapshot.releases.sort_by(|a, b| a.row.rank().cmp(&b.row.rank()));
        snapshot.is_settled = is_all_loaded && self.scheduler.is_idle();
        snapshot.interest = interest;
        self.channels.publisher.send_replace(Arc::new(snapshot));
    }

    fn releases(&self) -> Vec<Release> {
        let mut releases = self.fleet.releases();
        // Until the HelmReleases are in, every record would look as if nothing claimed it.
        if !self.fleet.has_loaded([Family::Flux, Family::Legacy].map(Feed::HelmReleases)) {
            releases.retain(|release| release.hr.found().is_some());
        }
        releases
    }

    fn inputs(&self, release: &Release, interest: &Interest) -> Inputs {
        let hr = release.hr.found().map(Arc::as_ref);
        let errors = hr.into_iter().flat_map(|hr| self.fleet.errors_of_others(hr));
        let corrections = hr.into_iter().flat_map(|hr| self.fleet.drift_corrections(&hr.key));
        let workloads = self.fleet.workloads.annotated_for(release.target_namespace(), release.helm_name());
        let progress = |workload: &LiveWorkload| workload.is_unsettled().then_some((workload.ready, workload.updated));
        Inputs {
            release: release.version(),
            is_focus: interest.is_focus(&self.reader.cluster, &release.id),
            errors_of_others: errors.map(|condition| condition.message.clone()).collect(),
            workloads: workloads.map(|workload| (workload.key.clone(), progress(workload))).collect(),
            drift_corrections: corrections.map(|event| event.count).sum(),
        }
    }

    fn watch_focus(&mut self, interest: &Interest, releases: &[Release]) {
        let wanted = self.focus_watchlist(interest, releases);
        if wanted.as_ref() == self.focus_watch.as_ref().map(|(list, _)| list) {
            return;
        }
        if let Some((_, task)) = self.focus_watch.take() {
            task.abort();
        }
        self.reader.caches.live.forget_all();
        if let Some(list) = wanted {
            let task = self.watches.spawn(watch_live(self.reader.clone(), list.clone(), self.channels.signals.clone()));
            self.focus_watch = Some((list, task));
        }
    }

    fn focus_watchlist(&self, interest: &Interest, releases: &[Release]) -> Option<Watchlist> {
        if self.purpose != Purpose::Dashboard {
            return None;
        }
        let focus = releases.iter().find(|release| interest.is_focus(&self.reader.cluster, &release.id))?;
        let seen = self.rows.examination(&focus.id)?;
        Some(Watchlist::of(focus, seen.revisions.first().map(Arc::as_ref)))
    }
}

/// Without an address, asks whether the HelmRelease refers to any object.
fn refers_to(hr: &HelmRelease, address: Option<&Address>) -> bool {
    hr.values_from.iter().any(|reference| address.is_none() || reference.address() == address)
}
