//! Where a HelmRelease's chart comes from.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use strum::{AsRefStr, EnumString, IntoStaticStr};

use super::commit::Commit;
use super::condition::{Condition, ConditionType};
use super::controller::Controller;
use super::input::LastWrites;
use super::key::HrKey;
use super::schema::{Reference, Spec};
use crate::json::{Json, is_empty};
use crate::k8s::{ObjectId, lenient, non_empty, optional_time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, AsRefStr, EnumString, IntoStaticStr)]
pub enum SourceKind {
    HelmChart,
    HelmRepository,
    #[strum(serialize = "OCIRepository")]
    OciRepository,
    GitRepository,
    Bucket,
    /// Some other controller than source-controller makes this one.
    ExternalArtifact,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceKey {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl SourceKey {
    pub const GROUP: &str = "source.toolkit.fluxcd.io";
    /// The kinds that source-controller reconciles.
    pub const KINDS: [&str; 5] = ["HelmChart", "HelmRepository", "OCIRepository", "GitRepository", "Bucket"];

    pub fn referenced(reference: &Value, default_namespace: &str) -> Option<Self> {
        Self::resolve(&lenient(reference), default_namespace)
    }

    pub(super) fn resolve(reference: &Reference, default_namespace: &str) -> Option<Self> {
        Some(Self {
            kind: non_empty(&reference.kind)?.into(),
            namespace: non_empty(&reference.namespace).unwrap_or(default_namespace).into(),
            name: non_empty(&reference.name)?.into(),
        })
    }

    /// The sources that a HelmRelease itself names, nearest first.
    pub(super) fn chain(hr: &HrKey, spec: &Spec) -> Vec<Self> {
        if let Some(repository) = Self::resolve(&spec.chart.spec.source_ref, &hr.namespace) {
            // The controller makes this HelmChart from the template in the spec.
            let chart = Self {
                kind: SourceKind::HelmChart.as_ref().into(),
                namespace: repository.namespace.clone(),
                name: format!("{}-{}", hr.namespace, hr.name),
            };
            return vec![chart, repository];
        }
        Self::resolve(&spec.chart_ref, &hr.namespace).into_iter().collect()
    }

    /// Flux's own maker of ExternalArtifacts, which answers requests as a source does.
    pub const GENERATOR: &str = "ArtifactGenerator";
    pub const GENERATOR_GROUP: &str = "source.extensions.fluxcd.io";

    pub fn group(&self) -> &'static str {
        if self.kind == Self::GENERATOR { Self::GENERATOR_GROUP } else { Self::GROUP }
    }

    /// Returns `None` for a kind that is not one of Flux's sources.
    pub fn known_kind(&self) -> Option<SourceKind> {
        self.kind.parse().ok()
    }

    pub fn is(&self, kind: SourceKind) -> bool {
        self.known_kind() == Some(kind)
    }

    pub fn id(&self) -> ObjectId {
        let Self { kind, namespace, name } = self.clone();
        ObjectId { group: self.group().into(), kind, namespace, name }
    }
}

impl fmt::Display for SourceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub key: SourceKey,
    /// The value of the label that assigns it to a shard.
    pub shard: Option<String>,
    pub ready: Option<Condition>,
    pub is_suspended: bool,
    /// An OCI HelmRepository has no reconciler, so it has no status and answers no request.
    pub is_static: bool,
    /// For a HelmChart, where it is fetched from.
    pub upstream: Option<SourceKey>,
    pub url: String,
    /// For a HelmChart, the version or range that it asks for.
    pub chart_version: String,
    /// It is a HelmChart that is packaged anew for each commit.
    pub follows_commits: bool,
    /// A chart version, or a branch and commit.
    pub revision: String,
    /// When that revision was fetched.
    pub fetched_at: Option<Timestamp>,
    /// The commit that it stands for.
    pub commit: Option<Commit>,
    pub writes: LastWrites,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredSource {
    spec: SourceSpec,
    status: SourceStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SourceSpec {
    #[serde(rename = "type")]
    repository_type: RepositoryType,
    suspend: bool,
    source_ref: Reference,
    url: String,
    version: String,
    reconcile_strategy: String,
}

#[derive(Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RepositoryType {
    #[default]
    Default,
    Oci,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SourceStatus {
    conditions: Vec<Condition>,
    artifact: ArtifactStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ArtifactStatus {
    revision: String,
    metadata: BTreeMap<String, String>,
    #[serde(deserialize_with = "optional_time")]
    last_update_time: Option<Timestamp>,
}

impl Source {
    pub fn new(object: &Value) -> Self {
        let key =
            SourceKey { kind: object.kind().into(), namespace: object.namespace().into(), name: object.name().into() };
        let StoredSource { spec, status } = lenient(object);
        let is_static = key.is(SourceKind::HelmRepository) && spec.repository_type == RepositoryType::Oci;
        let ready = status.conditions.into_iter().find(|condition| condition.is(ConditionType::Ready));
        let origin = status.artifact.metadata.get("org.opencontainers.image.revision").map_or("", String::as_str);
        Self {
            ready: if is_static { None } else { ready },
            is_suspended: spec.suspend,
            is_static,
            upstream: SourceKey::resolve(&spec.source_ref, &key.namespace),
            chart_version: spec.version,
            follows_commits: spec.reconcile_strategy == "Revision",
            url: spec.url,
            commit: Commit::behind(&status.artifact.revision, origin),
            writes: LastWrites::of_spec(object),
            revision: status.artifact.revision,
            fetched_at: status.artifact.last_update_time,
            shard: object.label(Controller::SHARD).map(str::to_owned),
            key,
        }
    }

    /// Whether two specs of a source ask for the same artifact.
    pub fn asks_for_same(one: &Value, other: &Value) -> bool {
        const CHOOSING: [&str; 14] = [
            "url",
            "type",
            "ref",
            "layerSelector",
            "bucketName",
            "endpoint",
            "prefix",
            "chart",
            "sourceRef.kind",
            "sourceRef.name",
            "valuesFiles",
            "valuesFile",
            "include",
            "ignore",
        ];
        let is_same =
            |field: &&str| one.at(field) == other.at(field) || (is_empty(one.at(field)) && is_empty(other.at(field)));
        let has_same = |field: &str, default: &str| {
            one.some_text(field).unwrap_or(default) == other.some_text(field).unwrap_or(default)
        };
        CHOOSING.iter().all(is_same) && has_same("version", "*") && has_same("reconcileStrategy", "ChartVersion")
    }

    /// The labels that decide which source-controller reconciles it.
    pub fn shard_labels(&self) -> BTreeMap<String, String> {
        self.shard.iter().map(|shard| (Controller::SHARD.into(), shard.clone())).collect()
    }

    pub fn failure(&self) -> Option<&Condition> {
        self.ready.as_ref().filter(|ready| ready.is_false())
    }
}

/// The hash in a revision such as `main@sha1:…`.
pub fn hash_in(revision: &str) -> &str {
    revision.rsplit([':', '/']).next().unwrap_or_default()
}

/// Shortens the digest in a revision such as `main@sha1:a78b4e4c…` to seven digits, as Git does.
pub fn short_revision(revision: &str) -> String {
    let Some((prefix, digest)) = revision.rsplit_once(':') else { return revision.into() };
    let digest = digest.get(..7).unwrap_or(digest);
    match prefix.rsplit_once('@') {
        Some((name, _algorithm)) => format!("{name}@{digest}"),
        None => digest.into(),
    }
}
