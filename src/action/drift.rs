//! Finds the live objects of a release that differ from its manifest.

use std::sync::Arc;

use anyhow::Context as _;
use serde_json::{Value, json};

use super::builder::PlanBuilder;
use super::context::Context;
use crate::cluster::{self, Address, BlindSpot};
use crate::diff::live::{Compared, attribute};
use crate::diff::{Sentence, Wording, changes};
use crate::flux::DriftRules;
use crate::helm::{Object, Record};
use crate::store::{LiveRead, LiveSource, Release, locate};

/// An object that is no longer what its manifest says.
pub struct DriftedObject<'a> {
    pub object: &'a Object,
    pub address: Address,
    pub live: Option<Value>,
    pub compared: Compared,
}

/// For each object of the manifest, how it has drifted, if it has.
pub async fn read_drift<'a>(
    context: &Context,
    release: &Release,
    record: &'a Record,
) -> Vec<(&'a Object, cluster::Result<Option<DriftedObject<'a>>>)> {
    let objects = &record.manifest().objects;
    let rules = release.drift_rules();
    let mut drift = Vec::new();
    for (object, live) in objects.iter().zip(context.reader.live(objects, LiveSource::Fresh, &release.id).await) {
        drift.push((object, drift_of(context, object, live, &rules).await));
    }
    drift
}

async fn drift_of<'a>(
    context: &Context,
    object: &'a Object,
    live: LiveRead,
    rules: &DriftRules,
) -> cluster::Result<Option<DriftedObject<'a>>> {
    let live = live?.map(Arc::unwrap_or_clone);
    let Some(compared) = Compared::if_drifted(object, live.as_ref(), rules) else { return Ok(None) };
    Ok(locate(context.client(), object).await?.map(|address| DriftedObject { object, address, live, compared }))
}

/// A sentence for each object that was changed by hand, going from what is live back to the manifest.
pub async fn describe_drift(
    context: &Context,
    release: &Release,
    record: &Record,
    plan: &mut PlanBuilder,
) -> anyhow::Result<Vec<Sentence>> {
    let mut sentences = Vec::new();
    for (object, drifted) in read_drift(context, release, record).await {
        let DriftedObject { address, live, compared, .. } = match drifted {
            Ok(Some(drifted)) => drifted,
            Ok(None) => continue,
            Err(error) if error.is_forbidden() => {
                plan.note_blind_spot(BlindSpot::new(format!("live {}", object.id), error));
                continue;
            }
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", object.id)),
        };
        let Some((live, shaped)) = live.zip(compared.live) else {
            sentences.push(format!("{address} was deleted, and will be created again").into());
            continue;
        };
        let mut found = changes(&shaped, &compared.deployed);
        attribute(&mut found, &live);
        // A field that a webhook rewrote or an autoscaler chose was not changed by hand.
        found.retain(|change| change.owner.as_ref().is_none_or(|owner| !owner.is_autoscaler() && !owner.is_helm()));
        if !found.is_empty() {
            let fields = Sentence::of_changes(&found, 4, Wording::LastSteps(2));
            sentences.push(Sentence::from(format!("{address} ")).and(fields));
            let undone: Value = found.iter().map(|change| json!([change.path, change.path.find(&shaped)])).collect();
            plan.last_step_depends_on(&undone);
        }
    }
    Ok(sentences)
}
