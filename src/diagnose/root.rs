//! A cause that many releases can share.

use std::fmt;

use crate::flux::{ApplierKey, Commit, SourceKey};
use crate::k8s::ObjectId;
use crate::store::ReleaseId;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Root {
    Node(String),
    Commit(Commit),
    Object(ObjectId),
    Release(ReleaseId),
    Source(SourceKey),
    /// Also a ResourceSet.
    Kustomization(ApplierKey),
    Controller(String),
}

impl Root {
    /// An umbrella release is a release, although it applies others.
    pub fn of_applier(key: &ApplierKey) -> Self {
        key.as_helm_release()
            .map_or_else(|| Self::Kustomization(key.clone()), |hr| Self::Release(ReleaseId::Managed(hr)))
    }

    /// Scripts rely on these, so none may change.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Node(_) => "node",
            Self::Commit(_) => "commit",
            Self::Object(_) => "object",
            Self::Release(_) => "release",
            Self::Source(_) => "source",
            Self::Kustomization(_) => "kustomization",
            Self::Controller(_) => "controller",
        }
    }

    /// Tells it from the others of its kind.
    pub fn name(&self) -> String {
        match self {
            Self::Node(name) | Self::Controller(name) => name.clone(),
            Self::Commit(commit) => commit.full().into(),
            Self::Release(id) => id.to_string(),
            Self::Kustomization(key) => format!("{}/{}", key.namespace, key.name),
            Self::Object(_) | Self::Source(_) => self.to_string(),
        }
    }

    pub fn commit(&self) -> Option<&Commit> {
        if let Self::Commit(commit) = self { Some(commit) } else { None }
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(name) => write!(f, "node {name}"),
            Self::Commit(commit) => commit.fmt(f),
            Self::Object(id) if id.namespace.is_empty() => write!(f, "{} {}", id.kind, id.name),
            Self::Object(id) => write!(f, "{} {}/{}", id.kind, id.namespace, id.name),
            Self::Release(ReleaseId::Managed(key)) => write!(f, "HelmRelease {key}"),
            Self::Release(id) => write!(f, "release {id}"),
            Self::Source(key) => key.fmt(f),
            Self::Kustomization(key) => key.fmt(f),
            Self::Controller(name) => f.write_str(name),
        }
    }
}
