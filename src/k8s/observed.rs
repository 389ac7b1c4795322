//! A watched object of any kind, cut down to its status and to what joins it to others.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::judgement::Judgement;
use super::kind::Kind;
use super::links::{Link, links};
use super::live_workload::LiveWorkload;
use super::managed_fields::last_write;
use super::needs::{Need, Port, claims_from_templates, needs, scale_target};
use super::object_id::ObjectId;
use super::pod::Pod;
use super::status::judge;
use super::workload::pod_template;
use crate::cluster::group_of;
use crate::json::{Json, is_empty, plain};

/// Where custom resources name the Secret that their controller writes.
const SECRET_TARGETS: [&str; 4] =
    ["spec.target.name", "spec.secretName", "spec.destination.name", "spec.writeConnectionSecretToRef.name"];

pub type Labels = BTreeMap<String, String>;

#[derive(Debug)]
pub struct Observed {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub created: Option<Timestamp>,
    /// When its spec was last written, or else when it was made.
    pub changed: Option<Timestamp>,
    /// The kind and the UID of each.
    pub owners: Box<[(Kind, String)]>,
    pub judgement: Judgement,
    pub needs: Box<[Need]>,
    /// The volume claims that its controller makes for its pods.
    pub claims: Box<[ObjectId]>,
    /// The pods that it makes, or itself if it is one.
    pub pods: Option<Box<PodShape>>,
    pub particulars: Particulars,
}

/// What a Service can find in a pod.
#[derive(Clone, Debug, Default)]
pub struct PodShape {
    pub labels: Labels,
    /// The numbers and the names.
    pub ports: Vec<Port>,
}

#[derive(Debug)]
pub enum Particulars {
    Workload(Arc<LiveWorkload>),
    Pod(Box<Pod>),
    Service(Box<Service>),
    Autoscaler {
        target: Option<ObjectId>,
        fewest: i64,
    },
    /// `has_consumer` says that the scheduler has chosen a node for a pod that mounts it.
    UnboundClaim {
        class: String,
        has_consumer: bool,
    },
    StorageClass {
        waits_for_consumer: bool,
    },
    Custom(Box<Custom>),
    None,
}

#[derive(Debug)]
pub struct Service {
    pub selector: Labels,
    /// The numbers and the names that others can refer to. An alias for an outside name passes any port on.
    pub ports: Option<Vec<Port>>,
    pub target_ports: Vec<Port>,
}

#[derive(Debug)]
pub struct Custom {
    /// The kind and name of all that it seems to refer to.
    pub mentions: Vec<(String, String)>,
    /// The names of the workloads that it scales or takes over.
    pub acts_on: Vec<String>,
    /// The Secret that it names as its output.
    pub writes_secret: Option<String>,
    pub has_status: bool,
}

impl Observed {
    /// For a kind that has no status, `object` may be the metadata alone.
    pub fn new(object: &Value) -> Self {
        let kind = Kind::of_object(object);
        let owner = |it: &Value| (Kind::new(group_of(it.text("apiVersion")), it.kind()), it.text("uid").to_owned());
        let particulars = Particulars::of(kind, object);
        Self {
            kind,
            namespace: object.namespace().into(),
            name: object.name().into(),
            uid: object.uid().into(),
            resource_version: object.resource_version().into(),
            created: object.time("metadata.creationTimestamp"),
            changed: last_write(object, "spec").or(object.time("metadata.creationTimestamp")),
            owners: object.items("metadata.ownerReferences").iter().map(owner).collect(),
            judgement: particulars.judgement().unwrap_or_else(|| judge(object)),
            needs: needs(object).into(),
            claims: claims_from_templates(object).into(),
            pods: PodShape::of(object).map(Box::new),
            particulars,
        }
    }

    pub fn id(&self) -> ObjectId {
        self.kind.at(&self.namespace, &self.name)
    }

    pub fn workload(&self) -> Option<&Arc<LiveWorkload>> {
        if let Particulars::Workload(workload) = &self.particulars { Some(workload) } else { None }
    }

    pub fn pod(&self) -> Option<&Pod> {
        if let Particulars::Pod(pod) = &self.particulars { Some(pod) } else { None }
    }

    pub fn service(&self) -> Option<&Service> {
        if let Particulars::Service(service) = &self.particulars { Some(service) } else { None }
    }

    pub fn custom(&self) -> Option<&Custom> {
        if let Particulars::Custom(custom) = &self.particulars { Some(custom) } else { None }
    }
}

impl Particulars {
    /// The same as `judge` gives, without reading the object again.
    fn judgement(&self) -> Option<Judgement> {
        match self {
            Self::Workload(workload) if !workload.is_deleting => Some(workload.judgement()),
            Self::Pod(pod) => Some(pod.judgement()),
            _ => None,
        }
    }

    fn of(kind: Kind, object: &Value) -> Self {
        if kind.is_custom() {
            return Self::Custom(Box::new(Custom::of(object)));
        }
        match kind.name() {
            "Pod" => Self::Pod(Box::new(Pod::new(object))),
            "Service" => Self::Service(Box::new(Service::of(object))),
            "HorizontalPodAutoscaler" => {
                Self::Autoscaler { target: scale_target(object), fewest: object.int("spec.minReplicas").unwrap_or(1) }
            }
            "PersistentVolumeClaim" if matches!(object.text("status.phase"), "" | "Pending") => Self::UnboundClaim {
                class: object.text("spec.storageClassName").into(),
                has_consumer: object.annotation("volume.kubernetes.io/selected-node").is_some(),
            },
            "StorageClass" => {
                Self::StorageClass { waits_for_consumer: object.text("volumeBindingMode") == "WaitForFirstConsumer" }
            }
            _ => LiveWorkload::of(object).map_or(Self::None, |workload| Self::Workload(Arc::new(workload))),
        }
    }
}

pub fn labels_at(object: &Value, path: &str) -> Labels {
    object.entries(path).map(|(key, value)| (key.clone(), plain(value))).collect()
}

fn ports_in<'a>(ports: impl IntoIterator<Item = &'a Value>, number: &str) -> Vec<Port> {
    ports.into_iter().flat_map(|port| [port.at(number), port.at("name")]).filter_map(Port::of).collect()
}

impl PodShape {
    fn of(object: &Value) -> Option<Self> {
        let template = Some(pod_template(object)).filter(|template| !template.is_null())?;
        let containers = template.items("spec.containers").iter().chain(template.items("spec.initContainers"));
        let ports = ports_in(containers.flat_map(|container| container.items("ports")), "containerPort");
        Some(Self { labels: labels_at(template, "metadata.labels"), ports })
    }
}

impl Service {
    fn of(object: &Value) -> Self {
        let ports = object.items("spec.ports");
        let is_alias = object.text("spec.type") == "ExternalName";
        let target = |port: &Value| Port::of(port.at("targetPort")).or(Port::of(port.at("port")));
        Self {
            selector: if is_alias { Labels::new() } else { labels_at(object, "spec.selector") },
            ports: (!is_alias).then(|| ports_in(ports, "port")),
            target_ports: ports.iter().filter_map(target).collect(),
        }
    }
}

impl Custom {
    fn of(object: &Value) -> Self {
        let found = links(object, object.namespace());
        let used = found.iter().filter(|link| matches!(link, Link::Uses(_)));
        let targets = ["spec.scaleTargetRef.name", "spec.targetRef.name", "spec.workloadRef.name"];
        Self {
            mentions: used.filter_map(Link::reference).map(|to| (to.kind.clone(), to.name.clone())).collect(),
            acts_on: targets.iter().filter_map(|path| object.some_text(path)).map(str::to_owned).collect(),
            writes_secret: SECRET_TARGETS.iter().find_map(|path| object.some_text(path)).map(str::to_owned),
            has_status: !is_empty(object.at("status")),
        }
    }
}
