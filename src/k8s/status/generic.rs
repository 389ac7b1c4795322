//! The rule for a kind that has none of its own. It reads conditions, and fields such as `phase` and `health`.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::words::{Meaning, meaning_of};
use crate::json::{Json, is_empty, plain};
use crate::k8s::judgement::{GRACE, Judgement, STARTUP};
use crate::k8s::managed_fields::last_write;

/// Databases and cloud resources take this long to be made or upgraded.
const LONG_OPERATION: Duration = Duration::from_secs(1800);
/// Something that has been ready may stop being so for this long, as it does in a failover.
const INTERRUPTION: Duration = Duration::from_secs(60);

/// The conditions that speak for the whole object. Others count only if they name a failure.
const SUMMARIES: [&str; 11] = [
    "Ready",
    "Available",
    "Healthy",
    "Synced",
    "Reconciled",
    "Succeeded",
    "Established",
    "Accepted",
    "Programmed",
    "Installed",
    "ResolvedRefs",
];
/// These give a decision, which time does not change.
const VERDICTS: [&str; 2] = ["Accepted", "ResolvedRefs"];
/// Where an item of a list in the status says which part it is about.
const PART_NAMES: [&str; 3] = ["parentRef.name", "ancestorRef.name", "name"];
/// A field whose name ends in one of these holds a word for the object's state.
const STATE_FIELDS: [&str; 5] = ["phase", "state", "status", "health", "result"];
const READY_FIELDS: [&str; 4] = ["ready", "readyToUse", "healthy", "available"];
const ERROR_FIELDS: [&str; 7] =
    ["error", "errors", "errorMessage", "errorDescription", "lastError", "failureMessage", "failureReason"];
const MESSAGE_FIELDS: [&str; 5] = ["message", "reason", "phaseReason", "lastMessage", "description"];

/// One thing that the status says.
struct Signal {
    meaning: Meaning,
    /// The condition or the field, with its value.
    headline: String,
    message: String,
    since: Option<Timestamp>,
    /// It may be about a part of the object or about its past, so a sign of success that is not weak outweighs it.
    is_weak: bool,
}

impl Signal {
    fn new(meaning: Meaning, headline: String) -> Self {
        Self { meaning, headline, message: String::new(), since: None, is_weak: false }
    }
}

pub fn generic(object: &Value) -> Judgement {
    if let Some(field) = ["spec.suspend", "spec.paused"].into_iter().find(|field| object.flag(field)) {
        return Judgement::paused(format!("{field} is true"));
    }
    let mut signals = of_conditions(object);
    signals.extend(of_fields(object.at("status"), "status"));
    signals.extend(of_replicas(object));
    let has = |is_success: bool, is_weak: bool| {
        signals.iter().any(|signal| (signal.meaning == Meaning::Success) == is_success && signal.is_weak == is_weak)
    };
    if has(true, false) {
        signals.retain(|signal| !signal.is_weak);
    } else if has(true, true) && !has(false, false) && signals.iter().any(|signal| signal.meaning == Meaning::Progress)
    {
        // Nothing says whether the parts that are not done ever will be.
        return Judgement::unjudged("some of its conditions hold, and none speaks for the whole");
    }
    // An object that has been paused often says that it is not ready, too.
    let worst = signals.into_iter().min_by_key(|signal| (signal.meaning, signal.message.is_empty()));
    // Many controllers note a generation only once they have succeeded with it.
    if worst.as_ref().is_none_or(|worst| worst.meaning == Meaning::Success)
        && let Some(behind) = unseen_change(object)
    {
        return behind;
    }
    match worst {
        Some(signal) => conclude(object, signal),
        None if is_empty(object.at("status")) => Judgement::unjudged("reports no status"),
        None => Judgement::unjudged("its status says nothing that hrtop understands"),
    }
}

fn conclude(object: &Value, signal: Signal) -> Judgement {
    let Signal { meaning, headline, message, since, .. } = signal;
    let created = object.time("metadata.creationTimestamp");
    let since = since.or_else(|| last_write(object, "status"));
    let is_new =
        since.zip(created).is_some_and(|(since, created)| since.duration_since(created).unsigned_abs() < GRACE);
    let patience = match meaning {
        Meaning::Success => return Judgement::ok(headline),
        Meaning::Pause => return Judgement::paused(headline),
        Meaning::Progress => LONG_OPERATION,
        Meaning::Lack if is_new => STARTUP,
        Meaning::Lack => INTERRUPTION,
        Meaning::Failure => GRACE,
    };
    let detail = with_message(headline, &message);
    if since.is_none() && meaning != Meaning::Progress {
        return Judgement::broken(detail);
    }
    Judgement::waiting(detail).since(since).for_at_most(patience)
}

pub fn unseen_change(object: &Value) -> Option<Judgement> {
    let observed = object.int("status.observedGeneration").or(object.condition("Ready").int("observedGeneration"))?;
    let behind = Judgement::waiting("its controller has not seen the change yet").since(last_write(object, "spec"));
    (observed < object.int("metadata.generation")?).then(|| behind.for_at_most(STARTUP))
}

/// Its own conditions, and those that it has for each of its parts, such as the parents of a route.
fn of_conditions(object: &Value) -> Vec<Signal> {
    // Other lists may be about the past, so they count only where nothing speaks for the whole.
    let has_own = !object.items("status.conditions").is_empty();
    let lists = object.entries("status").filter(|(key, _)| !has_own || *key == "listeners");
    let parts = lists.map(|(_, list)| list.items(""));
    // A controller leaves its last word on a parent that the spec no longer names.
    let generation = object.int("metadata.generation");
    let is_current = |part: &&Value| {
        part.items("conditions")
            .iter()
            .all(|it| it.int("observedGeneration").is_none_or(|seen| Some(seen) >= generation))
    };
    let mut signals = Vec::new();
    let own = object.at("status");
    for holder in std::iter::once(own).chain(parts.flatten().filter(is_current)) {
        let mut seen = Vec::new();
        let part = PART_NAMES.iter().find_map(|path| holder.some_text(path)).filter(|_| !std::ptr::eq(holder, own));
        let name_part = |signal: Signal| match part {
            Some(part) if !matches!(signal.meaning, Meaning::Success | Meaning::Pause) => {
                Signal { headline: format!("{} for {part}", signal.headline), ..signal }
            }
            _ => signal,
        };
        // Some controllers append to the list, and then the last of each type counts.
        for condition in holder.items("conditions").iter().rev() {
            if !seen.contains(&condition.text("type")) {
                seen.push(condition.text("type"));
                signals.extend(of_condition(condition).map(name_part));
            }
        }
    }
    signals.reverse();
    signals
}

fn of_condition(condition: &Value) -> Option<Signal> {
    let (kind, reason) = (condition.text("type"), condition.text("reason"));
    let is_summary = SUMMARIES.iter().any(|summary| summary.eq_ignore_ascii_case(kind));
    let why = meaning_of(reason).filter(|why| *why != Meaning::Success);
    let said = || why.or(meaning_of(condition.text("message")).filter(|said| *said != Meaning::Success));
    let (meaning, is_weak) = match (plain(condition.at("status")).to_lowercase().as_str(), meaning_of(kind)) {
        ("true", Some(Meaning::Failure)) => (Meaning::Failure, false),
        ("true", Some(Meaning::Lack)) => (said().unwrap_or(Meaning::Lack), kind != "NotReady"),
        ("true", Some(Meaning::Pause)) => (Meaning::Pause, !matches!(kind, "Paused" | "Suspended")),
        ("true", Some(Meaning::Progress)) => (Meaning::Progress, kind != "Reconciling"),
        ("true", Some(Meaning::Success)) => (Meaning::Success, !is_summary),
        ("false", _) if VERDICTS.contains(&kind) && why != Some(Meaning::Progress) => (Meaning::Failure, false),
        ("false", _) if is_summary => (said().unwrap_or(Meaning::Lack), false),
        ("unknown", _) if is_summary => (why.unwrap_or(Meaning::Progress), kind != "Ready"),
        ("false", Some(Meaning::Success | Meaning::Progress) | None) if why == Some(Meaning::Failure) => {
            (Meaning::Failure, false)
        }
        ("false", Some(Meaning::Success)) => (why.unwrap_or(Meaning::Progress), true),
        _ => return None,
    };
    let Quote { headline, message, since } = Quote::of(condition);
    Some(Signal { meaning, headline, message, since, is_weak })
}

/// A condition's own words.
struct Quote {
    headline: String,
    message: String,
    since: Option<Timestamp>,
}

impl Quote {
    fn of(condition: &Value) -> Self {
        let reason = condition.some_text("reason").map(|reason| format!(" ({reason})")).unwrap_or_default();
        Self {
            headline: format!("{}={}{reason}", condition.text("type"), plain(condition.at("status"))),
            message: condition.text("message").into(),
            since: condition.time("lastTransitionTime").or(condition.time("lastUpdateTime")),
        }
    }
}

fn with_message(headline: String, message: &str) -> String {
    if message.is_empty() { headline } else { format!("{headline}: {message}") }
}

/// For a rule that knows what a condition means. It is broken once it has lasted for `patience`.
pub fn by_condition(condition: &Value, patience: Duration) -> Judgement {
    let Quote { headline, message, since } = Quote::of(condition);
    let detail = with_message(headline, &message);
    if since.is_none() || patience.is_zero() {
        return Judgement::broken(detail).since(since);
    }
    Judgement::waiting(detail).since(since).for_at_most(patience)
}

/// The fields of the status, and those of the maps in it.
fn of_fields(status: &Value, path: &str) -> Vec<Signal> {
    let is_nested = path != "status";
    let explanation = MESSAGE_FIELDS.iter().chain(&ERROR_FIELDS).find_map(|field| status.some_text(field));
    let mut signals = Vec::new();
    for (key, value) in status.entries("") {
        let lower = key.to_lowercase();
        let is_state = STATE_FIELDS.iter().any(|ending| lower.ends_with(ending));
        let is_main = if is_nested {
            lower == "health" || is_state_map(path)
        } else {
            STATE_FIELDS.contains(&key.as_str()) || READY_FIELDS.contains(&key.as_str())
        };
        let said = |meaning| Signal {
            message: explanation.unwrap_or_default().into(),
            is_weak: !is_main,
            ..Signal::new(meaning, format!("{path}.{key} is {}", plain(value)))
        };
        match value {
            _ if ERROR_FIELDS.contains(&key.as_str()) => signals.extend(of_error(value, &format!("{path}.{key}"))),
            Value::String(text) if is_state => {
                // One good word does not make a sentence good news, and only an unready object's words are masked.
                let counts =
                    |meaning: &Meaning| is_plain_words(text) || !matches!(meaning, Meaning::Success | Meaning::Pause);
                signals.extend(meaning_of(text).filter(counts).map(said));
            }
            Value::Bool(is_ready) if READY_FIELDS.contains(&key.as_str()) => {
                signals.push(said(if *is_ready { Meaning::Success } else { Meaning::Lack }));
            }
            Value::Object(_) if !is_nested => {
                // That one part is fine says nothing of the others.
                let of_part = of_fields(value, &format!("{path}.{key}")).into_iter();
                signals.extend(of_part.filter(|signal| !(signal.is_weak && signal.meaning == Meaning::Success)));
            }
            _ => {}
        }
    }
    signals
}

/// Whether a map such as `status.applicationState` is about the whole object.
fn is_state_map(path: &str) -> bool {
    let path = path.to_lowercase();
    ["state", "health"].iter().any(|ending| path.ends_with(ending))
}

fn is_plain_words(text: &str) -> bool {
    text.len() <= 40 && text.chars().all(|letter| letter.is_ascii_alphabetic() || matches!(letter, ' ' | '_'))
}

fn of_error(error: &Value, path: &str) -> Option<Signal> {
    let error = error.items("").first().unwrap_or(error);
    let message = error.some_text("").or(error.some_text("message"))?.into();
    Some(Signal { message, is_weak: true, ..Signal::new(Meaning::Failure, format!("{path} is set")) })
}

fn of_replicas(object: &Value) -> Option<Signal> {
    let ready = object.int("status.readyReplicas").or(object.int("status.availableReplicas"))?;
    let wanted = object.int("spec.replicas").or(object.int("status.replicas"))?;
    let meaning = if ready < wanted { Meaning::Progress } else { Meaning::Success };
    Some(Signal::new(meaning, format!("{ready} of {wanted} replicas ready")))
}
