//! Revisions that keep coming although nobody is changing anything.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::drift;
use crate::diagnose::cause::Failure;
use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::diff::{Sentence, Wording};
use crate::flux::ControllerKind;
use crate::helm::Summary;
use crate::json::hash_of;
use crate::text::span;

/// Revisions further apart than an hourly interval allows are separate events.
const LONGEST_GAP: SignedDuration = SignedDuration::from_mins(75);
/// A quick loop counts as running until it has been quiet for this long, in case it is backing off.
const SHORTEST_QUIET: SignedDuration = SignedDuration::from_mins(10);
/// How much an upgrade's own duration may vary.
const JITTER: SignedDuration = SignedDuration::from_mins(5);
const ENOUGH: usize = 6;

/// How a run of revisions is spaced.
#[derive(Clone, Copy)]
pub struct Rhythm {
    pub cadence: SignedDuration,
    pub last: Timestamp,
}

impl Rhythm {
    /// Times newest first. The median gap, so that one slow upgrade does not count.
    pub fn of(times: &[Timestamp]) -> Option<Self> {
        let mut gaps: Vec<_> =
            times.iter().zip(times.iter().skip(1)).map(|(newer, older)| newer.duration_since(*older)).collect();
        gaps.sort();
        Some(Self {
            cadence: gaps.get(gaps.len() / 2).copied()?.max(SignedDuration::from_secs(1)),
            last: *times.first()?,
        })
    }

    pub fn per_hour(self) -> i64 {
        (3600.0 / self.cadence.as_secs_f64()).round() as i64
    }

    /// Two revisions are overdue.
    pub fn is_late(self, now: Timestamp) -> bool {
        now.duration_since(self.last) > self.cadence * 3
    }

    pub fn has_stopped(self, now: Timestamp) -> bool {
        now.duration_since(self.last) > (self.cadence * 3).max(SHORTEST_QUIET)
    }
}

fn is_steady(times: &[Timestamp]) -> bool {
    let gaps = || times.iter().zip(times.iter().skip(1)).map(|(newer, older)| newer.duration_since(*older));
    gaps().min().zip(gaps().max()).is_some_and(|(shortest, longest)| longest <= shortest * 2 + JITTER)
}

/// The newest revisions that follow each other closely.
fn run(revisions: &[Arc<Summary>]) -> &[Arc<Summary>] {
    let is_close = |newer: &Arc<Summary>, older: &Arc<Summary>| {
        newer
            .deployed_at
            .zip(older.deployed_at)
            .is_some_and(|(newer, older)| newer.duration_since(older) <= LONGEST_GAP)
    };
    revisions.chunk_by(is_close).next().unwrap_or_default()
}

pub fn needs_older(revisions: &[Arc<Summary>], now: Timestamp) -> bool {
    let is_recent = revisions
        .first()
        .and_then(|newest| newest.deployed_at)
        .is_some_and(|time| now.duration_since(time) < LONGEST_GAP * 3);
    is_recent && revisions.len() < ENOUGH && run(revisions).len() == revisions.len()
}

/// How many of the newest revisions repeat with this period.
fn repeating(run: &[Arc<Summary>], period: usize, key: impl Fn(&Summary) -> u64) -> usize {
    let repeats = run.iter().zip(run.iter().skip(period)).take_while(|(newer, older)| key(newer) == key(older)).count();
    if repeats == 0 { 0 } else { repeats + period }
}

fn classify(run: &[Arc<Summary>]) -> Option<(&'static str, usize)> {
    let [newest, previous, ..] = run else { return None };
    let identity = |revision: &Summary| hash_of(&(revision.inputs(), revision.chart_hash, &revision.origin));
    let failures = |length: usize| run.iter().take(length).filter(|revision| revision.has_failed()).count();
    let (equal, alternating) = (repeating(run, 1, identity), repeating(run, 2, identity));
    let same_content = repeating(run, 1, |revision| {
        let chart = &revision.chart;
        hash_of(&(revision.values_hash, revision.chart_hash, &chart.name, chart.plain_version(), &chart.app_version))
    });
    if equal >= 3 {
        Some((if failures(equal) >= 2 { "remediation" } else { "no-change" }, equal))
    } else if alternating >= 3
        && newest.origin.is_some()
        && previous.origin.is_some()
        && newest.origin != previous.origin
    {
        Some(("contested", alternating))
    } else if alternating >= 3
        && newest.chart == previous.chart
        && newest.values_hash != previous.values_hash
        && newest.untyped_values_hash == previous.untyped_values_hash
    {
        Some(("type-flip", alternating))
    } else if alternating >= 3 && failures(alternating) >= 2 {
        Some(("remediation", alternating))
    } else if same_content >= 3 {
        Some(("chart-churn", same_content))
    } else {
        // There and back is one rollback, and once more is a second try.
        (alternating >= 5 && failures(alternating) == 0).then_some(("contested", alternating))
    }
}

pub fn check(facts: &Facts) -> Option<Finding> {
    let is_stopped = |hr: &Arc<crate::flux::HelmRelease>| {
        hr.is_suspended() || hr.condition("Stalled").is_some_and(|stalled| stalled.is_true())
    };
    if facts.release.hr.as_ref().is_some_and(is_stopped) {
        return None;
    }
    let (newest, run) = (facts.newest()?, run(&facts.seen.revisions));
    let (cause, length) = classify(run)?;
    let times: Vec<Timestamp> = run.iter().take(length).filter_map(|revision| revision.deployed_at).collect();
    let rhythm = Rhythm::of(&times).filter(|rhythm| !rhythm.has_stopped(facts.now))?;
    // With no controller behind it, uneven revisions are a pipeline that deploys on every commit, or a person retrying.
    if facts.hr().is_none() && !is_steady(&times) {
        return None;
    }
    let drifted = drift::restorable(facts);
    let cause = if cause == "no-change" && !drifted.is_empty() { "drift" } else { cause };
    let flipping = facts.seen.rerender.as_ref().map_or(&[][..], |rerender| &rerender.values);
    let (what, detail, advice) = match cause {
        "drift" => (
            "over drift that no upgrade undoes",
            drifted,
            "Restore the drifted fields directly, or put the edit in Git.",
        ),
        "type-flip" => (
            "as a value flips between types",
            vec![Sentence::of_changes(flipping, 3, Wording::WholePath)],
            "Write the value with one type in Git.",
        ),
        "remediation" => {
            ("to retry a failure", Vec::new(), "Revert or fix the change in Git, and cap the remediation's retries.")
        }
        "contested" => ("between two configurations", Vec::new(), "Find the second writer and leave only one."),
        "chart-churn" => (
            "on a new chart version with the same content",
            vec![format!("the newest chart version is {}", newest.chart.version).into()],
            "Set reconcileStrategy to ChartVersion in Git, or publish the chart with real versions.",
        ),
        _ => (
            "with the same chart and values",
            Vec::new(),
            "Find what keeps starting upgrades: the controller's log or the pipeline says.",
        ),
    };
    let (stop, remedy) = match facts.hr().map(|hr| hr.controller) {
        _ if cause == "drift" => ("", Some(Remedy::RestoreDrift)),
        Some(ControllerKind::Legacy) => {
            ("The legacy operator cannot be suspended; only scaling it down stops it. ", None)
        }
        Some(_) => ("Suspend it to stop the loop. ", Some(Remedy::Suspend)),
        None => ("", None),
    };
    let oldest = run.get(length - 1)?.revision();
    let seen = format!(
        "revisions {oldest} to {} came {} apart (about {} an hour), the last {}",
        newest.revision(),
        span(rhythm.cadence),
        rhythm.per_hour(),
        facts.ago(newest.deployed_at)
    );
    let severity = if facts.hr().is_some() { Severity::Critical } else { Severity::Warning };
    let finding = Finding::new(Code::UpgradeLoop, severity, format!("upgrading every {} {what}", span(rhythm.cadence)))
        .evidence([seen]);
    let finding = if cause == "remediation" { Failure::of(facts, "").explain(finding) } else { finding };
    let detail = detail.into_iter().filter(|fact| !fact.is_empty());
    Some(finding.cause(cause).proved(cause != "drift").evidence(detail).fix(format!("{stop}{advice}"), remedy))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use serde_json::{Value, json};

    /// Revisions two minutes apart, the last one `quiet` minutes ago.
    fn looping(count: u32, quiet: i64, shape: impl Fn(u32, Rev) -> Rev) -> Scene {
        Scene::new((1..=count).map(|n| shape(n, Rev::new(n).minutes_ago(quiet + 2 * i64::from(count - n)))))
            .hr(Hr::new("web"))
    }

    fn cause(scene: Scene) -> Option<&'static str> {
        scene.find(Code::UpgradeLoop)?.cause
    }

    fn failing_on_even(n: u32, rev: Rev) -> Rev {
        if n.is_multiple_of(2) { rev.with("config.tag", "bad").status("failed") } else { rev }
    }

    #[test]
    fn each_kind_of_loop_is_named() {
        assert_eq!(cause(looping(3, 0, |_, rev| rev)), Some("no-change"));
        assert_eq!(
            cause(looping(3, 0, |n, rev| rev.with("config.n", if n == 2 { json!("1") } else { json!(1) }))),
            Some("type-flip")
        );
        assert_eq!(cause(looping(5, 0, failing_on_even)), Some("remediation"));
        assert_eq!(cause(looping(3, 0, |n, rev| rev.made_by(["web", "twin"][n as usize % 2]))), Some("contested"));
        assert_eq!(
            cause(looping(3, 0, |n, rev| rev.with("chart.metadata.version", format!("1.0.0+{n}")))),
            Some("chart-churn")
        );
        let drift = crate::diff::changes(&json!({"a": 1}), &json!({"a": 2}));
        assert_eq!(cause(looping(3, 0, |_, rev| rev).live(|object| object.drift = drift)), Some("drift"));
    }

    #[test]
    fn new_templates_or_a_new_app_under_one_chart_version_are_not_a_loop() {
        let edited = |n: u32, rev: Rev| rev.with("chart.templates", json!([{"name": "a", "data": n.to_string()}]));
        assert_eq!(cause(looping(6, 0, edited)), None);
        assert_eq!(cause(looping(3, 0, |n, rev| edited(n % 2, rev))), None);
        assert_eq!(cause(looping(6, 0, |n, rev| rev.with("chart.metadata.appVersion", n.to_string()))), None);
    }

    #[test]
    fn a_plain_release_loops_only_at_a_steady_pace() {
        let deployed = |ago: [i64; 3]| Scene::new((1..).zip(ago).map(|(n, ago)| Rev::new(n).minutes_ago(ago)));
        assert_eq!(cause(deployed([21, 10, 1])), Some("no-change"));
        assert_eq!(cause(deployed([60, 8, 1])), None);
    }

    #[test]
    fn busy_ended_remediated_and_suspended_releases_are_not_looping() {
        assert_eq!(cause(looping(6, 0, |n, rev| rev.with("config.tag", Value::from(n)))), None);
        assert_eq!(cause(looping(6, 30, |_, rev| rev)), None);
        assert_eq!(cause(looping(3, 0, failing_on_even)), None);
        assert_eq!(cause(looping(6, 0, |_, rev| rev).hr(Hr::new("web").with("spec.suspend", true))), None);
    }
}
