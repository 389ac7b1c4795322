//! The demo: a small production cluster in memory, with just enough moving parts for actions to work.

mod api;
mod controllers;
mod git;
mod load;
mod run;
mod staging;
mod upgrade;
mod workloads;

pub use load::{CONTEXTS, load_still};
pub use run::{connect, repeat_deletions, state_dir};
