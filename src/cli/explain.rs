//! `hrtop explain`, which needs no cluster.

use std::io::IsTerminal;

use serde_json::json;

use super::args::Format;
use super::output::{CommandOutcome, print, print_lines};
use crate::text::wrap::wrapped;
use crate::view::{Subject, manual_page};

/// Longer lines of prose are hard to read.
const WIDEST: u16 = 100;

/// Without a subject, it lists them all. A pipe gets Markdown.
pub fn run(format: Format, subject: Option<Subject>) -> anyhow::Result<CommandOutcome> {
    let markdown = subject.map_or_else(Subject::index, Subject::markdown);
    if format != Format::Table {
        format.print(&[], || json!({"markdown": markdown}), Vec::new)?;
    } else if std::io::stdout().is_terminal() {
        let width = crossterm::terminal::size().map_or(WIDEST, |(columns, _)| columns.clamp(20, WIDEST));
        print_lines(manual_page(&markdown).lines.iter().flat_map(|line| wrapped(line, width)))?;
    } else {
        print(&markdown)?;
    }
    Ok(CommandOutcome::Fine)
}
