//! Finds the live objects of a release that differ from its manifest.

use anyhow::Context as _;
use futures::StreamExt;
use serde_json::{Value, json};

use super::context::{CONCURRENCY, Context};
use super::plan::Plan;
use crate::cluster::{self, Address, BlindSpot};
use crate::diff::live::{Compared, attribute};
use crate::diff::{Sentence, Wording, changes};
use crate::flux::DriftRules;
use crate::helm::{Object, Record};
use crate::store::{Release, locate};

/// An object that is no longer what its manifest says.
pub struct DriftedObject<'a> {
    pub object: &'a Object,
    pub address: Address,
    pub live: Option<Value>,
    /// JSON Pointers that the HelmRelease says are not drift.
    pub ignored: Vec<String>,
    pub compared: Compared,
}

/// For each object of the manifest, how it has drifted, if it has.
pub async fn read_drift<'a>(
    context: &Context,
    release: &Release,
    record: &'a Record,
) -> Vec<(&'a Object, cluster::Result<Option<DriftedObject<'a>>>)> {
    let rules = &release.hr.as_ref().map(|hr| DriftRules::of(&hr.object())).unwrap_or_default();
    let mut reads = Vec::new();
    for object in &record.manifest().objects {
        reads.push(async move { (object, drift_of(context, object, rules).await) });
    }
    futures::stream::iter(reads).buffered(CONCURRENCY).collect().await
}

async fn drift_of<'a>(
    context: &Context,
    object: &'a Object,
    rules: &DriftRules,
) -> cluster::Result<Option<DriftedObject<'a>>> {
    let Some(address) = locate(context.client(), object).await? else { return Ok(None) };
    let live = context.client().get(&address).await?;
    let ignored = rules.ignored(object, live.as_ref());
    let compared = Compared::new(object, live.as_ref(), &ignored).filter(Compared::has_drifted);
    Ok(compared.map(|compared| DriftedObject { object, address, live, ignored, compared }))
}

/// A sentence for each object that was changed by hand, going from what is live back to the manifest.
pub async fn describe_drift(
    context: &Context,
    release: &Release,
    record: &Record,
    plan: &mut Plan,
) -> anyhow::Result<Vec<Sentence>> {
    let mut sentences = Vec::new();
    for (object, drifted) in read_drift(context, release, record).await {
        let DriftedObject { address, live, compared, .. } = match drifted {
            Ok(Some(drifted)) => drifted,
            Ok(None) => continue,
            Err(error) if error.is_forbidden() => {
                plan.blind_spots.push(BlindSpot::new(format!("live {}", object.id), error));
                continue;
            }
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", object.id)),
        };
        let Some((live, shaped)) = live.zip(compared.live) else {
            sentences.push(format!("{address} was deleted, and will be created again").into());
            continue;
        };
        context.note_live(Some(&live), plan);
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
