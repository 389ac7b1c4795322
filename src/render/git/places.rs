//! Where in Git an object is defined and patched.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::json::Json;
use crate::store::files::{Files, folder_of, join};
use crate::yaml;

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

/// The patches of the kustomization at `own_path`.
pub fn patch_sites(artifact: &Files, own_path: &str, kustomization: &Value) -> Vec<PatchSite> {
    let folder = folder_of(own_path);
    let mut sites = Vec::new();
    let own_text = artifact.text(own_path).unwrap_or_default();
    let merges = kustomization.items("patchesStrategicMerge").iter().filter_map(Value::as_str);
    let merges = merges.map(|text| if is_inline(text) { json!({"patch": text}) } else { json!({"path": text}) });
    let others = kustomization.items("patches").iter().chain(kustomization.items("patchesJson6902")).cloned();
    for patch in merges.chain(others) {
        let file = patch.some_text("path").and_then(|path| join(folder, path));
        let text = file.as_ref().and_then(|file| artifact.text(file)).unwrap_or(patch.text("patch").into());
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
            sites.push(PatchSite { place, kind: kind.into(), name: name.into() });
        }
    }
    sites
}

/// Text in place of a path is YAML, which has a line break or a space after a colon.
pub fn is_inline(text: &str) -> bool {
    (text.contains('\n') || text.contains(": ") || text.starts_with('{')) && yaml::parse_map(text).is_ok()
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
