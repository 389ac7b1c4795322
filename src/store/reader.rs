//! The one reader of a release. It notes all that it gives out, and so can say which secrets that may hold.

mod finish;
mod messages;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use anyhow::Context as _;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::feed::Freshness;
use super::files::Files;
use super::lists::Store;
use super::live::{LiveRead, LiveSource};
use super::lookup::{ClusterObject, read_values_from};
use super::records::{RecordError, Reservation};
use super::references::{Caches, References};
use super::release::Release;
use super::secret_sources::UsedSecrets;
use super::shared_lists::Subscriptions;
use super::texts::{Author, Message, ReadTexts};
use crate::cluster::{Address, BlindSpot, Client, Error, Lookup, Resource, Result};
use crate::flux::{ApplierKey, Desired, HelmRelease, SourceKey, ValuesOrigins};
use crate::helm::{Object, Record, RecordMeta, Summary};
use crate::k8s::NodeState;
use crate::secrets::{Loaded, Secrets};

/// Serves one page, one examination or one plan. `finish` ends it.
pub struct ReleaseReader {
    references: References,
    /// For the objects in `valuesFrom` that no watch vouches for.
    values_freshness: Freshness,
    notes: Mutex<Notes>,
    subscriptions: Mutex<Subscriptions>,
}

/// Whose secrets count, besides those of the revisions that are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Revisions {
    /// Enough for what a controller or a pod says now.
    Newest,
    /// Needed for any revision's own values, because what is secret in one is secret in all.
    All,
}

#[derive(Clone, Default)]
struct Notes {
    secrets: Secrets,
    blind_spots: Vec<BlindSpot>,
    texts: ReadTexts,
    /// The records of each release that the reader is about, newest first.
    histories: Vec<Vec<RecordMeta>>,
    /// By the record's UID.
    summaries: BTreeMap<String, Arc<Summary>>,
    origins: Vec<ValuesOrigins>,
    /// Those whose errors have been given out.
    appliers: BTreeSet<ApplierKey>,
    used: UsedSecrets,
    /// Files that are about to be committed.
    committed: Vec<Arc<Files>>,
}

type Answer<T> = std::result::Result<T, RecordError>;

impl ReleaseReader {
    /// `freshness` is for the objects that are read only to learn their secrets.
    pub fn new(client: Client, caches: Arc<Caches>, freshness: Freshness) -> Self {
        Self {
            references: References::new(client, caches, freshness),
            values_freshness: Freshness::Fresh,
            notes: Mutex::default(),
            subscriptions: Mutex::default(),
        }
    }

    /// For a reader whose result is made again when the store changes. It reads no ConfigMap or Secret that the store
    /// shows to be as it was. `values_freshness` is for those in `valuesFrom` that the store does not show.
    pub fn relying_on(mut self, store: Arc<Store>, values_freshness: Freshness) -> Self {
        self.references.store = Some(store);
        Self { values_freshness, ..self }
    }

    /// Tells of changes to the pods and events that it has given out.
    pub fn take_subscriptions(&self) -> Subscriptions {
        std::mem::take(&mut self.subscriptions.lock())
    }

    pub fn client(&self) -> &Client {
        &self.references.client
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock()
    }

    /// Says which release is read. Anything of its HelmRelease may be shown from now on.
    pub fn about(&self, release: &Release, revisions: Revisions) {
        let helm_releases = release.hr.found().map_or(release.claimants.as_slice(), std::slice::from_ref);
        for hr in helm_releases {
            self.about_helm_release(hr);
        }
        let depth = if revisions == Revisions::All { usize::MAX } else { 1 };
        let mut notes = self.notes();
        notes.histories.push(release.records.iter().rev().take(depth).cloned().collect());
        notes.texts.claimed.extend(release.storage().filter(|_| !helm_releases.is_empty()).cloned());
    }

    /// The same for one whose records have not been listed.
    pub fn about_helm_release(&self, hr: &HelmRelease) {
        let mut notes = self.notes();
        let is_same = |known: &Arc<HelmRelease>| known.key == hr.key && known.resource_version == hr.resource_version;
        if !notes.texts.helm_releases.iter().any(is_same) {
            notes.texts.helm_releases.push(Arc::new(hr.clone()));
            notes.secrets.add(&Secrets::public([&*hr.key.name, &hr.key.namespace, &hr.wanted.release, &hr.chart_name]));
            notes.texts.messages.extend(Message::errors_in(&hr.conditions, Author::Controller));
        }
    }

    /// Says that a HelmRelease which is gone has made the release.
    pub fn note_abandoned(&self, release: &Release) {
        self.notes().texts.abandoned.extend(release.storage().cloned());
    }

    /// For facts that can hold no secret, such as a revision's status, its times and the names of its objects.
    pub async fn facts(&self, meta: &RecordMeta) -> Answer<Arc<Summary>> {
        Ok(self.references.caches.records.summary(meta).await?.into_unredacted().0)
    }

    /// The revision that a rollback has undone. `None` if `newest` is no rollback, or if that cannot be read.
    pub async fn last_attempt_before(&self, release: &Release, newest: &Summary) -> Option<Arc<Summary>> {
        let restored = newest.rollback_of()?;
        for meta in release.records.iter().rev().take_while(|meta| meta.revision > restored) {
            let summary = self.facts(meta).await.ok()?;
            if !summary.is_rollback() {
                return Some(summary);
            }
        }
        None
    }

    /// If it has to fetch the body, it drops that again.
    pub async fn summary(&self, meta: &RecordMeta) -> Answer<Arc<Summary>> {
        Ok(self.note_summary(self.references.caches.records.summary(meta).await?))
    }

    /// For someone who is likely to want the body next.
    pub async fn summary_keeping_body(&self, meta: &RecordMeta) -> Answer<Arc<Summary>> {
        Ok(self.note_summary(self.references.caches.records.summary_keeping_body(meta).await?))
    }

    /// Waits until there is memory to hold this record and its live objects. Dropping the result gives that back.
    pub async fn reserve(&self, meta: &RecordMeta) -> Option<Reservation<'_>> {
        self.references.caches.records.reserve(meta).await
    }

    pub fn has_summary(&self, meta: &RecordMeta) -> bool {
        self.references.caches.records.cached_summary(meta).is_some()
    }

    fn note_summary(&self, loaded: Loaded<Arc<Summary>>) -> Arc<Summary> {
        let summary = self.open(loaded);
        self.notes().summaries.insert(summary.meta.uid.clone(), summary.clone());
        summary
    }

    /// For reading through a history, which should not push out the decoded records that are on screen.
    pub async fn values(&self, meta: &RecordMeta) -> Answer<Arc<Value>> {
        let (values, summary) = self.open(self.references.caches.records.values(meta).await?);
        self.note_revision(&summary, values.clone());
        Ok(values)
    }

    fn note_revision(&self, summary: &Arc<Summary>, values: Arc<Value>) {
        let mut notes = self.notes();
        notes.secrets.add(&Secrets::among_values(values.clone()));
        notes.summaries.insert(summary.meta.uid.clone(), summary.clone());
        notes.texts.values.insert(summary.meta.uid.clone(), (summary.clone(), values));
    }

    pub async fn body(&self, meta: &RecordMeta) -> Answer<(Arc<Record>, Arc<Summary>)> {
        let (record, summary) = self.open(self.references.caches.records.body(meta).await?);
        self.note_revision(&summary, Arc::new(record.values().clone()));
        self.notes().texts.records.insert(meta.uid.clone(), record.clone());
        Ok((record, summary))
    }

    /// The same, with an error that says which revision it is.
    pub async fn record(&self, meta: &RecordMeta) -> anyhow::Result<Arc<Record>> {
        Ok(self.body(meta).await.with_context(|| format!("revision {} cannot be read", meta.revision))?.0)
    }

    /// The values that a HelmRelease asks for. `inline_wins` is how controllers up to 1.0 behave.
    pub async fn desired(&self, hr: &HelmRelease, deployed: Option<&Record>, inline_wins: bool) -> Desired {
        self.desired_with(hr, deployed, inline_wins, &BTreeMap::new()).await
    }

    /// The same, but the ConfigMaps and Secrets in `planned` count in place of those in the cluster.
    pub async fn desired_with(
        &self,
        hr: &HelmRelease,
        deployed: Option<&Record>,
        inline_wins: bool,
        planned: &BTreeMap<Address, Option<Value>>,
    ) -> Desired {
        self.about_helm_release(hr);
        let fetched = read_values_from(hr, async |address| match planned.get(address) {
            Some(object) => Ok(object.clone()),
            None => self.references.get(address, self.values_freshness).await,
        });
        let desired = Desired::compose(hr, &fetched.await, deployed.map(Record::values), inline_wins);
        let from_secrets = &desired.origins.secrets;
        self.note_document(&desired.values);
        let contents = from_secrets.contents.iter().map(Secrets::from_secret).collect();
        let mut notes = self.notes();
        notes.secrets.add(&self.references.caches.remember(&hr.key, &contents));
        notes.secrets.add(&Secrets::at_paths(from_secrets.paths.iter().cloned()));
        if !notes.origins.contains(&desired.origins) {
            notes.origins.push(desired.origins.clone());
        }
        desired
    }

    /// A ConfigMap or a Secret. A reader gets the same answer whenever it asks again.
    pub async fn reference(&self, address: &Address) -> Result<Option<Value>> {
        self.references.get(address, Freshness::Fresh).await
    }

    /// For a Secret that a Kustomization substitutes from.
    pub fn note_variables(&self, secret: &Value) {
        self.notes().secrets.add(&Secrets::substituted_from(secret));
    }

    /// What these files have in the clear is no secret, like the rest of Git.
    pub fn note_committed(&self, files: Arc<Files>) {
        self.notes().committed.push(files);
    }

    /// An answer for each object, in order. A kind that cannot be read is a blind spot of the release called `name`.
    pub async fn live(&self, objects: &[Object], source: LiveSource, name: impl Display) -> Vec<LiveRead> {
        self.live_beside(objects, source, name, |_| false).await
    }

    /// The same, for a caller who already reports some kinds as forbidden.
    pub async fn live_beside(
        &self,
        objects: &[Object],
        source: LiveSource,
        name: impl Display,
        is_reported: impl Fn(&Object) -> bool,
    ) -> Vec<LiveRead> {
        let found = self.references.caches.live.read(self.client(), objects, source).await;
        let mut errors = BTreeMap::new();
        for (object, found) in objects.iter().zip(&found) {
            match found {
                Ok(live) => live.iter().for_each(|live| self.note_object(live)),
                Err(error) if error.is_forbidden() && is_reported(object) => {}
                Err(error) => errors.extend([(&object.id.kind, error)]),
            }
        }
        for (kind, error) in errors {
            self.note_unread(format!("live {kind} objects of {name}"), error);
        }
        found
    }

    /// `None` if it does not exist.
    pub async fn object(&self, address: &Address) -> Result<Option<Value>> {
        Ok(self.client().get(address).await?.inspect(|object| self.note_object(object)))
    }

    /// `None` if it does not exist. The releases that have pods on one node share the read.
    pub async fn node(&self, name: &str) -> Result<Option<NodeState>> {
        let node = self.references.get(&Resource::NODE.at("", name), Freshness::Cached).await?;
        Ok(node.as_ref().and_then(NodeState::of))
    }

    /// An object at the newest version that is served. `None` if it does not exist.
    pub async fn find(&self, group: &str, kind: &str, namespace: &str, name: &str) -> Result<Option<ClusterObject>> {
        let address = match self.client().newest_resource(group, kind).await {
            Ok(resource) => resource.at(namespace, name),
            Err(Error::NotServed(_)) => return Ok(None),
            Err(error) => return Err(error),
        };
        Ok(self.object(&address).await?.map(|live| ClusterObject { address, live }))
    }

    /// A Kustomization, a ResourceSet or an umbrella release. The live one counts, since a parent may have patched it.
    pub async fn applier(&self, key: &ApplierKey) -> Result<Lookup<ClusterObject>> {
        unless_forbidden(key, self.find(key.kind.group(), key.kind.into(), &key.namespace, &key.name).await)
    }

    pub async fn source(&self, key: &SourceKey) -> Result<Lookup<ClusterObject>> {
        unless_forbidden(key, self.find(key.group(), &key.kind, &key.namespace, &key.name).await)
    }

    /// Takes the data out of something that another reader or a renderer has made.
    pub fn open<T>(&self, loaded: Loaded<T>) -> T {
        self.notes().secrets.open(loaded)
    }

    /// For the release's values as they are somewhere else, such as in an edit or in Git.
    pub fn note_values(&self, values: &Value) {
        self.note_document(values);
        self.notes().secrets.add(&Secrets::among_values(Arc::new(values.clone())));
    }

    /// For a document that came from somewhere else, such as a backup.
    pub fn note_document(&self, document: &Value) {
        let found = Secrets::in_document(document, &self.references.caches.rules);
        self.notes().secrets.add(&found);
    }

    pub fn note_unread(&self, what: impl Into<String>, why: impl ToString) {
        let spot = BlindSpot::new(what, why);
        let mut notes = self.notes();
        if !notes.blind_spots.contains(&spot) {
            notes.blind_spots.push(spot);
        }
    }

    /// All that could not be read so far.
    pub fn blind_spots(&self) -> Vec<BlindSpot> {
        self.notes().blind_spots.clone()
    }

    pub async fn newest_record_of(&self, hr: &HelmRelease) -> Option<RecordMeta> {
        self.references.newest_record_of(hr).await
    }
}

/// A tenant often may not read what the platform owns, and can go on without it. Any other error stays one.
fn unless_forbidden<T>(name: &impl ToString, read: Result<Option<T>>) -> Result<Lookup<T>> {
    match read {
        Err(error) if error.is_forbidden() => Ok(Lookup::Unread(BlindSpot::new(name.to_string(), error))),
        read => Ok(read?.into()),
    }
}
