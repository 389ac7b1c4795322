//! A rendered manifest as the objects that Helm would send.

use std::borrow::Cow;

use serde_json::Value;

use super::order::is_cluster_scoped;
use crate::cluster::{Address, Resource, group_of};
use crate::json::Json;
use crate::k8s::{ObjectId, links};
use crate::yaml::{self, Reader};

#[derive(Clone, PartialEq)]
pub struct Object {
    pub id: ObjectId,
    pub body: Value,
}

impl Object {
    pub fn new(body: Value, default_namespace: &str) -> Self {
        let group = group_of(body.text("apiVersion"));
        let kind = body.kind();
        let namespace = if is_cluster_scoped(group, kind) {
            ""
        } else {
            body.some_text("metadata.namespace").unwrap_or(default_namespace)
        };
        Self {
            id: ObjectId {
                kind: kind.into(),
                name: body.name().into(),
                namespace: namespace.into(),
                group: group.into(),
            },
            body,
        }
    }

    pub fn uses(&self, address: &Address) -> bool {
        links(&self.body, &self.id.namespace).iter().any(|link| link.is_use_of(address))
    }

    pub fn api_version(&self) -> &str {
        self.body.text("apiVersion")
    }
}

/// A document that is not a Kubernetes object that we can read.
pub struct Unparsed {
    /// The template it came from, if the manifest says.
    pub source: String,
    pub text: String,
    pub cause: String,
}

#[derive(Default)]
pub struct Manifest {
    /// The objects in stored order, with lists flattened.
    pub objects: Vec<Object>,
    pub unparsed: Vec<Unparsed>,
}

impl Manifest {
    pub fn parse(text: &str, namespace: &str) -> Self {
        Self::read(&mut Reader::default(), text, namespace)
    }

    pub(super) fn read(reader: &mut Reader, text: &str, namespace: &str) -> Self {
        let mut text = if text.contains('\r') { Cow::Owned(text.replace("\r\n", "\n")) } else { Cow::Borrowed(text) };
        if !text.ends_with('\n') {
            text.to_mut().push('\n');
        }
        let mut manifest = Self::default();
        for piece in yaml::split(&text) {
            let added = match reader.read(piece.text) {
                Ok(document) => manifest.add(document, namespace),
                Err(error) => Err(error.to_string()),
            };
            if let Err(cause) = added {
                let source =
                    piece.text.lines().find_map(|line| line.strip_prefix("# Source: ")).unwrap_or("a document");
                manifest.unparsed.push(Unparsed { source: source.into(), text: piece.text.into(), cause });
            }
        }
        manifest
    }

    fn add(&mut self, document: Value, namespace: &str) -> Result<(), String> {
        if document.is_null() {
            return Ok(());
        }
        let is_named_as_list = document.kind().ends_with("List") && document.name().is_empty();
        if is_named_as_list || document.at("items").is_array() {
            return self.add_items(document, namespace);
        }
        if document.kind().is_empty() {
            return Err("it has no kind".into());
        }
        self.objects.push(Object::new(document, namespace));
        Ok(())
    }

    fn add_items(&mut self, mut list: Value, namespace: &str) -> Result<(), String> {
        let Some(Value::Array(items)) = list.take_out(&["items"]) else { return Ok(()) };
        for mut item in items {
            // The items of a typed list, such as a ConfigMapList, may leave their type out.
            if item.is_object() && item.kind().is_empty() && item.text("apiVersion").is_empty() {
                item.put(&["kind"], list.kind().trim_end_matches("List"));
                item.put(&["apiVersion"], list.text("apiVersion"));
            }
            self.add(item, namespace)?;
        }
        Ok(())
    }

    /// Of several documents for one object, Helm applies the last one last.
    pub fn find(&self, id: &ObjectId) -> Option<&Object> {
        self.objects.iter().rfind(|object| object.id == *id)
    }
}

/// The definitions in one file of a chart's `crds` folder.
pub fn crds_in(file: &[u8]) -> impl Iterator<Item = Value> + use<> {
    let objects = Manifest::parse(&String::from_utf8_lossy(file), "").objects;
    objects.into_iter().map(|object| object.body).filter(|body| body.kind() == Resource::CRD.kind)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::yaml::tests::{mutated, seeded};

    const STREAM: &str = "---\n# only a comment\n\
        ---\r\napiVersion: v1\r\nkind: ConfigMapList\r\nitems:\r\n- metadata: {name: a}\r\n\
        ---\n# Source: app/templates/bad.yaml\na: b: c\n\
        ---\napiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: r, namespace: x}";

    #[test]
    fn lists_flatten_and_a_bad_document_spoils_only_itself() {
        let manifest = Manifest::parse(STREAM, "shop");
        let found: Vec<_> =
            manifest.objects.iter().map(|object| format!("{} in {}", object.id, object.id.namespace)).collect();
        assert_eq!(found, ["ConfigMap/a in shop", "ClusterRole/r in "]);
        assert_eq!(
            manifest.unparsed.iter().map(|document| &document.source).collect::<Vec<_>>(),
            ["app/templates/bad.yaml"]
        );
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn damage_to_earlier_documents_leaves_the_last_one_whole(bytes in mutated(STREAM.into())) {
            let text = format!("{}\n---\nkind: Last\n", String::from_utf8_lossy(&bytes));
            prop_assert_eq!(Manifest::parse(&text, "shop").objects.pop().unwrap().id.kind, "Last");
        }
    }
}
