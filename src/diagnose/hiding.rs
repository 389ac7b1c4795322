//! Which finding makes which others redundant. Checks know nothing of each other.

use super::code::Code;
use super::finding::Finding;

/// A finding on the left already says what those on the right would say, or says why they are mistaken.
const HIDES: &[(Code, &[Code])] = &[
    (Code::RetriesExhausted, &[Code::ReleaseFailed, Code::RolloutFailing]),
    (Code::UpgradeLoop, &[Code::RolloutFailing]),
    (Code::ReleaseFailed, &[Code::RolloutFailing]),
    (Code::StuckPending, &[Code::RolloutFailing, Code::StuckProgressing]),
    (Code::StuckDeleting, &[Code::ReleaseFailed, Code::StuckProgressing]),
    (Code::StaleCondition, &[Code::ReleaseFailed]),
    (Code::DriftFight, &[Code::Drift]),
    (Code::DuplicateRelease, &[Code::SharedObjects, Code::StrayObject]),
    (Code::ContestedRelease, &[Code::StrayObject, Code::IneffectiveSetting]),
];

pub fn without_hidden(mut findings: Vec<Finding>) -> Vec<Finding> {
    let is_found = |code: &Code| findings.iter().any(|finding| finding.code == *code);
    let hidden: Vec<Code> =
        HIDES.iter().filter(|(hider, _)| is_found(hider)).flat_map(|(_, hidden)| hidden.iter().copied()).collect();
    findings.retain(|finding| !hidden.contains(&finding.code));
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::Severity;

    #[test]
    fn no_set_of_findings_hides_itself_completely() {
        let all = HIDES.iter().flat_map(|(hider, hidden)| hidden.iter().chain([hider]));
        let all: Vec<Finding> = all.map(|code| Finding::new(*code, Severity::Warning, "")).collect();
        for first in &all {
            for second in &all {
                assert!(!without_hidden(vec![first.clone(), second.clone()]).is_empty(), "{first:?} {second:?}");
            }
        }
    }
}
