//! Runs a preview: gathers its inputs, renders them, and works out the consequences.

use std::sync::Arc;

use anyhow::Context as _;
use serde_json::json;

use super::consequences::{add_dry_run, add_hooks, add_made_anew, add_removals, add_rollouts};
use super::crds::add_crd_changes;
use super::outcome::{Preview, PreviewFailure, Weight};
use super::stability::{SecondRender, differing_fields, mark_made_anew, render_deployed_again, without_made_anew};
use crate::cluster::Lookup;
use crate::diff::manifest_diff;
use crate::flux::{Family, HelmRelease};
use crate::helm::{ChartRef, Record};
use crate::query::target::Target;
use crate::render::{ChartOrigin, Fields, Gatherer, PreviewInputs, Readers, RenderError, Rendered, WhatIf};
use crate::secrets::Loaded;
use crate::session::ReleaseRef;
use crate::store::{Freshness, Release, ReleaseId};
use crate::text::{count, some_of};
use crate::workspace::Workspace;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// One render and no write verb, for an editor that asks again after every few keys.
    Quick,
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
    Ok(run(workspace, &gatherer, effort).await)
}

/// For a HelmRelease in a file that the cluster does not have yet.
pub async fn preview_of_new(
    workspace: &Workspace,
    namespace: &str,
    name: &str,
    what_if: &WhatIf,
) -> anyhow::Result<Loaded<Preview>> {
    let clusters = workspace.ids();
    let [cluster] = clusters.as_slice() else {
        anyhow::bail!("a new HelmRelease is previewed in one cluster, so name it with --context");
    };
    let session = workspace.session(cluster)?;
    let resource = session.shared.client().newest_resource(Family::Flux.group(), "HelmRelease").await?;
    let metadata = json!({"namespace": namespace, "name": name});
    let object = json!({"apiVersion": resource.api_version, "kind": "HelmRelease", "metadata": metadata});
    let hr = Arc::new(HelmRelease::new(&resource, &object));
    let id = ReleaseId::Managed(hr.key.clone());
    let release = Release { id, hr: Lookup::Found(hr), records: Arc::default(), claimants: Vec::new() };
    let reader =
        Readers { release: &session.shared.release_reader(Freshness::Fresh), renderer: &session.shared.renderer };
    let gatherer = Gatherer { reader, store: &session.snapshot().store, release: &release, what_if };
    Ok(run(workspace, &gatherer, Effort::Thorough).await)
}

/// The `values.yaml` of the chart that Flux would deploy, with its comments.
pub async fn chart_defaults(workspace: &Workspace, id: &ReleaseRef) -> anyhow::Result<Loaded<String>> {
    let target = Target::of(workspace, id)?;
    let what_if = &WhatIf::default();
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

async fn run(workspace: &Workspace, gatherer: &Gatherer<'_>, effort: Effort) -> Loaded<Preview> {
    let mut preview = Preview::default();
    match fill(&mut preview, gatherer, effort).await {
        Ok(()) => {}
        Err(RenderError::Chart(error)) => preview.fail(error),
        Err(RenderError::Unavailable(error)) => {
            preview.failure = Some(PreviewFailure::Unavailable(format!("{error:#}")))
        }
    }
    preview.diff.ignore(&workspace.options().config.ignore_paths);
    gatherer.reader.release.finish(preview).await
}

async fn fill(preview: &mut Preview, gatherer: &Gatherer<'_>, effort: Effort) -> Result<(), RenderError> {
    let renderer = gatherer.reader.renderer;
    preview.renderer = Some(renderer.name().await?);
    let inputs = gatherer.gather().await?;
    describe_inputs(preview, &inputs);

    let is_thorough = effort == Effort::Thorough;
    // If nothing has changed, the preview itself is the deployed revision rendered again.
    let is_own_check =
        inputs.repeats_deployed() && inputs.chart_origin != ChartOrigin::Local && inputs.job.revision > 2;
    let check = async {
        if is_thorough && !is_own_check {
            Some(render_deployed_again(renderer, gatherer.release, &inputs).await)
        } else {
            None
        }
    };
    let second = SecondRender::new(renderer, &inputs.job, is_thorough);
    let (first, again, check) = tokio::join!(renderer.render(&inputs.job), second.run(), check);
    let rendered = gatherer.reader.release.open(first)?;
    let next = &rendered.record;
    let anew = second.made_anew(next, again);
    if is_thorough && let Some(deployed) = &inputs.deployed {
        let own_check = || Ok(Arc::new(without_made_anew(&differing_fields(deployed, next), &anew)));
        describe_check(preview, deployed, check.unwrap_or_else(own_check));
    }

    preview.diff = manifest_diff(inputs.deployed.as_deref(), next);
    preview.diff.after = "next".into();
    mark_made_anew(&mut preview.diff, &anew);
    if inputs.is_in_sync() && !gatherer.what_if.is_forced {
        describe_being_in_sync(preview, &inputs);
        return Ok(());
    }
    add_consequences(preview, gatherer, &inputs, &rendered, effort).await;
    add_made_anew(preview, &anew);
    Ok(())
}

async fn add_consequences(
    preview: &mut Preview,
    gatherer: &Gatherer<'_>,
    inputs: &PreviewInputs,
    rendered: &Rendered,
    effort: Effort,
) {
    let client = gatherer.reader.client();
    let next = &rendered.record;
    add_removals(preview, client, inputs, next).await;
    add_rollouts(preview, inputs, next);
    add_hooks(preview, inputs, next);
    if rendered.is_offline && client.http().is_some() {
        preview.add(Weight::Note, "its CRDs are not installed yet, so it was rendered without `lookup`");
    }
    if effort == Effort::Quick {
        return;
    }
    let has_same_chart = inputs.deployed.as_ref().is_some_and(|it| ChartRef::of(it) == inputs.job.chart.reference);
    if !has_same_chart || inputs.job.creates_crds() || inputs.chart_origin == ChartOrigin::Local {
        add_crd_changes(preview, client, &inputs.job, rendered).await;
    }
    add_dry_run(preview, client, inputs, next, &gatherer.what_if.replaced).await;
}

fn describe_inputs(preview: &mut Preview, inputs: &PreviewInputs) {
    let chart = &inputs.job.chart;
    let origin = match &inputs.chart_origin {
        ChartOrigin::Artifact(source) => source.to_string(),
        ChartOrigin::Record(revision) => format!("revision {revision}"),
        ChartOrigin::Local => "the local disk".into(),
    };
    preview.chart = Some(format!("{} {} from {origin}", chart.reference.name, chart.reference.version));
    for note in &inputs.notes {
        preview.add(Weight::Note, note);
    }
    if !chart.unchecked_schemas.is_empty() {
        let schemas = some_of(&chart.unchecked_schemas, 2);
        preview.add(
            Weight::Note,
            format!("the values were not checked against {schemas}, which refers to a remote schema"),
        );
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
    let mut sentence =
        "Flux would not upgrade, because the chart version and the values are the deployed ones".to_owned();
    if changes > 0 && inputs.chart_origin == ChartOrigin::Local {
        sentence += "; these changes need a new chart version";
    } else if changes > 0 {
        sentence += &format!("; a forced upgrade would make {}", count(changes, "change"));
        preview.diff.unchanged += preview.diff.sections.len();
        preview.diff.sections.clear();
    }
    preview.add(Weight::Change, sentence);
}
