//! Finds the chart that Flux would deploy for a HelmRelease.

use std::sync::Arc;

use anyhow::{Context as _, bail};
use serde_json::Value;

use super::chart::Chart;
use crate::cluster::Client;
use crate::flux::{HelmRelease, SourceKey, SourceKind};
use crate::json::Json;
use crate::store::Artifact;

/// How many digits of an artifact's digest Flux puts after the `+` of the chart's version.
const DIGEST_DIGITS: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChartOrigin {
    Artifact(SourceKey),
    Record(u32),
    Local,
}

#[derive(Clone)]
pub struct FoundChart {
    pub chart: Arc<Chart>,
    pub origin: ChartOrigin,
}

/// The artifact that holds a HelmRelease's chart.
pub struct ChartArtifact {
    pub source: SourceKey,
    pub artifact: Artifact,
}

impl ChartArtifact {
    pub async fn of(client: &Client, hr: &HelmRelease) -> anyhow::Result<Self> {
        let Some(key) = hr.sources.first() else { bail!("its controller keeps no artifact of the chart") };
        let own = read_source(client, key).await?;
        let is_generated = hr.sources.len() > 1;
        let source = match own {
            Some(source) if !is_generated || is_for(&source, hr) => source,
            // The controller does not pass a new version on to its HelmChart while the HelmRelease is suspended.
            _ if is_generated => other_helm_chart(client, key, hr).await?,
            _ => bail!("{key} does not exist"),
        };
        let source_key = SourceKey { name: source.name().into(), ..key.clone() };
        let artifact = Artifact::of(&source).with_context(|| format!("{source_key} has fetched nothing"))?;
        Ok(Self { source: source_key, artifact })
    }

    /// What Flux puts after the `+` of the chart's version, if it puts anything there.
    pub fn build(&self) -> Option<&str> {
        if self.source.is(SourceKind::HelmChart) {
            return None;
        }
        self.artifact.revision.rsplit_once(':')?.1.get(..DIGEST_DIGITS)
    }
}

pub async fn read_source(client: &Client, key: &SourceKey) -> anyhow::Result<Option<Value>> {
    let read = async {
        client.get(&client.newest_resource(SourceKey::GROUP, &key.kind).await?.at(&key.namespace, &key.name)).await
    };
    read.await.with_context(|| format!("cannot read {key}"))
}

async fn other_helm_chart(client: &Client, own: &SourceKey, hr: &HelmRelease) -> anyhow::Result<Value> {
    let resource = client.newest_resource(SourceKey::GROUP, &own.kind).await?;
    let others = client.list(&resource.all().within(&own.namespace).cached()).await?;
    let wanted = format!("{} {}", hr.chart_name, hr.chart_version);
    others
        .into_iter()
        .find(|other| is_for(other, hr))
        .with_context(|| format!("Flux has not fetched {} yet", wanted.trim()))
}

/// Whether a HelmChart holds what the HelmRelease's own template asks for.
fn is_for(helm_chart: &Value, hr: &HelmRelease) -> bool {
    let object = hr.object();
    let wanted = object.at("spec.chart.spec");
    let spec = helm_chart.at("spec");
    let Some(artifact) = Artifact::of(helm_chart) else { return false };
    let is_same_chart =
        ["chart", "sourceRef.kind", "sourceRef.name"].iter().all(|path| spec.text(path) == wanted.text(path))
            && spec.items("valuesFiles") == wanted.items("valuesFiles");
    let has_version = match hr.pinned_version() {
        Some(version) => {
            let fetched = artifact.revision.trim_start_matches('v');
            fetched == version || fetched.split('+').next() == Some(version)
        }
        None => spec.some_text("version").unwrap_or("*") == wanted.some_text("version").unwrap_or("*"),
    };
    is_same_chart && has_version
}
