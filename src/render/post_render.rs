//! Does to rendered objects what helm-controller does: its post-renderers, its common metadata and its own labels.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::error::RenderError;
use super::kustomize::{self, NotInstalled};
use crate::helm::Manifest;
use crate::json::{Json, is_empty, plain};
use crate::k8s::HOOK;
use crate::store::cpu_pool;
use crate::store::files::Files;
use crate::yaml;

/// One document of helm's output.
pub struct Document {
    text: String,
    pub objects: Vec<Value>,
    /// Kustomize is sure to read it as Helm does.
    is_simple: bool,
}

impl Document {
    /// With `keeps_endings`, each document ends as its template does, but for one line break that helm has added.
    pub fn all_in(stream: &str, keeps_endings: bool) -> Result<Vec<Self>, RenderError> {
        let mut documents = Vec::new();
        let pieces = yaml::split(stream);
        // Helm trims the last document before the hooks.
        let last = pieces.iter().rposition(|piece| !piece.text.contains(HOOK));
        for (index, piece) in pieces.iter().enumerate() {
            let text =
                piece.text.strip_suffix('\n').filter(|_| keeps_endings && Some(index) != last).unwrap_or(piece.text);
            let Manifest { objects, unparsed } = Manifest::parse(piece.text, "");
            if let Some(document) = unparsed.first() {
                return Err(RenderError::WouldFail(format!(
                    "{} is not a Kubernetes object: {}",
                    document.source, document.cause
                )));
            }
            let mut objects: Vec<Value> = objects.into_iter().map(|object| object.body).collect();
            // Without a last line break, a block of text at the end has none either.
            if let [only] = objects.as_mut_slice()
                && !text.ends_with('\n')
                && let Ok(unended) = yaml::parse(text)
                && unended.kind() == only.kind()
            {
                *only = unended;
            }
            if !objects.is_empty() {
                let is_simple = objects.iter().all(has_simple_metadata) && yaml::is_unambiguous(piece.text);
                documents.push(Self { text: text.into(), objects, is_simple });
            }
        }
        Ok(documents)
    }
}

fn has_simple_metadata(object: &Value) -> bool {
    let mut marks = object.entries("metadata.labels").chain(object.entries("metadata.annotations"));
    !object.name().is_empty() && marks.all(|(_, value)| value.is_string())
}

pub fn objects_of(documents: Vec<Document>) -> Vec<Value> {
    documents.into_iter().flat_map(|document| document.objects).collect()
}

/// The controller adds its labels with Kustomize, so even a release without post-renderers goes through that.
pub async fn post_render(
    helm_release: &Value,
    documents: Vec<Document>,
    gaps: &mut Vec<String>,
) -> Result<Vec<Value>, RenderError> {
    let mut renderers: Vec<&Value> =
        helm_release.items("spec.postRenderers").iter().map(|it| it.at("kustomize")).collect();
    renderers.retain(|settings| settings.is_object());
    let texts = || Vec::from_iter(documents.iter().map(|document| document.text.clone()));
    let mut objects = if documents.is_empty() || (renderers.is_empty() && is_left_as_it_is(&documents)) {
        objects_of(documents)
    } else if renderers.is_empty() {
        match kustomized(&Value::Null, texts()).await {
            Err(RenderError::Unavailable(error)) if error.is::<NotInstalled>() => {
                gaps.push(
                    "Flux may read this manifest differently, and hrtop needs kubectl or kustomize to tell".into(),
                );
                objects_of(documents)
            }
            built => {
                parsed(built.map_err(|error| error.led_by("Flux sends each manifest through Kustomize, which fails"))?)
                    .await?
            }
        }
    } else {
        let mut texts = texts();
        for settings in renderers {
            texts = vec![kustomized(settings, texts).await.map_err(|error| error.led_by("a post-renderer fails"))?];
        }
        parsed(texts.concat()).await?
    };
    for object in &mut objects {
        // Kustomize drops annotations that are empty.
        if is_empty(object.at("metadata.annotations")) {
            object.take_out(&["metadata", "annotations"]);
        }
        add_common_metadata(object, helm_release);
        object.put(&["metadata", "labels", "helm.toolkit.fluxcd.io/name"], helm_release.name());
        object.put(&["metadata", "labels", "helm.toolkit.fluxcd.io/namespace"], helm_release.namespace());
    }
    Ok(objects)
}

/// `owner` is a HelmRelease or a Kustomization. Both touch only an object's own metadata, and no pod template.
pub fn add_common_metadata(object: &mut Value, owner: &Value) {
    for part in ["labels", "annotations"] {
        for (key, value) in owner.at("spec.commonMetadata").entries(part) {
            object.put(&["metadata", part, key], plain(value));
        }
    }
}

/// Whether Kustomize need not be run, because it can neither refuse these documents nor read them in another way.
fn is_left_as_it_is(documents: &[Document]) -> bool {
    let mut names = BTreeSet::new();
    let mut objects = documents.iter().flat_map(|document| &document.objects);
    documents.iter().all(|document| document.is_simple)
        && objects.all(|object| names.insert((object.kind(), object.name())))
}

async fn parsed(stream: String) -> Result<Vec<Value>, RenderError> {
    Ok(cpu_pool::run(move || Manifest::parse(&stream, "").objects.into_iter().map(|object| object.body).collect())
        .await?)
}

async fn kustomized(settings: &Value, texts: Vec<String>) -> Result<String, RenderError> {
    // Only these fields are copied, because a patch's `path` could name any file or URL.
    let inline = |patch: &Value| json!({"patch": patch.text("patch"), "target": patch.at("target")});
    let mut patches: Vec<Value> = settings.items("patches").iter().map(inline).collect();
    // Before Flux 2.3 there were two more kinds of patch.
    patches.extend(settings.items("patchesStrategicMerge").iter().map(|patch| json!({"patch": patch.to_string()})));
    let json_patch = |patch: &Value| json!({"patch": patch.at("patch").to_string(), "target": patch.at("target")});
    patches.extend(settings.items("patchesJson6902").iter().map(json_patch));

    let mut files = Files::default();
    let mut resources = Vec::new();
    for (index, text) in texts.into_iter().enumerate() {
        // Named after its template, a file makes an error that says where to look.
        let template = text
            .lines()
            .find_map(|line| line.strip_prefix("# Source: "))
            .and_then(|path| path.rsplit('/').next())
            .unwrap_or("manifest");
        let path = format!("./{index}-{}", template.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-"));
        files.insert(&path, text)?;
        resources.push(path);
    }
    let kustomization = json!({"resources": resources, "patches": patches, "images": settings.items("images")});
    files.insert("kustomization.yaml", yaml::to_string(&kustomization))?;
    kustomize::build(&files, "").await
}

pub fn as_stream(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{}", yaml::to_string(object))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn empty_annotations_go_and_the_origin_labels_come() {
        let helm_release = json!({"metadata": {"namespace": "shop", "name": "web"}});
        let documents =
            Document::all_in("kind: A\nmetadata: {name: a, annotations: {}}\n---\n# nothing\n", false).unwrap();
        let labels = json!({"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": "shop"});
        let objects = post_render(&helm_release, documents, &mut Vec::new()).await.unwrap();
        assert_eq!(objects, [json!({"kind": "A", "metadata": {"name": "a", "labels": labels}})]);
    }
}
