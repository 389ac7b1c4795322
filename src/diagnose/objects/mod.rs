//! Everything that a release has, owns or depends on, each with one status.

mod judged;
mod references;
mod services;
#[cfg(test)]
mod tests;
mod tree;
mod walk;

pub use judged::{JudgedObject, ObjectCounts, Objects};
pub use tree::{Member, Relation, Sight, Tree, TreeInputs};
