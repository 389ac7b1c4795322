//! Reads the live objects of a manifest. Those of the open release are kept for as long as a watch vouches for them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::lookup::{locate, read_live};
use crate::cluster::{self, Client, Query, limits, parse_object};
use crate::helm::Object;
use crate::k8s::{MANAGED_BY, ObjectId};

/// Holds `None` for an object that is gone.
pub type LiveRead = cluster::Result<Option<Arc<Value>>>;

/// Where live objects are read from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LiveSource {
    /// One request for each.
    Fresh,
    /// The same, but an earlier answer will do if a watch vouches for it. Only the open release's objects are watched.
    Watched,
    /// One list for each kind and namespace, for a command that reads those of every release.
    Listed,
}

/// The objects of one list that nobody has taken yet, by name.
type Untaken = OnceCell<Mutex<HashMap<String, Box<[u8]>>>>;

#[derive(Default)]
pub struct LiveObjects {
    cache: Mutex<LiveCache>,
    lists: Mutex<HashMap<Query, Arc<Untaken>>>,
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
    /// Returns an answer for each object, in order.
    pub(super) async fn read(&self, client: &Client, objects: &[Object], source: LiveSource) -> Vec<LiveRead> {
        let read = async |object| {
            if source == LiveSource::Listed
                && let Some(live) = self.take_listed(client, object).await
            {
                return Ok(Some(Arc::new(live)));
            }
            self.read_one(client, object, source == LiveSource::Watched).await
        };
        limits::BATCH.run(objects.iter().map(read)).await
    }

    /// `None` says nothing about the object: the list may be forbidden, or the object may have lost Helm's label.
    async fn take_listed(&self, client: &Client, object: &Object) -> Option<Value> {
        let address = locate(client, object).await.ok()?.filter(|address| address.resource.namespaced)?;
        let query = address.resource.all().within(&address.namespace).labelled(format!("{MANAGED_BY}=Helm")).cached();
        let untaken = self.lists.lock().entry(query.clone()).or_default().clone();
        let list = async || {
            let items = client.list_text(&query).await.map(|listing| listing.items).unwrap_or_default();
            Mutex::new(items.iter().filter_map(|text| Some((name_in(text)?, text.as_ref().into()))).collect())
        };
        let text = untaken.get_or_init(list).await.lock().remove(&address.name)?;
        parse_object(&address.resource, &text).ok()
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

    pub fn forget_lists(&self) {
        self.lists.lock().clear();
    }

    pub fn forget_all(&self) {
        let mut cache = self.cache.lock();
        cache.objects.clear();
        cache.evictions += 1;
        cache.watched.clear();
    }
}

fn name_in(object: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    #[derive(Deserialize)]
    struct WithMetadata {
        metadata: Named,
    }
    serde_json::from_slice::<WithMetadata>(object).ok().map(|object| object.metadata.name)
}
