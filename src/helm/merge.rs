//! The three-way merge that Helm's client-side updates amount to, as a pure function.

use std::collections::HashSet;

use base64::prelude::*;
use serde_json::{Map, Value};

use super::marks::{MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE};
use crate::json::{Json, is_empty, plain, same};
pub use crate::k8s::is_built_in;

/// A manifest's object as the server will store it, where that is known to differ from how it was written.
pub fn prepared(object: &Value) -> Value {
    let mut object = object.clone();
    for section in ["labels", "annotations"] {
        if let Some(Value::Object(entries)) = object.get_mut("metadata").and_then(|metadata| metadata.get_mut(section))
        {
            entries.values_mut().for_each(|value| *value = as_text(value).into());
        }
    }
    match (object.text("apiVersion"), object.kind()) {
        ("v1", "Secret") => {
            for (key, value) in object.take_out(&["stringData"]).unwrap_or_default().entries("") {
                object.put(&["data", key], BASE64_STANDARD.encode(as_text(value)));
            }
        }
        ("v1", "Service") if object.at("spec.clusterIP") == "" => drop(object.take_out(&["spec", "clusterIP"])),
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
        (Value::Object(target), Value::Object(live)) if *path != ["PodDisruptionBudget", "spec", "selector"] => {
            let was_ours = |key: &String| originals.iter().any(|original| original.get(key).is_some());
            let is_one_of = matches!(
                path.as_slice(),
                ["Deployment", "spec", "strategy"] | [.., "spec", "volumes" | "resourceClaims"]
            );
            let foreign = live.iter().filter(|(key, _)| !target.contains_key(*key) && !was_ours(key) && !is_one_of);
            let mut merged: Map<_, _> = foreign.map(|(key, value)| (key.clone(), value.clone())).collect();
            for (key, wanted) in target.iter().filter(|(_, wanted)| !wanted.is_null()) {
                let originals: Vec<&Value> = originals.iter().filter_map(|original| original.get(key)).collect();
                path.push(key);
                merged.insert(key.clone(), merge(path, &originals, wanted, live.get(key).unwrap_or(&Value::Null)));
                path.pop();
            }
            merged.into()
        }
        (Value::Array(wanted), Value::Array(live)) => {
            merge_list(path, originals, wanted, live).unwrap_or_else(|| target.clone())
        }
        _ => target.clone(),
    }
}

/// `None` for a list that is replaced whole.
fn merge_list<'a>(path: &mut Vec<&'a str>, originals: &[&Value], target: &'a [Value], live: &[Value]) -> Option<Value> {
    let (target_keys, live_keys) = (item_keys(path, target)?, item_keys(path, live)?);
    let original_items = originals.iter().flat_map(|original| original.items(""));
    let original_items: Vec<_> = original_items.filter_map(|item| Some((item_key(path, item)?, item))).collect();
    let is_foreign = |key: &String| !target_keys.contains(key) && !original_items.iter().any(|(own, _)| own == key);
    let mut foreign = live_keys.iter().zip(live).enumerate().filter(|(_, (key, _))| is_foreign(key)).peekable();
    // The server's strategic merge puts new items in the room that removed ones leave, at the end of the live list.
    let mut vacancies =
        live_keys.iter().filter(|key| !target_keys.contains(key) && !is_foreign(key)).map(|_| live.len());
    let mut merged = Vec::new();
    for (key, wanted) in target_keys.iter().zip(target) {
        let position = live_keys.iter().position(|live_key| live_key == key);
        let place = position.or_else(|| vacancies.next());
        // An injected item stays ahead of the items that it preceded.
        while let Some((_, (_, item))) = foreign.next_if(|(at, _)| place.is_some_and(|place| *at < place)) {
            merged.push(item.clone());
        }
        let originals: Vec<&Value> =
            original_items.iter().filter(|(own, _)| own == key).map(|(_, item)| *item).collect();
        merged.push(merge(
            path,
            &originals,
            wanted,
            position.and_then(|position| live.get(position)).unwrap_or(&Value::Null),
        ));
    }
    merged.extend(foreign.map(|(_, (_, item))| item.clone()));
    Some(merged.into())
}

/// `live` without the values that an original set and `target` does not. What others have added or changed stays.
pub fn without_dropped(originals: &[&Value], target: &Value, live: &Value) -> Value {
    prune(&mut vec![target.kind()], originals, Some(target), live).unwrap_or_else(|| live.clone())
}

/// `None` if nothing of `live` stays.
fn prune<'a>(path: &mut Vec<&'a str>, originals: &[&Value], target: Option<&Value>, live: &'a Value) -> Option<Value> {
    let kept: Value = match live {
        _ if originals.is_empty() => return Some(live.clone()),
        Value::Object(fields) => {
            let field = |(key, value): (&'a String, &'a Value)| {
                let originals: Vec<&Value> = originals.iter().filter_map(|original| original.get(key)).collect();
                path.push(key);
                let kept = prune(path, &originals, target.and_then(|target| target.get(key)), value);
                path.pop();
                Some((key.clone(), kept?))
            };
            fields.iter().filter_map(field).collect()
        }
        Value::Array(items) if item_keys(path, items).is_some() => {
            let item = |item: &'a Value| {
                let key = item_key(path, item);
                let originals: Vec<&Value> = originals.iter().filter_map(|list| keyed(path, list, &key)).collect();
                match target.and_then(|list| keyed(path, list, &key)) {
                    None => originals.is_empty().then(|| item.clone()),
                    wanted => prune(path, &originals, wanted, item),
                }
            };
            items.iter().filter_map(item).collect()
        }
        _ => return (target.is_some() || !originals.iter().any(|original| same(original, live))).then(|| live.clone()),
    };
    (target.is_some() || is_empty(live) || !is_empty(&kept)).then_some(kept)
}

fn keyed<'a>(path: &[&str], list: &'a Value, key: &Option<String>) -> Option<&'a Value> {
    list.items("").iter().find(|item| item_key(path, item) == *key)
}

/// What identifies each item, if the list at `path` is keyed and no key repeats.
pub fn item_keys(path: &[&str], items: &[Value]) -> Option<Vec<String>> {
    merge_key(path)?;
    let keys: Vec<String> = items.iter().map(|item| item_key(path, item)).collect::<Option<_>>()?;
    (keys.iter().collect::<HashSet<_>>().len() == keys.len()).then_some(keys)
}

fn item_key(path: &[&str], item: &Value) -> Option<String> {
    let field = merge_key(path)?;
    let key = plain(Some(item.at(field)).filter(|key| !key.is_null())?);
    // Port 53 is often listed twice, once for each protocol.
    if matches!(field, "port" | "containerPort") {
        return Some(format!("{key}/{}", item.some_text("protocol").unwrap_or("TCP")));
    }
    Some(key)
}

/// The field that keys a list; empty for a set of scalars.
fn merge_key(path: &[&str]) -> Option<&'static str> {
    Some(match path {
        [.., "metadata", "finalizers"] => "",
        [.., "metadata", "ownerReferences"] => "uid",
        [.., "containers" | "initContainers" | "ephemeralContainers", list] => match *list {
            "env" => "name",
            "ports" => "containerPort",
            "volumeMounts" => "mountPath",
            "volumeDevices" => "devicePath",
            _ => return None,
        },
        ["Service", "spec", "ports"] => "port",
        [.., "spec", "hostAliases"] => "ip",
        [.., "spec", "topologySpreadConstraints"] => "topologyKey",
        [
            ..,
            "spec",
            "containers"
            | "initContainers"
            | "ephemeralContainers"
            | "volumes"
            | "imagePullSecrets"
            | "schedulingGates"
            | "resourceClaims",
        ]
        | ["ServiceAccount", "secrets"]
        | [_, "webhooks"]
        | [.., "matchConditions"]
        | ["ValidatingAdmissionPolicy", "spec", "variables"]
        | ["CSINode", "spec", "drivers"] => "name",
        _ => return None,
    })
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
        let live = pod(
            json!({"a": 1, "b": 2, "containers": [{"name": "proxy"}, {"name": "app", "image": "2", "env": [{"name": "OLD"}, {"name": "ADDED"}]}]}),
        );
        let expected = pod(
            json!({"b": 2, "containers": [{"name": "proxy"}, {"name": "app", "image": "1", "env": [{"name": "ADDED"}, {"name": "NEW"}]}]}),
        );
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
