//! The lists and watches of a session: its feeds, and the open release's objects.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use tokio::sync::{Notify, mpsc};
use tokio::task::{AbortHandle, JoinSet};

use super::interest::{Options, Scope};
use super::shared::Shared;
use crate::diagnose::Examination;
use crate::flux::{ApplierKey, ApplierKind, Family, SourceKey, SourceKind};
use crate::json::Json;
use crate::k8s::{Kind, WorkloadKind, is_named_after};
use crate::store::{Access, Feed, Freshness, Release, ReleaseId, Store, Update};

/// A chart of very many kinds gets its rarest ones read but not watched.
const MOST_WATCHES: usize = 24;
/// A rollout changes its pods many times a second.
const LIVE_PAUSE: Duration = Duration::from_millis(200);

pub enum Signal {
    Update(Feed, Update),
    /// A release's references or live objects should be read again.
    Refresh(ReleaseId),
}

/// Dropping it ends them all.
pub struct Watches {
    shared: Arc<Shared>,
    signals: mpsc::UnboundedSender<Signal>,
    tasks: JoinSet<()>,
    feeds: Vec<Feed>,
    /// Those that were started for the objects of releases, after the feeds above.
    kinds: BTreeSet<Kind>,
    focus: Option<(Watchlist, AbortHandle)>,
    placements: Option<AbortHandle>,
}

impl Watches {
    pub fn new(shared: Arc<Shared>, signals: mpsc::UnboundedSender<Signal>) -> Self {
        Self {
            shared,
            signals,
            tasks: JoinSet::new(),
            feeds: Vec::new(),
            kinds: BTreeSet::new(),
            focus: None,
            placements: None,
        }
    }

    /// Starts whatever is needed by what is known so far.
    pub fn start_needed(&mut self, store: &Store, options: &Options) {
        while self.tasks.try_join_next().is_some() {}
        for feed in needed_feeds(store, options) {
            if !self.feeds.contains(&feed) {
                self.feeds.push(feed);
                self.tasks.spawn(run_feed(self.shared.access.clone(), feed, options.watches, self.signals.clone()));
            }
        }
    }

    pub fn start_kinds(&mut self, kinds: &BTreeSet<Kind>, options: &Options) {
        // Workloads are among the feeds, which start them in their turn.
        for &kind in kinds {
            if self.kinds.insert(kind) && Feed::Objects(kind).is_for_trees() {
                self.tasks.spawn(run_feed(
                    self.shared.access.clone(),
                    Feed::Objects(kind),
                    options.watches,
                    self.signals.clone(),
                ));
            }
        }
    }

    /// Every pod is a lot to watch, so that lasts only for as long as it is wanted.
    pub fn follow_placements(&mut self, is_wanted: bool, options: &Options) {
        if !is_wanted {
            self.placements.take().inspect(AbortHandle::abort);
        } else if self.placements.is_none() {
            let feed = run_feed(self.shared.access.clone(), Feed::Placements, options.watches, self.signals.clone());
            self.placements = Some(self.tasks.spawn(feed));
        }
    }

    pub fn are_loaded(&self, store: &Store) -> bool {
        store.has_loaded(self.feeds.iter().copied().chain(self.placements.as_ref().map(|_| Feed::Placements)))
    }

    /// Watches these objects in place of those of the release that was open before.
    pub fn focus_on(&mut self, wanted: Option<Watchlist>) {
        if wanted.as_ref() == self.focus.as_ref().map(|(list, _)| list) {
            return;
        }
        if let Some((_, task)) = self.focus.take() {
            task.abort();
        }
        self.shared.caches.live.forget_all();
        if let Some(list) = wanted {
            let task = self.tasks.spawn(watch_live(self.shared.clone(), list.clone(), self.signals.clone()));
            self.focus = Some((list, task));
        }
    }
}

async fn run_feed(access: Access, feed: Feed, watches: bool, signals: mpsc::UnboundedSender<Signal>) {
    // Sending fails only when the session is shutting down.
    let report = |update| drop(signals.send(Signal::Update(feed, update)));
    if watches {
        return access.follow_feed(feed, report).await;
    }
    let (items, reach) = access.read(&feed, Freshness::Cached).await;
    report(Update::Listed(items, reach));
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct KindInNamespace {
    api_version: String,
    kind: String,
    namespace: String,
}

/// What to watch for one release.
#[derive(Clone, PartialEq, Eq)]
pub struct Watchlist {
    release: ReleaseId,
    scopes: BTreeSet<KindInNamespace>,
    names: BTreeSet<String>,
}

impl Watchlist {
    pub fn of(release: &Release, seen: &Examination) -> Self {
        let mut list = Self { release: release.id.clone(), scopes: BTreeSet::new(), names: BTreeSet::new() };
        list.add("v1", "Event", release.id.namespace(), release.id.name());
        for source in release.hr.found().into_iter().flat_map(|hr| &hr.sources) {
            list.add("v1", "Event", &source.namespace, &source.name);
        }
        let Some(newest) = seen.revisions.first() else { return list };
        for listed in &newest.objects {
            list.add(&listed.api_version, &listed.id.kind, &listed.id.namespace, &listed.id.name);
        }
        for workload in &newest.workloads {
            list.add("v1", "Pod", &workload.id.namespace, &workload.id.name);
            list.add("v1", "Event", &workload.id.namespace, &workload.id.name);
        }
        list
    }

    fn add(&mut self, api_version: &str, kind: &str, namespace: &str, name: &str) {
        self.scopes.insert(KindInNamespace {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
        });
        self.names.insert(name.into());
    }

    fn concerns(&self, kind: &str, name: &str) -> bool {
        // An Event is named after its object, with a dot and a number.
        let subject = if kind == "Event" { name.rsplit_once('.').map_or(name, |(subject, _)| subject) } else { name };
        let may_be_generated = matches!(kind, "Pod" | "Event");
        self.names.contains(name) || (may_be_generated && self.names.iter().any(|own| is_named_after(subject, own)))
    }
}

/// Asks for a refresh whenever one of the objects may have changed.
async fn watch_live(shared: Arc<Shared>, list: Watchlist, signals: mpsc::UnboundedSender<Signal>) {
    let touched = Notify::new();
    let pass_on = async {
        loop {
            touched.notified().await;
            tokio::time::sleep(LIVE_PAUSE).await;
            signals.send(Signal::Refresh(list.release.clone())).ok();
        }
    };
    let mut scopes: Vec<&KindInNamespace> = list.scopes.iter().collect();
    // Built-in kinds come first.
    scopes.sort_by_key(|scope| scope.api_version.contains('.'));
    scopes.truncate(MOST_WATCHES);
    let watches: Vec<_> = scopes.into_iter().map(|scope| watch_scope(&shared, &list, scope, &touched)).collect();
    tokio::join!(join_all(watches), pass_on);
}

async fn watch_scope(shared: &Shared, list: &Watchlist, scope: &KindInNamespace, touched: &Notify) {
    let KindInNamespace { api_version, kind, namespace } = scope;
    let Ok(resource) = shared.client().nearest_resource(api_version, kind).await else { return };
    let live = &shared.caches.live;
    let report = |update: Update<Value>| {
        let name = match &update {
            Update::Applied(object) | Update::Deleted(object) => Some(object.name()),
            Update::Listed(_, reach) if reach.covers(namespace) => None,
            Update::Resumed => None,
            Update::Listed(..) | Update::Preview(_) | Update::Failed(_) => {
                return live.note_watch_ended(kind, namespace);
            }
        };
        if name.is_none_or(|name| list.concerns(kind, name)) {
            live.note_change(kind, namespace, name);
            touched.notify_one();
        }
    };
    shared.access.follow(&resource.all().within(namespace).changes_only(), report).await;
}

/// All the feeds that are needed, by what is known so far. More may be needed once these are in.
fn needed_feeds(store: &Store, options: &Options) -> Vec<Feed> {
    let mut feeds = Vec::from(Feed::RELEASES);
    if options.scope == Scope::Releases {
        return feeds;
    }
    let has_helm_releases = store.has_loaded([Family::Flux, Family::Legacy].map(Feed::HelmReleases));
    // The first rows come sooner if the workloads come after them.
    if !options.publishes_early || has_helm_releases {
        feeds.extend(WorkloadKind::ALL.map(Feed::workloads));
    }
    if store.has_loaded([Feed::HelmReleases(Family::Flux)]) && store.has_flux() {
        feeds.extend(Feed::CONTROLLERS);
        // A Kustomization can fail before it has made a HelmRelease that would lead to it.
        feeds.push(Feed::Appliers(ApplierKind::Kustomization));
        feeds.extend(feeds_in_use(store));
    }
    feeds
}

/// The kinds that the HelmReleases and their appliers refer to.
fn feeds_in_use(store: &Store) -> BTreeSet<Feed> {
    let mut feeds = BTreeSet::new();
    let mut appliers: Vec<&ApplierKey> = Vec::new();
    let mut sources: Vec<&SourceKey> = Vec::new();
    for hr in store.helm_releases.values() {
        appliers.extend(&hr.applier.key);
        sources.extend(store.sources_of(hr).into_iter().map(|(key, _)| key));

        if store
            .chart_source(hr)
            .and_then(|chart| chart.upstream.as_ref())
            .is_some_and(|key| key.is(SourceKind::GitRepository))
        {
            feeds.insert(Feed::Fetches);
        }
        if hr.corrects_drift {
            feeds.insert(Feed::DriftCorrections);
        }
    }
    for applier in store.appliers.values() {
        appliers.extend(applier.parent.iter().chain(&applier.depends_on));
        sources.extend(&applier.source);
        feeds.insert(Feed::ApplierEvents);
    }
    let appliers = appliers.into_iter().filter(|key| key.kind != ApplierKind::HelmRelease);
    feeds.extend(appliers.map(|key| Feed::Appliers(key.kind)));
    feeds.extend(sources.into_iter().filter_map(SourceKey::known_kind).map(Feed::Sources));
    feeds
}
