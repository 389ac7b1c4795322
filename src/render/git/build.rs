//! What a Kustomization would apply, and where in Git each HelmRelease comes from.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::anyhow;
use serde_json::Value;

use super::encrypted::{Ciphertexts, encrypted_paths, fill_encrypted, has_ciphertext};
use super::layout::SourceLayout;
use super::places::{FileLine, PatchSite, first_line};
use super::variables::Variables;
use crate::flux::{HrKey, Kustomization, applied_over};
use crate::helm::Object;
use crate::helm::merge::prepared;
use crate::json::{FieldPath, Json, map_scalars, remove_pointer, weight};
use crate::k8s::ObjectId;
use crate::render::error::RenderError;
use crate::render::kustomize;
use crate::render::post_render::add_common_metadata;
use crate::render::upcoming::{Fate, Written};
use crate::store::cpu_pool;
use crate::store::files::{Files, join};
use crate::text::{matches_whole, some_of};
use crate::yaml;

/// Kustomize puts the file that an object came from here, when it is asked to.
const ORIGIN: &str = "config.kubernetes.io/origin";

/// Kustomize's output: each object with its text, before variables are substituted.
#[derive(Clone)]
pub struct Kustomized(Arc<[(Value, String)]>);

impl Kustomized {
    pub async fn new(layout: &SourceLayout) -> Result<Self, RenderError> {
        layout.check()?;
        let text = kustomize::build(&layout.files, &layout.folder).await.map_err(|error| match &error {
            // The controller decrypts a patch first.
            RenderError::WouldFail(message) if has_encrypted_patch(layout) => {
                anyhow!("hrtop cannot build it with a patch that SOPS has encrypted: {message}").into()
            }
            RenderError::WouldFail(message) => {
                RenderError::WouldFail(format!("{}: {message}", layout.file_behind(message)))
            }
            RenderError::Unavailable(_) => error,
        })?;
        let parse = move || {
            yaml::split(&text)
                .iter()
                .map(|it| Ok((yaml::parse_map(it.text)?, it.text.to_owned())))
                .collect::<Result<_, yaml::Error>>()
        };
        Ok(Self(cpu_pool::run(parse).await??))
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, text)| text.as_str())
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(object, text)| weight(object) + text.len()).sum()
    }
}

fn has_encrypted_patch(layout: &SourceLayout) -> bool {
    layout.patches.iter().filter_map(|patch| layout.files.text(&patch.place.path)).any(|text| has_ciphertext(&text))
}

/// An object as the controller would send it, but for what is encrypted.
pub struct BuiltObject {
    pub id: ObjectId,
    pub body: Value,
    /// The file that defines it.
    pub file: Option<String>,
    /// Why its variables are not known. They are then still in `body`.
    pub unknown: Option<String>,
    pub doubts: Vec<String>,
}

#[derive(Clone)]
pub struct GitBuild {
    /// The source's revision, such as `main@sha1:…`.
    pub commit: String,
    /// Why that may not be the newest commit, if it may not.
    pub source_doubt: Option<String>,
    pub objects: Arc<[BuiltObject]>,
    pub(in crate::render) kustomized: Kustomized,
    layout: Arc<SourceLayout>,
    kustomization: Arc<Kustomization>,
}

impl BuiltObject {
    fn new(
        raw: &Value,
        text: &str,
        folder: &str,
        kustomization: &Value,
        variables: &Variables,
    ) -> Result<Self, RenderError> {
        let origin = yaml::parse(raw.annotation(ORIGIN).unwrap_or_default()).unwrap_or_default();
        let file = origin.some_text("path").or(origin.some_text("configuredIn")).and_then(|path| join(folder, path));
        let failed = |error: RenderError| error.led_by(file.as_deref().unwrap_or(folder));
        if raw.get("sops").is_some() && raw.kind() == "Secret" && kustomization.at("spec.decryption").is_null() {
            return Err(failed(RenderError::WouldFail(format!(
                "SOPS has encrypted Secret/{}, and the Kustomization has no spec.decryption",
                raw.name()
            ))));
        }
        let mut doubts = Vec::new();
        let (mut body, unknown) = match variables.apply(raw, text, &mut doubts) {
            Ok(body) => (body, None),
            Err(RenderError::Unavailable(why)) => (raw.clone(), Some(format!("{why:#}"))),
            Err(error) => return Err(failed(error)),
        };
        if !kustomization.texts("spec.buildMetadata").iter().any(|wanted| wanted == "originAnnotations") {
            body.take_out(&["metadata", "annotations", ORIGIN]);
        }
        add_common_metadata(&mut body, kustomization);
        body.put(&["metadata", "labels", "kustomize.toolkit.fluxcd.io/name"], kustomization.name());
        body.put(&["metadata", "labels", "kustomize.toolkit.fluxcd.io/namespace"], kustomization.namespace());
        let Object { id, body } = Object::new(body, "");
        Ok(Self { id, body, file, unknown, doubts })
    }

    /// Whether it is this object, or could be once its variables are known.
    fn could_be(&self, kind: &str, namespace: &str, name: &str) -> bool {
        let matches = |own: &str, wanted: &str| own == wanted || (self.unknown.is_some() && own.contains("${"));
        // Kustomize gives a namespace to a cluster-scoped kind that it does not know.
        self.id.kind == kind
            && matches(&self.id.name, name)
            && (namespace.is_empty() || matches(&self.id.namespace, namespace))
    }
}

impl GitBuild {
    pub(in crate::render) fn new(
        layout: SourceLayout,
        kustomized: &Kustomized,
        kustomization: &Value,
        variables: &Variables,
    ) -> Result<Self, RenderError> {
        let built = kustomized
            .0
            .iter()
            .map(|(raw, text)| BuiltObject::new(raw, text, &layout.folder, kustomization, variables));
        let mut objects: Vec<BuiltObject> = built.collect::<Result<_, _>>()?;
        for (own, in_cluster) in names_of_decrypted(kustomized, &objects, kustomization) {
            for object in &mut objects {
                let renamed = map_scalars(&object.body, &|scalar| {
                    if *scalar == own { in_cluster.as_str().into() } else { scalar.clone() }
                });
                Object { id: object.id, body: object.body } = Object::new(renamed, "");
            }
        }
        Ok(Self {
            commit: String::new(),
            source_doubt: None,
            objects: objects.into(),
            kustomized: kustomized.clone(),
            layout: Arc::new(layout),
            kustomization: Arc::new(Kustomization::new(kustomization)),
        })
    }

    pub fn object(&self, kind: &str, namespace: &str, name: &str) -> Option<&BuiltObject> {
        self.objects
            .iter()
            .filter(|object| object.could_be(kind, namespace, name))
            .min_by_key(|object| object.id.name != name)
    }

    /// The objects that differ from a build of `earlier` with the same settings, if that is clear without the build.
    /// It is if each edited file holds one object and nothing else, and no object takes fields from another.
    pub fn edited_since(&self, earlier: &SourceLayout) -> Option<BTreeSet<ObjectId>> {
        let only_object_in = |path: &str| {
            let mut own = self.objects.iter().filter(|object| object.file.as_deref() == Some(path));
            let id = &own.next().filter(|_| own.next().is_none())?.id;
            let [before, after] = [earlier, &self.layout].map(|layout| layout.plain_object_in(path));
            (before.is_some() && before == after).then(|| id.clone())
        };
        let files = &self.layout.files;
        let has_same_paths = files.iter().map(|(path, _)| path).eq(earlier.files.iter().map(|(path, _)| path));
        if !has_same_paths || self.layout.has_linked_files {
            return None;
        }
        let edited = files.iter().filter(|(path, content)| earlier.files.get(path) != Some(content));
        edited.map(|(path, _)| only_object_in(path)).collect()
    }

    /// The object as the controller would apply it. Returns `None` if Git does not have it.
    pub fn find(&self, kind: &str, namespace: &str, name: &str) -> anyhow::Result<Option<Value>> {
        match self.object(kind, namespace, name) {
            Some(BuiltObject { unknown: Some(why), .. }) => Err(anyhow!(why.clone())),
            found => Ok(found.map(|object| object.body.clone())),
        }
    }

    /// What the cluster will hold once this object has been applied.
    pub fn fate(&self, built: &BuiltObject, live: Option<&Value>, ciphertexts: Ciphertexts) -> Fate {
        if let Some(why) = &built.unknown {
            return Fate::Unknown(why.clone());
        }
        let in_git = prepared(&built.body);
        let mut object = in_git.clone();
        let mut unknown = fill_encrypted(&mut object, live.unwrap_or(&Value::Null));
        unknown
            .retain(|path| !ciphertexts.is_applied(&in_git, path) || live.and_then(|live| path.find(live)).is_none());
        let mut doubts = built.doubts.clone();
        let doubtful_keys =
            unknown.iter().filter(|_| doubts.is_empty()).map(|path| path.last_key().to_owned()).collect();
        if !unknown.is_empty() {
            doubts.push(format!(
                "SOPS has encrypted {} in {}, and the cluster's value may not be the one in Git",
                some_of(&unknown, 3),
                built.id
            ));
        }
        if let Some(live) = live {
            object = applied_over(live, &object);
            self.keep_ignored(&mut object, live);
        }
        Fate::Written(Written { object, doubts, doubtful_keys })
    }

    fn keep_ignored(&self, object: &mut Value, live: &Value) {
        for pointer in self.kustomization.ignore.pointers_for(&Object::new(object.clone(), "")) {
            match (live.pointer(&pointer), object.pointer_mut(&pointer), FieldPath::of_pointer(live, &pointer)) {
                (Some(kept), Some(own), _) => *own = kept.clone(),
                (Some(kept), None, Some(path)) if path.keys().count() == path.0.len() => {
                    object.put(&Vec::from_iter(path.keys()), kept.clone())
                }
                (Some(_), None, _) => {}
                (None, ..) => remove_pointer(object, &pointer),
            }
        }
    }

    /// Whether its Kustomization has applied this very commit.
    pub fn is_applied(&self) -> bool {
        self.kustomization.has_applied(&self.commit)
    }

    /// Where the HelmRelease is defined, and the name that it has there.
    fn definition_of(&self, key: &HrKey) -> Option<(FileLine, String)> {
        let path = self.object("HelmRelease", &key.namespace, &key.name)?.file.clone()?;
        let text = self.layout.artifact.text(&path).unwrap_or_default();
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
        Some((FileLine { path, line }, written_name))
    }

    /// Where the HelmRelease is defined, and then each patch that is aimed at it.
    pub fn places_of(&self, key: &HrKey) -> Vec<FileLine> {
        let Some((definition, written_name)) = self.definition_of(key) else { return Vec::new() };
        let is_aimed_at_it = |patch: &&PatchSite| {
            matches_whole(&patch.kind, "HelmRelease")
                && (matches_whole(&patch.name, &key.name) || matches_whole(&patch.name, &written_name))
        };
        let patches = self.layout.patches.iter().filter(is_aimed_at_it).map(|patch| patch.place.clone());
        [definition].into_iter().chain(patches).collect()
    }

    /// The artifact with another HelmRelease in place of this one's definition. It keeps the name that is there.
    pub fn artifact_with(&self, key: &HrKey, helm_release: &Value) -> Option<Files> {
        let (FileLine { path, line }, name) = self.definition_of(key)?;
        let mut replacement = helm_release.clone();
        replacement.put(&["metadata", "name"], name);
        let mut text = String::new();
        for document in yaml::split(&self.layout.artifact.text(&path)?) {
            text += "\n---\n";
            if first_line(&document) == line {
                replacement
                    .put(&["metadata", "namespace"], yaml::parse(document.text).ok()?.at("metadata.namespace").clone());
                text += &yaml::to_string(&replacement);
            } else {
                text += document.text;
            }
        }
        let mut files = Files::clone(&self.layout.artifact);
        files.insert(&path, text).ok()?;
        Some(files)
    }
}

/// A generated Secret's name ends in a hash of its content, which the controller decrypts first. Returns each such name
/// with the one that the Secret has in the cluster.
fn names_of_decrypted(
    kustomized: &Kustomized,
    objects: &[BuiltObject],
    kustomization: &Value,
) -> Vec<(String, String)> {
    const HASH_LENGTH: usize = 10;
    let stem = |name: &str| {
        name.rsplit_once('-').filter(|(_, hash)| hash.len() == HASH_LENGTH).map(|(stem, _)| stem.to_owned())
    };
    let is_generated =
        |raw: &Value| raw.annotation(ORIGIN).is_some_and(|origin| origin.contains("kind: SecretGenerator"));
    let generated = kustomized
        .0
        .iter()
        .zip(objects)
        .filter(|((raw, _), built)| is_generated(raw) && !encrypted_paths(&built.body).is_empty());
    let in_cluster = |own: &ObjectId| {
        let own_stem = stem(&own.name)?;
        let is_namesake = |id: &ObjectId| {
            id.kind == own.kind && id.namespace == own.namespace && stem(&id.name).as_ref() == Some(&own_stem)
        };
        Some((own.name.clone(), ObjectId::inventory_of(kustomization).find(is_namesake)?.name))
    };
    generated.filter_map(|(_, built)| in_cluster(&built.id)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FILES: [(&str, &str); 4] = [
        ("kustomization.yaml", "resources: [one.yaml, two.yaml]\npatches: [{path: patch.yaml}]"),
        ("one.yaml", "kind: Job\nmetadata: {name: a}\n"),
        ("two.yaml", "kind: Job\nmetadata: {name: b}\n---\nkind: Job\nmetadata: {name: c}\n"),
        ("patch.yaml", "kind: Job\nmetadata: {name: a}\n"),
    ];

    fn layout(edits: &[(&str, &str)]) -> SourceLayout {
        let mut files = Files::default();
        FILES.iter().chain(edits).for_each(|(path, text)| files.insert(path, text.to_string()).unwrap());
        SourceLayout::new(Arc::new(files), &json!({}))
    }

    fn edited(before: &[(&str, &str)], after: &[(&str, &str)]) -> Option<Vec<String>> {
        let objects = [("a", "one"), ("b", "two"), ("c", "two")].map(|(name, file)| {
            let metadata = json!({"name": name, "annotations": {ORIGIN: format!("path: {file}.yaml")}});
            (json!({"kind": "Job", "metadata": metadata}), String::new())
        });
        let build = GitBuild::new(layout(after), &Kustomized(objects.into()), &json!({}), &Variables::default());
        Some(build.ok().unwrap().edited_since(&layout(before))?.into_iter().map(|id| id.name).collect())
    }

    #[test]
    fn an_edit_is_pinned_to_an_object_only_if_it_can_reach_no_other() {
        let edit = ("one.yaml", "kind: Job\nmetadata: {name: a}\nspec: {}\n");
        assert_eq!(edited(&[], &[edit]).unwrap(), ["a"]);
        for (path, text) in FILES.into_iter().filter(|(path, _)| *path != "one.yaml") {
            assert_eq!(edited(&[], &[(path, &format!("{text}\nnamespace: other"))]), None, "{path}");
        }
        for earlier in ["kind: Job\nmetadata: {name: z}", "kind: Job\nmetadata: {name: a}\nx: ENC[AES256_GCM,data:a]"] {
            assert_eq!(edited(&[("one.yaml", earlier)], &[]), None, "{earlier}");
        }
        for link in ["replacements: [{source: {name: a}}]", "configMapGenerator: [{name: m, files: [one.yaml]}]"] {
            let root = ("kustomization.yaml", &*format!("resources: [one.yaml, two.yaml]\n{link}"));
            assert_eq!(edited(&[root], &[root, edit]), None, "{link}");
        }
    }
}
