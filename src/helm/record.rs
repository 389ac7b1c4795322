//! One revision of a release, decoded. The body stays untyped so that fields we do not know survive a rewrite.

use std::borrow::Cow;
use std::sync::{LazyLock, OnceLock};

use bytes::Bytes;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::codec::{DecodeError, decode_stored, unwrap_payload};
use super::hook::Hook;
use super::manifest::{Manifest, Object};
use super::storage::{Driver, RecordMeta, Status};
use crate::cluster::DataObject;
use crate::json::{Json, weight};
use crate::k8s::workload;
use crate::yaml;

static NO_VALUES: LazyLock<Value> = LazyLock::new(|| json!({}));

pub struct Record {
    pub meta: RecordMeta,
    pub body: Value,
    /// What counts against Kubernetes' limit of 1 MiB.
    pub stored_bytes: usize,
    /// The field manager that created it: the only trace of which tool did.
    pub creator: String,
    /// The namespace that it was copied to with its objects, as by a restore. Its body still names the original's.
    pub copied_to: Option<String>,
    manifest: OnceLock<Manifest>,
    hooks: OnceLock<Vec<Hook>>,
}

#[derive(Deserialize)]
struct StoredRecord<'a> {
    #[serde(default)]
    metadata: Value,
    #[serde(default, rename = "type")]
    kind: String,
    #[serde(borrow)]
    data: Option<StoredData<'a>>,
}

#[derive(Deserialize)]
struct StoredData<'a> {
    #[serde(borrow, default)]
    release: Cow<'a, str>,
}

impl Record {
    pub fn new(meta: RecordMeta, body: Value, stored_bytes: usize) -> Self {
        Self {
            meta,
            body,
            stored_bytes,
            creator: String::new(),
            copied_to: None,
            manifest: OnceLock::new(),
            hooks: OnceLock::new(),
        }
    }

    /// Decodes the Secret or ConfigMap from the reply that the API sent.
    pub fn parse(meta: RecordMeta, reply: &Bytes) -> Result<Self, DecodeError> {
        let driver = meta.key.driver;
        let DataObject { secret_type, managed_fields, data } =
            DataObject::from_protobuf(reply).map_or_else(|| from_json(driver, reply), Ok)?;
        if secret_type.starts_with("helm.sh/release.") && secret_type != "helm.sh/release.v1" {
            return Err(DecodeError::Unsupported(secret_type));
        }
        let stored = data.get("release").filter(|stored| !stored.is_empty()).ok_or(DecodeError::NoPayload)?;
        let record = Self::new(meta, decode_stored(driver, stored)?, stored.len());
        Ok(Self { creator: creator(&managed_fields).into(), ..record })
    }

    /// The same record, with the objects of its own namespace taken to be where it is stored.
    pub fn as_copy(&self) -> Self {
        Self {
            copied_to: Some(self.meta.key.namespace.clone()),
            creator: self.creator.clone(),
            ..Self::new(self.meta.clone(), self.body.clone(), self.stored_bytes)
        }
    }

    /// Where its objects are.
    pub fn home(&self) -> &str {
        self.copied_to.as_deref().unwrap_or(self.namespace())
    }

    /// Puts objects that were read from its body where they are.
    fn relocate(&self, manifest: &mut Manifest) {
        let Some(copied_to) = &self.copied_to else { return };
        for object in manifest.objects.iter_mut().filter(|object| object.id.namespace == self.namespace()) {
            object.id.namespace.clone_from(copied_to);
            if object.body.some_text("metadata.namespace").is_some() {
                object.body.put(&["metadata", "namespace"], copied_to.as_str());
            }
        }
    }

    pub fn revision(&self) -> u32 {
        self.meta.revision
    }

    /// From the body, which is what Helm goes by. The label can be edited without it.
    pub fn status(&self) -> Status {
        Status::parse(self.body.text("info.status"))
    }

    /// Where its objects go, which need not be where it is stored.
    pub fn namespace(&self) -> &str {
        self.body.some_text("namespace").unwrap_or(&self.meta.key.namespace)
    }

    pub fn deployed_at(&self) -> Option<Timestamp> {
        self.body.time("info.last_deployed")
    }

    pub fn description(&self) -> &str {
        self.body.some_text("info.description").unwrap_or(self.body.text("info.Description"))
    }

    /// The values that the user gave.
    pub fn values(&self) -> &Value {
        let values = self.body.at("config");
        if values.is_object() { values } else { &NO_VALUES }
    }

    pub fn is_by_flux(&self) -> bool {
        self.creator == "helm-controller"
    }

    pub fn is_server_side(&self) -> bool {
        self.body.text("apply_method") == "ssa"
    }

    /// Its values over the chart's defaults, as `helm get values --all` shows them.
    pub fn all_values(&self) -> Value {
        coalesce(self.body.at("chart.values"), self.values())
    }

    pub fn manifest(&self) -> &Manifest {
        self.manifest.get_or_init(|| {
            let mut manifest = Manifest::parse(self.body.text("manifest"), self.namespace());
            self.relocate(&mut manifest);
            manifest
        })
    }

    pub fn hooks(&self) -> &[Hook] {
        self.hooks.get_or_init(|| {
            let mut hooks = Hook::all(&self.body, self.namespace());
            for hook in &mut hooks {
                self.relocate(&mut hook.manifest);
            }
            hooks
        })
    }

    /// The text of its manifest after `edit` has changed each object. Where that gives `None`, the object is left out.
    pub fn edited_manifest(&self, edit: impl Fn(&Object) -> Option<Value>) -> String {
        let mut edited = String::new();
        for document in yaml::split(self.body.text("manifest")) {
            let mut manifest = Manifest::parse(document.text, self.namespace());
            self.relocate(&mut manifest);
            let bodies: Vec<Value> = manifest.objects.iter().filter_map(&edit).collect();
            if bodies.iter().eq(manifest.objects.iter().map(|object| &object.body)) {
                edited += &format!("---\n{}", document.text);
                continue;
            }
            let source: String = document.text.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect();
            edited.extend(bodies.iter().map(|body| format!("---\n{source}{}", yaml::to_string(body))));
        }
        edited
    }

    /// Its own manifest, and then each hook's.
    pub fn all_manifests(&self) -> impl Iterator<Item = &Manifest> {
        [self.manifest()].into_iter().chain(self.hooks().iter().map(|hook| &hook.manifest))
    }

    /// Names, which say what things are: of the release, its objects, their entries and their images.
    pub fn public_names(&self) -> impl Iterator<Item = &str> {
        let own = [&self.meta.key.name, self.namespace(), self.body.text("chart.metadata.name")];
        self.manifest().objects.iter().flat_map(names_in).chain(own)
    }

    /// Roughly the memory it takes once its manifests are parsed.
    pub fn weight(&self) -> usize {
        let objects = self.all_manifests().flat_map(|manifest| &manifest.objects);
        weight(&self.body) + objects.map(|object| weight(&object.body)).sum::<usize>()
    }
}

fn from_json(driver: Driver, text: &[u8]) -> Result<DataObject, DecodeError> {
    let stored: StoredRecord = serde_json::from_slice(text).map_err(|_| DecodeError::NoPayload)?;
    let payload = unwrap_payload(driver, &stored.data.map(|data| data.release).unwrap_or_default())?;
    Ok(DataObject {
        secret_type: stored.kind,
        managed_fields: stored.metadata.items("managedFields").to_vec(),
        data: [("release".into(), payload.into())].into(),
    })
}

/// A Secret's type cannot change, so whoever owns that field created it. A ConfigMap has no type.
fn creator(managers: &[Value]) -> &str {
    let owner_of_type = managers.iter().find(|entry| entry.at("fieldsV1").get("f:type").is_some());
    owner_of_type.or(managers.first()).map_or("", |entry| entry.text("manager"))
}

fn names_in(object: &Object) -> Vec<&str> {
    let mut names: Vec<&str> = workload::images(&object.body).map(image_name).collect();
    for (key, _) in object.body.entries("data").chain(object.body.entries("stringData")) {
        // A key that has anything but plain words in it may have been made from a secret.
        if key.chars().all(|letter| letter.is_ascii_lowercase() || "-_.".contains(letter)) {
            names.push(key);
        }
    }
    names.push(&object.id.name);
    names
}

/// The `postgres` of `example.com/library/postgres:17`.
fn image_name(image: &str) -> &str {
    let last_segment = image.rsplit('/').next().unwrap_or(image);
    last_segment.split([':', '@']).next().unwrap_or(last_segment)
}

fn coalesce(defaults: &Value, given: &Value) -> Value {
    let (Some(default_entries), Some(given_entries)) = (defaults.as_object(), given.as_object()) else {
        return given.clone();
    };
    let mut merged = default_entries.clone();
    for (key, value) in given_entries {
        let Some(default) = merged.remove(key) else {
            merged.insert(key.clone(), value.clone());
            continue;
        };
        let removes_default = value.is_null() && !default.is_null();
        if !removes_default {
            merged.insert(key.clone(), coalesce(&default, value));
        }
    }
    merged.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn maps_merge_lists_are_replaced_and_null_removes_a_default() {
        let defaults = json!({"a": {"b": 1, "c": 2, "d": 3}, "list": [1, 2]});
        let given = json!({"a": {"b": 9, "c": null}, "list": [3], "new": null});
        assert_eq!(coalesce(&defaults, &given), json!({"a": {"b": 9, "d": 3}, "list": [3], "new": null}));
    }
}
