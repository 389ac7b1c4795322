//! What tells one object from another.

use std::fmt;

use serde_json::Value;

use crate::cluster::Address;
use crate::json::Json;

/// What makes two documents the same object. The API version is not part of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId {
    pub kind: String,
    pub name: String,
    /// This is empty for the built-in cluster-scoped kinds. Only discovery knows the scope of a custom kind.
    pub namespace: String,
    pub group: String,
}

impl ObjectId {
    pub fn at(address: &Address) -> Self {
        Self {
            kind: address.resource.kind.to_string(),
            name: address.name.clone(),
            namespace: address.namespace.clone(),
            group: address.resource.group().into(),
        }
    }

    /// What the status of a Kustomization, a ResourceSet or a HelmRelease lists.
    pub fn inventory_of(object: &Value) -> impl Iterator<Item = Self> {
        object.items("status.inventory.entries").iter().filter_map(|entry| Self::of_inventory_entry(entry.text("id")))
    }

    /// Flux writes `namespace_name_group_kind` in an inventory, with two underscores for a colon in an RBAC name.
    fn of_inventory_entry(entry: &str) -> Option<Self> {
        let (namespace, rest) = entry.split_once('_')?;
        let (rest, kind) = rest.rsplit_once('_')?;
        let (name, group) = rest.rsplit_once('_')?;
        Some(Self {
            group: group.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.replace("__", ":"),
        })
    }

    pub fn of_pod(namespace: &str, name: &str) -> Self {
        Self { kind: "Pod".into(), name: name.into(), namespace: namespace.into(), group: String::new() }
    }

    /// Whether this is the object at that address.
    pub fn is_at(&self, address: &Address) -> bool {
        let group = address.resource.group();
        // Built-in kinds have moved between groups, as Ingress did, and stayed the same objects.
        let is_same_group = self.group == group || (is_built_in(&self.group) && is_built_in(group));
        // A manifest gives a namespace to a cluster-scoped custom kind too.
        let is_same_namespace = !address.resource.namespaced || self.namespace == address.namespace;
        self.name == address.name && self.kind == address.resource.kind && is_same_group && is_same_namespace
    }

    /// Whether this CRD defines its kind.
    pub fn is_defined_by(&self, crd: &Value) -> bool {
        defines(crd, &self.group, &self.kind)
    }

    pub fn is_pod(&self) -> bool {
        self.kind == "Pod" && self.group.is_empty()
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// Whether Kubernetes clients have this group compiled in. Helm merges only such kinds strategically.
pub fn is_built_in(group: &str) -> bool {
    const COMPILED_IN: [&str; 16] = [
        "admissionregistration",
        "apiextensions",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "internal.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    ];
    // Many custom groups end in `.k8s.io` too. Every custom group has a dot in its name.
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| COMPILED_IN.contains(&name))
}

/// Whether `crd` is the CustomResourceDefinition of this kind.
pub fn defines(crd: &Value, group: &str, kind: &str) -> bool {
    crd.kind() == "CustomResourceDefinition" && crd.text("spec.group") == group && crd.text("spec.names.kind") == kind
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inventory_entries_may_lack_a_namespace_or_a_group() {
        let parts = |id| ObjectId::of_inventory_entry(id).map(|id| [id.group, id.kind, id.namespace, id.name]);
        assert_eq!(parts("shop_data__PersistentVolumeClaim").unwrap(), ["", "PersistentVolumeClaim", "shop", "data"]);
        assert_eq!(parts("_a__b_rbac.k8s.io_ClusterRole").unwrap(), ["rbac.k8s.io", "ClusterRole", "", "a:b"]);
    }

    #[test]
    fn a_custom_group_is_custom_whatever_it_ends_in() {
        for group in ["", "apps", "networking.k8s.io", "rbac.authorization.k8s.io"] {
            assert!(is_built_in(group), "{group}");
        }
        for group in ["example.com", "gateway.networking.k8s.io", "sparkoperator.k8s.io", "apiregistration.k8s.io"] {
            assert!(!is_built_in(group), "{group}");
        }
    }
}
