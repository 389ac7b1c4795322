//! How one object names another, by the conventions that Kubernetes and most custom resources follow.

use serde_json::Value;

use super::object_id::{ObjectId, is_built_in};
use crate::cluster::{Address, group_of};
use crate::json::Json;

/// What a field's name ends in, in lower case and without `Ref` or `Name`, and the kind that it then refers to.
const FIELD_NAMES: [(&str, &str); 16] = [
    ("secret", "Secret"),
    ("configmap", "ConfigMap"),
    ("serviceaccount", "ServiceAccount"),
    ("service", "Service"),
    ("backend", "Service"),
    ("parent", "Gateway"),
    ("claim", "PersistentVolumeClaim"),
    ("pvc", "PersistentVolumeClaim"),
    ("storageclass", "StorageClass"),
    ("priorityclass", "PriorityClass"),
    ("runtimeclass", "RuntimeClass"),
    ("ingressclass", "IngressClass"),
    ("gatewayclass", "GatewayClass"),
    ("cluster-issuer", "ClusterIssuer"),
    ("issuer", "Issuer"),
    ("cluster", "Cluster"),
];
const REFERENCE_ENDINGS: [&str; 4] = ["KeyRef", "KeySelector", "Refs", "Ref"];

/// An object as another one names it. It need not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// Most references leave it out.
    pub group: Option<String>,
    pub kind: String,
    /// It is empty if an object without a namespace names none, and then any will do.
    pub namespace: String,
    pub name: String,
}

impl Reference {
    /// `value` is a name, `namespace/name`, or a map with `name` and perhaps `namespace`.
    pub(super) fn to_kind(kind: &str, value: &Value, default_namespace: &str) -> Option<Self> {
        let written = value.as_str().or(value.some_text("name")).filter(|name| !name.is_empty())?;
        let namespace = value.some_text("namespace").unwrap_or(default_namespace);
        let (namespace, name) = written.split_once('/').unwrap_or((namespace, written));
        let group = value.at("apiGroup").as_str().or(value.at("group").as_str());
        let group = group.or(value.some_text("apiVersion").map(group_of)).map(str::to_owned);
        Some(Self { group, kind: kind.into(), namespace: namespace.into(), name: name.into() })
    }

    /// The reference that a field holds, going by its shape and then by its name.
    pub(super) fn in_field(field: &str, value: &Value, default_namespace: &str) -> Option<Self> {
        let kind = match value.some_text("kind") {
            Some(kind) => kind.to_owned(),
            None => kind_named_by(field)?,
        };
        Self::to_kind(&kind, value, default_namespace)
    }

    pub fn is_to(&self, address: &Address) -> bool {
        let group = address.resource.group();
        let is_in_group =
            self.group.as_deref().is_none_or(|own| own == group || (is_built_in(own) && is_built_in(group)));
        let is_in_namespace =
            !address.resource.namespaced || self.namespace.is_empty() || self.namespace == address.namespace;
        self.name == address.name && self.kind == address.resource.kind && is_in_group && is_in_namespace
    }
}

impl From<ObjectId> for Reference {
    fn from(ObjectId { kind, name, namespace, group }: ObjectId) -> Self {
        Self { group: Some(group), kind, namespace, name }
    }
}

fn kind_named_by(field: &str) -> Option<String> {
    let referred = REFERENCE_ENDINGS.iter().find_map(|ending| field.strip_suffix(ending));
    let stem = referred.or(field.strip_suffix("Name")).or(field.strip_suffix("Names")).unwrap_or(field).to_lowercase();
    let singular = stem.strip_suffix('s').unwrap_or(&stem);
    if let Some((_, kind)) = FIELD_NAMES.iter().find(|(ending, _)| stem.ends_with(ending) || singular.ends_with(ending))
    {
        return Some((*kind).into());
    }
    // A field such as `providerConfigRef` refers to a ProviderConfig.
    let mut letters = referred?.chars();
    Some(letters.next()?.to_uppercase().chain(letters).collect())
}
