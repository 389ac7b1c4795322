//! What one session keeps between renders: the helm that it found, and what it has fetched and built.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Context as _;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::chart::Chart;
use super::error::RenderError;
use super::git::{GitBuild, Kustomized, SourceLayout, Variables};
use super::helm::Helm;
use super::pull::{ChartAddress, Pulled};
use super::revision::{RenderJob, Rendered};
use super::upcoming::Upcoming;
use crate::cluster::{self, Client, Query, Resource};
use crate::flux::{Behaviour, Component, Controller, Kustomization, Source, SourceKey, SourceKind, short_revision};
use crate::json::{Json, hash_of, plain, weight};
use crate::k8s::ObjectId;
use crate::secrets::{Loaded, Rules, Secrets};
use crate::store::files::Files;
use crate::store::{Artifact, Cache, ReleaseReader, cpu_pool};

const CACHE_BYTES: usize = 24 << 20;
const REMEMBERED_RESULTS: usize = 64;
/// For how many seconds at most the releases of one preview share a list.
const LIST_SECONDS: i64 = 10;
/// For how many seconds at most a chart is not pulled again. A range or a tag can come to mean another.
const PULL_SECONDS: i64 = 600;

/// Fields of a manifest, each as its object and its path. An empty path stands for the whole object.
pub type Fields = Arc<BTreeSet<(ObjectId, String)>>;

pub struct Renderer {
    client: Client,
    rules: Arc<Rules>,
    helm_program: String,
    helm: OnceCell<Helm>,
    charts: Cache<Arc<Chart>>,
    pulled: Cache<Pulled>,
    artifacts: Cache<Arc<Files>>,
    lists: Cache<Arc<[Value]>>,
    /// By the files that went into each, so that a checkout that is saved again needs only the builds that differ.
    kustomized: Cache<Kustomized>,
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
            pulled: Cache::new(CACHE_BYTES, 1),
            artifacts: Cache::new(CACHE_BYTES, 1),
            lists: Cache::new(CACHE_BYTES / 4, 1),
            kustomized: Cache::new(CACHE_BYTES / 4, 1),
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

    pub(super) async fn chart_of(&self, artifact: &Artifact) -> anyhow::Result<Arc<Chart>> {
        let fetch = async {
            let archive = artifact.fetch(&self.client).await?;
            let chart = Arc::new(cpu_pool::run(move || Chart::from_archive(&archive)).await??);
            Ok((chart.clone(), chart.bytes()))
        };
        self.charts.get_or_make(&artifact.digest, fetch).await
    }

    pub(super) async fn files_of(&self, artifact: &Artifact) -> anyhow::Result<Arc<Files>> {
        let fetch = async {
            let archive = artifact.fetch(&self.client).await?;
            let files = Arc::new(cpu_pool::run(move || Files::unpack(&archive)).await??);
            Ok((files.clone(), files.bytes()))
        };
        self.artifacts.get_or_make(&artifact.digest, fetch).await
    }

    /// The caller has decided that the repository may be contacted.
    pub(super) async fn pull(&self, address: &ChartAddress) -> Result<Pulled, RenderError> {
        let pull = async {
            let pulled = address.pull(self.helm().await?).await?;
            Ok((pulled.clone(), pulled.chart.bytes()))
        };
        self.pulled.get_or_make(&format!("{address:?} {}", period(PULL_SECONDS)), pull).await
    }

    async fn list(&self, name: &str, query: Query) -> cluster::Result<Arc<[Value]>> {
        let list = async {
            let objects = self.client.list(&query.cached()).await?;
            let bytes = objects.iter().map(weight).sum();
            Ok((objects.into(), bytes))
        };
        self.lists.get_or_make(&format!("{name} {}", period(LIST_SECONDS)), list).await
    }

    /// The sources of a kind in all namespaces, or else in this one. One that is missing here may still exist.
    pub(super) async fn sources(&self, kind: SourceKind, namespace: &str) -> Arc<[Value]> {
        let kind: &str = kind.as_ref();
        let Ok(resource) = self.client.newest_resource(SourceKey::GROUP, kind).await else { return Arc::default() };
        match self.list(kind, resource.all()).await {
            Ok(all) => all,
            Err(_) => {
                self.list(&format!("{kind} {namespace}"), resource.all().within(namespace)).await.unwrap_or_default()
            }
        }
    }

    /// That of the controller which reconciles this object.
    pub(super) async fn behaviour(&self, component: Component, object: &Value) -> Behaviour {
        let deployments =
            self.list("controllers", Resource::DEPLOYMENT.all().labelled(Controller::LABEL)).await.unwrap_or_default();
        let labels: BTreeMap<String, String> =
            object.entries("metadata.labels").map(|(name, value)| (name.clone(), plain(value))).collect();
        let own = deployments
            .iter()
            .map(Controller::new)
            .filter(|it| it.component == component && it.watches(object.namespace(), &labels));
        Behaviour(own.max_by_key(|it| (it.is_shard(), it.namespace == object.namespace())))
    }

    pub(super) async fn kustomize(&self, layout: &SourceLayout) -> Result<Kustomized, RenderError> {
        let build = async {
            let kustomized = Kustomized::new(layout).await?;
            Ok((kustomized.clone(), kustomized.bytes()))
        };
        self.kustomized.get_or_make(&layout.fingerprint().to_string(), build).await
    }
}

/// A number that changes every so many seconds.
fn period(seconds: i64) -> i64 {
    Timestamp::now().as_second() / seconds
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

    pub(super) async fn source(self, key: &SourceKey) -> anyhow::Result<Option<Value>> {
        let client = self.client();
        let read = async {
            client.get(&client.newest_resource(SourceKey::GROUP, &key.kind).await?.at(&key.namespace, &key.name)).await
        };
        read.await.with_context(|| format!("cannot read {key}"))
    }

    /// What a live Kustomization would apply, from the artifact and with the variables that it has now.
    pub async fn build(self, kustomization: &Value) -> Result<GitBuild, RenderError> {
        let key = Kustomization::new(kustomization).source.context("the Kustomization names no source")?;
        let source = self.source(&key).await?.with_context(|| format!("{key} does not exist"))?;
        let artifact = Artifact::of(&source).with_context(|| format!("{key} has fetched nothing"))?;
        let variables = self.variables(kustomization, &Upcoming::default()).await;
        let inputs = (
            &artifact.digest,
            &artifact.revision,
            kustomization.uid(),
            kustomization.at("spec"),
            kustomization.at("status"),
            &variables,
        );
        let build = async {
            let files =
                self.renderer.files_of(&artifact).await.with_context(|| format!("cannot use the artifact of {key}"))?;
            let build = self.build_from(SourceLayout::new(files, kustomization), kustomization, &variables).await;
            let mut build = build
                .map_err(|error| error.led_by(format!("{} does not build", short_revision(&artifact.revision))))?;
            build.commit.clone_from(&artifact.revision);
            Ok((build, 1))
        };
        let mut build = self.renderer.builds.get_or_make::<RenderError>(&hash_of(&inputs).to_string(), build).await?;
        let source = Source::new(&source);
        let trouble = if source.is_suspended { Some("suspended") } else { source.failure().map(|_| "failing") };
        build.source_doubt = trouble.map(|trouble| format!("{key} is {trouble}, so Git may have a newer commit"));
        // It may have been built for another reader.
        build.kustomized.texts().for_each(|text| variables.note_altered(self.release, text));
        Ok(build)
    }

    pub(super) async fn variables(self, kustomization: &Value, upcoming: &Upcoming) -> Variables {
        let is_strict = match kustomization.at("spec.postBuild") {
            Value::Null => None,
            _ => self.renderer.behaviour(Component::Kustomize, kustomization).await.substitutes_strictly(),
        };
        Variables::of(self.release, kustomization, upcoming, is_strict).await
    }

    pub(super) async fn build_from(
        self,
        layout: SourceLayout,
        kustomization: &Value,
        variables: &Variables,
    ) -> Result<GitBuild, RenderError> {
        let kustomized = self.renderer.kustomize(&layout).await;
        if kustomized.is_err() {
            // Kustomize quotes what it fails on.
            layout.documents().for_each(|document| self.release.note_document(&document));
        }
        let (kustomized, kustomization, variables) = (kustomized?, kustomization.clone(), variables.clone());
        kustomized.texts().for_each(|text| variables.note_altered(self.release, text));
        cpu_pool::run(move || GitBuild::new(layout, &kustomized, &kustomization, &variables)).await?
    }
}
