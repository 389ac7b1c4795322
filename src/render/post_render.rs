//! Does to rendered objects what helm-controller does: its post-renderers, its common metadata and its own labels.

use serde_json::{Value, json};

use super::helm::RenderError;
use super::kustomize;
use crate::helm::Manifest;
use crate::json::{Json, is_empty, plain};
use crate::store::files::Files;
use crate::yaml;

pub async fn post_render(helm_release: &Value, mut objects: Vec<Value>) -> Result<Vec<Value>, RenderError> {
    for renderer in helm_release.items("spec.postRenderers") {
        if renderer.at("kustomize").is_object() && !objects.is_empty() {
            objects = kustomized(renderer.at("kustomize"), &objects).await?;
        }
    }
    for object in &mut objects {
        // The controller adds its labels with Kustomize, which drops annotations that are empty.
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

async fn kustomized(settings: &Value, objects: &[Value]) -> Result<Vec<Value>, RenderError> {
    // Only these fields are copied, because a patch's `path` could name any file or URL.
    let inline = |patch: &Value| json!({"patch": patch.text("patch"), "target": patch.at("target")});
    let mut patches: Vec<Value> = settings.items("patches").iter().map(inline).collect();
    // Before Flux 2.3 there were two more kinds of patch.
    patches.extend(settings.items("patchesStrategicMerge").iter().map(|patch| json!({"patch": patch.to_string()})));
    let json_patch = |patch: &Value| json!({"patch": patch.at("patch").to_string(), "target": patch.at("target")});
    patches.extend(settings.items("patchesJson6902").iter().map(json_patch));
    let kustomization = json!({"resources": ["manifest.yaml"], "patches": patches, "images": settings.items("images")});

    let mut files = Files::default();
    files.insert("kustomization.yaml", yaml::to_string(&kustomization))?;
    files.insert("manifest.yaml", as_stream(objects))?;
    let built = kustomize::build(&files, "").await.map_err(|error| match error {
        RenderError::Chart(message) => RenderError::Chart(format!("a post-renderer fails: {message}")),
        RenderError::Unavailable(_) => error,
    })?;
    Ok(Manifest::parse(&built, "").objects.into_iter().map(|object| object.body).collect())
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
        let objects = vec![json!({"metadata": {"annotations": null}}), json!({"metadata": {"annotations": {}}})];
        let labels = json!({"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": "shop"});
        assert_eq!(
            post_render(&helm_release, objects).await.ok(),
            Some(vec![json!({"metadata": {"labels": labels}}); 2])
        );
    }
}
