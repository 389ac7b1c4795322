//! What has been done from this machine.

use jiff::Timestamp;

use super::page::{Link, Page};
use crate::action::{JournalEntry, RunPhase};
use crate::redact::Redacted;
use crate::text::{Line, Tone, age};

pub fn journal_page(entries: &Redacted<Vec<JournalEntry>>, is_readonly: bool, now: Timestamp) -> Page {
    let mut page = Page::default();
    if entries.is_empty() {
        page.push(Line::of(Tone::Dim, "Nothing has been done from this machine yet."));
    }
    page.push_table(entries.iter().map(|entry| table_row(entry, entries, is_readonly, now)).collect(), 0);
    page
}

fn table_row(
    entry: &JournalEntry,
    journal: &[JournalEntry],
    is_readonly: bool,
    now: Timestamp,
) -> (Vec<Line>, Option<Link>) {
    let outcome = match entry.phase {
        RunPhase::Done => Line::of(Tone::Good, "✔ done"),
        RunPhase::Failed => Line::of(Tone::Bad, "✖ failed"),
        RunPhase::Started => Line::of(Tone::Warn, "◐ unfinished"),
    };
    let mut what = Line::of(Tone::Strong, &entry.title);
    if let Some(error) = &entry.error {
        what = what.and(Tone::Bad, format!(": {error}"));
    }
    let mut link = None;
    if entry.restorable_backup().is_some() && journal.iter().any(|other| other.has_restored(entry)) {
        what = what.and(Tone::Dim, "  (undone)");
    } else if let Some(backup) = entry.restorable_backup()
        && !is_readonly
    {
        what = what.and(Tone::Accent, "  (can be undone)");
        link = Some(Link::Backup { path: backup.into(), context: entry.context.clone() });
    }
    let when = Line::of(Tone::Dim, age(Some(entry.time), now));
    (vec![when, outcome, Line::plain(&entry.user), Line::plain(&entry.context), what], link)
}
