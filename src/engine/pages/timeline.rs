//! What changed lately, across all releases.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;

use super::{Link, Page, blind_spot_lines};
use crate::cluster::BlindSpot;
use crate::engine::{Revision, Row, Session, View};
use crate::fleet::ReleaseId;
use crate::text::{Line, Tone, age, span, table};

const CONCURRENCY: usize = 8;

pub struct Timeline {
    /// Newest first.
    pub entries: Vec<(ReleaseId, Revision)>,
    pub blind_spots: Vec<BlindSpot>,
    window: Duration,
    now: Timestamp,
}

impl Session {
    pub async fn timeline(&self, view: &View, window: Duration) -> Timeline {
        let (snapshot, now) = (self.snapshot(), self.now());
        let since = now.checked_sub(window).unwrap_or(Timestamp::UNIX_EPOCH);
        let mut stored = std::collections::HashSet::new();
        let rows = snapshot.in_view(view).filter(|row| row.release.storage().is_none_or(|key| stored.insert(key)));
        let reads: Vec<_> = rows.map(|row| self.recent(row, since)).collect();
        let mut timeline = Timeline { entries: Vec::new(), blind_spots: snapshot.fleet.blind_spots(), window, now };
        for (entries, blind_spots) in futures::stream::iter(reads).buffered(CONCURRENCY).collect::<Vec<_>>().await {
            timeline.entries.extend(entries);
            timeline.blind_spots.extend(blind_spots);
        }
        timeline.entries.sort_by_key(|(_, revision)| std::cmp::Reverse((revision.updated, revision.number)));
        timeline
    }

    async fn recent(&self, row: &Arc<Row>, since: Timestamp) -> (Vec<(ReleaseId, Revision)>, Vec<BlindSpot>) {
        let (records, mut depth) = (&row.release.records, 0);
        // A record is never older than its revision, so its creation time rules most out without a read.
        for meta in records.iter().rev().take_while(|meta| {
            meta.created.is_none_or(|created| created >= since) && row.updated.is_none_or(|updated| updated >= since)
        }) {
            if self
                .reader
                .records
                .summary(meta)
                .await
                .is_ok_and(|summary| summary.deployed_at.is_some_and(|time| time < since))
            {
                break;
            }
            depth += 1;
        }
        if depth == 0 && !records.is_empty() {
            return Default::default();
        }
        let history = self.history(row, depth).await;
        let recent =
            history.revisions.into_iter().filter(|revision| revision.updated.is_some_and(|time| time >= since));
        (
            recent.map(|revision| (row.release.id.clone(), revision)).collect(),
            if records.is_empty() { Vec::new() } else { history.blind_spots },
        )
    }
}

impl Timeline {
    pub fn page(&self) -> Page {
        let cells = |(id, revision): &(ReleaseId, Revision)| {
            let (glyph, tone) = revision.glyph();
            let status = Line::of(tone, format!("{glyph} {}", revision.status));
            vec![
                Line::of(Tone::Dim, age(revision.updated, self.now)),
                Line::of(Tone::Strong, id.to_string()),
                Line::plain(format!("#{}", revision.number)),
                status,
                Line::plain(&revision.change),
            ]
        };
        let mut page = Page::default();
        for (line, (id, revision)) in table(self.entries.iter().map(cells).collect(), 0).into_iter().zip(&self.entries)
        {
            page.link(line, Some(Link::Revision(id.clone(), revision.number)));
        }
        if self.entries.is_empty() {
            page.push(Line::of(
                Tone::Dim,
                format!("No revision in the last {}.", span(self.window.try_into().unwrap_or_default())),
            ));
        }
        page
    }

    pub fn page_with_blind_spots(&self) -> Page {
        let mut page = self.page();
        page.lines.extend(blind_spot_lines(&self.blind_spots));
        page
    }
}
