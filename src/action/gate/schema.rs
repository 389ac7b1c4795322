//! Whether a change to a CRD would make the server drop fields that its resources have.

use serde_json::Value;

use crate::cluster::{Client, Resource, Result};
use crate::json::Json;

/// Says what would be lost, or why that cannot be ruled out.
pub async fn loss_by_schema(client: &Client, live: &Value, result: &Value) -> Result<Option<String>> {
    if live.kind() != Resource::CRD.kind || live.at("spec.versions") == result.at("spec.versions") {
        return Ok(None);
    }
    for version in
        live.items("spec.versions").iter().filter(|version| version.flag("served") && version.flag("storage"))
    {
        let name = version.text("name");
        // Without a webhook to convert it, an object is also cut down to the version that is stored.
        let is_converted = result.text("spec.conversion.strategy") == "Webhook";
        let applies = |later: &&Value| later.text("name") == name || (later.flag("storage") && !is_converted);
        let later = result.items("spec.versions").iter().filter(applies);
        let mut schemas: Vec<&Value> = later.map(|later| later.at("schema.openAPIV3Schema")).collect();
        schemas.retain(|schema| *schema != version.at("schema.openAPIV3Schema"));
        if schemas.is_empty() {
            continue;
        }
        let resource = Resource::defined_by(live, name);
        let objects = match client.list(&resource.all()).await {
            Err(error) if !error.is_passing() => return Ok(Some(format!("its resources cannot be read ({error})"))),
            objects => objects?,
        };
        for object in objects {
            let address = resource.at(object.namespace(), object.name());
            let mut content = object.entries("").filter(|(key, _)| !OF_EVERY_OBJECT.contains(&key.as_str()));
            if let Some(field) =
                content.find_map(|(key, value)| schemas.iter().find_map(|it| dropped_entry(key, value, it)))
            {
                return Ok(Some(format!("{address} has the field {field}, which the server would drop")));
            }
        }
    }
    Ok(None)
}

/// The server keeps these whatever the schema says.
const OF_EVERY_OBJECT: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// `schema` is that of the map which has the entry.
fn dropped_entry(key: &str, value: &Value, schema: &Value) -> Option<String> {
    let keeps = |setting: &str| schema.get(setting).is_some_and(|on| *on == true);
    let own_schema = schema.at("properties").get(key).or(schema.get("additionalProperties"));
    let is_embedded = keeps("x-kubernetes-embedded-resource") && OF_EVERY_OBJECT.contains(&key);
    match own_schema {
        _ if is_embedded => None,
        Some(own_schema) => Some(format!("{key}.{}", dropped_within(value, own_schema)?)),
        None => (!keeps("x-kubernetes-preserve-unknown-fields")).then(|| key.into()),
    }
}

fn dropped_within(value: &Value, schema: &Value) -> Option<String> {
    match value {
        Value::Array(items) => items.iter().find_map(|item| dropped_within(item, schema.get("items")?)),
        _ => value.entries("").find_map(|(key, value)| dropped_entry(key, value, schema)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse;

    #[test]
    fn a_field_is_dropped_unless_the_schema_has_a_place_for_it() {
        let spec = parse("{size: 1, rules: [{host: a}]}").unwrap();
        for (schema, expected) in [
            ("{properties: {size: {}, rules: {items: {properties: {host: {}}}}}}", None),
            ("{properties: {size: {}, rules: {items: {properties: {path: {}}}}}}", Some("rules.host")),
            ("{properties: {rules: {items: {additionalProperties: {}}}}}", Some("size")),
            ("{x-kubernetes-preserve-unknown-fields: true}", None),
        ] {
            assert_eq!(dropped_within(&spec, &parse(schema).unwrap()).as_deref(), expected, "{schema}");
        }
    }
}
