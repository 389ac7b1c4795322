//! HelmReleases of every generation as one type, and what their controllers do with them.

mod abilities;
mod applier;
mod condition;
mod controller;
mod controller_kind;
mod drift;
mod helm_release;
mod hold;
mod key;
mod kustomization;
mod naming;
mod next_chart;
mod ownership;
mod phase;
mod rendering;
mod reported_revision;
mod request;
mod schema;
mod set_path;
mod source;
#[cfg(test)]
pub mod testing;
mod values;

pub use applier::{Applier, KUSTOMIZE_RECONCILE, OptOut, Unowned};
pub use condition::{Condition, ConditionType};
pub use controller::Controller;
pub use controller_kind::ControllerKind;
pub use drift::DriftRules;
pub use helm_release::HelmRelease;
pub use hold::{EDIT, Edit, GIT_HOLD, GitHold, HELD_BY, HELD_REASON, HELD_SINCE, Hold, Notes, Undone};
pub use key::{Family, HrKey};
pub use kustomization::Kustomization;
pub use naming::Claim;
pub use next_chart::NextChart;
pub use ownership::{ANTECEDENT, Owner, Ownership};
pub use reported_revision::ReportedRevision;
pub use request::{FORCE_AT, REQUESTED_AT, RESET_AT};
pub use source::{Source, SourceKey, SourceKind};
pub use values::Desired;
