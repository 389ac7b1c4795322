//! What the cluster would answer to an upgrade. It sends dry runs, and changes nothing.

use serde_json::Value;

use super::apply::{Apply, Method, sendable};
use super::gate::{data_in, loss_by_change};
use crate::cluster::{Client, Error, Result, limits};
use crate::helm::{Object, Record, merge};
use crate::json::{Json, same};
use crate::k8s::{ObjectId, has_keep_policy};
use crate::store::read_live;

#[derive(Default)]
pub struct Forecast {
    /// The objects that the server refuses, each with its reason.
    pub rejections: Vec<(ObjectId, String)>,
    /// The changes that lose data, each with the reason.
    pub losses: Vec<(ObjectId, String)>,
    /// The objects that could not be tried, each with the reason.
    pub untried: Vec<(ObjectId, String)>,
}

pub struct ForetoldRemoval {
    pub id: ObjectId,
    /// Helm leaves it, because it has the `keep` policy.
    pub is_kept: bool,
    /// Why deleting it loses data, if it does.
    pub data: Option<&'static str>,
}

/// The objects of `deployed` that go. An uninstall takes them all, and reads the keep policy from the manifest.
pub async fn removals(client: &Client, deployed: &Record, next: Option<&Record>) -> Vec<ForetoldRemoval> {
    let is_staying = |object: &&Object| next.is_some_and(|next| next.manifest().find(&object.id).is_some());
    let reads = deployed.manifest().objects.iter().filter(|object| !is_staying(object)).map(|object| async move {
        let body = match read_live(client, object).await {
            Ok(found) => found?.live,
            Err(_) => object.body.clone(),
        };
        let is_kept = has_keep_policy(if next.is_some() { &body } else { &object.body });
        Some(ForetoldRemoval { id: object.id.clone(), is_kept, data: data_in(&body) })
    });
    let found = limits::BATCH.run(reads).await;
    found.into_iter().flatten().collect()
}

impl Forecast {
    /// Tries each object that is new or has changed. `earlier` are the revisions that the cluster may hold parts of.
    pub async fn try_changes(&mut self, client: &Client, earlier: &[&Record], next: &Record, is_server_side: bool) {
        let is_unchanged = |object: &&Object| {
            let is_same_in =
                |record: &&Record| record.manifest().find(&object.id).is_some_and(|it| same(&it.body, &object.body));
            !earlier.is_empty() && earlier.iter().all(is_same_in)
        };
        let method = if is_server_side { Method::ServerSide } else { Method::ClientSide };
        let changed = next.manifest().objects.iter().filter(|object| !is_unchanged(object));
        let tries = changed.map(|object| async move { (object, try_one(client, earlier, next, object, method).await) });
        for (object, outcome) in limits::BATCH.run(tries).await {
            self.add(object.id.clone(), outcome, next);
        }
    }

    /// Tries the CRDs that are written before the chart is rendered.
    pub async fn try_crds(&mut self, client: &Client, crds: &[Value], next: &Record) {
        let crds = Vec::from_iter(crds.iter().map(|crd| Object::new(crd.clone(), "")));
        let tries =
            crds.iter().map(|crd| async move { (crd, try_one(client, &[], next, crd, Method::ServerSide).await) });
        for (crd, outcome) in limits::BATCH.run(tries).await {
            self.add(crd.id.clone(), outcome, next);
        }
    }

    fn add(&mut self, id: ObjectId, outcome: Result<Option<String>>, next: &Record) {
        match outcome {
            Ok(None) => {}
            Ok(Some(loss)) => self.losses.push((id, loss)),
            Err(error) if is_rejection(&error, next) => self.rejections.push((id, error.to_string())),
            Err(error) => self.untried.push((id, error.to_string())),
        }
    }
}

/// Returns why the change loses data, if it does.
async fn try_one(
    client: &Client,
    earlier: &[&Record],
    next: &Record,
    object: &Object,
    method: Method,
) -> Result<Option<String>> {
    let address =
        client.resource(object.api_version(), &object.id.kind).await?.at(&object.id.namespace, &object.id.name);
    let live = client.get(&address).await?;
    let mut target = sendable(object, &address);
    merge::stamp(&mut target, &next.meta.key.name, next.namespace());
    let originals = earlier.iter().filter_map(|record| record.manifest().find(&object.id));
    let originals: Vec<Value> = originals.map(|original| sendable(original, &address)).collect();
    let apply = Apply { originals, ..Apply::new(address, live.as_ref(), target, method, "helm-controller") };
    let result = apply.dry_run_as_helm(client, live.as_ref()).await?;
    let Some(live) = live else { return Ok(None) };
    loss_by_change(client, &live, &result).await
}

/// Whether the controller would get the same error. It has other rights, and creates things in order.
pub(super) fn is_rejection(error: &Error, next: &Record) -> bool {
    let message = error.to_string();
    let is_new_here = |object: &Object| message.contains(&format!("\"{}\" not found", object.body.name()));
    error.is_refusal_of_object() && !next.manifest().objects.iter().any(is_new_here)
}
