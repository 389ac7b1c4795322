//! All that a front end can ask for: lists, pages, plans and their execution. It returns only redacted data.

mod actions;
mod handle;
mod incidents;
mod list;
mod memory;
mod pages;

pub use actions::PlanRefusal;
pub use handle::App;
pub use incidents::{ShownIncident, ShownRow};
pub use list::{ListFeed, ReleaseList};
pub use pages::{ShiftReport, ShownCheckout, TimelineData};
