//! Objects as a run last saw them. A write that holds only for such a version needs no read before it.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use crate::cluster::Address;
use crate::json::Json;

/// By API version, kind, namespace and name.
#[derive(Default)]
pub struct LastSeen(Mutex<HashMap<[String; 4], Value>>);

impl LastSeen {
    pub fn note(&self, object: Value) {
        // Without a version, the server could not tell that the object has changed since.
        if object.resource_version().is_empty() {
            return;
        }
        let key = [object.text("apiVersion"), object.kind(), object.namespace(), object.name()].map(str::to_owned);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(key, object);
    }

    /// A version serves for one write, which replaces it.
    pub fn take(&self, address: &Address) -> Option<Value> {
        let Address { resource, namespace, name } = address;
        let key = [&*resource.api_version, &*resource.kind, namespace.as_str(), name.as_str()].map(str::to_owned);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&key)
    }
}
