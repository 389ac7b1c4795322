//! Kubernetes' own objects: workloads, pods, events, how objects are linked, and who manages which field.

pub mod event;
mod fault;
mod lineage;
mod links;
mod live_workload;
pub mod managed_fields;
mod marks;
mod object_id;
mod pod;
mod read;
mod readiness;
mod reference;
pub mod workload;

pub use event::Event;
pub use fault::{FaultKind, PodFault};
pub use lineage::{is_made_by, is_named_after};
pub use links::{Link, OwnerRef, has_references, links};
pub use live_workload::{LiveWorkload, PauseReason, PausedRollout, Rollout, WorkloadKey, WorkloadKind};
pub use marks::{ApplierLabels, HOOK, MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE, RESOURCE_POLICY, has_keep_policy};
pub use object_id::{ObjectId, is_built_in};
pub use pod::Pod;
pub use read::{lenient, non_empty, optional_duration, optional_time};
