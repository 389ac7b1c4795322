//! Carries out a plan that has been confirmed.

mod checkpoint;
mod executor;
mod hook;
mod record;
mod restore;
mod state;
mod sync;
mod wait;
mod write;

pub use executor::{Cancel, Observer, execute};
