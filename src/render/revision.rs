//! Renders a chart into the record that Helm would store, so that it can be compared like any other revision.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::chart::Chart;
use super::endings::LastLines;
use super::helm::{ClusterAccess, Helm, RenderError, Template};
use super::post_render::{as_stream, post_render};
use crate::cluster::Client;
use crate::helm::{Driver, Manifest, Record, RecordMeta, Status, StorageKey};
use crate::json::Json;
use crate::secrets::{Loaded, Rules, Secrets};
use crate::store::cpu_pool;
use crate::yaml;

const HOOK: &str = "helm.sh/hook";

/// Everything that decides what a revision holds.
#[derive(Clone)]
pub struct RenderJob {
    pub chart: Arc<Chart>,
    pub release: String,
    pub namespace: String,
    pub values: Value,
    pub revision: u32,
    pub is_upgrade: bool,
    pub deployed: Option<Arc<Record>>,
    /// The HelmRelease whose post-renderers and labels apply. A plain Helm release has none.
    pub helm_release: Option<Value>,
    pub post_renders_hooks: bool,
    /// Flux's controllers run in UTC. A render in another zone shows which fields hold the time.
    pub time_zone: &'static str,
}

pub struct Rendered {
    pub record: Record,
    /// The folders, below the chart's own, of the subcharts that rendered something.
    pub subcharts: BTreeSet<String>,
    /// `lookup` found nothing, and the capabilities were partly helm's own.
    pub is_offline: bool,
}

impl RenderJob {
    pub async fn run(&self, helm: &Helm, client: &Client, rules: &Rules) -> Loaded<Result<Rendered, RenderError>> {
        let mut looked_up = Vec::new();
        let rendered = self.render(helm, client, &mut looked_up).await;
        let objects = rendered.iter().flat_map(|it| it.record.all_manifests()).flat_map(|it| &it.objects);
        let bodies: Vec<&Value> = objects.map(|object| &object.body).collect();
        let mut secrets = Secrets::of_revision(&self.values, &self.chart.defaults, &bodies, rules);
        secrets.add(&Secrets::among_values(Arc::new(self.values.clone())));
        for secret in &looked_up {
            secrets.add(&Secrets::in_document(secret, rules));
        }
        if let Ok(rendered) = &rendered {
            secrets.add(&Secrets::public(rendered.record.public_names()));
        }
        Loaded::new(rendered, secrets)
    }

    async fn render(&self, helm: &Helm, client: &Client, looked_up: &mut Vec<Value>) -> Result<Rendered, RenderError> {
        let mut is_offline = client.http().is_none();
        let access =
            if is_offline { ClusterAccess::Described(Vec::new()) } else { ClusterAccess::Live(client.clone()) };
        let mut text = helm.template(self.template(access), looked_up).await;
        // The CRDs of a chart are installed before it is rendered, which a preview cannot do.
        if let Err(RenderError::Chart(error)) = &text
            && error.contains("ensure CRDs are installed first")
            && let Some(versions) = self.versions_with_own_crds(client, error).await
        {
            is_offline = true;
            text = helm.template(self.template(ClusterAccess::Described(versions)), looked_up).await;
        }
        let text = text?;
        let subcharts = subcharts_in(&text);
        let job = self.clone();
        let manifest = cpu_pool::run(move || job.parse(&text)).await?;
        if let Some(document) = manifest.unparsed.first() {
            return Err(RenderError::Chart(format!(
                "{} is not a Kubernetes object: {}",
                document.source, document.cause
            )));
        }
        let objects = self.post_render(manifest.objects.into_iter().map(|object| object.body).collect()).await?;
        let job = self.clone();
        let record = cpu_pool::run(move || job.record(objects)).await?;
        Ok(Rendered { record, subcharts, is_offline })
    }

    fn parse(&self, text: &str) -> Manifest {
        let mut manifest = Manifest::parse(text, &self.namespace);
        let Some(deployed) = &self.deployed else { return manifest };
        let last_lines = LastLines::of(text);
        for object in &mut manifest.objects {
            if let Some(deployed_object) = deployed.manifest().find(&object.id) {
                last_lines.end_like(&mut object.body, &deployed_object.body);
            }
        }
        manifest
    }

    fn template(&self, cluster: ClusterAccess) -> Template<'_> {
        let action = if self.is_upgrade { "spec.upgrade" } else { "spec.install" };
        Template {
            chart: &self.chart,
            release: &self.release,
            namespace: &self.namespace,
            values: &self.values,
            is_upgrade: self.is_upgrade,
            skips_schema: self.helm_release.as_ref().is_some_and(|hr| hr.at(action).flag("disableSchemaValidation")),
            time_zone: self.time_zone,
            cluster,
        }
    }

    /// Whether the chart's `crds` folder is applied before the chart is.
    pub fn creates_crds(&self) -> bool {
        let policy = |path| self.helm_release.as_ref().map_or("", |hr| hr.text(path));
        if self.is_upgrade {
            matches!(policy("spec.upgrade.crds"), "Create" | "CreateReplace")
        } else {
            policy("spec.install.crds") != "Skip"
        }
    }

    /// The cluster's API versions and the chart's own, if the chart brings the kind that the error misses.
    async fn versions_with_own_crds(&self, client: &Client, error: &str) -> Option<Vec<String>> {
        let crds = if self.creates_crds() { self.chart.crds(|_| true) } else { Vec::new() };
        crds.iter().find(|crd| error.contains(&format!("kind \"{}\"", crd.text("spec.names.kind"))))?;
        let mut versions = client.group_versions().await.ok()?;
        for crd in &crds {
            for version in crd.items("spec.versions") {
                let group_version = format!("{}/{}", crd.text("spec.group"), version.text("name"));
                versions.push(format!("{group_version}/{}", crd.text("spec.names.kind")));
                versions.push(group_version);
            }
        }
        Some(versions)
    }

    async fn post_render(&self, objects: Vec<Value>) -> Result<Vec<Value>, RenderError> {
        let Some(hr) = &self.helm_release else { return Ok(objects) };
        if self.post_renders_hooks && hr.text("spec.postRenderStrategy") != "separate" {
            return post_render(hr, objects).await;
        }
        let (mut hooks, others) = objects.into_iter().partition(is_hook);
        if self.post_renders_hooks {
            hooks = post_render(hr, hooks).await?;
        }
        Ok([post_render(hr, others).await?, hooks].concat())
    }

    fn record(&self, objects: Vec<Value>) -> Record {
        let (hooks, others): (Vec<Value>, Vec<Value>) = objects.into_iter().partition(is_hook);
        let chart = &self.chart.reference;
        let body = json!({
            "name": self.release,
            "namespace": self.namespace,
            "version": self.revision,
            "chart": {"metadata": {"name": chart.name, "version": chart.version, "appVersion": chart.app_version}},
            "config": self.values,
            "manifest": as_stream(&others),
            "hooks": hooks.iter().map(stored_hook).collect::<Value>(),
        });
        let meta = RecordMeta {
            key: StorageKey { namespace: self.namespace.clone(), name: self.release.clone(), driver: Driver::Secret },
            object_name: String::new(),
            revision: self.revision,
            status: Status::default(),
            uid: String::new(),
            resource_version: String::new(),
            created: None,
            custom_labels: Vec::new(),
        };
        Record::new(meta, body, 0)
    }
}

fn is_hook(object: &Value) -> bool {
    object.annotation(HOOK).is_some()
}

fn stored_hook(object: &Value) -> Value {
    let events: Vec<String> =
        object.annotation(HOOK).unwrap_or_default().split(',').map(|event| event.trim().to_lowercase()).collect();
    let weight = object.annotation("helm.sh/hook-weight").and_then(|weight| weight.trim().parse::<i64>().ok());
    json!({
        "name": object.name(),
        "kind": object.kind(),
        "events": events,
        "weight": weight.unwrap_or(0),
        "manifest": yaml::to_string(object),
    })
}

fn subcharts_in(manifest: &str) -> BTreeSet<String> {
    let sources = manifest.lines().filter_map(|line| line.strip_prefix("# Source: "));
    let folders = sources.filter_map(|source| source.split_once('/')?.1.split_once("/templates/"));
    folders.map(|(folder, _)| folder.to_owned()).collect()
}
