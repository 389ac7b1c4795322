//! The top line: where you are, how bad it is, and how far the data can be trusted.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, columns, inset};
use super::clusters::freshness_of_each;
use crate::diagnose::State;
use crate::text::{Line, Tone, age, clip, count, visible};
use crate::tui::state::{ClickTarget, DataSource, UiState};
use crate::view::{cluster_label, state_glyph, state_tone};

const NARROWEST_WITH_WORDS: usize = 120;
/// Stands for the counts that there is no room for, because a count without its word would say little.
const MORE: &str = " …";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Length {
    Long,
    Short,
}

pub fn draw(canvas: &mut Canvas, area: Rect, ui: &UiState) {
    let trust = if ui.releases.names_clusters() { trust_in_each(ui, area.width.into()) } else { trust(ui) };
    let trust = match ui.news.changed.len() {
        0 => trust,
        changed => Line::of(Tone::Accent, format!("• {changed} new  ")).append(trust),
    };
    let room = usize::from(area.width).saturating_sub(trust.width() + 2);
    let (mut line, counts) = summary(ui, room);
    for (state, count) in &counts {
        canvas.click_targets.push((columns(area, line.width(), count.width()), ClickTarget::State(*state)));
        line = line.append(count.clone());
    }
    if counts.len() < ui.list.problems.len() && line.width() + MORE.width() <= room {
        line = line.and(Tone::Dim, MORE);
    }
    canvas.line(columns(area, 0, room), &line);
    canvas.right_aligned(inset(area, 0, 1), &trust);
}

/// The longest form that fits, and the counts that follow it. The context and its warnings are the last to go.
fn summary(ui: &UiState, room: usize) -> (Line, Vec<(State, Line)>) {
    let mut counts = Vec::new();
    for (&state, &releases) in &ui.list.problems {
        counts.push((state, Line::of(state_tone(state), format!("  {}", counted(state, releases)))));
    }
    let width = |counts: &[(State, Line)]| counts.iter().map(|(_, count)| count.width()).sum::<usize>();
    let long = place(ui, Length::Long).append(total(ui));
    if long.width() + width(&counts) <= room {
        return (long, counts);
    }
    let short = place(ui, Length::Short).append(total(ui));
    // The worst count matters more than the total.
    let worst = counts.first().map_or(0, |(_, count)| count.width() + MORE.width());
    let short = if short.width() + worst <= room { short } else { place(ui, Length::Short) };
    if short.width() + width(&counts) > room {
        while short.width() + width(&counts) + MORE.width() > room && counts.pop().is_some() {}
    }
    (short, counts)
}

/// Its word is that of the STATE column, so that `state:` and the word find these rows.
fn counted(state: State, releases: usize) -> String {
    format!("{} {releases} {}", state_glyph(state), state.word())
}

fn place(ui: &UiState, length: Length) -> Line {
    let context = match (ui.clusters.as_slice(), length) {
        ([only], Length::Long) => only.name().to_owned(),
        ([only], Length::Short) => cluster_label(only, &ui.clusters),
        (several, _) => count(several.len(), "cluster"),
    };
    let mut line = Line::of(Tone::Accent, " hrtop  ").and(Tone::Strong, context);
    if ui.source == DataSource::Demo {
        line = line.and(Tone::Warn, " [demo]");
    }
    if ui.is_readonly {
        line = line.and(Tone::Warn, " [read-only]");
    }
    if ui.reveal {
        line = line.and(Tone::Bad, " [secrets shown]");
    }
    let namespaces = ui.selection.namespaces.join(",");
    match length {
        Length::Long if namespaces.is_empty() => line.and(Tone::Dim, " · all namespaces"),
        Length::Short if namespaces.is_empty() => line,
        Length::Long => line.and(Tone::Dim, format!(" · {}", clip(&namespaces, 60))),
        Length::Short => line.and(Tone::Dim, format!(" · {}", clip(&namespaces, 20))),
    }
}

fn total(ui: &UiState) -> Line {
    if !ui.releases.is_loaded || ui.releases.failure().is_some() {
        return Line::default();
    }
    Line::plain(format!("  {}", count(ui.list.counts.values().sum(), "release")))
}

/// The clusters get up to half of the line.
fn trust_in_each(ui: &UiState, width: usize) -> Line {
    let mut line = Line::default();
    if ui.list.blind_spots > 0 {
        let spots = if width >= NARROWEST_WITH_WORDS {
            count(ui.list.blind_spots, "blind spot")
        } else {
            ui.list.blind_spots.to_string()
        };
        line = line.and(Tone::Warn, format!("? {spots}"));
    }
    if ui.releases.unexamined > 1 && width >= NARROWEST_WITH_WORDS {
        line = line.and(Tone::Accent, format!("  ◐ checking {}", ui.releases.unexamined));
    }
    let room = (width / 2).saturating_sub(line.width());
    line.append(freshness_of_each(ui, room))
}

fn trust(ui: &UiState) -> Line {
    if ui.releases.failure().is_some() {
        return Line::of(Tone::Bad, "✖ not connected");
    }
    match ui.list.blind_spots {
        0 => freshness(ui),
        spots => Line::of(Tone::Warn, format!("? {}  ", count(spots, "blind spot"))).append(freshness(ui)),
    }
}

fn freshness(ui: &UiState) -> Line {
    let releases = &ui.releases;
    if let Some(lost) = releases.stale() {
        Line::of(Tone::Bad, format!("○ disconnected for {}", age(Some(lost.since), ui.now)))
    } else if releases.clusters.iter().any(|cluster| cluster.is_logging_in) {
        Line::of(Tone::Accent, "◐ logging in")
    } else if !releases.is_loaded {
        Line::of(Tone::Accent, "◐ loading")
    } else if releases.unexamined > 1 {
        let total: usize = ui.list.counts.values().sum();
        Line::of(Tone::Accent, format!("◐ checking {}/{total}", total.saturating_sub(releases.unexamined)))
    } else if ui.source == DataSource::File {
        Line::of(Tone::Dim, format!("file of {}", ui.now.strftime("%Y-%m-%d %H:%MZ")))
    } else {
        Line::of(Tone::Good, "● live")
    }
}

/// For the terminal's title. The worst comes first, since a tab shows only the start.
pub fn title(ui: &UiState) -> String {
    let worst = match ui.list.problems.first_key_value() {
        _ if ui.releases.failure().is_some() => "✖ not connected".into(),
        _ if ui.releases.stale().is_some() => "○ disconnected".into(),
        Some((state, releases)) => counted(*state, *releases),
        None if !ui.news.has_begun => "◐ loading".into(),
        None if ui.list.blind_spots > 0 || ui.list.counts.contains_key(&State::Unknown) => "? not all is known".into(),
        None => "✔ ok".into(),
    };
    ui.look.theme.in_its_characters(&visible(&format!("{worst} · hrtop {}", ui.cluster_names())))
}
