//! Carries out a plan that has been confirmed.

mod answer;
mod batch;
mod checkpoint;
mod executor;
mod hook;
mod last_seen;
mod record;
mod restore;
mod state;
mod step;
mod sync;
mod wait;
mod write;

pub use executor::{Cancel, Observer, Report, execute};
