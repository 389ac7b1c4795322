//! Fetches Helm's records on demand. Summaries are small and kept. Bodies go in caches that are bounded by bytes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::cache::Cache;
use super::cpu_pool;
use crate::cluster::{self, Client, Read};
use crate::helm::{DecodeError, Record, RecordMeta, Summary};
use crate::json::{Json, hash_of};
use crate::secrets::{Loaded, Rules, Secrets};

/// A record takes about seven times the memory once decoded, so most are held as they came.
const FETCHED_BYTES: usize = 8 << 20;
const DECODED_BYTES: usize = 8 << 20;
/// Every look at a release in trouble needs its values, so they outlast the rest of the record.
const VALUES_BYTES: usize = 4 << 20;
/// The records that are held whole beside their live objects, as they were fetched: a few dozen, or two large ones.
const RESERVED_BYTES: u32 = 1 << 20;
/// A diff needs two records however large they are.
const ALWAYS_KEPT: usize = 2;
/// Two records that share a lock are fetched one after the other, so there are far more locks than fetches in flight.
const FETCH_LOCKS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Unreadable(#[from] DecodeError),
    #[error(transparent)]
    Unavailable(#[from] cluster::Error),
    /// Decoding panicked. That says nothing about the record, so nobody may be told to delete it.
    #[error("an internal error in hrtop stopped it from being decoded")]
    Internal,
}

type Answer<T> = Result<Loaded<T>, RecordError>;
type Decoded = (Arc<Record>, Loaded<Arc<Summary>>);

pub struct Records {
    client: Client,
    rules: Arc<Rules>,
    /// These four are by the record's UID.
    summaries: Mutex<HashMap<String, CachedSummary>>,
    fetched: Cache<Fetched>,
    /// As JSON text, which takes a fraction of the memory. Each comes with the record's resourceVersion.
    values: Cache<(String, Arc<str>)>,
    decoded: Cache<Arc<Record>>,
    pinned: Mutex<Option<Arc<Record>>>,
    reserved: Semaphore,
    /// Whoever wants a record that is being fetched waits for that fetch instead of starting another.
    fetch_locks: Vec<tokio::sync::Mutex<()>>,
}

struct CachedSummary {
    resource_version: String,
    summary: Answer<Arc<Summary>>,
}

/// A record as the server sent it.
#[derive(Clone)]
struct Fetched {
    meta: RecordMeta,
    text: Bytes,
}

/// Memory for one record in a pass over many, which should leave the caches as it found them.
pub struct Reservation<'a> {
    records: &'a Records,
    /// The record that was fetched for it.
    uid: Option<String>,
    _permit: SemaphorePermit<'a>,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let is_own = |uid: &str| self.uid.as_deref() == Some(uid);
        self.records.fetched.remove_where(is_own);
        self.records.decoded.remove_where(is_own);
    }
}

impl Records {
    /// Each of `clusters` gets an equal part of the caches' bytes.
    pub fn new(client: Client, rules: Arc<Rules>, clusters: usize) -> Self {
        Self {
            client,
            rules,
            summaries: Mutex::default(),
            fetched: Cache::new(FETCHED_BYTES / clusters.max(1), ALWAYS_KEPT),
            values: Cache::new(VALUES_BYTES / clusters.max(1), ALWAYS_KEPT),
            decoded: Cache::new(DECODED_BYTES / clusters.max(1), ALWAYS_KEPT),
            pinned: Mutex::default(),
            reserved: Semaphore::new(RESERVED_BYTES as usize),
            fetch_locks: (0..FETCH_LOCKS).map(|_| tokio::sync::Mutex::new(())).collect(),
        }
    }

    async fn lock(&self, meta: &RecordMeta) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        let lock = self.fetch_locks.get(hash_of(&meta.uid) as usize % FETCH_LOCKS)?;
        Some(lock.lock().await)
    }

    /// If it has to fetch the body, it drops that again.
    pub(super) async fn summary(&self, meta: &RecordMeta) -> Answer<Arc<Summary>> {
        let _lock = self.lock(meta).await;
        if let Some(summary) = self.cached_summary(meta) {
            return summary;
        }
        let (_, summary) = self.decode(self.fetch(meta).await?).await?;
        Ok(summary)
    }

    /// For someone who is likely to want the body next: a body that has to be fetched is kept.
    pub(super) async fn summary_keeping_body(&self, meta: &RecordMeta) -> Answer<Arc<Summary>> {
        match self.cached_summary(meta) {
            Some(summary) => summary,
            None => Ok(self.values(meta).await?.map_unredacted(|(_, summary)| summary)),
        }
    }

    /// For reading through a history, which should not push out the decoded records that are on screen.
    pub(super) async fn values(&self, meta: &RecordMeta) -> Answer<(Arc<Value>, Arc<Summary>)> {
        let _lock = self.lock(meta).await;
        if let Some(summary) = self.cached_summary(meta).transpose()?
            && let Some(values) = self.cached_values(meta)
        {
            return Ok(summary.map_unredacted(|summary| (Arc::new(values), summary)));
        }
        let (record, summary) = self.decode_and_keep(meta).await?;
        Ok(summary.map_unredacted(|summary| (Arc::new(record.values().clone()), summary)))
    }

    /// A body that Helm has since pruned is still served while it is cached.
    pub(super) async fn body(&self, meta: &RecordMeta) -> Answer<(Arc<Record>, Arc<Summary>)> {
        let _lock = self.lock(meta).await;
        // Asked first, so that it counts as used even when the decoded record is at hand.
        self.cached_text(meta);
        if let Some(summary) = self.cached_summary(meta).transpose()?
            && let Some(record) = self.cached_record(meta)
        {
            return Ok(summary.map_unredacted(|summary| (record, summary)));
        }
        let (record, summary) = self.decode_and_keep(meta).await?;
        let bytes = record.weight();
        self.decoded.put(&meta.uid, record.clone(), bytes);
        Ok(summary.map_unredacted(|summary| (record, summary)))
    }

    /// Only the record's text tells its size, so that is fetched first. A failure is left for its reader to meet.
    pub(super) async fn reserve(&self, meta: &RecordMeta) -> Option<Reservation<'_>> {
        let was_cached = self.cached_text(meta).is_some();
        let bytes = {
            let _lock = self.lock(meta).await;
            self.kept_text(meta).await.ok()?.text.len()
        };
        let bytes = u32::try_from(bytes).unwrap_or(u32::MAX).min(RESERVED_BYTES);
        let permit = self.reserved.acquire_many(bytes).await.ok()?;
        Some(Reservation { records: self, uid: (!was_cached).then(|| meta.uid.clone()), _permit: permit })
    }

    async fn kept_text(&self, meta: &RecordMeta) -> cluster::Result<Fetched> {
        if let Some(fetched) = self.cached_text(meta) {
            return Ok(fetched);
        }
        let fetched = self.fetch(meta).await?;
        self.fetched.put(&meta.uid, fetched.clone(), fetched.text.len());
        Ok(fetched)
    }

    fn cached_text(&self, meta: &RecordMeta) -> Option<Fetched> {
        self.fetched.get(&meta.uid).filter(|fetched| is_same_version(&fetched.meta, meta))
    }

    fn cached_values(&self, meta: &RecordMeta) -> Option<Value> {
        let (_, text) = self.values.get(&meta.uid).filter(|(version, _)| *version == meta.resource_version)?;
        serde_json::from_str(&text).ok()
    }

    fn cached_record(&self, meta: &RecordMeta) -> Option<Arc<Record>> {
        let pinned = self.pinned.lock().clone();
        self.decoded.get(&meta.uid).into_iter().chain(pinned).find(|record| is_same_version(&record.meta, meta))
    }

    pub(super) fn cached_summary(&self, meta: &RecordMeta) -> Option<Answer<Arc<Summary>>> {
        let summaries = self.summaries.lock();
        let cached = summaries.get(&meta.uid)?;
        (cached.resource_version == meta.resource_version).then(|| cached.summary.clone())
    }

    async fn fetch(&self, meta: &RecordMeta) -> cluster::Result<Fetched> {
        let text =
            self.client.get_text(&meta.address(), &Read::DataNotOlderThan(meta.resource_version.clone())).await?;
        Ok(Fetched { meta: meta.clone(), text })
    }

    async fn decode_and_keep(&self, meta: &RecordMeta) -> Result<Decoded, RecordError> {
        let (record, summary) = self.decode(self.kept_text(meta).await?).await?;
        let values = record.values().to_string();
        let bytes = values.len() + meta.uid.len() + meta.resource_version.len();
        self.values.put(&meta.uid, (meta.resource_version.clone(), values.into()), bytes);
        Ok((record, summary))
    }

    async fn decode(&self, fetched: Fetched) -> Result<Decoded, RecordError> {
        let meta = fetched.meta.clone();
        let rules = self.rules.clone();
        let cached = self.cached_summary(&meta).transpose()?;
        let decoding = cpu_pool::run(move || {
            let record = Record::parse(fetched.meta, &fetched.text)?;
            // These are parsed here even when the summary is known, so that no caller does it on its own thread.
            record.manifest();
            record.hooks();
            let summary = cached.unwrap_or_else(|| summarise(&record, &rules));
            Ok((Arc::new(record), summary))
        });
        let decoded = decoding.await.unwrap_or(Err(RecordError::Internal));
        let summary = decoded.clone().map(|(_, summary)| summary);
        self.summaries.lock().insert(meta.uid, CachedSummary { resource_version: meta.resource_version, summary });
        decoded
    }

    /// Keeps one body whatever else is fetched: the last good revision of a release that is looping.
    pub fn pin(&self, record: Arc<Record>) {
        *self.pinned.lock() = Some(record);
    }

    /// The records whose bodies are in memory, whether or not the cluster still has them.
    pub fn remembered(&self) -> impl Iterator<Item = RecordMeta> {
        let pinned = self.pinned.lock().as_ref().map(|record| record.meta.clone());
        self.fetched.values().into_iter().map(|fetched| fetched.meta).chain(pinned)
    }

    /// Drops the summaries of records that are gone, unless their bodies are in memory.
    pub fn forget_all_but(&self, exists: impl Fn(&str) -> bool) {
        let remembered: HashSet<String> = self.remembered().map(|meta| meta.uid).collect();
        self.summaries.lock().retain(|uid, _| exists(uid) || remembered.contains(uid));
    }
}

fn summarise(record: &Record, rules: &Rules) -> Loaded<Arc<Summary>> {
    let objects = record.all_manifests().flat_map(|manifest| &manifest.objects);
    let bodies: Vec<&Value> = objects.map(|object| &object.body).collect();
    let mut secrets = Secrets::of_revision(record.values(), record.body.at("chart.values"), &bodies, rules);
    for document in record.all_manifests().flat_map(|manifest| &manifest.unparsed) {
        secrets.add(&Secrets::in_text(&document.text, rules));
    }
    secrets.add(&Secrets::public(record.public_names()));
    Loaded::new(Arc::new(Summary::of(record)), secrets)
}

fn is_same_version(one: &RecordMeta, other: &RecordMeta) -> bool {
    one.uid == other.uid && one.resource_version == other.resource_version
}
