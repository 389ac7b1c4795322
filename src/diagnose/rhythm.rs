//! How a run of revisions is spaced.

use jiff::{SignedDuration, Timestamp};

/// A quick loop counts as running until it has been quiet for this long, in case it is backing off.
const SHORTEST_QUIET: SignedDuration = SignedDuration::from_mins(10);
/// How much an upgrade's own duration may vary.
const JITTER: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy)]
pub struct Rhythm {
    pub cadence: SignedDuration,
    pub last: Timestamp,
}

impl Rhythm {
    /// The times are newest first. The cadence is the median gap, so that one slow upgrade does not count.
    pub fn of(times: &[Timestamp]) -> Option<Self> {
        let gaps = sorted_gaps(times);
        Some(Self::new(*gaps.get(gaps.len() / 2)?, *times.first()?))
    }

    /// For when only the first and the last of `count` revisions have a known time.
    pub fn between(first: Timestamp, last: Timestamp, count: i64) -> Option<Self> {
        let gaps = i32::try_from(count - 1).ok()?;
        Some(Self::new(last.duration_since(first).checked_div(gaps)?, last))
    }

    fn new(cadence: SignedDuration, last: Timestamp) -> Self {
        Self { cadence: cadence.max(SignedDuration::from_secs(1)), last }
    }

    pub fn per_hour(self) -> i64 {
        (3600.0 / self.cadence.as_secs_f64()).round() as i64
    }

    /// Two revisions are overdue.
    pub fn is_late(self, now: Timestamp) -> bool {
        now.duration_since(self.last) > self.cadence * 3
    }

    pub fn has_stopped(self, now: Timestamp) -> bool {
        self.time_until_stopped(now).is_negative()
    }

    /// How much longer it has to stay quiet.
    pub fn time_until_stopped(self, now: Timestamp) -> SignedDuration {
        (self.cadence * 3).max(SHORTEST_QUIET) - now.duration_since(self.last)
    }
}

pub fn is_steady(times: &[Timestamp]) -> bool {
    match sorted_gaps(times).as_slice() {
        [] => false,
        [_] => true,
        [shortest, .., longest] => are_alike(*shortest, *longest),
    }
}

pub fn are_alike(one: SignedDuration, other: SignedDuration) -> bool {
    one.max(other) <= one.min(other) * 2 + JITTER
}

fn sorted_gaps(times: &[Timestamp]) -> Vec<SignedDuration> {
    let pairs = times.iter().zip(times.iter().skip(1));
    let mut gaps: Vec<SignedDuration> = pairs.map(|(newer, older)| newer.duration_since(*older)).collect();
    gaps.sort();
    gaps
}
