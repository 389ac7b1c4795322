//! Reads the live objects of a manifest. Those of the open release are kept for as long as a watch vouches for them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::lookup::read_live;
use crate::cluster::{self, Client, limits};
use crate::helm::Object;
use crate::k8s::ObjectId;

/// Holds `None` for an object that is gone.
pub type LiveRead = cluster::Result<Option<Arc<Value>>>;

#[derive(Default)]
pub struct LiveObjects {
    cache: Mutex<LiveCache>,
}

#[derive(Default)]
struct LiveCache {
    /// The kinds and namespaces that are watched. No other object may be kept.
    watched: BTreeSet<(String, String)>,
    objects: HashMap<ObjectId, Option<Arc<Value>>>,
    /// A read that began before an eviction may be out of date, so it is not kept.
    evictions: u64,
}

impl LiveObjects {
    /// Returns an answer for each object, in order. Only the open release `uses_cache`.
    pub(super) async fn read(&self, client: &Client, objects: &[Object], uses_cache: bool) -> Vec<LiveRead> {
        limits::BATCH.run(objects.iter().map(|object| self.read_one(client, object, uses_cache))).await
    }

    async fn read_one(&self, client: &Client, object: &Object, uses_cache: bool) -> LiveRead {
        let evictions_before = {
            let cache = self.cache.lock();
            if uses_cache && let Some(found) = cache.objects.get(&object.id) {
                return Ok(found.clone());
            }
            cache.evictions
        };
        let found = read_live(client, object).await?.map(|found| Arc::new(found.live));
        let mut cache = self.cache.lock();
        let is_watched = cache.watched.contains(&(object.id.kind.clone(), object.id.namespace.clone()));
        if uses_cache && is_watched && cache.evictions == evictions_before {
            cache.objects.insert(object.id.clone(), found.clone());
        }
        Ok(found)
    }

    /// A watch has reported a change to one object. Without a name, any object of the kind may have changed.
    pub fn note_change(&self, kind: &str, namespace: &str, name: Option<&str>) {
        let mut cache = self.cache.lock();
        cache.objects.retain(|id, _| id.kind != kind || name.is_some_and(|name| id.name != name));
        cache.evictions += 1;
        cache.watched.insert((kind.into(), namespace.into()));
    }

    pub fn note_watch_ended(&self, kind: &str, namespace: &str) {
        let mut cache = self.cache.lock();
        cache.objects.retain(|id, _| id.kind != kind);
        cache.evictions += 1;
        cache.watched.remove(&(kind.into(), namespace.into()));
    }

    pub fn forget_all(&self) {
        let mut cache = self.cache.lock();
        cache.objects.clear();
        cache.evictions += 1;
        cache.watched.clear();
    }
}
