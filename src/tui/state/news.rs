//! What has changed in the list while nobody was pressing a key.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use crate::app::ShownRow;
use crate::diagnose::State;
use crate::session::ReleaseRef;

/// A release that keeps going down and coming back is announced once.
const SAME_OUTAGE: SignedDuration = SignedDuration::from_mins(10);
/// The releases of one incident go down over some seconds.
const QUIET_AFTER_ALERT: SignedDuration = SignedDuration::from_secs(30);

#[derive(Default)]
pub struct News {
    /// Since the last key.
    pub changed: HashSet<ReleaseRef>,
    known: HashMap<ReleaseRef, Known>,
    /// All the releases in view have been examined once, so whatever differs from now on has really changed.
    pub has_begun: bool,
    last_alert: Option<Timestamp>,
}

#[derive(Clone, Copy, Default)]
struct Known {
    /// The last that was not a passing one.
    state: Option<State>,
    revision: Option<u32>,
    last_down: Option<Timestamp>,
}

impl News {
    /// Returns the releases to raise an alert for. `is_settled` says that nothing is still being read about them.
    pub fn note<'a>(&mut self, rows: &'a [ShownRow], is_settled: bool, now: Timestamp) -> Vec<&'a ShownRow> {
        let mut earlier = std::mem::take(&mut self.known);
        let mut gone_down = Vec::new();
        for row in rows {
            let (id, before) =
                earlier.remove_entry(&row.id).map_or_else(|| (row.id.clone(), None), |(id, it)| (id, Some(it)));
            let was = before.unwrap_or_default();
            let state = Some(row.state).filter(|state| *state != State::Progressing).or(was.state);
            let is_down = row.state == State::Down;
            if self.has_begun && (before.is_none() || (state, row.revision) != (was.state, was.revision)) {
                self.changed.insert(id.clone());
            }
            let is_same_outage =
                was.state == state || was.last_down.is_some_and(|last| now.duration_since(last) < SAME_OUTAGE);
            if self.has_begun && is_down && !is_same_outage {
                gone_down.push(row);
            }
            self.known.insert(
                id,
                Known { state, revision: row.revision, last_down: is_down.then_some(now).or(was.last_down) },
            );
        }
        self.changed.retain(|id| self.known.contains_key(id));
        self.has_begun |= is_settled;
        if gone_down.is_empty() || self.last_alert.is_some_and(|last| now.duration_since(last) < QUIET_AFTER_ALERT) {
            return Vec::new();
        }
        self.last_alert = Some(now);
        gone_down
    }
}
