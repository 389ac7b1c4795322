//! All that a hand-over says about one release.

use jiff::Timestamp;

use super::compare::{Aspect, Comparison, diff_of};
use super::history::{Revision, history_of};
use super::target::Target;
use super::timeline::journal;
use crate::action::JournalEntry;
use crate::cluster::BlindSpot;
use crate::diagnose::checks;
use crate::diff::Diff;
use crate::secrets::Loaded;
use crate::session::{ReleaseRef, Row};
use crate::workspace::Workspace;

/// How many revisions and how many actions a hand-over lists.
const MOST_LISTED: usize = 10;
const SINCE_LAST_GOOD: [&str; 2] = ["Values since the last good revision", "Manifest since the last good revision"];
const TO_FIRST_BAD: [&str; 2] = [
    "Values from the last good revision to the first bad one",
    "Manifest from the last good revision to the first bad one",
];

pub struct HandOver {
    pub row: Row,
    pub now: Timestamp,
    /// The newest comes first, as it does among the actions.
    pub revisions: Vec<Revision>,
    pub actions: Vec<JournalEntry>,
    /// Only those that found differences, each with its title.
    pub diffs: Vec<(&'static str, Diff)>,
    pub blind_spots: Vec<BlindSpot>,
}

pub async fn hand_over(workspace: &Workspace, id: &ReleaseRef) -> anyhow::Result<Loaded<HandOver>> {
    let target = Target::of(workspace, id)?;
    let row = target.row().clone();
    let mut diffs = Vec::new();
    for (title, comparison) in comparisons(&target) {
        match diff_of(workspace, &target, &comparison).await {
            Ok(diff) => diffs.push((title, diff)),
            Err(error) => target.reader.note_unread(format!("the diff \"{title}\""), format!("{error:#}")),
        }
    }
    let of_diffs: Vec<BlindSpot> = diffs.iter().flat_map(|(_, diff)| diff.blind_spots.clone()).collect();
    diffs.retain(|(_, diff)| diff.has_differences());
    let mut history = history_of(&target, MOST_LISTED).await;
    history.revisions.truncate(MOST_LISTED);

    let names = [id.release.to_string(), row.storage().map(ToString::to_string).unwrap_or_default()];
    let mut actions = match journal(workspace).await {
        Ok(entries) => target.reader.open(entries),
        Err(spot) => {
            history.blind_spots.push(spot);
            Vec::new()
        }
    };
    actions.retain(|entry| {
        entry.server == target.session.actions.server && entry.releases.iter().any(|release| names.contains(release))
    });
    actions.truncate(MOST_LISTED);

    let mut blind_spots = target.snapshot.store.blind_spots();
    for spot in row.blind_spots.iter().chain(&history.blind_spots).chain(&of_diffs).chain(&target.reader.blind_spots())
    {
        if !blind_spots.contains(spot) {
            blind_spots.push(spot.clone());
        }
    }
    let hand_over = HandOver { row, now: workspace.now(), revisions: history.revisions, actions, diffs, blind_spots };
    Ok(target.reader.finish(hand_over).await)
}

fn comparisons(target: &Target) -> Vec<(&'static str, Comparison)> {
    let row = target.row();
    let mut comparisons = Vec::new();
    if row.records().len() > 1 {
        let (titles, from, to) = match row.failure {
            Some(failure) => (TO_FIRST_BAD, Some(failure.last_good), Some(failure.first_bad)),
            None => {
                let last_good = target.diagnosed.seen().and_then(|seen| seen.history().last_good_before(row.revision?));
                (SINCE_LAST_GOOD, last_good.map(|good| good.revision()), None)
            }
        };
        for (title, aspect) in titles.into_iter().zip([Aspect::Values, Aspect::Manifest]) {
            comparisons.push((title, Comparison::revisions(&row.id, aspect, from, to)));
        }
    }
    if row.finding(checks::values_not_applied::CODE).is_some() || row.finding(checks::held_back::CODE).is_some() {
        comparisons.push(("Desired against deployed", Comparison::desired(&row.id)));
    }
    if row.finding(checks::drift::CODE).is_some() {
        comparisons.push(("Live against deployed", Comparison::live(&row.id)));
    }
    comparisons
}
