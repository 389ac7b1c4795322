//! The top line: where you are, how bad it is, and how far the data can be trusted.

use ratatui::layout::Rect;

use super::canvas::{Canvas, columns, inset};
use super::clusters::{cluster_label, freshness_of_each};
use crate::diagnose::State;
use crate::text::{Line, Tone, age, clip, count, visible};
use crate::tui::state::{DataSource, ProblemKind, UiState};
use crate::view::{state_glyph, state_tone};

const NARROWEST_WITH_WORDS: usize = 120;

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
    canvas.line(columns(area, 0, room), &summary(ui, room));
    canvas.right_aligned(inset(area, 0, 1), &trust);
}

/// The longest form that fits. The context and its warnings are the last to go.
fn summary(ui: &UiState, room: usize) -> Line {
    let long = place(ui, Length::Long).append(total(ui));
    let short = place(ui, Length::Short).append(total(ui));
    let problems = ui.list.problems.len();
    let mut candidates = vec![long.append(counts(ui, problems))];
    for named in (1..=problems).rev() {
        candidates.push(short.clone().append(counts(ui, named)));
    }
    candidates.push(short);
    candidates.into_iter().find(|line| line.width() <= room).unwrap_or_else(|| place(ui, Length::Short))
}

fn place(ui: &UiState, length: Length) -> Line {
    let context = match (ui.clusters.as_slice(), length) {
        ([only], Length::Long) => only.name().to_owned(),
        ([only], Length::Short) => cluster_label(only, &ui.clusters).to_owned(),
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

/// Names the worst few. An ellipsis stands for the rest, because a count without its word would say little.
fn counts(ui: &UiState, named: usize) -> Line {
    let mut line = Line::default();
    for (problem, releases) in ui.list.problems.iter().take(named) {
        let (word, state) = look(*problem);
        line = line.and(state_tone(state), format!("  {} {releases} {word}", state_glyph(state)));
    }
    if named < ui.list.problems.len() { line.and(Tone::Dim, "  …") } else { line }
}

/// Its word, and the state whose glyph it is shown with.
fn look(problem: ProblemKind) -> (&'static str, State) {
    match problem {
        ProblemKind::Down => ("down", State::Down),
        ProblemKind::Degraded => ("degraded", State::Degraded),
        ProblemKind::Failing => ("failing", State::Failed),
        ProblemKind::Looping => ("looping", State::Looping),
        ProblemKind::Blocked => ("blocked", State::Blocked),
        ProblemKind::BehindGit => ("behind Git", State::Blocked),
        ProblemKind::StoppedAppliers => ("not applied", State::Blocked),
        ProblemKind::LeftOver => ("left over", State::Orphaned),
        ProblemKind::Other => ("other", State::Risky),
    }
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
        line = line.and(Tone::Accent, format!("  ◐ examining {}", ui.releases.unexamined));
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
        let since = lost.since.strftime("%H:%M:%SZ");
        Line::of(Tone::Bad, format!("○ stale since {since} ({})", age(Some(lost.since), ui.now)))
    } else if releases.clusters.iter().any(|cluster| cluster.is_logging_in) {
        Line::of(Tone::Accent, "◐ logging in")
    } else if !releases.is_loaded {
        Line::of(Tone::Accent, "◐ loading")
    } else if releases.unexamined > 1 {
        let total = releases.rows.len();
        Line::of(Tone::Accent, format!("◐ examining {}/{total}", total.saturating_sub(releases.unexamined)))
    } else if ui.source == DataSource::File {
        Line::of(Tone::Dim, format!("file of {}", ui.now.strftime("%Y-%m-%d %H:%MZ")))
    } else {
        Line::of(Tone::Good, "● live")
    }
}

/// For the terminal's title. The worst comes first, since a tab shows only the start.
pub fn title(ui: &UiState) -> String {
    let worst_state = ui.list.counts.first_key_value().filter(|(state, _)| state.needs_attention());
    let worst = match ui.list.problems.first_key_value() {
        _ if ui.releases.failure().is_some() => "✖ not connected".into(),
        _ if ui.releases.stale().is_some() => "○ stale".into(),
        Some((ProblemKind::Other, _)) if let Some((state, releases)) = worst_state => {
            format!("{} {releases} {}", state_glyph(*state), state.word())
        }
        Some((problem, releases)) => {
            let (word, state) = look(*problem);
            format!("{} {releases} {word}", state_glyph(state))
        }
        None if !ui.news.has_begun => "◐ loading".into(),
        None if ui.list.blind_spots > 0 || ui.list.counts.contains_key(&State::Unknown) => "? not all is known".into(),
        None => "✔ ok".into(),
    };
    ui.look.theme.in_its_characters(&visible(&format!("{worst} · hrtop {}", ui.cluster_names())))
}
