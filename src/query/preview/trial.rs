//! What the cluster says to the next revision: who owns its new objects, and whether the server takes them.

use serde_json::Value;

use super::outcome::{Preview, Weight};
use crate::action::Forecast;
use crate::cluster::{Client, limits};
use crate::flux::{ApplierKey, Owner};
use crate::helm::{Object, Record};
use crate::json::{Json, same};
use crate::k8s::{MANAGED_BY, ObjectId};
use crate::render::PreviewInputs;
use crate::store::read_live;
use crate::text::some_of;

/// Helm looks for each object that is new in the manifest, and either adopts the one that it finds or gives up.
pub async fn add_takeovers(preview: &mut Preview, client: &Client, inputs: &PreviewInputs, next: &Record) {
    let is_new = |object: &&Object| inputs.deployed.as_ref().is_none_or(|it| it.manifest().find(&object.id).is_none());
    let new = Vec::from_iter(next.manifest().objects.iter().filter(is_new));
    let found = limits::BATCH.run(new.iter().map(|object| read_live(client, object))).await;
    let ours = Owner::release(&inputs.job.namespace, &inputs.job.release);
    let mut unread = Vec::new();
    for (Object { id, .. }, found) in new.into_iter().zip(found) {
        let live = match found {
            Ok(Some(found)) => found.live,
            Ok(None) => continue,
            Err(_) => {
                unread.push(id);
                continue;
            }
        };
        let owner = Owner::of(&live);
        if owner.as_ref() == Some(&ours) && live.label(MANAGED_BY) == Some("Helm") {
            continue;
        }
        let owner = owner.map(|it| it.to_string()).or(ApplierKey::of(&live).map(|it| it.to_string()));
        let which = owner.map_or("which exists already".into(), |owner| format!("which belongs to {owner}"));
        if inputs.job.settings.takes_ownership {
            preview.add(Weight::Danger, format!("it takes over {id}, {which}"));
        } else {
            preview.fail(format!("Helm refuses to take over {id}, {which} (invalid ownership metadata)"));
        }
    }
    if !unread.is_empty() && client.http().is_some() {
        preview.gaps.push(format!("hrtop cannot tell whether somebody else has {}", some_of(unread, 3)));
    }
}

/// `crds` are those of the chart that are written. `replaced` are deleted first.
pub async fn add_dry_run(
    preview: &mut Preview,
    client: &Client,
    inputs: &PreviewInputs,
    next: &Record,
    crds: Vec<Value>,
    replaced: &[ObjectId],
) {
    if client.http().is_none() {
        return preview.add(Weight::Note, "there is no dry run without a real API server");
    }
    if client.is_readonly() {
        return preview
            .gaps
            .push("there is no dry run in read-only mode, so the server may still refuse an object".into());
    }
    if inputs.reinstall.is_some() {
        return preview.gaps.push("there is no dry run, because the objects would be deleted first".into());
    }
    let earlier: Vec<&Record> = inputs.later.iter().chain(&inputs.deployed).map(AsRef::as_ref).collect();
    let mut forecast = Forecast::default();
    let is_changed_crd = |object: &&Object| {
        object.id.kind == "CustomResourceDefinition"
            && !earlier.iter().any(|it| it.manifest().find(&object.id).is_some_and(|old| same(&old.body, &object.body)))
    };
    let changed = next.manifest().objects.iter().filter(is_changed_crd).map(|object| &object.body);
    let definitions = Vec::from_iter(changed.chain(&crds).chain(inputs.upcoming.written("CustomResourceDefinition")));
    forecast.try_crds(client, &crds, next).await;
    forecast.try_changes(client, &earlier, next, inputs.job.settings.is_server_side).await;
    let lacks_namespace = |(id, reason): &mut (ObjectId, String)| {
        *reason == format!("namespaces \"{}\" not found", id.namespace) && !will_exist(&id.namespace, inputs, next)
    };
    forecast.rejections.extend(forecast.untried.extract_if(.., lacks_namespace).take(1));
    let has_new_schema = |(id, _): &mut (ObjectId, String)| definitions.iter().any(|crd| id.is_defined_by(crd));
    let premature = forecast.rejections.extract_if(.., has_new_schema);
    forecast.untried.extend(premature.map(|(id, _)| (id, "the server does not have its new CRD yet".into())));
    forecast.rejections.retain(|(id, _)| !replaced.contains(id));
    for (id, reason) in forecast.rejections {
        let refusal = format!("the server refuses {id}: {reason}");
        if preview.failure.is_some() {
            preview.add(Weight::Danger, refusal);
        } else {
            preview.fail(refusal);
        }
    }
    for (id, reason) in forecast.losses {
        preview.add(Weight::Loss, format!("{id} loses data: {reason}"));
    }
    if let Some((_, reason)) = forecast.untried.first().filter(|_| preview.failure.is_none()) {
        let objects = some_of(forecast.untried.iter().map(|(id, _)| id), 3);
        preview.gaps.push(format!("there was no dry run for {objects}: {reason}"));
    }
}

fn will_exist(namespace: &str, inputs: &PreviewInputs, next: &Record) -> bool {
    let mut made =
        next.all_manifests().flat_map(|it| &it.objects).map(|it| &it.body).chain(inputs.upcoming.written("Namespace"));
    (inputs.job.settings.creates_namespace && namespace == inputs.job.namespace)
        || inputs.hr.as_ref().is_some_and(|hr| hr.key.namespace == namespace)
        || made.any(|object| object.kind() == "Namespace" && object.name() == namespace)
}
