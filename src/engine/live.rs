//! Reads a release's live objects and their pods, and watches them while the release is open.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::StreamExt;
use futures::future::join_all;
use serde_json::Value;

use super::session::Reader;
use crate::cluster::{self, BlindSpot, Query, Resource, Selector};
use crate::diagnose::{Live, LiveObject, Presence};
use crate::diff::live::{Compared, attribute};
use crate::diff::{Section, changes};
use crate::fleet::{Release, read_live};
use crate::flux::DriftRules;
use crate::helm::{Object, ObjectId, Pod, Record, workload};
use crate::json::{Json, parse_time};
use crate::mask::Mask;

const CONCURRENCY: usize = 8;
/// A chart of very many kinds gets its rarest ones read but not watched.
const MOST_WATCHES: usize = 24;

/// `None` for an object that is gone.
pub type Found = cluster::Result<Option<Arc<Value>>>;

/// The open release's objects, each dropped when its watch reports a change.
#[derive(Default)]
pub struct LiveCache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    /// By kind and namespace. Only what is watched may be kept.
    watched: BTreeSet<(String, String)>,
    objects: HashMap<ObjectId, Option<Arc<Value>>>,
    evictions: u64,
}

impl LiveCache {
    fn cached(&self) -> MutexGuard<'_, Cached> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn evict(&self, is_stale: impl Fn(&ObjectId) -> bool) {
        let mut cached = self.cached();
        cached.objects.retain(|id, _| !is_stale(id));
        cached.evictions += 1;
    }

    pub fn clear(&self) {
        self.evict(|_| true);
    }

    pub fn stop_watching(&self) {
        self.cached().watched.clear();
        self.clear();
    }
}

/// What to watch for one release.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Watchlist {
    /// API version, kind and namespace.
    kinds: BTreeSet<(String, String, String)>,
    names: BTreeSet<String>,
}

impl Watchlist {
    pub fn of(release: &Release, newest: Option<&crate::helm::Summary>) -> Self {
        let mut list = Self::default();
        let mut add = |api_version: &str, kind: &str, namespace: &str, name: &str| {
            list.kinds.insert((api_version.into(), kind.into(), namespace.into()));
            list.names.insert(name.into());
        };
        add("v1", "Event", release.id.namespace(), release.id.name());
        release
            .hr
            .iter()
            .flat_map(|hr| &hr.sources)
            .for_each(|source| add("v1", "Event", &source.namespace, &source.name));
        for newest in newest.into_iter() {
            newest
                .objects
                .iter()
                .for_each(|listed| add(&listed.api_version, &listed.id.kind, &listed.id.namespace, &listed.id.name));
            for workload in &newest.workloads {
                ["Pod", "Event"]
                    .into_iter()
                    .for_each(|kind| add("v1", kind, &workload.id.namespace, &workload.id.name));
            }
        }
        list
    }

    /// Pods and events are named after what they belong to.
    fn concerns(&self, kind: &str, name: &str) -> bool {
        self.names.contains(name)
            || (matches!(kind, "Pod" | "Event") && self.names.iter().any(|own| name.starts_with(own)))
    }
}

impl Reader {
    /// Calls `touched` whenever one of the objects may have changed. It never returns while any watch works.
    pub async fn watch_live(&self, list: &Watchlist, touched: impl Fn() + Sync) {
        let mut kinds: Vec<_> = list.kinds.iter().collect();
        kinds.sort_by_key(|(api_version, ..)| api_version.contains('.'));
        let watch = async |(api_version, kind, namespace): &(String, String, String)| {
            let Ok(resource) = self.client().nearest_resource(api_version, kind).await else { return };
            let scope = (kind.clone(), namespace.clone());
            let changed = |object: Option<bytes::Bytes>| {
                let object: Option<Value> = object.and_then(|text| serde_json::from_slice(&text).ok());
                let name = object.as_ref().map(Json::name);
                if name.is_none_or(|name| list.concerns(kind, name)) {
                    self.live.evict(|id| id.kind == *kind && name.is_none_or(|name| id.name == name));
                    self.live.cached().watched.insert(scope.clone());
                    touched();
                }
            };
            self.client().follow_changes(resource.all().within(namespace), changed).await;
            self.live.cached().watched.remove(&scope);
            self.live.evict(|id| id.kind == *kind);
        };
        join_all(kinds.into_iter().take(MOST_WATCHES).map(watch).collect::<Vec<_>>()).await;
    }

    pub async fn read_objects(&self, objects: &[Object], is_focus: bool) -> Vec<Found> {
        let reads: Vec<_> = objects.iter().map(|object| self.read_object(object, is_focus)).collect();
        futures::stream::iter(reads).buffered(CONCURRENCY).collect().await
    }

    async fn read_object(&self, object: &Object, is_focus: bool) -> Found {
        let evictions = {
            let cached = self.live.cached();
            if let Some(found) = cached.objects.get(&object.id).filter(|_| is_focus) {
                return Ok(found.clone());
            }
            cached.evictions
        };
        let found = read_live(self.client(), object).await?.map(|(_, live)| Arc::new(live));
        let mut cached = self.live.cached();
        if is_focus
            && cached.evictions == evictions
            && cached.watched.contains(&(object.id.kind.clone(), object.id.namespace.clone()))
        {
            cached.objects.insert(object.id.clone(), found.clone());
        }
        Ok(found)
    }

    /// Also teaches `mask` what the live objects hold.
    pub async fn inspect(
        &self,
        release: &Release,
        record: &Record,
        mask: &mut Mask,
        is_focus: bool,
    ) -> (Live, Vec<BlindSpot>) {
        let objects = &record.manifest().objects;
        let found = self.read_objects(objects, is_focus).await;
        let (rules, mut blind_spots) = (drift_rules(release), unreadable(release, objects, &found));
        learn_live(mask, record, &found);
        let mut pods_of = async |query: Option<Query>| match query {
            None => Vec::new(),
            Some(query) => {
                let pods =
                    self.client().list(&query).await.map_err(|error| {
                        blind_spots.push(BlindSpot::new(format!("the pods of {}", release.id), error))
                    });
                pods.unwrap_or_default()
                    .iter()
                    .filter(|pod| pod.at("metadata.deletionTimestamp").is_null())
                    .map(Pod::new)
                    .collect()
            }
        };
        let mut live = Live::default();
        for (object, found) in objects.iter().zip(&found) {
            let body = found.as_ref().ok().and_then(Option::as_deref);
            let compared = found
                .as_ref()
                .ok()
                .and_then(|_| Compared::new(object, body, &rules.ignored(object, body)))
                .filter(Compared::has_drifted);
            let mut drift = match compared {
                None => Vec::new(),
                Some(Compared { deployed, live: Some(shaped) }) => {
                    changes(&mask.value(&deployed), &mask.value(&shaped))
                }
                Some(Compared { live: None, .. }) => Section::new("", Some(&Value::Null), None).changes,
            };
            body.inspect(|body| attribute(&mut drift, body));
            live.objects.push(LiveObject {
                id: object.id.clone(),
                presence: found.as_ref().map_or(Presence::Unreadable, |found| {
                    if found.is_some() { Presence::Present } else { Presence::Gone }
                }),
                drift,
                unready: body.and_then(workload::unready),
                replicas: body.and_then(workload::replicas),
                restarted_at: body
                    .and_then(|body| parse_time(workload::pod_template(body).annotation(workload::RESTARTED_AT)?)),
                pods: pods_of(body.and_then(pod_query)).await,
            });
        }
        let unfinished = record.hooks().iter().filter(|hook| matches!(hook.phase.as_str(), "Failed" | "Running"));
        for object in unfinished.flat_map(|hook| &hook.manifest.objects).collect::<Vec<_>>() {
            live.hook_pods.extend(pods_of(hook_pod_query(&object.id)).await);
        }
        blind_spots.dedup();
        (live, blind_spots)
    }
}

pub fn drift_rules(release: &Release) -> DriftRules {
    release.hr.as_ref().map(|hr| DriftRules::of(&hr.object())).unwrap_or_default()
}

/// A Secret that was edited by hand holds values that no record knows.
pub fn learn_live(mask: &mut Mask, record: &Record, found: &[Found]) {
    found.iter().flatten().flatten().filter(|live| live.kind() == "Secret").for_each(|live| mask.learn(live));
    mask.exempt(record.public_names());
}

/// One for each kind that could not be read.
pub fn unreadable(release: &Release, objects: &[Object], found: &[Found]) -> Vec<BlindSpot> {
    let failures =
        objects.iter().zip(found).filter_map(|(object, found)| Some((&object.id.kind, found.as_ref().err()?)));
    let by_kind: std::collections::BTreeMap<_, _> = failures.collect();
    by_kind
        .into_iter()
        .map(|(kind, error)| BlindSpot::new(format!("live {kind} objects of {}", release.id), error))
        .collect()
}

fn pod_query(live: &Value) -> Option<Query> {
    let selector = Selector::text_of(live.at("spec.selector"));
    (!selector.is_empty() && !workload::pod_template(live).is_null())
        .then(|| Resource::POD.all().within(live.namespace()).labelled(selector).cached())
}

fn hook_pod_query(hook: &ObjectId) -> Option<Query> {
    let pods = Resource::POD.all().within(&hook.namespace).cached();
    match hook.kind.as_str() {
        "Job" => Some(pods.labelled(format!("job-name={}", hook.name))),
        "Pod" => Some(pods.having(format!("metadata.name={}", hook.name))),
        _ => None,
    }
}
