//! HelmReleases of every generation as one type, and what their controllers do with them.

mod applier;
mod controller;
mod drift;
mod helm_release;
mod naming;
mod set_path;
mod source;
mod status;
#[cfg(test)]
pub mod testing;
mod values;

pub use applier::{Applier, Unowned};
pub use controller::Controller;
pub use drift::DriftRules;
pub use helm_release::{Family, Generation, HelmRelease, Hold, HrKey};
pub use naming::Claim;
pub use source::{Source, SourceKey};
pub use status::{Condition, Snapshot};
pub use values::{Desired, ValuesRef};

pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
pub const FORCE_AT: &str = "reconcile.fluxcd.io/forceAt";
pub const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";
/// The legacy operator's mark on live objects: `<namespace>:helmrelease/<name>`.
pub const ANTECEDENT: &str = "helm.fluxcd.io/antecedent";
