//! The kustomization that Flux writes into a Kustomization's folder before it builds that.

use serde_json::{Value, json};

use crate::json::{Json, plain};

/// Flux reads the file into Kustomize's own types, and so drops any other field. The empty name is the file itself.
const KNOWN_FIELDS: [(&str, &str); 7] = [
    (
        "",
        "apiVersion kind metadata openapi namePrefix nameSuffix namespace commonLabels labels commonAnnotations \
          patchesStrategicMerge patchesJson6902 patches images imageTags replacements replicas vars sortOptions resources \
          components crds bases configMapGenerator secretGenerator helmGlobals helmCharts helmChartInflationGenerator \
          generatorOptions configurations generators transformers validators buildMetadata",
    ),
    ("images", "name newName tagSuffix newTag digest"),
    ("patches", "path patch target options"),
    ("labels", "pairs includeSelectors includeTemplates fields"),
    ("configMapGenerator", "namespace name behavior literals files envs env options"),
    ("secretGenerator", "namespace name behavior literals files envs env options type"),
    ("generatorOptions", "labels annotations disableNameSuffixHash immutable"),
];
/// The fields that hold a string, or a map of strings, and that people write as a number or a boolean.
const TEXT_FIELDS: [&str; 12] = [
    "namespace",
    "namePrefix",
    "nameSuffix",
    "name",
    "newName",
    "newTag",
    "tagSuffix",
    "commonLabels",
    "commonAnnotations",
    "pairs",
    "labels",
    "annotations",
];

/// `field` is the one that `value` is in.
pub fn as_flux_reads_it(field: &str, value: &Value) -> Value {
    let is_text = TEXT_FIELDS.contains(&field);
    let as_text =
        |value: &Value| if value.is_number() || value.is_boolean() { plain(value).into() } else { value.clone() };
    match value {
        Value::Array(items) => {
            items
                .iter()
                .map(|item| {
                    if is_text && item.is_object() { known_fields(field, item) } else { as_flux_reads_it(field, item) }
                })
                .collect()
        }
        Value::Object(map) if is_text => map.iter().map(|(key, entry)| (key.clone(), as_text(entry))).collect(),
        Value::Object(_) => known_fields(field, value),
        scalar if is_text => as_text(scalar),
        scalar => scalar.clone(),
    }
}

fn known_fields(field: &str, map: &Value) -> Value {
    let known = KNOWN_FIELDS.iter().find(|(parent, _)| *parent == field);
    let spelling = |key: &'_ String| match known {
        Some((_, names)) => names.split_whitespace().find(|name| name.eq_ignore_ascii_case(key)).map(str::to_owned),
        None => Some(key.clone()),
    };
    let kept = map.entries("").filter_map(|(key, entry)| Some((spelling(key)?, entry)));
    kept.map(|(key, entry)| (key.clone(), as_flux_reads_it(&key, entry))).collect()
}

/// Adds to the folder's own kustomization what the Kustomization in the cluster says.
pub fn add_settings(root: &mut Value, spec: &Value, exists: impl Fn(&str) -> bool) {
    for (setting, field) in
        [("targetNamespace", "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")]
    {
        if let Some(value) = spec.some_text(setting) {
            root.put(&[field], value);
        }
    }
    let mut components = spec.texts("components");
    if spec.flag("ignoreMissingComponents") {
        components.retain(|component| exists(component));
    }
    let mut images = root.items("images").to_vec();
    for image in spec.items("images") {
        match images.iter_mut().find(|own| own.text("name") == image.text("name")) {
            Some(own) => override_image(own, image),
            None => images.push(image.clone()),
        }
    }
    root.put(&["images"], images);
    extend(root, "patches", spec.items("patches").to_vec());
    extend(root, "components", components.into_iter().map(Value::from).collect());
    extend(root, "buildMetadata", vec![json!("originAnnotations")]);
}

fn extend(root: &mut Value, field: &str, more: Vec<Value>) {
    let all = [root.items(field).to_vec(), more].concat();
    root.put(&[field], all);
}

fn override_image(own: &mut Value, image: &Value) {
    if let Some(name) = image.some_text("newName") {
        own.put(&["newName"], name);
    }
    if image.some_text("newTag").or(image.some_text("digest")).is_some() {
        own.put(&["newTag"], image.text("newTag"));
        own.put(&["digest"], image.text("digest"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_become_text_and_unknown_fields_go() {
        let written = json!({
            "Images": [{"name": "a", "newTag": 1.25, "note": "x"}], "owner": "me", "replicas": [{"name": "a", "count": 2}],
            "labels": [{"pairs": {"tier": 1}, "includeSelectors": true}], "commonAnnotations": {"on": true},
        });
        let read = json!({
            "images": [{"name": "a", "newTag": "1.25"}], "replicas": [{"name": "a", "count": 2}],
            "labels": [{"pairs": {"tier": "1"}, "includeSelectors": true}], "commonAnnotations": {"on": "true"},
        });
        assert_eq!(as_flux_reads_it("", &written), read);
    }
}
