//! The Markdown hand-overs, of a whole shift and of one release.

use std::collections::BTreeSet;

use super::filter::Filter;
use super::markdown::{blind_spot_section, block, cell, code, diff_block, findings, section};
use super::page::Page;
use super::row::health_line;
use super::timeline::{Timeline, TimelineEntry};
use crate::action::JournalEntry;
use crate::app::{ShiftReport, ShownRow};
use crate::cluster::BlindSpot;
use crate::diagnose::{Finding, Serving, Severity, checks};
use crate::query::{HandOver, HappeningKind, Revision, UncommittedChange};
use crate::redact::Redacted;
use crate::session::Selection;
use crate::text::{Line, Tone, count, span, stamp};

const MOST_ENTRIES: usize = 100;

pub struct Shift<'a> {
    report: ShiftReport,
    timeline: Timeline,
    selection: &'a Selection,
    filter: &'a Filter,
}

impl<'a> Shift<'a> {
    pub fn new(mut report: ShiftReport, selection: &'a Selection, filter: &'a Filter) -> Self {
        let timeline = Timeline::new(std::mem::take(&mut report.timeline)).filtered(filter, &report.rows);
        Self { report, timeline, selection, filter }
    }

    pub fn blind_spots(&self) -> Vec<BlindSpot> {
        let mut spots = self.report.list.blind_spots(&self.report.rows);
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
        lines.push(section(
            "Rollbacks and edits that Git does not have yet",
            separated(self.report.uncommitted_changes.iter().map(uncommitted)),
        ));
        lines.join("\n") + "\n"
    }

    fn scope(&self) -> String {
        let contexts: Vec<String> = self.report.list.clusters.iter().map(|cluster| code(cluster.id.name())).collect();
        let releases = count(self.report.rows.len(), "release");
        let window = span(self.report.window.try_into().unwrap_or_default());
        let mut scope =
            format!("{releases} in {}, as of {}, looking back {window}.", contexts.join(", "), stamp(self.report.now));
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
        for row in self.report.rows.iter().filter(|row| is_broken(row)) {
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
            let why = match row.finding(checks::held_back::CODE) {
                Some(finding) => &finding.summary,
                None if row.is_suspended() => "suspended",
                None => return None,
            };
            Some(format!("- {}: {}", code(&row.id.to_string()), code(why)))
        };
        self.report.rows.iter().filter_map(line).collect()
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
            let summary = cell(&happening.summary) + &entry.repeats(self.report.now);
            lines.push(format!("| {} | {release} | {what} | {summary} |", stamp(happening.time)));
        }
        lines
    }
}

/// A hold has a section of its own.
fn is_broken(row: &ShownRow) -> bool {
    let is_problem = |finding: &Finding| finding.severity != Severity::Info && finding.code != checks::held_back::CODE;
    // An outage that has only just begun has no finding yet.
    row.findings.iter().any(is_problem) || row.health.serving == Some(Serving::Down)
}

fn uncommitted(uncommitted: &Redacted<UncommittedChange>) -> Vec<String> {
    let mut lines = vec![format!("### {}", code(&uncommitted.release.to_string()))];
    if let Some(diff) = uncommitted.part(|uncommitted| uncommitted.diff.clone()).transpose() {
        lines.push(
            "\nIt was rolled back. Change Git to match the `-` lines. Otherwise Flux deploys the `+` lines \
             again when you resume it.\n"
                .into(),
        );
        lines.push(diff_block(diff));
    }
    if let Some(why) = &uncommitted.unread {
        lines.push(format!("\nIt was rolled back, and what Flux would deploy cannot be read: {}", code(why)));
    }
    if let Some(edit) = &uncommitted.edit {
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

pub fn markdown(report: &Redacted<HandOver>) -> String {
    let row = &report.row;
    let mut lines = vec![
        format!("# {} is {}\n", code(&row.id.to_string()), row.state),
        format!(
            "Context {}, as of {}. Chart {}; {}.",
            code(row.id.cluster.name()),
            stamp(report.now),
            code(&format!("{} {}", row.chart.name, row.chart.version)),
            code(&health_line(row).text())
        ),
    ];
    lines.push(section("Findings", findings(row)));
    lines.push(section("History", history(&report.revisions)));
    for titled in report.part(|report| report.diffs.clone()).into_items() {
        let (title, _) = &*titled;
        lines.push(section(title, vec![diff_block(titled.part(|(_, diff)| diff.clone()))]));
    }
    lines.push(section("Actions taken from this machine", report.actions.iter().rev().map(action).collect()));
    lines.extend(blind_spot_section(&report.blind_spots));
    lines.join("\n") + "\n"
}

pub fn markdown_page(markdown: &str) -> Page {
    let line = |line: &str| Line::of(if line.starts_with('#') { Tone::Accent } else { Tone::Plain }, line);
    markdown.lines().map(line).collect()
}

fn history(revisions: &[Revision]) -> Vec<String> {
    let mut lines = vec!["| Revision | Status | Chart | Deployed | Change |".into(), "|---|---|---|---|---|".into()];
    for Revision { number, status, chart, updated, change, .. } in revisions {
        let deployed = updated.map(stamp).unwrap_or_default();
        lines.push(format!("| {number} | {status} | {} | {deployed} | {} |", cell(&chart.version), cell(change)));
    }
    lines
}

fn action(entry: &JournalEntry) -> String {
    let JournalEntry { time, title, user, phase, error, .. } = entry;
    let error = error.as_ref().map(|error| format!(" {}", code(error))).unwrap_or_default();
    format!("- {} {} by {}: {phase}{error}", stamp(*time), code(title), code(user))
}
