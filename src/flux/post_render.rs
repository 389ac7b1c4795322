//! The parts of a HelmRelease's post-renderers that changed nothing, because nothing in the chart matches them.

use serde::Deserialize;
use serde_json::Value;

use super::drift::selects;
use super::schema::TargetSelector;
use crate::helm::Object;
use crate::json::{Json, walk};
use crate::k8s::lenient;

#[derive(Default, Deserialize)]
#[serde(default)]
struct PostRenderer {
    kustomize: Kustomize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Kustomize {
    patches: Vec<Patch>,
    images: Vec<Image>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Patch {
    patch: String,
    /// Without one the patch names its own object, and the render fails if there is none.
    target: Option<TargetSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Image {
    name: String,
    new_name: String,
}

/// Describes each of them. `objects` have been through the post-renderers already.
pub fn idle_post_renderers(helm_release: &Value, objects: &[&Object]) -> Vec<String> {
    let renderers: Vec<PostRenderer> = lenient(helm_release.at("spec.postRenderers"));
    let patches: Vec<&Patch> = renderers.iter().flat_map(|renderer| &renderer.kustomize.patches).collect();
    // An object that a patch has deleted or renamed is no longer there to be matched.
    if patches.iter().any(|patch| patch.can_hide_its_target()) {
        return Vec::new();
    }
    let mut idle = Vec::new();
    for target in patches.iter().filter_map(|patch| patch.target.as_ref()) {
        // Kustomize sees the manifest before Helm has given the objects their namespace.
        let anywhere = TargetSelector { namespace: String::new(), ..target.clone() };
        if !objects.iter().any(|object| selects(&anywhere, object)) {
            idle.push(format!("the post-renderer's patch for {}", describe(target)));
        }
    }
    for image in renderers.iter().flat_map(|renderer| &renderer.kustomize.images) {
        let name = if image.new_name.is_empty() { &image.name } else { &image.new_name };
        if !objects.iter().any(|object| uses_image(&object.body, name)) {
            idle.push(format!("the post-renderer's change of image {}", image.name));
        }
    }
    idle
}

impl Patch {
    fn can_hide_its_target(&self) -> bool {
        let deletes = self.patch.contains("$patch") && self.patch.contains("delete");
        deletes || self.patch.contains("/metadata/name") || self.patch.contains("/kind")
    }
}

fn describe(target: &TargetSelector) -> String {
    let parts = [&target.kind, &target.name, &target.label_selector, &target.annotation_selector];
    let parts: Vec<&str> = parts.into_iter().map(String::as_str).filter(|part| !part.is_empty()).collect();
    if parts.is_empty() { format!("{}/{}", target.group, target.version) } else { parts.join(" ") }
}

fn uses_image(body: &Value, name: &str) -> bool {
    let mut is_used = false;
    walk(body, &mut |node| {
        let rest = node.get("image").and_then(Value::as_str).and_then(|image| image.strip_prefix(name));
        is_used |= rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '@']));
    });
    is_used
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::helm::testing::deployment;

    #[test]
    fn only_what_matches_no_object_is_idle() {
        let object = Object::new(deployment("app:1"), "shop");
        for (kustomize, expected) in [
            (json!({"patches": [{"target": {"kind": "Deployment", "name": "w.*"}}]}), 0),
            (json!({"patches": [{"target": {"kind": "Deployment", "name": "we"}}]}), 1),
            (json!({"patches": [{"target": {"labelSelector": "tier=db"}}]}), 1),
            (json!({"patches": [{"target": {"kind": "Job"}, "patch": "$patch: delete"}]}), 0),
            (json!({"images": [{"name": "old", "newName": "app"}, {"name": "app"}]}), 0),
            (json!({"images": [{"name": "ap"}]}), 1),
        ] {
            let hr = json!({"spec": {"postRenderers": [{"kustomize": kustomize}]}});
            assert_eq!(idle_post_renderers(&hr, &[&object]).len(), expected, "{hr}");
        }
    }
}
