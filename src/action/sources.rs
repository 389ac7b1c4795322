//! Has sources fetch now, each after those that it is made from.

use anyhow::bail;
use serde_json::Value;

use super::cluster_object::ClusterObject;
use super::context::Context;
use super::plan::Plan;
use super::trigger::{ask_and_await, is_asked};
use crate::cluster::group_of;
use crate::flux::{HelmRelease, Source, SourceKey, SourceKind};
use crate::json::Json;

/// A source that another controller fills. Nothing answers a request to the object itself.
const EXTERNAL_ARTIFACT: &str = "ExternalArtifact";
/// Flux's own maker of ExternalArtifacts, which answers requests as a source does.
const GENERATOR: &str = "ArtifactGenerator";
const GENERATOR_GROUP: &str = "source.extensions.fluxcd.io";

/// Adds the steps that fetch a HelmRelease's chart, from the repository down.
pub async fn plan_chart_fetch(context: &Context, hr: &HelmRelease, plan: &mut Plan) -> anyhow::Result<()> {
    let Some(named) = hr.sources.last() else { return Ok(()) };
    let mut sources = fetch_order(context, named, plan).await?;
    // The controller makes this HelmChart itself, so it may not exist yet.
    if let [generated, _] = hr.sources.as_slice() {
        sources.extend(read(context, generated).await?);
    }
    for found in sources {
        let source = Source::new(&found.live);
        if source.is_suspended {
            bail!("{} is suspended", source.key);
        }
        if !source.is_static {
            fetch(&found, "fetch it now", plan);
        }
    }
    Ok(())
}

/// Adds the steps that fetch a Kustomization's source. One that cannot be asked is a warning, because a tenant
/// may not touch the platform's repository and can still have what it holds applied.
pub async fn plan_commit_fetch(context: &Context, key: &SourceKey, plan: &mut Plan) -> anyhow::Result<()> {
    let unfetched = |key: &SourceKey, why: &str| format!("{key} {why}, so a newer commit may be missed");
    if context.visible_source(key).await?.is_none() {
        plan.warn(unfetched(key, "cannot be read"));
        return Ok(());
    }
    for found in fetch_order(context, key, plan).await? {
        let source = Source::new(&found.live);
        if source.is_suspended {
            plan.warn(unfetched(&source.key, "is suspended"));
        } else if !context.client().may("patch", &found.address).await? {
            plan.warn(unfetched(&source.key, "cannot be reconciled with your permissions"));
        } else if !source.is_static {
            fetch(&found, "fetch the newest commit", plan);
        }
    }
    Ok(())
}

fn fetch(source: &ClusterObject, detail: &str, plan: &mut Plan) {
    if !is_asked(source.live.uid(), plan) {
        ask_and_await(&source.address, &source.live, detail, "until it is fetched", plan);
    }
}

/// The source and all that it is made from, furthest first, without those that no controller answers for.
async fn fetch_order(context: &Context, key: &SourceKey, plan: &mut Plan) -> anyhow::Result<Vec<ClusterObject>> {
    let mut order = Vec::new();
    let mut seen = Vec::new();
    let mut pending = vec![key.clone()];
    while let Some(key) = pending.pop() {
        if seen.contains(&key) {
            continue;
        }
        let Some(found) = read(context, &key).await? else { bail!("{key} does not exist") };
        let inputs = inputs_of(&found.live);
        if key.kind != EXTERNAL_ARTIFACT {
            order.insert(0, found);
        } else if inputs.is_empty() {
            plan.warn(format!("hrtop cannot reconcile {key}, so its current artifact is used"));
        }
        pending.extend(inputs);
        seen.push(key);
    }
    Ok(order)
}

async fn read(context: &Context, key: &SourceKey) -> anyhow::Result<Option<ClusterObject>> {
    let group = if key.kind == GENERATOR { GENERATOR_GROUP } else { SourceKey::GROUP };
    Ok(context.object(group, &key.kind, &key.namespace, &key.name).await?)
}

/// What a source is made from, as far as that can be asked to reconcile.
fn inputs_of(source: &Value) -> Vec<SourceKey> {
    let maker = source.at("spec.sourceRef");
    let references = match source.kind() {
        GENERATOR => source.items("spec.sources"),
        EXTERNAL_ARTIFACT if maker.kind() == GENERATOR && group_of(maker.text("apiVersion")) == GENERATOR_GROUP => {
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
                made_by("source.extensions.fluxcd.io/v1beta1", GENERATOR),
                vec!["ArtifactGenerator shop/a"],
            ),
            (EXTERNAL_ARTIFACT, made_by("example.com/v1", GENERATOR), vec![]),
            (EXTERNAL_ARTIFACT, json!({}), vec![]),
            (GENERATOR, json!({"sources": repositories}), vec!["GitRepository shop/a", "Bucket x/b"]),
            ("GitRepository", json!({}), vec![]),
        ] {
            let source = json!({"kind": kind, "metadata": {"namespace": "shop"}, "spec": spec});
            assert_eq!(inputs_of(&source).iter().map(SourceKey::to_string).collect::<Vec<_>>(), expected, "{source}");
        }
    }
}
