//! A release's events.

use jiff::Timestamp;

use super::findings::blind_spot_lines;
use super::page::Page;
use crate::query::Events;
use crate::redact::Redacted;
use crate::text::{Line, Tone, age};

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
        page.push_text(Tone::Plain, 7, &group.message);
    }
    page
}
