//! Structural comparison of documents. It works on the real values: `redact` hides them, and `view` lays them out.

mod change;
mod changes;
mod chart;
mod desired;
pub mod live;
mod manifest;
mod matching;
mod names;
pub mod pairing;
mod projection;
mod quantity;
mod releases;
mod report;
mod schema;
mod section;
mod sentence;
#[cfg(test)]
mod tests;

pub use change::{Change, ChangeKind, Excerpt, Noise};
pub use changes::{changes, differing_paths};
pub use chart::chart_diff;
pub use desired::{as_stored, desired_diff};
pub use manifest::{manifest_changes, manifest_changes_with_hooks, manifest_diff};
pub use quantity::amount;
pub use releases::{release_manifest_diff, release_values_diff};
pub use report::Diff;
pub use section::{Content, Section};
pub use sentence::{Sentence, Wording};
