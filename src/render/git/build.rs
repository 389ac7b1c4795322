//! What a Kustomization would apply, and where in Git each HelmRelease comes from.

use std::sync::Arc;

use anyhow::{Context as _, anyhow, ensure};
use serde_json::{Value, json};

use super::layout::{FileLine, PatchSite, SourceLayout, first_line};
use super::variables::Variables;
use crate::flux::HrKey;
use crate::json::Json;
use crate::render::helm::RenderError;
use crate::render::kustomize;
use crate::render::post_render::add_common_metadata;
use crate::store::files::{Files, join};
use crate::text::matches_whole;
use crate::yaml;

/// Kustomize puts the file that an object came from here, when it is asked to.
const ORIGIN: &str = "config.kubernetes.io/origin";

#[derive(Clone)]
pub struct GitBuild {
    /// The source's revision, such as `main@sha1:…`.
    pub commit: String,
    /// Each object with its text, before variables are substituted.
    objects: Arc<[(Value, String)]>,
    artifact: Arc<Files>,
    folder: String,
    patches: Arc<[PatchSite]>,
    kustomization: Value,
    variables: Variables,
}

impl GitBuild {
    pub(in crate::render) async fn new(
        artifact: Arc<Files>,
        commit: &str,
        kustomization: &Value,
        variables: &Variables,
    ) -> anyhow::Result<Self> {
        let path = kustomization.text("spec.path");
        let folder =
            join("", path.trim_start_matches('/')).with_context(|| format!("{path} is outside the artifact"))?;
        let mut layout = SourceLayout::new(&artifact);
        ensure!(layout.is_folder(&folder), "{path} is not in the artifact of {commit}");
        let mut root = layout.root_kustomization(&folder)?;
        add_settings(&mut root, kustomization.at("spec"), |path| {
            join(&folder, path).is_some_and(|it| layout.is_folder(&it))
        });
        layout.add(&folder, &root)?;
        let text = kustomize::build(&layout.files, &folder).await.map_err(|error| match error {
            RenderError::Chart(message) => anyhow!("{commit} does not build: {message}"),
            RenderError::Unavailable(error) => error,
        })?;
        let mut objects = Vec::new();
        for document in yaml::split(&text) {
            objects.push((yaml::parse_map(document.text)?, document.text.to_owned()));
        }
        let (objects, patches) = (objects.into(), layout.patches.into());
        let commit = commit.into();
        let kustomization = kustomization.clone();
        Ok(Self { commit, objects, artifact, folder, patches, kustomization, variables: variables.clone() })
    }

    pub(in crate::render) fn with_variables(self, variables: &Variables) -> Self {
        Self { variables: variables.clone(), ..self }
    }

    /// The object as the controller would apply it. Returns `None` if Git does not have it.
    pub fn find(&self, kind: &str, namespace: &str, name: &str) -> anyhow::Result<Option<Value>> {
        let Some(mut object) = self.find_with_origin(kind, namespace, name)? else { return Ok(None) };
        if !self.kustomization.texts("spec.buildMetadata").iter().any(|wanted| wanted == "originAnnotations") {
            object.take_out(&["metadata", "annotations", ORIGIN]);
        }
        add_common_metadata(&mut object, &self.kustomization);
        object.put(&["metadata", "labels", "kustomize.toolkit.fluxcd.io/name"], self.kustomization.name());
        object.put(&["metadata", "labels", "kustomize.toolkit.fluxcd.io/namespace"], self.kustomization.namespace());
        Ok(Some(object))
    }

    fn find_with_origin(&self, kind: &str, namespace: &str, name: &str) -> anyhow::Result<Option<Value>> {
        let could_be = |written: &str, wanted: &str| written == wanted || written.contains("${");
        // Kustomize gives a namespace to a cluster-scoped kind that it does not know.
        let is_anywhere = namespace.is_empty();
        for (object, text) in self.objects.iter() {
            if object.kind() != kind
                || !could_be(object.name(), name)
                || !(is_anywhere || could_be(object.namespace(), namespace))
            {
                continue;
            }
            let object = self.variables.apply(object.clone(), text)?;
            if object.name() == name && (is_anywhere || object.namespace() == namespace) {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }

    /// Where the HelmRelease is defined, and then each patch that is aimed at it.
    pub fn places_of(&self, key: &HrKey) -> Vec<FileLine> {
        let Ok(Some(object)) = self.find_with_origin("HelmRelease", &key.namespace, &key.name) else {
            return Vec::new();
        };
        let origin = yaml::parse(object.annotation(ORIGIN).unwrap_or_default()).unwrap_or_default();
        let Some(path) = origin.some_text("path").and_then(|path| join(&self.folder, path)) else { return Vec::new() };
        let text = self.artifact.text(&path).unwrap_or_default();
        let mut candidates: Vec<(String, usize)> = Vec::new();
        for document in yaml::split(&text) {
            let body = yaml::parse(document.text).unwrap_or_default();
            if body.kind() == "HelmRelease" {
                candidates.push((body.name().into(), first_line(&document)));
            }
        }
        // An overlay may have put something before or after its name.
        let closest = candidates.iter().filter(|(name, _)| key.name.contains(name)).max_by_key(|(name, _)| name.len());
        let (written_name, line) = closest.or(candidates.first()).cloned().unwrap_or((key.name.clone(), 1));
        let is_aimed_at_it = |patch: &&PatchSite| {
            matches_whole(&patch.kind, "HelmRelease")
                && (matches_whole(&patch.name, &key.name) || matches_whole(&patch.name, &written_name))
        };
        let patches = self.patches.iter().filter(is_aimed_at_it).map(|patch| patch.place.clone());
        [FileLine { path, line }].into_iter().chain(patches).collect()
    }
}

/// Adds to the folder's own kustomization what the Kustomization in the cluster says.
fn add_settings(root: &mut Value, spec: &Value, exists: impl Fn(&str) -> bool) {
    for (setting, field) in
        [("targetNamespace", "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")]
    {
        if let Some(value) = spec.some_text(setting) {
            root.put(&[field], value);
        }
    }
    let mut components = spec.texts("components");
    if spec.flag("ignoreMissingComponents") {
        components.retain(|component| exists(component));
    }
    let mut images = root.items("images").to_vec();
    for image in spec.items("images") {
        match images.iter_mut().find(|own| own.text("name") == image.text("name")) {
            Some(own) => override_image(own, image),
            None => images.push(image.clone()),
        }
    }
    root.put(&["images"], images);
    extend(root, "patches", spec.items("patches").to_vec());
    extend(root, "components", components.into_iter().map(Value::from).collect());
    extend(root, "buildMetadata", vec![json!("originAnnotations")]);
}

fn extend(root: &mut Value, field: &str, more: Vec<Value>) {
    let all = [root.items(field).to_vec(), more].concat();
    root.put(&[field], all);
}

fn override_image(own: &mut Value, image: &Value) {
    if let Some(name) = image.some_text("newName") {
        own.put(&["newName"], name);
    }
    if image.some_text("newTag").or(image.some_text("digest")).is_some() {
        own.put(&["newTag"], image.text("newTag"));
        own.put(&["digest"], image.text("digest"));
    }
}
