//! A custom resource kind of one test's own.

use serde_json::{Value, json};

use super::{Namespace, wait_until};

impl Namespace {
    /// Installs the kind `Gadget` with this schema for its `spec`, and returns its API version.
    pub fn custom_kind(&self, mut spec: Value) -> String {
        let group = format!("{}.example.com", self.name);
        spec["type"] = json!("object");
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": anything}}});
        self.plane.create(&json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("gadgets.{group}")},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": "Gadget", "plural": "gadgets"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        }));
        wait_until("the kind to be served", || self.plane.get(&format!("/apis/{group}/v1")).is_some());
        format!("{group}/v1")
    }
}
