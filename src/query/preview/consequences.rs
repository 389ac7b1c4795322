//! Says in sentences what the next revision would do.

use std::collections::BTreeSet;

use serde_json::Value;

use super::outcome::{Preview, Weight};
use super::stability::name_stem;
use crate::action::removals;
use crate::cluster::Client;
use crate::diff::changes;
use crate::flux::NextChart;
use crate::helm::{ChartRef, Hook, HookEvent, Record};
use crate::json::Json;
use crate::k8s::{ObjectId, workload};
use crate::render::{Fields, PreviewInputs, describe_changes};
use crate::text::{count, some_of};

const NAMED: usize = 6;

pub async fn add_removals(preview: &mut Preview, client: &Client, inputs: &PreviewInputs, next: &Record) {
    let Some(deployed) = &inputs.deployed else {
        return preview.add(Weight::Change, format!("it installs {}", count(next.manifest().objects.len(), "object")));
    };
    if let Some(reason) = &inputs.reinstall {
        preview.add(Weight::Danger, format!("it uninstalls the release first, because {reason}"));
        preview.add(Weight::Change, format!("it then installs {}", count(next.manifest().objects.len(), "object")));
    }
    add_deletions(preview, client, deployed, inputs.reinstall.is_none().then_some(next)).await;
}

/// Without `staying`, the release is uninstalled.
pub async fn add_deletions(preview: &mut Preview, client: &Client, deployed: &Record, staying: Option<&Record>) {
    let mut deleted = Vec::new();
    let mut kept = Vec::new();
    for removal in removals(client, deployed, staying).await {
        match removal.data {
            _ if removal.is_kept => kept.push(removal.id),
            Some(data) => preview.add(Weight::Loss, format!("it deletes {}, and {data}", removal.id)),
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
    let mut stopped = Vec::new();
    for object in &next.manifest().objects {
        match deployed.manifest().find(&object.id) {
            None => created.push(object.id.clone()),
            Some(old) if object.body.int("spec.replicas") == Some(0) && old.body.int("spec.replicas") != Some(0) => {
                stopped.push(object.id.clone())
            }
            Some(old) if workload::restarts_pods(&old.body, &object.body) => restarted.push(object.id.clone()),
            Some(old)
                if object.id.kind == "CustomResourceDefinition" && old.body.at("spec") != object.body.at("spec") =>
            {
                crds.push(object.id.clone());
            }
            Some(_) => {}
        }
    }
    add_list(preview, Weight::Danger, "it scales", &stopped, " to zero");
    add_list(preview, Weight::Restart, "it restarts the pods of", &restarted, "");
    add_list(preview, Weight::Change, "it creates", &created, "");
    add_list(preview, Weight::Change, "it changes", &crds, "");
}

pub fn add_hooks(preview: &mut Preview, inputs: &PreviewInputs, next: &Record) {
    let spec = inputs.job.helm_release.as_ref().map_or(&Value::Null, |hr| hr.at("spec"));
    if let (Some(deployed), Some(_)) = (&inputs.deployed, &inputs.reinstall) {
        add_delete_hooks(preview, spec, deployed);
    }
    if inputs.job.settings.is_upgrade {
        add_hooks_of(preview, spec.at("upgrade"), &[HookEvent::PreUpgrade, HookEvent::PostUpgrade], next);
    } else {
        add_hooks_of(preview, spec.at("install"), &[HookEvent::PreInstall, HookEvent::PostInstall], next);
    }
    if spec.flag("test.enable") {
        add_hooks_of(preview, spec.at("test"), &[HookEvent::Test], next);
    }
}

/// `spec` is the HelmRelease's.
pub fn add_delete_hooks(preview: &mut Preview, spec: &Value, deployed: &Record) {
    add_hooks_of(preview, spec.at("uninstall"), &[HookEvent::PreDelete, HookEvent::PostDelete], deployed);
}

/// `settings` are those of the action that runs them.
fn add_hooks_of(preview: &mut Preview, settings: &Value, events: &[HookEvent], record: &Record) {
    let (excluded, included): (Vec<&Value>, Vec<&Value>) =
        settings.items("filters").iter().partition(|it| it.flag("exclude"));
    let is_among = |filters: &[&Value], hook: &Hook| filters.iter().any(|filter| filter.text("name") == hook.name);
    let is_chosen = |hook: &&Hook| !is_among(&excluded, hook) && (included.is_empty() || is_among(&included, hook));
    for event in events.iter().filter(|_| !settings.flag("disableHooks")) {
        let hooks = record.hooks().iter().filter(|hook| hook.runs_on(event)).filter(is_chosen);
        let ids = Vec::from_iter(hooks.flat_map(|hook| &hook.manifest.objects).map(|object| object.id.clone()));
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

fn add_list(preview: &mut Preview, weight: Weight, lead: &str, objects: &[ObjectId], ending: &str) {
    if !objects.is_empty() {
        preview.add(weight, format!("{lead} {}{ending}", some_of(objects, NAMED)));
    }
}

/// Says why there is an upgrade although the manifest stays the same.
pub fn add_idle_revision(preview: &mut Preview, inputs: &PreviewInputs) {
    let (Some(hr), Some(deployed), None) = (&inputs.hr, &inputs.deployed, &inputs.reinstall) else { return };
    if preview.diff.has_differences() {
        return;
    }
    let chart = preview.versions.as_ref().map_or(NextChart::Same, |[_, next]| NextChart::Other(next.clone()));
    let values = Vec::from_iter(changes(deployed.values(), &inputs.job.values).into_iter().map(|change| change.path));
    let cause =
        describe_changes(hr, &ChartRef::of(deployed), &chart, &values).map(|changes| format!(", because of {changes}"));
    preview.add(Weight::Change, format!("it makes a new revision with the same objects{}", cause.unwrap_or_default()));
}
