//! The demo: a small production cluster in memory, with just enough moving parts for actions to work.

mod controllers;
mod load;
mod staging;

#[cfg(test)]
pub use load::load;
pub use load::{CONTEXTS, load_context, start};
