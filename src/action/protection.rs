//! The marks by which hrtop keeps Flux from deleting an object.

use serde_json::{Value, json};

use crate::flux::{KUSTOMIZE_PRUNE, KUSTOMIZE_RECONCILE};
use crate::helm::StorageKey;
use crate::json::Json;
use crate::k8s::{RESOURCE_POLICY, has_keep_policy};

/// Shows that hrtop has added the protection, and not a chart or a person. `--delete-data` may therefore lift it.
pub const PROTECTED: &str = "hrtop.dev/protected";

#[derive(Clone, PartialEq, Eq)]
pub enum Protection {
    /// In an upgrade, Helm spares a live object that has it. This is the release, if its records can be read.
    KeepPolicy(Option<StorageKey>),
    /// kustomize-controller does not prune an object that has it.
    NoPruning,
}

impl Protection {
    pub fn annotation(&self) -> (&'static str, &'static str) {
        match self {
            Self::KeepPolicy(_) => (RESOURCE_POLICY, "keep"),
            Self::NoPruning => (KUSTOMIZE_PRUNE, "disabled"),
        }
    }

    pub fn is_on(&self, live: &Value) -> bool {
        match self {
            Self::KeepPolicy(_) => has_keep_policy(live),
            Self::NoPruning => {
                live.is_marked(KUSTOMIZE_PRUNE, "disabled") || live.is_marked(KUSTOMIZE_RECONCILE, "disabled")
            }
        }
    }

    pub fn addition(&self) -> Value {
        let (key, value) = self.annotation();
        json!({"metadata": {"annotations": {key: value, PROTECTED: key}}})
    }

    pub fn removal(&self) -> Value {
        json!({"metadata": {"annotations": {self.annotation().0: null, PROTECTED: null}}})
    }

    /// Whether hrtop has added it.
    pub fn is_ours(&self, live: &Value) -> bool {
        live.annotation(PROTECTED) == Some(self.annotation().0)
    }
}
