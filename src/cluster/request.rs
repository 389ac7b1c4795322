//! The values that describe a request.

use std::borrow::Cow;
use std::fmt;

use serde_json::Value;

use crate::json::Json;

/// A kind of object, at one version of its API.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Resource {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

impl Resource {
    pub const SECRET: Self = Self::known("v1", "Secret", "secrets", true);
    pub const CONFIG_MAP: Self = Self::known("v1", "ConfigMap", "configmaps", true);
    pub const SERVICE: Self = Self::known("v1", "Service", "services", true);
    pub const POD: Self = Self::known("v1", "Pod", "pods", true);
    pub const EVENT: Self = Self::known("v1", "Event", "events", true);
    pub const NAMESPACE: Self = Self::known("v1", "Namespace", "namespaces", false);
    pub const NODE: Self = Self::known("v1", "Node", "nodes", false);
    pub const CLAIM: Self = Self::known("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true);
    pub const VOLUME: Self = Self::known("v1", "PersistentVolume", "persistentvolumes", false);
    pub const DEPLOYMENT: Self = Self::known("apps/v1", "Deployment", "deployments", true);
    pub const STATEFUL_SET: Self = Self::known("apps/v1", "StatefulSet", "statefulsets", true);
    pub const DAEMON_SET: Self = Self::known("apps/v1", "DaemonSet", "daemonsets", true);
    pub const JOB: Self = Self::known("batch/v1", "Job", "jobs", true);
    pub const AUTOSCALER: Self =
        Self::known("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true);
    pub const CRD: Self =
        Self::known("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false);
    pub const ACCESS_REVIEW: Self =
        Self::known("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", false);
    pub const SUBJECT_REVIEW: Self =
        Self::known("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", false);
    pub const SELF_REVIEW: Self =
        Self::known("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", false);

    const fn known(api_version: &'static str, kind: &'static str, plural: &'static str, namespaced: bool) -> Self {
        Self {
            api_version: Cow::Borrowed(api_version),
            kind: Cow::Borrowed(kind),
            plural: Cow::Borrowed(plural),
            namespaced,
        }
    }

    /// What a CRD makes the cluster serve at this version.
    pub fn defined_by(crd: &Value, version: &str) -> Self {
        Self {
            api_version: format!("{}/{version}", crd.text("spec.group")).into(),
            kind: crd.text("spec.names.kind").to_owned().into(),
            plural: crd.text("spec.names.plural").to_owned().into(),
            namespaced: crd.text("spec.scope") == "Namespaced",
        }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// The address of one object. The namespace is dropped for a cluster-scoped kind.
    pub fn at(&self, namespace: &str, name: &str) -> Address {
        Address {
            resource: self.clone(),
            namespace: if self.namespaced { namespace.into() } else { String::new() },
            name: name.into(),
        }
    }

    /// A query for every object of this kind, in every namespace, as it is now.
    pub fn all(&self) -> Query {
        Query {
            resource: self.clone(),
            namespace: String::new(),
            labels: String::new(),
            fields: String::new(),
            metadata_only: false,
            cached: false,
            not_older_than: String::new(),
            limit: None,
        }
    }
}

/// The group of an `apiVersion`. It is empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    match api_version.split_once('/') {
        Some((group, _version)) => group,
        None => "",
    }
}

/// Names one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub resource: Resource,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.resource.kind, self.name)
    }
}

/// How to read one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Read {
    /// The whole object, as it is now.
    Fresh,
    /// At least the data, type and managed fields of a Secret or a ConfigMap, as JSON or as protobuf for `DataObject`.
    /// The server may answer from its cache, if that has reached this resourceVersion.
    DataNotOlderThan(String),
    /// Only the object's metadata, as it is now.
    Metadata,
}

/// Which objects to list or watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub resource: Resource,
    /// It is empty for a query across all namespaces.
    pub namespace: String,
    /// A label selector, which may be empty.
    pub labels: String,
    /// A field selector, which may be empty.
    pub fields: String,
    pub metadata_only: bool,
    /// The server's cached copy will do. That is fine for display, but a plan must never rest on it.
    pub cached: bool,
    /// A resourceVersion that the cached copy must have reached. It may be empty.
    pub not_older_than: String,
    /// Only this many items are wanted.
    pub limit: Option<usize>,
}

impl Query {
    pub fn within(mut self, namespace: &str) -> Self {
        self.namespace = if self.resource.namespaced { namespace.into() } else { String::new() };
        self
    }

    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: selector.into(), ..self }
    }

    pub fn having(self, selector: impl Into<String>) -> Self {
        Self { fields: selector.into(), ..self }
    }

    pub fn metadata(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub fn cached(self) -> Self {
        Self { cached: true, ..self }
    }

    pub fn first(self, count: usize) -> Self {
        Self { limit: Some(count), ..self }
    }

    /// Makes the list as small as it can be, for a caller that only wants a version to watch from.
    pub fn changes_only(self) -> Self {
        self.metadata().first(1)
    }
}

/// What a write does to its object.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Mutation {
    Create(Value),
    Replace(Value),
    MergePatch(Value),
    JsonPatch(Value),
    /// A server-side apply that takes over conflicting fields.
    Apply(Value),
    /// Deletes the object if it still has this uid and resourceVersion. An empty one is not checked. The garbage
    /// collector deletes the object's dependents in the background.
    Delete {
        uid: String,
        resource_version: String,
    },
    /// The same, but its dependents stay.
    DeleteAlone {
        uid: String,
        resource_version: String,
    },
}

impl Mutation {
    /// The object or patch that is sent. A deletion has none.
    pub fn body(&self) -> Option<&Value> {
        match self {
            Self::Create(body)
            | Self::Replace(body)
            | Self::MergePatch(body)
            | Self::JsonPatch(body)
            | Self::Apply(body) => Some(body),
            Self::Delete { .. } | Self::DeleteAlone { .. } => None,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Write {
    pub address: Address,
    pub change: Mutation,
    pub manager: String,
    pub dry_run: bool,
}

impl Write {
    /// The default field manager. It must not start with `kubectl`: kustomize-controller takes over the fields of such
    /// managers and removes them.
    pub const MANAGER: &str = "hrtop";

    pub fn new(address: &Address, change: Mutation) -> Self {
        Self { address: address.clone(), change, manager: Self::MANAGER.into(), dry_run: false }
    }

    pub fn by(self, manager: &str) -> Self {
        Self { manager: manager.into(), ..self }
    }

    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Whether it is only a question, although it is sent as a write.
    pub fn changes_nothing(&self) -> bool {
        self.dry_run || [Resource::ACCESS_REVIEW, Resource::SUBJECT_REVIEW].contains(&self.address.resource)
    }
}
