//! The objects of one watched kind.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use super::feed::Feed;
use crate::flux::{ApplierKey, Controller, GitEvent, HelmRelease, HrKey, Kustomization, ListedName, Source, SourceKey};
use crate::k8s::{Event, LiveWorkload, Placement, WorkloadKey};

/// A kind that is listed and watched across the cluster.
pub trait Watched {
    type Key: Ord + Clone;

    fn key(&self) -> Self::Key;

    /// Whether a list of this feed would include the object.
    fn comes_from(&self, feed: Feed) -> bool;
}

/// Cloning it is cheap. The first change to a clone copies the index, but not the objects.
pub struct Objects<K: Watched>(Arc<BTreeMap<K::Key, Arc<K>>>);

impl<K: Watched> Objects<K> {
    pub fn insert(&mut self, object: Arc<K>) {
        Arc::make_mut(&mut self.0).insert(object.key(), object);
    }

    pub fn remove(&mut self, object: &K) {
        Arc::make_mut(&mut self.0).remove(&object.key());
    }

    /// Removes all that one feed gave.
    pub fn clear(&mut self, feed: Feed) {
        Arc::make_mut(&mut self.0).retain(|_, object| !object.comes_from(feed));
    }
}

impl<K: Watched> Deref for Objects<K> {
    type Target = BTreeMap<K::Key, Arc<K>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K: Watched> Clone for Objects<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Watched> Default for Objects<K> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl Watched for HelmRelease {
    type Key = HrKey;

    fn key(&self) -> HrKey {
        self.key.clone()
    }

    fn comes_from(&self, feed: Feed) -> bool {
        feed == Feed::HelmReleases(self.key.family)
    }
}

impl Watched for Source {
    type Key = SourceKey;

    fn key(&self) -> SourceKey {
        self.key.clone()
    }

    fn comes_from(&self, feed: Feed) -> bool {
        matches!(feed, Feed::Sources(kind) if self.key.is(kind))
    }
}

impl Watched for Controller {
    /// The namespace and the name.
    type Key = (String, String);

    fn key(&self) -> Self::Key {
        (self.namespace.clone(), self.name.clone())
    }

    fn comes_from(&self, feed: Feed) -> bool {
        if self.name == "helm-controller" { feed == Feed::NamedControllers } else { feed == Feed::LabelledControllers }
    }
}

impl Watched for Kustomization {
    type Key = ApplierKey;

    fn key(&self) -> ApplierKey {
        self.key.clone()
    }

    fn comes_from(&self, feed: Feed) -> bool {
        feed == Feed::Appliers(self.key.kind)
    }
}

impl Watched for LiveWorkload {
    type Key = WorkloadKey;

    fn key(&self) -> WorkloadKey {
        self.key.clone()
    }

    fn comes_from(&self, feed: Feed) -> bool {
        feed == Feed::workloads(self.key.kind)
    }
}

impl Watched for Event {
    /// The namespace, the name of the object that it is about, and its own name.
    type Key = (String, String, String);

    fn key(&self) -> Self::Key {
        (self.namespace.clone(), self.object.name.clone(), self.name.clone())
    }

    fn comes_from(&self, feed: Feed) -> bool {
        feed == Feed::DriftCorrections
    }
}

impl Watched for GitEvent {
    /// The object that it is about, and its own name.
    type Key = (ListedName, String);

    fn key(&self) -> Self::Key {
        (self.subject.clone(), self.name.clone())
    }

    fn comes_from(&self, feed: Feed) -> bool {
        feed == if self.subject.0 == "Kustomization" { Feed::ApplierEvents } else { Feed::Fetches }
    }
}

impl Watched for Placement {
    /// The pod's namespace and name.
    type Key = (String, String);

    fn key(&self) -> Self::Key {
        (self.namespace.clone(), self.pod.clone())
    }

    fn comes_from(&self, feed: Feed) -> bool {
        feed == Feed::Placements
    }
}
