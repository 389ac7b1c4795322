//! One whole document of a release, or one of its live objects.

use anyhow::{Context as _, bail};
use serde_json::{Map, Value, json};

use super::target::Target;
use crate::helm::{Manifest, Object, Record};
use crate::json::Json;
use crate::k8s::ObjectId;
use crate::secrets::Loaded;
use crate::session::ReleaseRef;
use crate::store::LiveSource;
use crate::workspace::Workspace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Values,
    /// The values merged over the chart's defaults.
    AllValues,
    /// The objects and then the hooks.
    Manifest,
    /// The manifest as `helm get manifest` prints it, without hooks.
    Objects,
    Hooks,
    Notes,
    /// The HelmRelease, or for a plain release what its record says of itself.
    Yaml,
}

pub enum Document {
    Yaml(Value),
    Notes(Option<String>),
    Manifest(Vec<ManifestPart>),
}

pub enum ManifestPart {
    Object(Value),
    Unparsed { cause: String, text: String },
}

/// Without a revision, it comes from the newest.
pub async fn document(
    workspace: &Workspace,
    id: &ReleaseRef,
    part: Part,
    revision: Option<u32>,
) -> anyhow::Result<Loaded<Document>> {
    let target = Target::of(workspace, id)?;
    if part == Part::Yaml
        && let Some(hr) = target.release().hr.found()
    {
        return Ok(target.reader.finish(Document::Yaml(readable(hr.object()))).await);
    }
    let record = target.reader.record(&target.record(revision)?).await?;
    let document = match part {
        Part::Values => Document::Yaml(record.values().clone()),
        Part::AllValues => Document::Yaml(record.all_values()),
        Part::Notes => Document::Notes(record.body.some_text("info.notes").map(str::to_owned)),
        Part::Manifest => Document::Manifest(manifest_parts(record.all_manifests())),
        Part::Objects => Document::Manifest(manifest_parts([record.manifest()])),
        Part::Hooks => Document::Manifest(manifest_parts(record.hooks().iter().map(|hook| &hook.manifest))),
        Part::Yaml => Document::Yaml(outline(&record)),
    };
    Ok(target.reader.finish(document).await)
}

/// The HelmRelease's `spec.values`, to edit.
pub async fn inline_values(workspace: &Workspace, id: &ReleaseRef) -> anyhow::Result<Loaded<Value>> {
    let target = Target::of(workspace, id)?;
    let hr = target.release().required_hr("it has no spec.values to edit")?;
    Ok(target.reader.finish(hr.inline_values()).await)
}

/// A live object without the parts that only programs read.
pub(super) fn readable(mut object: Value) -> Value {
    object.take_out(&["metadata", "managedFields"]);
    // This is a second copy of the spec as one string, in which a short secret could not be recognised.
    object.take_out(&["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"]);
    object
}

fn manifest_parts<'a>(manifests: impl IntoIterator<Item = &'a Manifest>) -> Vec<ManifestPart> {
    let mut parts = Vec::new();
    for manifest in manifests {
        parts.extend(manifest.objects.iter().map(|object| ManifestPart::Object(object.body.clone())));
        for document in &manifest.unparsed {
            parts.push(ManifestPart::Unparsed { cause: document.cause.clone(), text: document.text.clone() });
        }
    }
    parts
}

fn outline(record: &Record) -> Value {
    let mut fields = Map::new();
    for path in ["name", "namespace", "version", "apply_method", "info", "chart.metadata"] {
        let value = record.body.at(path);
        if !value.is_null() {
            fields.insert(path.trim_end_matches(".metadata").into(), value.clone());
        }
    }
    fields.into()
}

/// Reads an object of the newest manifest, or one that the release owns or needs, as it is in the cluster now.
pub async fn live_object(
    workspace: &Workspace,
    id: &ReleaseRef,
    object: &ObjectId,
) -> anyhow::Result<Loaded<Document>> {
    let target = Target::of(workspace, id)?;
    let record = target.reader.record(&target.record(None)?).await?;
    let wanted = match record.manifest().find(object) {
        Some(listed) => listed.clone(),
        None if object.is_pod() || target.row().objects.iter().any(|shown| shown.id == *object) => named(object),
        None => bail!("{object} is no longer in the manifest of {id}"),
    };
    let mut answers = target.reader.live(&[wanted], LiveSource::Fresh, id).await;
    let answer = answers.pop().transpose().with_context(|| format!("cannot read {object}"))?;
    let live = answer.flatten().with_context(|| format!("{object} is gone"))?;
    target.reader.note_document(&live);
    Ok(target.reader.finish(Document::Yaml(readable(Value::clone(&live)))).await)
}

/// It has no version, so it is read at the newest that is served.
fn named(id: &ObjectId) -> Object {
    Object { id: id.clone(), body: json!({"apiVersion": format!("{}/", id.group), "kind": id.kind}) }
}
