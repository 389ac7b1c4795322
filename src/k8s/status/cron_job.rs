//! The rule for a CronJob: its last run must have worked, and its next one must start.

use croner::Cron;
use croner::parser::CronParser;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::json::Json;
use crate::k8s::judgement::Judgement;
use crate::k8s::managed_fields::last_write;
use crate::text::stamp;

/// A run may be late by its own period, within these limits. The longer one covers a change to winter time.
const LEAST_DELAY: SignedDuration = SignedDuration::from_mins(2);
const MOST_DELAY: SignedDuration = SignedDuration::from_mins(70);

pub fn cron_job(object: &Value) -> Judgement {
    if object.flag("spec.suspend") {
        return Judgement::paused("it is suspended");
    }
    let (scheduled, worked) = (object.time("status.lastScheduleTime"), object.time("status.lastSuccessfulTime"));
    let record = worked.map_or("it has never worked".into(), |time| format!("it last worked at {}", stamp(time)));
    let missed = format!("it has missed a run of its schedule `{}`, and {record}", object.text("spec.schedule"));
    let is_running = !object.items("status.active").is_empty();
    let judgement = match (scheduled, worked) {
        (None, None) => Judgement::unjudged("it has not run yet"),
        (_, None) if is_running => Judgement::unjudged("it has a run open, and has never worked"),
        _ if is_running || worked >= scheduled => Judgement::ok(record),
        _ => return Judgement::broken(format!("its last run did not succeed, and {record}")),
    };
    // It skips runs on purpose while one lasts, and that Job has a deadline of its own.
    if is_running && object.text("spec.concurrencyPolicy") == "Forbid" {
        return judgement;
    }
    let changed = last_write(object, "spec").or(object.time("metadata.creationTimestamp"));
    match scheduled.max(worked).max(changed).and_then(|after| latest_start(object, scheduled, after)) {
        Some(deadline) => judgement.until(deadline, missed),
        None => judgement,
    }
}

/// The time by which another run must have started. It is `None` for a schedule that cannot be read or never comes.
fn latest_start(object: &Value, scheduled: Option<Timestamp>, after: Timestamp) -> Option<Timestamp> {
    let schedule = CronParser::builder().sloppy_ranges(true).build().parse(object.text("spec.schedule")).ok()?;
    let zones = match object.some_text("spec.timeZone") {
        Some(name) => vec![TimeZone::get(name).ok()?],
        None => possible_zones(&schedule, scheduled),
    };
    let due = zones.iter().try_fold(after, |latest, zone| Some(latest.max(next_run(&schedule, zone, after)?)))?;
    due.checked_add(due.duration_since(after).clamp(LEAST_DELAY, MOST_DELAY)).ok()
}

/// The controller's own zone is not published, but the time of the last run rules out most.
fn possible_zones(schedule: &Cron, scheduled: Option<Timestamp>) -> Vec<TimeZone> {
    let quarter_hours = -12 * 4..=14 * 4;
    let all = quarter_hours.filter_map(|quarters| Offset::from_seconds(quarters * 900).ok()).map(TimeZone::fixed);
    let fits = |zone: &TimeZone| {
        scheduled.is_some_and(|time| schedule.is_time_matching(&zone.to_datetime(time)).unwrap_or(false))
    };
    let (fitting, others): (Vec<_>, Vec<_>) = all.partition(fits);
    if fitting.is_empty() { others } else { fitting }
}

/// A time of day that the clocks skip or repeat is passed over, because Kubernetes may do so too.
fn next_run(schedule: &Cron, zone: &TimeZone, after: Timestamp) -> Option<Timestamp> {
    let mut times = schedule.iter_after(zone.to_datetime(after)).take(100);
    times.find_map(|time| zone.to_ambiguous_timestamp(time).unambiguous().ok())
}
