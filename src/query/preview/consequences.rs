//! Says in sentences what the next revision would do.

use std::collections::BTreeSet;

use super::outcome::{Preview, Weight};
use super::stability::name_stem;
use crate::action::{Forecast, removals};
use crate::cluster::Client;
use crate::helm::Record;
use crate::json::Json;
use crate::k8s::{ObjectId, workload};
use crate::render::{Fields, PreviewInputs};
use crate::text::{count, some_of};

const NAMED: usize = 6;

pub async fn add_removals(preview: &mut Preview, client: &Client, inputs: &PreviewInputs, next: &Record) {
    let Some(deployed) = &inputs.deployed else {
        return preview.add(Weight::Change, format!("it installs {}", count(next.manifest().objects.len(), "object")));
    };
    if let Some(reason) = &inputs.reinstall {
        preview.add(Weight::Danger, format!("it uninstalls the release first, because {reason}"));
    }
    let staying = if inputs.reinstall.is_some() { None } else { Some(next) };
    let mut deleted = Vec::new();
    let mut kept = Vec::new();
    for removal in removals(client, deployed, staying).await {
        match removal.data {
            _ if removal.is_kept => kept.push(removal.id),
            Some(data) => preview.add(Weight::Danger, format!("it deletes {}, and {data}", removal.id)),
            None => deleted.push(removal.id),
        }
    }
    add_list(preview, Weight::Change, "it deletes", &deleted, "");
    add_list(preview, Weight::Note, "it leaves", &kept, " in the cluster, because of helm.sh/resource-policy: keep");
}

pub fn add_rollouts(preview: &mut Preview, inputs: &PreviewInputs, next: &Record) {
    let Some(deployed) = &inputs.deployed else { return };
    if inputs.reinstall.is_some() {
        return;
    }
    let mut restarted = Vec::new();
    let mut created = Vec::new();
    let mut crds = Vec::new();
    for object in &next.manifest().objects {
        match deployed.manifest().find(&object.id) {
            None => created.push(object.id.clone()),
            Some(old) if workload::restarts_pods(&old.body, &object.body) => restarted.push(object.id.clone()),
            Some(old)
                if object.id.kind == "CustomResourceDefinition" && old.body.at("spec") != object.body.at("spec") =>
            {
                crds.push(object.id.clone());
            }
            Some(_) => {}
        }
    }
    add_list(preview, Weight::Change, "it restarts the pods of", &restarted, "");
    add_list(preview, Weight::Change, "it creates", &created, "");
    add_list(preview, Weight::Change, "it changes", &crds, "");
}

pub fn add_hooks(preview: &mut Preview, inputs: &PreviewInputs, next: &Record) {
    let hr = inputs.job.helm_release.as_ref();
    let mut runs = Vec::new();
    if let (Some(deployed), Some(_)) = (&inputs.deployed, &inputs.reinstall) {
        runs.extend([("uninstall", "pre-delete", deployed.as_ref()), ("uninstall", "post-delete", deployed.as_ref())]);
    }
    if inputs.job.is_upgrade {
        runs.extend([("upgrade", "pre-upgrade", next), ("upgrade", "post-upgrade", next)]);
    } else {
        runs.extend([("install", "pre-install", next), ("install", "post-install", next)]);
    }
    if hr.is_some_and(|hr| hr.flag("spec.test.enable")) {
        runs.push(("test", "test", next));
    }
    for (action, event, record) in runs {
        if hr.is_some_and(|hr| hr.at("spec").at(action).flag("disableHooks")) {
            continue;
        }
        let hooks = record.hooks().iter().filter(|hook| hook.runs_on(event));
        let ids: Vec<ObjectId> =
            hooks.flat_map(|hook| &hook.manifest.objects).map(|object| object.id.clone()).collect();
        add_list(preview, Weight::Change, &format!("it runs the {event} hook"), &ids, "");
    }
}

pub fn add_made_anew(preview: &mut Preview, fields: &Fields) {
    if !fields.is_empty() {
        let describe = |(id, path): &(ObjectId, String)| match path.as_str() {
            "" | "metadata.name" => format!("the name of {}…", name_stem(&id.to_string())),
            _ => format!("{id} {path}"),
        };
        let names: BTreeSet<String> = fields.iter().map(describe).collect();
        preview
            .add(Weight::Change, format!("these fields get a new value at every upgrade: {}", some_of(names, NAMED)));
    }
}

pub async fn add_dry_run(
    preview: &mut Preview,
    client: &Client,
    inputs: &PreviewInputs,
    next: &Record,
    replaced: &[ObjectId],
) {
    if client.http().is_none() {
        return preview.add(Weight::Note, "there is no dry run without a real API server");
    }
    if client.is_readonly() {
        return preview
            .add(Weight::Note, "there is no dry run in read-only mode, so the server may still refuse an object");
    }
    if inputs.reinstall.is_some() {
        return preview.add(Weight::Note, "there is no dry run, because the objects would be deleted first");
    }
    let earlier: Vec<&Record> = inputs.later.iter().chain(&inputs.deployed).map(AsRef::as_ref).collect();
    let is_server_side = match inputs.job.helm_release.as_ref().map_or("", |hr| hr.text("spec.upgrade.serverSideApply"))
    {
        "enabled" => true,
        "disabled" => false,
        _ => earlier.first().is_none_or(|record| record.is_server_side()),
    };
    let mut forecast = Forecast::default();
    forecast.try_changes(client, &earlier, next, is_server_side).await;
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
        preview.add(Weight::Danger, format!("{id} loses data: {reason}"));
    }
    if let Some((_, reason)) = forecast.untried.first() {
        let objects = some_of(forecast.untried.iter().map(|(id, _)| id), 3);
        preview.add(Weight::Note, format!("there was no dry run for {objects}: {reason}"));
    }
}

fn add_list(preview: &mut Preview, weight: Weight, lead: &str, objects: &[ObjectId], ending: &str) {
    if !objects.is_empty() {
        preview.add(weight, format!("{lead} {}{ending}", some_of(objects, NAMED)));
    }
}
