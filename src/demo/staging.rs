//! The demo's second cluster. It is made from the first: a few healthy releases, two of them a version ahead.

use serde_json::Value;

use crate::helm::{Driver, decode, encode};
use crate::json::{Json, map_scalars};

const RELEASES: [&str; 6] = ["storefront", "catalog", "payments", "redis", "mysql", "grafana"];
/// A release, a text that it has in production, and the text that it has here.
const DIFFERENCES: [(&str, &str, &str); 4] = [
    ("storefront", "2.9.1", "2.10.0"),
    ("storefront", "2.8.0", "2.9.0"),
    ("storefront", "cdn.example.com", "cdn.staging.example.com"),
    ("redis", "20.11.3", "20.12.0"),
];

pub fn derive(production: Vec<Value>) -> anyhow::Result<Vec<Value>> {
    let mut objects = Vec::new();
    for mut object in production {
        let Some(release) = RELEASES.into_iter().find(|release| belongs_to(&object, release)) else {
            if is_shared(&object) {
                objects.push(object);
            }
            continue;
        };
        for (_, old, new) in DIFFERENCES.into_iter().filter(|(name, ..)| *name == release) {
            object = replaced(&object, old, new)?;
        }
        objects.push(object);
    }
    Ok(objects)
}

fn belongs_to(object: &Value, release: &str) -> bool {
    let name = object.name();
    match object.kind() {
        "HelmChart" => name.ends_with(&format!("-{release}")),
        _ if object.label("owner") == Some("helm") => object.label("name") == Some(release),
        _ => name.strip_prefix(release).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.'])),
    }
}

/// What all releases need: their namespaces, and Flux with its sources.
fn is_shared(object: &Value) -> bool {
    let is_of_flux = object.namespace() == "flux-system" && !matches!(object.kind(), "HelmChart" | "Event");
    object.kind() == "Namespace" || is_of_flux
}

fn replaced(object: &Value, old: &str, new: &str) -> anyhow::Result<Value> {
    let replace = |value: &Value| match value.as_str() {
        Some(text) => text.replace(old, new).into(),
        None => value.clone(),
    };
    let mut changed = map_scalars(object, &replace);
    if object.label("owner") == Some("helm") {
        let (body, _) = decode(Driver::Secret, object.text("data.release"))?;
        changed.put(&["data", "release"], encode(Driver::Secret, &map_scalars(&body, &replace)));
    }
    Ok(changed)
}
