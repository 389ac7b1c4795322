//! Everything that writes. Each action in `plans` makes a `Plan`; the executor in `run` rechecks, applies and reports.

mod aftermath;
mod apply;
mod backup;
mod builder;
mod context;
mod drift;
mod existence;
mod files;
mod forecast;
mod gate;
mod git;
mod git_chain;
mod hooks;
mod inline_values;
mod journal;
mod neighbours;
mod next_attempt;
mod op;
mod placement;
mod plan;
mod planner;
mod plans;
mod protection;
mod recheck;
mod removal;
mod report;
mod request;
mod retry;
mod rights;
mod run;
mod scan;
mod sources;
mod together;
mod trigger;
mod version;
mod warnings;

pub use backup::Backup;
pub use context::Context;
pub use forecast::{Forecast, removals};
pub use gate::{data_in, loss_by_change};
pub use git::PROBE;
pub use journal::{Journal, JournalEntry, RunPhase};
pub use plan::{Plan, Step, StepEffect, Verb};
pub use planner::plan;
pub use report::{ReleaseOutcome, Report, StepReport, StepStatus};
pub use request::{
    Cleanup, Deletion, HoldChoice, NeedsSwitch, Reconcile, Repair, Request, Resume, Rollback, Switch, WayBack,
};
pub use run::{Cancel, Observer, execute};
pub use warnings::each_of;
