//! Where records are stored, and what their metadata alone says.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cluster::{Address, Query, Resource};
use crate::json::parse_time;
use crate::k8s::non_empty;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Driver {
    Secret,
    ConfigMap,
    TillerConfigMap,
    TillerSecret,
}

impl Driver {
    pub const ALL: [Driver; 4] = [Driver::Secret, Driver::ConfigMap, Driver::TillerConfigMap, Driver::TillerSecret];

    pub fn resource(self) -> Resource {
        match self {
            Driver::Secret | Driver::TillerSecret => Resource::SECRET,
            Driver::ConfigMap | Driver::TillerConfigMap => Resource::CONFIG_MAP,
        }
    }

    pub fn is_helm2(self) -> bool {
        matches!(self, Driver::TillerConfigMap | Driver::TillerSecret)
    }

    /// The query for the metadata of every record.
    pub fn query(self) -> Query {
        self.resource().all().metadata().labelled(if self.is_helm2() { "OWNER=TILLER" } else { "owner=helm" })
    }
}

/// A release as Helm's storage knows it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StorageKey {
    pub namespace: String,
    pub name: String,
    pub driver: Driver,
}

impl fmt::Display for StorageKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Status {
    #[default]
    Unknown,
    Deployed,
    Superseded,
    Failed,
    Uninstalling,
    Uninstalled,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
}

impl Status {
    /// Takes Helm 2's names too.
    pub fn parse(text: &str) -> Self {
        match text {
            "deployed" | "DEPLOYED" => Status::Deployed,
            "superseded" | "SUPERSEDED" => Status::Superseded,
            "failed" | "FAILED" => Status::Failed,
            "uninstalling" | "DELETING" => Status::Uninstalling,
            "uninstalled" | "DELETED" => Status::Uninstalled,
            "pending-install" | "PENDING_INSTALL" => Status::PendingInstall,
            "pending-upgrade" | "PENDING_UPGRADE" => Status::PendingUpgrade,
            "pending-rollback" | "PENDING_ROLLBACK" => Status::PendingRollback,
            _ => Status::Unknown,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Status::Unknown => "unknown",
            Status::Deployed => "deployed",
            Status::Superseded => "superseded",
            Status::Failed => "failed",
            Status::Uninstalling => "uninstalling",
            Status::Uninstalled => "uninstalled",
            Status::PendingInstall => "pending-install",
            Status::PendingUpgrade => "pending-upgrade",
            Status::PendingRollback => "pending-rollback",
        }
    }

    pub fn is_pending(self) -> bool {
        matches!(self, Status::PendingInstall | Status::PendingUpgrade | Status::PendingRollback)
    }

    /// Whether some Helm action has begun and not ended.
    pub fn is_in_flight(self) -> bool {
        self.is_pending() || self == Status::Uninstalling
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Status {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RecordMeta {
    pub key: StorageKey,
    /// Early Helm 3 named records differently, so this is never built from the revision.
    pub object_name: String,
    pub revision: u32,
    pub status: Status,
    pub uid: String,
    pub resource_version: String,
    /// When the object was created. The revision may be older, because restoring a backup resets this.
    pub created: Option<Timestamp>,
    /// The labels that the user gave Helm.
    pub custom_labels: Vec<(String, String)>,
}

/// Tens of thousands of these are read at start, so only these fields are kept, and never the annotations.
#[derive(Deserialize)]
struct ListedRecord {
    metadata: RecordMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RecordMetadata {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
    creation_timestamp: Option<String>,
    labels: BTreeMap<String, String>,
}

impl RecordMeta {
    /// Returns `None` for an object that has Helm's owner label but names no release and revision.
    pub fn parse(driver: Driver, text: &[u8]) -> Option<Self> {
        let RecordMetadata { name: object_name, namespace, uid, resource_version, creation_timestamp, mut labels } =
            serde_json::from_slice::<ListedRecord>(text).ok()?.metadata;
        let system_labels = if driver.is_helm2() {
            ["NAME", "STATUS", "VERSION", "OWNER", "CREATED_AT", "MODIFIED_AT"]
        } else {
            ["name", "status", "version", "owner", "createdAt", "modifiedAt"]
        };
        let [name_label, status_label, version_label, ..] = system_labels;
        let name = non_empty(labels.get(name_label)?)?.to_owned();
        let revision = labels.get(version_label)?.parse().ok()?;
        let status = labels.get(status_label).map_or(Status::Unknown, |status| Status::parse(status));
        labels.retain(|label, _| !system_labels.contains(&label.as_str()));
        Some(Self {
            key: StorageKey { namespace, name, driver },
            object_name,
            revision,
            status,
            uid,
            resource_version,
            created: creation_timestamp.as_deref().and_then(parse_time),
            custom_labels: labels.into_iter().collect(),
        })
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        match key {
            "name" => Some(&self.key.name),
            "status" => Some(self.status.name()),
            _ => self.custom_labels.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str()),
        }
    }

    pub fn address(&self) -> Address {
        self.key.driver.resource().at(&self.key.namespace, &self.object_name)
    }
}
