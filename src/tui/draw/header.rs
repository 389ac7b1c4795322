//! The top line: where you are, how bad it is, and how far the data can be trusted.

use ratatui::layout::Rect;

use super::canvas::{Canvas, columns};
use crate::diagnose::State;
use crate::text::{Line, Tone, age, clip, count};
use crate::tui::state::{App, Source};
use crate::view::state_glyph;

/// States that are counted together, under the glyph of the first.
const GROUPS: [(&[State], &str); 5] = [
    (&[State::Stalled, State::Failed, State::Stuck], "failing"),
    (&[State::Looping, State::Contested], "looping"),
    (&[State::Blocked], "blocked"),
    (&[State::Duplicate, State::Orphaned], "left over"),
    (&[State::Risky, State::Unreadable, State::Held, State::Drifted, State::Outdated, State::Stale], "other"),
];

pub fn draw(canvas: &mut Canvas, area: Rect, app: &App) {
    let (width, trust) = (usize::from(area.width), trust(app));
    let total = Line::plain(if app.releases.is_loaded && app.releases.cluster.failure.as_ref().is_none() {
        format!("  {}", count(app.list.counts.values().sum(), "release"))
    } else {
        String::new()
    });
    // Each is shorter than the one before. The context and the warnings are the last to go.
    let candidates = [
        (true, true, Some(true)),
        (false, true, Some(true)),
        (false, true, Some(false)),
        (false, true, None),
        (false, false, None),
    ];
    let lines = candidates.map(|(is_full, has_total, words)| {
        let total = if has_total { total.clone() } else { Line::default() };
        place(app, is_full).append(total).append(words.map(|words| counts(app, words)).unwrap_or_default())
    });
    let room = width.saturating_sub(trust.width() + 2);
    lines
        .iter()
        .find(|line| line.width() <= room)
        .or(lines.last())
        .into_iter()
        .for_each(|line| canvas.line(columns(area, 0, room), line));
    canvas.right_aligned(columns(area, 0, width.saturating_sub(1)), &trust);
}

fn place(app: &App, is_full: bool) -> Line {
    let namespaces = match app.selection.namespaces.join(",") {
        all if all.is_empty() && is_full => " · all namespaces".into(),
        all if all.is_empty() => all,
        named => format!(" · {}", clip(&named, if is_full { 60 } else { 20 })),
    };
    // The end of a cloud provider's long context name is the part that tells clusters apart.
    let name = app.cluster.name();
    let context = if is_full { name } else { name.rsplit(['/', ':']).next().unwrap_or(name) };
    let badge = |is_on: bool, text: &str| if is_on { format!(" [{text}]") } else { String::new() };
    Line::of(Tone::Accent, " hrtop  ")
        .and(Tone::Strong, context)
        .and(Tone::Warn, badge(app.source == Source::Demo, "demo"))
        .and(Tone::Warn, badge(app.is_readonly, "read-only"))
        .and(Tone::Bad, badge(app.reveal, "secrets shown"))
        .and(Tone::Dim, namespaces)
}

fn counts(app: &App, with_words: bool) -> Line {
    GROUPS.iter().fold(Line::default(), |line, (states, word)| {
        let number: usize = states.iter().filter_map(|state| app.list.counts.get(state)).sum();
        match states.first().filter(|_| number > 0) {
            Some(state) => line.and(
                crate::view::state_tone(*state),
                format!(
                    "  {} {number}{}",
                    state_glyph(*state),
                    if with_words { format!(" {word}") } else { String::new() }
                ),
            ),
            None => line,
        }
    })
}

fn trust(app: &App) -> Line {
    let (releases, total) = (&app.releases, app.releases.rows.len());
    if releases.cluster.failure.as_ref().is_some() {
        return Line::of(Tone::Bad, "✖ not connected");
    }
    let blind = Line::of(
        Tone::Warn,
        if app.list.blind_spots > 0 {
            format!("? {}  ", count(app.list.blind_spots, "blind spot"))
        } else {
            String::new()
        },
    );
    match releases.cluster.stale.as_ref() {
        Some(lost) => blind.and(
            Tone::Bad,
            format!("○ stale since {} ({})", lost.since.strftime("%H:%M:%SZ"), age(Some(lost.since), app.now)),
        ),
        None if !releases.is_loaded => blind.and(Tone::Accent, "◐ loading"),
        None if releases.unexamined > 1 => {
            blind.and(Tone::Accent, format!("◐ examining {}/{total}", total - releases.unexamined))
        }
        None if app.source == Source::File => {
            blind.and(Tone::Dim, format!("file of {}", app.now.strftime("%Y-%m-%d %H:%MZ")))
        }
        None => blind.and(Tone::Good, "● live"),
    }
}
