//! The table that `hrtop history` prints.

use jiff::Timestamp;

use super::glyphs::revision_label;
use super::page::titled_table;
use crate::flux::Commit;
use crate::query::{History, Revision};
use crate::redact::Redacted;
use crate::text::{Line, Tone, age, one_line};

/// The oldest comes first, as it does in `helm history`.
pub fn history_table(history: &Redacted<History>, now: Timestamp) -> Vec<Line> {
    let rows = history.revisions.iter().rev().map(|revision| cells(revision, now));
    titled_table(&["REV", "STATUS", "CHART", "AGE", "COMMIT", "CHANGE"], rows)
}

fn cells(revision: &Revision, now: Timestamp) -> Vec<Line> {
    let mut change = Line::plain(&revision.change);
    if revision.has_failed {
        change = change.and(Tone::Bad, format!("; {}", one_line(&revision.description)));
    }
    vec![
        Line::plain(revision.number.to_string()),
        revision_label(revision),
        Line::plain(format!("{} {}", revision.chart.name, revision.chart.version)),
        Line::plain(age(revision.updated, now)),
        Line::of(Tone::Dim, revision.commit.as_ref().map_or("-", Commit::short)),
        change,
    ]
}
