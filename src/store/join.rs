//! Joins HelmReleases to Helm's records.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::feed::{Feed, Reach};
use super::lists::Store;
use super::release::{Release, ReleaseId};
use crate::cluster::{BlindSpot, Lookup};
use crate::flux::{Claim, Family, HelmRelease};
use crate::helm::{Driver, StorageKey};

impl Store {
    /// In no particular order.
    pub fn releases(&self) -> Vec<Release> {
        let mut claimants: HashMap<&StorageKey, Vec<Arc<HelmRelease>>> = HashMap::new();
        let mut managed = Vec::new();
        for hr in self.helm_releases.values() {
            let keys = self.claimed_by(hr);
            for key in &keys {
                claimants.entry(key).or_default().push(hr.clone());
            }
            managed.push((hr, keys.first().copied()));
        }
        let unclaimed = self.unlisted_helm_releases().map_or(Lookup::Absent, Lookup::Unread);
        let release = |id: ReleaseId, hr: Option<&Arc<HelmRelease>>, key: Option<&StorageKey>| Release {
            id,
            hr: hr.map_or_else(|| unclaimed.clone(), |hr| Lookup::Found(hr.clone())),
            records: key.and_then(|key| self.records.get(key)).cloned().unwrap_or_default(),
            claimants: key.and_then(|key| claimants.get(key)).cloned().unwrap_or_default(),
        };
        let in_use: HashSet<&StorageKey> = managed.iter().filter_map(|(_, key)| *key).collect();
        let mut releases = Vec::new();
        for (hr, key) in managed {
            releases.push(release(ReleaseId::Managed(hr.key.clone()), Some(hr), key));
        }
        for key in self.records.keys().filter(|key| !in_use.contains(key)) {
            releases.push(release(ReleaseId::Helm(key.clone()), None, Some(key)));
        }
        releases
    }

    /// Where a HelmRelease could be without being seen. A file need not have the legacy ones, which few clusters do.
    fn unlisted_helm_releases(&self) -> Option<BlindSpot> {
        let families = if self.is_dump() { &[Family::Flux][..] } else { &[Family::Flux, Family::Legacy] };
        families.iter().map(|family| Feed::HelmReleases(*family)).find_map(|feed| match self.reach(feed) {
            Reach::Loading => Some(BlindSpot::new(feed.to_string(), "they have not been listed yet")),
            reach => reach.blind_spot(feed),
        })
    }

    /// A Helm id finds the release even if a HelmRelease has come to claim it.
    pub fn release(&self, id: &ReleaseId) -> Option<Release> {
        self.releases().into_iter().find(|release| release.is_called(id))
    }

    /// The stored releases that a HelmRelease means by its status or its spec, the one in use first.
    pub fn claimed_by(&self, hr: &HelmRelease) -> Vec<&StorageKey> {
        let mut keys = Vec::new();
        if hr.is_remote {
            return keys;
        }
        for claim in hr.recorded.iter().chain([&hr.wanted]) {
            let helm3 = if hr.uses_helm2 == Some(true) { None } else { self.stored_by_helm3(claim) };
            let may_use_helm2 = hr.controller.can_use_helm2 && (hr.uses_helm2 != Some(false) || helm3.is_none());
            let helm2 = if may_use_helm2 { self.stored_by_helm2(claim) } else { None };
            for key in helm3.into_iter().chain(helm2) {
                if !keys.contains(&key) {
                    keys.push(key);
                }
            }
        }
        keys
    }

    fn stored_by_helm3(&self, claim: &Claim) -> Option<&StorageKey> {
        [Driver::Secret, Driver::ConfigMap].into_iter().find_map(|driver| {
            let key = StorageKey { namespace: claim.storage_namespace.clone(), name: claim.release.clone(), driver };
            self.records.get_key_value(&key).map(|(key, _)| key)
        })
    }

    /// Helm 2's release names are unique across the cluster.
    fn stored_by_helm2(&self, claim: &Claim) -> Option<&StorageKey> {
        self.records.keys().find(|key| key.driver.is_helm2() && key.name == claim.release)
    }
}
