//! Runs every check on a release.

use super::accepted::accept;
use super::checks;
use super::facts::Facts;
use super::finding::Finding;
use super::hiding::without_hidden;

/// The worst comes first.
pub fn diagnose(facts: &Facts) -> Vec<Finding> {
    let found = checks::ALL.iter().filter_map(|check| check(facts)).collect();
    let mut findings = without_hidden(found);
    for finding in &mut findings {
        accept(finding, facts.release, facts.accepted);
    }
    findings.sort_by_key(|finding| (finding.severity, finding.code));
    findings
}
