//! Reads the live objects of a manifest. Those of the open release are kept for as long as a watch vouches for them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::StreamExt;
use serde_json::Value;

use crate::cluster::{self, Client};
use crate::helm::Object;
use crate::json::Json;
use crate::k8s::ObjectId;
use crate::secrets::{Loaded, Rules, Secrets};
use crate::store::read_live;

/// Over a distant link, each batch of this many reads costs one round trip.
pub(super) const CONCURRENCY: usize = 50;

/// Holds `None` for an object that is gone.
pub type LiveRead = cluster::Result<Option<Arc<Value>>>;

pub struct LiveObjects {
    client: Client,
    rules: Arc<Rules>,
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
    pub fn new(client: Client, rules: Arc<Rules>) -> Self {
        Self { client, rules, cache: Mutex::default() }
    }

    fn cache(&self) -> MutexGuard<'_, LiveCache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns an answer for each object, in order. Only the open release `uses_cache`.
    pub async fn read(&self, objects: &[Object], uses_cache: bool) -> Loaded<Vec<LiveRead>> {
        let reads: Vec<_> = objects.iter().map(|object| self.read_one(object, uses_cache)).collect();
        let found: Vec<LiveRead> = futures::stream::iter(reads).buffered(CONCURRENCY).collect().await;
        // A Secret that was edited by hand holds values that no record knows.
        let live_secrets = found.iter().flatten().flatten().filter(|live| live.kind() == "Secret");
        let secrets = live_secrets.map(|live| Secrets::in_document(live, &self.rules)).collect();
        Loaded::new(found, secrets)
    }

    async fn read_one(&self, object: &Object, uses_cache: bool) -> LiveRead {
        let evictions_before = {
            let cache = self.cache();
            if uses_cache && let Some(found) = cache.objects.get(&object.id) {
                return Ok(found.clone());
            }
            cache.evictions
        };
        let found = read_live(&self.client, object).await?.map(|(_, live)| Arc::new(live));
        let mut cache = self.cache();
        let is_watched = cache.watched.contains(&(object.id.kind.clone(), object.id.namespace.clone()));
        if uses_cache && is_watched && cache.evictions == evictions_before {
            cache.objects.insert(object.id.clone(), found.clone());
        }
        Ok(found)
    }

    /// A watch has reported a change to one object. Without a name, any object of the kind may have changed.
    pub(super) fn note_change(&self, kind: &str, namespace: &str, name: Option<&str>) {
        let mut cache = self.cache();
        cache.objects.retain(|id, _| id.kind != kind || name.is_some_and(|name| id.name != name));
        cache.evictions += 1;
        cache.watched.insert((kind.into(), namespace.into()));
    }

    pub(super) fn note_watch_ended(&self, kind: &str, namespace: &str) {
        let mut cache = self.cache();
        cache.objects.retain(|id, _| id.kind != kind);
        cache.evictions += 1;
        cache.watched.remove(&(kind.into(), namespace.into()));
    }

    pub(super) fn forget_all(&self) {
        let mut cache = self.cache();
        cache.objects.clear();
        cache.evictions += 1;
        cache.watched.clear();
    }
}
