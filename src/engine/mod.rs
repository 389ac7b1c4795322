//! What both front ends call: it gathers facts, schedules checks, tracks blind spots and owns the clock.

mod clock;
mod compare;
mod examine;
mod fix;
mod history;
mod interest;
mod live;
mod monitor;
pub mod pages;
mod resolve;
mod row;
mod session;
mod snapshot;

pub use clock::newest_time;
pub use compare::Comparison;
pub use fix::{fix_command, fix_request};
pub use history::{History, Revision};
pub use interest::{Depth, Interest, Purpose, View};
pub use resolve::Naming;
pub use row::Row;
pub use session::{Options, Session};
pub use snapshot::{Incident, Snapshot};
