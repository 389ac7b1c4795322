//! How many releases have each kind of problem, for the header.

use std::collections::BTreeMap;

use crate::app::ShownRow;
use crate::diagnose::{State, checks};
use crate::view::git_blockage;

/// States that are counted together. The header lists them in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProblemKind {
    Down,
    Degraded,
    Failing,
    Looping,
    Blocked,
    /// Changes in Git do not reach it. This is no state, so a release can count here and under another one too.
    BehindGit,
    /// These count causes that stop a Kustomization and no release.
    StoppedAppliers,
    LeftOver,
    Other,
}

impl ProblemKind {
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

pub fn tally(rows: &[ShownRow]) -> BTreeMap<ProblemKind, usize> {
    let mut tally = BTreeMap::new();
    for row in rows {
        if git_blockage(row).is_some() {
            *tally.entry(ProblemKind::BehindGit).or_default() += 1;
        }
        let is_worst_about_git = row.findings.first().is_some_and(|worst| worst.code == checks::git_not_applied::CODE);
        if !is_worst_about_git && let Some(problem) = ProblemKind::of(row.state) {
            *tally.entry(problem).or_default() += 1;
        }
    }
    tally
}
