//! The Markdown hand-over for a shift: what is broken, what changed, what was done, what is held, and what Git lacks.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::filter::Filter;
use super::markdown::{blind_spot_section, block, cell, code, diff_block, findings, section};
use super::row::health_line;
use super::timeline::{Timeline, TimelineEntry};
use crate::cluster::BlindSpot;
use crate::diagnose::{Code, Finding, Serving, Severity};
use crate::query::{Debt, HappeningKind};
use crate::redact::{Redacted, ReleaseList, ShownRow};
use crate::session::Selection;
use crate::text::{Line, count, span, stamp};

const MOST_ENTRIES: usize = 100;

pub struct Shift<'a> {
    pub list: &'a ReleaseList,
    /// The releases that it covers, worst first.
    pub rows: &'a [ShownRow],
    pub selection: &'a Selection,
    pub filter: &'a Filter,
    pub timeline: &'a Timeline,
    pub debts: &'a [Redacted<Debt>],
    pub window: Duration,
    pub now: Timestamp,
}

impl Shift<'_> {
    pub fn blind_spots(&self) -> Vec<BlindSpot> {
        let mut spots = self.list.blind_spots(self.rows).into_inner();
        for spot in self.timeline.blind_spots() {
            if !spots.contains(spot) {
                spots.push(spot.clone());
            }
        }
        spots
    }

    pub fn markdown(&self) -> String {
        let is_action = |entry: &&TimelineEntry| entry.happening.kind == HappeningKind::Action;
        let (done, changed): (Vec<_>, Vec<_>) = self.timeline.entries().iter().partition(is_action);
        let mut lines = vec!["# Hand-over\n".to_owned(), self.scope()];
        // It comes first, because it limits every "None." below.
        lines.extend(blind_spot_section(&self.blind_spots()));
        lines.push(section("What is broken", self.broken()));
        lines.push(section("What changed", self.table(&changed)));
        lines.push(section("What was done from this machine", self.table(&done)));
        lines.push(section("What is still held", self.held()));
        lines.push(section("Rollbacks and edits that Git does not have yet", separated(self.debts.iter().map(debt))));
        lines.join("\n") + "\n"
    }

    fn scope(&self) -> String {
        let contexts: Vec<String> = self.list.clusters.iter().map(|cluster| code(cluster.id.name())).collect();
        let releases = count(self.rows.len(), "release");
        let window = span(self.window.try_into().unwrap_or_default());
        let mut scope =
            format!("{releases} in {}, as of {}, looking back {window}.", contexts.join(", "), stamp(self.now));
        // The reader must not take "None." for the whole cluster.
        if !self.selection.namespaces.is_empty() {
            scope += &format!(" It covers only the namespaces {}.", code(&self.selection.namespaces.join(", ")));
        }
        if !self.filter.is_empty() {
            scope += &format!(" It covers only the releases that match the filter {}.", code(self.filter.text()));
        }
        scope
    }

    fn broken(&self) -> Vec<String> {
        let mut told_roots = BTreeSet::new();
        let mut parts = Vec::new();
        for row in self.rows.iter().filter(|row| is_broken(row)) {
            let mut lines = vec![format!("### {} is {}\n", code(&row.id.to_string()), row.state)];
            let is_told = row.root().is_some_and(|root| !told_roots.insert((&row.id.cluster, &root.label)));
            if is_told && row.findings.len() == 1 {
                lines.push(format!("The same cause as above: {}", code(&row.why)));
            } else {
                lines.push(format!("{}\n", code(&health_line(row).text())));
                lines.extend(findings(row));
            }
            parts.push(lines);
        }
        separated(parts.into_iter())
    }

    fn held(&self) -> Vec<String> {
        let line = |row: &ShownRow| {
            let why = match row.finding(Code::HeldBack) {
                Some(finding) => &finding.summary,
                None if row.is_suspended() => "suspended",
                None => return None,
            };
            Some(format!("- {}: {}", code(&row.id.to_string()), code(why)))
        };
        self.rows.iter().filter_map(line).collect()
    }

    /// Reads from the oldest down, as a story does.
    fn table(&self, newest_first: &[&TimelineEntry]) -> Vec<String> {
        if newest_first.is_empty() {
            return Vec::new();
        }
        let mut lines = Vec::new();
        if newest_first.len() > MOST_ENTRIES {
            lines.push(format!(
                "These are the newest {MOST_ENTRIES} of {}. The timeline has them all.\n",
                newest_first.len()
            ));
        }
        lines.extend(["| Time | Release | What | Summary |".into(), "|---|---|---|---|".into()]);
        for entry in newest_first.iter().take(MOST_ENTRIES).rev() {
            let happening = &entry.happening;
            let what = match &entry.revisions {
                Some((newest, _)) => format!("revision {}, {}", code(&entry.numbers()), newest.status),
                None => happening.kind.to_string(),
            };
            let release = cell(&happening.release.to_string());
            let summary = cell(&happening.summary) + &entry.repeats(self.now);
            lines.push(format!("| {} | {release} | {what} | {summary} |", stamp(happening.time)));
        }
        lines
    }
}

/// A hold has a section of its own.
fn is_broken(row: &ShownRow) -> bool {
    let is_problem = |finding: &Finding| finding.severity != Severity::Info && finding.code != Code::HeldBack;
    // An outage that has only just begun has no finding yet.
    row.findings.iter().any(is_problem) || row.health.serving == Some(Serving::Down)
}

fn debt(debt: &Redacted<Debt>) -> Vec<String> {
    let mut lines = vec![format!("### {}", code(&debt.release.to_string()))];
    if let Some(diff) = debt.part(|debt| debt.diff.clone()).transpose() {
        lines.push(
            "\nIt was rolled back. Change Git to match the `-` lines. Otherwise Flux deploys the `+` lines \
             again when you resume it.\n"
                .into(),
        );
        lines.push(diff_block(diff));
    }
    if let Some(why) = &debt.unread {
        lines.push(format!("\nIt was rolled back, and what Flux would deploy cannot be read: {}", code(why)));
    }
    if let Some(edit) = &debt.edit {
        lines.push(
            "\nThese values were edited in `spec.values` in the cluster. `null` means that the key was removed.\n"
                .into(),
        );
        lines.push(block("yaml", &crate::yaml::to_string(edit).lines().map(Line::plain).collect::<Vec<_>>()));
    }
    lines
}

/// Puts a blank line between the parts.
fn separated(parts: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    parts.collect::<Vec<_>>().join(&String::new())
}
