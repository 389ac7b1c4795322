//! Renders a chart into the record that Helm would store, so that it can be compared like any other revision.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::{Value, json};

use super::chart::Chart;
use super::endings::LastLines;
use super::error::RenderError;
use super::helm::{Helm, Template, Templated};
use super::post_render::{Document, as_stream, objects_of, post_render};
use super::probe;
use super::served::NewKind;
use super::settings::{CrdPolicy, PostRendering, Settings};
use crate::cluster::{Client, Error};
use crate::helm::{Driver, HookEvent, Object, Record, RecordMeta, Status, StorageKey};
use crate::json::{FieldPath, Json};
use crate::k8s::HOOK;
use crate::secrets::{Loaded, Rules, Secrets};
use crate::store::cpu_pool;
use crate::store::files::Files;
use crate::text::pattern;
use crate::yaml;

static UNSERVED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"no matches for kind "(\w+)" in version "([\w./-]+)""#));

/// Everything that decides what a revision holds.
#[derive(Clone)]
pub struct RenderJob {
    pub chart: Arc<Chart>,
    pub release: String,
    pub namespace: String,
    pub values: Value,
    /// The numbers among the values that are integers. Every other is a float.
    pub integers: Vec<FieldPath>,
    pub revision: u32,
    pub settings: Settings,
    pub deployed: Option<Arc<Record>>,
    /// The HelmRelease whose post-renderers and labels apply. A plain Helm release has none.
    pub helm_release: Option<Value>,
    /// The kinds that something else is about to define.
    pub upcoming_kinds: Vec<NewKind>,
    /// Flux's controllers run in UTC. A render in another zone shows which fields hold the time.
    pub time_zone: &'static str,
}

pub struct Rendered {
    pub record: Record,
    /// The hashes of the files of CRDs in the chart and its enabled subcharts.
    crd_files: BTreeSet<String>,
    /// What the controller might render differently.
    pub gaps: Vec<String>,
}

/// One render, which may take several runs of helm.
struct Render<'a> {
    job: &'a RenderJob,
    helm: &'a Helm,
    client: &'a Client,
    /// The Secrets that the chart has read.
    looked_up: Vec<Value>,
    gaps: Vec<String>,
}

impl RenderJob {
    pub async fn run(&self, helm: &Helm, client: &Client, rules: &Rules) -> Loaded<Result<Rendered, RenderError>> {
        let mut render = Render { job: self, helm, client, looked_up: Vec::new(), gaps: Vec::new() };
        let rendered = render.run().await;
        let objects = rendered.iter().flat_map(|it| it.record.all_manifests()).flat_map(|it| &it.objects);
        let bodies: Vec<&Value> = objects.map(|object| &object.body).collect();
        let mut secrets = Secrets::of_revision(&self.values, &self.chart.defaults, &bodies, rules);
        secrets.add(&Secrets::among_values(Arc::new(self.values.clone())));
        for secret in &render.looked_up {
            secrets.add(&Secrets::in_document(secret, rules));
        }
        if let Ok(rendered) = &rendered {
            secrets.add(&Secrets::public(rendered.record.public_names()));
        }
        Loaded::new(rendered, secrets)
    }

    /// The CRDs that come with what was rendered, whether or not they are applied.
    pub async fn crds(&self, rendered: &Rendered) -> anyhow::Result<Vec<Value>> {
        let (chart, files) = (self.chart.clone(), rendered.crd_files.clone());
        Ok(cpu_pool::run(move || chart.crds(&files)).await?)
    }

    fn record(&self, mut objects: Vec<Value>, text: &str) -> Record {
        if let Some(deployed) = &self.deployed {
            let last_lines = LastLines::of(text);
            for object in &mut objects {
                let id = Object::new(object.clone(), &self.namespace).id;
                if let Some(earlier) = deployed.all_manifests().find_map(|manifest| manifest.find(&id)) {
                    last_lines.end_like(object, &earlier.body);
                }
            }
        }
        let (hooks, others): (Vec<Value>, Vec<Value>) = objects.into_iter().partition(is_hook);
        let chart = &self.chart.reference;
        let body = json!({
            "name": self.release,
            "namespace": self.namespace,
            "version": self.revision,
            "chart": {"metadata": {"name": chart.name, "version": chart.version, "appVersion": chart.app_version}},
            "config": self.values,
            "manifest": as_stream(&others),
            "hooks": hooks.iter().filter_map(stored_hook).collect::<Value>(),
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

impl Render<'_> {
    async fn run(&mut self) -> Result<Rendered, RenderError> {
        let job = self.job;
        let mut kinds = self.new_kinds(None).await?;
        let mut knows_enabled = false;
        // The kinds that helm has missed, with its error.
        let mut unserved: Option<(String, Vec<NewKind>)> = None;
        let Templated { text, failed_read } = loop {
            let missed = unserved.iter().flat_map(|(_, missed)| missed);
            match self.template(&Vec::from_iter(kinds.iter().chain(missed).cloned())).await {
                // Helm looks up each object's kind, although a post-renderer may yet delete or change the object.
                Err(RenderError::WouldFail(error))
                    if unserved.is_none() && self.has_post_renderers() && UNSERVED.is_match(&error) =>
                {
                    let missed = UNSERVED.captures_iter(&error).map(|found| found.extract().1);
                    let missed = missed.map(|[kind, version]| NewKind::named(version, kind)).collect();
                    unserved = Some((error, missed));
                }
                Ok(templated) if !knows_enabled => {
                    let of_enabled = self.new_kinds(probe::enabled_crd_files(&templated.text)).await?;
                    if of_enabled == kinds {
                        break templated;
                    }
                    (kinds, knows_enabled) = (of_enabled, true);
                }
                last => break last?,
            }
        };
        self.gaps.extend(failed_read.map(|failure| format!("a read failed while the chart was rendered: {failure}")));
        let keeps_endings = job.settings.keeps_endings && self.helm.keeps_endings();
        let (documents, text) = cpu_pool::run(move || (Document::all_in(&text, keeps_endings), text)).await?;
        let objects = self.post_render(documents?).await?;
        if let Some((error, missed)) = unserved {
            let is_missed = |object: &Value| missed.contains(&NewKind::named(object.text("apiVersion"), object.kind()));
            if objects.iter().any(is_missed) {
                return Err(RenderError::WouldFail(error));
            }
            self.note_if_it_mentions(
                "APIVersions",
                "it was rendered as if the kinds that its post-renderers remove were served",
            );
        }
        if self.client.http().is_none() {
            self.note_if_it_mentions("lookup", "`lookup` finds nothing without a real API server");
            self.note_if_it_mentions("Capabilities", "the capabilities are helm's own without a real API server");
        }
        let crd_files = probe::enabled_crd_files(&text).map(|hashes| hashes.into_iter().map(str::to_owned).collect());
        if crd_files.is_none() {
            self.gaps.push("the chart's .helmignore keeps hrtop from setting the revision and finding the CRDs".into());
        }
        let job = job.clone();
        let record = cpu_pool::run(move || job.record(objects, &text)).await?;
        Ok(Rendered { record, crd_files: crd_files.unwrap_or_default(), gaps: std::mem::take(&mut self.gaps) })
    }

    fn has_post_renderers(&self) -> bool {
        self.job.helm_release.as_ref().is_some_and(|hr| !hr.items("spec.postRenderers").is_empty())
    }

    fn note_if_it_mentions(&mut self, word: &str, gap: &str) {
        self.gaps.extend(self.job.chart.mentions(word).then(|| gap.into()));
    }

    /// The kinds that will be served by the time of the real render. Until helm has said which files of CRDs are
    /// `enabled`, all count.
    async fn new_kinds(&self, enabled: Option<BTreeSet<&str>>) -> anyhow::Result<Vec<NewKind>> {
        let mut defined = self.job.upcoming_kinds.clone();
        if self.job.settings.crds != CrdPolicy::Skip {
            let chart = self.job.chart.clone();
            let own = cpu_pool::run(move || chart.kinds().to_vec()).await?.into_iter();
            let own = own.filter(|(file, _)| enabled.as_ref().is_none_or(|enabled| enabled.contains(file.as_str())));
            defined.extend(own.map(|(_, kind)| kind));
        }
        let mut new = Vec::new();
        for kind in defined {
            match self.client.resource(&kind.api_version, &kind.kind).await {
                Ok(_) if self.client.http().is_some() => {}
                Ok(_) | Err(Error::NotServed(_) | Error::NotInFile) => new.push(kind),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(new)
    }

    async fn template(&mut self, new_kinds: &[NewKind]) -> Result<Templated, RenderError> {
        let RenderJob { chart, values, settings, .. } = self.job;
        let depth = chart.files().iter().map(|(path, _)| path.matches('/').count()).max().unwrap_or_default();
        let revision = if settings.is_upgrade { self.job.revision } else { 1 };
        let mut overrides = Files::default();
        overrides.insert(&probe::path(depth), probe::template(revision, values, &self.job.integers))?;
        let template = Template {
            chart,
            release: &self.job.release,
            namespace: &self.job.namespace,
            values,
            overrides,
            is_upgrade: settings.is_upgrade,
            skips_schema: settings.skips_schema,
            time_zone: self.job.time_zone,
            client: self.client,
            new_kinds,
        };
        self.helm.template(template, &mut self.looked_up).await
    }

    async fn post_render(&mut self, documents: Vec<Document>) -> Result<Vec<Value>, RenderError> {
        let Some(hr) = &self.job.helm_release else { return Ok(objects_of(documents)) };
        let has_hook = |document: &Document| document.objects.iter().any(is_hook);
        let strategy = self.job.settings.post_rendering;
        if strategy == PostRendering::Unknown && documents.iter().any(has_hook) {
            self.gaps.push("hrtop cannot tell from helm-controller's Deployment whether it post-renders hooks".into());
        }
        if matches!(strategy, PostRendering::Combined | PostRendering::Unknown) {
            return post_render(hr, documents, &mut self.gaps).await;
        }
        let (hooks, others) = documents.into_iter().partition(has_hook);
        let hooks = if strategy == PostRendering::Separate {
            post_render(hr, hooks, &mut self.gaps).await?
        } else {
            objects_of(hooks)
        };
        Ok([post_render(hr, others, &mut self.gaps).await?, hooks].concat())
    }
}

fn is_hook(object: &Value) -> bool {
    object.annotation(HOOK).is_some()
}

/// Helm drops a hook that names an event which it does not know.
fn stored_hook(object: &Value) -> Option<Value> {
    let event = |written: &str| match written.trim().to_lowercase().as_str() {
        "test-success" => Some(HookEvent::Test.to_string()),
        name => name.parse::<HookEvent>().ok().filter(|event| *event != HookEvent::CrdInstall).map(|it| it.to_string()),
    };
    let events: Vec<String> = object.annotation(HOOK)?.split(',').map(event).collect::<Option<_>>()?;
    let weight = object.annotation("helm.sh/hook-weight").and_then(|weight| weight.trim().parse::<i64>().ok());
    Some(json!({
        "name": object.name(),
        "kind": object.kind(),
        "events": events,
        "weight": weight.unwrap_or(0),
        "manifest": yaml::to_string(object),
    }))
}
