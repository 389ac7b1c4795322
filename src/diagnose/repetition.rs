//! Finds the ways in which a release's newest revisions repeat each other.

use std::sync::Arc;

use jiff::SignedDuration;

use crate::helm::Summary;
use crate::json::hash_of;

/// Revisions further apart than an hourly interval allows are separate events.
pub const LONGEST_GAP: SignedDuration = SignedDuration::from_mins(75);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repetition {
    NoChange,
    /// The same upgrade keeps failing.
    Failing,
    /// Two configurations take turns.
    Contested,
    TypeFlip,
    ChartChurn,
}

/// The newest revisions that follow each other closely. The newest comes first, here as in the argument.
pub fn close_run(revisions: &[Arc<Summary>]) -> &[Arc<Summary>] {
    let is_close = |newer: &Arc<Summary>, older: &Arc<Summary>| match (newer.deployed_at, older.deployed_at) {
        (Some(newer), Some(older)) => newer.duration_since(older) <= LONGEST_GAP,
        _ => false,
    };
    revisions.chunk_by(is_close).next().unwrap_or_default()
}

/// Is equal for two revisions that one writer made from the same chart and values.
pub fn identity(revision: &Summary) -> u64 {
    hash_of(&(revision.inputs(), revision.chart_hash, &revision.origin))
}

/// The same, but whatever suffix the chart's version has.
fn content(revision: &Summary) -> u64 {
    let chart = &revision.chart;
    hash_of(&(revision.values_hash, revision.chart_hash, &chart.name, chart.plain_version(), &chart.app_version))
}

/// How many of the newest revisions repeat with this period.
fn repeating(run: &[Arc<Summary>], period: usize, key: fn(&Summary) -> u64) -> usize {
    let repeats = run.iter().zip(run.iter().skip(period)).take_while(|(newer, older)| key(newer) == key(older)).count();
    if repeats == 0 { 0 } else { repeats + period }
}

/// Leaves out the failures that have ended in a success with the same chart and values, and all before them.
fn since_recovery(run: &[Arc<Summary>]) -> &[Arc<Summary>] {
    let is_success = |revision: &Summary| revision.is_good() && revision.rollback_of().is_none();
    let Some(newest) = run.first().filter(|newest| is_success(newest)) else { return run };
    if !run.iter().any(|earlier| earlier.has_failed() && identity(earlier) == identity(newest)) {
        return run;
    }
    run.split(|revision| !is_success(revision)).next().unwrap_or_default()
}

/// Returns how the run repeats, and how many of its revisions do.
pub fn classify(run: &[Arc<Summary>]) -> Option<(Repetition, usize)> {
    let run = since_recovery(run);
    let [newest, previous, ..] = run else { return None };
    let failures = |length: usize| run.iter().take(length).filter(|revision| revision.has_failed()).count();

    let equal = repeating(run, 1, identity);
    if equal >= 3 {
        return Some((if failures(equal) >= 2 { Repetition::Failing } else { Repetition::NoChange }, equal));
    }
    let alternating = repeating(run, 2, identity);
    if alternating >= 3 {
        let has_two_writers = newest.origin.is_some() && previous.origin.is_some() && newest.origin != previous.origin;
        let differs_in_type_only = newest.chart == previous.chart
            && newest.values_hash != previous.values_hash
            && newest.untyped_values_hash == previous.untyped_values_hash;
        if has_two_writers {
            return Some((Repetition::Contested, alternating));
        } else if differs_in_type_only {
            return Some((Repetition::TypeFlip, alternating));
        } else if failures(alternating) >= 2 {
            return Some((Repetition::Failing, alternating));
        }
    }
    let same_content = repeating(run, 1, content);
    if same_content >= 3 {
        return Some((Repetition::ChartChurn, same_content));
    }
    // There and back is one rollback, and once more is a second try.
    (alternating >= 5 && failures(alternating) == 0).then_some((Repetition::Contested, alternating))
}
