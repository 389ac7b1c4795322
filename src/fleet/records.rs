//! Fetches record bodies on demand. Summaries are small and kept; bodies go in a cache bounded by bytes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;

use super::decoders;
use crate::cluster::{self, Client, Read};
use crate::helm::{DecodeError, Record, RecordMeta, StorageKey, Summary};
use crate::json::hash_of;
use crate::mask::Rules;

const CACHE_BYTES: usize = 32 << 20;
/// A diff needs two bodies however large they are.
const ALWAYS_KEPT: usize = 2;
const TURNSTILES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Unreadable(#[from] DecodeError),
    #[error(transparent)]
    Unavailable(#[from] cluster::Error),
}

pub struct Records {
    client: Client,
    rules: Arc<Rules>,
    held: Mutex<Held>,
    /// Whoever wants a record that is being fetched waits for that fetch, not for another.
    turnstiles: Vec<tokio::sync::Mutex<()>>,
}

/// All by UID.
struct Held {
    summaries: HashMap<String, (String, Result<Arc<Summary>, DecodeError>)>,
    bodies: LruCache<String, (Arc<Record>, usize)>,
    bytes: usize,
    pinned: Option<Arc<Record>>,
}

impl Records {
    pub fn new(client: Client, rules: Arc<Rules>) -> Self {
        Self {
            client,
            rules,
            held: Mutex::new(Held { summaries: HashMap::new(), bodies: LruCache::unbounded(), bytes: 0, pinned: None }),
            turnstiles: (0..TURNSTILES).map(|_| tokio::sync::Mutex::new(())).collect(),
        }
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn turn(&self, meta: &RecordMeta) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        Some(self.turnstiles.get(hash_of(&meta.uid) as usize % TURNSTILES)?.lock().await)
    }

    /// Drops the body if it has to fetch one.
    pub async fn summary(&self, meta: &RecordMeta) -> Result<Arc<Summary>, RecordError> {
        let _turn = self.turn(meta).await;
        match self.known_summary(meta) {
            Some(known) => Ok(known?),
            None => self.fetch(meta).await.map(|(_, summary)| summary),
        }
    }

    /// A body that Helm has since pruned is still served while it is cached.
    pub async fn body(&self, meta: &RecordMeta) -> Result<(Arc<Record>, Arc<Summary>), RecordError> {
        let _turn = self.turn(meta).await;
        let cached = {
            let mut held = self.held();
            let pinned = held.pinned.clone().filter(|record| record.meta.uid == meta.uid);
            held.bodies.get(&meta.uid).map(|(record, _)| record.clone()).or(pinned)
        };
        if let Some(summary) = self.known_summary(meta).transpose()?
            && let Some(record) = cached.filter(|record| record.meta.resource_version == meta.resource_version)
        {
            return Ok((record, summary));
        }
        let (record, summary) = self.fetch(meta).await?;
        let (weight, mut held) = (record.weight(), self.held());
        held.bytes += weight;
        held.bytes -= held.bodies.put(meta.uid.clone(), (record.clone(), weight)).map_or(0, |(_, replaced)| replaced);
        while held.bytes > CACHE_BYTES && held.bodies.len() > ALWAYS_KEPT {
            held.bytes -= held.bodies.pop_lru().map_or(0, |(_, (_, weight))| weight);
        }
        Ok((record, summary))
    }

    pub fn known_summary(&self, meta: &RecordMeta) -> Option<Result<Arc<Summary>, DecodeError>> {
        self.held()
            .summaries
            .get(&meta.uid)
            .filter(|(version, _)| *version == meta.resource_version)
            .map(|(_, summary)| summary.clone())
    }

    async fn fetch(&self, meta: &RecordMeta) -> Result<(Arc<Record>, Arc<Summary>), RecordError> {
        let text = self.client.get_text(&meta.address(), &Read::NotOlderThan(meta.resource_version.clone())).await?;
        let (own_meta, rules) = (meta.clone(), self.rules.clone());
        let decoding = decoders::run(move || {
            let record = Record::parse(own_meta, &text)?;
            let summary = Summary::of(&record, rules);
            Ok((Arc::new(record), Arc::new(summary)))
        });
        let decoded = decoding.await.unwrap_or(Err(DecodeError::Corrupt("Helm data")));
        self.held()
            .summaries
            .insert(meta.uid.clone(), (meta.resource_version.clone(), decoded.clone().map(|(_, summary)| summary)));
        Ok(decoded?)
    }

    /// Keeps one body whatever else is fetched: the last good revision of a release that is looping.
    pub fn pin(&self, record: Arc<Record>) {
        self.held().pinned = Some(record);
    }

    /// The records of a release whose bodies are held, whether or not the cluster still has them.
    pub fn remembered(&self, key: &StorageKey) -> Vec<RecordMeta> {
        let held = self.held();
        let records = held.bodies.iter().map(|(_, (record, _))| record).chain(&held.pinned);
        records.filter(|record| record.meta.key == *key).map(|record| record.meta.clone()).collect()
    }

    /// Drops the summaries of records that are gone, unless their bodies are held.
    pub fn forget_all_but(&self, exists: impl Fn(&str) -> bool) {
        let Held { summaries, bodies, pinned, .. } = &mut *self.held();
        summaries.retain(|uid, _| {
            exists(uid) || bodies.contains(uid) || pinned.as_ref().is_some_and(|record| record.meta.uid == *uid)
        });
    }
}
