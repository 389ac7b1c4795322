//! The stages between a release's source and its pods, as one line or as a table.

use super::objects::objects_page;
use super::page::{Page, titled_table};
use crate::diagnose::{Stage, StageState, TraceStep};
use crate::flux::short_revision;
use crate::helm::Status;
use crate::session::Row;
use crate::text::{Line, Tone, one_line, table};

fn look(state: StageState) -> (&'static str, Tone) {
    match state {
        StageState::Ok => ("✔", Tone::Good),
        StageState::Waiting => ("◐", Tone::Accent),
        StageState::Stopped => ("✖", Tone::Bad),
        StageState::Unknown => ("?", Tone::Dim),
    }
}

/// `✔ Git a78b4e4 ─ ✔ apps ─ ✔ HelmRelease ─ ✔ chart 4.2.0 ─ ✖ revision 18 ─ ✔ objects ─ ✔ pods 3/3`.
///
/// If that is wider than `width`, stages that say nothing new are left out.
pub fn trace_line(row: &Row, width: usize) -> Line {
    let full = join_steps(row, |_| true);
    if full.width() <= width {
        return full;
    }
    let is_news = |step: &TraceStep| step.state != StageState::Ok && !is_unchecked(step);
    let shorter = join_steps(row, |step| {
        is_news(step) || !matches!(step.stage, Stage::HelmRelease | Stage::Objects | Stage::Chart)
    });
    if shorter.width() <= width {
        return shorter;
    }
    join_steps(row, |step| is_news(step) || step.stage == Stage::Workloads)
}

/// Many releases have nothing but workloads that could be judged.
fn is_unchecked(step: &TraceStep) -> bool {
    step.stage == Stage::Objects && step.state == StageState::Unknown
}

fn join_steps(row: &Row, is_shown: impl Fn(&TraceStep) -> bool) -> Line {
    let mut line = Line::default();
    for (index, step) in row.trace.iter().filter(|step| is_shown(step)).enumerate() {
        if index > 0 {
            line = line.and(Tone::Dim, " ─ ");
        }
        let (glyph, tone) = look(step.state);
        let label_tone = if step.state == StageState::Ok { Tone::Plain } else { tone };
        line = line.and(tone, glyph).and(label_tone, format!(" {}", short_label(step, row)).trim_end());
    }
    line
}

fn short_label(step: &TraceStep, row: &Row) -> String {
    let revision = step.revision.as_deref().unwrap_or_default();
    match step.stage {
        Stage::Source => {
            let kind = step.name.split(' ').next().unwrap_or_default().trim_end_matches("Repository");
            format!("{kind} {}", short_revision(revision).rsplit('@').next().unwrap_or_default())
        }
        Stage::Kustomization => step.name.rsplit('/').next().unwrap_or_default().into(),
        Stage::HelmRelease => "HelmRelease".into(),
        Stage::Chart => format!("chart {revision}"),
        // The newest revision is not to blame if it is a rollback, or if the attempt stored none.
        Stage::Revision if step.state == StageState::Stopped && row.status == Some(Status::Deployed) => "deploy".into(),
        Stage::Revision => format!("revision {revision}"),
        Stage::Objects => "objects".into(),
        Stage::Workloads => step.name.clone(),
    }
}

pub fn trace_and_objects(row: &Row) -> Vec<Line> {
    let mut lines = trace_table(row);
    lines.push(Line::default());
    lines.extend(objects_page(row).lines);
    lines
}

fn trace_table(row: &Row) -> Vec<Line> {
    let cells = |step: &TraceStep| {
        let (glyph, tone) = look(step.state);
        vec![
            Line::of(tone, format!("{glyph} {}", step.state)),
            Line::plain(step.stage.to_string()),
            Line::plain(&step.name),
            Line::plain(step.revision.as_deref().map_or("-".into(), short_revision)),
            Line::plain(one_line(&step.detail)),
        ]
    };
    titled_table(&["STATE", "STAGE", "NAME", "REVISION", "DETAIL"], row.trace.iter().map(cells))
}

/// The same for the dashboard, where each detail gets a line of its own so that it has room to wrap.
pub fn trace_page(row: &Row) -> Page {
    let cells = |step: &TraceStep| {
        let (glyph, tone) = look(step.state);
        vec![
            Line::of(tone, format!("{glyph} {}", step.stage)),
            Line::plain(&step.name),
            Line::of(Tone::Dim, step.revision.as_deref().map(short_revision).unwrap_or_default()),
        ]
    };
    let mut page = Page::default();
    for (step, line) in row.trace.iter().zip(table(row.trace.iter().map(cells).collect(), 0)) {
        page.push(line);
        let (_, tone) = look(step.state);
        page.push_text(if step.state == StageState::Ok { Tone::Dim } else { tone }, 4, &step.detail);
    }
    page
}
