//! One cluster: what is known about each of its releases, and the task that keeps that current.

mod clock;
mod crash_logs;
mod examine;
mod handle;
mod ignored_changes;
mod immutable;
mod inputs;
mod interest;
mod leftovers;
mod live;
mod main_image;
mod monitor;
mod objects;
mod publisher;
mod remembered_pods;
mod revisits;
mod row;
mod rows;
mod scheduler;
mod shared;
mod snapshot;
mod stopped;
mod symptoms;
#[cfg(test)]
mod tests;
mod watches;

pub use clock::newest_time;
pub use handle::Session;
pub use interest::{ClusterId, Depth, Interest, Options, ReleaseRef, Scope, Selection};
pub use row::{Row, RowHealth, RowVersion};
pub use shared::{ChangeCache, RevisionChange};
pub use snapshot::{Diagnosed, Snapshot};
