//! Compares a manifest's object with the live one using read access alone.
//!
//! The live object is cut down to the shape of the manifest, so that whatever the server or other
//! controllers added is not drift. What is left differs only where an apply of the manifest would change it.

use serde_json::Value;

use super::change::Change;
use super::changes::changes;
use super::projection::project;
use crate::flux::DriftRules;
use crate::helm::{Object, merge};
use crate::json::{Json, remove_pointer};
use crate::k8s::managed_fields::owner_of;
use crate::k8s::{MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE};

/// A manifest's object, and the live object cut down to the same shape.
pub struct Compared {
    pub deployed: Value,
    /// `None` if the object is gone.
    pub live: Option<Value>,
    /// JSON Pointers to what was left out of both.
    pub ignored: Vec<String>,
}

impl Compared {
    /// Returns `None` if the object has not drifted, or is not to be compared at all.
    pub fn if_drifted(object: &Object, live: Option<&Value>, rules: &DriftRules) -> Option<Self> {
        Self::new(object, live, rules.ignored(object, live)).filter(Self::has_drifted)
    }

    pub(super) fn new(object: &Object, live: Option<&Value>, ignored: Vec<String>) -> Option<Self> {
        // The empty pointer is the whole object.
        if ignored.iter().any(String::is_empty) {
            return None;
        }
        let mut deployed = comparable(&object.body);
        let Some(live) = live else {
            // Jobs and bare pods are expected to end and be cleared away.
            let may_go = matches!(object.id.kind.as_str(), "Job" | "Pod");
            return if may_go { None } else { Some(Self { deployed, live: None, ignored }) };
        };
        let mut shaped = project(&deployed, live);
        // Last first, so that removing one list item does not shift the next.
        for pointer in ignored.iter().rev() {
            remove_pointer(&mut deployed, pointer);
            remove_pointer(&mut shaped, pointer);
        }
        Some(Self { deployed, live: Some(shaped), ignored })
    }

    pub(super) fn has_drifted(&self) -> bool {
        self.live.as_ref().is_none_or(|live| !changes(&self.deployed, live).is_empty())
    }
}

/// The object as the server stores it, without the fields that Helm and the server overwrite anyway.
fn comparable(object: &Value) -> Value {
    let mut object = merge::prepared(object);
    object.take_out(&["status"]);
    object.take_out(&["metadata", "labels", MANAGED_BY]);
    object.take_out(&["metadata", "annotations", RELEASE_NAME]);
    object.take_out(&["metadata", "annotations", RELEASE_NAMESPACE]);
    object
}

/// Names who is behind each change.
pub fn attribute(changes: &mut [Change], live: &Value) {
    for change in changes {
        change.owner = owner_of(live, &change.path);
    }
}
