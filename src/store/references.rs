//! Reads the objects that a release refers to, each once, and shares the answers between releases for a moment.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::live::LiveObjects;
use super::records::Records;
use super::repositories::Repositories;
use crate::cluster::{Address, Client, Read, Resource, Result};
use crate::flux::{HelmRelease, HrKey};
use crate::helm::{Driver, RecordMeta};
use crate::secrets::{Rules, Secrets};

/// Long enough for all the releases of one Kustomization to share a read of it.
const SHARED_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Fresh,
    /// An answer will do if it is seconds old, or if a watch vouches for it.
    Cached,
}

type Answer = Arc<OnceCell<Result<Option<Value>>>>;

/// What the readers of one cluster share.
pub struct Caches {
    pub records: Records,
    pub live: LiveObjects,
    pub(super) git: Repositories,
    pub(super) rules: Arc<Rules>,
    answers: Mutex<HashMap<Address, (Instant, Answer)>>,
    /// All that a HelmRelease's Secrets have held during this run. Events and pods keep a value after it has changed.
    past_secrets: Mutex<HashMap<HrKey, Secrets>>,
}

impl Caches {
    /// Each of `clusters` gets an equal part of the memory for records.
    pub fn new(client: Client, rules: Arc<Rules>, clusters: usize) -> Self {
        Self {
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

    pub fn forget_all_but(&self, exists: impl Fn(&HrKey) -> bool) {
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
}

/// One reader's way to the cluster. It gets the same answer whenever it asks again.
pub(super) struct References {
    pub client: Client,
    pub caches: Arc<Caches>,
    pub freshness: Freshness,
    answers: Mutex<HashMap<Address, Answer>>,
}

impl References {
    pub fn new(client: Client, caches: Arc<Caches>, freshness: Freshness) -> Self {
        Self { client, caches, freshness, answers: Mutex::default() }
    }

    pub async fn get(&self, address: &Address, freshness: Freshness) -> Result<Option<Value>> {
        let first_answer = || match freshness {
            Freshness::Fresh => Answer::default(),
            Freshness::Cached => self.caches.shared_answer(address),
        };
        let answer = self.answers.lock().entry(address.clone()).or_insert_with(first_answer).clone();
        answer.get_or_init(|| self.client.get(address)).await.clone()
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
