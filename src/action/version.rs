//! The content of an object as a person confirmed it. An action writes only over that content.

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use crate::json::{FieldPath, Json, is_empty};
use crate::k8s::managed_fields::owner_of;

/// Fields that the server and controllers keep up by themselves. A change to these is not an edit.
const BOOKKEEPING: [&[&str]; 7] = [
    &["status"],
    &["metadata", "managedFields"],
    &["metadata", "resourceVersion"],
    &["metadata", "generation"],
    &["metadata", "finalizers"],
    &["metadata", "annotations", "deployment.kubernetes.io/revision"],
    &["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"],
];

/// Stands for unmasked data in a comparison. It is never shown or stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(value: &Value) -> Self {
        Self(Sha256::digest(value.to_string()).into())
    }

    pub fn and(self, value: &Value) -> Self {
        Self::of(&json!([self.0, value]))
    }
}

/// An object without its bookkeeping.
pub fn content(object: &Value) -> Value {
    let mut content = object.clone();
    for field in BOOKKEEPING {
        content.take_out(field);
    }
    if is_empty(content.at("metadata.annotations")) {
        content.take_out(&["metadata", "annotations"]);
    }
    content
}

#[derive(Clone, Debug)]
pub struct Version {
    pub uid: String,
    pub digest: Digest,
    ignores_replicas: bool,
}

/// How a live object differs from the version that was confirmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Outdated {
    #[error("it was deleted after the plan was confirmed")]
    Deleted,
    #[error("someone else has created it since the plan was confirmed")]
    Created,
    #[error("it was replaced by another object of the same name after the plan was confirmed")]
    Replaced,
    #[error("it was edited after the plan was confirmed")]
    Edited,
}

impl Version {
    /// A replica count that an autoscaler sets counts as status.
    pub fn of(live: &Value) -> Self {
        let scaler = owner_of(live, &FieldPath::of_keys(["spec", "replicas"]));
        Self::new(live, scaler.is_some_and(|scaler| scaler.is_autoscaler()))
    }

    pub fn new(live: &Value, ignores_replicas: bool) -> Self {
        let mut content = content(live);
        if ignores_replicas {
            content.take_out(&["spec", "replicas"]);
        }
        Self { uid: live.uid().into(), digest: Digest::of(&content), ignores_replicas }
    }

    pub fn check(&self, live: &Value) -> Result<(), Outdated> {
        if live.uid() != self.uid {
            Err(Outdated::Replaced)
        } else if Self::new(live, self.ignores_replicas).digest != self.digest {
            Err(Outdated::Edited)
        } else {
            Ok(())
        }
    }

    /// `None` on either side stands for an object that does not exist.
    pub fn compare(confirmed: Option<&Self>, live: Option<&Value>) -> Result<(), Outdated> {
        match (confirmed, live) {
            (Some(confirmed), Some(live)) => confirmed.check(live),
            (Some(_), None) => Err(Outdated::Deleted),
            (None, Some(_)) => Err(Outdated::Created),
            (None, None) => Ok(()),
        }
    }
}

/// Makes a write fail unless the object is still exactly `live`.
pub fn guarded(mut body: Value, live: &Value) -> Value {
    body.put(&["metadata", "uid"], live.uid());
    body.put(&["metadata", "resourceVersion"], live.resource_version());
    body
}

pub fn is_terminating(live: &Value) -> bool {
    !live.at("metadata.deletionTimestamp").is_null()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_beyond_bookkeeping_outdates_a_version() {
        let live = json!({"metadata": {"uid": "a", "resourceVersion": "1"}, "spec": {"replicas": 2}});
        let revision = json!({"deployment.kubernetes.io/revision": "2"});
        for (change, is_autoscaled, expected) in [
            (json!({"status": {"ready": 1}, "metadata": {"resourceVersion": "2"}}), false, Ok(())),
            (json!({"metadata": {"annotations": revision, "finalizers": ["x"]}}), false, Ok(())),
            (json!({"spec": {"replicas": 5}}), true, Ok(())),
            (json!({"spec": {"replicas": 5}}), false, Err(Outdated::Edited)),
            (json!({"metadata": {"labels": {"a": "b"}}}), true, Err(Outdated::Edited)),
            (json!({"metadata": {"uid": "b"}}), false, Err(Outdated::Replaced)),
        ] {
            let mut later = live.clone();
            json_patch::merge(&mut later, &change);
            assert_eq!(Version::new(&live, is_autoscaled).check(&later), expected, "{change}");
        }
    }
}
