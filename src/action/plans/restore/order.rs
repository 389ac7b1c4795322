//! The order in which the objects of a backup come back.

use std::cmp::Reverse;

use serde_json::Value;

use crate::helm::uninstall_rank;
use crate::json::Json;

/// As in an install, but with an owner after what it owns. Its controller would otherwise make that afresh, and empty.
pub fn in_creation_order(mut items: Vec<Value>) -> Vec<Value> {
    items.sort_by_cached_key(|item| (stage_of(item), Reverse(uninstall_rank(item.kind()))));
    let mut ordered = Vec::new();
    while !items.is_empty() {
        let is_waiting = |item: &Value| {
            let is_item = |owner: &Value| owner.kind() == item.kind() && owner.text("name") == item.name();
            let owns = |other: &Value| other.items("metadata.ownerReferences").iter().any(is_item);
            items
                .iter()
                .any(|other| stage_of(other) < stage_of(item) || (stage_of(other) == stage_of(item) && owns(other)))
        };
        // Owners in a circle are all waiting, and any of them will do.
        let next = items.iter().position(|item| !is_waiting(item)).unwrap_or(0);
        ordered.push(items.remove(next));
    }
    ordered
}

fn stage_of(item: &Value) -> u8 {
    match item.kind() {
        "Namespace" | "CustomResourceDefinition" => 0,
        // Flux would install the release afresh if it did not find the records.
        "HelmRelease" | "Kustomization" | "ResourceSet" | "FluxInstance" => 3,
        _ if item.label("owner") == Some("helm") || item.label("OWNER") == Some("TILLER") => 2,
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn owners_come_back_after_what_they_own_and_flux_objects_last() {
        let item = |kind: &str, owner: Option<&str>| {
            let owners: Vec<Value> = owner.iter().map(|kind| json!({"kind": kind, "name": "a"})).collect();
            json!({"kind": kind, "metadata": {"name": "a", "ownerReferences": owners}})
        };
        let items = vec![
            item("HelmRelease", None),
            item("Secret", Some("Pool")),
            item("Pool", Some("Deployment")),
            item("Deployment", None),
            item("Namespace", None),
        ];
        let ordered = in_creation_order(items);
        let kinds: Vec<&str> = ordered.iter().map(Json::kind).collect();
        assert_eq!(kinds, ["Namespace", "Secret", "Pool", "Deployment", "HelmRelease"]);
    }
}
