use crate::diagnose::{Check, Code, Facts, Finding, Severity, State};
use crate::helm::Summary;

pub const CODE: Code = &Check {
    name: "record-near-limit",
    meaning: "A revision is almost too large for Helm to store.",
    explanation: EXPLANATION,
    severities: &[Severity::Warning, Severity::Info],
    state: State::Risky,
    ..Check::of(check)
};

const EXPLANATION: &str = "\
The newest stored revision uses 85% or more of the 1 MiB that Kubernetes allows. Above that limit, upgrades fail and
create no revision. The finding is a warning from 97%, or if the last revision grew by more than 1% of the limit.

Run `hrtop diff chart NAME` to see which files were added. Exclude unneeded files with `.helmignore`, or move the
CRDs to a separate chart. Keeping fewer revisions does not help, because the limit applies to each one.";

const LIMIT: usize = 1 << 20;
const NEAR_PERCENT: usize = 85;
const ALMOST_FULL_PERCENT: usize = 97;

pub fn is_near(revision: &Summary) -> bool {
    revision.stored_bytes * 100 / LIMIT >= NEAR_PERCENT
}

fn check(facts: &Facts) -> Option<Finding> {
    let newest = facts.newest().filter(|newest| is_near(newest))?;
    let bytes = newest.stored_bytes;
    let percent = bytes * 100 / LIMIT;
    let growth = facts.seen.revisions.get(1).map_or(0, |previous| bytes.saturating_sub(previous.stored_bytes));
    let is_urgent = growth > LIMIT / 100 || percent >= ALMOST_FULL_PERCENT;
    let severity = if is_urgent { Severity::Warning } else { Severity::Info };
    let size = format!("{} holds {bytes} bytes, {growth} more than the revision before", newest.meta.address());
    let advice = "Upgrades fail once the limit is reached. Make the chart smaller: exclude files with .helmignore, or \
        move CRDs to their own chart. Keeping fewer revisions does not help.";
    let finding =
        Finding::new(CODE, severity, format!("its newest revision uses {percent}% of the 1 MiB that Helm can store"));
    Some(finding.evidence([size]).fix(advice, None))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn large_is_a_note_and_large_and_growing_is_a_warning() {
        let severity = |sizes: [usize; 2]| {
            let scene = Scene::new([Rev::new(1), Rev::new(2)]).seeing(|seen| {
                seen.revisions
                    .iter_mut()
                    .rev()
                    .zip(sizes)
                    .for_each(|(summary, size)| std::sync::Arc::get_mut(summary).unwrap().stored_bytes = size);
            });
            scene.find(CODE).map(|finding| finding.severity)
        };
        assert_eq!(
            [[950_000; 2], [800_000, 950_000], [100_000, 700_000]].map(severity),
            [Some(Severity::Info), Some(Severity::Warning), None]
        );
    }
}
