//! HelmReleases of every generation as one type, and what their controllers do with them.

mod applied;
mod applier;
mod attempts;
mod behaviour;
mod commit;
mod condition;
mod controller;
mod controller_kind;
mod drift;
mod fields;
mod git_event;
mod health_checks;
mod helm_release;
mod input;
mod key;
mod kustomization;
mod naming;
mod next_chart;
mod notes;
mod obstacle;
mod ownership;
mod post_render;
mod rendering;
mod schema;
mod set_path;
mod source;
#[cfg(test)]
pub mod testing;
mod values;
mod values_ref;

pub use applied::{applied_over, has_other_writers, has_same_content};
pub use applier::{Applier, KUSTOMIZE_PRUNE, KUSTOMIZE_RECONCILE, OptOut, Unowned};
pub use attempts::ReportedRevision;
pub use behaviour::Behaviour;
pub use commit::Commit;
pub use condition::{Condition, ConditionType};
pub use controller::{Component, Controller, FORCE_AT, REQUESTED_AT, RESET_AT};
pub use drift::DriftRules;
pub use fields::unsupported_fields;
pub use git_event::{GitEvent, GitNews, ListedName, Written};
pub use health_checks::HealthChecks;
pub use helm_release::{ACCEPT, HelmRelease};
pub use input::Input;
pub use key::{ApplierKey, ApplierKind, Family, HrKey};
pub use kustomization::{Kustomization, VariableSource};
pub use naming::Claim;
pub use next_chart::{DIGEST_DIGITS, NextChart};
pub use notes::{
    Attribution, EDIT, Edit, GIT_HOLD, GitHold, HELD_BY, HELD_COMMIT, HELD_REASON, HELD_SINCE, Notes, Undone,
};
pub use obstacle::Obstacle;
pub use ownership::{ANTECEDENT, Owner, Ownership};
pub use post_render::idle_post_renderers;
pub use set_path::{assign, assignments, integer_paths};
pub use source::{Source, SourceKey, SourceKind, hash_in, short_revision};
pub use values::{Desired, OpenLayer, ValuesOrigins, ValuesWrite, merge};
