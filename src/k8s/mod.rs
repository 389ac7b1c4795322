//! Kubernetes' own objects: workloads, pods, events, how objects are linked, and who manages which field.

pub mod event;
mod fault;
mod image;
mod judgement;
mod kind;
mod lean;
mod lineage;
mod links;
mod live_workload;
pub mod managed_fields;
mod marks;
mod needs;
mod node;
mod object_id;
mod observed;
mod pod;
mod read;
mod reference;
mod replacement;
mod status;
pub mod workload;

pub use event::Event;
pub use fault::{FaultKind, PodFault};
pub use image::ImageName;
pub use judgement::{GRACE, Judgement, ObjectStatus, STARTUP};
pub use kind::Kind;
pub use lean::parse_listed;
pub use lineage::{is_made_by, is_named_after};
pub use links::{Link, OwnerRef, has_references, links};
pub use live_workload::{
    LiveWorkload, PauseReason, PausedRollout, PodCounts, Rollout, WorkloadKey, WorkloadKind, replicas,
};
pub use marks::{ApplierLabels, HOOK, MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE, RESOURCE_POLICY, has_keep_policy};
pub use needs::{Need, Port};
pub use node::{NodeState, Placement};
pub use object_id::{ObjectId, defines, is_built_in};
pub use observed::{Labels, Observed, Particulars, PodShape, Service, labels_at};
pub use pod::{ContainerRole, Pod};
pub use read::{lenient, non_empty, optional_duration, optional_time};
pub use replacement::Replacement;
pub use status::{can_be_judged, is_awaited, judge, unseen_change};
