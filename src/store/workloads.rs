//! The workloads of the whole cluster, and which release each is annotated for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::feed::Feed;
use super::watched::Objects;
use crate::k8s::{LiveWorkload, WorkloadKey};

/// A release's target namespace and its name.
type ReleaseName = (String, String);

#[derive(Clone, Default)]
pub struct Workloads {
    all: Objects<LiveWorkload>,
    by_release: Arc<BTreeMap<ReleaseName, BTreeSet<WorkloadKey>>>,
}

impl Workloads {
    pub fn get(&self, key: &WorkloadKey) -> Option<&Arc<LiveWorkload>> {
        self.all.get(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &WorkloadKey> {
        self.all.keys()
    }

    /// How many pods the workloads of a namespace want. An empty name stands for all namespaces.
    pub fn pods_wanted(&self, namespace: &str) -> i64 {
        let within = self.all.values().filter(|workload| namespace.is_empty() || workload.key.namespace == namespace);
        within.fold(0, |sum: i64, workload| sum.saturating_add(workload.wanted))
    }

    /// The workloads that Helm's annotations give to this release.
    pub fn annotated_for(&self, namespace: &str, release: &str) -> impl Iterator<Item = &Arc<LiveWorkload>> {
        let keys = self.by_release.get(&(namespace.to_owned(), release.to_owned()));
        keys.into_iter().flatten().filter_map(|key| self.all.get(key)).filter(|workload| !workload.is_controlled)
    }

    pub(super) fn insert(&mut self, workload: Arc<LiveWorkload>) {
        let earlier_release = self.all.get(&workload.key).and_then(|earlier| earlier.release.as_ref());
        // Nearly every update is to the status, and then the index need not be copied.
        if earlier_release != workload.release.as_ref() {
            self.unindex(&workload.key);
            if let Some(release) = &workload.release {
                Arc::make_mut(&mut self.by_release).entry(release.clone()).or_default().insert(workload.key.clone());
            }
        }
        self.all.insert(workload);
    }

    pub(super) fn remove(&mut self, workload: &LiveWorkload) {
        self.unindex(&workload.key);
        self.all.remove(workload);
    }

    pub(super) fn clear(&mut self, feed: Feed) {
        self.all.clear(feed);
        let by_release = Arc::make_mut(&mut self.by_release);
        for keys in by_release.values_mut() {
            keys.retain(|key| self.all.contains_key(key));
        }
        by_release.retain(|_, keys| !keys.is_empty());
    }

    fn unindex(&mut self, key: &WorkloadKey) {
        let Some(release) = self.all.get(key).and_then(|workload| workload.release.as_ref()) else { return };
        let by_release = Arc::make_mut(&mut self.by_release);
        let Some(keys) = by_release.get_mut(release) else { return };
        keys.remove(key);
        if keys.is_empty() {
            by_release.remove(release);
        }
    }
}
