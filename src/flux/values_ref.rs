//! One entry of `valuesFrom`.

use std::fmt;

use serde_json::Value;

use super::controller_kind::ControllerKind;
use crate::cluster::{Address, Resource};
use crate::json::Json;

#[derive(Clone, Debug)]
pub enum ValuesRef {
    Object(ObjectRef),
    /// A URL or a file in the chart, which the API cannot give us.
    Elsewhere(String),
}

#[derive(Clone, Debug)]
pub struct ObjectRef {
    pub(super) address: Address,
    pub(super) key: String,
    pub(super) target_path: Option<String>,
    pub(super) is_optional: bool,
    pub(super) is_literal: bool,
}

impl ObjectRef {
    pub(super) fn is_secret(&self) -> bool {
        self.address.resource == Resource::SECRET
    }

    /// Only reading it tells which keys it fills.
    pub(super) fn is_secret_document(&self) -> bool {
        self.is_secret() && self.target_path.is_none()
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} key {}", self.address, self.key)
    }
}

impl ValuesRef {
    pub(super) fn all(object: &Value, controller: ControllerKind) -> Vec<Self> {
        let reference = |is_secret: bool, entry: &Value, key_field: &str| {
            let resource = if is_secret { Resource::SECRET } else { Resource::CONFIG_MAP };
            Self::Object(ObjectRef {
                address: resource.at(entry.some_text("namespace").unwrap_or(object.namespace()), entry.text("name")),
                key: entry.some_text(key_field).unwrap_or("values.yaml").into(),
                target_path: entry.some_text("targetPath").map(str::to_owned),
                is_optional: entry.flag("optional"),
                is_literal: entry.flag("literal"),
            })
        };
        let read = |entry: &Value| match (entry.get("secretKeyRef"), entry.get("configMapKeyRef")) {
            _ if controller != ControllerKind::Legacy => reference(entry.kind() == "Secret", entry, "valuesKey"),
            (Some(secret), _) => reference(true, secret, "key"),
            (_, Some(config_map)) => reference(false, config_map, "key"),
            _ => Self::Elsewhere(
                entry.some_text("externalSourceRef.url").unwrap_or(entry.text("chartFileRef.path")).into(),
            ),
        };
        let files = object.items("spec.valueFileSecrets").iter().map(|entry| reference(true, entry, "key"));
        files.chain(object.items("spec.valuesFrom").iter().map(read)).collect()
    }

    pub fn address(&self) -> Option<&Address> {
        match self {
            Self::Object(reference) => Some(&reference.address),
            Self::Elsewhere(_) => None,
        }
    }
}
