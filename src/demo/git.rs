//! The demo's Git repository. It holds what kustomize-controller has applied, and it never changes.

use std::collections::HashMap;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::flux::Kustomization;
use crate::json::Json;
use crate::k8s::{ApplierLabels, managed_fields};
use crate::store::files::Files;
use crate::yaml;

/// Its key is indented less than the one before it, and more than that one's parent.
const MISINDENTED: &str = "   policy: sync\n";

/// By their URLs.
pub type Artifacts = HashMap<String, Bytes>;

pub fn artifacts(objects: &[Value]) -> anyhow::Result<Artifacts> {
    let mut files = Files::default();
    for kustomization in objects.iter().filter(|object| object.kind() == "Kustomization") {
        let folder = kustomization.text("spec.path").trim_start_matches("./");
        let failure = Kustomization::new(kustomization).failure().map(|it| it.message.clone()).unwrap_or_default();
        for object in objects.iter().filter(|object| is_applied_by(object, kustomization)) {
            let Some(document) = document_of(object) else { continue };
            let path = format!("{folder}/{}.yaml", object.name());
            let ending = if failure.contains(&path) { MISINDENTED } else { "" };
            files.insert(&path, yaml::to_string(&document) + ending)?;
        }
    }
    let archive = Bytes::from(files.pack(".")?);
    let repositories = objects.iter().filter(|object| object.kind() == "GitRepository");
    Ok(repositories.map(|repository| (repository.text("status.artifact.url").into(), archive.clone())).collect())
}

pub fn is_applied_by(object: &Value, kustomization: &Value) -> bool {
    ApplierLabels::KUSTOMIZATION.read(object) == Some((kustomization.namespace(), kustomization.name()))
}

/// What Git has for an object that nobody has changed since the demo began.
pub fn document_of(object: &Value) -> Option<Value> {
    let entry = managed_fields::entries(object).find(|entry| entry.manager == "kustomize-controller")?;
    let mut document = owned_part(object, entry.fields_below([])?);
    document.put(&["apiVersion"], object.at("apiVersion").clone());
    document.put(&["kind"], object.kind());
    document.put(&["metadata"], json!({"name": object.name(), "namespace": object.namespace()}));
    Some(document)
}

fn owned_part(value: &Value, fields: &Value) -> Value {
    let owned = fields.entries("").filter_map(|(key, below)| {
        let key = key.strip_prefix("f:")?;
        Some((key.to_owned(), owned_part(value.get(key)?, below)))
    });
    let owned = serde_json::Map::from_iter(owned);
    if owned.is_empty() { value.clone() } else { Value::Object(owned) }
}
