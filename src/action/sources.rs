//! Has sources fetch now, each after those that it is made from.

use anyhow::ensure;
use serde_json::Value;

use super::builder::PlanBuilder;
use super::context::Context;
use super::trigger::{ask_and_await, is_asked};
use crate::cluster::{Lookup, group_of};
use crate::flux::{HelmRelease, Source, SourceKey, SourceKind};
use crate::json::Json;
use crate::store::ClusterObject;

/// A source that another controller fills. Nothing answers a request to the object itself.
const EXTERNAL_ARTIFACT: &str = "ExternalArtifact";

/// Adds the steps that fetch a HelmRelease's chart, from the repository down.
pub async fn plan_chart_fetch(context: &Context, hr: &HelmRelease, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    let Some(named) = hr.sources.last() else { return Ok(()) };
    let mut sources = fetch_order(context, named, plan).await?;
    // The controller makes this HelmChart itself, so it may not exist yet.
    if let [generated, _] = hr.sources.as_slice() {
        let found = context.reader.source(generated).await?;
        sources.extend((!matches!(found, Lookup::Absent)).then(|| (generated.clone(), found)));
    }
    for (key, found) in sources {
        let found = found.required(&key)?;
        ensure!(!Source::new(&found.live).is_suspended, "{key} is suspended");
        fetch(&found, "fetch it now", plan);
    }
    Ok(())
}

/// Adds the steps that fetch a Kustomization's source. One that cannot be asked is a warning, because a tenant
/// may not touch the platform's repository and can still have what it holds applied.
pub async fn plan_commit_fetch(context: &Context, key: &SourceKey, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    for (key, found) in fetch_order(context, key, plan).await? {
        let why = match found {
            Lookup::Absent => "does not exist",
            Lookup::Unread(_) => "cannot be read",
            Lookup::Found(found) if Source::new(&found.live).is_suspended => "is suspended",
            Lookup::Found(found) if !context.client().may("patch", &found.address).await? => {
                "cannot be reconciled with your permissions"
            }
            Lookup::Found(found) => {
                fetch(&found, "fetch the newest commit", plan);
                continue;
            }
        };
        plan.warn(format!("{key} {why}, so a newer commit may be missed"));
    }
    Ok(())
}

fn fetch(source: &ClusterObject, detail: &str, plan: &mut PlanBuilder) {
    if !Source::new(&source.live).is_static && !is_asked(source.live.uid(), plan) {
        ask_and_await(&source.address, &source.live, detail, "until it is fetched", plan);
    }
}

/// The source and all that it is made from, furthest first, without those that no controller answers for.
async fn fetch_order(
    context: &Context,
    key: &SourceKey,
    plan: &mut PlanBuilder,
) -> anyhow::Result<Vec<(SourceKey, Lookup<ClusterObject>)>> {
    let mut order = Vec::new();
    let mut seen = Vec::new();
    let mut pending = vec![key.clone()];
    while let Some(key) = pending.pop() {
        if seen.contains(&key) {
            continue;
        }
        let found = context.reader.source(&key).await?;
        let inputs = found.found().map(|found| inputs_of(&found.live)).unwrap_or_default();
        if key.kind != EXTERNAL_ARTIFACT || found.found().is_none() {
            order.insert(0, (key.clone(), found));
        } else if inputs.is_empty() {
            plan.warn(format!("hrtop cannot reconcile {key}, so its current artifact is used"));
        }
        pending.extend(inputs);
        seen.push(key);
    }
    Ok(order)
}

/// What a source is made from, as far as that can be asked to reconcile.
fn inputs_of(source: &Value) -> Vec<SourceKey> {
    let maker = source.at("spec.sourceRef");
    let references = match source.kind() {
        SourceKey::GENERATOR => source.items("spec.sources"),
        EXTERNAL_ARTIFACT
            if maker.kind() == SourceKey::GENERATOR
                && group_of(maker.text("apiVersion")) == SourceKey::GENERATOR_GROUP =>
        {
            std::slice::from_ref(maker)
        }
        kind if kind == SourceKind::HelmChart.as_ref() => std::slice::from_ref(maker),
        _ => &[],
    };
    references.iter().filter_map(|reference| SourceKey::referenced(reference, source.namespace())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_source_is_followed_to_what_flux_makes_it_from() {
        let made_by = |api_version: &str, kind: &str| {
            json!({
                "sourceRef": {"apiVersion": api_version, "kind": kind, "name": "a"},
            })
        };
        let repositories =
            json!([{"kind": "GitRepository", "name": "a"}, {"kind": "Bucket", "name": "b", "namespace": "x"}]);
        for (kind, spec, expected) in [
            ("HelmChart", made_by("", "GitRepository"), vec!["GitRepository shop/a"]),
            (
                EXTERNAL_ARTIFACT,
                made_by("source.extensions.fluxcd.io/v1beta1", SourceKey::GENERATOR),
                vec!["ArtifactGenerator shop/a"],
            ),
            (EXTERNAL_ARTIFACT, made_by("example.com/v1", SourceKey::GENERATOR), vec![]),
            (EXTERNAL_ARTIFACT, json!({}), vec![]),
            (SourceKey::GENERATOR, json!({"sources": repositories}), vec!["GitRepository shop/a", "Bucket x/b"]),
            ("GitRepository", json!({}), vec![]),
        ] {
            let source = json!({"kind": kind, "metadata": {"namespace": "shop"}, "spec": spec});
            assert_eq!(inputs_of(&source).iter().map(SourceKey::to_string).collect::<Vec<_>>(), expected, "{source}");
        }
    }
}
