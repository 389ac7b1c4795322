//! Below the list: why the selected release is as it is, and its last few revisions.

use std::slice;

use jiff::Timestamp;
use ratatui::layout::{Constraint, Layout, Rect};

use super::canvas::{Canvas, inset, row};
use crate::app::ShownIncident;
use crate::query::Revision;
use crate::session::Row;
use crate::text::wrap::{cut, wrapped_height};
use crate::text::{Line, Tone, age, table};
use crate::tui::state::UiState;
use crate::view::{
    blind_spot_lines, conditions_line, finding_lines, has_own_errors, health_line, incident_lines, revision_glyph,
    row_label, running_version, trace_line,
};

const NARROWEST_WITH_REVISIONS: u16 = 110;

pub fn draw(canvas: &mut Canvas, area: Rect, ui: &UiState, release: &Row) {
    let side_width = if area.width >= NARROWEST_WITH_REVISIONS { area.width / 3 } else { 0 };
    let [main, side] = Layout::horizontal([Constraint::Fill(1), Constraint::Length(side_width)]).areas(area);
    let inner = inset(canvas.frame(main, &title(release), false), 1, 1);
    let mut text = inner;
    if let Some(conditions) = conditions_line(&release.conditions, ui.now) {
        let [rest, last] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(text);
        canvas.line(last, &conditions);
        text = rest;
    }
    if has_room_for_trace(release, text) {
        let [first, rest] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(text);
        canvas.line(first, &trace_line(release, first.width.into()));
        text = rest;
    }
    canvas.lines(text, &explanation(release, text));
    canvas.corner(main, &health_line(release));
    if side_width > 0 {
        let inner = canvas.frame(side, &Line::of(Tone::Strong, "Revisions"), false);
        for (index, line) in revision_lines(ui.revisions_of(&release.id), ui.now).iter().enumerate() {
            canvas.line(row(inner, index), line);
        }
    }
}

/// The releases and the evidence give way, so that the cause and the next step are always there.
pub fn draw_incident(canvas: &mut Canvas, area: Rect, ui: &UiState, incident: &ShownIncident) {
    let title = Line::of(Tone::Strong, "Incident").and(Tone::Dim, format!(" · {}", incident.root));
    let inner = inset(canvas.frame(area, &title, false), 1, 1);
    let mut lines = incident_lines(incident, ui.now);
    if has_own_errors(incident) {
        // One line for each release shows more of them.
        let last = lines.len().saturating_sub(1);
        lines.iter_mut().take(last).skip(1).for_each(|line| *line = line.clipped(inner.width.into()));
    }
    canvas.lines(inner, &within(lines, inner));
}

/// Leaves out as many of the lines between the first and the last as it takes.
fn within(mut lines: Vec<Line>, area: Rect) -> Vec<Line> {
    let room = usize::from(area.height);
    while lines.len() > 2 && wrapped_height(&lines, area.width, room) > room {
        lines.remove(lines.len() - 2);
    }
    // A long error must leave room for the next step.
    if let [first, last] = lines.as_mut_slice() {
        let rows = room.saturating_sub(wrapped_height(slice::from_ref(last), area.width, room)).max(room.div_ceil(2));
        *first = cut(first, area.width, rows);
    }
    lines
}

fn title(release: &Row) -> Line {
    let runs = running_version(release).map(|version| format!("runs {version}"));
    let chart = format!("chart {} {}", release.chart.name, release.chart.plain_version());
    let facts = [runs, Some(release.id.owner().into()), (!release.chart.name.is_empty()).then(|| chart.trim().into())];
    let name = Line::of(Tone::Strong, release.id.to_string());
    facts.into_iter().flatten().fold(name, |title, fact| title.and(Tone::Dim, format!(" · {fact}")))
}

/// The trace gives way to the cause and the next step.
fn has_room_for_trace(release: &Row, area: Rect) -> bool {
    let room = usize::from(area.height);
    let lines = release.findings.first().map(finding_lines).unwrap_or_default();
    let essential: Vec<Line> = [lines.first(), lines.last()].into_iter().flatten().cloned().collect();
    !release.trace.is_empty() && wrapped_height(&essential, area.width, room) < room
}

/// Evidence gives way first, so that the cause and the next step are always there.
fn explanation(release: &Row, area: Rect) -> Vec<Line> {
    let mut lines = match release.findings.first() {
        Some(worst) => within(finding_lines(worst), area),
        None => vec![verdict_without_findings(release)],
    };
    for finding in release.findings.iter().skip(1) {
        lines.extend(finding_lines(finding).into_iter().take(1));
    }
    lines.extend(blind_spot_lines(&release.blind_spots));
    lines
}

fn verdict_without_findings(release: &Row) -> Line {
    let verdict = if !release.why.is_empty() {
        &*release.why
    } else if release.is_examined() {
        "nothing wrong was found"
    } else {
        "not checked yet"
    };
    row_label(release).and(Tone::Plain, " ").hanging().and(Tone::Dim, format!(" {verdict}"))
}

fn revision_lines(revisions: &[Revision], now: Timestamp) -> Vec<Line> {
    let mut rows = Vec::new();
    // A revision that has not been read has no description of its change.
    for revision in revisions.iter().take_while(|revision| !revision.change.is_empty()) {
        let (glyph, tone) = revision_glyph(revision);
        rows.push(vec![
            Line::of(tone, format!("{glyph} {}", revision.number)),
            Line::of(Tone::Dim, age(revision.updated, now)),
            Line::plain(&revision.change),
        ]);
    }
    let older = revisions.len() - rows.len();
    let mut lines = table(rows, 1);
    if older > 0 {
        lines.push(Line::of(Tone::Dim, format!(" ⋯ {older} older")));
    }
    lines
}
