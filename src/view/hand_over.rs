//! The Markdown hand-overs, of a whole shift and of one release.

use std::collections::BTreeSet;

use super::filter::Filter;
use super::incidents::{findings_in, has_own_errors, incident_command, incident_size};
use super::markdown::{blind_spot_section, block, cell, code, diff_block, findings, section};
use super::row::health_line;
use super::shift_summary::{ShiftSummary, is_broken, recoveries, recovery_sentence};
use super::timeline::Timeline;
use super::timeline_entry::TimelineEntry;
use crate::action::JournalEntry;
use crate::app::{ShiftReport, ShownIncident, ShownRow};
use crate::cluster::BlindSpot;
use crate::diagnose::{Finding, State, checks};
use crate::query::{Episode, HandOver, HappeningKind, Revision, UncommittedChange};
use crate::redact::Redacted;
use crate::session::Selection;
use crate::text::{Line, count, some_of, span, stamp};

const MOST_ENTRIES: usize = 100;

pub struct Shift<'a> {
    report: ShiftReport,
    timeline: Timeline,
    incidents: Vec<ShownIncident>,
    selection: &'a Selection,
    filter: &'a Filter,
}

impl<'a> Shift<'a> {
    pub fn new(mut report: ShiftReport, selection: &'a Selection, filter: &'a Filter) -> Self {
        let timeline = Timeline::new(std::mem::take(&mut report.timeline), filter, &report.rows);
        let incidents = filter.incidents(&report.list.incidents);
        Self { report, timeline, incidents, selection, filter }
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
        let mut lines = vec!["# Report\n".to_owned(), self.scope()];
        let blind_spots = self.blind_spots();
        let (incidents, rows, timeline) = (&self.incidents, &self.report.rows, &self.timeline);
        lines.push(String::new());
        lines.extend(
            ShiftSummary { incidents, rows, timeline, blind_spots: blind_spots.len(), now: self.report.now }.lines(),
        );
        // It comes early, because it limits every "None." below.
        lines.extend(blind_spot_section(&blind_spots));
        lines.push(section("What is broken", self.broken()));
        lines.push(section("What broke and recovered", self.recovered()));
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
        let mut parts = Vec::from_iter(self.incidents.iter().filter(|it| it.state != State::Held).map(incident));
        let told = findings_in(&self.incidents);
        for row in self.report.rows.iter().filter(|row| is_broken(row)) {
            let is_own = |finding: &&Finding| !told.contains(&(&row.id, finding.code.name));
            if row.findings.is_empty()
                || row.problems().any(|finding| is_own(&finding) && finding.code != checks::held_back::CODE)
            {
                let mut lines = vec![format!("### {} is {}\n", code(&row.id.to_string()), row.state)];
                lines.push(format!("{}\n", code(&health_line(row).text())));
                lines.extend(findings(row, row.findings.iter().filter(is_own)));
                parts.push(lines);
            }
        }
        separated(parts.into_iter())
    }

    fn recovered(&self) -> Vec<String> {
        let describe = |group: Vec<&Episode>| {
            let mut lines = vec![format!("{}.", recovery_sentence(&group, self.report.now))];
            if group.len() > 1 {
                let names: BTreeSet<String> = group.iter().map(|episode| code(&episode.release.to_string())).collect();
                lines.push(format!("They were {}.", some_of(names, MOST_ENTRIES)));
            }
            if let Some((release, log)) =
                group.iter().find_map(|episode| Some((&episode.release, episode.log.as_ref()?)))
            {
                lines.push(format!("The last lines of a crashed pod of {}:\n", code(&release.to_string())));
                lines.push(block("text", &Vec::from_iter(log.lines().map(Line::plain))));
            }
            lines
        };
        separated(recoveries(&self.timeline).into_iter().take(MOST_ENTRIES).map(describe))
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
            lines.push(self.table_row(entry, &stamp(entry.happening.time)));
            lines.extend(entry.under.iter().filter(|_| entry.is_commit()).map(|own| self.table_row(own, "")));
        }
        lines
    }

    fn table_row(&self, entry: &TimelineEntry, time: &str) -> String {
        let what = match &entry.revisions {
            Some((newest, _)) => format!("revision {}, {}", code(&entry.numbers()), newest.status),
            None => entry.happening.kind.to_string(),
        };
        let summary = cell(&entry.happening.summary) + &entry.repeats(self.report.now);
        format!("| {time} | {} | {what} | {summary} |", cell(&entry.subject()))
    }
}

fn incident(incident: &ShownIncident) -> Vec<String> {
    let place = if incident.cluster.is_among_several() {
        format!(" in {}", code(incident.cluster.name()))
    } else {
        String::new()
    };
    let mut lines = vec![format!("### {}{place}: {}\n", code(&incident.root.to_string()), incident_size(incident))];
    let since = incident.since.map(|since| format!("; it began at {}", stamp(since))).unwrap_or_default();
    lines.push(format!("{}{since}\n", code(&incident.summary)));
    for (row, finding) in incident.findings().take(MOST_ENTRIES) {
        let why = if has_own_errors(incident) { format!(": {}", code(&finding.summary)) } else { String::new() };
        lines.push(format!("- {} is {}{why}", code(&row.id.release.to_string()), row.state));
    }
    lines
        .extend(incident.evidence.iter().filter(|_| !has_own_errors(incident)).map(|fact| format!("- {}", code(fact))));
    lines.push(format!("- Next: {}", code(&incident.advice)));
    lines.extend(incident_command(incident).map(|command| format!("- Command: {}", code(&command))));
    lines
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
    lines.push(section("Findings", findings(row, &row.findings)));
    lines.push(section("History", history(&report.revisions)));
    for titled in report.part(|report| report.diffs.clone()).into_items() {
        let (title, _) = &*titled;
        lines.push(section(title, vec![diff_block(titled.part(|(_, diff)| diff.clone()))]));
    }
    lines.push(section("Actions taken from this machine", report.actions.iter().rev().map(action).collect()));
    lines.extend(blind_spot_section(&report.blind_spots));
    lines.join("\n") + "\n"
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
