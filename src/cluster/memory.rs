//! A cluster held in memory, for files and the demo. It stores objects; it does not default, validate or apply.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::{
    Address, Change, Cluster, Error, Event, Listing, Query, Read, Resource, Result, Selector, Served, Write, group_of,
};
use crate::json::Json;
use crate::text::stamp;

/// How far back a watch can start.
const REMEMBERED_CHANGES: usize = 256;

/// Group, kind, namespace and name.
type Key = (String, String, String, String);

pub struct Memory {
    store: Mutex<Store>,
    changes: broadcast::Sender<Changed>,
    logs: HashMap<String, String>,
    is_dump: bool,
}

#[derive(Default)]
struct Store {
    objects: BTreeMap<Key, Arc<Value>>,
    resources: BTreeSet<Resource>,
    version: u64,
    recent: VecDeque<Changed>,
}

#[derive(Clone)]
struct Changed {
    version: u64,
    object: Arc<Value>,
    deleted: bool,
}

impl Memory {
    pub fn new(objects: Vec<Value>) -> Self {
        let memory = Self::holding(objects, false);
        let always = [Resource::SECRET, Resource::CONFIG_MAP, Resource::POD, Resource::DEPLOYMENT, Resource::JOB];
        memory.store().resources.extend(always);
        memory
    }

    pub fn of_dump(objects: Vec<Value>) -> Self {
        Self::holding(objects, true)
    }

    /// Logs by `namespace/pod`.
    pub fn with_logs(self, logs: HashMap<String, String>) -> Self {
        Self { logs, ..self }
    }

    fn holding(objects: Vec<Value>, is_dump: bool) -> Self {
        let memory = Self {
            store: Mutex::default(),
            changes: broadcast::channel(REMEMBERED_CHANGES).0,
            logs: HashMap::new(),
            is_dump,
        };
        for object in objects {
            memory.save(&mut memory.store(), object, false);
        }
        memory
    }

    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn save(&self, store: &mut Store, mut object: Value, deleted: bool) -> Arc<Value> {
        store.version += 1;
        object.put(&["metadata", "resourceVersion"], store.version.to_string());
        if object.uid().is_empty() {
            object.put(&["metadata", "uid"], format!("memory-{}", store.version));
        }
        let (api_version, kind) = (object.text("apiVersion").to_owned(), object.kind().to_owned());
        let key = (group_of(&api_version).into(), kind.clone(), object.namespace().into(), object.name().into());
        let plural = format!("{}s", kind.to_lowercase()).into();
        store.resources.insert(Resource {
            api_version: api_version.into(),
            kind: kind.into(),
            plural,
            namespaced: !object.namespace().is_empty(),
        });
        let change = Changed { version: store.version, object: Arc::new(object), deleted };
        if deleted {
            store.objects.remove(&key);
        } else {
            store.objects.insert(key, change.object.clone());
        }
        if store.recent.len() == REMEMBERED_CHANGES {
            store.recent.pop_front();
        }
        store.recent.push_back(change.clone());
        // An error only says that nobody is watching.
        self.changes.send(change.clone()).ok();
        change.object
    }

    fn missing(&self, address: &Address) -> Error {
        if self.is_dump { Error::NotInFile } else { Error::api(404, format!("{address} not found")) }
    }
}

fn key_of(address: &Address) -> Key {
    (
        address.resource.group().into(),
        address.resource.kind.to_string(),
        address.namespace.clone(),
        address.name.clone(),
    )
}

fn filter(query: &Query) -> Result<impl Fn(&Value) -> bool + use<>> {
    let parse = |text: &str| text.parse::<Selector>().map_err(|cause| Error::api(400, cause));
    let (labels, fields, query) = (parse(&query.labels)?, parse(&query.fields)?, query.clone());
    Ok(move |object: &Value| {
        object.kind() == query.resource.kind
            && group_of(object.text("apiVersion")) == query.resource.group()
            && (query.namespace.is_empty() || object.namespace() == query.namespace)
            && labels.matches(|key| object.label(key))
            && fields.matches(|path| Some(object.text(path)))
    })
}

fn text_of(object: &Value, metadata_only: bool) -> Bytes {
    if metadata_only { json!({"metadata": object.at("metadata")}).to_string() } else { object.to_string() }.into()
}

fn changed(current: &Value, change: &Change) -> Result<Value> {
    let mut next = current.clone();
    match change {
        Change::Create(_) => {
            return Err(Error::api(409, format!("{}/{} already exists", current.kind(), current.name())));
        }
        Change::Apply(_) => return Err(Error::api(415, "server-side apply needs a real API server")),
        Change::Replace(object) => next = object.clone(),
        Change::MergePatch(patch) => json_patch::merge(&mut next, patch),
        Change::JsonPatch(patch) => {
            let patch: json_patch::Patch = serde_json::from_value(patch.clone())?;
            json_patch::patch(&mut next, &patch).map_err(|error| Error::api(422, error.to_string()))?;
        }
        Change::Delete { uid, resource_version } => {
            next.put(&["metadata", "uid"], uid.as_str());
            next.put(&["metadata", "resourceVersion"], resource_version.as_str());
        }
    }
    if ["metadata.uid", "metadata.resourceVersion"]
        .iter()
        .any(|path| next.some_text(path).is_some_and(|sent| sent != current.text(path)))
    {
        return Err(Error::api(409, format!("{}/{} has been modified", current.kind(), current.name())));
    }
    next.put(&["metadata", "uid"], current.uid());
    if next.at("spec") != current.at("spec") {
        next.put(&["metadata", "generation"], current.int("metadata.generation").unwrap_or_default() + 1);
    }
    Ok(next)
}

#[async_trait]
impl Cluster for Memory {
    async fn group_versions(&self) -> Result<Vec<String>> {
        let mut versions: Vec<String> =
            self.store().resources.iter().map(|resource| resource.api_version.to_string()).collect();
        versions.dedup();
        Ok(versions)
    }

    async fn resources(&self, group_version: &str) -> Result<Vec<Served>> {
        let store = self.store();
        let resources = store.resources.iter().filter(|resource| resource.api_version == group_version);
        Ok(resources.map(|resource| Served { resource: resource.clone(), is_stored: true }).collect())
    }

    async fn get(&self, address: &Address, read: &Read) -> Result<Bytes> {
        let found = self.store().objects.get(&key_of(address)).cloned();
        found.map(|object| text_of(&object, *read == Read::Metadata)).ok_or_else(|| self.missing(address))
    }

    async fn list(&self, query: &Query) -> Result<Listing> {
        let (store, is_wanted) = (self.store(), filter(query)?);
        if self.is_dump && !store.resources.iter().any(|held| held.kind == query.resource.kind) {
            return Err(Error::NotInFile);
        }
        let items = store.objects.values().filter(|object| is_wanted(object)).take(query.limit.unwrap_or(usize::MAX));
        Ok(Listing {
            items: items.map(|object| text_of(object, query.metadata_only)).collect(),
            version: store.version.to_string(),
        })
    }

    async fn watch(&self, query: &Query, version: &str, seconds: u64) -> Result<BoxStream<'static, Result<Event>>> {
        let expired = || Error::api(410, "the watch fell too far behind");
        let (store, is_wanted, metadata_only) = (self.store(), filter(query)?, query.metadata_only);
        let after: u64 = version.parse().unwrap_or_default();
        if store.recent.front().is_some_and(|oldest| oldest.version > after + 1) {
            return Err(expired());
        }
        let missed: Vec<_> = store.recent.iter().filter(|change| change.version > after).cloned().map(Ok).collect();
        let coming = futures::stream::unfold(self.changes.subscribe(), |mut changes| async {
            Some((changes.recv().await, changes))
        });
        let events = futures::stream::iter(missed).chain(coming).map(move |change| match change {
            Err(_) => Err(expired()),
            Ok(Changed { object, .. }) if !is_wanted(&object) => Ok(Event::Bookmark(text_of(&object, true))),
            Ok(Changed { object, deleted: true, .. }) => Ok(Event::Deleted(text_of(&object, metadata_only))),
            Ok(Changed { object, .. }) => Ok(Event::Applied(text_of(&object, metadata_only))),
        });
        Ok(events.take_until(tokio::time::sleep(Duration::from_secs(seconds))).boxed())
    }

    async fn log(&self, pod: &Address, _container: &str, _previous: bool) -> Result<String> {
        let log = self.logs.get(&format!("{}/{}", pod.namespace, pod.name)).cloned();
        if self.is_dump { Err(Error::NotInFile) } else { Ok(log.unwrap_or_default()) }
    }

    async fn write(&self, write: &Write) -> Result<Value> {
        if [Resource::ACCESS_REVIEW, Resource::SUBJECT_REVIEW, Resource::SELF_REVIEW].contains(&write.address.resource)
        {
            return Ok(json!({"status": {"allowed": true, "userInfo": {"username": "demo"}}}));
        }
        let mut store = self.store();
        let object = match (store.objects.get(&key_of(&write.address)), &write.change) {
            (Some(current), change) => changed(current, change)?,
            (None, Change::Create(object)) => {
                let mut object = object.clone();
                object.put(&["metadata", "creationTimestamp"], stamp(Timestamp::now()));
                object
            }
            (None, _) => return Err(self.missing(&write.address)),
        };
        let deleted = matches!(write.change, Change::Delete { .. });
        Ok(if write.dry_run { object } else { Value::clone(&self.save(&mut store, object, deleted)) })
    }

    fn is_dump(&self) -> bool {
        self.is_dump
    }
}
