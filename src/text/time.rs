//! Durations as Go writes them, and ages as people read them.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// A duration in its largest whole unit: `12s`, `9m`, `41d`.
pub fn span(duration: SignedDuration) -> String {
    let seconds = duration.as_secs().max(0);
    match seconds {
        0..MINUTE => format!("{seconds}s"),
        MINUTE..HOUR => format!("{}m", seconds / MINUTE),
        HOUR..DAY => format!("{}h", seconds / HOUR),
        _ => format!("{}d", seconds / DAY),
    }
}

/// A duration that somebody has set, with every unit that it needs: `500ms`, `1m 30s`.
pub fn exact_span(duration: Duration) -> String {
    format!("{:#}", SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX))
}

/// The time since `then`, for a table: `9m`. It is empty when the time is unknown.
pub fn age(then: Option<Timestamp>, now: Timestamp) -> String {
    match then {
        Some(then) => span(now.duration_since(then)),
        None => String::new(),
    }
}

/// The time since `then`, for a sentence: `9m ago`.
pub fn ago(then: Option<Timestamp>, now: Timestamp) -> String {
    match then {
        Some(then) => format!("{} ago", span(now.duration_since(then))),
        None => "at an unknown time".into(),
    }
}

/// An unknown time is not old.
pub fn is_older_than(time: Option<Timestamp>, limit: Duration, now: Timestamp) -> bool {
    let limit = SignedDuration::try_from(limit).unwrap_or(SignedDuration::MAX);
    time.is_some_and(|time| now.duration_since(time) > limit)
}

/// RFC 3339 in UTC, to the second.
pub fn stamp(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Reads `90s`, `1h30m`, `1.5h` or `2d`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);
    let invalid = || format!("`{text}` is not a duration; write it like 30s, 5m, 1h30m or 2d");
    if let Ok(seconds) = text.parse::<u32>() {
        return Ok(Duration::from_secs(seconds.into()));
    }
    let span: jiff::Span = text.parse().map_err(|_| invalid())?;
    let duration = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).map_err(|_| invalid())?;
    let duration = Duration::try_from(duration).map_err(|_| invalid())?;
    Ok(duration.min(LONGEST))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_durations_are_read() {
        for (text, seconds) in [("10m0s", 600), ("1h30m", 5400), ("1.5h", 5400), ("2d", 172_800), ("45", 45)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        assert!(parse_duration("soon").is_err());
        assert!(parse_duration("-5m").is_err());
    }
}
