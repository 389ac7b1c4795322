//! An upgrade loop: whether it still runs, which fields keep changing, and its revisions.

use jiff::Timestamp;
use serde_json::Value;

use super::findings::finding_lines;
use super::glyphs::revision_glyph;
use super::page::{Link, Page};
use crate::diagnose::{Code, Rhythm, checks};
use crate::diff::Change;
use crate::query::{ChangingField, LoopReport, Pruning, RevisionGroup};
use crate::redact::Redacted;
use crate::session::Row;
use crate::text::{Line, Tone, age, ago, count, span, table};

const ABOUT_LOOPS: [Code; 4] = [
    checks::upgrade_loop::CODE,
    checks::drift_fight::CODE,
    checks::contested_release::CODE,
    checks::unstable_render::CODE,
];
/// Fewer revisions than this have no rhythm to speak of.
const FEWEST_IN_LOOP: usize = 3;

pub fn loop_page(report: &Redacted<LoopReport>, now: Timestamp) -> Page {
    let row = &report.row;
    let can_run = report.total >= FEWEST_IN_LOOP && !row.is_suspended();
    let running = report.rhythm.filter(|rhythm| can_run && !rhythm.has_stopped(now));
    let mut page = Page::default();
    page.push(verdict(report, running, now));
    if let Some(sentence) = report.pruning.and_then(|pruning| describe_pruning(pruning, running)) {
        page.push(Line::indent(2).and(Tone::Dim, sentence));
    }
    for finding in row.findings.iter().filter(|finding| ABOUT_LOOPS.contains(&finding.code)) {
        page.push_blank();
        page.lines.extend(finding_lines(finding));
    }

    page.heading("Fields that keep changing");
    page.lines.extend(table(report.fields.iter().map(field_cells).collect(), 2));
    if report.fields.is_empty() {
        let why = if report.total > 1 { "these revisions are identical" } else { "there are no revisions to compare" };
        page.push(Line::indent(2).and(Tone::Dim, format!("None: {why}.")));
    }

    page.heading(&format!("Revisions ({} seen)", report.total));
    let link = |group: &RevisionGroup| Some(Link::Revision(row.id.clone(), group.newest.number));
    page.push_table(report.groups.iter().map(|group| (group_cells(group, now), link(group))).collect(), 2);
    page
}

fn verdict(report: &LoopReport, running: Option<Rhythm>, now: Timestamp) -> Line {
    let last = ago(report.last_at, now);
    if running.is_none() && has_loop_without_revisions(&report.row) {
        return Line::of(Tone::Bad, "↻ Running").and(Tone::Plain, "  Helm's history does not show this loop");
    }
    match running {
        Some(rhythm) if rhythm.is_late(now) => {
            let every = span(rhythm.cadence);
            let detail = format!("  the last revision came {last}, and they came every {every}; it may have stopped");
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
        Pruning::Done { revision } => Some(format!(
            "Helm has pruned the last good revision, {revision}. While hrtop is running, you can still compare \
            it and roll back to it."
        )),
        Pruning::Coming { revision, upgrades_left } => {
            let wait = span(running?.cadence * i32::try_from(upgrades_left).unwrap_or(1));
            let upgrades = count(upgrades_left, "more upgrade");
            Some(format!(
                "Helm will prune the last good revision, {revision}, after {upgrades} (about {wait}). hrtop \
                keeps a copy while it is running."
            ))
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
    let RevisionGroup { newest, oldest, size } = group;
    let (glyph, tone) = revision_glyph(newest);
    let mut numbers = newest.number.to_string();
    let mut change = Line::plain(&newest.change);
    if *size > 1 {
        numbers += &format!("…{oldest}");
        change = change.and(Tone::Warn, format!("  ×{size}"));
    }
    vec![Line::of(tone, glyph), Line::of(Tone::Strong, numbers), Line::of(Tone::Dim, age(newest.updated, now)), change]
}
