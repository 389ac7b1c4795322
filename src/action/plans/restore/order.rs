//! The order in which the objects of a backup come back.

use std::cmp::Reverse;

use serde_json::Value;

use crate::action::backup::as_record;
use crate::helm::uninstall_rank;
use crate::json::Json;

/// As in an install, but with an owner after what it owns. Its controller would otherwise make that afresh, and empty.
pub fn in_creation_order(items: Vec<Value>) -> Vec<Value> {
    let mut waiting: Vec<(u8, Value)> = items.into_iter().map(|item| (stage_of(&item), item)).collect();
    waiting.sort_by_cached_key(|(stage, item)| (*stage, Reverse(uninstall_rank(item.kind()))));
    let mut ordered = Vec::new();
    while let Some(&(first_stage, _)) = waiting.first() {
        let due = || waiting.iter().take_while(|(stage, _)| *stage == first_stage).map(|(_, item)| item);
        // Owners in a circle all own something, and any of them will do.
        let next = due().position(|item| !due().any(|other| owns(item, other))).unwrap_or(0);
        ordered.push(waiting.remove(next).1);
    }
    ordered
}

fn owns(item: &Value, other: &Value) -> bool {
    let mut owners = other.items("metadata.ownerReferences").iter();
    owners.any(|owner| owner.kind() == item.kind() && owner.text("name") == item.name())
}

fn stage_of(item: &Value) -> u8 {
    match item.kind() {
        "Namespace" | "CustomResourceDefinition" => 0,
        // Flux would install the release afresh if it did not find the records.
        "HelmRelease" | "Kustomization" | "ResourceSet" | "FluxInstance" => 3,
        _ if as_record(item).is_some() => 2,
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
