//! Decides when a release is examined again although none of its inputs has changed: its pods or events have, a read
//! has failed, or it rests on something that is not watched. An outage has many such releases, so they share a budget.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::Cost;
use crate::store::{ReleaseId, Subscriptions};

/// How often `take_due` is to be called. The three limits below are for each such turn.
pub const TURN: Duration = Duration::from_millis(500);
const MOST_STARTED: usize = 5;
const MOST_REQUESTS: usize = 8;
const MOST_BYTES: usize = 40 << 10;
/// One large record must not hold back every release for long.
const MOST_TURNS_OWED: usize = 20;

/// A rollout changes its pods many times a second.
const AFTER_CHANGE: Duration = Duration::from_millis(500);
const AFTER_CHANGE_IN_TROUBLE: Duration = Duration::from_secs(2);
const AFTER_FAILURE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_secs(10);
const POLL_IN_TROUBLE: Duration = Duration::from_secs(30);
/// Ends the subscriptions of a release that no longer needs them.
const AT_THE_LATEST: Duration = Duration::from_secs(600);

/// What an examination leaves to be done.
#[derive(Default)]
pub struct FollowUp {
    /// Something could not be read just now, and may be readable next time.
    pub should_retry: bool,
    /// It rests on something that can change without any watch showing that, such as a node or a hook.
    pub needs_polling: bool,
    pub subscriptions: Subscriptions,
    pub cost: Cost,
}

/// What a release's row says now.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    pub has_pods_in_motion: bool,
    pub is_in_trouble: bool,
    /// Time alone has brought a finding that its live objects would explain.
    pub lacks_live_objects: bool,
}

#[derive(Default)]
pub struct Revisits {
    waiting: HashMap<ReleaseId, (Instant, FollowUp)>,
    started: HashMap<ReleaseId, Reason>,
    owed: Cost,
    /// A retry has worked, so the server is back and the others need not take turns.
    has_recovered: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    Retry,
    Other,
}

impl Revisits {
    pub fn note_examined(&mut self, id: ReleaseId, follow_up: FollowUp) {
        match self.started.remove(&id) {
            Some(Reason::Retry) if !follow_up.should_retry => self.has_recovered = true,
            Some(Reason::Retry | Reason::Other) => {
                self.owed.requests += follow_up.cost.requests;
                self.owed.bytes = (self.owed.bytes + follow_up.cost.bytes).min(MOST_TURNS_OWED * MOST_BYTES);
            }
            None => {}
        }
        self.waiting.insert(id, (Instant::now(), follow_up));
    }

    pub fn forget_all_but(&mut self, existing: &HashSet<ReleaseId>) {
        self.waiting.retain(|id, _| existing.contains(id));
        self.started.retain(|id, _| existing.contains(id));
    }

    /// The releases to examine now. Those that have been due the longest go first.
    pub fn take_due(&mut self, standing: impl Fn(&ReleaseId) -> Standing) -> Vec<ReleaseId> {
        self.owed.requests = self.owed.requests.saturating_sub(MOST_REQUESTS);
        self.owed.bytes = self.owed.bytes.saturating_sub(MOST_BYTES);
        let has_recovered = std::mem::take(&mut self.has_recovered);
        let now = Instant::now();
        let mut due = Vec::new();
        for (id, (ended, follow_up)) in &self.waiting {
            let since = follow_up.delay(standing(id)).map(|delay| *ended + delay).filter(|since| *since <= now);
            due.extend(since.map(|since| (since, id, follow_up.should_retry)));
        }
        due.sort();
        let room = if self.owed.requests + self.owed.bytes == 0 { MOST_STARTED } else { 0 };
        let mut taken = Vec::new();
        for (place, (_, id, should_retry)) in due.into_iter().enumerate() {
            if place < room || (has_recovered && should_retry) {
                self.started.insert(id.clone(), if should_retry { Reason::Retry } else { Reason::Other });
                taken.push(id.clone());
            }
        }
        for id in &taken {
            self.waiting.remove(id);
        }
        taken
    }
}

impl FollowUp {
    fn delay(&self, standing: Standing) -> Option<Duration> {
        let is_polled = self.needs_polling || standing.lacks_live_objects || self.subscriptions.is_unwatched();
        if self.subscriptions.has_changed() {
            Some(if standing.is_in_trouble { AFTER_CHANGE_IN_TROUBLE } else { AFTER_CHANGE })
        } else if self.should_retry {
            Some(AFTER_FAILURE)
        } else if standing.has_pods_in_motion && !standing.is_in_trouble {
            Some(POLL)
        } else if standing.has_pods_in_motion && is_polled {
            Some(POLL_IN_TROUBLE)
        } else {
            (!self.subscriptions.is_empty()).then_some(AT_THE_LATEST)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flux::{Family, HrKey};

    const DOWN: Standing = Standing { has_pods_in_motion: true, is_in_trouble: true, lacks_live_objects: false };

    fn id(number: usize) -> ReleaseId {
        ReleaseId::Managed(HrKey { namespace: "shop".into(), name: number.to_string(), family: Family::Flux })
    }

    /// How many of 300 releases are examined in each turn of two minutes, if each examination ends like this.
    async fn turns(standing: Standing, first: impl Fn() -> FollowUp, later: impl Fn() -> FollowUp) -> Vec<usize> {
        let mut revisits = Revisits::default();
        (0..300).for_each(|number| revisits.note_examined(id(number), first()));
        let mut counts = Vec::new();
        for _ in 0..240 {
            tokio::time::sleep(TURN).await;
            let due = revisits.take_due(|_| standing);
            counts.push(due.len());
            due.into_iter().for_each(|id| revisits.note_examined(id, later()));
        }
        counts
    }

    #[tokio::test(start_paused = true)]
    async fn trouble_that_is_watched_is_left_alone() {
        assert_eq!(turns(DOWN, FollowUp::default, FollowUp::default).await.iter().sum::<usize>(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn polling_is_spread_and_slows_down_with_what_it_costs() {
        let costing = |requests, bytes| {
            move || FollowUp { needs_polling: true, cost: Cost { requests, bytes }, ..FollowUp::default() }
        };
        let free = turns(DOWN, costing(0, 0), costing(0, 0)).await;
        assert_eq!((free.iter().max(), free.iter().sum::<usize>() >= 900), (Some(&MOST_STARTED), true));
        let examined: usize = turns(DOWN, costing(0, 0), costing(6, 0)).await.iter().sum();
        assert!(examined > 200 && examined * 6 <= 240 * MOST_REQUESTS, "{examined}");
        let examined: usize = turns(DOWN, costing(0, 0), costing(1, 25_000)).await.iter().sum();
        assert!(examined > 200 && examined * 25_000 <= 240 * MOST_BYTES, "{examined}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_failing_server_is_tried_by_a_few_and_all_follow_once_it_is_back() {
        let failed = || FollowUp { should_retry: true, cost: Cost { requests: 1, bytes: 0 }, ..FollowUp::default() };
        assert_eq!(turns(Standing::default(), failed, failed).await.iter().max(), Some(&MOST_STARTED));
        let recovering = turns(Standing::default(), failed, FollowUp::default).await;
        assert_eq!(Vec::from_iter(recovering.into_iter().filter(|count| *count > 0)), [5, 295]);
    }
}
