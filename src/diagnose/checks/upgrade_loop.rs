use std::sync::Arc;

use jiff::Timestamp;

use crate::diagnose::drifted::{Drifted, SHOWN};
use crate::diagnose::failure::{Failure, Outlook};
use crate::diagnose::repetition::{LONGEST_GAP, Repetition, classify, close_run, identity};
use crate::diagnose::rhythm::{Rhythm, are_alike, is_steady};
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Gap, Remedy, Severity, Stage, State};
use crate::diff::{Sentence, Wording};
use crate::flux::{HelmRelease, Obstacle, ValuesWrite};
use crate::helm::Summary;
use crate::k8s::Event;
use crate::text::span;

pub const CODE: Code = &Check {
    name: "upgrade-loop",
    meaning: "The release is upgraded again and again.",
    explanation: EXPLANATION,
    fix: Some("Suspends, or undoes the drift"),
    severities: &[Severity::Critical, Severity::Warning],
    state: State::Looping,
    stage: Some(Stage::Revision),
    hides: &[super::rollout_failing::CODE],
    needs_live_objects: true,
    gap: |cause| match cause? {
        Cause::Drift => Some(Gap::Live),
        Cause::TypeFlip | Cause::Contested | Cause::RewrittenValues => Some(Gap::Values),
        _ => None,
    },
    ..Check::of(check)
};

const EXPLANATION: &str = r#"
Three or more recent revisions repeat each other, or the HelmRelease has failed three times and Flux keeps trying.
Each upgrade runs the hooks again and pushes an older revision out of Helm's history, until no good one is left. In
the dashboard, `w` watches the loop.

1. Run the fix, which suspends the HelmRelease. For `drift` it restores the fields instead, and it removes an
   obstacle such as a left-over hook if that is why the upgrades fail. The legacy Helm Operator cannot suspend, so
   scale it down.
2. Correct the cause.
3. Run `hrtop resume NAME`, and watch for one reconcile interval.

The causes are:

- `no-change`: The chart and values stay the same. Look in the controller's log or your pipeline for what starts the
  upgrades.
- `type-flip`: A value alternates between two types, such as `1` and `"1"`. Give it one type in Git.
- `drift`: A live field differs from the revisions. Restore it, or make the same change in Git. A Helm 3 upgrade
  never repairs drift in a custom resource.
- `remediation`: The same upgrade keeps failing. See `hrtop explain release-failed`, and limit the retries. The
  strategy `RetryOnFailure` has no limit.
- `reinstall`: An install keeps failing and being uninstalled. Correct the failure, and limit the retries.
- `short-history`: `maxHistory` is 1 or 2, so only events or revision numbers show the loop. Find out what starts
  the upgrades.
- `contested`: Two configurations take turns. This needs five revisions, or three from two different HelmReleases.
  Let only one HelmRelease or pipeline deploy the release.
- `rewritten-values`: Four or more revisions in a row have new values, because a program keeps rewriting an object
  in `valuesFrom`. Stop that program.
- `chart-churn`: Only the `+suffix` of the chart version changes. Set `reconcileStrategy: ChartVersion`, or publish
  real chart versions.

Without a HelmRelease, a loop is only a warning, and a pipeline is the usual cause. These are not loops:

- Revisions that are over 75 minutes apart, or that a pipeline changes each time.
- One failure and one rollback, or failures that ended in a success.
- Deploys at irregular times of a release without a HelmRelease.

The finding clears when the HelmRelease is suspended, or after three of the loop's usual intervals without an
upgrade, and at least ten minutes."#;

/// No pattern needs more revisions than this.
const ENOUGH: usize = 6;
/// This many of the same thing are a loop.
const MANY: u32 = 3;
const FIND_WRITER: &str =
    "To find what keeps starting the upgrades, read the log of the controller or of your deployment pipeline.";

/// Whether a revision of this time could be the latest of a loop.
pub fn is_recent(time: Timestamp, now: Timestamp) -> bool {
    now.duration_since(time) < LONGEST_GAP * 3
}

pub fn needs_older(revisions: &[Arc<Summary>], now: Timestamp) -> bool {
    let newest = revisions.first().and_then(|newest| newest.deployed_at);
    newest.is_some_and(|time| is_recent(time, now))
        && revisions.len() < ENOUGH
        && close_run(revisions).len() == revisions.len()
}

/// Whether Helm keeps too few revisions to show a loop, and those that it keeps could be the end of one.
pub fn may_be_hidden_by_pruning(facts: &Facts) -> bool {
    let Some(newest) = facts.newest() else { return false };
    let kept = &facts.seen.revisions;
    let is_short = facts.active_hr().is_some_and(|hr| (1..MANY).contains(&hr.max_history));
    let is_recent = newest.deployed_at.is_some_and(|time| is_recent(time, facts.now));
    let is_repeated = kept.iter().all(|other| identity(other) == identity(newest) && !other.has_failed());
    is_short && is_recent && is_repeated && newest.revision() >= MANY && close_run(kept).len() == kept.len()
}

fn check(facts: &Facts) -> Option<Finding> {
    if facts.hr().is_some_and(|hr| hr.is_suspended() || hr.given_up().is_some()) {
        return None;
    }
    rewritten_values(facts)
        .or_else(|| in_revisions(facts))
        .or_else(|| in_failure_counts(facts))
        .or_else(|| behind_short_history(facts))
}

fn looping(facts: &Facts, summary: String) -> Finding {
    let severity = if facts.hr().is_some() { Severity::Critical } else { Severity::Warning };
    Finding::new(CODE, severity, summary)
}

/// Adds the advice, after the way to stop the loop meanwhile.
fn with_stop(finding: Finding, facts: &Facts, advice: &str) -> Finding {
    match facts.hr() {
        Some(hr) if hr.controller.can_be_suspended => {
            finding.fix(format!("Suspend it to stop the loop. {advice}"), Remedy::Suspend)
        }
        Some(_) => finding.fix(
            format!(
                "The legacy Helm Operator cannot suspend a release, so only scaling it down stops the loop. {advice}"
            ),
            None,
        ),
        None => finding.fix(advice, None),
    }
}

/// Each revision has other values, although neither the chart nor the HelmRelease changes.
fn rewritten_values(facts: &Facts) -> Option<Finding> {
    let (hr, newest) = (facts.hr()?, facts.newest()?);
    let ValuesWrite { object, writer, is_from_git } = facts.seen.desired.as_ref()?.last_write.as_ref()?;
    let is_rewrite = |newer: &Arc<Summary>, older: &Arc<Summary>| {
        let is_same_spec = newer.deployed_at > hr.spec_changed && older.deployed_at >= hr.spec_changed;
        is_same_spec
            && newer.chart == older.chart
            && newer.values_hash != older.values_hash
            && newer.rollback_of().is_none()
    };
    let run = close_run(&facts.seen.revisions).chunk_by(is_rewrite).next()?;
    let times: Vec<Timestamp> = run.iter().filter_map(|revision| revision.deployed_at).collect();
    let rhythm = Rhythm::of(&times).filter(|rhythm| !rhythm.has_stopped(facts.now))?;
    // A write can come in the same second as the upgrade before.
    let is_writing = writer.time >= times.get(2).copied() && !is_from_git;
    if run.len() <= MANY as usize || !is_writing || !is_steady(&times) {
        return None;
    }
    let is_own = newest.objects.iter().any(|listed| listed.id.to_string() == *object) && writer.is_helm();
    let manager = if is_own { "its own chart" } else { &writer.manager };
    let summary = format!("upgrading every {} because {manager} keeps rewriting {object}", span(rhythm.cadence));
    let revisions = format!("revisions {} to {}", run.last()?.revision(), newest.revision());
    let finding = looping(facts, summary).cause(Cause::RewrittenValues).proved(false).evidence([
        describe_rhythm(facts, rhythm, &revisions),
        format!("each has other values, and {manager} wrote to {object} {}", facts.ago(writer.time)),
    ]);
    Some(with_stop(finding, facts, &format!("Stop {manager} from changing that value, or take it out of valuesFrom.")))
}

fn in_revisions(facts: &Facts) -> Option<Finding> {
    let newest = facts.newest()?;
    let run = close_run(&facts.seen.revisions);
    let (repetition, length) = classify(run)?;
    let run = run.get(..length)?;
    let times: Vec<Timestamp> = run.iter().filter_map(|revision| revision.deployed_at).collect();
    let rhythm = Rhythm::of(&times).filter(|rhythm| !rhythm.has_stopped(facts.now))?;
    // With no controller behind it, uneven revisions are a pipeline that deploys on every commit, or a person retrying.
    if facts.hr().is_none() && !is_steady(&times) {
        return None;
    }
    let spacing =
        describe_rhythm(facts, rhythm, &format!("revisions {} to {}", run.last()?.revision(), newest.revision()));
    let upgrading =
        |what: &str| looping(facts, format!("upgrading every {} {what}", span(rhythm.cadence))).evidence([&spacing]);
    Some(match repetition {
        Repetition::Failing => retried_failure(facts, upgrading("to retry the failure"), Cause::Remediation),
        Repetition::NoChange => match restorable_drift(facts) {
            drift if drift.is_empty() => {
                with_stop(upgrading("with the same chart and values").cause(Cause::NoChange), facts, FIND_WRITER)
            }
            drift => upgrading("because of drift that upgrades do not undo")
                .cause(Cause::Drift)
                .proved(false)
                .evidence(drift)
                .fix(
                    "Restore the drifted fields on the live objects. If the change was intended, make it in \
                    Git instead.",
                    Remedy::RestoreDrift,
                ),
        },
        Repetition::TypeFlip => {
            let flips = facts.seen.rerender.iter().map(|it| Sentence::of_changes(&it.values, 3, Wording::WholePath));
            let finding = upgrading("as a value flips between types").cause(Cause::TypeFlip);
            with_stop(
                finding.evidence(flips.filter(|it| !it.is_empty())),
                facts,
                "In Git, write the value so that its type is always the same, for example by quoting it.",
            )
        }
        Repetition::Contested => {
            let has_other_deployer = run.iter().any(|it| it.is_by_flux) && run.iter().any(|it| !it.is_by_flux);
            let (what, advice) = if facts.hr().is_some_and(|hr| facts.store.listers_of(hr).len() > 1) {
                ("as Kustomizations overwrite each other", "Keep its HelmRelease in only one Kustomization.")
            } else if has_other_deployer {
                ("as Flux undoes another deployer", "Stop whatever else runs Helm on it, and make that change in Git.")
            } else {
                let advice =
                    "Two HelmReleases or pipelines probably deploy this release. Find the second one and stop it.";
                ("between two configurations", advice)
            };
            with_stop(upgrading(what).cause(Cause::Contested), facts, advice)
        }
        Repetition::ChartChurn => {
            let finding = upgrading("to a new chart version with the same content")
                .cause(Cause::ChartChurn)
                .evidence([format!("the newest chart version is {}", newest.chart.version)]);
            let advice = "Set reconcileStrategy to ChartVersion in Git, or publish a new chart version only \
                when the chart changes.";
            with_stop(finding, facts, advice)
        }
    })
}

fn describe_rhythm(facts: &Facts, rhythm: Rhythm, what: &str) -> String {
    let last = facts.ago(Some(rhythm.last));
    format!("{what} came {} apart (about {} an hour), the last {last}", span(rhythm.cadence), rhythm.per_hour())
}

fn restorable_drift(facts: &Facts) -> Vec<Sentence> {
    let restorable = Drifted::all(facts).into_iter().filter(|drifted| drifted.excuse().is_none());
    restorable.take(SHOWN).map(|drifted| drifted.sentence(facts)).collect()
}

fn retried_failure(facts: &Facts, finding: Finding, cause: Cause) -> Finding {
    let failure = Failure::of(facts);
    let finding = failure.explain(finding).cause(cause);
    if let Outlook::WorksAfter(remedy) = failure.outlook {
        return finding.fix(failure.advice, remedy);
    }
    let limit = match facts.hr() {
        Some(hr) if hr.retries.retries_on_failure => {
            " With the strategy RetryOnFailure, Flux retries until an attempt succeeds."
        }
        Some(_) => " To prevent such loops, limit remediation.retries in the HelmRelease.",
        None => "",
    };
    with_stop(finding, facts, &format!("{}{limit}", failure.advice))
}

/// An install that is remediated starts at revision 1 each time, and a short history loses the earlier failures.
fn in_failure_counts(facts: &Facts) -> Option<Finding> {
    let hr = facts.hr()?;
    let failures = hr.retries.failures;
    let has_just_failed = hr.blocked_by(Obstacle::Release).or(hr.blocked_by(Obstacle::Test)).is_some();
    if failures < MANY || !(has_just_failed || facts.is_retrying()) {
        return None;
    }
    let (cause, summary) = if hr.retries.is_install && !hr.retries.retries_on_failure {
        (Cause::Reinstall, format!("installed and uninstalled {failures} times, and Flux keeps trying"))
    } else {
        (Cause::Remediation, format!("it has failed {failures} times, and Flux keeps trying"))
    };
    let counted = format!("the HelmRelease's status counts {failures} failures with this chart and these values");
    Some(retried_failure(facts, looping(facts, summary).evidence([counted]), cause))
}

fn behind_short_history(facts: &Facts) -> Option<Finding> {
    if !may_be_hidden_by_pruning(facts) {
        return None;
    }
    let hr = facts.hr()?;
    let (rhythm, evidence, is_proved) = match upgrades_in_events(facts) {
        Some((rhythm, count)) => {
            (rhythm, describe_rhythm(facts, rhythm, &format!("according to its events, {count} upgrades")), true)
        }
        None => {
            let rhythm = upgrades_by_number(facts, hr)?;
            let what = format!(
                "it has reached revision {}, although its spec has changed far less often; the revisions",
                facts.newest()?.revision()
            );
            (rhythm, describe_rhythm(facts, rhythm, &what), false)
        }
    };
    if rhythm.has_stopped(facts.now) {
        return None;
    }
    let finding = looping(facts, format!("upgrading every {} with the same chart and values", span(rhythm.cadence)))
        .cause(Cause::ShortHistory)
        .proved(is_proved)
        .evidence([evidence, format!("maxHistory is {}, so Helm has deleted the earlier revisions", hr.max_history)]);
    Some(with_stop(finding, facts, FIND_WRITER))
}

/// The latest upgrades that had the same chart version and values, and how many those are.
fn upgrades_in_events(facts: &Facts) -> Option<(Rhythm, i64)> {
    let mut upgrades: Vec<&Event> = facts.seen.events.iter().filter(|it| it.reason == "UpgradeSucceeded").collect();
    upgrades.sort_by_key(|event| event.last_seen);
    let newest = *upgrades.last()?;
    // Flux notes the chart's version and the digest of the values in an event's annotations.
    let same = || upgrades.iter().rev().take_while(|event| event.annotations == newest.annotations);
    let count: i64 = same().map(|event| event.count).sum();
    if newest.annotations.is_empty() || count < MANY.into() {
        return None;
    }
    let first = same().filter_map(|event| event.first_seen).min()?;
    Some((Rhythm::between(first, facts.newest()?.deployed_at?.max(newest.last_seen?), count)?, count))
}

/// Events are gone after an hour. If only the spec can have changed the release, its generation bounds the revisions.
fn upgrades_by_number(facts: &Facts, hr: &HelmRelease) -> Option<Rhythm> {
    let [newest, previous, ..] = facts.seen.revisions.as_slice() else { return None };
    let revisions = i64::from(newest.revision());
    if hr.pinned_version().is_none() || !hr.values_from.is_empty() || revisions - hr.generation < MANY.into() {
        return None;
    }
    let last_gap = newest.deployed_at?.duration_since(previous.deployed_at?);
    Rhythm::between(hr.created?, newest.deployed_at?, revisions).filter(|rhythm| are_alike(rhythm.cadence, last_gap))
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

    fn cause(scene: Scene) -> Option<Cause> {
        scene.find(CODE)?.cause
    }

    fn failing_on_even(n: u32, rev: Rev) -> Rev {
        if n.is_multiple_of(2) { rev.with("config.tag", "bad").status("failed") } else { rev }
    }

    #[test]
    fn each_kind_of_loop_is_named() {
        assert_eq!(cause(looping(3, 0, |_, rev| rev)), Some(Cause::NoChange));
        assert_eq!(
            cause(looping(3, 0, |n, rev| rev.with("config.n", if n == 2 { json!("1") } else { json!(1) }))),
            Some(Cause::TypeFlip)
        );
        assert_eq!(cause(looping(5, 0, failing_on_even)), Some(Cause::Remediation));
        assert_eq!(cause(looping(3, 0, |n, rev| rev.made_by(["web", "twin"][n as usize % 2]))), Some(Cause::Contested));
        assert_eq!(
            cause(looping(3, 0, |n, rev| rev.with("chart.metadata.version", format!("1.0.0+{n}")))),
            Some(Cause::ChartChurn)
        );
        let drift = crate::diff::changes(&json!({"a": 1}), &json!({"a": 2}));
        assert_eq!(cause(looping(3, 0, |_, rev| rev).live(|object| object.drift = drift)), Some(Cause::Drift));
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
        assert_eq!(cause(deployed([21, 10, 1])), Some(Cause::NoChange));
        assert_eq!(cause(deployed([60, 8, 1])), None);
    }

    #[test]
    fn busy_ended_remediated_and_suspended_releases_are_not_looping() {
        assert_eq!(cause(looping(6, 0, |n, rev| rev.with("config.tag", Value::from(n)))), None);
        assert_eq!(cause(looping(6, 30, |_, rev| rev)), None);
        assert_eq!(cause(looping(3, 0, failing_on_even)), None);
        assert_eq!(cause(looping(6, 0, |_, rev| rev).hr(Hr::new("web").with("spec.suspend", true))), None);
    }

    #[test]
    fn failures_that_ended_in_a_success_are_over() {
        assert_eq!(cause(looping(3, 0, |n, rev| if n < 3 { rev.status("failed") } else { rev })), None);
        let at_last =
            |n, rev| if n == 6 { failing_on_even(n, rev).status("deployed") } else { failing_on_even(n, rev) };
        assert_eq!(cause(looping(6, 0, at_last)), None);
    }

    #[test]
    fn an_install_loop_is_seen_between_attempts_and_during_them() {
        let failing = || Hr::new("web").with("status.installFailures", 3);
        let between = failing().condition("Ready", "False", "UninstallSucceeded", "", 0);
        let during = failing().condition("Ready", "Unknown", "Progressing", "", 0);
        assert_eq!(cause(Scene::new([]).hr(between)), Some(Cause::Reinstall));
        assert_eq!(
            cause(Scene::new([Rev::new(1).status("pending-install").minutes_ago(0)]).hr(during)),
            Some(Cause::Reinstall)
        );
        assert_eq!(cause(Scene::new([Rev::new(1)]).hr(failing())), None);
    }

    #[test]
    fn events_show_a_loop_that_a_short_history_hides() {
        let with_values = |digests: [&str; 3]| {
            let mut scene = Scene::new([Rev::new(8).minutes_ago(3), Rev::new(9).minutes_ago(1)])
                .hr(Hr::new("web").with("spec.maxHistory", 2));
            for (minutes, digest) in [5, 3, 1].into_iter().zip(digests) {
                let mut event = warning("HelmRelease", "web", "UpgradeSucceeded", "", minutes);
                event.annotations.insert("helm.toolkit.fluxcd.io/token".into(), digest.into());
                scene = scene.event(event);
            }
            cause(scene)
        };
        assert_eq!((with_values(["a", "a", "a"]), with_values(["b", "a", "a"])), (Some(Cause::ShortHistory), None));
    }

    #[test]
    fn a_loop_of_rewritten_values_names_the_writer_unless_that_is_git() {
        let written_by = |manager: &str, is_from_git: bool| {
            let revisions =
                (1..=5).map(|number| Rev::new(number).minutes_ago(6 - i64::from(number)).with("config.token", number));
            let writer = crate::k8s::managed_fields::FieldOwner {
                manager: manager.into(),
                time: Some(minutes_ago(1)),
                subresource: String::new(),
            };
            let last_write = Some(ValuesWrite { object: "Secret/token".into(), writer, is_from_git });
            let desired = crate::diagnose::DesiredFacts { last_write, ..Default::default() };
            let scene =
                Scene::new(revisions).hr(Hr::new("web").at_revision(5)).seeing(|seen| seen.desired = Some(desired));
            scene.find(CODE).map(|finding| finding.summary.to_string())
        };
        assert_eq!(
            written_by("rotator", false).unwrap(),
            "upgrading every 1m because rotator keeps rewriting Secret/token"
        );
        assert_eq!(written_by("kustomize-controller", true), None);
        assert!(written_by("kustomize-controller", false).is_some(), "the name of a field manager proves nothing");
    }
}
