//! The parts of a release's row, and the table that `hrtop list` prints.

use jiff::{SignedDuration, Timestamp};

use super::filter::Filter;
use super::glyphs::row_label;
use super::page::titled_table;
use crate::app::ShownRow;
use crate::diagnose::{Serving, State};
use crate::k8s::non_empty;
use crate::session::{Row, RowHealth};
use crate::text::{Line, Tone, age, one_line};

const ACTIVITY_BUCKETS: i32 = 8;

/// There is a CLUSTER column among several clusters, and an IMAGE column if the filter matched by image.
pub fn list_table(rows: &[ShownRow], filter: &Filter, now: Timestamp) -> Vec<Line> {
    let has_clusters = rows.iter().any(|row| row.id.cluster.is_among_several());
    let has_images = rows.iter().any(|row| !filter.matched_images(row).is_empty());
    let mut titles = vec!["STATE"];
    titles.extend(has_clusters.then_some("CLUSTER"));
    titles.extend(["NAMESPACE", "NAME", "OWNER", "CHART", "REV", "AGE", "PODS"]);
    titles.extend(has_images.then_some("IMAGE"));
    titles.push("WHY");
    let or_dash = |text: &str| Line::plain(non_empty(text.trim()).unwrap_or("-"));
    let cells = |row: &ShownRow| {
        let mut cells = vec![row_label(row)];
        if has_clusters {
            cells.push(or_dash(row.id.cluster.name()));
        }
        cells.extend([
            or_dash(row.id.namespace()),
            or_dash(row.id.name()),
            or_dash(row.id.owner()),
            or_dash(&format!("{} {}", row.chart.name, row.chart.version)),
            or_dash(&row.revision.map(|revision| revision.to_string()).unwrap_or_default()),
            or_dash(&age(row.updated, now)),
            pods_cell(row),
        ]);
        if has_images {
            cells.push(or_dash(&filter.matched_images(row).join(",")));
        }
        cells.push(suspension_mark(row).and(Tone::Plain, one_line(&row.why)));
        cells
    };
    titled_table(&titles, rows.iter().map(cells))
}

/// Goes in front of the reason, where a worse state would hide that the release is suspended.
pub fn suspension_mark(row: &Row) -> Line {
    let is_said = matches!(row.state, State::Suspended | State::Held);
    if row.is_suspended() && !is_said { Line::of(Tone::Warn, "[suspended] ") } else { Line::default() }
}

/// The ready and the wanted pods, for a column.
pub fn pods_cell(row: &Row) -> Line {
    let RowHealth { serving, ready, wanted, .. } = row.health;
    let tone = match serving {
        None => return Line::of(Tone::Dim, "?"),
        Some(Serving::Idle) => return Line::of(Tone::Dim, "-"),
        Some(Serving::Down | Serving::Degraded) => Tone::Bad,
        Some(Serving::Up) if ready < wanted => Tone::Warn,
        Some(Serving::Up) => Tone::Plain,
    };
    Line::of(tone, format!("{ready}/{wanted}"))
}

/// Whether users are hurt, which is a different question from whether the deploy worked.
pub fn health_line(row: &Row) -> Line {
    let RowHealth { serving, unknown_because, ready, wanted, .. } = row.health;
    let pods = format!("pods {ready}/{wanted}");
    match serving {
        None => Line::of(Tone::Dim, format!("health unknown: {unknown_because}")),
        Some(Serving::Idle) => Line::of(Tone::Dim, "no pods expected"),
        Some(Serving::Down) => Line::of(Tone::Bad, format!("service down: {pods}")),
        Some(Serving::Degraded) => Line::of(Tone::Warn, format!("degraded: {pods}")),
        Some(Serving::Up) if row.state.blocks_deploys() => {
            Line::of(Tone::Warn, "deploy blocked").and(Tone::Good, format!(", service up: {pods}"))
        }
        Some(Serving::Up) => Line::of(Tone::Good, pods),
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
