//! What happened to all releases, in order.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;

use super::filter::Filter;
use super::glyphs::revision_label;
use super::page::{Link, Page};
use super::timeline_entry::{TimelineEntry, clock, joined, newest_first};
use crate::app::{ShownRow, TimelineData};
use crate::cluster::BlindSpot;
use crate::diagnose::State;
use crate::query::{Episode, Happening, HappeningKind, Revision};
use crate::redact::Redacted;
use crate::session::ReleaseRef;
use crate::text::{Line, Tone, age, some_of, span};

const MOST_NAMED: usize = 8;
const LOG_LINES: usize = 3;

type TableRow = (Vec<Line>, Option<Link>);

pub struct Timeline {
    revisions: Vec<(ReleaseRef, Revision)>,
    entries: Vec<TimelineEntry>,
    episodes: Vec<Episode>,
    blind_spots: Vec<BlindSpot>,
}

impl Timeline {
    /// `rows` are those that match the filter. Without a filter, releases that are gone stay in too.
    pub fn new(data: TimelineData, filter: &Filter, rows: &[ShownRow]) -> Self {
        let TimelineData { parts, remembered, since } = data;
        let mut revisions = Vec::new();
        let mut entries = Vec::new();
        let mut episodes = Vec::new();
        let mut blind_spots = Vec::new();
        for part in parts.into_iter().map(Redacted::into_inner) {
            revisions.extend(part.revisions);
            entries.extend(part.happenings.into_iter().map(TimelineEntry::of_happening));
            // What was seen while it happened says more than the traces that it has left.
            episodes.extend(
                part.episodes
                    .into_iter()
                    .filter(|it| !remembered.iter().any(|own| own.state < State::Blocked && own.overlaps(it))),
            );
            blind_spots.extend(part.blind_spots);
        }
        let outages = Vec::from_iter(remembered.iter().filter(|it| it.state <= State::Degraded).cloned());
        episodes.extend(remembered.into_iter().map(|episode| {
            // A failed deploy has the log of the outage that it caused.
            let has_log = |outage: &Episode| outage.log == episode.log && outage.overlaps(&episode);
            let is_repeated = episode.state > State::Degraded && outages.iter().any(has_log);
            Episode { log: episode.log.filter(|_| !is_repeated), ..episode }
        }));
        let matching: HashSet<&ReleaseRef> = rows.iter().map(|row| &row.id).collect();
        let is_kept = |id: &ReleaseRef| filter.is_empty() || matching.contains(id);
        revisions.retain(|(id, _)| is_kept(id));
        episodes.retain(|episode| is_kept(&episode.release));
        entries.retain(|entry| is_kept(&entry.happening.release));

        revisions.sort_by_key(|(_, revision)| Reverse((revision.updated, revision.number)));
        entries.extend(revisions.iter().filter_map(|(id, revision)| TimelineEntry::of_revision(id, revision)));
        entries
            .extend(episodes.iter().flat_map(TimelineEntry::of_episode).filter(|entry| entry.happening.time >= since));
        Self { revisions, entries: joined(entries), episodes, blind_spots }
    }

    /// The newest comes first.
    pub fn revisions(&self) -> &[(ReleaseRef, Revision)] {
        &self.revisions
    }

    /// The newest comes first. A revision whose commit is known is under that.
    pub fn entries(&self) -> &[TimelineEntry] {
        &self.entries
    }

    /// The same in one list, in which each revision and each release's part in an action has an entry of its own.
    pub fn events(&self) -> Vec<&TimelineEntry> {
        let mut events = Vec::new();
        for entry in &self.entries {
            match entry.happening.kind {
                HappeningKind::Commit => {
                    events.extend([entry].into_iter().chain(entry.under.iter().filter(|it| !it.is_commit())))
                }
                _ if entry.under.is_empty() => events.push(entry),
                _ => events.extend(&entry.under),
            }
        }
        events.sort_by_key(|entry| newest_first(entry));
        events
    }

    pub fn episodes(&self) -> &[Episode] {
        &self.episodes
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
        page.push_table(self.entries.iter().flat_map(|entry| table_rows(entry, now)).collect(), 0);
        page
    }
}

fn table_rows(entry: &TimelineEntry, now: Timestamp) -> Vec<TableRow> {
    let time = entry.happening.time;
    let when = Line::of(Tone::Dim, format!("{} {:>3}", clock(time, now), age(Some(time), now)));
    if let ([only], Some(commit)) = (entry.under.as_slice(), entry.commit()) {
        // A commit with one release needs no second line.
        let summary = format!("{commit}: {}", only.happening.summary);
        let both = TimelineEntry { happening: Happening { summary, ..only.happening.clone() }, ..only.clone() };
        return vec![table_row(&both, when, Line::of(Tone::Strong, entry.subject()), now)];
    }
    let mut rows = vec![table_row(entry, when, Line::of(Tone::Strong, entry.subject()), now)];
    let remark =
        |text: String| (vec![Line::default(), Line::default(), Line::default(), Line::of(Tone::Dim, text)], None);
    if entry.is_commit() {
        for own in &entry.under {
            let name = Line::of(Tone::Dim, "└ ").and(Tone::Plain, own.happening.release.release.to_string());
            rows.push(table_row(own, Line::default(), name, now));
        }
    } else if !entry.under.is_empty() {
        rows.push(remark(some_of(entry.releases().into_iter().map(|id| &id.release), MOST_NAMED)));
    }
    let log = Vec::from_iter(entry.log.iter().flat_map(|log| log.lines()));
    rows.extend(log.rchunks(LOG_LINES).take(1).flatten().map(|line| remark(format!("│ {line}"))));
    rows
}

fn table_row(entry: &TimelineEntry, when: Line, subject: Line, now: Timestamp) -> TableRow {
    let Happening { release, kind, summary, is_failure, .. } = &entry.happening;
    let what = match &entry.revisions {
        Some((newest, _)) => revision_label(newest).and(Tone::Plain, format!(" {}", entry.numbers())),
        None if *is_failure => Line::of(Tone::Bad, format!("✖ {kind}")),
        None if *kind == HappeningKind::Recovery => Line::of(Tone::Good, format!("✔ {kind}")),
        None => Line::of(Tone::Accent, format!("· {kind}")),
    };
    let link = match &entry.revisions {
        Some((newest, _)) => Link::Revision(release.clone(), newest.number),
        None => Link::Release(release.clone()),
    };
    (vec![when, subject, what, Line::plain(summary).and(Tone::Dim, entry.repeats(now))], Some(link))
}
