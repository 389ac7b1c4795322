//! The parts of a release's row, and the table that `hrtop list` prints.

use jiff::{SignedDuration, Timestamp};

use super::glyphs::state_label;
use super::page::titled_table;
use crate::k8s::non_empty;
use crate::redact::ShownRow;
use crate::session::Row;
use crate::text::{Line, Tone, age, one_line};

const ACTIVITY_BUCKETS: i32 = 8;

pub fn list_table(rows: &[ShownRow], now: Timestamp) -> Vec<Line> {
    let titles = ["STATE", "NAMESPACE", "NAME", "OWNER", "CHART", "REV", "AGE", "WHY"];
    titled_table(&titles, rows.iter().map(|row| cells(row, now)))
}

fn cells(row: &Row, now: Timestamp) -> Vec<Line> {
    let or_dash = |text: &str| Line::plain(non_empty(text.trim()).unwrap_or("-"));
    vec![
        state_label(row.state),
        or_dash(row.id.namespace()),
        or_dash(row.id.name()),
        or_dash(row.id.owner()),
        or_dash(&format!("{} {}", row.chart.name, row.chart.version)),
        or_dash(&row.revision.map(|revision| revision.to_string()).unwrap_or_default()),
        or_dash(&age(row.updated, now)),
        Line::plain(one_line(&row.why)),
    ]
}

/// Whether users are hurt, which is a different question from whether the deploy worked.
pub fn health_line(row: &Row) -> Line {
    let Some(pods) = &row.pods else { return Line::of(Tone::Dim, "live objects not checked") };
    if let Some(down) = &pods.down {
        return Line::of(Tone::Bad, format!("service down: {down} has no ready pod"));
    }
    let Some((ready, wanted)) = pods.counts else { return Line::of(Tone::Dim, "no workloads seen") };
    if ready < wanted {
        Line::of(Tone::Warn, format!("degraded: pods {ready}/{wanted}"))
    } else if row.state.blocks_deploys() {
        Line::of(Tone::Warn, "deploy blocked").and(Tone::Good, format!(", service up: pods {ready}/{wanted}"))
    } else {
        Line::of(Tone::Good, format!("pods {ready}/{wanted}"))
    }
}

/// A sparkline of the last hour's revisions. A dot is a time that Helm has pruned.
pub fn activity(row: &Row, now: Timestamp) -> String {
    let hour = SignedDuration::from_hours(1);
    let width = hour / ACTIVITY_BUCKETS;
    let ages: Vec<SignedDuration> =
        row.deploy_times.values().map(|time| now.duration_since(*time).max(SignedDuration::ZERO)).collect();
    if ages.iter().all(|age| *age >= hour) {
        return String::new();
    }
    let is_pruned_before =
        |age: SignedDuration| !row.deploy_times.contains_key(&1) && ages.first().is_some_and(|oldest| *oldest < age);
    let bar = |back: i32| {
        let bucket = width * back..width * (back + 1);
        match ages.iter().filter(|age| bucket.contains(*age)).count() {
            0 if is_pruned_before(bucket.start) => '·',
            0 => '▁',
            1 => '▃',
            2..=4 => '▅',
            _ => '█',
        }
    };
    (0..ACTIVITY_BUCKETS).rev().map(bar).collect()
}
