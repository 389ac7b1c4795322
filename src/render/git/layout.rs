//! Collects the files that one build needs, and refuses whatever would take kustomize outside the artifact.
//!
//! Each kustomization is written out again from what was checked here, so kustomize cannot read it differently.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::encrypted::has_ciphertext;
use super::places::{PatchSite, is_inline, patch_sites};
use super::root::{add_settings, as_flux_reads_it};
use crate::helm::Object;
use crate::json::{Json, hash_of, walk};
use crate::k8s::ObjectId;
use crate::render::error::RenderError;
use crate::store::files::{Files, join};
use crate::yaml;

const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The built-in transformers. Those that can read a file do so through a field called `path` or `paths`.
const HARMLESS_TRANSFORMERS: [&str; 13] = [
    "AnnotationsTransformer",
    "HashTransformer",
    "ImageTagTransformer",
    "LabelTransformer",
    "NamespaceTransformer",
    "PatchJson6902Transformer",
    "PatchStrategicMergeTransformer",
    "PatchTransformer",
    "PrefixSuffixTransformer",
    "PrefixTransformer",
    "ReplacementTransformer",
    "ReplicaCountTransformer",
    "SuffixTransformer",
];

pub struct SourceLayout {
    pub(super) artifact: Arc<Files>,
    /// The one that is built.
    pub(super) folder: String,
    pub files: Files,
    pub(super) patches: Vec<PatchSite>,
    /// Why the controller cannot build it.
    failure: Option<String>,
    /// Why hrtop does not.
    refusal: Option<String>,
    visited: BTreeSet<String>,
    /// Whether an edit to an object's file could change other objects too.
    pub(super) has_linked_files: bool,
}

fn is_kustomization(path: &str) -> bool {
    KUSTOMIZATION_FILES.iter().any(|name| path.rsplit('/').next() == Some(name))
}

impl SourceLayout {
    pub fn new(artifact: Arc<Files>, kustomization: &Value) -> Self {
        let mut layout = Self {
            artifact,
            folder: String::new(),
            files: Files::default(),
            patches: Vec::new(),
            failure: None,
            refusal: None,
            visited: BTreeSet::new(),
            has_linked_files: false,
        };
        layout.failure = layout.add_root(kustomization.at("spec")).err().map(|error| format!("{error:#}"));
        layout
    }

    fn add_root(&mut self, spec: &Value) -> anyhow::Result<()> {
        let path = spec.text("path");
        let folder = join("", path.trim_start_matches('/')).with_context(|| format!("{path} is outside the source"))?;
        self.folder.clone_from(&folder);
        ensure!(self.is_folder(&folder), "{path} is not in the source");
        let mut root = as_flux_reads_it("", &self.root_kustomization(&folder)?);
        add_settings(&mut root, spec, |path| join(&folder, path).is_some_and(|it| self.is_folder(&it)));
        self.add(&folder, &root)
    }

    /// Fails unless kustomize may be run on its files.
    pub(super) fn check(&self) -> Result<(), RenderError> {
        match (&self.failure, &self.refusal) {
            (_, Some(refusal)) => Err(anyhow!(refusal.clone()).into()),
            (Some(failure), None) => Err(RenderError::WouldFail(failure.clone())),
            (None, None) => Ok(()),
        }
    }

    /// Whether it could build something else if this file were changed, added or removed.
    pub fn may_use(&self, path: &str) -> bool {
        let is_inside =
            self.folder.is_empty() || path.strip_prefix(&self.folder).is_some_and(|rest| rest.starts_with('/'));
        is_inside || self.files.get(path).is_some() || self.failure.is_some()
    }

    pub fn is_refused(&self) -> bool {
        self.refusal.is_some()
    }

    /// The only document of a file, by the name that it has there. `None` for a kustomization, or if it is encrypted.
    pub(super) fn plain_object_in(&self, path: &str) -> Option<ObjectId> {
        let text = self.files.text(path).filter(|text| !has_ciphertext(text) && !is_kustomization(path))?;
        let documents =
            yaml::split(&text).into_iter().map(|it| yaml::parse(it.text).ok()).collect::<Option<Vec<_>>>()?;
        let [object] = <[Value; 1]>::try_from(Vec::from_iter(documents.into_iter().filter(|it| !it.is_null()))).ok()?;
        Some(Object::new(object, "").id)
    }

    /// Is equal for two that build the same.
    pub fn fingerprint(&self) -> u64 {
        // What is refused may read files that have not been collected.
        let whole_folder = self.refusal.as_ref().map(|_| Vec::from_iter(self.artifact.below(&self.folder)));
        hash_of(&(&self.folder, self.files.fingerprint(), &self.failure, whole_folder))
    }

    /// Those of its files that parse.
    pub fn documents(&self) -> impl Iterator<Item = Value> {
        let texts = self.files.iter().map(|(_, content)| String::from_utf8_lossy(content));
        texts.flat_map(|text| Vec::from_iter(yaml::split(&text).iter().filter_map(|it| yaml::parse_map(it.text).ok())))
    }

    /// The file that an error of kustomize is most likely about. The error has at best the last part of its path.
    pub(super) fn file_behind(&self, error: &str) -> String {
        let named = self.files.iter().filter(|(path, _)| error.contains(path.rsplit('/').next().unwrap_or(path)));
        let parses = |content: &[u8]| {
            yaml::split(&String::from_utf8_lossy(content)).iter().all(|it| yaml::parse(it.text).is_ok())
        };
        let likeliest = named
            .max_by_key(|(path, content)| (!parses(content), error.contains(path), path.starts_with(&self.folder)));
        likeliest
            .map(|(path, _)| path.to_owned())
            .or_else(|| self.kustomization_in(&self.folder))
            .unwrap_or_else(|| self.folder.clone())
    }

    fn refuse(&mut self, why: String) -> anyhow::Result<()> {
        self.refusal.get_or_insert_with(|| {
            format!("hrtop cannot build {}: {why}", if self.folder.is_empty() { "the source" } else { &self.folder })
        });
        Ok(())
    }

    fn is_folder(&self, path: &str) -> bool {
        self.artifact.paths_in(path).next().is_some()
    }

    /// The folder's kustomization. For a folder without one, Flux makes one that lists what is in it.
    fn root_kustomization(&self, folder: &str) -> anyhow::Result<Value> {
        if let Some(path) = self.kustomization_in(folder) {
            return self.parse(&path);
        }
        let mut resources = Vec::new();
        for path in self.artifact.paths_in(folder) {
            let inner = path.strip_prefix(folder).unwrap_or(path).trim_start_matches('/');
            let mut subfolders = inner.match_indices('/').filter_map(|(index, _)| inner.get(..index));
            match subfolders.find(|sub| join(folder, sub).is_some_and(|sub| self.kustomization_in(&sub).is_some())) {
                Some(subfolder) => resources.push(format!("./{subfolder}")),
                None if path.ends_with(".yaml") || path.ends_with(".yml") => resources.push(format!("./{inner}")),
                None => {}
            }
        }
        resources.dedup();
        Ok(json!({"resources": resources}))
    }

    fn kustomization_in(&self, folder: &str) -> Option<String> {
        let mut paths = KUSTOMIZATION_FILES.iter().filter_map(|name| join(folder, name));
        paths.find(|path| self.artifact.get(path).is_some())
    }

    fn parse(&self, path: &str) -> anyhow::Result<Value> {
        yaml::parse_map(&self.artifact.text(path).unwrap_or_default()).with_context(|| format!("{path} does not parse"))
    }

    /// Adds a kustomization, and all that it refers to.
    fn add(&mut self, folder: &str, kustomization: &Value) -> anyhow::Result<()> {
        self.visited.insert(folder.into());
        let own_path = self.kustomization_in(folder).or(join(folder, "kustomization.yaml")).unwrap_or_default();
        if !has_plain_keys(kustomization) {
            self.refuse(format!("{own_path} has a field whose name is not ASCII"))?;
        }
        for (field, value) in kustomization.entries("") {
            self.add_field(folder, &field.to_lowercase(), value).with_context(|| own_path.clone())?;
        }
        self.patches.extend(patch_sites(&self.artifact, &own_path, kustomization));
        self.files.insert(&own_path, yaml::to_string(kustomization))
    }

    /// Kustomize does not mind the case of a field's name, so neither may this.
    fn add_field(&mut self, folder: &str, field: &str, value: &Value) -> anyhow::Result<()> {
        let entries = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let texts = || entries.iter().filter_map(Value::as_str);
        let mut references: Vec<&str> = Vec::new();
        self.has_linked_files |= matches!(field, "replacements" | "vars" | "transformers");
        match field {
            "resources" | "bases" | "components" | "crds" | "configurations" => references.extend(texts()),
            "patchesstrategicmerge" => references.extend(texts().filter(|patch| !is_inline(patch))),
            "patches" | "patchesjson6902" | "replacements" | "openapi" => {
                references.extend(entries.iter().flat_map(|entry| texts_under(entry, "path")));
            }
            "configmapgenerator" | "secretgenerator" => {
                for entry in entries {
                    let files = texts_under(entry, "files").into_iter();
                    references.extend(files.map(|file| file.split_once('=').map_or(file, |(_key, path)| path)));
                    references.extend([texts_under(entry, "envs"), texts_under(entry, "env")].concat());
                }
            }
            "transformers" => {
                for transformer in texts() {
                    self.add_transformer(folder, transformer)?;
                }
            }
            "generators" | "validators" | "helmcharts" | "helmchartinflationgenerator"
                if !entries.is_empty() && !value.is_null() =>
            {
                self.refuse(format!("it uses {field}, and hrtop runs no plugin and fetches no chart"))?;
            }
            _ => {}
        }
        references.into_iter().try_for_each(|reference| self.add_reference(folder, reference))
    }

    fn add_reference(&mut self, folder: &str, reference: &str) -> anyhow::Result<()> {
        let path = join(folder, reference);
        // Kustomize tries a reference as a file before it takes it for a repository.
        let file = path.as_ref().filter(|_| !reference.contains(':')).and_then(|path| self.artifact.get(path)).cloned();
        if file.is_none() && (reference.contains([':', '@', '?']) || reference.to_lowercase().starts_with("github.com"))
        {
            return self.refuse(format!("it uses the remote base {reference}, which hrtop does not fetch"));
        }
        let path = path.with_context(|| format!("{reference} is outside the source"))?;
        if let Some(content) = file {
            // This must not undo the rewriting of a kustomization.
            if is_kustomization(&path) {
                return self.refuse(format!("it uses the kustomization {path} as a plain file"));
            }
            self.has_linked_files |= self.files.get(&path).is_some();
            return self.files.insert(&path, content);
        }
        ensure!(self.is_folder(&path), "{path} is not in the source");
        let kustomization =
            self.kustomization_in(&path).with_context(|| format!("{path} has no kustomization.yaml"))?;
        if self.visited.contains(&path) {
            return Ok(());
        }
        self.add(&path, &self.parse(&kustomization)?)
    }

    fn add_transformer(&mut self, folder: &str, reference: &str) -> anyhow::Result<()> {
        let path = if is_inline(reference) { None } else { join(folder, reference) };
        let text = match &path {
            Some(path) => match self.artifact.text(path) {
                Some(text) => text,
                None => return self.refuse(format!("its transformer {reference} is not a file")),
            },
            None if is_inline(reference) => reference.into(),
            None => bail!("{reference} is outside the source"),
        };
        let mut checked = String::new();
        for document in yaml::split(&text) {
            let transformer = yaml::parse_map(document.text)?;
            let kind = transformer.kind();
            let is_built_in = transformer.text("apiVersion") == "builtin" && HARMLESS_TRANSFORMERS.contains(&kind);
            if !is_built_in || !has_plain_keys(&transformer) {
                return self.refuse(format!("it uses the plugin {kind}, and hrtop runs no plugin"));
            }
            let mut files = [texts_under(&transformer, "path"), texts_under(&transformer, "paths")].concat();
            for (field, value) in transformer.entries("") {
                if field.eq_ignore_ascii_case("replacements") {
                    files.extend(value.items("").iter().flat_map(|replacement| texts_under(replacement, "path")));
                }
            }
            for file in files.into_iter().filter(|file| !is_inline(file)) {
                self.add_reference(folder, file)?;
            }
            checked += &format!("---\n{}", yaml::to_string(&transformer));
        }
        let Some(path) = path else { return Ok(()) };
        self.add_reference(folder, reference)?;
        self.files.insert(&path, checked)
    }
}

/// The strings under a field of this name, in any case.
fn texts_under<'v>(entry: &'v Value, field: &str) -> Vec<&'v str> {
    let values = entry.entries("").filter(|(key, _)| key.eq_ignore_ascii_case(field)).map(|(_, value)| value);
    let items = values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    items.filter_map(Value::as_str).filter(|text| !text.is_empty()).collect()
}

/// Go takes some other letters for ASCII ones when it matches the name of a field.
fn has_plain_keys(document: &Value) -> bool {
    let mut is_plain = true;
    walk(document, &mut |node| is_plain &= node.entries("").all(|(key, _)| key.is_ascii()));
    is_plain
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needed(kustomization: &str) -> Result<Vec<String>, String> {
        let mut artifact = Files::default();
        for (path, text) in [
            ("prod/kustomization.yaml", kustomization),
            ("base/kustomization.yaml", "resources: [web.yaml]"),
            ("base/web.yaml", "kind: HelmRelease"),
            ("prod/plugin.yaml", "apiVersion: example.com/v1\nkind: Run"),
            ("prod/reads.yaml", "apiVersion: builtin\nkind: PatchTransformer\npath: /etc/hosts"),
            ("unused.yaml", ""),
            ("prod/app@eu.yaml", ""),
        ] {
            artifact.insert(path, text.to_owned()).unwrap();
        }
        let layout = SourceLayout::new(Arc::new(artifact), &json!({"spec": {"path": "./prod"}}));
        layout.check().map_err(|error| error.to_string())?;
        Ok(layout.files.paths_in("").map(str::to_owned).collect())
    }

    #[test]
    fn only_the_files_that_are_referred_to_are_taken() {
        let expected = ["base/kustomization.yaml", "base/web.yaml", "prod/kustomization.yaml"];
        assert_eq!(needed("resources: [../base]").unwrap(), expected);
        assert_eq!(needed("resources: [app@eu.yaml]").unwrap(), ["prod/app@eu.yaml", "prod/kustomization.yaml"]);
    }

    #[test]
    fn whatever_leads_outside_is_refused_by_name() {
        for (kustomization, expected) in [
            ("resources: ['https://example.com/a.yaml']", "remote base https://example.com/a.yaml"),
            ("Resources: [github.com/a/b]", "remote base github.com/a/b"),
            ("components: ['git@example.com:a/b']", "remote base git@example.com:a/b"),
            ("resources: [../../a]", "../../a is outside the source"),
            ("patches: [{PATH: /etc/hosts}]", "/etc/hosts is outside the source"),
            ("secretGenerator: [{name: a, files: ['key=/etc/hosts']}]", "/etc/hosts is outside the source"),
            ("openapi: {path: 'http://example.com/a'}", "remote base http://example.com/a"),
            ("transformers: [plugin.yaml]", "the plugin Run"),
            ("transformers: [reads.yaml]", "/etc/hosts is outside the source"),
            ("helmCharts: [{name: a}]", "it uses helmcharts"),
            ("patches: [{target: {ſ: a}}]", "not ASCII"),
        ] {
            let error = needed(kustomization).unwrap_err();
            assert!(error.contains(expected), "{kustomization}: {error}");
        }
    }

    #[test]
    fn a_folder_without_a_kustomization_is_scanned() {
        let mut artifact = Files::default();
        for path in ["a/one.yaml", "a/README.md", "a/sub/two.yml", "a/own/kustomization.yaml", "a/own/three.yaml"] {
            artifact.insert(path, "").unwrap();
        }
        let expected = json!({"resources": ["./one.yaml", "./own", "./sub/two.yml"]});
        assert_eq!(SourceLayout::new(Arc::new(artifact), &Value::Null).root_kustomization("a").unwrap(), expected);
    }
}
