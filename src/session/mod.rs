//! One cluster: what is known about each of its releases, and the task that keeps that current.

mod changes;
mod clock;
mod examine;
mod examiner;
mod feeds;
mod handle;
mod inspect;
mod interest;
mod leftovers;
mod monitor;
mod reader;
mod row;
mod rows;
mod scheduler;
mod sightings;
mod snapshot;
mod symptoms;
mod watches;

pub use changes::{ChangeCache, RevisionChange};
pub use clock::newest_time;
pub use handle::{Options, Session};
pub use interest::{ClusterId, Depth, Interest, Purpose, ReleaseRef, Selection};
pub use row::{Row, RowHealth, RowVersion, Secrecy};
pub use snapshot::{Diagnosed, Snapshot};
