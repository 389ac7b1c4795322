//! What the cluster does in answer to a write: what the garbage collector takes, and what controllers take.
//!
//! Cleanups, rollbacks, hooks and fixes all ask here before they delete or change an object.

mod census;
mod change;
mod data;
mod deletion;
mod fate;

pub use census::Census;
pub use change::{Hazard, hazard_of_change};
pub use data::{data_in, has_keep_policy};
pub use deletion::{DeletionScope, assess};
pub use fate::{Fate, KeepReason, add_detaches};
