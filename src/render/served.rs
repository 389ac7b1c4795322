//! Kinds that the cluster does not serve yet, and that Helm has to be told of. Flux creates CRDs before it renders.

use serde_json::{Value, json};

use crate::json::Json;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewKind {
    /// Such as `example.com/v1`.
    pub api_version: String,
    pub kind: String,
    plural: String,
    is_namespaced: bool,
}

impl NewKind {
    /// For a kind of which only the name is known.
    pub fn named(api_version: &str, kind: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            plural: format!("{}s", kind.to_lowercase()),
            is_namespaced: true,
        }
    }

    /// One for each version that a CRD serves.
    pub fn defined_by(crd: &Value) -> impl Iterator<Item = Self> {
        crd.items("spec.versions").iter().filter(|version| version.flag("served")).map(|version| Self {
            api_version: format!("{}/{}", crd.text("spec.group"), version.text("name")),
            kind: crd.text("spec.names.kind").into(),
            plural: crd.text("spec.names.plural").into(),
            is_namespaced: crd.text("spec.scope") != "Cluster",
        })
    }

    /// As `.Capabilities.APIVersions` lists it.
    pub fn capabilities(&self) -> [String; 2] {
        [self.api_version.clone(), format!("{}/{}", self.api_version, self.kind)]
    }

    /// The path at which discovery lists the kinds of its group and version.
    pub fn path(&self) -> String {
        format!("/apis/{}", self.api_version)
    }
}

/// Adds the kinds to the server's answer at a path of discovery. `answer` is null if the server has none.
pub fn announce(kinds: &[NewKind], path: &str, answer: &mut Value) {
    for new in kinds {
        let Some((group, version)) = new.api_version.split_once('/') else { continue };
        if path == "/apis" {
            let listed = json!({"groupVersion": new.api_version, "version": version});
            let mut groups = answer.items("groups").to_vec();
            match groups.iter_mut().find(|known| known.text("name") == group) {
                Some(known) if known.items("versions").contains(&listed) => {}
                Some(known) => push(known, "versions", listed),
                None => groups.push(json!({"name": group, "versions": [listed], "preferredVersion": listed})),
            }
            answer.put(&["groups"], groups);
        } else if path == new.path() {
            answer.put(&["kind"], "APIResourceList");
            answer.put(&["groupVersion"], new.api_version.as_str());
            let resource = json!({"name": new.plural, "kind": new.kind, "namespaced": new.is_namespaced, "verbs": ["get", "list"]});
            push(answer, "resources", resource);
        }
    }
}

fn push(object: &mut Value, field: &str, item: Value) {
    let items = [object.items(field), &[item]].concat();
    object.put(&[field], items);
}
