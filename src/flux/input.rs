//! An object that a release is made from, and who has last written to it.

use jiff::Timestamp;
use serde_json::Value;

use super::ApplierKey;
use super::applier::KUSTOMIZE_MANAGER;
use crate::json::Json;
use crate::k8s::ObjectId;
use crate::k8s::managed_fields::{self, Entry};

/// Only the latest write of each field manager leaves a time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LastWrites {
    pub applier: Option<ApplierKey>,
    /// When kustomize-controller last changed it.
    pub applied_at: Option<Timestamp>,
    /// When anyone else last changed what a release takes from it.
    pub edited_at: Option<Timestamp>,
}

/// A HelmRelease, a source of its chart, or an object in its `valuesFrom`.
#[derive(Clone)]
pub struct Input {
    pub id: ObjectId,
    pub writes: LastWrites,
}

impl LastWrites {
    /// For a HelmRelease or a source. A suspend changes nothing that is deployed.
    pub fn of_spec(object: &Value) -> Self {
        Self::of(object, |entry| {
            let mut fields = entry.fields_below(["spec"]).into_iter().flat_map(|spec| spec.entries(""));
            fields.any(|(field, _)| !matches!(field.as_str(), "f:suspend" | "."))
        })
    }

    /// For one key of a ConfigMap or a Secret.
    pub fn of_entry(object: &Value, key: &str) -> Self {
        Self::of(object, |entry| entry.owns_data(key))
    }

    fn of(object: &Value, is_relevant: impl Fn(&Entry) -> bool) -> Self {
        let mut writes = Self { applier: ApplierKey::of(object), ..Self::default() };
        for entry in managed_fields::entries(object).filter(is_relevant) {
            let time = if entry.manager == KUSTOMIZE_MANAGER { &mut writes.applied_at } else { &mut writes.edited_at };
            *time = entry.time.max(*time);
        }
        writes
    }
}
