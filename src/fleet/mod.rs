//! Everything that is listed or watched cluster-wide, joined into releases, and the cache of record bodies.

mod cache;
mod feed;
pub mod heavy;
mod lookup;
mod origin;
mod reach;
mod records;
mod release;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cluster::{BlindSpot, Client, Lost};
use crate::flux::{Controller, Family, HelmRelease, HrKey, Source, SourceKey};
use crate::helm::{Driver, RecordMeta, StorageKey};
pub use feed::{Access, Feed, Item, Update};
pub use lookup::{locate, read_desired, read_live};
pub use origin::{Origin, Provenance};
pub use reach::Reach;
pub use records::{RecordError, Records};
pub use release::{Release, ReleaseId};

#[derive(Clone, Default)]
pub struct Fleet {
    pub helm_releases: BTreeMap<HrKey, Arc<HelmRelease>>,
    /// Oldest first.
    pub records: BTreeMap<StorageKey, Arc<Vec<RecordMeta>>>,
    pub sources: Arc<BTreeMap<SourceKey, Source>>,
    pub controllers: BTreeMap<(String, String), Controller>,
    reach: BTreeMap<Feed, Reach>,
    stale: BTreeMap<Feed, Lost>,
    is_dump: bool,
}

impl Fleet {
    /// With nothing listed yet.
    pub fn of(client: &Client) -> Self {
        Self { is_dump: client.is_dump(), ..Self::default() }
    }

    /// One consistent read of each feed, for a plan.
    pub async fn read(access: &Access, feeds: impl IntoIterator<Item = Feed>) -> Self {
        let reads = feeds.into_iter().map(|feed| async move { (feed, access.list(feed, false).await.0) });
        let mut fleet = Self::of(&access.client);
        for (feed, update) in futures::future::join_all(reads).await {
            fleet.apply(feed, update);
        }
        fleet
    }

    pub fn apply(&mut self, feed: Feed, update: Update) {
        match update {
            Update::Preview(items) => items.into_iter().for_each(|item| self.set(item, true)),
            Update::Listed(items, reach) => {
                self.clear(feed);
                items.into_iter().for_each(|item| self.set(item, true));
                self.reach.insert(feed, reach);
                self.stale.remove(&feed);
            }
            Update::Applied(item) => self.set(item, true),
            Update::Deleted(item) => self.set(item, false),
            Update::Failed(lost) if matches!(self.reach(feed), Reach::Loading | Reach::Nowhere(_)) => {
                self.clear(feed);
                self.reach.insert(feed, Reach::Nowhere(lost.error));
            }
            Update::Failed(lost) => self.stale.entry(feed).or_insert_with(|| lost.clone()).error = lost.error.clone(),
        }
    }

    fn clear(&mut self, feed: Feed) {
        match feed {
            Feed::HelmReleases(family) => self.helm_releases.retain(|key, _| key.family != family),
            Feed::Records(driver) => self.records.retain(|key, _| key.driver != driver),
            Feed::Sources(kind) => Arc::make_mut(&mut self.sources).retain(|key, _| key.kind != kind),
            Feed::NamedControllers => self.controllers.retain(|(_, name), _| name != "helm-controller"),
            Feed::LabelledControllers => self.controllers.retain(|(_, name), _| name == "helm-controller"),
        }
    }

    fn set(&mut self, item: Item, exists: bool) {
        fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: V, exists: bool) {
            if exists {
                map.insert(key, value)
            } else {
                map.remove(&key)
            };
        }
        match item {
            Item::HelmRelease(hr) => put(&mut self.helm_releases, hr.key.clone(), hr, exists),
            Item::Source(source) => put(Arc::make_mut(&mut self.sources), source.key.clone(), *source, exists),
            Item::Controller(found) => {
                put(&mut self.controllers, (found.namespace.clone(), found.name.clone()), found, exists)
            }
            Item::Record(record) => {
                let key = record.key.clone();
                let mut shared = self.records.remove(&key).unwrap_or_default();
                let records = Arc::make_mut(&mut shared);
                records.retain(|other| other.object_name != record.object_name);
                if exists {
                    records.insert(records.partition_point(|other| other.revision <= record.revision), record);
                }
                let any_left = !records.is_empty();
                put(&mut self.records, key, shared, any_left);
            }
        }
    }

    pub fn reach(&self, feed: Feed) -> &Reach {
        self.reach.get(&feed).unwrap_or(&Reach::Loading)
    }

    /// Whether what the feed lacks in a namespace does not exist. A dump with nothing from there was not taken there.
    pub fn would_show(&self, feed: Feed, namespace: &str) -> bool {
        let has_any = || {
            self.helm_releases.keys().any(|key| key.namespace == namespace)
                || self.records.keys().any(|key| key.namespace == namespace)
        };
        self.reach(feed).covers(namespace) && (!self.is_dump || has_any())
    }

    pub fn has_loaded(&self, feeds: impl IntoIterator<Item = Feed>) -> bool {
        feeds.into_iter().all(|feed| *self.reach(feed) != Reach::Loading)
    }

    /// The watch that has been down the longest.
    pub fn stale(&self) -> Option<&Lost> {
        self.stale.values().min_by_key(|lost| lost.since)
    }

    /// Why there is nothing at all to show, if so.
    pub fn failure(&self) -> Option<&crate::cluster::Error> {
        let has_any = Feed::RELEASES
            .into_iter()
            .any(|feed| matches!(self.reach(feed), Reach::Loading | Reach::Everywhere | Reach::Only(..)));
        self.reach(Feed::Records(Driver::Secret)).error().filter(|_| !has_any)
    }

    pub fn has_flux(&self) -> bool {
        *self.reach(Feed::HelmReleases(Family::Flux)) != Reach::NotServed
    }

    pub fn blind_spots(&self) -> Vec<BlindSpot> {
        let mut spots: Vec<_> = self.reach.iter().filter_map(|(feed, reach)| reach.blind_spot(*feed)).collect();
        spots.dedup_by(|a, b| a.what == b.what);
        spots
    }

    /// A HelmRelease's sources, nearest first, each with what is known of it.
    pub fn sources_of<'a>(&'a self, hr: &'a HelmRelease) -> Vec<(&'a SourceKey, Option<&'a Source>)> {
        let behind_chart = hr.sources.last().and_then(|key| self.sources.get(key)?.upstream.as_ref());
        hr.sources.iter().chain(behind_chart).map(|key| (key, self.sources.get(key))).collect()
    }

    /// The source that holds a HelmRelease's chart.
    pub fn chart_source(&self, hr: &HelmRelease) -> Option<&Source> {
        self.sources.get(hr.sources.first()?)
    }

    /// `None` when not every namespace could be searched and none was found.
    pub fn has_controller(&self) -> Option<bool> {
        let searched =
            !self.is_dump && Feed::CONTROLLERS.into_iter().all(|feed| *self.reach(feed) == Reach::Everywhere);
        Some(!self.controllers.is_empty()).filter(|found| *found || searched)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::{Error, Resource};

    const FEED: Feed = Feed::HelmReleases(Family::Flux);

    fn previewed() -> Fleet {
        let resource = Resource { api_version: "helm.toolkit.fluxcd.io/v2".into(), ..Resource::SECRET };
        let hr =
            HelmRelease::new(&resource, &json!({"metadata": {"namespace": "shop", "name": "web"}}), Arc::default());
        let mut fleet = Fleet::default();
        fleet.apply(FEED, Update::Preview(vec![Item::HelmRelease(Arc::new(hr))]));
        fleet
    }

    #[test]
    fn a_preview_gives_rows_but_no_proof_that_anything_is_absent() {
        let fleet = previewed();
        assert_eq!(fleet.releases().len(), 1);
        assert!(!fleet.has_loaded([FEED]) && !fleet.would_show(FEED, "shop"));
    }

    #[test]
    fn a_preview_does_not_outlast_the_list_however_that_ends() {
        let lost = Lost { error: Error::Unreachable("down".into()), since: jiff::Timestamp::UNIX_EPOCH };
        for end in [Update::Listed(Vec::new(), Reach::Everywhere), Update::Failed(lost)] {
            let mut fleet = previewed();
            fleet.apply(FEED, end);
            assert!(fleet.releases().is_empty());
        }
    }
}
