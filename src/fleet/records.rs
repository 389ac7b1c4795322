//! Fetches record bodies on demand. Summaries are small and kept; bodies go in caches bounded by bytes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use bytes::Bytes;
use serde_json::Value;

use super::cache::Cache;
use super::heavy;
use crate::cluster::{self, Client, Read};
use crate::helm::{DecodeError, Record, RecordMeta, StorageKey, Summary};
use crate::json::{hash_of, weight};
use crate::mask::Rules;

/// A record takes about seven times the memory once decoded, so most are held as they came.
const FETCHED_BYTES: usize = 8 << 20;
const DECODED_BYTES: usize = 8 << 20;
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
    /// Each with its values.
    fetched: Cache<(Fetched, Arc<Value>)>,
    decoded: Cache<Arc<Record>>,
    pinned: Option<Arc<Record>>,
}

#[derive(Clone)]
struct Fetched {
    meta: RecordMeta,
    text: Bytes,
    arrived: Instant,
}

impl Records {
    pub fn new(client: Client, rules: Arc<Rules>) -> Self {
        Self {
            client,
            rules,
            held: Mutex::new(Held {
                summaries: HashMap::new(),
                fetched: Cache::new(FETCHED_BYTES),
                decoded: Cache::new(DECODED_BYTES),
                pinned: None,
            }),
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
            None => self.decode(self.fetch(meta).await?).await.map(|(_, summary)| summary),
        }
    }

    /// For reading through a history, which should not push out the decoded records that are on screen.
    pub async fn values(&self, meta: &RecordMeta) -> Result<(Arc<Value>, Arc<Summary>), RecordError> {
        let _turn = self.turn(meta).await;
        if let Some((summary, (_, values))) = self.known_summary(meta).transpose()?.zip(self.kept(meta)) {
            return Ok((values, summary));
        }
        let (record, summary) = self.decode_and_keep(self.fetch(meta).await?).await?;
        Ok((Arc::new(record.values().clone()), summary))
    }

    /// A body that Helm has since pruned is still served while it is cached.
    pub async fn body(&self, meta: &RecordMeta) -> Result<(Arc<Record>, Arc<Summary>), RecordError> {
        let _turn = self.turn(meta).await;
        let (kept, decoded) = (self.kept(meta), self.decoded(meta));
        if let Some((summary, record)) = self.known_summary(meta).transpose()?.zip(decoded) {
            return Ok((record, summary));
        }
        let fetched = match kept {
            Some((fetched, _)) => fetched,
            None => self.fetch(meta).await?,
        };
        let (record, summary) = self.decode_and_keep(fetched).await?;
        let bytes = record.weight();
        self.held().decoded.put(&meta.uid, record.clone(), bytes);
        Ok((record, summary))
    }

    fn kept(&self, meta: &RecordMeta) -> Option<(Fetched, Arc<Value>)> {
        self.held().fetched.get(&meta.uid).filter(|(fetched, _)| is_same_version(&fetched.meta, meta)).cloned()
    }

    fn decoded(&self, meta: &RecordMeta) -> Option<Arc<Record>> {
        let Held { decoded, pinned, .. } = &mut *self.held();
        decoded.get(&meta.uid).into_iter().chain(&*pinned).find(|record| is_same_version(&record.meta, meta)).cloned()
    }

    pub fn known_summary(&self, meta: &RecordMeta) -> Option<Result<Arc<Summary>, DecodeError>> {
        self.held()
            .summaries
            .get(&meta.uid)
            .filter(|(version, _)| *version == meta.resource_version)
            .map(|(_, summary)| summary.clone())
    }

    async fn fetch(&self, meta: &RecordMeta) -> cluster::Result<Fetched> {
        let text = self.client.get_text(&meta.address(), &Read::NotOlderThan(meta.resource_version.clone())).await?;
        // A copy, because a small reply would keep the connection's whole read buffer alive.
        Ok(Fetched { meta: meta.clone(), text: Bytes::copy_from_slice(&text), arrived: Instant::now() })
    }

    async fn decode_and_keep(&self, fetched: Fetched) -> Result<(Arc<Record>, Arc<Summary>), RecordError> {
        let (record, summary) = self.decode(fetched.clone()).await?;
        let (values, bytes) = (Arc::new(record.values().clone()), fetched.text.len() + weight(record.values()));
        self.held().fetched.put(&record.meta.uid, (fetched, values), bytes);
        Ok((record, summary))
    }

    async fn decode(
        &self,
        Fetched { meta, text, arrived }: Fetched,
    ) -> Result<(Arc<Record>, Arc<Summary>), RecordError> {
        let (own_meta, rules, known) = (meta.clone(), self.rules.clone(), self.known_summary(&meta).transpose()?);
        let decoding = heavy::run(move || {
            let mut record = Record::parse(own_meta, &text)?;
            record.arrived = arrived;
            // Parsed here even when the summary is known, so that no caller has to on its own thread.
            record.manifest();
            record.hooks();
            let summary = known.unwrap_or_else(|| Arc::new(Summary::of(&record, rules)));
            Ok((Arc::new(record), summary))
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
        let metas = held.fetched.values().map(|(fetched, _)| &fetched.meta);
        metas.chain(held.pinned.iter().map(|record| &record.meta)).filter(|meta| meta.key == *key).cloned().collect()
    }

    /// Drops the summaries of records that are gone, unless their bodies are held.
    pub fn forget_all_but(&self, exists: impl Fn(&str) -> bool) {
        let Held { summaries, fetched, pinned, .. } = &mut *self.held();
        summaries.retain(|uid, _| {
            exists(uid) || fetched.contains(uid) || pinned.as_ref().is_some_and(|record| record.meta.uid == *uid)
        });
    }
}

fn is_same_version(one: &RecordMeta, other: &RecordMeta) -> bool {
    (&one.uid, &one.resource_version) == (&other.uid, &other.resource_version)
}
