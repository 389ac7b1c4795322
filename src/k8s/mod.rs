//! Kubernetes' own objects: workloads, pods, events, and who manages which field.

pub mod event;
mod fault;
mod group;
mod live_workload;
pub mod managed_fields;
mod pod;
mod read;
mod readiness;
pub mod workload;

pub use event::Event;
pub use fault::{FaultKind, PodFault};
pub use group::is_built_in;
pub use live_workload::{HeldRollout, LiveWorkload, Rollout, RolloutHold, WorkloadKey, WorkloadKind};
pub use pod::Pod;
pub use read::{lenient, non_empty, optional_duration, optional_time};
