//! Who owns which field of a live object, and the hand-over that Helm makes before a server-side apply.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::json::{FieldPath, Json, Segment, is_empty, walk};

const HELM_MANAGERS: [&str; 4] = ["helm", "helm-controller", "helm-operator", "Helm"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// A server-side apply.
    Apply,
    /// Any other write.
    Update,
}

/// One entry of `metadata.managedFields`. It borrows, because its tree of fields can be as large as the object.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub manager: &'a str,
    pub operation: Option<Operation>,
    /// This is empty for a write to the object itself.
    pub subresource: &'a str,
    pub time: Option<Timestamp>,
    api_version: &'a str,
    fields: &'a Value,
    written: &'a Value,
}

impl<'a> Entry<'a> {
    fn new(entry: &'a Value) -> Self {
        Self {
            manager: entry.text("manager"),
            operation: match entry.text("operation") {
                "Apply" => Some(Operation::Apply),
                "Update" => Some(Operation::Update),
                _ => None,
            },
            subresource: entry.text("subresource"),
            time: entry.time("time"),
            api_version: entry.text("apiVersion"),
            fields: entry.at("fieldsV1"),
            written: entry,
        }
    }

    pub fn is_apply(&self) -> bool {
        self.operation == Some(Operation::Apply)
    }

    pub fn is_helm(&self) -> bool {
        HELM_MANAGERS.contains(&self.manager)
    }

    /// How many fields it owns outside the metadata.
    pub fn content_fields(&self) -> usize {
        let mut count = 0;
        for (_, below) in self.fields.entries("").filter(|(key, _)| *key != "f:metadata") {
            walk(below, &mut |node| count += usize::from(is_empty(node)));
        }
        count
    }

    /// What it owns below the field that these map keys lead to. Returns `None` if it does not list that field.
    pub fn fields_below<'k>(&self, keys: impl IntoIterator<Item = &'k str>) -> Option<&'a Value> {
        let mut fields = self.fields;
        for key in keys {
            fields = fields.get(format!("f:{key}"))?;
        }
        Some(fields)
    }

    /// Whether it lists the field that these map keys lead to.
    pub fn owns_keys<'k>(&self, keys: impl IntoIterator<Item = &'k str>) -> bool {
        self.fields_below(keys).is_some()
    }

    /// Whether it owns this field of the live object, by itself or as a part of an atomic value.
    pub fn owns(&self, live: &Value, path: &FieldPath) -> bool {
        owns(self.fields, live, &path.0)
    }

    /// Whether it lists this entry of a ConfigMap or a Secret. An apply is recorded under the field that it sent.
    pub fn owns_data(&self, key: &str) -> bool {
        ["data", "stringData"].iter().any(|field| self.owns_keys([*field, key]))
    }
}

pub fn entries(live: &Value) -> impl Iterator<Item = Entry<'_>> {
    live.items("metadata.managedFields").iter().map(Entry::new)
}

/// The latest write by anyone who has set more than metadata. A write that only removes a field leaves no time.
pub fn content_changed_at(live: &Value) -> Option<Timestamp> {
    let is_only_metadata = |entry: &Entry| entry.owns_keys(["metadata"]) && entry.content_fields() == 0;
    let writes = entries(live).filter(|entry| !is_only_metadata(entry)).filter_map(|entry| entry.time);
    writes.chain(live.time("metadata.creationTimestamp")).max()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldOwner {
    pub manager: String,
    /// When that manager last wrote to the object, which need not have been this field.
    pub time: Option<Timestamp>,
    pub subresource: String,
}

impl FieldOwner {
    pub fn is_autoscaler(&self) -> bool {
        self.subresource == "scale" && !self.manager.starts_with("kubectl")
    }

    pub fn is_helm(&self) -> bool {
        HELM_MANAGERS.contains(&self.manager.as_str())
    }
}

/// The manager of a field. Of several, one that is not Helm is preferred, and then the latest.
pub fn owner_of(live: &Value, path: &FieldPath) -> Option<FieldOwner> {
    entries(live)
        .filter(|entry| owns(entry.fields, live, &path.0))
        .map(FieldOwner::from)
        .max_by_key(|owner| (!owner.is_helm(), owner.time))
}

/// Who last wrote an entry of a ConfigMap or a Secret.
pub fn writer_of_entry(live: &Value, key: &str) -> Option<FieldOwner> {
    let writers = entries(live).filter(|entry| entry.owns_data(key));
    writers.max_by_key(|entry| entry.time).map(FieldOwner::from)
}

impl From<Entry<'_>> for FieldOwner {
    fn from(entry: Entry) -> Self {
        Self { manager: entry.manager.into(), time: entry.time, subresource: entry.subresource.into() }
    }
}

fn owns(fields: &Value, live: &Value, steps: &[Segment]) -> bool {
    let Some((step, rest)) = steps.split_first() else { return true };
    let Some(value) = step.find(live) else { return false };
    let below = if let Segment::Key(key) = step {
        fields.get(format!("f:{key}"))
    } else {
        fields.entries("").find(|(key, _)| names_item(key, value)).map(|(_, below)| below)
    };
    let Some(below) = below else { return false };
    // An empty node owns an atomic value whole.
    is_empty(below) || owns(below, value, rest)
}

/// A list item is named either by its key fields, as in `k:{"name":"app"}`, or by its value, as in `v:"a"`.
fn names_item(key: &str, item: &Value) -> bool {
    let Some((prefix, text)) = key.split_once(':') else { return false };
    let Ok(named) = serde_json::from_str::<Value>(text) else { return false };
    match prefix {
        "k" => named.entries("").all(|(field, value)| item.get(field) == Some(value)),
        "v" => named == *item,
        _ => false,
    }
}

/// The fields that helm-controller has put back after drift. It deploys by applying and corrects by patching,
/// so they have an entry of their own. Without server-side apply, nothing tells them from the other fields.
pub fn corrected_by_flux(live: &Value) -> Vec<FieldPath> {
    let by_flux = || entries(live).filter(|entry| entry.manager == "helm-controller");
    if !by_flux().any(|entry| entry.is_apply()) {
        return Vec::new();
    }
    let patches = by_flux().filter(|entry| !entry.is_apply());
    patches.flat_map(|entry| owned_paths(entry.fields, live, FieldPath::default())).collect()
}

/// The highest fields that are owned whole. The key `.` marks a map or a list item that the manager created.
fn owned_paths(fields: &Value, live: &Value, path: FieldPath) -> Vec<FieldPath> {
    if is_empty(fields) || fields.get(".").is_some() {
        return vec![path];
    }
    let mut paths = Vec::new();
    for (key, below) in fields.entries("") {
        let step = match key.strip_prefix("f:") {
            Some(name) => Some(Segment::Key(name.into())),
            None => live.items("").iter().position(|item| names_item(key, item)).map(Segment::Index),
        };
        if let Some(step) = step
            && let Some(value) = step.find(live)
        {
            paths.extend(owned_paths(below, value, path.join(step)));
        }
    }
    paths
}

/// The name that Helm already uses on this object. A write under another name would conflict with its next apply.
pub fn helm_manager(live: &Value) -> Option<&str> {
    let latest = entries(live).filter(Entry::is_helm).max_by_key(|entry| entry.time)?;
    Some(latest.manager)
}

/// `managedFields` with what `manager` wrote client-side moved to its Apply entry.
/// Returns `None` if there is nothing to move.
pub fn migrated(live: &Value, manager: &str) -> Option<Value> {
    let entries: Vec<Entry> = entries(live).collect();
    let is_own = |entry: &Entry| entry.manager == manager && entry.subresource.is_empty();
    let is_own_update = |entry: &Entry| is_own(entry) && entry.operation == Some(Operation::Update);
    let first_update = entries.iter().position(is_own_update)?;
    let kept_index = entries.iter().position(|entry| is_own(entry) && entry.is_apply()).unwrap_or(first_update);
    let kept = entries.get(kept_index)?;

    let mut apply = kept.written.clone();
    apply.put(&["operation"], "Apply");
    if let Some(update) = entries.iter().find(|entry| is_own_update(entry) && entry.api_version == kept.api_version) {
        apply.put(&["fieldsV1"], union(kept.fields, update.fields));
    }

    let mut migrated = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        if index == kept_index {
            migrated.push(apply.clone());
        } else if !is_own_update(entry) {
            migrated.push(entry.written.clone());
        }
    }
    Some(migrated.into())
}

fn union(left: &Value, right: &Value) -> Value {
    let mut joined = left.as_object().cloned().unwrap_or_default();
    for (key, theirs) in right.entries("") {
        let Some(ours) = left.get(key) else {
            joined.insert(key.clone(), theirs.clone());
            continue;
        };
        let mut merged = union(ours, theirs);
        // An empty node stands for the field itself. Once the node has children, a "." child says that.
        if is_empty(ours) != is_empty(theirs) {
            merged.put(&["."], json!({}));
        }
        joined.insert(key.clone(), merged);
    }
    joined.into()
}

/// When somebody last wrote this part of the object.
pub fn last_write(object: &Value, part: &str) -> Option<Timestamp> {
    entries(object).filter(|entry| entry.owns_keys([part])).filter_map(|entry| entry.time).max()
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
            FieldPath(vec![Segment::Key("containers".into()), Segment::Named("app".into()), Segment::Key(key.into())])
        };
        assert_eq!(owner_of(&live, &path("image")).unwrap().manager, "kubectl-set");
        assert_eq!(owner_of(&live, &path("tty")), None);
    }

    #[test]
    fn what_flux_patched_after_applying_is_what_it_corrected() {
        let fields =
            json!({"f:containers": {"k:{\"name\":\"app\"}": {"f:image": {}}}, "f:labels": {".": {}, "f:a": {}}});
        let patch = json!({"manager": "helm-controller", "operation": "Update", "fieldsV1": fields});
        let apply = json!({"manager": "helm-controller", "operation": "Apply", "fieldsV1": {"f:replicas": {}}});
        let corrected = |entries: Value| {
            let containers = json!([{"name": "proxy"}, {"name": "app", "image": "x"}]);
            let live = json!({"metadata": {"managedFields": entries}, "containers": containers, "labels": {"a": "1"}});
            corrected_by_flux(&live).iter().map(ToString::to_string).collect::<Vec<_>>()
        };
        assert_eq!(corrected(json!([apply, patch])), ["containers[1].image", "labels"]);
        assert_eq!(corrected(json!([patch])), [""; 0]);
    }

    #[test]
    fn client_side_ownership_joins_the_apply_entry() {
        let entry = |operation: &str, fields: Value| {
            // Only entries of one API version are joined.
            json!({"manager": "helm", "operation": operation, "apiVersion": "v1", "fieldsV1": fields})
        };
        let entries = [entry("Update", json!({"f:a": {"f:b": {}}})), entry("Apply", json!({"f:a": {}}))];
        let live = json!({"metadata": {"managedFields": entries}});
        assert_eq!(migrated(&live, "helm"), Some(json!([entry("Apply", json!({"f:a": {".": {}, "f:b": {}}}))])));
        assert_eq!(migrated(&live, "helm-controller"), None);
    }
}
