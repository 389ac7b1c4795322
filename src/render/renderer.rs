//! What one session keeps between renders: the helm that it found, and the artifacts that it has fetched.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Context as _;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::chart::Chart;
use super::chart_source::{ChartArtifact, ChartOrigin, FoundChart, read_source};
use super::git::{GitBuild, Variables};
use super::helm::{Helm, RenderError};
use super::revision::{RenderJob, Rendered};
use crate::cluster::Client;
use crate::flux::{HelmRelease, Kustomization};
use crate::json::Json;
use crate::k8s::ObjectId;
use crate::secrets::{Loaded, Rules, Secrets};
use crate::store::files::Files;
use crate::store::{Artifact, Cache, ReleaseReader, cpu_pool};

const CACHE_BYTES: usize = 24 << 20;
const REMEMBERED_RESULTS: usize = 64;

/// Fields of a manifest, each as its object and its path. An empty path stands for the whole object.
pub type Fields = Arc<BTreeSet<(ObjectId, String)>>;

pub struct Renderer {
    client: Client,
    rules: Arc<Rules>,
    helm_program: String,
    helm: OnceCell<Helm>,
    charts: Cache<Arc<Chart>>,
    sources: Cache<Arc<Files>>,
    /// Only the last is kept. A plan asks for it once for each release of a Kustomization.
    builds: Cache<GitBuild>,
    /// What earlier pairs of renders have shown, so that a preview that is asked for again needs one render.
    pub differences: Cache<Fields>,
}

impl Renderer {
    pub fn new(client: Client, rules: Arc<Rules>, helm_program: Option<&str>) -> Self {
        Self {
            client,
            rules,
            helm_program: helm_program.unwrap_or("helm").to_owned(),
            helm: OnceCell::new(),
            charts: Cache::new(CACHE_BYTES, 1),
            sources: Cache::new(CACHE_BYTES, 1),
            builds: Cache::new(1, 1),
            differences: Cache::new(REMEMBERED_RESULTS, 1),
        }
    }

    async fn helm(&self) -> anyhow::Result<&Helm> {
        self.helm.get_or_try_init(|| Helm::find(&self.helm_program)).await
    }

    /// Such as `helm v4.2.0`. Fails if there is no helm that can render.
    pub async fn name(&self) -> anyhow::Result<String> {
        Ok(format!("helm {}", self.helm().await?.version))
    }

    pub async fn render(&self, job: &RenderJob) -> Loaded<Result<Rendered, RenderError>> {
        match self.helm().await {
            Ok(helm) => job.run(helm, &self.client, &self.rules).await,
            Err(error) => Loaded::new(Err(error.into()), Secrets::default()),
        }
    }

    pub async fn chart_of(&self, hr: &HelmRelease) -> anyhow::Result<FoundChart> {
        let found = ChartArtifact::of(&self.client, hr).await?;
        let origin = ChartOrigin::Artifact(found.source.clone());
        let build = found.build().map(str::to_owned);
        let key = format!("{} {}", found.artifact.digest, found.build().unwrap_or_default());
        if let Some(chart) = self.charts.get(&key) {
            return Ok(FoundChart { chart, origin });
        }
        let unusable = || format!("cannot use the artifact of {}", found.source);
        let archive = found.artifact.fetch(&self.client).await.with_context(unusable)?;
        let chart = cpu_pool::run(move || Chart::from_archive(&archive, build.as_deref())).await?;
        let chart = Arc::new(chart.with_context(unusable)?);
        self.charts.put(&key, chart.clone(), chart.bytes());
        Ok(FoundChart { chart, origin })
    }

    /// Builds what a Kustomization would apply from the current artifact of its source.
    pub async fn build(&self, kustomization: &Value, variables: &Variables) -> anyhow::Result<GitBuild> {
        let key = Kustomization::new(kustomization).source.context("the Kustomization names no source")?;
        let source = read_source(&self.client, &key).await?.with_context(|| format!("{key} does not exist"))?;
        let artifact = Artifact::of(&source).with_context(|| format!("{key} has fetched nothing"))?;
        let inputs =
            format!("{} {} {} {}", artifact.digest, artifact.revision, kustomization.uid(), kustomization.at("spec"));
        if let Some(build) = self.builds.get(&inputs) {
            return Ok(build.with_variables(variables));
        }
        let files = self.files_of(&artifact).await.with_context(|| format!("cannot use the artifact of {key}"))?;
        let build = GitBuild::new(files, &artifact.revision, kustomization, variables).await?;
        self.builds.put(&inputs, build.clone(), 1);
        Ok(build)
    }

    async fn files_of(&self, artifact: &Artifact) -> anyhow::Result<Arc<Files>> {
        if let Some(files) = self.sources.get(&artifact.digest) {
            return Ok(files);
        }
        let archive = artifact.fetch(&self.client).await?;
        let files = Arc::new(cpu_pool::run(move || Files::unpack(&archive)).await??);
        self.sources.put(&artifact.digest, files.clone(), files.bytes());
        Ok(files)
    }
}

/// The ways in which the inputs of a revision are read.
#[derive(Clone, Copy)]
pub struct Readers<'a> {
    pub release: &'a ReleaseReader,
    pub renderer: &'a Renderer,
}

impl<'a> Readers<'a> {
    pub fn client(self) -> &'a Client {
        self.release.client()
    }

    /// What a live Kustomization would apply, with the variables that it has now.
    pub async fn build(self, kustomization: &Value) -> anyhow::Result<GitBuild> {
        let variables = Variables::of(self.release, kustomization).await;
        self.renderer.build(kustomization, &variables).await
    }
}
