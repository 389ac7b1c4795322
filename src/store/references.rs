//! Reads the objects that a release refers to, each once, and shares the answers between releases: for a moment, or
//! for as long as a watch shows no change.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::cache::Cache;
use super::feed::Freshness;
use super::lists::Store;
use super::live::LiveObjects;
use super::records::Records;
use super::repositories::Repositories;
use super::shared_lists::{Kept, SharedLists};
use crate::cluster::{Address, Client, Read, Resource, Result};
use crate::flux::{HelmRelease, HrKey};
use crate::helm::{Driver, RecordMeta};
use crate::k8s::{Event, Labels, Pod, labels_at};
use crate::secrets::{Rules, Secrets};

/// Long enough for all the releases of one Kustomization to share a read of it.
const SHARED_FOR: Duration = Duration::from_secs(10);
const WATCHED_BYTES: usize = 4 << 20;

type Answer = Arc<OnceCell<Result<Option<Value>>>>;

/// What the readers of one cluster share.
pub struct Caches {
    pub records: Records,
    pub live: LiveObjects,
    pub(super) pods: SharedLists<LabelledPod>,
    pub(super) events: SharedLists<Event>,
    pub(super) git: Repositories,
    pub(super) rules: Arc<Rules>,
    answers: Mutex<HashMap<Address, (Instant, Answer)>>,
    /// The ConfigMaps and Secrets that a watch vouches for, as JSON text, by their address and version.
    watched: Cache<Arc<str>>,
    /// All that a HelmRelease's Secrets have held during this run. Events and pods keep a value after it has changed.
    past_secrets: Mutex<HashMap<HrKey, Secrets>>,
}

#[derive(Clone)]
pub(super) struct LabelledPod {
    pub pod: Pod,
    pub labels: Labels,
}

impl Kept for LabelledPod {
    fn of(object: &Value) -> Option<Self> {
        Some(Self { pod: Pod::new(object), labels: labels_at(object, "metadata.labels") })
    }
}

impl Kept for Event {
    fn of(object: &Value) -> Option<Self> {
        Self::new(object)
    }
}

impl Caches {
    /// Each of `clusters` gets an equal part of the memory.
    pub fn new(client: Client, rules: Arc<Rules>, clusters: usize, watches: bool) -> Self {
        Self {
            pods: SharedLists::new(client.clone(), watches),
            events: SharedLists::new(client.clone(), watches),
            watched: Cache::new(WATCHED_BYTES / clusters.max(1), 1),
            records: Records::new(client, rules.clone(), clusters),
            live: LiveObjects::default(),
            git: Repositories::default(),
            rules,
            answers: Mutex::default(),
            past_secrets: Mutex::default(),
        }
    }

    /// For when something has been applied or deployed, which may have taken a Secret that is newer than the answers.
    pub fn forget_references(&self) {
        self.answers.lock().clear();
    }

    /// For when a controller has said something that can quote these. Their watch may be behind its own.
    pub fn forget_secrets<'a>(&self, addresses: impl IntoIterator<Item = &'a Address>) {
        for address in addresses.into_iter().filter(|address| address.resource == Resource::SECRET) {
            self.answers.lock().remove(address);
            let prefix = versioned(address, "");
            self.watched.remove_where(|key| key.starts_with(&prefix));
        }
    }

    pub fn forget_all_secrets(&self) {
        self.watched.remove_where(|key| key.starts_with(&*Resource::SECRET.kind));
    }

    /// For after an action.
    pub fn forget_unwatched_lists(&self) {
        self.pods.forget_unwatched();
        self.events.forget_unwatched();
        self.live.forget_lists();
    }

    pub fn forget_all_but(&self, exists: impl Fn(&HrKey) -> bool) {
        self.pods.sweep();
        self.events.sweep();
        self.past_secrets.lock().retain(|key, _| exists(key));
        self.answers.lock().retain(|_, (asked, _)| asked.elapsed() < SHARED_FOR);
    }

    /// Adds to what the HelmRelease's Secrets have held, and returns all of that.
    pub(super) fn remember(&self, key: &HrKey, secrets: &Secrets) -> Secrets {
        let mut past_secrets = self.past_secrets.lock();
        let past_secrets = past_secrets.entry(key.clone()).or_default();
        past_secrets.add(secrets);
        past_secrets.clone()
    }

    fn shared_answer(&self, address: &Address) -> Answer {
        let mut answers = self.answers.lock();
        let (asked, answer) = answers.entry(address.clone()).or_insert_with(|| (Instant::now(), Answer::default()));
        if asked.elapsed() >= SHARED_FOR {
            (*asked, *answer) = (Instant::now(), Answer::default());
        }
        answer.clone()
    }

    /// The object is read after its list has shown this version, so the answer is at least as new.
    async fn at_version(&self, client: &Client, address: &Address, version: &str) -> Result<Option<Value>> {
        let read = async {
            match client.get(address).await {
                // A list leaves some objects out, and then it will show none of their changes.
                Ok(object) if object.is_none() == version.is_empty() => {
                    let text = object.unwrap_or_default().to_string();
                    Ok((Arc::from(text.as_str()), text.len() + address.name.len() + address.namespace.len()))
                }
                unvouched => Err(unvouched),
            }
        };
        match self.watched.get_or_make(&versioned(address, version), read).await {
            Ok(text) => Ok(serde_json::from_str(&text)?),
            Err(unvouched) => unvouched,
        }
    }
}

fn versioned(address: &Address, version: &str) -> String {
    format!("{}/{}/{}@{version}", address.resource.kind, address.namespace, address.name)
}

/// One reader's way to the cluster. It gets the same answer whenever it asks again.
pub(super) struct References {
    pub client: Client,
    pub caches: Arc<Caches>,
    pub freshness: Freshness,
    /// Its watches vouch for the ConfigMaps and Secrets that have been read before.
    pub store: Option<Arc<Store>>,
    answers: Mutex<HashMap<Address, Answer>>,
}

impl References {
    pub fn new(client: Client, caches: Arc<Caches>, freshness: Freshness) -> Self {
        Self { client, caches, freshness, store: None, answers: Mutex::default() }
    }

    pub async fn get(&self, address: &Address, freshness: Freshness) -> Result<Option<Value>> {
        let holds_data = [Resource::SECRET, Resource::CONFIG_MAP].contains(&address.resource);
        let version = self.store.as_ref().filter(|_| holds_data).and_then(|store| store.version_of(address));
        let first_answer = || match freshness {
            Freshness::Cached if version.is_none() => self.caches.shared_answer(address),
            Freshness::Cached | Freshness::Fresh => Answer::default(),
        };
        let answer = self.answers.lock().entry(address.clone()).or_insert_with(first_answer).clone();
        let read = async || match version {
            Some(version) => self.caches.at_version(&self.client, address, version).await,
            None => self.client.get(address).await,
        };
        answer.get_or_init(read).await.clone()
    }

    /// An object of Flux's, at the newest version that is served.
    pub async fn object(&self, group: &str, kind: &str, namespace: &str, name: &str) -> Result<Option<Value>> {
        let resource = self.client.newest_resource(group, kind).await?;
        self.get(&resource.at(namespace, name), self.freshness).await
    }

    /// The record that a HelmRelease's status names, for one whose records have not been listed.
    pub async fn newest_record_of(&self, hr: &HelmRelease) -> Option<RecordMeta> {
        let claim = hr.recorded.as_ref().filter(|_| !hr.is_remote)?;
        let name = format!("sh.helm.release.v1.{}.v{}", claim.release, hr.known_revision?);
        let text = self.client.get_text(&Resource::SECRET.at(&claim.storage_namespace, &name), &Read::Metadata).await;
        RecordMeta::parse(Driver::Secret, &text.ok()?)
    }
}
