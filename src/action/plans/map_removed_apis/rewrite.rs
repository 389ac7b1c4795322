//! Changes the API versions in the text of a manifest, and leaves the rest of it as Helm wrote it.

use std::collections::HashMap;

use crate::helm::{Manifest, Object};
use crate::json::Json;
use crate::yaml;

pub enum Mapping {
    To(String),
    /// The kind is gone from Kubernetes, and its objects went with it.
    Drop,
}

/// What becomes of each API version and kind that is no longer served.
#[derive(Default)]
pub struct Mappings(HashMap<(String, String), Mapping>);

impl Mappings {
    pub fn insert(&mut self, object: &Object, mapping: Mapping) {
        self.0.insert(Self::key(object), mapping);
    }

    pub fn of(&self, object: &Object) -> Option<&Mapping> {
        self.0.get(&Self::key(object))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn key(object: &Object) -> (String, String) {
        (object.api_version().into(), object.id.kind.clone())
    }
}

pub fn rewrite_manifest(manifest: &str, mappings: &Mappings) -> String {
    let mut rewritten = String::new();
    for document in yaml::split(manifest) {
        for text in rewrite_document(document.text, mappings) {
            rewritten.push_str("---\n");
            rewritten.push_str(&text);
        }
    }
    rewritten
}

/// The documents that take this one's place. A list becomes a document for each of its items.
fn rewrite_document(text: &str, mappings: &Mappings) -> Vec<String> {
    let objects = Manifest::parse(text, "").objects;
    if objects.iter().all(|object| mappings.of(object).is_none()) {
        return vec![text.into()];
    }
    let mut bodies = Vec::new();
    for object in objects {
        let mut body = object.body.clone();
        match mappings.of(&object) {
            Some(Mapping::Drop) => continue,
            Some(Mapping::To(api_version)) => body.put(&["apiVersion"], api_version.as_str()),
            None => {}
        }
        bodies.push(body);
    }
    // Editing the one line keeps the comments. It counts only if the result reads back as intended.
    if let [only] = bodies.as_slice() {
        let edited = with_api_version(text, only.text("apiVersion"));
        if yaml::parse(&edited).is_ok_and(|parsed| parsed == *only) {
            return vec![edited];
        }
    }
    let source: String = text.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect();
    bodies.iter().map(|body| format!("{source}{}", yaml::to_string(body))).collect()
}

fn with_api_version(text: &str, api_version: &str) -> String {
    let new_line = format!("apiVersion: {api_version}\n");
    text.split_inclusive('\n').map(|line| if line.starts_with("apiVersion:") { &new_line } else { line }).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mappings() -> Mappings {
        let object = |kind: &str| Object::new(json!({"apiVersion": "policy/v1beta1", "kind": kind}), "");
        let mut mappings = Mappings::default();
        mappings.insert(&object("PodDisruptionBudget"), Mapping::To("policy/v1".into()));
        mappings.insert(&object("PodSecurityPolicy"), Mapping::Drop);
        mappings
    }

    #[test]
    fn only_the_documents_own_api_version_changes() {
        let quoting = "---\n# Source: a.yaml\napiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n    \
                       apiVersion: policy/v1beta1\n    kind: PodDisruptionBudget\n";
        let budget =
            |version: &str| format!("---\n# Source: b.yaml\nkind: PodDisruptionBudget # why\napiVersion: {version}\n");
        let policy = "---\n# Source: c.yaml\napiVersion: policy/v1beta1\nkind: PodSecurityPolicy\n";
        let manifest = format!("{quoting}{policy}{}", budget("'policy/v1beta1'"));
        assert_eq!(rewrite_manifest(&manifest, &mappings()), format!("{quoting}{}", budget("policy/v1")));
    }

    #[test]
    fn json_and_lists_are_mapped_too() {
        let item =
            |api_version: &str, kind: &str| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}});
        let old = item("policy/v1beta1", "PodDisruptionBudget");
        let items = json!([old, item("policy/v1beta1", "PodSecurityPolicy"), item("v1", "Service")]);
        let manifest = format!("---\n{old}\n---\n{}\n", json!({"apiVersion": "v1", "kind": "List", "items": items}));
        let rewritten = Manifest::parse(&rewrite_manifest(&manifest, &mappings()), "shop");
        let bodies: Vec<_> = rewritten.objects.into_iter().map(|object| object.body).collect();
        let new = item("policy/v1", "PodDisruptionBudget");
        assert_eq!(bodies, [new.clone(), new, item("v1", "Service")]);
    }
}
