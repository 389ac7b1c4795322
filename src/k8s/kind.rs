//! A kind of object, whatever the version of its API.

use std::fmt;

use internment::Intern;
use serde_json::Value;

use super::object_id::{ObjectId, is_built_in};
use crate::cluster::{Resource, group_of};
use crate::json::Json;

/// A cluster has few kinds and many objects, so the names are interned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind {
    name: Intern<str>,
    group: Intern<str>,
}

impl Kind {
    pub fn new(group: &str, name: &str) -> Self {
        // Old manifests have these kinds in a group that is gone.
        let group = match (group, name) {
            ("extensions", "Ingress" | "NetworkPolicy") => "networking.k8s.io",
            ("extensions", "Deployment" | "DaemonSet" | "ReplicaSet") => "apps",
            _ => group,
        };
        Self { name: name.into(), group: group.into() }
    }

    pub fn of(id: &ObjectId) -> Self {
        Self::new(&id.group, &id.kind)
    }

    pub fn of_object(object: &Value) -> Self {
        Self::new(group_of(object.text("apiVersion")), object.kind())
    }

    pub fn group(self) -> &'static str {
        self.group.as_ref()
    }

    pub fn name(self) -> &'static str {
        self.name.as_ref()
    }

    pub fn is_custom(self) -> bool {
        !is_built_in(self.group())
    }

    /// Whether it is the built-in kind of this name.
    pub fn is(self, name: &str) -> bool {
        self.name() == name && !self.is_custom()
    }

    pub fn at(self, namespace: &str, name: &str) -> ObjectId {
        ObjectId {
            kind: self.name().into(),
            name: name.into(),
            namespace: namespace.into(),
            group: self.group().into(),
        }
    }

    /// In English, as controllers usually spell the plural too.
    pub fn plural(self) -> String {
        let name = self.name();
        match name.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
            Some(stem) => format!("{stem}ies"),
            None if name.ends_with(['s', 'x']) || name.ends_with("ch") || name.ends_with("sh") => format!("{name}es"),
            None => format!("{name}s"),
        }
    }
}

impl From<Resource> for Kind {
    fn from(resource: Resource) -> Self {
        Self::new(resource.group(), &resource.kind)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
