//! Compares a release's live objects with its manifest, and reads their pods.

use serde_json::Value;

use crate::cluster::{self, Error, Query, Resource, Selector, limits};
use crate::diagnose::{LiveObject, LiveState, Presence};
use crate::diff::live::{Compared, attribute};
use crate::diff::{Change, changes};
use crate::flux::DriftRules;
use crate::helm::{Object, Record};
use crate::json::{FieldPath, Json, parse_time};
use crate::k8s::{Kind, LiveWorkload, ObjectId, Pod, managed_fields, replicas, workload};
use crate::store::{Feed, LiveRead, LiveSource, Release, ReleaseReader, Store};

pub async fn read_live_state(
    reader: &ReleaseReader,
    store: &Store,
    release: &Release,
    record: &Record,
    source: LiveSource,
) -> LiveState {
    let objects = &record.manifest().objects;
    let is_reported =
        |object: &Object| store.reach(Feed::Objects(Kind::of(&object.id))).error().is_some_and(Error::is_forbidden);
    let found = reader.live_beside(objects, source, &release.id, is_reported).await;
    let rules = release.drift_rules();
    let reads = objects.iter().zip(&found).map(|(object, found)| pods_of(reader, store, &object.id, found));
    let pod_lists = limits::BATCH.run(reads).await;
    let mut live = LiveState::default();
    for ((object, found), pods) in objects.iter().zip(&found).zip(pod_lists) {
        if let Err(error) = &pods {
            reader.note_unread(format!("the pods of {}", release.id), error);
        }
        let (presence, body) = match found {
            Ok(Some(body)) => (Presence::Present, Some(body.as_ref())),
            Ok(None) => (Presence::Gone, None),
            Err(_) => (Presence::Unreadable, None),
        };
        live.objects.push(LiveObject {
            id: object.id.clone(),
            presence,
            drift: if found.is_ok() { drift(object, body, &rules) } else { Vec::new() },
            corrected: body.map(managed_fields::corrected_by_flux).unwrap_or_default(),
            replicas: body.and_then(replicas),
            restarted_at: body.and_then(restarted_at),
            pods: pods.unwrap_or_default(),
        });
    }
    live
}

async fn pods_of(
    reader: &ReleaseReader,
    store: &Store,
    owner: &ObjectId,
    found: &LiveRead,
) -> cluster::Result<Vec<Pod>> {
    let Ok(Some(live)) = found else { return Ok(Vec::new()) };
    let Some(query) = pod_query(live) else { return Ok(Vec::new()) };
    let mut pods = match LiveWorkload::of(live) {
        Some(workload) => reader.selected_pods(&workload, store).await?,
        None => reader.pods(&query).await?,
    };
    pods.retain(|pod| !pod.is_deleting);
    // A selector can match the pods of others. One that nothing controls may be waiting to be adopted.
    let is_own = |pod: &Pod| pod.belongs_to(&owner.kind, &owner.name);
    let has_own = pods.iter().any(is_own);
    pods.retain(|pod| if has_own { is_own(pod) } else { !pod.has_controller() });
    Ok(pods)
}

fn drift(object: &Object, live: Option<&Value>, rules: &DriftRules) -> Vec<Change> {
    let Some(compared) = Compared::if_drifted(object, live, rules) else { return Vec::new() };
    let (Some(shaped), Some(live)) = (&compared.live, live) else {
        return vec![Change::new(FieldPath::default(), Some(&Value::Null), None)];
    };
    let mut drift: Vec<Change> = changes(&compared.deployed, shaped).iter().map(Change::trimmed).collect();
    attribute(&mut drift, live);
    drift
}

fn restarted_at(live: &Value) -> Option<jiff::Timestamp> {
    parse_time(workload::pod_template(live).annotation(workload::RESTARTED_AT)?)
}

fn pod_query(live: &Value) -> Option<Query> {
    let selector = Selector::text_of(live.at("spec.selector"));
    if selector.is_empty() || workload::pod_template(live).is_null() {
        return None;
    }
    Some(Resource::POD.all().within(live.namespace()).labelled(selector).cached())
}
