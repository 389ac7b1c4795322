//! Collects the files that one build needs, and refuses whatever would take kustomize outside the artifact.
//!
//! Each kustomization is written out again from what was checked here, so kustomize cannot read it differently.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context as _, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use crate::json::{Json, walk};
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

/// A line in a file of the artifact.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FileLine {
    pub path: String,
    pub line: usize,
}

impl fmt::Display for FileLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path, self.line)
    }
}

/// A patch in the artifact, with the kind and the name that it is aimed at. Either may be a pattern, or empty.
pub struct PatchSite {
    pub place: FileLine,
    pub kind: String,
    pub name: String,
}

pub struct SourceLayout<'a> {
    artifact: &'a Files,
    pub files: Files,
    pub patches: Vec<PatchSite>,
    visited: BTreeSet<String>,
}

impl<'a> SourceLayout<'a> {
    pub fn new(artifact: &'a Files) -> Self {
        Self { artifact, files: Files::default(), patches: Vec::new(), visited: BTreeSet::new() }
    }

    pub fn is_folder(&self, path: &str) -> bool {
        self.artifact.paths_in(path).next().is_some()
    }

    /// The folder's kustomization. For a folder without one, Flux makes one that lists what is in it.
    pub fn root_kustomization(&self, folder: &str) -> anyhow::Result<Value> {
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
    pub fn add(&mut self, folder: &str, kustomization: &Value) -> anyhow::Result<()> {
        self.visited.insert(folder.into());
        let own_path = self.kustomization_in(folder).or(join(folder, "kustomization.yaml")).unwrap_or_default();
        ensure!(has_plain_keys(kustomization), "{own_path} has a field whose name is not ASCII");
        let refused = || format!("{own_path} cannot be built here");
        for (field, value) in kustomization.entries("") {
            self.add_field(folder, &field.to_lowercase(), value).with_context(refused)?;
        }
        self.note_patches(folder, &own_path, kustomization);
        self.files.insert(&own_path, yaml::to_string(kustomization))
    }

    /// Kustomize does not mind the case of a field's name, so neither may this.
    fn add_field(&mut self, folder: &str, field: &str, value: &Value) -> anyhow::Result<()> {
        let entries = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let texts = || entries.iter().filter_map(Value::as_str);
        let mut references: Vec<&str> = Vec::new();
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
                bail!("it uses {field}, and hrtop runs no plugin and fetches no chart");
            }
            _ => {}
        }
        references.into_iter().try_for_each(|reference| self.add_reference(folder, reference))
    }

    fn add_reference(&mut self, folder: &str, reference: &str) -> anyhow::Result<()> {
        let is_remote = reference.contains([':', '@', '?']) || reference.to_lowercase().starts_with("github.com");
        ensure!(!is_remote, "it uses the remote base {reference}, and hrtop contacts nothing but the API server");
        let path = join(folder, reference).with_context(|| format!("{reference} is outside the artifact"))?;
        if let Some(content) = self.artifact.get(&path) {
            // This must not undo the rewriting of a kustomization.
            let is_kustomization = KUSTOMIZATION_FILES.iter().any(|name| path.rsplit('/').next() == Some(name));
            ensure!(!is_kustomization, "it uses the kustomization {path} as a plain file");
            return self.files.insert(&path, content.clone());
        }
        let kustomization = self.kustomization_in(&path).with_context(|| format!("{path} is not in the artifact"))?;
        if self.visited.contains(&path) {
            return Ok(());
        }
        self.add(&path, &self.parse(&kustomization)?)
    }

    fn add_transformer(&mut self, folder: &str, reference: &str) -> anyhow::Result<()> {
        let path = if is_inline(reference) { None } else { join(folder, reference) };
        let text = match &path {
            Some(path) => {
                self.artifact.text(path).with_context(|| format!("its transformer {reference} is not a file"))?
            }
            None if is_inline(reference) => reference.into(),
            None => bail!("{reference} is outside the artifact"),
        };
        let mut checked = String::new();
        for document in yaml::split(&text) {
            let transformer = yaml::parse_map(document.text)?;
            let kind = transformer.kind();
            let is_built_in = transformer.text("apiVersion") == "builtin" && HARMLESS_TRANSFORMERS.contains(&kind);
            ensure!(is_built_in && has_plain_keys(&transformer), "it uses the plugin {kind}, and hrtop runs no plugin");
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

    fn note_patches(&mut self, folder: &str, own_path: &str, kustomization: &Value) {
        let own_text = self.artifact.text(own_path).unwrap_or_default();
        let merges = kustomization.items("patchesStrategicMerge").iter().filter_map(Value::as_str);
        let merges = merges.map(|text| if is_inline(text) { json!({"patch": text}) } else { json!({"path": text}) });
        let others = kustomization.items("patches").iter().chain(kustomization.items("patchesJson6902")).cloned();
        for patch in merges.chain(others) {
            let file = patch.some_text("path").and_then(|path| join(folder, path));
            let text = file.as_ref().and_then(|file| self.artifact.text(file)).unwrap_or(patch.text("patch").into());
            for document in yaml::split(&text) {
                let place = match &file {
                    Some(file) => FileLine { path: file.clone(), line: first_line(&document) },
                    // A patch that is not in this file came from the Kustomization in the cluster.
                    None => match line_of(&own_text, document.text) {
                        Some(line) => FileLine { path: own_path.into(), line },
                        None => continue,
                    },
                };
                let body = yaml::parse(document.text).unwrap_or_default();
                let (kind, name) = match patch.get("target") {
                    Some(target) => (target.text("kind"), target.text("name")),
                    None => (body.kind(), body.name()),
                };
                self.patches.push(PatchSite { place, kind: kind.into(), name: name.into() });
            }
        }
    }
}

/// Text in place of a path is YAML, which has a line break or a space after a colon.
fn is_inline(text: &str) -> bool {
    (text.contains('\n') || text.contains(": ") || text.starts_with('{')) && yaml::parse_map(text).is_ok()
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

/// The number of a document's first line that is neither blank nor a comment.
pub fn first_line(document: &yaml::DocumentText) -> usize {
    let is_filler = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
    document.lines_before + document.text.lines().take_while(is_filler).count() + 1
}

/// Where some lines stand in a text, however far they are indented there.
fn line_of(text: &str, part: &str) -> Option<usize> {
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    let wanted: Vec<&str> = part.lines().map(str::trim).collect();
    let has_part = |window: &[&str]| window.iter().zip(&wanted).all(|(line, wanted)| line.contains(wanted));
    lines.windows(wanted.len().max(1)).position(has_part).map(|index| index + 1)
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
        ] {
            artifact.insert(path, text.to_owned()).unwrap();
        }
        let mut layout = SourceLayout::new(&artifact);
        let root = layout.root_kustomization("prod").unwrap();
        layout.add("prod", &root).map_err(|error| format!("{error:#}"))?;
        Ok(layout.files.paths_in("").map(str::to_owned).collect())
    }

    #[test]
    fn only_the_files_that_are_referred_to_are_taken() {
        let expected = ["base/kustomization.yaml", "base/web.yaml", "prod/kustomization.yaml"];
        assert_eq!(needed("resources: [../base]").unwrap(), expected);
    }

    #[test]
    fn whatever_leads_outside_is_refused_by_name() {
        for (kustomization, expected) in [
            ("resources: ['https://example.com/a.yaml']", "remote base https://example.com/a.yaml"),
            ("Resources: [github.com/a/b]", "remote base github.com/a/b"),
            ("components: ['git@example.com:a/b']", "remote base git@example.com:a/b"),
            ("resources: [../../a]", "../../a is outside the artifact"),
            ("patches: [{PATH: /etc/hosts}]", "/etc/hosts is outside the artifact"),
            ("secretGenerator: [{name: a, files: ['key=/etc/hosts']}]", "/etc/hosts is outside the artifact"),
            ("openapi: {path: 'http://example.com/a'}", "remote base http://example.com/a"),
            ("transformers: [plugin.yaml]", "the plugin Run"),
            ("transformers: [reads.yaml]", "/etc/hosts is outside the artifact"),
            ("helmCharts: [{name: a}]", "it uses helmcharts"),
            ("reſources: [a]", "not ASCII"),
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
        assert_eq!(SourceLayout::new(&artifact).root_kustomization("a").unwrap(), expected);
    }
}
