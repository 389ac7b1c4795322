//! The three-way merge that Helm's client-side updates amount to, as a pure function.

use std::collections::{HashMap, HashSet};

use base64::prelude::*;
use serde_json::{Map, Value};

use crate::json::{Json, is_empty, plain, same};
use crate::k8s::{MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE};

/// A manifest's object as the server will store it, where that is known to differ from how it was written.
pub fn prepared(object: &Value) -> Value {
    let mut object = object.clone();
    for section in ["labels", "annotations"] {
        if let Some(Value::Object(entries)) = object.get_mut("metadata").and_then(|metadata| metadata.get_mut(section))
        {
            for value in entries.values_mut() {
                *value = as_text(value).into();
            }
        }
    }
    match (object.text("apiVersion"), object.kind()) {
        ("v1", "Secret") => {
            let string_data = object.take_out(&["stringData"]).unwrap_or_default();
            for (key, value) in string_data.entries("") {
                object.put(&["data", key], BASE64_STANDARD.encode(as_text(value)));
            }
        }
        ("v1", "Service") if object.at("spec.clusterIP") == "" => {
            object.take_out(&["spec", "clusterIP"]);
        }
        _ => {}
    }
    object
}

fn as_text(value: &Value) -> String {
    if value.is_null() { String::new() } else { plain(value) }
}

/// Marks an object as this release's.
pub fn stamp(object: &mut Value, release: &str, namespace: &str) {
    object.put(&["metadata", "labels", MANAGED_BY], "Helm");
    object.put(&["metadata", "annotations", RELEASE_NAME], release);
    object.put(&["metadata", "annotations", RELEASE_NAMESPACE], namespace);
}

/// What `live` becomes: fields that an original had and `target` lacks go, `target` wins, and the rest stays.
pub fn three_way(originals: &[&Value], target: &Value, live: &Value) -> Value {
    merge(&mut vec![target.kind()], originals, target, live)
}

/// `path` holds the kind and then the keys that lead here, without list positions.
fn merge<'a>(path: &mut Vec<&'a str>, originals: &[&Value], target: &'a Value, live: &Value) -> Value {
    match (target, live) {
        (Value::Object(wanted), Value::Object(live)) if !is_replaced_whole(path) => {
            merge_map(path, originals, wanted, live)
        }
        (Value::Array(wanted), Value::Array(live)) => {
            merge_list(path, originals, wanted, live).unwrap_or_else(|| target.clone())
        }
        _ => target.clone(),
    }
}

fn is_replaced_whole(path: &[&str]) -> bool {
    path == ["PodDisruptionBudget", "spec", "selector"]
}

/// Whether the keys of this map are alternatives, so that the server refuses a live one left beside the target's.
fn keeps_only_target_keys(path: &[&str]) -> bool {
    matches!(path, ["Deployment", "spec", "strategy"] | [.., "spec", "volumes" | "resourceClaims"])
}

/// The value of `key` in each original that has it.
fn values_at<'a>(originals: &[&'a Value], key: &str) -> Vec<&'a Value> {
    originals.iter().filter_map(|original| original.get(key)).collect()
}

fn merge_map<'a>(
    path: &mut Vec<&'a str>,
    originals: &[&Value],
    target: &'a Map<String, Value>,
    live: &Map<String, Value>,
) -> Value {
    let mut merged = Map::new();
    if !keeps_only_target_keys(path) {
        for (key, value) in live {
            let is_ours = target.contains_key(key) || originals.iter().any(|original| original.get(key).is_some());
            if !is_ours {
                merged.insert(key.clone(), value.clone());
            }
        }
    }
    for (key, wanted) in target {
        if wanted.is_null() {
            continue;
        }
        path.push(key);
        let value = merge(path, &values_at(originals, key), wanted, live.get(key).unwrap_or(&Value::Null));
        path.pop();
        merged.insert(key.clone(), value);
    }
    merged.into()
}

/// Returns `None` for a list that is replaced whole.
fn merge_list<'a>(path: &mut Vec<&'a str>, originals: &[&Value], target: &'a [Value], live: &[Value]) -> Option<Value> {
    let target_keys = item_keys(path, target)?;
    let live_keys = item_keys(path, live)?;
    let mut original_items: HashMap<String, Vec<&Value>> = HashMap::new();
    for item in originals.iter().flat_map(|original| original.items("")) {
        if let Some(key) = item_key(path, item) {
            original_items.entry(key).or_default().push(item);
        }
    }

    // A live item that the target lacks was either ours, and leaves a vacancy, or was injected by someone else.
    let mut vacancies = 0;
    let mut injected = Vec::new();
    for (position, (key, item)) in live_keys.iter().zip(live).enumerate() {
        if target_keys.contains(key) {
            continue;
        }
        if original_items.contains_key(key) {
            vacancies += 1;
        } else {
            injected.push((position, item));
        }
    }

    let mut injected = injected.into_iter().peekable();
    let mut merged = Vec::new();
    for (key, wanted) in target_keys.iter().zip(target) {
        let live_position = live_keys.iter().position(|live_key| live_key == key);
        // An injected item stays ahead of the items that it preceded. The server's strategic merge puts a new item
        // into a vacancy, which counts as the end of the live list, or with no vacancy left ahead of the others.
        let place = match live_position {
            Some(position) => position,
            None if vacancies > 0 => {
                vacancies -= 1;
                live.len()
            }
            None => 0,
        };
        while let Some((_, item)) = injected.next_if(|(position, _)| *position < place) {
            merged.push(item.clone());
        }
        let item_originals = original_items.get(key).map(Vec::as_slice).unwrap_or_default();
        let live_item = live_position.and_then(|position| live.get(position)).unwrap_or(&Value::Null);
        merged.push(merge(path, item_originals, wanted, live_item));
    }
    merged.extend(injected.map(|(_, item)| item.clone()));
    Some(merged.into())
}

/// `live` without the values that an original set and `target` does not. What others have added or changed stays.
pub fn without_dropped(originals: &[&Value], target: &Value, live: &Value) -> Value {
    prune(&mut vec![target.kind()], originals, Some(target), live).unwrap_or_else(|| live.clone())
}

/// Returns `None` if nothing of `live` stays.
fn prune<'a>(path: &mut Vec<&'a str>, originals: &[&Value], target: Option<&Value>, live: &'a Value) -> Option<Value> {
    if originals.is_empty() {
        return Some(live.clone());
    }
    let kept = match live {
        Value::Object(fields) => prune_map(path, originals, target, fields),
        Value::Array(items) if item_keys(path, items).is_some() => prune_list(path, originals, target, items),
        _ => {
            let is_dropped = target.is_none() && originals.iter().any(|original| same(original, live));
            return if is_dropped { None } else { Some(live.clone()) };
        }
    };
    let was_emptied = is_empty(&kept) && !is_empty(live);
    if was_emptied && target.is_none() { None } else { Some(kept) }
}

fn prune_map<'a>(
    path: &mut Vec<&'a str>,
    originals: &[&Value],
    target: Option<&Value>,
    live: &'a Map<String, Value>,
) -> Value {
    let mut kept = Map::new();
    for (key, value) in live {
        path.push(key);
        let pruned = prune(path, &values_at(originals, key), target.and_then(|target| target.get(key)), value);
        path.pop();
        if let Some(pruned) = pruned {
            kept.insert(key.clone(), pruned);
        }
    }
    kept.into()
}

fn prune_list<'a>(path: &mut Vec<&'a str>, originals: &[&Value], target: Option<&Value>, live: &'a [Value]) -> Value {
    let mut kept = Vec::new();
    for item in live {
        let key = item_key(path, item);
        let item_originals: Vec<&Value> = originals.iter().filter_map(|list| find_item(path, list, &key)).collect();
        let wanted = target.and_then(|list| find_item(path, list, &key));
        // An item that we dropped goes whole, with whatever others have added to it.
        if wanted.is_none() && !item_originals.is_empty() {
            continue;
        }
        if let Some(pruned) = prune(path, &item_originals, wanted, item) {
            kept.push(pruned);
        }
    }
    kept.into()
}

fn find_item<'a>(path: &[&str], list: &'a Value, key: &Option<String>) -> Option<&'a Value> {
    list.items("").iter().find(|item| item_key(path, item) == *key)
}

/// What identifies each item, if the list at `path` is keyed and no key repeats.
pub fn item_keys(path: &[&str], items: &[Value]) -> Option<Vec<String>> {
    merge_key(path)?;
    let keys: Vec<String> = items.iter().map(|item| item_key(path, item)).collect::<Option<_>>()?;
    let distinct: HashSet<&String> = keys.iter().collect();
    if distinct.len() == keys.len() { Some(keys) } else { None }
}

/// What identifies the items of a keyed list.
#[derive(Clone, Copy)]
enum MergeKey {
    /// The list is a set of scalars.
    Itself,
    Field(&'static str),
    /// A port number in this field, with its protocol. Port 53 is often listed once for TCP and once for UDP.
    Port(&'static str),
}

fn item_key(path: &[&str], item: &Value) -> Option<String> {
    match merge_key(path)? {
        MergeKey::Itself => key_text(item),
        MergeKey::Field(field) => key_text(item.get(field)?),
        MergeKey::Port(field) => {
            let number = key_text(item.get(field)?)?;
            let protocol = item.some_text("protocol").unwrap_or("TCP");
            Some(format!("{number}/{protocol}"))
        }
    }
}

fn key_text(key: &Value) -> Option<String> {
    if key.is_null() { None } else { Some(plain(key)) }
}

/// Returns `None` for a list that has no key.
fn merge_key(path: &[&str]) -> Option<MergeKey> {
    let key = match path {
        [.., "metadata", "finalizers"] => MergeKey::Itself,
        [.., "metadata", "ownerReferences"] => MergeKey::Field("uid"),
        [.., "containers" | "initContainers" | "ephemeralContainers", list] => match *list {
            "env" => MergeKey::Field("name"),
            "ports" => MergeKey::Port("containerPort"),
            "volumeMounts" => MergeKey::Field("mountPath"),
            "volumeDevices" => MergeKey::Field("devicePath"),
            _ => return None,
        },
        ["Service", "spec", "ports"] => MergeKey::Port("port"),
        [.., "spec", "hostAliases"] => MergeKey::Field("ip"),
        [.., "spec", "topologySpreadConstraints"] => MergeKey::Field("topologyKey"),
        [.., "spec", "containers" | "initContainers" | "ephemeralContainers"]
        | [.., "spec", "volumes" | "imagePullSecrets" | "schedulingGates" | "resourceClaims"]
        | ["ServiceAccount", "secrets"]
        | [_, "webhooks"]
        | [.., "matchConditions"]
        | ["ValidatingAdmissionPolicy", "spec", "variables"]
        | ["CSINode", "spec", "drivers"] => MergeKey::Field("name"),
        _ => return None,
    };
    Some(key)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(spec: Value) -> Value {
        json!({"kind": "Pod", "spec": spec})
    }

    #[test]
    fn our_old_fields_go_and_other_peoples_stay() {
        let original = pod(json!({"a": 1, "containers": [{"name": "app", "env": [{"name": "OLD"}]}]}));
        let target = pod(json!({"containers": [{"name": "app", "image": "1", "env": [{"name": "NEW"}]}]}));
        let live_app = json!({"name": "app", "image": "2", "env": [{"name": "OLD"}, {"name": "ADDED"}]});
        let live = pod(json!({"a": 1, "b": 2, "containers": [{"name": "proxy"}, live_app]}));
        let merged_app = json!({"name": "app", "image": "1", "env": [{"name": "ADDED"}, {"name": "NEW"}]});
        let expected = pod(json!({"b": 2, "containers": [{"name": "proxy"}, merged_app]}));
        assert_eq!(three_way(&[&original], &target, &live), expected);
    }

    #[test]
    fn a_volume_keeps_only_the_source_that_is_wanted() {
        let target = pod(json!({"volumes": [{"name": "v", "emptyDir": {}}]}));
        assert_eq!(
            three_way(&[], &target, &pod(json!({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}))),
            target
        );
    }

    #[test]
    fn only_values_that_are_still_the_originals_are_dropped() {
        let app = |env: Value| json!([{"name": "app", "env": env}]);
        let original = pod(json!({"a": {"x": 1}, "b": {"x": 1}, "c": 1, "containers": app(json!([{"name": "OLD"}]))}));
        let target = pod(json!({"containers": [{"name": "app"}]}));
        let env = json!([{"name": "OLD"}, {"name": "INJECTED"}]);
        let live = pod(json!({"a": {"x": 1}, "b": {"x": 1, "y": 1}, "c": 2, "containers": app(env)}));
        let expected = pod(json!({"b": {"y": 1}, "c": 2, "containers": app(json!([{"name": "INJECTED"}]))}));
        assert_eq!(without_dropped(&[&original], &target, &live), expected);
    }

    #[test]
    fn string_data_is_folded_into_data() {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "old", "b": "Yg=="}, "stringData": {"a": "a"}});
        assert_eq!(
            prepared(&secret),
            json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "YQ==", "b": "Yg=="}})
        );
    }
}
