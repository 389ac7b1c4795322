//! Runs a preview: gathers its inputs, renders them, and works out the consequences.

use std::sync::Arc;

use anyhow::Context as _;
use serde_json::{Value, json};

use super::consequences::{add_hooks, add_idle_revision, add_made_anew, add_removals, add_rollouts};
use super::crds::add_crd_changes;
use super::outcome::{Preview, PreviewFailure, ReleaseAction, Weight};
use super::stability::{SecondRender, mark_made_anew, render_deployed_again};
use super::trial::{add_dry_run, add_takeovers};
use crate::cluster::Lookup;
use crate::diff::manifest_diff;
use crate::flux::{Family, HelmRelease, has_same_content};
use crate::helm::merge::prepared;
use crate::helm::{ChartRef, Object, Record};
use crate::json::Json;
use crate::k8s::{ObjectId, has_keep_policy};
use crate::query::target::Target;
use crate::render::{ChartOrigin, Fate, Fields, Gatherer, PreviewInputs, Pull, Readers, RenderError, WhatIf};
use crate::secrets::Loaded;
use crate::session::{ReleaseRef, Session};
use crate::store::{Freshness, Release, ReleaseId, Revisions, Store};
use crate::text::{count, some_of};
use crate::workspace::Workspace;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// One render and no write verb, for an editor that asks again after every few keys.
    Quick,
    /// With dry runs, for one of many releases. One that Flux would not upgrade is not rendered.
    Brief,
    /// With dry runs, and with the check against the deployed revision.
    Thorough,
}

pub async fn preview(
    workspace: &Workspace,
    id: &ReleaseRef,
    what_if: &WhatIf,
    effort: Effort,
) -> anyhow::Result<Loaded<Preview>> {
    let target = Target::of(workspace, id)?;
    if target.release().records.is_empty()
        && let Some(spot) = target.why_no_records()
    {
        anyhow::bail!(spot);
    }
    let gatherer =
        Gatherer { reader: target.for_render(), store: &target.snapshot.store, release: target.release(), what_if };
    Ok(run(workspace, &gatherer, effort).await.map_unredacted(|previewed| previewed.preview))
}

/// For a HelmRelease in a file that the cluster does not have yet.
pub async fn preview_of_new(
    workspace: &Workspace,
    namespace: &str,
    name: &str,
    what_if: &WhatIf,
) -> anyhow::Result<Loaded<Preview>> {
    let session = only_session(workspace, "a new HelmRelease")?;
    let resource = session.shared.client().newest_resource(Family::Flux.group(), "HelmRelease").await?;
    let metadata = json!({"namespace": namespace, "name": name});
    let object = json!({"apiVersion": resource.api_version, "kind": "HelmRelease", "metadata": metadata});
    let reader =
        Readers { release: &session.shared.release_reader(Freshness::Fresh), renderer: &session.shared.renderer };
    let store = &session.snapshot().store;
    let hr = HelmRelease::new(&resource, &object);
    let release = new_release(store, what_if.suppose(reader, &hr).await.map_or(hr, |supposed| supposed.hr));
    reader.release.about(&release, Revisions::All);
    let gatherer = Gatherer { reader, store, release: &release, what_if };
    Ok(run(workspace, &gatherer, Effort::Thorough).await.map_unredacted(|previewed| previewed.preview))
}

/// `subject` is what is previewed.
pub(super) fn only_session(workspace: &Workspace, subject: &str) -> anyhow::Result<Arc<Session>> {
    let clusters = workspace.ids();
    let [cluster] = clusters.as_slice() else {
        anyhow::bail!("{subject} is previewed in one cluster, so name it with --context")
    };
    workspace.session(cluster)
}

/// A HelmRelease that is new in the cluster takes over the Helm release of its name, if there is one.
pub(super) fn new_release(store: &Store, hr: HelmRelease) -> Release {
    let records = store.claimed_by(&hr).first().and_then(|key| store.records.get(key)).cloned().unwrap_or_default();
    Release { id: ReleaseId::Managed(hr.key.clone()), hr: Lookup::Found(Arc::new(hr)), records, claimants: Vec::new() }
}

/// The `values.yaml` of the chart that Flux would deploy, with its comments.
pub async fn chart_defaults(workspace: &Workspace, id: &ReleaseRef) -> anyhow::Result<Loaded<String>> {
    let target = Target::of(workspace, id)?;
    let what_if = &WhatIf { pull: Pull::Nowhere, ..WhatIf::default() };
    let gatherer =
        Gatherer { reader: target.for_render(), store: &target.snapshot.store, release: target.release(), what_if };
    let (text, defaults) = match gatherer.gather().await {
        Ok(inputs) => (inputs.job.chart.defaults_text.clone(), inputs.job.chart.defaults.clone()),
        Err(_) => {
            let record = target.reader.record(&target.record(None)?).await?;
            let defaults = record.body.pointer("/chart/values").context("the chart has no defaults")?;
            (crate::yaml::to_string(defaults), defaults.clone())
        }
    };
    target.reader.note_document(&defaults);
    Ok(target.reader.finish(text).await)
}

#[derive(Default)]
pub(super) struct Previewed {
    pub preview: Preview,
    /// What it does to objects that other releases can depend on.
    pub effects: Vec<(ObjectId, Fate)>,
}

pub(super) async fn run(workspace: &Workspace, gatherer: &Gatherer<'_>, effort: Effort) -> Loaded<Previewed> {
    let mut previewed = Previewed::default();
    if let Err(error) = fill(&mut previewed, gatherer, effort).await {
        previewed.preview.failure = Some(PreviewFailure::from(&error));
    }
    let preview = &mut previewed.preview;
    preview.diff.ignore(&workspace.options().config.ignore_paths);
    if preview.diff.if_empty.is_none() {
        preview.set_empty_text();
    }
    gatherer.reader.release.finish(previewed).await
}

async fn fill(previewed: &mut Previewed, gatherer: &Gatherer<'_>, effort: Effort) -> Result<(), RenderError> {
    let Previewed { preview, effects } = previewed;
    let renderer = gatherer.reader.renderer;
    preview.renderer = Some(renderer.name().await?);
    let inputs = gatherer.gather().await?;
    describe_inputs(preview, &inputs);
    let is_in_sync = inputs.is_in_sync() && !gatherer.what_if.is_forced;
    if !is_in_sync {
        preview.action =
            Some(if inputs.job.settings.is_upgrade { ReleaseAction::Upgrade } else { ReleaseAction::Install });
        preview.add_gaps(&inputs.caveats.gaps);
    } else if effort == Effort::Brief {
        describe_being_in_sync(preview, &inputs);
        return Ok(());
    }

    let check = async {
        if effort == Effort::Thorough {
            Some(render_deployed_again(renderer, gatherer.release, &inputs).await)
        } else {
            None
        }
    };
    let second = SecondRender::new(renderer, &inputs.job, effort != Effort::Quick);
    let (first, again, check) = tokio::join!(renderer.render(&inputs.job), second.run(), check);
    let doubt = inputs.caveats.doubts.first().map(String::as_str);
    let rendered = match gatherer.reader.release.open(first) {
        // The controller would not render it at all.
        Err(RenderError::WouldFail(error)) if is_in_sync && inputs.chart_origin != ChartOrigin::Local => {
            describe_being_in_sync(preview, &inputs);
            preview.add(Weight::Danger, format!("its next upgrade would fail: {error}"));
            return Ok(());
        }
        rendered => rendered.map_err(|error| error.despite(doubt))?,
    };
    let next = &rendered.record;
    let anew = second.made_anew(next, again);
    if let (Some(check), Some(deployed)) = (check, &inputs.deployed) {
        describe_check(preview, deployed, check);
    }

    preview.diff = manifest_diff(inputs.deployed.as_deref(), next);
    preview.diff.after = "next".into();
    mark_made_anew(&mut preview.diff, &anew);
    preview.diff.if_empty =
        inputs.reinstall.as_ref().map(|_| "The objects that it installs are the same as those that it deletes.");
    if is_in_sync {
        describe_being_in_sync(preview, &inputs);
        return Ok(());
    }
    preview.add_gaps(&rendered.gaps);
    let client = gatherer.reader.client();
    add_removals(preview, client, &inputs, next).await;
    add_rollouts(preview, &inputs, next);
    add_hooks(preview, &inputs, next);
    if effort != Effort::Quick {
        let crds = add_crd_changes(preview, client, inputs.job.settings.crds, inputs.job.crds(&rendered).await?).await;
        *effects = effects_of(inputs.deployed.as_deref(), Some(next), &crds);
        add_takeovers(preview, client, &inputs, next).await;
        add_dry_run(preview, client, &inputs, next, crds, &gatherer.what_if.replaced).await;
    }
    add_made_anew(preview, &anew);
    add_idle_revision(preview, &inputs);
    match preview.failure.take() {
        Some(PreviewFailure::WouldFail(error)) => Err(RenderError::WouldFail(error).despite(doubt)),
        Some(PreviewFailure::Unavailable(_)) | None => Ok(()),
    }
}

/// Without `next`, the release is uninstalled.
pub(super) fn effects_of(deployed: Option<&Record>, next: Option<&Record>, crds: &[Value]) -> Vec<(ObjectId, Fate)> {
    let matters = |object: &&Object| {
        object.id.group.ends_with(".fluxcd.io")
            || matches!(object.id.kind.as_str(), "ConfigMap" | "Secret" | "Namespace" | "CustomResourceDefinition")
    };
    let (before, after) = (deployed.map(Record::manifest), next.map(Record::manifest));
    let mut effects = Vec::from_iter(crds.iter().map(|crd| (Object::new(crd.clone(), "").id, Fate::of(crd))));
    for object in after.iter().flat_map(|it| &it.objects).filter(matters) {
        if !before
            .and_then(|it| it.find(&object.id))
            .is_some_and(|old| has_same_content(&prepared(&old.body), &prepared(&object.body)))
        {
            let mut body = object.body.clone();
            body.put(&["metadata", "namespace"], object.id.namespace.as_str());
            effects.push((object.id.clone(), Fate::of(&body)));
        }
    }
    let old = before.iter().flat_map(|it| &it.objects).filter(matters);
    let gone =
        old.filter(|object| after.is_none_or(|it| it.find(&object.id).is_none()) && !has_keep_policy(&object.body));
    effects.extend(gone.map(|object| (object.id.clone(), Fate::Deleted)));
    effects
}

fn describe_inputs(preview: &mut Preview, inputs: &PreviewInputs) {
    let chart = &inputs.job.chart;
    let own_source = inputs.hr.as_ref().and_then(|hr| hr.sources.first());
    let origin = match &inputs.chart_origin {
        ChartOrigin::Artifact(source) if own_source.is_some_and(|own| own.kind == source.kind && own != source) => {
            format!("{source}, which has it already")
        }
        ChartOrigin::Artifact(source) => source.to_string(),
        ChartOrigin::Repository(url) => url.clone(),
        ChartOrigin::Checkout => "the checkout".into(),
        ChartOrigin::Record(revision) => format!("revision {revision}"),
        ChartOrigin::Local => "the local disk".into(),
    };
    preview.chart = Some(format!("{} {} from {origin}", chart.reference.name, chart.reference.version));
    let old = inputs.deployed.as_ref().map(|deployed| ChartRef::of(deployed).version);
    preview.versions =
        old.filter(|old| *old != chart.reference.version).map(|old| [old, chart.reference.version.clone()]);
    preview.add_gaps(&inputs.caveats.doubts);
    preview.warnings.clone_from(&inputs.caveats.warnings);
    for note in &inputs.caveats.notes {
        preview.add(Weight::Note, note);
    }
}

fn describe_check(preview: &mut Preview, deployed: &Record, differing: Result<Fields, String>) {
    let revision = deployed.revision();
    preview.is_verified = differing.as_ref().ok().map(|fields| fields.is_empty());
    preview.verification = match differing {
        Ok(fields) if fields.is_empty() => format!("reproduces revision {revision}"),
        Ok(fields) => {
            let names = fields.iter().map(|(id, path)| format!("{id} {path}").trim_end().to_owned());
            format!(
                "this preview may be inexact: rendering revision {revision} again gives a different result in {}",
                some_of(names, 3)
            )
        }
        Err(reason) => format!("not checked against revision {revision}: {reason}"),
    };
}

/// The controller compares versions and values, and never what they render.
fn describe_being_in_sync(preview: &mut Preview, inputs: &PreviewInputs) {
    let changes = preview.diff.changes().count();
    let lead = if inputs.caveats.doubts.is_empty() { "" } else { "going by what is known, " };
    let mut sentence =
        format!("{lead}Flux would not upgrade, because the chart version and the values are the deployed ones");
    if changes > 0 && inputs.chart_origin == ChartOrigin::Local {
        sentence += "; these changes need a new chart version";
    } else if changes > 0 {
        sentence += &format!("; a forced upgrade would make {}", count(changes, "change"));
        preview.diff.unchanged += preview.diff.sections.len();
        preview.diff.sections.clear();
    }
    preview.add(Weight::Change, sentence);
}
