//! A release's events, and a log with its errors marked.

use jiff::Timestamp;

use super::findings::blind_spot_lines;
use super::page::Page;
use crate::query::{ContainerRun, Events, Log, LogState};
use crate::redact::Redacted;
use crate::text::{Line, Tone, age, one_line};

pub fn events_page(events: &Redacted<Events>, now: Timestamp) -> Page {
    let mut page: Page = blind_spot_lines(&events.blind_spots).collect();
    if events.groups.is_empty() && events.blind_spots.is_empty() {
        page.push(Line::of(Tone::Dim, "No events. Kubernetes keeps them for about an hour."));
    }
    for group in &events.groups {
        let (glyph, tone) = if group.is_warning { ("▲", Tone::Warn) } else { ("·", Tone::Plain) };
        let mut head = Line::of(Tone::Dim, format!("{:>4} ", age(group.last_seen, now)))
            .and(tone, format!("{glyph} {}", group.reason))
            .and(Tone::Strong, format!("  {}", group.object));
        if group.count > 1 {
            head = head.and(Tone::Dim, format!("  ×{}", group.count));
        }
        page.push(head);
        page.push_message(Tone::Plain, 7, &group.message);
    }
    page
}

const ERROR_WORDS: [&str; 4] = ["error", "ERROR", "FATAL", "panic"];

pub fn log_page(log: &Redacted<Log>) -> Page {
    let mut page = Page::verbatim();
    page.dropped_lines = log.dropped_lines;
    for line in log.text.lines() {
        let is_error = ERROR_WORDS.iter().any(|word| line.contains(word));
        page.push(Line::of(if is_error { Tone::Bad } else { Tone::Plain }, line));
    }
    // The source is named at the end, because that is where a log is read from.
    let source = match log.run {
        ContainerRun::Current => log.source.to_string(),
        ContainerRun::Previous => format!("the previous run of {}", log.source),
    };
    let place = if log.text.is_empty() { "nothing in" } else { "the end of" };
    let (tone, said) = match &log.state {
        LogState::Following => (Tone::Accent, format!("following {source}")),
        LogState::Waiting => (Tone::Dim, format!("{place} {source}; waiting for more")),
        LogState::Ended => (Tone::Dim, format!("{place} {source}")),
        LogState::Gone => (Tone::Warn, format!("{place} {source}, which is gone")),
        LogState::Interrupted(error) => (Tone::Warn, format!("cannot follow {source}: {error}; trying again")),
        LogState::Refused(error) => (Tone::Warn, format!("cannot read {source}: {error}")),
    };
    page.push(Line::of(tone, "⋯ ").hanging().and(tone, one_line(&said)));
    page
}
