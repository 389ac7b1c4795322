//! What has been done from this machine.

use super::{Link, Page};
use crate::action::{Entry, Phase};
use crate::engine::Session;
use crate::text::{Line, Tone, age, table};

impl Session {
    /// Newest first.
    pub async fn journal_entries(&self) -> Vec<Entry> {
        let journal = self.actions.journal();
        tokio::task::spawn_blocking(move || journal.runs()).await.unwrap_or_default()
    }

    pub async fn journal(&self) -> Page {
        let entries = self.journal_entries().await;
        let backup = |entry: &Entry| entry.backup.clone().filter(|_| entry.action == "cleanup" && !self.is_readonly());
        let cells = |entry: &Entry| {
            let outcome = match entry.phase {
                Phase::Done => Line::of(Tone::Good, "✔ done"),
                Phase::Failed => Line::of(Tone::Bad, "✖ failed"),
                Phase::Started => Line::of(Tone::Warn, "◐ unfinished"),
            };
            let error = entry.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            let what = Line::of(Tone::Strong, &entry.title)
                .and(Tone::Bad, error)
                .and(Tone::Accent, if backup(entry).is_some() { "  (can be undone)" } else { "" });
            vec![
                Line::of(Tone::Dim, age(Some(entry.time), jiff::Timestamp::now())),
                outcome,
                Line::plain(&entry.user),
                Line::plain(&entry.context),
                what,
            ]
        };
        let mut page = Page::default();
        for (line, entry) in table(entries.iter().map(cells).collect(), 0).into_iter().zip(&entries) {
            page.link(line, backup(entry).map(Link::Backup));
        }
        if entries.is_empty() {
            page.push(Line::of(Tone::Dim, "Nothing has been done from this machine yet."));
        }
        page
    }
}
