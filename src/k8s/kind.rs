//! A kind of object, whatever the version of its API.

use std::cmp::Ordering;
use std::fmt;

use internment::Intern;
use serde_json::Value;

use super::object_id::{ObjectId, is_built_in};
use super::read::non_empty;
use crate::cluster::{Resource, group_of};
use crate::json::Json;

/// A cluster has few kinds and many objects, so the names are interned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    name: Intern<str>,
    /// `None` for the core group.
    group: Option<Intern<str>>,
    is_custom: bool,
}

impl Kind {
    pub fn new(group: &str, name: &str) -> Self {
        // Old manifests have these kinds in a group that is gone.
        let group = match (group, name) {
            ("extensions", "Ingress" | "NetworkPolicy") => "networking.k8s.io",
            ("extensions", "Deployment" | "DaemonSet" | "ReplicaSet") => "apps",
            _ => group,
        };
        Self { name: name.into(), group: non_empty(group).map(Intern::from), is_custom: !is_built_in(group) }
    }

    pub fn of(id: &ObjectId) -> Self {
        Self::new(&id.group, &id.kind)
    }

    pub fn of_object(object: &Value) -> Self {
        Self::new(group_of(object.text("apiVersion")), object.kind())
    }

    pub fn group(self) -> &'static str {
        self.group.map_or("", Intern::as_ref)
    }

    pub fn name(self) -> &'static str {
        self.name.as_ref()
    }

    pub fn is_custom(self) -> bool {
        self.is_custom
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

/// By name, and then by group. Most comparisons are between equals, which need no look at the text.
impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other {
            return Ordering::Equal;
        }
        self.name().cmp(other.name()).then_with(|| self.group().cmp(other.group()))
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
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
