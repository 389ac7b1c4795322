//! The log of a hook's or a workload's pod, or the controller's lines about one release, as it grows.

mod controller;
mod follower;
mod source;
mod tail;

pub use follower::{ContainerRun, Log, LogFollower, LogState};
pub use source::LogSource;
