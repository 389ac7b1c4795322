//! An upgrade loop: whether it still runs, its revisions and their triggers, and what stands above its newest diff.

use jiff::Timestamp;
use serde_json::Value;

use super::findings::finding_lines;
use super::glyphs::revision_glyph;
use super::page::{Link, Page};
use super::revision_strip::RevisionStrip;
use crate::diagnose::{Code, Rhythm, checks};
use crate::diff::{Change, Diff};
use crate::query::{ChangingField, LoopReport, Pruning, RevisionGroup};
use crate::redact::Redacted;
use crate::session::Row;
use crate::text::{Line, Tone, age, ago, span, table};

const ABOUT_LOOPS: [Code; 4] = [
    checks::upgrade_loop::CODE,
    checks::drift_fight::CODE,
    checks::contested_release::CODE,
    checks::unstable_render::CODE,
];
/// Fewer revisions than this have no rhythm to speak of.
const FEWEST_IN_LOOP: usize = 3;

/// The lists above a diff leave most of a small screen to it.
const GROUPS_ABOVE_DIFF: usize = 3;
const FIELDS_ABOVE_DIFF: usize = 1;
/// The width that is copied and saved.
const COPIED_WIDTH: usize = 80;

/// What the diff under the strip compares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoopComparison {
    /// The newest two.
    Revisions,
    /// Those are the same, and the live objects differ from them.
    Live,
}

pub fn loop_page(
    report: &Redacted<LoopReport>,
    compared: Result<(LoopComparison, &Redacted<Diff>), &Redacted<String>>,
    now: Timestamp,
) -> Page {
    let row = &report.row;
    let can_run = report.total >= FEWEST_IN_LOOP && !row.is_suspended();
    let running = report.rhythm.filter(|rhythm| can_run && !rhythm.has_stopped(now));
    let has_diff = compared.is_ok_and(|(_, diff)| diff.has_differences());
    let mut page = Page::default();
    page.push(verdict(report, running, now));
    if !report.marks.is_empty() {
        let is_busy = row.status.is_some_and(|status| status.is_in_flight());
        let strip = RevisionStrip::new(&report.marks, report.rhythm.map(|rhythm| rhythm.cadence), is_busy, now);
        let for_numbers = strip.clone();
        page.push_fitted(strip.marks_line(COPIED_WIDTH), move |width| strip.marks_line(width));
        page.push_fitted(for_numbers.numbers_line(COPIED_WIDTH), move |width| for_numbers.numbers_line(width));
    }
    let link = |group: &RevisionGroup| Some(Link::Revision(row.id.clone(), group.newest.number));
    let groups = report.groups.iter().map(|group| (group_cells(group, now), link(group)));
    push_some(&mut page, groups.collect(), if has_diff { GROUPS_ABOVE_DIFF } else { usize::MAX }, "before these");
    // A field that has changed once is in the diff.
    let fields = report.fields.iter().filter(|field| field.times > 1).map(|field| (field_cells(field), None));
    push_some(&mut page, fields.collect(), FIELDS_ABOVE_DIFF, "that keep changing");
    if let Some(sentence) = report.pruning.and_then(|pruning| describe_pruning(pruning, running)) {
        page.push(Line::of(Tone::Dim, sentence));
    }
    let about_loops = row.findings.iter().filter(|finding| ABOUT_LOOPS.contains(&finding.code));
    for finding in about_loops.take(if has_diff { 1 } else { usize::MAX }) {
        let mut lines = finding_lines(finding);
        // The strip and the diff are its evidence.
        page.lines.extend(if has_diff { lines.split_off(lines.len().saturating_sub(1)) } else { lines });
    }
    match compared {
        Ok((LoopComparison::Revisions, _)) => page.push_blank(),
        Ok((LoopComparison::Live, _)) => {
            page.heading("The newest two revisions are the same, and the live objects differ:")
        }
        Err(error) => page.push(Line::of(Tone::Warn, "? ").hanging().and(Tone::Plain, error.as_str())),
    }
    page
}

/// Adds the first rows of a table, and hides the others.
fn push_some(page: &mut Page, mut rows: Vec<(Vec<Line>, Option<Link>)>, shown: usize, others: &str) {
    let all = table(rows.iter().map(|(cells, _)| cells.clone()).collect(), 0);
    // The line that would hide a single row can as well be that row.
    let shown = if rows.len() == shown.saturating_add(1) { rows.len() } else { shown.min(rows.len()) };
    rows.truncate(shown);
    page.push_unwrapped_table(rows);
    let hidden = Vec::from_iter(all.into_iter().skip(shown));
    if !hidden.is_empty() {
        page.push_hiding(Line::of(Tone::Dim, format!("⋯ {} more {others}", hidden.len())), hidden);
    }
}

fn verdict(report: &LoopReport, running: Option<Rhythm>, now: Timestamp) -> Line {
    let last = ago(report.marks.first().map(|newest| newest.time), now);
    if running.is_none() && has_loop_without_revisions(&report.row) {
        return Line::of(Tone::Bad, "↻ Running").and(Tone::Plain, "  Helm's history does not show this loop");
    }
    match running {
        Some(rhythm) if rhythm.is_late(now) => {
            let every = span(rhythm.cadence);
            let clears = span(rhythm.time_until_stopped(now));
            let detail = format!("  revisions came every {every}, the last {last}; it counts as stopped in {clears}");
            Line::of(Tone::Warn, "◐ Quiet").and(Tone::Plain, detail)
        }
        Some(rhythm) if rhythm.per_hour() > 0 => {
            let every = span(rhythm.cadence);
            let detail = format!("  a revision every {every} ({} an hour), the last {last}", rhythm.per_hour());
            Line::of(Tone::Bad, "↻ Running").and(Tone::Plain, detail)
        }
        _ => {
            let lead = if report.row.is_suspended() { "it is suspended, and " } else { "" };
            Line::of(Tone::Good, "✔ Stopped").and(Tone::Plain, format!("  {lead}the last revision came {last}"))
        }
    }
}

fn has_loop_without_revisions(row: &Row) -> bool {
    row.finding(checks::upgrade_loop::CODE).is_some() || row.finding(checks::drift_fight::CODE).is_some()
}

fn describe_pruning(pruning: Pruning, running: Option<Rhythm>) -> Option<String> {
    match pruning {
        Pruning::Done { revision } => {
            Some(format!("Helm has pruned the last good revision, {revision}; this hrtop can still roll back to it."))
        }
        Pruning::Coming { revision, upgrades_left } => {
            let wait = span(running?.cadence * i32::try_from(upgrades_left).unwrap_or(1));
            Some(format!("Helm prunes the last good revision, {revision}, in about {wait}; hrtop keeps a copy."))
        }
    }
}

fn field_cells(field: &ChangingField) -> Vec<Line> {
    let brief = |value: &Value| Change::brief(value).unwrap_or_else(|| "…".into());
    let first = field.changes.first().map(|change| &change.before);
    let values: Vec<String> = first.into_iter().chain(field.changes.iter().map(|it| &it.after)).map(brief).collect();
    vec![
        Line::of(Tone::Warn, format!("{}×", field.times)),
        Line::of(Tone::Strong, &field.name),
        Line::plain(values.join(" → ")),
    ]
}

fn group_cells(group: &RevisionGroup, now: Timestamp) -> Vec<Line> {
    let RevisionGroup { newest, trigger, oldest, size } = group;
    let (glyph, tone) = revision_glyph(newest);
    let mut numbers = newest.number.to_string();
    let mut change = Line::plain(&newest.change);
    if *size > 1 {
        numbers += &format!("…{oldest}");
        change = change.and(Tone::Warn, format!("  ×{size}"));
    }
    let number = Line::of(tone, glyph).and(Tone::Strong, format!(" {numbers}"));
    vec![number, Line::of(Tone::Dim, age(newest.updated, now)), Line::of(Tone::Accent, trigger), change]
}
