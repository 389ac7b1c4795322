//! A plan, before it is confirmed and as it runs, and the journal of those that have run.

use jiff::Timestamp;

use super::findings::blind_spot_lines;
use super::page::{Link, Page, ROWS_OF_A_MESSAGE};
use crate::action::{JournalEntry, Plan, ReleaseOutcome, Report, RunPhase, StepEffect, StepReport, StepStatus, Verb};
use crate::diff::Sentence;
use crate::redact::Redacted;
use crate::text::{Line, Tone, age, count, some_of, table};

/// A plan of this many steps fits any screen.
const SHORT_PLAN: usize = 8;
/// A step that takes more rows than this is cut.
const ROWS_OF_A_STEP: usize = 2;
const BOOKKEEPING_NAMED: usize = 3;
/// A plan of no more steps than this lists its unchanged objects too.
const TINY_PLAN: usize = 3;

/// A plan that has yet to be confirmed. Warnings come first, so that no one has to scroll to them.
pub fn plan_page(plan: &Redacted<Plan>) -> Page {
    let steps = StepReport::all_of(plan);
    let mut page = Page::from_iter(outcome_lines(plan, &steps));
    if plan.steps.len() > SHORT_PLAN {
        page.lines.extend(main_effects(plan));
    }
    for warning in &plan.warnings {
        // Nobody may confirm a warning of which they have seen a part.
        page.push_within_rows(warning_line(Tone::Warn, warning), usize::MAX);
    }
    page.lines.extend(plan.notes.iter().map(|note| Line::of(Tone::Dim, "i ").hanging().and(Tone::Plain, note)));
    for sentence in &plan.outlook {
        page.push(Line::of(Tone::Accent, "Afterwards: ").hanging().and(Tone::Plain, sentence));
    }
    page.lines.extend(blind_spot_lines(&plan.blind_spots));
    push_steps(&mut page, plan, &steps);
    page
}

/// A plan that is running or has ended. The warnings that were read before it was confirmed go last.
pub fn run_page(report: &Redacted<Report>) -> Page {
    let old = &report.plan.warnings;
    let mut page = Page::from_iter(outcome_lines(&report.plan, &report.steps));
    page.lines.extend(report.warnings.iter().map(|warning| warning_line(Tone::Warn, warning)));
    page.lines.extend(blind_spot_lines(&report.blind_spots));
    push_steps(&mut page, &report.plan, &report.steps);
    if !old.is_empty() {
        page.lines.extend([Line::default(), Line::of(Tone::Dim, "Before you confirmed, the plan warned:")]);
        page.lines.extend(old.iter().map(|warning| warning_line(Tone::Dim, warning)));
    }
    page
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

/// The steps come in the order in which they run. Those that change nothing do not run, and are counted at the end.
fn push_steps(page: &mut Page, plan: &Plan, steps: &[StepReport]) {
    if !page.lines.is_empty() {
        page.push_blank();
    }
    let is_idle = |step: &&StepReport| {
        steps.len() > TINY_PLAN && step.verb == Verb::Unchanged && step.status != StepStatus::Failed
    };
    let (idle, running): (Vec<&StepReport>, Vec<&StepReport>) = steps.iter().partition(is_idle);
    let is_for_several = plan.parts.len() > 1;
    let goes_with = |one: &&StepReport, other: &&StepReport| match (is_minor(one), is_minor(other)) {
        (true, true) => one.status == other.status,
        (false, false) => is_for_several && is_shared(one, other),
        (true, false) | (false, true) => false,
    };
    let groups = Vec::from_iter(running.chunk_by(goes_with));
    let home_namespace = plan.parts.first().and_then(|part| part.name.split('/').next());
    let own_cells = |step: &&StepReport| cells(step, is_for_several || Some(step.namespace.as_str()) != home_namespace);
    let in_full = |steps: &[&StepReport]| table(steps.iter().map(own_cells).collect(), 0);

    let major = groups.iter().filter_map(|group| match group {
        [step, ..] if is_minor(step) => None,
        [step] => Some(own_cells(step)),
        [step, ..] => {
            let objects = Line::plain(count(group.len(), "HelmRelease"));
            Some(vec![status_label(step.status), verb_label(step.verb), objects, Line::of(Tone::Dim, &step.detail)])
        }
        [] => None,
    });
    let mut major_lines = table(major.collect(), 0).into_iter();
    for group in groups {
        let Some(first) = group.first() else { continue };
        if is_minor(first) {
            page.push_hiding(minor_line(first.status, group), in_full(group));
        } else if let Some(line) = major_lines.next() {
            let rows = if first.status == StepStatus::Failed { ROWS_OF_A_MESSAGE } else { ROWS_OF_A_STEP };
            page.push_within_rows(line, rows);
        }
    }
    if !idle.is_empty() {
        page.push_hiding(Line::of(Tone::Dim, format!("⋯ {} unchanged", count(idle.len(), "object"))), in_full(&idle));
    }
    if plan.is_empty() {
        page.push(Line::of(Tone::Good, "There is nothing to do."));
    }
}

/// Bookkeeping, or a change of version labels alone. What a wait has come to, and any failure, is never minor.
fn is_minor(step: &StepReport) -> bool {
    match step.status {
        StepStatus::Running | StepStatus::Failed => false,
        StepStatus::Done => step.verb == Verb::Record || step.only_relabels,
        StepStatus::Planned | StepStatus::NotDone => {
            matches!(step.verb, Verb::Record | Verb::Wait) || step.only_relabels
        }
    }
}

fn minor_line(status: StepStatus, steps: &[&StepReport]) -> Line {
    let mut parts: Vec<String> = Vec::new();
    for alike in steps.chunk_by(|one, other| one.only_relabels && other.only_relabels) {
        let part = match alike.first() {
            Some(step) if step.only_relabels => {
                format!("update only the version labels of {}", count(alike.len(), "object"))
            }
            Some(step) if step.verb == Verb::Wait && step.detail.starts_with("until") => {
                format!("wait {}", step.detail)
            }
            Some(step) => step.detail.to_string(),
            None => continue,
        };
        if !parts.contains(&part) {
            parts.push(part);
        }
    }
    if parts.len() > BOOKKEEPING_NAMED {
        parts = vec![format!("{} of bookkeeping, waiting and version labels", count(steps.len(), "step"))];
    }
    let cells = vec![status_label(status), Line::of(Tone::Dim, format!("⋯ {}", parts.join("; ")))];
    table(vec![cells], 0).pop().unwrap_or_default()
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
