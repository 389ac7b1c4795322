//! A plan, before it is confirmed and as it runs.

use super::blind_spot_lines;
use crate::action::{Plan, Status, Step, Verb};
use crate::text::{Line, Tone, count, some_of, table};

/// A plan of this many steps fits any screen.
const SHORT_PLAN: usize = 8;

fn cells(step: &Step, shows_namespace: bool) -> Vec<Line> {
    let status = match step.status {
        Status::Planned => Line::default(),
        Status::Running => Line::of(Tone::Accent, "◐ running"),
        Status::Done => Line::of(Tone::Good, "✔ done"),
        Status::Failed => Line::of(Tone::Bad, "✖ failed"),
        Status::NotDone => Line::of(Tone::Warn, "· not done"),
    };
    let tone = match step.verb {
        Verb::Delete | Verb::Forget => Tone::Bad,
        Verb::Keep | Verb::Detach | Verb::Create | Verb::Restore | Verb::Resume | Verb::HandBack => Tone::Good,
        Verb::Gone | Verb::Unchanged | Verb::Record | Verb::Wait => Tone::Dim,
        _ => Tone::Warn,
    };
    // A record's name is long, and its detail says which revision it is.
    let object = if step.object.contains("/sh.helm.release.") {
        step.object.replace("sh.helm.release.v1.", "…")
    } else {
        step.object.clone()
    };
    let place =
        if shows_namespace && !step.namespace.is_empty() { format!(" in {}", step.namespace) } else { String::new() };
    vec![
        status,
        Line::of(tone, step.verb.to_string()),
        Line::plain(object).and(Tone::Dim, place),
        Line::of(Tone::Dim, &step.detail),
    ]
}

pub fn step_line(step: &Step) -> Line {
    table(vec![cells(step, true)], 0).pop().unwrap_or_default()
}

/// What matters most in a long plan, so that none of it is confirmed unseen below the fold.
fn gist(plan: &Plan) -> Line {
    let objects = |is_it: fn(&Step) -> bool| plan.steps.iter().filter(move |step| is_it(step)).map(|step| &step.object);
    let parts = [
        ("deletes", Tone::Bad, some_of(objects(|step| step.verb == Verb::Delete), 2)),
        ("restarts", Tone::Warn, some_of(objects(|step| step.restarts_pods), 2)),
        ("runs", Tone::Warn, some_of(objects(|step| step.verb == Verb::Hook), 2)),
        ("keeps", Tone::Good, some_of(objects(|step| matches!(step.verb, Verb::Keep | Verb::Detach)), 2)),
    ];
    let add = |line: Line, (verb, tone, objects): (&str, Tone, String)| {
        let separator = if line.spans.is_empty() { "" } else { " · " };
        line.and(Tone::Dim, separator).and(tone, verb).and(Tone::Plain, format!(" {objects}"))
    };
    parts.into_iter().filter(|(.., objects)| !objects.is_empty()).fold(Line::default(), add)
}

/// Warnings come first, so that no one has to scroll to them.
pub fn plan_lines(plan: &Plan) -> Vec<Line> {
    let mut lines: Vec<Line> =
        plan.warnings.iter().map(|warning| Line::of(Tone::Warn, "▲ ").hanging().and(Tone::Warn, warning)).collect();
    lines.extend(blind_spot_lines(&plan.blind_spots));
    let is_long = plan.steps.len() > SHORT_PLAN && plan.steps.iter().all(|step| step.status == Status::Planned);
    lines.splice(0..0, Some(gist(plan)).filter(|gist| is_long && gist.width() > 0));
    lines.extend((!lines.is_empty()).then(Line::default));
    let is_dull = |step: &&Step| step.verb == Verb::Unchanged && step.status != Status::Failed && plan.steps.len() > 3;
    let (dull, shown): (Vec<&Step>, Vec<&Step>) = plan.steps.iter().partition(is_dull);
    let home = plan.releases.first().and_then(|release| release.split('/').next());
    lines.extend(table(shown.into_iter().map(|step| cells(step, Some(step.namespace.as_str()) != home)).collect(), 0));
    lines.extend(
        (!dull.is_empty()).then(|| Line::of(Tone::Dim, format!("⋯ {} unchanged", count(dull.len(), "object")))),
    );
    lines.extend(plan.is_empty().then(|| Line::of(Tone::Good, "There is nothing to do.")));
    lines
}
