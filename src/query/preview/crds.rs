//! What an upgrade does with the CRDs in a chart's `crds` folder, which are no part of its manifest.

use futures::future::join_all;
use serde_json::Value;

use super::outcome::{Preview, Weight};
use crate::cluster::{Client, Resource};
use crate::json::{Json, same};
use crate::render::{RenderJob, Rendered};
use crate::store::cpu_pool;
use crate::text::some_of;

const NAMED: usize = 4;

pub async fn add_crd_changes(preview: &mut Preview, client: &Client, job: &RenderJob, rendered: &Rendered) {
    let chart = job.chart.clone();
    let subcharts = rendered.subcharts.clone();
    // A subchart that was unpacked here has its version in the name of its folder.
    let is_enabled =
        move |folder: &str| subcharts.iter().any(|it| folder == it || folder.starts_with(&format!("{it}-")));
    let crds = cpu_pool::run(move || chart.crds(is_enabled)).await.unwrap_or_default();
    let addresses: Vec<_> = crds.iter().map(|crd| Resource::CRD.at("", crd.name())).collect();
    let found = join_all(addresses.iter().map(|address| client.get(address))).await;
    let mut new = Vec::new();
    let mut changed = Vec::new();
    let mut unread = Vec::new();
    for (crd, live) in crds.iter().zip(found) {
        match live {
            Ok(None) => new.push(crd.name()),
            Ok(Some(live)) if !has_same_versions(crd, &live) => changed.push(crd.name()),
            Ok(Some(_)) => {}
            Err(_) => unread.push(crd.name()),
        }
    }
    let action = if job.is_upgrade { "spec.upgrade" } else { "spec.install" };
    let replaces = job.helm_release.as_ref().is_some_and(|hr| hr.at(action).text("crds") == "CreateReplace");
    let mut say = |names: Vec<&str>, weight, lead: &str| {
        if !names.is_empty() {
            preview.add(weight, format!("{lead}: {}", some_of(names, NAMED)));
        }
    };
    if job.creates_crds() {
        say(new, Weight::Change, "it creates CRDs");
    } else {
        say(new, Weight::Change, "it skips new CRDs of the chart");
    }
    if replaces {
        say(changed, Weight::Change, "it changes CRDs");
    } else {
        say(changed, Weight::Note, "it leaves CRDs as they are, although the chart's differ");
    }
    say(unread, Weight::Note, "these CRDs of the chart could not be read");
}

fn has_same_versions(in_chart: &Value, live: &Value) -> bool {
    let wanted = in_chart.items("spec.versions");
    let present = live.items("spec.versions");
    let is_same = |(wanted, present): (&Value, &Value)| {
        ["name", "served", "storage", "schema"].iter().all(|field| same(wanted.at(field), present.at(field)))
    };
    wanted.len() == present.len() && wanted.iter().zip(present).all(is_same)
}
