//! A release that someone has taken out of Git's hands, and what giving it back will change.

use std::time::Duration;

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::flux::{ControllerKind, HelmRelease, Hold, KUSTOMIZE_RECONCILE, NextChart, Undone};
use crate::helm::Summary;
use crate::text::{age, some_of};

/// How long after an action its undoing is still worth a word.
const UNDONE_IS_NEWS: Duration = Duration::from_secs(24 * 3600);

/// The newest revision and the one it went back to, if a person and not the controller made it.
pub fn manual_rollback<'a>(facts: &'a Facts) -> Option<(&'a Summary, u32)> {
    let (hr, newest) = (facts.hr()?, facts.newest().filter(|newest| newest.has_worked())?);
    let is_manual = match hr.controller {
        ControllerKind::Legacy => !hr.phase.starts_with("Roll"),
        _ => hr.known_revision.is_some_and(|known| known < newest.revision()) && !hr.is_acting(),
    };
    Some((newest, newest.rollback_of().filter(|_| is_manual)?))
}

fn pending_changes(facts: &Facts, hr: &HelmRelease) -> Vec<String> {
    let deployed = facts.newest().map(|newest| &newest.chart).or(hr.history.first().map(|snapshot| &snapshot.chart));
    let chart = deployed.and_then(|deployed| match NextChart::of(hr, facts.fleet.chart_source(hr), deployed) {
        NextChart::Other(wanted) => Some(format!("chart {} → {wanted}", deployed.version)),
        NextChart::Same | NextChart::Unknown(_) => None,
    });
    let settings = hr.changed_settings.iter().map(|setting| format!("its {setting}"));
    let values = facts
        .seen
        .desired
        .iter()
        .filter(|desired| !desired.differing.is_empty())
        .map(|desired| format!("values {}", some_of(&desired.differing, 3)));
    chart.into_iter().chain(values).chain(settings).collect()
}

/// ` for 5m by ana: the reason`, with whichever parts are known.
fn particulars(hold: &Hold, facts: &Facts) -> String {
    format!("{}{}{}", part(" for ", &age(hold.since, facts.now)), part(" by ", &hold.by), part(": ", &hold.reason))
}

fn part(lead: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{lead}{text}") }
}

/// For a HelmRelease that is not suspended.
fn held_out_of_git(facts: &Facts, hr: &HelmRelease) -> Option<Finding> {
    let git_hold = hr.notes.git_hold.as_ref()?;
    let held = format!("held out of Git{}", particulars(&git_hold.hold, facts));
    let summary = if git_hold.protects_suspend { format!("resumed, but still {held}") } else { held };
    Some(
        Finding::new(Code::HeldBack, Severity::Warning, summary)
            .cause("git-hold")
            .evidence([format!(
                "it is marked {KUSTOMIZE_RECONCILE}: disabled, so {} leaves it alone",
                hr.applier.name()
            )])
            .fix(
                "Make Git ask for what should be running, then resume it with hrtop, which lifts the hold.",
                Remedy::Resume,
            ),
    )
}

fn undone(facts: &Facts, hr: &HelmRelease) -> Option<Finding> {
    let Undone { action, paths, manager } = hr.notes.undone.as_ref()?;
    if action.since.is_none() || facts.is_older_than(action.since, UNDONE_IS_NEWS) {
        return None;
    }
    let is_git = manager.as_ref() == Some(&hr.applier.manager);
    let undoer = if is_git { hr.applier.name() } else { manager.clone().unwrap_or_else(|| "someone".into()) };
    let what = if paths.is_empty() { "the suspend".into() } else { format!("the edit of {}", some_of(paths, 2)) };
    let summary = format!("{undoer} undid {what}{}{}", part(" by ", &action.by), part(": ", &action.reason));
    let advice =
        "If it is still needed, make the change in Git, or do it again with a hold. Resuming clears this note.";
    Some(
        Finding::new(Code::HeldBack, if is_git { Severity::Warning } else { Severity::Info }, summary)
            .cause("undone")
            .evidence([format!("hrtop noted {what} {}, and the spec no longer has it", facts.ago(action.since))])
            .fix(advice, None),
    )
}

pub fn check(facts: &Facts) -> Option<Finding> {
    let (hr, rollback) = (facts.hr()?, manual_rollback(facts));
    let changes = pending_changes(facts, hr).join(" and ");
    let rolled_back = rollback.map(|(newest, target)| {
        format!("revision {} rolled back to {target} by hand {}", newest.revision(), facts.ago(newest.deployed_at))
    });
    let Some(hold) = &hr.notes.suspension else {
        if let Some(finding) = held_out_of_git(facts, hr) {
            return Some(finding);
        }
        let Some((_, target)) = rollback else { return undone(facts, hr) };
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
                (hr.controller != ControllerKind::Legacy).then_some(Remedy::Suspend),
            ),
        );
    };
    let out_of_git = if hr.notes.git_hold.is_some() { " and held out of Git" } else { "" };
    let held = format!("suspended{out_of_git}{}", particulars(hold, facts));
    let resuming = match (changes.is_empty(), &facts.seen.desired) {
        (false, _) => Some(format!("resuming changes {changes}")),
        (true, Some(_)) => Some("its values are the deployed ones".into()),
        (true, None) => None,
    };
    let chart = facts.newest().map(|newest| NextChart::of(hr, facts.fleet.chart_source(hr), &newest.chart));
    let unknown_chart = match chart {
        Some(NextChart::Unknown(why)) => Some(format!("the chart version that resuming deploys is unknown: {why}")),
        Some(NextChart::Same | NextChart::Other(_)) | None => None,
    };
    let is_behind = rollback.is_some() || !changes.is_empty() || hr.notes.git_hold.is_some();
    let summary = format!("{held}{}", part("; resuming changes ", &changes));
    Some(
        Finding::new(Code::HeldBack, if is_behind { Severity::Warning } else { Severity::Info }, summary)
            .cause(if rollback.is_some() { "rolled-back" } else { "suspended" })
            .evidence(["spec.suspend is true, so changes in Git do not arrive"])
            .evidence(rolled_back)
            .evidence(resuming)
            .evidence(unknown_chart)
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
            (finding.severity, &*finding.summary),
            (Severity::Warning, "suspended; resuming changes chart 1.0.0 → 2.0.0")
        );
    }

    fn annotated(annotations: serde_json::Value) -> Option<Finding> {
        Scene::managed(|hr| hr.with("metadata.annotations", annotations)).find(Code::HeldBack)
    }

    #[test]
    fn a_hold_that_a_resume_left_behind_says_who_and_why() {
        let note = r#"{"by": "ana", "reason": "rolled back to 1", "protectsSuspend": true}"#;
        let finding =
            annotated(serde_json::json!({KUSTOMIZE_RECONCILE: "disabled", crate::flux::GIT_HOLD: note})).unwrap();
        assert_eq!(finding.summary, "resumed, but still held out of Git by ana: rolled back to 1");
        assert_eq!(finding.remedy, Some(Remedy::Resume));
    }

    #[test]
    fn an_undone_suspend_is_news_for_a_day() {
        let since = |minutes| {
            annotated(serde_json::json!({crate::flux::HELD_BY: "ana", crate::flux::HELD_SINCE: minutes_ago(minutes)}))
        };
        assert_eq!(since(5).unwrap().summary, "someone undid the suspend by ana");
        assert_eq!(since(3000), None);
    }

    #[test]
    fn a_persons_rollback_counts_and_the_controllers_does_not() {
        assert_eq!(rolled_back(Hr::new("web").at_revision(2)).unwrap().remedy, Some(Remedy::Suspend));
        assert_eq!(rolled_back(Hr::new("web").at_revision(3)), None);
    }
}
