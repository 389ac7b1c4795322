//! Parses a watched object without the bulk of its `managedFields`, which is often most of its text.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::cluster::Resource;
use crate::json::Json;

type Fields<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Deserialize)]
struct Written(BTreeMap<String, BTreeMap<String, IgnoredAny>>);

/// `text` is an item of a list, which comes without its type.
pub fn parse_listed(resource: &Resource, text: &[u8]) -> Option<Value> {
    let mut object = parse_lean(text, *resource == Resource::CRD).ok()?;
    object.put(&["apiVersion"], &*resource.api_version);
    object.put(&["kind"], &*resource.kind);
    Some(object)
}

/// Who wrote a field is kept two levels deep, as in `spec.replicas`. A CRD's schemas are left out too.
fn parse_lean(text: &[u8], is_definition: bool) -> serde_json::Result<Value> {
    map_of(serde_json::from_slice(text)?, |key, raw| match key {
        "spec" if is_definition => Ok(Value::Null),
        "metadata" => map_of(serde_json::from_str(raw)?, |key, raw| match key {
            "managedFields" => managed_fields(raw).or(Ok(Value::Null)),
            _ => serde_json::from_str(raw),
        }),
        _ => serde_json::from_str(raw),
    })
}

fn managed_fields(raw: &str) -> serde_json::Result<Value> {
    let entries: Vec<Fields> = serde_json::from_str(raw)?;
    let entry = |fields| {
        map_of(fields, |key, raw| {
            if key != "fieldsV1" {
                return serde_json::from_str(raw);
            }
            let Written(parts) = serde_json::from_str(raw)?;
            let keys = |below: BTreeMap<String, IgnoredAny>| below.into_keys().map(|key| (key, Map::new())).collect();
            Ok(parts.into_iter().map(|(part, below)| -> (String, Value) { (part, keys(below)) }).collect())
        })
    };
    entries.into_iter().map(entry).collect()
}

fn map_of(fields: Fields, parse: impl Fn(&str, &str) -> serde_json::Result<Value>) -> serde_json::Result<Value> {
    fields.into_iter().map(|(key, raw)| parse(&key, raw.get()).map(|value| (key, value))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_depth_of_the_managed_fields_is_lost() {
        let with = |fields: Value| json!({"metadata": {"name": "web", "managedFields": [{"manager": "helm", "fieldsV1": fields}]}, "spec": {"a": [1]}});
        let whole = with(json!({"f:spec": {"f:template": {"f:spec": {}}, "f:replicas": {}}}));
        let lean = parse_lean(whole.to_string().as_bytes(), false).unwrap();
        assert_eq!(lean, with(json!({"f:spec": {"f:template": {}, "f:replicas": {}}})));
        assert_eq!(parse_lean(with(json!(7)).to_string().as_bytes(), false).unwrap()["spec"], whole["spec"]);
    }
}
