//! What an upgrade does with the CRDs in a chart's `crds` folder, which are no part of its manifest.

use serde_json::Value;

use super::outcome::{Preview, Weight};
use crate::cluster::{Client, Resource, limits};
use crate::json::{Json, same};
use crate::render::CrdPolicy;
use crate::text::some_of;

const NAMED: usize = 4;

/// Returns those that it creates or changes.
pub async fn add_crd_changes(
    preview: &mut Preview,
    client: &Client,
    policy: CrdPolicy,
    crds: Vec<Value>,
) -> Vec<Value> {
    let addresses: Vec<_> = crds.iter().map(|crd| Resource::CRD.at("", crd.name())).collect();
    let found = limits::BATCH.run(addresses.iter().map(|address| client.get(address))).await;
    let (mut new, mut changed, mut unread) = (Vec::new(), Vec::new(), Vec::new());
    for (crd, live) in crds.into_iter().zip(found) {
        match live {
            Ok(None) => new.push(crd),
            Ok(Some(live)) if !has_same_versions(&crd, &live) => changed.push(crd),
            Ok(Some(_)) => {}
            Err(_) => unread.push(crd),
        }
    }
    let names = |crds: &[Value]| some_of(crds.iter().map(Json::name), NAMED);
    let mut say = |crds: &[Value], weight, lead: &str| {
        if !crds.is_empty() {
            preview.add(weight, format!("{lead}: {}", names(crds)));
        }
    };
    say(
        &new,
        Weight::Change,
        if policy == CrdPolicy::Skip { "it skips new CRDs of the chart" } else { "it creates CRDs" },
    );
    if policy == CrdPolicy::Overwrite {
        say(&changed, Weight::Change, "it changes CRDs");
    } else {
        say(&changed, Weight::Note, "it leaves CRDs as they are, although the chart's differ");
    }
    if !unread.is_empty() && policy != CrdPolicy::Skip {
        preview.gaps.push(format!("these CRDs of the chart could not be read: {}", names(&unread)));
    }
    let written = match policy {
        CrdPolicy::Skip => Vec::new(),
        CrdPolicy::CreateNew => new,
        CrdPolicy::Overwrite => [new, changed].concat(),
    };
    preview.changes_crds = !written.is_empty();
    written
}

fn has_same_versions(in_chart: &Value, live: &Value) -> bool {
    let wanted = in_chart.items("spec.versions");
    let present = live.items("spec.versions");
    let is_same = |(wanted, present): (&Value, &Value)| {
        ["name", "served", "storage", "schema"].iter().all(|field| same(wanted.at(field), present.at(field)))
    };
    wanted.len() == present.len() && wanted.iter().zip(present).all(is_same)
}
