//! Says why a release is broken. Each check is a pure function from facts to a finding.

mod accepted;
mod attempt;
mod broken;
mod cause;
pub mod checks;
mod commits;
mod drifted;
mod examination;
mod facts;
mod failure;
mod finding;
mod git_chain;
mod health;
mod helm_error;
mod incidents;
mod objects;
mod outage;
mod reading;
mod repetition;
mod rhythm;
mod root;
mod state;
mod stopped_appliers;
mod suspects;
#[cfg(test)]
mod testing;
mod trace;
mod trouble;
mod verdict;

pub use accepted::Acceptance;
pub use attempt::{UnnamedInstall, attempted_objects, unnamed_install};
pub use cause::Cause;
pub use commits::{Commits, ReleaseInputs};
pub use examination::{
    Attempt, CrashLog, DesiredFacts, Examination, IdleSetting, LiveObject, LiveState, ObservedHook, OwnedPod, Presence,
    Quotes, RefusedChange, RememberedPod, Rerender, Stray,
};
pub use facts::{Facts, Sharing, Upstream};
pub use finding::{Check, Code, Finding, Gap, Remedy, Severity};
pub use health::Serving;
pub use helm_error::HelmError;
pub use incidents::{Incident, Verdict, incidents};
pub use objects::{JudgedObject, Member, ObjectCounts, Relation, Tree, TreeInputs};
pub use reading::{is_quiet, needs_helm_release_events, needs_live_objects, needs_older};
pub use rhythm::Rhythm;
pub use root::Root;
pub use state::{Stage, State};
pub use stopped_appliers::{StoppedApplier, stopped_appliers};
pub use trace::{StageState, TraceStep, trace};
pub use trouble::SCALE_UP;
pub use verdict::{diagnose, failed_read, is_judged, state_of};
