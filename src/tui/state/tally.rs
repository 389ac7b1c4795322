//! How many releases have each kind of trouble, for the header.

use std::collections::BTreeMap;

use crate::diagnose::{Code, State};
use crate::redact::ShownRow;
use crate::view::git_blockage;

/// States that are counted together. The header lists them in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Down,
    Degraded,
    Failing,
    Looping,
    Blocked,
    /// Changes in Git do not reach it. This is no state, so a release can count here and under another one too.
    BehindGit,
    LeftOver,
    Other,
}

impl Trouble {
    /// Returns `None` for a state that needs no attention.
    fn of(state: State) -> Option<Self> {
        match state {
            State::Down => Some(Self::Down),
            State::Degraded => Some(Self::Degraded),
            State::Stalled | State::Failed | State::Failing | State::Stuck => Some(Self::Failing),
            State::Looping | State::Contested => Some(Self::Looping),
            State::Blocked => Some(Self::Blocked),
            State::Duplicate | State::Orphaned => Some(Self::LeftOver),
            State::Risky | State::Unreadable | State::Held | State::Drifted | State::Outdated | State::Stale => {
                Some(Self::Other)
            }
            State::Progressing
            | State::Suspended
            | State::Accepted
            | State::Unknown
            | State::Uninstalled
            | State::Ready => None,
        }
    }
}

pub fn tally(rows: &[ShownRow]) -> BTreeMap<Trouble, usize> {
    let mut tally = BTreeMap::new();
    for row in rows {
        if git_blockage(row).is_some() {
            *tally.entry(Trouble::BehindGit).or_default() += 1;
        }
        let is_worst_about_git = row.findings.first().is_some_and(|worst| worst.code == Code::GitNotApplied);
        if !is_worst_about_git && let Some(trouble) = Trouble::of(row.state) {
            *tally.entry(trouble).or_default() += 1;
        }
    }
    tally
}
