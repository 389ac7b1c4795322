//! Who owns which field of a live object, and the hand-over that Helm makes before a server-side apply.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::json::{FieldPath, Json, Step};

const HELM_MANAGERS: [&str; 4] = ["helm", "helm-controller", "helm-operator", "Helm"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub manager: String,
    /// When that manager last wrote to the object, which need not have been this field.
    pub time: Option<Timestamp>,
    pub subresource: String,
}

impl Owner {
    pub fn is_autoscaler(&self) -> bool {
        self.subresource == "scale" && !self.manager.starts_with("kubectl")
    }

    pub fn is_helm(&self) -> bool {
        HELM_MANAGERS.contains(&self.manager.as_str())
    }
}

/// The manager of a field; someone other than Helm if there is a choice, and then the latest.
pub fn owner_of(live: &Value, path: &FieldPath) -> Option<Owner> {
    let owning = live.items("metadata.managedFields").iter().filter(|entry| owns(entry.at("fieldsV1"), live, &path.0));
    let owners = owning.map(|entry| Owner {
        manager: entry.text("manager").into(),
        time: entry.time("time"),
        subresource: entry.text("subresource").into(),
    });
    owners.max_by_key(|owner| (!owner.is_helm(), owner.time))
}

fn owns(fields: &Value, live: &Value, steps: &[Step]) -> bool {
    let Some((step, rest)) = steps.split_first() else { return true };
    let Some(value) = step.find(live) else { return false };
    let below = match step {
        Step::Key(key) => fields.get(format!("f:{key}")),
        _ => fields.entries("").find(|(key, _)| names_item(key, value)).map(|(_, below)| below),
    };
    // An empty node owns an atomic value whole.
    below.is_some_and(|below| crate::json::is_empty(below) || owns(below, value, rest))
}

fn names_item(key: &str, item: &Value) -> bool {
    match key.split_once(':').and_then(|(kind, text)| Some((kind, serde_json::from_str::<Value>(text).ok()?))) {
        Some(("k", fields)) => fields.entries("").all(|(field, value)| item.get(field) == Some(value)),
        Some(("v", value)) => value == *item,
        _ => false,
    }
}

/// The name to write under: the one Helm already uses on this object, or else its next apply would conflict with ours.
pub fn helm_manager(live: &Value) -> Option<&str> {
    let entries =
        live.items("metadata.managedFields").iter().filter(|entry| HELM_MANAGERS.contains(&entry.text("manager")));
    entries.max_by_key(|entry| entry.time("time")).map(|entry| entry.text("manager"))
}

/// `managedFields` with what `manager` wrote client-side moved to its Apply entry, or `None` if there is nothing to move.
pub fn migrated(live: &Value, manager: &str) -> Option<Value> {
    let entries = live.items("metadata.managedFields");
    let is_own = |entry: &Value, operation: &str| {
        entry.text("manager") == manager && entry.text("operation") == operation && entry.text("subresource").is_empty()
    };
    let first_update = entries.iter().position(|entry| is_own(entry, "Update"))?;
    let kept = entries.iter().position(|entry| is_own(entry, "Apply")).unwrap_or(first_update);
    let mut apply = entries.get(kept)?.clone();
    apply.put(&["operation"], "Apply");
    if let Some(update) =
        entries.iter().find(|entry| is_own(entry, "Update") && entry.at("apiVersion") == apply.at("apiVersion"))
    {
        apply.put(&["fieldsV1"], union(apply.at("fieldsV1"), update.at("fieldsV1")));
    }
    let entry = |(index, entry): (usize, &Value)| {
        if index == kept { Some(apply.clone()) } else { (!is_own(entry, "Update")).then(|| entry.clone()) }
    };
    Some(entries.iter().enumerate().filter_map(entry).collect())
}

fn union(a: &Value, b: &Value) -> Value {
    let mut joined = a.as_object().cloned().unwrap_or_default();
    for (key, theirs) in b.entries("") {
        let merged = joined.get(key).map_or_else(
            || theirs.clone(),
            |ours| {
                let mut merged = union(ours, theirs);
                // An empty node means the field itself, which takes a "." to say once it has children.
                if crate::json::is_empty(ours) != crate::json::is_empty(theirs) {
                    merged.put(&["."], json!({}));
                }
                merged
            },
        );
        joined.insert(key.clone(), merged);
    }
    joined.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_inside_a_keyed_list_finds_its_manager() {
        let fields = json!({"f:containers": {"k:{\"name\":\"app\"}": {"f:image": {}}}});
        let live = json!({
            "metadata": {"managedFields": [{"manager": "kubectl-set", "fieldsV1": fields}]},
            "containers": [{"name": "app", "image": "x", "tty": true}],
        });
        let path = |key: &str| {
            FieldPath(vec![Step::Key("containers".into()), Step::Named("app".into()), Step::Key(key.into())])
        };
        assert_eq!(owner_of(&live, &path("image")).unwrap().manager, "kubectl-set");
        assert_eq!(owner_of(&live, &path("tty")), None);
    }

    #[test]
    fn client_side_ownership_joins_the_apply_entry() {
        let entry = |operation: &str, fields: Value| json!({"manager": "helm", "operation": operation, "apiVersion": "v1", "fieldsV1": fields});
        let live = json!({"metadata": {"managedFields": [entry("Update", json!({"f:a": {"f:b": {}}})), entry("Apply", json!({"f:a": {}}))]}});
        assert_eq!(migrated(&live, "helm"), Some(json!([entry("Apply", json!({"f:a": {".": {}, "f:b": {}}}))])));
        assert_eq!(migrated(&live, "helm-controller"), None);
    }
}
