//! A release: a HelmRelease joined to its Helm records, or either of those alone.

use std::fmt;
use std::sync::Arc;

use anyhow::Context as _;

use crate::cluster::Lookup;
use crate::flux::{Claim, DriftRules, Family, HelmRelease, HrKey};
use crate::helm::{RecordMeta, Status, StorageKey};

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
            Self::Managed(_) | Self::Helm(_) => self.owner(),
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
    /// It is absent only if the HelmReleases of every namespace were listed.
    pub hr: Lookup<Arc<HelmRelease>>,
    /// Oldest first.
    pub records: Arc<Vec<RecordMeta>>,
    /// Every HelmRelease that means these records, its own included.
    pub claimants: Vec<Arc<HelmRelease>>,
}

impl Release {
    /// A Helm id names the release even if a HelmRelease has come to claim it.
    pub fn is_called(&self, id: &ReleaseId) -> bool {
        self.id == *id || matches!(id, ReleaseId::Helm(key) if self.storage() == Some(key))
    }

    /// Its HelmRelease, for work that needs one. `consequence` says what is impossible without it.
    pub fn required_hr(&self, consequence: &str) -> anyhow::Result<&Arc<HelmRelease>> {
        let id = &self.id;
        let known = self.hr.known().with_context(|| format!("hrtop cannot tell whether Flux manages {id}"))?;
        known.with_context(|| format!("no HelmRelease manages {id}, so {consequence}"))
    }

    pub fn newest(&self) -> Option<&RecordMeta> {
        self.records.last()
    }

    pub fn record(&self, revision: u32) -> Option<&RecordMeta> {
        self.records.iter().rfind(|record| record.revision == revision)
    }

    /// What Helm takes to be running: the highest revision marked deployed, or else the highest.
    pub fn deployed(&self) -> Option<&RecordMeta> {
        self.records.iter().rfind(|record| record.status == Status::Deployed).or(self.newest())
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

    /// The namespace that it deploys to, as far as that is known without reading a record.
    pub fn target_namespace(&self) -> &str {
        match self.claim() {
            Some(claim) => &claim.target_namespace,
            None => self.storage_namespace(),
        }
    }

    pub fn claim(&self) -> Option<&Claim> {
        self.hr.found().map(|hr| hr.recorded.as_ref().unwrap_or(&hr.wanted))
    }

    /// The fields that its HelmRelease says are not drift.
    pub fn drift_rules(&self) -> DriftRules {
        self.hr.found().map(|hr| DriftRules::of(&hr.object())).unwrap_or_default()
    }

    pub fn version(&self) -> ReleaseVersion {
        ReleaseVersion {
            helm_release: self.hr.found().map(|hr| hr.resource_version.clone()),
            is_helm_release_unread: self.hr.known().is_err(),
            records: self.records.clone(),
            claimants: self.claimants.len(),
        }
    }
}

/// Differs whenever a release's HelmRelease or any of its records has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReleaseVersion {
    /// Its resourceVersion.
    pub helm_release: Option<String>,
    pub is_helm_release_unread: bool,
    pub records: Arc<Vec<RecordMeta>>,
    pub claimants: usize,
}
