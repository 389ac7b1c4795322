//! The join of HelmReleases to Helm's records.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::Fleet;
use crate::flux::{Claim, Family, HelmRelease, HrKey};
use crate::helm::{Driver, RecordMeta, StorageKey};
use crate::json::hash_of;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ReleaseId {
    Managed(HrKey),
    Helm(StorageKey),
}

impl ReleaseId {
    pub fn namespace(&self) -> &str {
        match self {
            Self::Managed(HrKey { namespace, .. }) | Self::Helm(StorageKey { namespace, .. }) => namespace,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Managed(HrKey { name, .. }) | Self::Helm(StorageKey { name, .. }) => name,
        }
    }

    pub fn owner(&self) -> &'static str {
        match self {
            Self::Managed(key) if key.family == Family::Flux => "flux",
            Self::Managed(_) => "legacy",
            Self::Helm(_) => "helm",
        }
    }

    /// The name with the prefix that says which kind of release is meant.
    pub fn reference(&self) -> String {
        let prefix = match self {
            Self::Managed(key) if key.family == Family::Flux => "hr",
            Self::Helm(key) if key.driver.is_helm2() => "helm2",
            _ => self.owner(),
        };
        format!("{prefix}/{}", self.name())
    }
}

impl fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace(), self.name())
    }
}

#[derive(Clone)]
pub struct Release {
    pub id: ReleaseId,
    pub hr: Option<Arc<HelmRelease>>,
    /// Oldest first.
    pub records: Arc<Vec<RecordMeta>>,
    /// Every HelmRelease that means these records, its own included.
    pub claimants: Vec<Arc<HelmRelease>>,
}

impl Release {
    pub fn newest(&self) -> Option<&RecordMeta> {
        self.records.last()
    }

    pub fn record(&self, revision: u32) -> Option<&RecordMeta> {
        self.records.iter().rfind(|record| record.revision == revision)
    }

    /// What Helm takes to be running: the highest revision marked deployed, or else the highest.
    pub fn deployed(&self) -> Option<&RecordMeta> {
        self.records.iter().rfind(|record| record.status == crate::helm::Status::Deployed).or(self.newest())
    }

    pub fn storage(&self) -> Option<&StorageKey> {
        self.newest().map(|record| &record.key)
    }

    /// The name that Helm knows it by.
    pub fn helm_name(&self) -> &str {
        self.storage()
            .map(|key| key.name.as_str())
            .or(self.claim().map(|claim| claim.release.as_str()))
            .unwrap_or_default()
    }

    pub fn storage_namespace(&self) -> &str {
        self.storage()
            .map(|key| key.namespace.as_str())
            .or(self.claim().map(|claim| claim.storage_namespace.as_str()))
            .unwrap_or_default()
    }

    pub fn claim(&self) -> Option<&Claim> {
        self.hr.as_ref().map(|hr| hr.recorded.as_ref().unwrap_or(&hr.wanted))
    }

    /// Changes whenever its HelmRelease or any of its records does.
    pub fn stamp(&self) -> u64 {
        let versions =
            self.records.iter().fold(0u64, |sum, record| sum.wrapping_add(hash_of(&record.resource_version)));
        hash_of(&(versions, self.hr.as_ref().map(|hr| &hr.resource_version), self.claimants.len()))
    }
}

impl Fleet {
    /// In no particular order.
    pub fn releases(&self) -> Vec<Release> {
        let claims: Vec<_> = self.helm_releases.values().map(|hr| (hr, self.claimed_by(hr))).collect();
        let mut claimants: HashMap<&StorageKey, (Vec<Arc<HelmRelease>>, bool)> = HashMap::new();
        for (hr, keys) in &claims {
            for (position, key) in keys.iter().enumerate() {
                let (all, has_row) = claimants.entry(key).or_default();
                all.push(Arc::clone(hr));
                *has_row |= position == 0;
            }
        }
        let release = |id: ReleaseId, hr: Option<&Arc<HelmRelease>>, key: Option<&StorageKey>| Release {
            id,
            hr: hr.cloned(),
            records: key.and_then(|key| self.records.get(key)).cloned().unwrap_or_default(),
            claimants: key.and_then(|key| claimants.get(key)).map(|(all, _)| all.clone()).unwrap_or_default(),
        };
        let managed = claims
            .iter()
            .map(|(hr, keys)| release(ReleaseId::Managed(hr.key.clone()), Some(hr), keys.first().copied()));
        let rest = self.records.keys().filter(|key| !claimants.get(key).is_some_and(|(_, has_row)| *has_row));
        managed.chain(rest.map(|key| release(ReleaseId::Helm(key.clone()), None, Some(key)))).collect()
    }

    /// A Helm id finds the release even if a HelmRelease has come to claim it.
    pub fn release(&self, id: &ReleaseId) -> Option<Release> {
        self.releases()
            .into_iter()
            .find(|release| release.id == *id || matches!(id, ReleaseId::Helm(key) if release.storage() == Some(key)))
    }

    /// The stored releases that it means by its status or its spec, the one in use first.
    pub fn claimed_by(&self, hr: &HelmRelease) -> Vec<&StorageKey> {
        let mut keys: Vec<&StorageKey> = Vec::new();
        for claim in hr.recorded.iter().chain([&hr.wanted]).filter(|_| !hr.is_remote) {
            let stored = |driver: Driver| {
                let key =
                    StorageKey { namespace: claim.storage_namespace.clone(), name: claim.release.clone(), driver };
                self.records.get_key_value(&key).map(|(key, _)| key)
            };
            let helm3 =
                stored(Driver::Secret).or_else(|| stored(Driver::ConfigMap)).filter(|_| hr.uses_helm2 != Some(true));
            let may_use_helm2 = hr.key.family == Family::Legacy && (hr.uses_helm2 != Some(false) || helm3.is_none());
            let helm2 = may_use_helm2
                .then(|| self.records.keys().find(|key| key.driver.is_helm2() && key.name == claim.release));
            for key in [helm3, helm2.flatten()].into_iter().flatten() {
                if !keys.contains(&key) {
                    keys.push(key);
                }
            }
        }
        keys
    }
}
