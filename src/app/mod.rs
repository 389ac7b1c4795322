//! All that a front end can ask for: lists, pages, plans and their execution. It returns only redacted data.

mod actions;
mod handle;
mod list;
mod pages;

pub use actions::PlanRefusal;
pub use handle::App;
pub use list::{ListFeed, ReleaseList, ShownRow};
pub use pages::ShiftReport;
