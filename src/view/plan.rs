//! A plan, before it is confirmed and as it runs, and the journal of those that have run.

use jiff::Timestamp;

use super::findings::blind_spot_lines;
use super::page::{Link, Page};
use crate::action::{JournalEntry, Plan, ReleaseOutcome, Report, RunPhase, StepEffect, StepReport, StepStatus, Verb};
use crate::diff::Sentence;
use crate::redact::Redacted;
use crate::text::{Line, Tone, age, count, some_of, table};

/// A plan of this many steps fits any screen.
const SHORT_PLAN: usize = 8;
/// A plan of no more steps than this lists its unchanged objects too.
const TINY_PLAN: usize = 3;

/// A plan that has yet to be confirmed. Warnings come first, so that no one has to scroll to them.
pub fn plan_lines(plan: &Redacted<Plan>) -> Vec<Line> {
    let mut steps = StepReport::all_of(plan);
    let mut lines = outcome_lines(plan, &steps);
    if plan.steps.len() > SHORT_PLAN {
        lines.extend(main_effects(plan));
    }
    lines.extend(plan.warnings.iter().map(|warning| warning_line(Tone::Warn, warning)));
    lines.extend(plan.notes.iter().map(|note| Line::of(Tone::Dim, "i ").hanging().and(Tone::Plain, note)));
    for sentence in &plan.outlook {
        lines.push(Line::of(Tone::Accent, "Afterwards: ").hanging().and(Tone::Plain, sentence));
    }
    lines.extend(blind_spot_lines(&plan.blind_spots));
    if !lines.is_empty() {
        lines.push(Line::default());
    }
    // What only touches labels must not push a real change off screen.
    steps.sort_by_key(|step| step.only_relabels);
    lines.extend(step_table(plan, &steps));
    lines
}

/// A plan that is running or has ended. The warnings that were read before it was confirmed go last.
pub fn run_lines(report: &Redacted<Report>) -> Vec<Line> {
    let old = &report.plan.warnings;
    let mut lines = outcome_lines(&report.plan, &report.steps);
    lines.extend(report.warnings.iter().map(|warning| warning_line(Tone::Warn, warning)));
    lines.extend(blind_spot_lines(&report.blind_spots));
    if !lines.is_empty() {
        lines.push(Line::default());
    }
    lines.extend(step_table(&report.plan, &report.steps));
    if !old.is_empty() {
        lines.extend([Line::default(), Line::of(Tone::Dim, "Before you confirmed, the plan warned:")]);
        lines.extend(old.iter().map(|warning| warning_line(Tone::Dim, warning)));
    }
    lines
}

/// A line for each release, in a plan whose releases succeed or fail one by one.
pub fn outcome_lines(plan: &Plan, steps: &[StepReport]) -> Vec<Line> {
    let cells =
        |it: ReleaseOutcome| vec![status_label(it.status), Line::of(Tone::Strong, it.name), Line::plain(it.detail)];
    table(ReleaseOutcome::all_of(plan, steps).into_iter().map(cells).collect(), 0)
}

fn warning_line(tone: Tone, warning: &Sentence) -> Line {
    Line::of(tone, "▲ ").hanging().and(tone, warning)
}

fn step_table(plan: &Plan, steps: &[StepReport]) -> Vec<Line> {
    let home_namespace = plan.parts.first().and_then(|part| part.name.split('/').next());
    let is_for_several = plan.parts.len() > 1;
    let mut rows = Vec::new();
    let mut folded = 0;
    for alike in steps.chunk_by(|one, other| is_for_several && is_shared(one, other)) {
        let Some(step) = alike.first() else { continue };
        if steps.len() > TINY_PLAN && step.verb == Verb::Unchanged && step.status != StepStatus::Failed {
            folded += alike.len();
        } else if alike.len() > 1 {
            let objects = Line::plain(count(alike.len(), "HelmRelease"));
            rows.push(vec![
                status_label(step.status),
                verb_label(step.verb),
                objects,
                Line::of(Tone::Dim, &step.detail),
            ]);
        } else {
            let is_elsewhere = Some(step.namespace.as_str()) != home_namespace;
            rows.push(cells(step, is_elsewhere || is_for_several));
        }
    }
    let mut lines = table(rows, 0);
    if folded > 0 {
        lines.push(Line::of(Tone::Dim, format!("⋯ {} unchanged", count(folded, "object"))));
    }
    if plan.is_empty() {
        lines.push(Line::of(Tone::Good, "There is nothing to do."));
    }
    lines
}

pub fn step_line(step: &StepReport) -> Line {
    table(vec![cells(step, true)], 0).pop().unwrap_or_default()
}

/// Whether two releases have the same step, so that it is shown once.
fn is_shared(one: &StepReport, other: &StepReport) -> bool {
    let is_on_helm_release = |step: &StepReport| {
        step.object.starts_with("HelmRelease/") && step.effect.is_none() && step.verb != Verb::Update
    };
    is_on_helm_release(one)
        && is_on_helm_release(other)
        && (one.verb, one.status, &one.detail) == (other.verb, other.status, &other.detail)
}

fn verb_label(verb: Verb) -> Line {
    Line::of(verb_tone(verb), verb.to_string())
}

fn status_label(status: StepStatus) -> Line {
    match status {
        StepStatus::Planned => Line::default(),
        StepStatus::Running => Line::of(Tone::Accent, "◐ running"),
        StepStatus::Done => Line::of(Tone::Good, "✔ done"),
        StepStatus::Failed => Line::of(Tone::Bad, "✖ failed"),
        StepStatus::NotDone => Line::of(Tone::Warn, "· not done"),
    }
}

fn cells(step: &StepReport, shows_namespace: bool) -> Vec<Line> {
    // A record's name is long, and its detail says which revision it is.
    let mut object = Line::plain(step.object.replace("/sh.helm.release.v1.", "/…"));
    if shows_namespace && !step.namespace.is_empty() {
        object = object.and(Tone::Dim, format!(" in {}", step.namespace));
    }
    vec![status_label(step.status), verb_label(step.verb), object, Line::of(Tone::Dim, &step.detail)]
}

fn verb_tone(verb: Verb) -> Tone {
    match verb {
        Verb::Delete | Verb::Replace | Verb::Forget => Tone::Bad,
        Verb::Keep | Verb::Detach | Verb::Protect | Verb::Create | Verb::Restore | Verb::Resume | Verb::HandBack => {
            Tone::Good
        }
        Verb::Gone | Verb::Unchanged | Verb::Record | Verb::Wait => Tone::Dim,
        Verb::Suspend
        | Verb::Hold
        | Verb::Reconcile
        | Verb::Hook
        | Verb::Update
        | Verb::HandOver
        | Verb::Unlock
        | Verb::Restart => Tone::Warn,
    }
}

/// What matters most in a long plan, so that none of it is confirmed unseen below the fold.
fn main_effects(plan: &Plan) -> Option<Line> {
    let mut parts = Vec::new();
    for (effect, verb, tone) in [
        (StepEffect::Deletes, "deletes", Tone::Bad),
        (StepEffect::RestartsPods, "restarts", Tone::Warn),
        (StepEffect::RunsHook, "runs", Tone::Warn),
        (StepEffect::Keeps, "keeps", Tone::Good),
    ] {
        let steps = plan.steps.iter().filter(|step| step.effect == Some(effect));
        let objects = some_of(steps.map(|step| &step.object), 2);
        if !objects.is_empty() {
            parts.push(Line::of(tone, verb).and(Tone::Plain, format!(" {objects}")));
        }
    }
    parts.into_iter().reduce(|line, part| line.and(Tone::Dim, " · ").append(part))
}

pub fn journal_page(entries: &Redacted<Vec<JournalEntry>>, is_readonly: bool, now: Timestamp) -> Page {
    let mut page = Page::default();
    if entries.is_empty() {
        page.push(Line::of(Tone::Dim, "Nothing has been done from this machine yet."));
    }
    page.push_table(entries.iter().map(|entry| table_row(entry, entries, is_readonly, now)).collect(), 0);
    page
}

fn table_row(
    entry: &JournalEntry,
    journal: &[JournalEntry],
    is_readonly: bool,
    now: Timestamp,
) -> (Vec<Line>, Option<Link>) {
    let outcome = match entry.phase {
        RunPhase::Done => Line::of(Tone::Good, "✔ done"),
        RunPhase::Failed => Line::of(Tone::Bad, "✖ failed"),
        RunPhase::Started => Line::of(Tone::Warn, "◐ unfinished"),
    };
    let mut what = Line::of(Tone::Strong, &entry.title);
    if let Some(error) = &entry.error {
        what = what.and(Tone::Bad, format!(": {error}"));
    }
    let mut link = None;
    if entry.restorable_backup().is_some() && journal.iter().any(|other| other.has_restored(entry)) {
        what = what.and(Tone::Dim, "  (undone)");
    } else if let Some(backup) = entry.restorable_backup()
        && !is_readonly
    {
        what = what.and(Tone::Accent, "  (can be undone)");
        link = Some(Link::Backup { path: backup.into(), context: entry.context.clone() });
    }
    let when = Line::of(Tone::Dim, age(Some(entry.time), now));
    (vec![when, outcome, Line::plain(&entry.user), Line::plain(&entry.context), what], link)
}
