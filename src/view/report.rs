//! The Markdown hand-over for one release.

use super::markdown::{blind_spot_section, cell, code, diff_block, findings, section};
use super::page::Page;
use super::row::health_line;
use crate::action::JournalEntry;
use crate::query::{HandOver, Revision};
use crate::redact::Redacted;
use crate::text::{Line, Tone, stamp};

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
