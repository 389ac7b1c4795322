//! The demo: a small production cluster in memory, with just enough moving parts for actions to work.

mod api;
mod controllers;
mod git;
mod load;
mod run;
mod staging;
mod upgrade;
mod workloads;

#[cfg(test)]
pub use load::load;
pub use load::{CONTEXTS, load_context};
pub use run::{connect, repeat_deletions, state_dir};
