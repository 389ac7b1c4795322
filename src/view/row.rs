//! The parts of a release's row, and the table that `hrtop list` prints.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;
use unicode_width::UnicodeWidthStr;

use super::filter::Filter;
use super::glyphs::row_label;
use super::page::titled_table;
use crate::app::ShownRow;
use crate::diagnose::{Serving, State};
use crate::flux::Condition;
use crate::k8s::{ImageName, non_empty};
use crate::session::{Row, RowHealth};
use crate::text::{Line, Tone, age, one_line, pattern};

/// An object as `Kind/name` or `Kind namespace/name`.
static OBJECT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b([A-Z][A-Za-z0-9]+)(?: [a-z0-9-]+)?/[a-z0-9.-]+"));

/// The words before a pod's fault that say nothing of the fault.
static ABOUT_A_POD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:a pod|Pod) (?:is in a |is )?|CrashLoopBackOff, "));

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

/// The version that runs. A chart's own versions say nothing of the app if the chart is a generic one.
pub fn running_version(row: &Row) -> Option<&str> {
    let chart = row.health.chart.as_ref();
    let tag = row.health.main_image.as_deref().and_then(|image| ImageName::of(image).tag);
    tag.or(chart.and_then(|chart| non_empty(&chart.app_version))).or(chart.map(|chart| chart.plain_version()))
}

/// A reason for little room, where the cause must not be what gets cut. Of a chain of errors, the last stays, with the
/// first that names an object. Then the name of a lone subject goes, and then the subject if it is only a pod.
pub fn short_reason(reason: &str, room: usize) -> String {
    // An error of several lines has one fault on each.
    let first_line = one_line(reason.lines().next().unwrap_or_default());
    let reason = one_line(reason);
    let end_of_cause = first_line.find("; ").unwrap_or(first_line.len());
    let (cause, outcome) = reason.split_at_checked(end_of_cause).unwrap_or((&reason, ""));
    let mut cause = cause.to_owned();
    if cause.width() > room
        && let Some((chain, last)) = cause.rsplit_once(": ")
    {
        let links = Vec::from_iter(chain.split(": "));
        let named = links.iter().position(|link| OBJECT.is_match(link)).unwrap_or(0);
        let gap = if named + 1 < links.len() { "… " } else { "" };
        cause = format!("{}: {gap}{last}", links.get(named).unwrap_or(&chain));
    }
    if cause.width() > room
        && let Some(subject) = OBJECT.find(&cause).filter(|subject| subject.start() == 0)
        && !cause.split_at(subject.end()).1.starts_with(',')
    {
        cause = OBJECT.replace(&cause, "$1").into_owned();
    }
    if cause.width() > room {
        cause = ABOUT_A_POD.replace_all(&cause, "").into_owned();
    }
    cause + outcome
}

/// All of a HelmRelease's conditions. Only one that is bad gives its reason and its age.
pub fn conditions_line(conditions: &[Condition], now: Timestamp) -> Option<Line> {
    let mut reasons_given = Vec::new();
    let mut parts = Vec::new();
    for condition in conditions {
        let tone = if condition.is_bad() { Tone::Bad } else { Tone::Dim };
        let mut part = Line::of(tone, format!("{}={}", condition.kind, condition.status));
        // After a rollback that has worked, Ready is false for the reason `RollbackSucceeded`.
        let explains_failure = condition.is_bad() && !condition.reason.ends_with("Succeeded");
        if explains_failure && !reasons_given.contains(&&condition.reason) {
            reasons_given.push(&condition.reason);
            part = part.and(Tone::Dim, format!(" {} {}", condition.reason, age(condition.since, now)).trim_end());
        }
        parts.push(part);
    }
    parts.into_iter().reduce(|line, part| line.and(Tone::Dim, " · ").append(part))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flux::testing::HrBuilder;
    use crate::helm::testing::now;

    #[test]
    fn a_reason_loses_the_middle_of_its_errors_and_then_its_subjects_name() {
        let reason = "GitRepository flux-system/config is failing: failed to fetch: unable to list: 401; so it waits";
        assert_eq!(short_reason(reason, 200), reason);
        assert_eq!(short_reason(reason, 60), "GitRepository flux-system/config is failing: … 401; so it waits");
        assert_eq!(short_reason(reason, 30), "GitRepository is failing: … 401; so it waits");
        let values = "its values cannot be built: ConfigMap/shared: the object does not exist";
        assert_eq!(short_reason(values, 50), "ConfigMap/shared: the object does not exist");
        let refused = "the schema refuses '/port': got string\n- at '/size': got null";
        assert!(short_reason(refused, 30).starts_with("the schema refuses '/port': got string - "));
        let two = "Kustomization a/new, Kustomization a/old each apply it";
        assert_eq!(short_reason(two, 30), two);
        let crash = "Pod/db-2 is in a crash loop (CrashLoopBackOff, exit code 1); retries used up";
        assert_eq!(short_reason(crash, 38), "crash loop (exit code 1); retries used up");
        assert_eq!(short_reason("Database/orders: no space left on device", 30), "Database: no space left on device");
        assert_eq!(
            short_reason("waits for data/kafka, which is not ready", 9),
            "waits for data/kafka, which is not ready"
        );
    }

    #[test]
    fn the_conditions_of_a_failure_do_not_say_succeeded() {
        let hr = HrBuilder::new("web")
            .condition("Ready", "False", "RollbackSucceeded", "", 1)
            .condition("Released", "False", "UpgradeFailed", "", 2)
            .build();
        assert_eq!(
            conditions_line(&hr.conditions, now()).unwrap().text(),
            "Ready=False · Released=False UpgradeFailed 2m"
        );
    }
}
