//! What an object in the cluster becomes when kustomize-controller applies it.

use serde_json::Value;

use super::applier::{KUSTOMIZE_MANAGER, KUSTOMIZE_SSA};
use crate::json::{FieldPath, Json, is_empty, leaves, same};
use crate::k8s::managed_fields::{self, Entry};

/// Where a HelmRelease, a source, a ConfigMap or a Secret has what it is for.
const CONTENT: [&str; 2] = ["spec", "data"];

/// `built` with the fields of `live` that the controller leaves. It removes only what it or kubectl has set.
pub fn applied_over(live: &Value, built: &Value) -> Value {
    let mut result = built.clone();
    let entries: Vec<Entry> = managed_fields::entries(live).collect();
    if entries.is_empty() {
        return result;
    }
    for path in leaves(live) {
        let keys: Vec<&str> = path.keys().collect();
        let Some((_, parents)) = keys.split_last().filter(|_| keys.first().is_some_and(|key| CONTENT.contains(key)))
        else {
            continue;
        };
        let is_replaced = (1..keys.len()).any(|length| {
            FieldPath::of_keys(keys.iter().take(length)).find(built).is_some_and(|it| !it.is_object() && !it.is_null())
        });
        if is_replaced || path.find(built).is_some() {
            continue;
        }
        let owns =
            |entry: &&Entry| entry.owns(live, &path) || (parents == ["data"] && entry.owns_data(path.last_key()));
        let mut owners = entries.iter().filter(owns).peekable();
        let stays = match owners.peek() {
            Some(_) => owners.any(|owner| !is_taken_over(owner, built)),
            // The server fills in a default only where the map around it stays.
            None => keys.starts_with(&["spec", "values"]) || FieldPath::of_keys(parents).find(built).is_some(),
        };
        if stays {
            result.put(&keys, path.find(live).cloned());
        }
    }
    result
}

/// Whether the controller counts what this manager has written as its own.
fn is_taken_over(owner: &Entry, built: &Value) -> bool {
    let is_by_hand = owner.manager.starts_with("kubectl") || owner.manager == "before-first-apply";
    owner.manager == KUSTOMIZE_MANAGER || (is_by_hand && !built.is_marked(KUSTOMIZE_SSA, "Merge"))
}

/// Whether anyone but the controller has written to its content.
pub fn has_other_writers(live: &Value) -> bool {
    let has_content = |entry: &Entry| CONTENT.iter().chain(&["stringData"]).any(|field| entry.owns_keys([*field]));
    managed_fields::entries(live)
        .any(|entry| has_content(&entry) && !(entry.manager == KUSTOMIZE_MANAGER && entry.is_apply()))
}

/// The server drops a field that is null, and Flux sees no difference in one that is empty.
pub fn has_same_content(one: &Value, other: &Value) -> bool {
    CONTENT.iter().all(|field| {
        let (one, other) = (one.at(field), other.at(field));
        let is_same =
            |path: FieldPath| same(path.find(one).unwrap_or(&Value::Null), path.find(other).unwrap_or(&Value::Null));
        // In values, a null or an empty map does mean something.
        let has_values = |spec: &Value| !is_empty(spec.at("values"));
        leaves(one).into_iter().chain(leaves(other)).all(is_same)
            && (same(one.at("values"), other.at("values")) || !(has_values(one) || has_values(other)))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_git_or_kubectl_has_set_is_removed() {
        let owner = |manager: &str, operation: &str, spec: Value| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}});
        let owners = [
            owner(
                "kustomize-controller",
                "Apply",
                json!({"f:values": {"f:git": {}, "f:both": {}}, "f:chart": {"f:name": {}}}),
            ),
            owner("kubectl-edit", "Update", json!({"f:values": {"f:edited": {}}})),
            owner("terraform", "Apply", json!({"f:values": {"f:applied": {}, "f:both": {}}})),
            owner("flux", "Update", json!({"f:suspend": {}})),
        ];
        let values = json!({"git": 1, "both": 1, "edited": 1, "applied": 1, "nobody": 1});
        let spec = json!({"values": values, "suspend": true, "chart": {"name": "a", "version": "*"}});
        let live = json!({"metadata": {"managedFields": owners}, "spec": spec});
        let result = applied_over(&live, &json!({"spec": {"chartRef": {"name": "a"}}}));
        let kept = json!({"both": 1, "applied": 1, "nobody": 1});
        assert_eq!(result["spec"], json!({"chartRef": {"name": "a"}, "suspend": true, "values": kept}));
    }

    #[test]
    fn a_null_counts_only_among_values() {
        let spec = |spec: Value| json!({"spec": spec});
        assert!(has_same_content(&spec(json!({"a": null, "values": {}})), &spec(json!({}))));
        assert!(!has_same_content(&spec(json!({"values": {"a": null}})), &spec(json!({}))));
    }
}
