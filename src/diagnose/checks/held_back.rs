use std::time::Duration;

use crate::diagnose::root::Root;
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Gap, Remedy, Severity, Stage, State};
use crate::flux::{Attribution, HelmRelease, KUSTOMIZE_RECONCILE, NextChart, Undone};
use crate::helm::ChartRef;
use crate::render::{GitAnswer, describe_changes};
use crate::text::some_of;

pub const CODE: Code = &Check {
    name: "held-back",
    meaning: "A suspend or a rollback keeps the release from following Git.",
    explanation: EXPLANATION,
    fix: Some("Resumes, or suspends"),
    severities: &[Severity::Warning, Severity::Info],
    state: State::Held,
    stage: Some(Stage::HelmRelease),
    gap: |cause| Some(if cause == Some(Cause::GitHold) { Gap::Git } else { Gap::Desired }),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
Someone suspended the release, rolled it back or put a hold on it. A suspend stops helm-controller. A hold is
hrtop's annotation that stops a Kustomization from applying this HelmRelease, so that Git does not overwrite an
emergency change.

The finding says what a resume would change. After a rollback or a hold, it also says whether Git has what is
running. Read `hrtop diff desired NAME` before you resume, and correct Git if you do not want that upgrade.

- `suspended`: The fix resumes it. The severity is info, unless it has a hold, was rolled back from a commit, or
  asks for something other than what is deployed.
- `rolled-back`: The newest revision is a rollback that Flux did not make. If the HelmRelease is suspended, the fix
  resumes it, which starts an upgrade. If not, the fix suspends it, because Flux would undo the rollback.
- `git-hold`: It has a hold and is not suspended. The fix resumes it, which removes the hold.
- `undone`: A suspend or an edit that was made with hrtop in the last 24 hours has been undone. If you still need
  it, make it in Git or repeat it with a hold. This is a warning if Flux undid it from Git, and info otherwise.
  There is no fix.";

/// How long after an action its undoing is still worth a word.
const UNDONE_IS_NEWS: Duration = Duration::from_secs(24 * 3600);

fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.hr()?;
    if let Some(attribution) = &hr.notes.suspension {
        return Some(suspended(facts, hr, attribution));
    }
    held_out_of_git(facts, hr).or_else(|| rolled_back_unprotected(facts, hr)).or_else(|| undone(facts, hr))
}

fn suspended(facts: &Facts, hr: &HelmRelease, attribution: &Attribution) -> Finding {
    let changes = pending_changes(facts, hr);
    let rollback = describe_rollback(facts);
    let is_held = hr.notes.git_hold.is_some();
    let lead = if is_held { "suspended, and Git updates put on hold" } else { "suspended" };
    // What is in the cluster says what a resume would do, unless Git has something that has not reached it.
    let git = facts.seen.git.as_ref().filter(|_| rollback.is_some() || is_held || hr.notes.held_commit.is_some());
    let outlook = git.map_or_else(|| part("resuming changes ", &changes), |git| git.sentence("it"));
    let summary = format!("{lead}{}{}", particulars(attribution, facts), part("; ", &outlook));
    let is_behind = rollback.is_some() || hr.notes.held_commit.is_some() || !changes.is_empty() || is_held;
    let severity = if is_behind { Severity::Warning } else { Severity::Info };
    let cause = if rollback.is_some() { Cause::RolledBack } else { Cause::Suspended };

    let mut evidence = vec!["spec.suspend is true, so changes in Git are not deployed".to_owned()];
    if is_held {
        evidence.push(explain_hold(hr));
    }
    evidence.extend(rollback);
    evidence.extend(describe_git(facts));
    if git.is_some_and(|git| git.is_built) {
        evidence.push("the HelmRelease in the cluster does not have that commit yet".into());
    } else if !changes.is_empty() {
        evidence.push(format!("resuming changes {changes}"));
    } else if facts.seen.desired.is_some() {
        evidence.push("the HelmRelease's values are the same as the deployed values".into());
    }
    let next = facts.newest().map(|newest| NextChart::of(hr, facts.store.chart_source(hr), &newest.chart));
    if let Some(NextChart::Unknown(why)) = &next {
        evidence.push(format!("the chart version that resuming deploys is unknown: {why}"));
    }
    // Git still reaches a HelmRelease that is only suspended.
    let answer = match git {
        Some(git) => Some(git.answer.clone()),
        None if !changes.is_empty() => Some(GitAnswer::Differs(changes)),
        None => {
            (facts.seen.desired.is_some() && next == Some(NextChart::Same) && !is_behind).then_some(GitAnswer::Matches)
        }
    };
    let finding = Finding::new(CODE, severity, summary).cause(cause).evidence(evidence).since(attribution.since);
    finding.roots(hr.notes.held_commit.clone().map(Root::Commit)).fix(advice(answer.as_ref()), Remedy::Resume)
}

fn held_out_of_git(facts: &Facts, hr: &HelmRelease) -> Option<Finding> {
    let git_hold = hr.notes.git_hold.as_ref()?;
    let held = format!("Git updates were put on hold{}", particulars(&git_hold.attribution, facts));
    let summary = if git_hold.protects_suspend { format!("resumed, but {held}") } else { held };
    let summary = summary + &facts.seen.git.as_ref().map(|git| format!("; {}", git.sentence("it"))).unwrap_or_default();
    let finding = Finding::new(CODE, Severity::Warning, summary).cause(Cause::GitHold).evidence([explain_hold(hr)]);
    let answer = facts.seen.git.as_ref().map(|git| &git.answer);
    let advice = format!("{} Resume it with hrtop, which also removes the hold.", advice(answer));
    Some(finding.evidence(describe_git(facts)).fix(advice, Remedy::Resume))
}

fn describe_git(facts: &Facts) -> Option<String> {
    Some(format!("Git was compared at {}", facts.seen.git.as_ref()?.commit.as_ref()?))
}

fn advice(answer: Option<&GitAnswer>) -> &'static str {
    match answer {
        Some(GitAnswer::Matches) => "It can be resumed, and then keeps its chart version and values.",
        Some(GitAnswer::StillHasUndone) => "Revert or correct the change in Git first, or a resume deploys it again.",
        Some(GitAnswer::Differs(_)) => "A resume deploys that difference. If it is not wanted, correct Git first.",
        Some(GitAnswer::Unknown(_)) | None => {
            "Make sure that Git has the chart version and values that should run, before a resume."
        }
    }
}

fn explain_hold(hr: &HelmRelease) -> String {
    let applier = hr.applier.name();
    format!(
        "hrtop added a hold (the annotation {KUSTOMIZE_RECONCILE}: disabled), so {applier} does not update it from Git"
    )
}

fn rolled_back_unprotected(facts: &Facts, hr: &HelmRelease) -> Option<Finding> {
    let (_, target) = facts.manual_rollback()?;
    let summary = format!("rolled back to revision {target} outside Flux, and Flux will undo that");
    let mut finding =
        Finding::new(CODE, Severity::Warning, summary).cause(Cause::RolledBack).evidence(describe_rollback(facts));
    let changes = pending_changes(facts, hr);
    if !changes.is_empty() {
        finding = finding.evidence([format!("the next sync changes {changes}")]);
    }
    let advice = "Suspend the HelmRelease so that the rollback is not undone, then make the same change in Git.";
    Some(finding.fix(advice, hr.controller.can_be_suspended.then_some(Remedy::Suspend)))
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
    let severity = if is_git { Severity::Warning } else { Severity::Info };
    let advice = "If the change is still needed, make it in Git, or repeat it with a hold, \
        which stops Git from updating this HelmRelease. Resuming the HelmRelease clears this finding.";
    let finding = Finding::new(CODE, severity, summary)
        .cause(Cause::Undone)
        .evidence([format!("hrtop made {what} {}, and it is no longer in the spec", facts.ago(action.since))]);
    Some(finding.fix(advice, None))
}

fn describe_rollback(facts: &Facts) -> Option<String> {
    let (newest, target) = facts.manual_rollback()?;
    Some(format!(
        "revision {} is a manual rollback to revision {target}, made {}",
        newest.revision(),
        facts.ago(newest.deployed_at)
    ))
}

/// What the controller would deploy that differs from what is deployed. It is empty if nothing does.
fn pending_changes(facts: &Facts, hr: &HelmRelease) -> String {
    let deployed = facts.newest().map(|newest| &newest.chart).or(hr.history.first().map(|reported| &reported.chart));
    let next = deployed.map_or(NextChart::Same, |deployed| NextChart::of(hr, facts.store.chart_source(hr), deployed));
    let values = facts.seen.desired.as_ref().map_or(&[][..], |desired| &desired.differing);
    describe_changes(hr, deployed.unwrap_or(&ChartRef::default()), &next, values).unwrap_or_default()
}

/// ` 5m ago by ana: the reason`, with whichever parts are known.
fn particulars(attribution: &Attribution, facts: &Facts) -> String {
    let when = attribution.since.map(|since| facts.ago(Some(since))).unwrap_or_default();
    format!("{}{}{}", part(" ", &when), part(" by ", &attribution.by), part(": ", &attribution.reason))
}

fn part(lead: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{lead}{text}") }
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
        .find(CODE)
    }

    #[test]
    fn a_suspension_says_what_resuming_changes() {
        let finding = Scene::managed(|hr| hr.with("spec.suspend", true).with("spec.chart.spec.version", "2.0.0"))
            .find(CODE)
            .unwrap();
        assert_eq!(
            (finding.severity, &*finding.summary),
            (Severity::Warning, "suspended; resuming changes chart 1.0.0 → 2.0.0")
        );
    }

    fn annotated(annotations: serde_json::Value) -> Option<Finding> {
        Scene::managed(|hr| hr.with("metadata.annotations", annotations)).find(CODE)
    }

    #[test]
    fn a_hold_that_a_resume_left_behind_says_who_and_why() {
        let note = r#"{"by": "ana", "reason": "rolled back to 1", "protectsSuspend": true}"#;
        let finding =
            annotated(serde_json::json!({KUSTOMIZE_RECONCILE: "disabled", crate::flux::GIT_HOLD: note})).unwrap();
        assert_eq!(finding.summary, "resumed, but Git updates were put on hold by ana: rolled back to 1");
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
