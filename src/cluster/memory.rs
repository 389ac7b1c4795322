//! A cluster held in memory, for files and the demo. It stores objects; it does not default, validate or apply.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::api::{Cluster, Listing, LogStream, ServedKind, ServedVersion, WatchEvent, WatchStream};
use super::error::{Error, Result};
use super::request::{Address, Mutation, Query, Read, Resource, Write, group_of};
use super::selector::Selector;
use crate::json::Json;
use crate::text::stamp;

/// How far back a watch can start.
const REMEMBERED_CHANGES: usize = 256;

pub struct Memory {
    contents: Mutex<Contents>,
    /// Pod logs by `namespace/pod`.
    logs: HashMap<String, String>,
    /// By their URLs.
    artifacts: HashMap<String, Bytes>,
    is_dump: bool,
}

struct Contents {
    objects: BTreeMap<ObjectKey, Arc<Value>>,
    resources: BTreeSet<Resource>,
    /// The resourceVersion of the last write.
    version: u64,
    recent: VecDeque<SavedChange>,
    watchers: broadcast::Sender<SavedChange>,
}

/// It leaves out the API version, because an object is the same at all of them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ObjectKey {
    group: String,
    kind: String,
    namespace: String,
    name: String,
}

#[derive(Clone)]
struct SavedChange {
    version: u64,
    object: Arc<Value>,
    is_deletion: bool,
}

impl Memory {
    pub fn new(objects: Vec<Value>) -> Self {
        let memory = Self::with_objects(objects, false);
        let built_in = [Resource::SECRET, Resource::CONFIG_MAP, Resource::POD, Resource::DEPLOYMENT, Resource::JOB];
        memory.contents.lock().resources.extend(built_in);
        memory
    }

    pub fn of_dump(objects: Vec<Value>) -> Self {
        Self::with_objects(objects, true)
    }

    /// Sets the pods' logs, keyed by `namespace/pod`.
    pub fn with_logs(self, logs: HashMap<String, String>) -> Self {
        Self { logs, ..self }
    }

    pub fn with_artifacts(self, artifacts: HashMap<String, Bytes>) -> Self {
        Self { artifacts, ..self }
    }

    fn with_objects(objects: Vec<Value>, is_dump: bool) -> Self {
        let mut contents = Contents {
            objects: BTreeMap::new(),
            resources: BTreeSet::new(),
            version: 0,
            recent: VecDeque::new(),
            watchers: broadcast::Sender::new(REMEMBERED_CHANGES),
        };
        for object in objects {
            contents.save(object, false);
        }
        Self { contents: Mutex::new(contents), logs: HashMap::new(), artifacts: HashMap::new(), is_dump }
    }

    fn not_found(&self, address: &Address) -> Error {
        if self.is_dump { Error::NotInFile } else { Error::api(404, format!("{address} not found")) }
    }
}

impl Contents {
    /// Gives the object the next resourceVersion, stores or removes it, and tells the watchers.
    fn save(&mut self, mut object: Value, is_deletion: bool) -> Arc<Value> {
        self.version += 1;
        object.put(&["metadata", "resourceVersion"], self.version.to_string());
        if object.uid().is_empty() {
            object.put(&["metadata", "uid"], format!("memory-{}", self.version));
        }
        let resource = resource_of(&object);
        let key = ObjectKey::of(&resource.at(object.namespace(), object.name()));
        self.resources.insert(resource);

        let object = Arc::new(object);
        if is_deletion {
            self.objects.remove(&key);
        } else {
            self.objects.insert(key, object.clone());
        }

        let change = SavedChange { version: self.version, object: object.clone(), is_deletion };
        if self.recent.len() == REMEMBERED_CHANGES {
            self.recent.pop_front();
        }
        self.recent.push_back(change.clone());
        // An error only says that nobody is watching.
        let _ = self.watchers.send(change);
        object
    }
}

impl ObjectKey {
    fn of(address: &Address) -> Self {
        Self {
            group: address.resource.group().into(),
            kind: address.resource.kind.to_string(),
            namespace: address.namespace.clone(),
            name: address.name.clone(),
        }
    }
}

/// Helm's merge drops this default, and a server fills it in again. Without it, a plan would report its removal.
fn with_default_strategy(mut object: Value) -> Value {
    if object.kind() == "Deployment" && !object.at("spec.strategy.rollingUpdate").is_null() {
        object.put(&["spec", "strategy", "type"], "RollingUpdate");
    }
    object
}

/// The plural is a guess, which does no harm because no URL is built from it here.
fn resource_of(object: &Value) -> Resource {
    Resource {
        api_version: object.text("apiVersion").to_owned().into(),
        kind: object.kind().to_owned().into(),
        plural: format!("{}s", object.kind().to_lowercase()).into(),
        namespaced: !object.namespace().is_empty(),
    }
}

/// A query with its selectors parsed.
struct ParsedQuery {
    query: Query,
    labels: Selector,
    fields: Selector,
}

impl ParsedQuery {
    fn new(query: &Query) -> Result<Self> {
        let parse = |text: &str| text.parse::<Selector>().map_err(|cause| Error::api(400, cause));
        Ok(Self { query: query.clone(), labels: parse(&query.labels)?, fields: parse(&query.fields)? })
    }

    fn matches(&self, object: &Value) -> bool {
        let Query { resource, namespace, .. } = &self.query;
        object.kind() == resource.kind
            && group_of(object.text("apiVersion")) == resource.group()
            && (namespace.is_empty() || object.namespace() == namespace)
            && self.labels.matches(|key| object.label(key))
            && self.fields.matches(|path| Some(object.text(path)))
    }

    /// A change to an object outside the query becomes a bookmark, so that the watch keeps up with the version.
    fn event(&self, change: &SavedChange) -> WatchEvent {
        if !self.matches(&change.object) {
            return WatchEvent::Bookmark(text_of(&change.object, true));
        }
        let text = text_of(&change.object, self.query.metadata_only);
        if change.is_deletion { WatchEvent::Deleted(text) } else { WatchEvent::Applied(text) }
    }
}

fn text_of(object: &Value, metadata_only: bool) -> Bytes {
    let text = if metadata_only { json!({"metadata": object.at("metadata")}).to_string() } else { object.to_string() };
    text.into()
}

fn watch_expired() -> Error {
    Error::api(410, "the watch fell too far behind")
}

/// The object that results from a change to an existing one.
fn apply_change(current: &Value, change: &Mutation) -> Result<Value> {
    let mut next = current.clone();
    match change {
        Mutation::Create(_) => {
            return Err(Error::api(409, format!("{}/{} already exists", current.kind(), current.name())));
        }
        Mutation::Apply(_) => return Err(Error::api(415, "server-side apply needs a real API server")),
        Mutation::Replace(object) => next = object.clone(),
        Mutation::MergePatch(patch) => json_patch::merge(&mut next, patch),
        Mutation::JsonPatch(patch) => {
            let patch: json_patch::Patch = serde_json::from_value(patch.clone())?;
            json_patch::patch(&mut next, &patch).map_err(|error| Error::api(422, error.to_string()))?;
        }
        Mutation::Delete { uid, resource_version } | Mutation::DeleteAlone { uid, resource_version } => {
            next.put(&["metadata", "uid"], uid.as_str());
            next.put(&["metadata", "resourceVersion"], resource_version.as_str());
        }
    }
    // As in Kubernetes, a uid or a resourceVersion that the write carries is a precondition.
    for path in ["metadata.uid", "metadata.resourceVersion"] {
        if let Some(sent) = next.some_text(path)
            && sent != current.text(path)
        {
            return Err(Error::api(409, format!("{}/{} has been modified", current.kind(), current.name())));
        }
    }
    next.put(&["metadata", "uid"], current.uid());
    if next.at("spec") != current.at("spec") {
        next.put(&["metadata", "generation"], current.int("metadata.generation").unwrap_or_default() + 1);
    }
    Ok(next)
}

#[async_trait]
impl Cluster for Memory {
    async fn group_versions(&self) -> Result<Vec<ServedVersion>> {
        let contents = self.contents.lock();
        let mut versions: Vec<_> = contents.resources.iter().map(|resource| resource.api_version.to_string()).collect();
        versions.dedup();
        Ok(versions.into_iter().map(|group_version| ServedVersion { group_version, kinds: None }).collect())
    }

    async fn resources(&self, group_version: &str) -> Result<Vec<ServedKind>> {
        let contents = self.contents.lock();
        let resources = contents.resources.iter().filter(|resource| resource.api_version == group_version);
        Ok(resources.map(|resource| ServedKind { resource: resource.clone(), is_stored: true }).collect())
    }

    async fn get(&self, address: &Address, read: &Read) -> Result<Bytes> {
        let found = self.contents.lock().objects.get(&ObjectKey::of(address)).cloned();
        let Some(object) = found else { return Err(self.not_found(address)) };
        Ok(text_of(&object, *read == Read::Metadata))
    }

    async fn list(&self, query: &Query) -> Result<Listing> {
        let parsed = ParsedQuery::new(query)?;
        let contents = self.contents.lock();
        let has_kind = contents.resources.iter().any(|resource| resource.kind == query.resource.kind);
        if self.is_dump && !has_kind {
            return Err(Error::NotInFile);
        }
        let limit = query.limit.unwrap_or(usize::MAX);
        let matching = contents.objects.values().filter(|object| parsed.matches(object)).take(limit);
        let items = matching.map(|object| text_of(object, query.metadata_only)).collect();
        Ok(Listing { items, version: contents.version.to_string() })
    }

    async fn watch(&self, query: &Query, version: &str, seconds: u64) -> Result<WatchStream> {
        let parsed = ParsedQuery::new(query)?;
        let after: u64 = version.parse().unwrap_or_default();
        // The lock is held until the watch has subscribed, so that it misses no change.
        let contents = self.contents.lock();
        if contents.recent.front().is_some_and(|oldest| oldest.version > after + 1) {
            return Err(watch_expired());
        }
        let past: Vec<_> = contents.recent.iter().filter(|change| change.version > after).cloned().map(Ok).collect();
        let coming = futures::stream::unfold(contents.watchers.subscribe(), |mut receiver| async {
            let received = receiver.recv().await;
            Some((received, receiver))
        });
        let events = futures::stream::iter(past).chain(coming).map(move |received| match received {
            Ok(change) => Ok(parsed.event(&change)),
            Err(_) => Err(watch_expired()),
        });
        Ok(events.take_until(tokio::time::sleep(Duration::from_secs(seconds))).boxed())
    }

    async fn log(&self, pod: &Address, _container: &str, _previous: bool, _lines: usize) -> Result<String> {
        if self.is_dump {
            return Err(Error::NotInFile);
        }
        let key = format!("{}/{}", pod.namespace, pod.name);
        Ok(self.logs.get(&key).cloned().unwrap_or_default())
    }

    async fn follow_log(&self, pod: &Address, container: &str, lines: usize) -> Result<LogStream> {
        let log = self.log(pod, container, false, lines).await?;
        Ok(futures::stream::iter([Ok(log.into())]).boxed())
    }

    async fn write(&self, write: &Write) -> Result<Value> {
        let reviews = [Resource::ACCESS_REVIEW, Resource::SUBJECT_REVIEW, Resource::SELF_REVIEW];
        if reviews.contains(&write.address.resource) {
            return Ok(json!({"status": {"allowed": true, "userInfo": {"username": "demo"}}}));
        }
        let mut contents = self.contents.lock();
        let object = if let Some(current) = contents.objects.get(&ObjectKey::of(&write.address)) {
            with_default_strategy(apply_change(current, &write.change)?)
        } else if let Mutation::Create(object) = &write.change {
            let mut object = object.clone();
            object.put(&["metadata", "creationTimestamp"], stamp(Timestamp::now()));
            object
        } else {
            return Err(self.not_found(&write.address));
        };
        if write.dry_run {
            return Ok(object);
        }
        let is_deletion = write.change.body().is_none();
        let saved = contents.save(object, is_deletion);
        Ok(Value::clone(&saved))
    }

    fn stored_artifact(&self, url: &str) -> Option<Bytes> {
        self.artifacts.get(url).cloned()
    }

    fn is_dump(&self) -> bool {
        self.is_dump
    }
}
