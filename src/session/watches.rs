//! The watches that only say when to look again: on the open release's objects, and on the objects that hold values.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use serde_json::Value;
use tokio::sync::{Notify, mpsc};

use super::reader::Reader;
use crate::cluster::{Address, Resource};
use crate::helm::Summary;
use crate::json::Json;
use crate::k8s::is_named_after;
use crate::store::{Release, ReleaseId};

/// A chart of very many kinds gets its rarest ones read but not watched.
const MOST_WATCHES: usize = 24;
/// A rollout changes its pods many times a second.
const LIVE_PAUSE: Duration = Duration::from_millis(200);

pub enum Signal {
    /// A release's references or live objects should be read again.
    Refresh(ReleaseId),
    /// This ConfigMap or Secret has changed. With `None`, any of them may have.
    Reference(Option<Address>),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Scope {
    api_version: String,
    kind: String,
    namespace: String,
}

/// What to watch for one release.
#[derive(Clone, PartialEq, Eq)]
pub struct Watchlist {
    release: ReleaseId,
    scopes: BTreeSet<Scope>,
    names: BTreeSet<String>,
}

impl Watchlist {
    pub fn of(release: &Release, newest: Option<&Summary>) -> Self {
        let mut list = Self { release: release.id.clone(), scopes: BTreeSet::new(), names: BTreeSet::new() };
        list.add("v1", "Event", release.id.namespace(), release.id.name());
        for source in release.hr.found().into_iter().flat_map(|hr| &hr.sources) {
            list.add("v1", "Event", &source.namespace, &source.name);
        }
        let Some(newest) = newest else { return list };
        for listed in &newest.objects {
            list.add(&listed.api_version, &listed.id.kind, &listed.id.namespace, &listed.id.name);
        }
        for workload in &newest.workloads {
            list.add("v1", "Pod", &workload.id.namespace, &workload.id.name);
            list.add("v1", "Event", &workload.id.namespace, &workload.id.name);
        }
        list
    }

    fn add(&mut self, api_version: &str, kind: &str, namespace: &str, name: &str) {
        self.scopes.insert(Scope { api_version: api_version.into(), kind: kind.into(), namespace: namespace.into() });
        self.names.insert(name.into());
    }

    fn concerns(&self, kind: &str, name: &str) -> bool {
        // An Event is named after its object, with a dot and a number.
        let subject = if kind == "Event" { name.rsplit_once('.').map_or(name, |(subject, _)| subject) } else { name };
        let may_be_generated = matches!(kind, "Pod" | "Event");
        self.names.contains(name) || (may_be_generated && self.names.iter().any(|own| is_named_after(subject, own)))
    }
}

/// Asks for a refresh whenever one of the objects may have changed.
pub async fn watch_live(reader: Arc<Reader>, list: Watchlist, signals: mpsc::UnboundedSender<Signal>) {
    let touched = Notify::new();
    let pass_on = async {
        loop {
            touched.notified().await;
            tokio::time::sleep(LIVE_PAUSE).await;
            signals.send(Signal::Refresh(list.release.clone())).ok();
        }
    };
    let mut scopes: Vec<&Scope> = list.scopes.iter().collect();
    // Built-in kinds come first.
    scopes.sort_by_key(|scope| scope.api_version.contains('.'));
    scopes.truncate(MOST_WATCHES);
    let watches: Vec<_> = scopes.into_iter().map(|scope| watch_scope(&reader, &list, scope, &touched)).collect();
    tokio::join!(join_all(watches), pass_on);
}

async fn watch_scope(reader: &Reader, list: &Watchlist, scope: &Scope, touched: &Notify) {
    let Scope { api_version, kind, namespace } = scope;
    let Ok(resource) = reader.client().nearest_resource(api_version, kind).await else { return };
    let changed = |text: Option<Bytes>| {
        let object = parse(text);
        let name = object.as_ref().map(Json::name);
        if name.is_none_or(|name| list.concerns(kind, name)) {
            reader.caches.live.note_change(kind, namespace, name);
            touched.notify_one();
        }
    };
    reader.client().follow_changes(resource.all().within(namespace), changed).await;
    reader.caches.live.note_watch_ended(kind, namespace);
}

/// Hears of changes to ConfigMaps or Secrets that are not Helm's own, without listing them.
pub async fn watch_references(reader: Arc<Reader>, resource: Resource, signals: mpsc::UnboundedSender<Signal>) {
    let follow = async |namespace: &str| {
        let changed = |text: Option<Bytes>| {
            let address = parse(text).map(|object| resource.at(object.namespace(), object.name()));
            signals.send(Signal::Reference(address)).ok();
        };
        reader.client().follow_changes(resource.all().within(namespace).labelled("owner!=helm"), changed).await;
    };
    // This returns only if the whole cluster is forbidden.
    follow("").await;
    let fallbacks: Vec<_> = reader.access.fallback_namespaces.iter().map(|namespace| follow(namespace)).collect();
    join_all(fallbacks).await;
}

fn parse(text: Option<Bytes>) -> Option<Value> {
    serde_json::from_slice(&text?).ok()
}
