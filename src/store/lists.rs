//! All that has been listed of one cluster, and how far each list can be trusted.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use futures::future::join_all;

use super::access::Access;
use super::feed::{Feed, Freshness, Item, Reach, Update};
use super::objects::ObservedObjects;
use super::watched::Objects;
use super::workloads::Workloads;
use crate::cluster::{Address, BlindSpot, Client, Error, Lost};
use crate::flux::{
    ApplierKey, Component, Controller, Family, GitEvent, HelmRelease, HrKey, Kustomization, Source, SourceKey,
    SourceKind,
};
use crate::helm::{Driver, RecordMeta, StorageKey};
use crate::k8s::{Event, ObjectId, Placement, WorkloadKind, is_made_by};

/// The name of a pod begins with at least this much of its workload's.
const SHORTEST_STEM: usize = 40;

#[derive(Clone, Default)]
pub struct Store {
    pub helm_releases: Objects<HelmRelease>,
    pub sources: Objects<Source>,
    pub appliers: Objects<Kustomization>,
    pub objects: ObservedObjects,
    /// The workloads among the objects.
    pub workloads: Workloads,
    pub(super) controllers: Objects<Controller>,
    drift_corrections: Objects<Event>,
    pub git_events: Objects<GitEvent>,
    placements: Objects<Placement>,
    /// Grouped by release, oldest first, so that a release's row shares its list instead of copying it.
    pub records: BTreeMap<StorageKey, Arc<Vec<RecordMeta>>>,
    reach: BTreeMap<Feed, Reach>,
    stale: BTreeMap<Feed, Lost>,
    /// It is made when it is first needed after an applier has changed.
    listers: Arc<OnceLock<HashMap<ObjectId, Vec<ApplierKey>>>>,
    is_dump: bool,
    pub changes: ChangeCounts,
}

/// How often the objects have changed that many releases can depend on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ChangeCounts {
    pub of_helm_releases: u64,
    pub of_appliers: u64,
    /// Controllers, sources, and whatever was listed again.
    pub of_others: u64,
}

impl ChangeCounts {
    fn count(&mut self, changed: &Item) {
        match changed {
            Item::HelmRelease(_) => self.of_helm_releases += 1,
            Item::Applier(_) | Item::GitEvent(_) => self.of_appliers += 1,
            Item::Controller(_) | Item::Source(_) => self.of_others += 1,
            Item::Record(_) | Item::Object(_) | Item::DriftCorrection(_) | Item::Placement(_) => {}
        }
    }
}

impl Store {
    /// A store with nothing listed yet.
    pub fn of(client: &Client) -> Self {
        Self { is_dump: client.is_dump(), ..Self::default() }
    }

    /// One consistent read of each feed, for a plan. Only a forbidden list may be missing from it.
    pub async fn read(access: &Access, feeds: impl IntoIterator<Item = Feed>) -> anyhow::Result<Self> {
        let reads = feeds.into_iter().map(|feed| async move { (feed, access.read(&feed, Freshness::Fresh).await) });
        let mut store = Self::of(&access.client);
        for (feed, (items, reach)) in join_all(reads).await {
            store.apply(feed, Update::Listed(items, reach));
            if let Some(error) = store.reach(feed).error()
                && !error.is_forbidden()
            {
                anyhow::bail!("cannot list {feed}: {error}");
            }
        }
        Ok(store)
    }

    pub fn apply(&mut self, feed: Feed, update: Update) {
        match &update {
            Update::Applied(item) | Update::Deleted(item) => self.changes.count(item),
            Update::Listed(_, Reach::Everywhere) if feed.is_for_trees() && !self.has_loaded([feed]) => {}
            Update::Preview(_) | Update::Listed(..) | Update::Failed(_) => self.changes.of_others += 1,
            Update::Resumed => {}
        }
        if matches!(feed, Feed::Appliers(_)) {
            self.listers = Arc::default();
        }
        match update {
            Update::Preview(_) if self.has_loaded([feed]) => {}
            Update::Preview(items) => self.insert_all(items),
            Update::Listed(items, reach) => {
                self.clear(feed);
                self.insert_all(items);
                self.reach.insert(feed, reach);
                self.stale.remove(&feed);
                if matches!(feed, Feed::Appliers(_) | Feed::ApplierEvents) {
                    self.restore_failures_behind_retries();
                }
            }
            Update::Applied(item) => self.insert(item),
            Update::Deleted(item) => self.remove(&item),
            Update::Failed(lost) => self.note_failure(feed, lost),
            Update::Resumed => drop(self.stale.remove(&feed)),
        }
    }

    fn note_failure(&mut self, feed: Feed, lost: Lost) {
        if matches!(self.reach(feed), Reach::Loading | Reach::Nowhere(_)) {
            self.clear(feed);
            self.reach.insert(feed, Reach::Nowhere(lost.error));
        } else if let Some(earlier) = self.stale.get_mut(&feed) {
            earlier.error = lost.error;
        } else {
            self.stale.insert(feed, lost);
        }
    }

    /// For a feed that is no longer followed.
    pub fn forget(&mut self, feed: Feed) {
        self.clear(feed);
        self.reach.remove(&feed);
        self.stale.remove(&feed);
    }

    fn clear(&mut self, feed: Feed) {
        match feed {
            Feed::HelmReleases(_) => self.helm_releases.clear(feed),
            Feed::Sources(_) => self.sources.clear(feed),
            Feed::Appliers(_) => self.appliers.clear(feed),
            Feed::Objects(kind) => {
                self.objects.clear(kind);
                if !feed.is_for_trees() {
                    self.workloads.clear(feed);
                }
            }
            Feed::DriftCorrections => self.drift_corrections.clear(feed),
            Feed::ApplierEvents | Feed::Fetches => self.git_events.clear(feed),
            Feed::Placements => self.placements.clear(feed),
            Feed::NamedControllers | Feed::LabelledControllers => self.controllers.clear(feed),
            Feed::Records(driver) => self.records.retain(|key, _| key.driver != driver),
        }
    }

    fn insert_all(&mut self, items: Vec<Item>) {
        for item in items {
            self.insert(item);
        }
    }

    fn insert(&mut self, item: Item) {
        match item {
            Item::HelmRelease(hr) => self.helm_releases.insert(hr),
            Item::Source(source) => self.sources.insert(source),
            Item::Applier(applier) => match self.appliers.get(&applier.key) {
                Some(earlier) => self.appliers.insert(Arc::new(applier.following(earlier))),
                None => self.appliers.insert(applier),
            },
            Item::Object(object) => {
                if let Some(workload) = object.workload() {
                    self.workloads.insert(workload.clone());
                }
                self.objects.insert(object);
            }
            Item::DriftCorrection(event) => self.drift_corrections.insert(event),
            Item::GitEvent(event) => self.git_events.insert(event),
            Item::Placement(placement) => self.placements.insert(placement),
            Item::Controller(controller) => self.controllers.insert(controller),
            Item::Record(record) => {
                let records = Arc::make_mut(self.records.entry(record.key.clone()).or_default());
                records.retain(|other| other.object_name != record.object_name);
                let position = records.partition_point(|other| other.revision <= record.revision);
                records.reserve_exact(1);
                records.insert(position, record);
            }
        }
    }

    fn remove(&mut self, item: &Item) {
        match item {
            Item::HelmRelease(hr) => self.helm_releases.remove(hr),
            Item::Source(source) => self.sources.remove(source),
            Item::Applier(applier) => self.appliers.remove(applier),
            Item::Object(object) => {
                if let Some(workload) = object.workload() {
                    self.workloads.remove(workload);
                }
                self.objects.remove(object);
            }
            Item::DriftCorrection(event) => self.drift_corrections.remove(event),
            Item::GitEvent(event) => self.git_events.remove(event),
            Item::Placement(placement) => self.placements.remove(placement),
            Item::Controller(controller) => self.controllers.remove(controller),
            Item::Record(record) => {
                let Some(records) = self.records.get_mut(&record.key) else { return };
                Arc::make_mut(records).retain(|other| other.object_name != record.object_name);
                if records.is_empty() {
                    self.records.remove(&record.key);
                }
            }
        }
    }

    pub fn reach(&self, feed: Feed) -> &Reach {
        self.reach.get(&feed).unwrap_or(&Reach::Loading)
    }

    /// Whether an object that the feed lacks in this namespace really does not exist.
    pub fn would_show(&self, feed: Feed, namespace: &str) -> bool {
        if !self.reach(feed).covers(namespace) {
            return false;
        }
        // A dump that holds nothing from a namespace was probably not taken there.
        !self.is_dump
            || self.helm_releases.keys().any(|key| key.namespace == namespace)
            || self.records.keys().any(|key| key.namespace == namespace)
    }

    /// The resourceVersion of an object as its list shows it now, which is empty if there is no such object.
    /// `None` if no list can be trusted to show that.
    pub fn version_of(&self, address: &Address) -> Option<&str> {
        let feed = Feed::Objects(address.resource.clone().into());
        if !self.reach(feed).covers(&address.namespace) || self.stale.contains_key(&feed) {
            return None;
        }
        Some(self.objects.get(&ObjectId::at(address)).map_or("", |object| &object.resource_version))
    }

    pub fn has_loaded(&self, feeds: impl IntoIterator<Item = Feed>) -> bool {
        feeds.into_iter().all(|feed| *self.reach(feed) != Reach::Loading)
    }

    /// The watch that has been down the longest.
    pub fn stale(&self) -> Option<&Lost> {
        self.stale.values().min_by_key(|lost| lost.since)
    }

    /// Why there is nothing at all to show, if so.
    pub fn failure(&self) -> Option<&Error> {
        let may_have_releases = |feed| matches!(self.reach(feed), Reach::Loading | Reach::Everywhere | Reach::Only(..));
        if Feed::RELEASES.into_iter().any(may_have_releases) {
            return None;
        }
        self.reach(Feed::Records(Driver::Secret)).error()
    }

    pub fn has_flux(&self) -> bool {
        *self.reach(Feed::HelmReleases(Family::Flux)) != Reach::NotServed
    }

    pub fn blind_spots(&self) -> Vec<BlindSpot> {
        // Most kinds are asked for in case a release owns some. Each object that a file lacks says so itself.
        let is_minor =
            |feed: &Feed| matches!(feed, Feed::Objects(_)) && !WorkloadKind::ALL.map(Feed::workloads).contains(feed);
        let feeds = self.reach.iter().filter(|(feed, _)| !(self.is_dump && is_minor(feed)));
        let mut spots: Vec<_> = feeds.filter_map(|(feed, reach)| reach.blind_spot(feed)).collect();
        spots.dedup_by(|a, b| a.what == b.what);
        spots
    }

    /// Whether some list is missing because the server failed, and not because it is forbidden.
    pub fn has_failed_list(&self) -> bool {
        self.reach.values().any(|reach| reach.error().is_some_and(Error::is_passing))
    }

    /// The appliers whose inventories list this HelmRelease.
    pub fn listers_of(&self, hr: &HelmRelease) -> &[ApplierKey] {
        let listers = self.listers.get_or_init(|| {
            let mut listers: HashMap<ObjectId, Vec<ApplierKey>> = HashMap::new();
            for applier in self.appliers.values() {
                for id in applier.inventory.iter().filter(|id| id.kind == "HelmRelease") {
                    listers.entry(id.clone()).or_default().push(applier.key.clone());
                }
            }
            listers
        });
        listers.get(&ObjectId::at(&hr.address)).map_or(&[], Vec::as_slice)
    }

    /// A HelmRelease's sources, nearest first, each with what is known of it.
    pub fn sources_of<'a>(&'a self, hr: &'a HelmRelease) -> Vec<(&'a SourceKey, Option<&'a Source>)> {
        let behind_chart = hr.sources.last().and_then(|key| self.source(key)?.upstream.as_ref());
        hr.sources.iter().chain(behind_chart).map(|key| (key, self.source(key))).collect()
    }

    pub fn source(&self, key: &SourceKey) -> Option<&Source> {
        self.sources.get(key).map(Arc::as_ref)
    }

    /// The source that holds a HelmRelease's chart.
    pub fn chart_source(&self, hr: &HelmRelease) -> Option<&Source> {
        self.source(hr.sources.first()?)
    }

    /// The repository that a HelmRelease's chart is packaged from, if it has changed since that was last done.
    pub fn repository_ahead_of_chart(&self, hr: &HelmRelease) -> Option<&Source> {
        let chart = self.chart_source(hr).filter(|_| hr.is_ready() && !hr.is_suspended())?;
        let repository = self.source(chart.upstream.as_ref()?)?;
        let has_folders = repository.key.is(SourceKind::GitRepository) || repository.key.is(SourceKind::Bucket);
        // Flux adds the commit to the version of a chart that it packages for each.
        let follows_version = !chart.revision.contains('+');
        (has_folders && follows_version && repository.fetched_at >= chart.fetched_at).then_some(repository)
    }

    /// The HelmReleases with errors that this one waits for, directly or through others.
    pub fn failing_dependencies(&self, hr: &HelmRelease) -> Vec<&HelmRelease> {
        let mut failing: Vec<&HelmRelease> = Vec::new();
        let mut keys = if hr.has_error() { hr.depends_on.clone() } else { Vec::new() };
        while let Some(key) = keys.pop() {
            if let Some(dependency) = self.helm_releases.get(&key)
                && dependency.has_error()
                && failing.iter().all(|known| known.key != key)
            {
                failing.push(dependency);
                keys.extend(dependency.depends_on.iter().cloned());
            }
        }
        failing
    }

    /// All that a HelmRelease depends on, directly or through others.
    pub fn dependencies_of<'a>(&'a self, key: &HrKey) -> BTreeSet<&'a HrKey> {
        let named = |key: &HrKey| self.helm_releases.get(key).into_iter().flat_map(|hr| &hr.depends_on);
        let mut all = BTreeSet::new();
        let mut pending = Vec::from_iter(named(key));
        while let Some(next) = pending.pop() {
            if all.insert(next) {
                pending.extend(named(next));
            }
        }
        all
    }

    /// `None` when none was found, but not every namespace could be searched.
    pub fn has_controller(&self) -> Option<bool> {
        if self.controllers(Component::Helm).next().is_some() {
            return Some(true);
        }
        self.sees_all_controllers().then_some(false)
    }

    pub fn sees_all_controllers(&self) -> bool {
        !self.is_dump && Feed::CONTROLLERS.into_iter().all(|feed| *self.reach(feed) == Reach::Everywhere)
    }

    /// Whether `spec.values` overrides a `targetPath`, as it does with controllers up to 1.0.
    pub fn inline_values_win(&self) -> bool {
        self.controllers(Component::Helm).any(Controller::is_before_1_1)
    }

    /// The events that say that helm-controller has corrected this release's drift.
    pub fn drift_corrections<'a>(&'a self, hr: &'a HrKey) -> impl Iterator<Item = &'a Event> {
        let from = (hr.namespace.clone(), hr.name.clone(), String::new());
        let events = self.drift_corrections.range(from..).map(|(_, event)| event.as_ref());
        events.take_while(|event| event.namespace == hr.namespace && event.object.name == hr.name)
    }

    /// The nodes that a workload's pods are on. There are none unless the placements have been listed.
    pub fn nodes_of<'a>(&'a self, workload: &'a ObjectId) -> impl Iterator<Item = &'a String> {
        // A long name is cut short in the names of its pods.
        let stem = workload.name.get(..SHORTEST_STEM).unwrap_or(&workload.name);
        let from = self.placements.range((workload.namespace.clone(), stem.to_owned())..).map(|(_, it)| it);
        from.take_while(move |it| it.namespace == workload.namespace && it.pod.starts_with(stem))
            .filter(|it| is_made_by(("Pod", &it.pod), (&workload.kind, &workload.name)))
            .map(|it| &it.node)
    }

    pub fn is_dump(&self) -> bool {
        self.is_dump
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::Resource;

    const FEED: Feed = Feed::HelmReleases(Family::Flux);

    fn previewed() -> Store {
        let resource = Resource { api_version: "helm.toolkit.fluxcd.io/v2".into(), ..Resource::SECRET };
        let hr = HelmRelease::new(&resource, &json!({"metadata": {"namespace": "shop", "name": "web"}}));
        let mut store = Store::default();
        store.apply(FEED, Update::Preview(vec![Item::HelmRelease(Arc::new(hr))]));
        store
    }

    #[test]
    fn a_preview_gives_rows_but_no_proof_that_anything_is_absent() {
        let store = previewed();
        assert_eq!(store.helm_releases.len(), 1);
        assert!(!store.has_loaded([FEED]) && !store.would_show(FEED, "shop"));
    }

    #[test]
    fn a_preview_does_not_outlast_the_list_however_that_ends() {
        let lost = Lost { error: Error::Unreachable("down".into()), since: jiff::Timestamp::UNIX_EPOCH };
        for end in [Update::Listed(Vec::new(), Reach::Everywhere), Update::Failed(lost)] {
            let mut store = previewed();
            store.apply(FEED, end);
            assert!(store.helm_releases.is_empty());
        }
    }
}
