//! What happened, in order: to all releases, and to one.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::filter::Filter;
use super::glyphs::revision_label;
use super::page::{Link, Page, titled_table};
use crate::app::ShownRow;
use crate::cluster::BlindSpot;
use crate::query::{Happening, HappeningKind, History, Revision, TimelinePart};
use crate::redact::Redacted;
use crate::session::ReleaseRef;
use crate::text::{Line, Tone, age, one_line, span};

pub struct Timeline {
    revisions: Vec<(ReleaseRef, Revision)>,
    entries: Vec<TimelineEntry>,
    blind_spots: Vec<BlindSpot>,
}

/// Something that happened once, or several times over.
pub struct TimelineEntry {
    pub happening: Happening,
    /// For a run of revisions, the newest and the number of the oldest.
    pub revisions: Option<(Revision, u32)>,
}

impl Timeline {
    pub fn new(parts: impl IntoIterator<Item = Redacted<TimelinePart>>) -> Self {
        let mut revisions = Vec::new();
        let mut entries = Vec::new();
        let mut blind_spots = Vec::new();
        for part in parts.into_iter().map(Redacted::into_inner) {
            revisions.extend(part.revisions);
            entries.extend(part.happenings.into_iter().map(TimelineEntry::of_happening));
            blind_spots.extend(part.blind_spots);
        }
        revisions.sort_by_key(|(_, revision)| Reverse((revision.updated, revision.number)));
        entries.extend(revisions.iter().filter_map(|(id, revision)| TimelineEntry::of_revision(id, revision)));
        // Events are dated to the second, so a finer time cannot say which came first.
        entries.sort_by_key(|entry| Reverse((entry.happening.time.as_second(), entry.happening.kind)));
        Self { revisions, entries: fold(entries), blind_spots }
    }

    /// `rows` are those that match the filter. Without a filter, releases that are gone stay in too.
    pub fn filtered(mut self, filter: &Filter, rows: &[ShownRow]) -> Self {
        let is_kept = |id: &ReleaseRef| filter.is_empty() || rows.iter().any(|row| row.id == *id);
        self.revisions.retain(|(id, _)| is_kept(id));
        self.entries.retain(|entry| is_kept(&entry.happening.release));
        self
    }

    /// The newest comes first.
    pub fn revisions(&self) -> &[(ReleaseRef, Revision)] {
        &self.revisions
    }

    /// The newest comes first. Revisions are among them.
    pub fn entries(&self) -> &[TimelineEntry] {
        &self.entries
    }

    pub fn blind_spots(&self) -> &[BlindSpot] {
        &self.blind_spots
    }

    pub fn page(&self, window: Duration, now: Timestamp) -> Page {
        let mut page = Page::default();
        if self.entries.is_empty() {
            let window = span(window.try_into().unwrap_or_default());
            page.push(Line::of(Tone::Dim, format!("No revision or event in the last {window}.")));
        }
        page.push_table(self.entries.iter().map(|entry| entry.table_row(now)).collect(), 0);
        page
    }
}

impl TimelineEntry {
    fn of_happening(mut happening: Happening) -> Self {
        // What follows a blank line is Helm's log. The text has been masked, so it is safe to cut.
        happening.summary = one_line(happening.summary.split("\n\n").next().unwrap_or_default());
        Self { happening, revisions: None }
    }

    fn of_revision(id: &ReleaseRef, revision: &Revision) -> Option<Self> {
        let summary = revision.change.to_string();
        let happening = Happening::new(id.clone(), revision.updated?, HappeningKind::Revision, summary);
        Some(Self {
            happening: Happening { is_failure: revision.has_failed, ..happening },
            revisions: Some((revision.clone(), revision.number)),
        })
    }

    /// `#7` or `#4-7`. It is empty unless the entry is about revisions.
    pub fn numbers(&self) -> String {
        match &self.revisions {
            Some((newest, oldest)) if *oldest != newest.number => format!("#{oldest}-{}", newest.number),
            Some((newest, _)) => format!("#{}", newest.number),
            None => String::new(),
        }
    }

    /// ` (3 times since 14:02Z)`, or nothing if it happened once.
    pub fn repeats(&self, now: Timestamp) -> String {
        let Happening { count, first_time, .. } = self.happening;
        if count > 1 { format!(" ({count} times since {})", clock(first_time, now)) } else { String::new() }
    }

    fn table_row(&self, now: Timestamp) -> (Vec<Line>, Option<Link>) {
        let Happening { release, time, kind, summary, is_failure, .. } = &self.happening;
        let (what, link) = match &self.revisions {
            Some((newest, _)) => {
                let label = revision_label(newest).and(Tone::Plain, format!(" {}", self.numbers()));
                (label, Link::Revision(release.clone(), newest.number))
            }
            None if *is_failure => (Line::of(Tone::Bad, format!("✖ {kind}")), Link::Release(release.clone())),
            None => (Line::of(Tone::Accent, format!("· {kind}")), Link::Release(release.clone())),
        };
        let cells = vec![
            Line::of(Tone::Dim, format!("{} {:>3}", clock(*time, now), age(Some(*time), now))),
            Line::of(Tone::Strong, release.to_string()),
            what,
            Line::plain(summary).and(Tone::Dim, self.repeats(now)),
        ];
        (cells, Some(link))
    }
}

/// A time in UTC, with its date unless that is today's.
fn clock(time: Timestamp, now: Timestamp) -> String {
    let day = |time: Timestamp| time.strftime("%F").to_string();
    time.strftime(if day(time) == day(now) { "%H:%MZ" } else { "%b %d %H:%MZ" }).to_string()
}

/// Folds an entry into the next newer one of its release and kind, if the two say the same.
fn fold(newest_first: Vec<TimelineEntry>) -> Vec<TimelineEntry> {
    let mut folded: Vec<TimelineEntry> = Vec::new();
    let mut latest: HashMap<(ReleaseRef, HappeningKind), usize> = HashMap::new();
    for entry in newest_first {
        let older = &entry.happening;
        let key = (older.release.clone(), older.kind);
        if let Some(newer) = latest.get(&key).and_then(|index| folded.get_mut(*index))
            && newer.happening.summary == older.summary
            && newer.happening.is_failure == older.is_failure
        {
            newer.happening.count = newer.happening.count.saturating_add(older.count);
            newer.happening.first_time = newer.happening.first_time.min(older.first_time);
            if let (Some((_, oldest)), Some((revision, _))) = (&mut newer.revisions, &entry.revisions) {
                *oldest = revision.number;
            }
            continue;
        }
        latest.insert(key, folded.len());
        folded.push(entry);
    }
    folded
}

/// The oldest comes first, as it does in `helm history`.
pub fn history_table(history: &Redacted<History>, now: Timestamp) -> Vec<Line> {
    let rows = history.revisions.iter().rev().map(|revision| cells(revision, now));
    titled_table(&["REV", "STATUS", "CHART", "AGE", "CHANGE"], rows)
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
        change,
    ]
}
