//! The recent revisions of all releases, in one order.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;

use super::glyphs::revision_label;
use super::page::{Link, Page};
use crate::cluster::BlindSpot;
use crate::query::{Revision, TimelinePart};
use crate::redact::Redacted;
use crate::session::ReleaseRef;
use crate::text::{Line, Tone, age, span};

pub struct Timeline(TimelinePart);

impl Timeline {
    pub fn new(parts: impl IntoIterator<Item = Redacted<TimelinePart>>) -> Self {
        let mut whole = TimelinePart::default();
        for part in parts.into_iter().map(Redacted::into_inner) {
            whole.revisions.extend(part.revisions);
            whole.blind_spots.extend(part.blind_spots);
        }
        whole.revisions.sort_by_key(|(_, revision)| Reverse((revision.updated, revision.number)));
        Self(whole)
    }

    /// The newest comes first.
    pub fn revisions(&self) -> &[(ReleaseRef, Revision)] {
        &self.0.revisions
    }

    pub fn blind_spots(&self) -> &[BlindSpot] {
        &self.0.blind_spots
    }

    pub fn page(&self, window: Duration, now: Timestamp) -> Page {
        let mut page = Page::default();
        if self.revisions().is_empty() {
            let window = span(window.try_into().unwrap_or_default());
            page.push(Line::of(Tone::Dim, format!("No revision in the last {window}.")));
        }
        let table_row = |(id, revision): &(ReleaseRef, Revision)| {
            let cells = vec![
                Line::of(Tone::Dim, age(revision.updated, now)),
                Line::of(Tone::Strong, id.to_string()),
                Line::plain(format!("#{}", revision.number)),
                revision_label(revision),
                Line::plain(&revision.change),
            ];
            (cells, Some(Link::Revision(id.clone(), revision.number)))
        };
        page.push_table(self.revisions().iter().map(table_row).collect(), 0);
        page
    }
}
