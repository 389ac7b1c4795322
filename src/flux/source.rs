//! Where a HelmRelease's chart comes from.

use std::fmt;

use serde_json::Value;

use super::Condition;
use crate::json::Json;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceKey {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl SourceKey {
    pub const GROUP: &str = "source.toolkit.fluxcd.io";
    pub const KINDS: [&str; 5] = ["HelmChart", "HelmRepository", "OCIRepository", "GitRepository", "Bucket"];

    pub fn referenced(reference: &Value, default_namespace: &str) -> Option<Self> {
        Some(Self {
            kind: reference.some_text("kind")?.into(),
            namespace: reference.some_text("namespace").unwrap_or(default_namespace).into(),
            name: reference.some_text("name")?.into(),
        })
    }

    /// The sources that a HelmRelease itself names, nearest first.
    pub(super) fn chain(object: &Value) -> Vec<Self> {
        match Self::referenced(object.at("spec.chart.spec.sourceRef"), object.namespace()) {
            Some(source) => {
                let name = format!("{}-{}", object.namespace(), object.name());
                vec![Self { kind: "HelmChart".into(), namespace: source.namespace.clone(), name }, source]
            }
            None => Self::referenced(object.at("spec.chartRef"), object.namespace()).into_iter().collect(),
        }
    }
}

impl fmt::Display for SourceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    pub key: SourceKey,
    pub ready: Option<Condition>,
    pub is_suspended: bool,
    /// An OCI HelmRepository has no reconciler, so it has no status and answers no request.
    pub is_static: bool,
    /// For a HelmChart, where it is fetched from.
    pub upstream: Option<SourceKey>,
    pub url: String,
    /// For a HelmChart, the version or range that it asks for.
    pub chart_version: String,
    /// A chart version, or a branch and commit.
    pub revision: String,
}

impl Source {
    pub fn new(object: &Value) -> Self {
        let is_static = object.kind() == "HelmRepository" && object.text("spec.type") == "oci";
        Self {
            key: SourceKey {
                kind: object.kind().into(),
                namespace: object.namespace().into(),
                name: object.name().into(),
            },
            ready: Condition::all(object).into_iter().find(|condition| condition.kind == "Ready" && !is_static),
            is_suspended: object.flag("spec.suspend"),
            is_static,
            upstream: SourceKey::referenced(object.at("spec.sourceRef"), object.namespace()),
            chart_version: object.text("spec.version").into(),
            url: object.text("spec.url").into(),
            revision: object.text("status.artifact.revision").into(),
        }
    }

    pub fn failure(&self) -> Option<&Condition> {
        self.ready.as_ref().filter(|ready| ready.is_false())
    }
}
