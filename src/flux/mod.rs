//! HelmReleases of every generation as one type, and what their controllers do with them.

mod applier;
mod controller;
mod drift;
mod helm_release;
mod hold;
mod kustomization;
mod naming;
mod next_chart;
mod ownership;
mod rendering;
mod set_path;
mod source;
mod status;
#[cfg(test)]
pub mod testing;
mod values;

pub use applier::{Applier, KUSTOMIZE_RECONCILE, OptOut, Unowned};
pub use controller::Controller;
pub use drift::DriftRules;
pub use helm_release::{Family, Generation, HelmRelease, HrKey};
pub use hold::{EDIT, Edit, GIT_HOLD, GitHold, HELD_BY, HELD_REASON, HELD_SINCE, Hold, Notes, Undone};
pub use kustomization::Kustomization;
pub use naming::Claim;
pub use next_chart::NextChart;
pub use ownership::{ANTECEDENT, Owner, Ownership};
pub use source::{Source, SourceKey};
pub use status::{Condition, Snapshot};
pub use values::{Desired, ValuesRef};

pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
pub const FORCE_AT: &str = "reconcile.fluxcd.io/forceAt";
pub const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";
