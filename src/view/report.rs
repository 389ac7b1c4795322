//! A Markdown hand-over. Whatever comes from the cluster goes in code spans and blocks, so that it stays text.

use std::collections::HashSet;

use super::diff::DiffLayout;
use super::page::Page;
use super::row::health_line;
use crate::action::JournalEntry;
use crate::diff::Diff;
use crate::query::{HandOver, Revision, fix_command};
use crate::redact::Redacted;
use crate::session::Row;
use crate::text::{Line, Tone, one_line, stamp, visible};

const MOST_DIFF_LINES: usize = 200;

pub fn markdown(report: &Redacted<HandOver>) -> String {
    let row = &report.row;
    let mut lines = vec![
        format!("# {} is {:?}\n", code(&row.id.to_string()), row.state),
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
    if !report.blind_spots.is_empty() {
        let spots = report.blind_spots.iter().map(|spot| format!("- {}: {}", code(&spot.what), code(&spot.why)));
        lines.push(section("What could not be read", spots.collect()));
    }
    lines.join("\n") + "\n"
}

pub fn report_page(report: &Redacted<HandOver>) -> Page {
    let line = |line: &str| Line::of(if line.starts_with('#') { Tone::Accent } else { Tone::Plain }, line);
    markdown(report).lines().map(line).collect()
}

fn section(title: &str, lines: Vec<String>) -> String {
    let body = if lines.is_empty() { "None.".into() } else { lines.join("\n") };
    format!("\n## {title}\n\n{body}")
}

fn findings(row: &Row) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in &row.findings {
        lines.push(format!("- **{}** ({}): {}", finding.code, finding.confidence(), code(&finding.summary)));
        lines.extend(finding.evidence.iter().map(|fact| format!("  - {}", code(fact))));
        lines.push(format!("  - Next: {}", code(&finding.fix)));
        if let Some(command) = fix_command(row, finding) {
            lines.push(format!("  - Command: {}", code(&command)));
        }
    }
    lines
}

fn history(revisions: &[Revision]) -> Vec<String> {
    let mut lines = vec!["| Revision | Status | Chart | Deployed | Change |".into(), "|---|---|---|---|---|".into()];
    for Revision { number, status, chart, updated, change, .. } in revisions {
        let deployed = updated.map(stamp).unwrap_or_default();
        lines.push(format!("| {number} | {status} | {} | {deployed} | {} |", cell(&chart.version), cell(change)));
    }
    lines
}

fn diff_block(diff: Redacted<Diff>) -> String {
    let mut lines: Vec<String> = DiffLayout::new(diff).unified(&HashSet::new()).iter().map(Line::text).collect();
    if lines.len() > MOST_DIFF_LINES {
        let cut = lines.split_off(MOST_DIFF_LINES);
        lines.push(format!("⋯ {} more lines", cut.len()));
    }
    let text = lines.join("\n");
    let fence = fence(&text, 3);
    format!("{fence}diff\n{text}\n{fence}")
}

fn action(entry: &JournalEntry) -> String {
    let JournalEntry { time, title, user, phase, error, .. } = entry;
    let error = error.as_ref().map(|error| format!(" {}", code(error))).unwrap_or_default();
    format!("- {} {} by {}: {phase:?}{error}", stamp(*time), code(title), code(user))
}

/// More backticks than any run of them in the text.
fn fence(text: &str, shortest: usize) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(shortest.max(longest_run + 1))
}

fn code(text: &str) -> String {
    let text = visible(&one_line(text)).into_owned();
    if text.is_empty() {
        return text;
    }
    let fence = fence(&text, 1);
    let pad = if text.contains('`') { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// In a table a pipe ends the cell even inside a code span.
fn cell(text: &str) -> String {
    code(text).replace('|', "\\|")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cluster_text_cannot_break_out_of_its_span_or_cell() {
        assert_eq!(cell("a``<b>|\n# x\x1b"), "``` a``<b>\\| # x\\e ```");
    }
}
