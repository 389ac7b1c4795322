//! A release that someone has taken out of Git's hands, and what giving it back will change.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::flux::{Generation, HelmRelease};
use crate::helm::Summary;
use crate::text::{age, some_of};

/// The newest revision and the one it went back to, if a person and not the controller made it.
pub fn manual_rollback<'a>(facts: &'a Facts) -> Option<(&'a Summary, u32)> {
    let (hr, newest) = (facts.hr()?, facts.newest().filter(|newest| newest.has_worked())?);
    let is_manual = match hr.generation {
        Generation::Legacy => !hr.phase.starts_with("Roll"),
        _ => hr.known_revision.is_some_and(|known| known < newest.revision()) && !hr.is_acting(),
    };
    Some((newest, newest.rollback_of().filter(|_| is_manual)?))
}

fn pending_changes(facts: &Facts, hr: &HelmRelease) -> Vec<String> {
    let deployed = facts.newest().map(|newest| &newest.chart).or(hr.history.first().map(|snapshot| &snapshot.chart));
    let versions = deployed.zip(hr.wanted_version(facts.fleet.resolved_version(hr)));
    let chart = versions
        .filter(|(deployed, wanted)| !deployed.is_version(wanted))
        .map(|(deployed, wanted)| format!("chart {} → {wanted}", deployed.version));
    let values = facts
        .seen
        .desired
        .iter()
        .filter(|desired| !desired.differing.is_empty())
        .map(|desired| format!("values {}", some_of(&desired.differing, 3)));
    chart.into_iter().chain(values).collect()
}

pub fn check(facts: &Facts) -> Option<Finding> {
    let (hr, rollback) = (facts.hr()?, manual_rollback(facts));
    let changes = pending_changes(facts, hr).join(" and ");
    let rolled_back = rollback.map(|(newest, target)| {
        format!("revision {} rolled back to {target} by hand {}", newest.revision(), facts.ago(newest.deployed_at))
    });
    let Some(hold) = &hr.hold else {
        let (_, target) = rollback?;
        return Some(
            Finding::new(
                Code::HeldBack,
                Severity::Warning,
                format!("rolled back to {target} by hand, which the controller will undo"),
            )
            .cause("rolled-back")
            .evidence(rolled_back)
            .evidence(Some(format!("the next sync changes {changes}")).filter(|_| !changes.is_empty()))
            .fix(
                "Suspend it so that the rollback holds, then make the same change in Git.",
                (hr.generation != Generation::Legacy).then_some(Remedy::Suspend),
            ),
        );
    };
    let part = |lead: &str, text: &str| if text.is_empty() { String::new() } else { format!("{lead}{text}") };
    let held = format!(
        "suspended{}{}{}",
        part(" for ", &age(hold.since, facts.now)),
        part(" by ", &hold.by),
        part(": ", &hold.reason)
    );
    let resuming = match (changes.is_empty(), &facts.seen.desired) {
        (false, _) => Some(format!("resuming changes {changes}")),
        (true, Some(_)) => Some("its values are the deployed ones".into()),
        (true, None) => None,
    };
    let is_behind = rollback.is_some() || !changes.is_empty();
    let summary = format!("{held}{}", part("; resuming changes ", &changes));
    Some(
        Finding::new(Code::HeldBack, if is_behind { Severity::Warning } else { Severity::Info }, summary)
            .cause(if rollback.is_some() { "rolled-back" } else { "suspended" })
            .evidence(["spec.suspend is true, so changes in Git do not arrive"])
            .evidence(rolled_back)
            .evidence(resuming)
            .fix("Make Git ask for what should be running, then resume.", Remedy::Resume),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    fn rolled_back(hr: Hr) -> Option<Finding> {
        Scene::new([
            Rev::new(1),
            Rev::new(2).with("config.a", 1),
            Rev::new(3).with("info.description", "Rollback to 1"),
        ])
        .hr(hr)
        .find(Code::HeldBack)
    }

    #[test]
    fn a_suspension_says_what_resuming_changes() {
        let finding = Scene::managed(|hr| hr.with("spec.suspend", true).with("spec.chart.spec.version", "2.0.0"))
            .find(Code::HeldBack)
            .unwrap();
        assert_eq!(
            (finding.severity, finding.summary.as_str()),
            (Severity::Warning, "suspended; resuming changes chart 1.0.0 → 2.0.0")
        );
    }

    #[test]
    fn a_persons_rollback_counts_and_the_controllers_does_not() {
        assert_eq!(rolled_back(Hr::new("web").at_revision(2)).unwrap().remedy, Some(Remedy::Suspend));
        assert_eq!(rolled_back(Hr::new("web").at_revision(3)), None);
    }
}
