//! Pieces of Markdown. Whatever comes from a cluster goes in code spans and blocks, so that it stays text.

use std::collections::HashSet;

use super::diff::DiffLayout;
use crate::cluster::BlindSpot;
use crate::diagnose::Finding;
use crate::diff::Diff;
use crate::query::fix_command;
use crate::redact::Redacted;
use crate::session::Row;
use crate::text::{Line, one_line, visible};

const MOST_BLOCK_LINES: usize = 200;

pub fn section(title: &str, lines: Vec<String>) -> String {
    let body = if lines.is_empty() { "None.".into() } else { lines.join("\n") };
    format!("\n## {title}\n\n{body}")
}

pub fn findings<'a>(row: &Row, findings: impl IntoIterator<Item = &'a Finding>) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in findings {
        let doubt = if finding.is_proved { "" } else { " (likely)" };
        lines.push(format!("- **{}**{doubt}: {}", finding.code, code(&finding.summary)));
        lines.extend(finding.evidence.iter().map(|fact| format!("  - {}", code(fact))));
        lines.push(format!("  - Next: {}", code(&finding.fix)));
        if let Some(command) = fix_command(row, finding) {
            lines.push(format!("  - Command: {}", code(&command)));
        }
    }
    lines
}

/// There is no section if everything could be read.
pub fn blind_spot_section(spots: &[BlindSpot]) -> Option<String> {
    if spots.is_empty() {
        return None;
    }
    let lines = spots.iter().map(|spot| format!("- {}: {}", code(&spot.what), code(&spot.why)));
    Some(section("What could not be read", lines.collect()))
}

pub fn diff_block(diff: Redacted<Diff>) -> String {
    block("diff", &DiffLayout::new(diff).unified(&HashSet::new()))
}

pub fn block(language: &str, lines: &[Line]) -> String {
    let mut shown: Vec<String> = lines.iter().take(MOST_BLOCK_LINES).map(Line::text).collect();
    if lines.len() > MOST_BLOCK_LINES {
        shown.push(format!("⋯ {} more lines", lines.len() - MOST_BLOCK_LINES));
    }
    let text = shown.join("\n");
    let fence = fence(&text, 3);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// More backticks than any run of them in the text.
fn fence(text: &str, shortest: usize) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(shortest.max(longest_run + 1))
}

pub fn code(text: &str) -> String {
    let text = visible(&one_line(text)).into_owned();
    if text.is_empty() {
        return text;
    }
    let fence = fence(&text, 1);
    let pad = if text.contains('`') { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// In a table a pipe ends the cell even inside a code span.
pub fn cell(text: &str) -> String {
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
