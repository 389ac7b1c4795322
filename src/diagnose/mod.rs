//! Says why a release is broken. Each check is a pure function from facts to a finding.

mod cause;
mod checks;
mod facts;
mod finding;
mod state;
#[cfg(test)]
mod testing;

pub use checks::upgrade_loop::Rhythm;
pub use facts::{DesiredFacts, Examination, Facts, Live, LiveObject, Presence, Rerender, Sharing, needs_older};
pub use finding::{Code, Finding, Remedy, Root, Severity};
pub use state::State;

/// Worst first.
pub fn diagnose(facts: &Facts) -> Vec<Finding> {
    let mut findings: Vec<Finding> = checks::ALL.iter().filter_map(|check| check(facts)).collect();
    findings.sort_by_key(|finding| (finding.severity, finding.code));
    findings
}
