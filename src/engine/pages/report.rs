//! A Markdown hand-over. Whatever comes from the cluster goes in code spans and blocks, so that it stays text.

use std::collections::HashSet;

use super::health_line;
use crate::cluster::BlindSpot;
use crate::diagnose::Code;
use crate::engine::{Comparison, Row, Session, fix_command};
use crate::text::{one_line, stamp, visible};

const REVISIONS: usize = 10;
const DIFF_LINES: usize = 200;

fn fence(text: &str, shortest: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).max().unwrap_or_default().max(shortest))
}

fn code(text: &str) -> String {
    let text = visible(&one_line(text)).into_owned();
    let (fence, pad) = (fence(&text, 1), if text.contains('`') { " " } else { "" });
    if text.is_empty() { text } else { format!("{fence}{pad}{text}{pad}{fence}") }
}

/// In a table a pipe ends the cell even inside a code span.
fn cell(text: &str) -> String {
    code(text).replace('|', "\\|")
}

impl Session {
    /// Also returns what could not be read.
    pub async fn report(&self, row: &std::sync::Arc<Row>, reveal: bool) -> (String, Vec<BlindSpot>) {
        let (id, history) = (&row.release.id, self.history(row, REVISIONS).await);
        let mut out = vec![
            format!("# {} is {:?}\n", code(&id.to_string()), row.state),
            format!(
                "Context {}, as of {}. Chart {}; {}.",
                code(&self.actions.name),
                stamp(self.now()),
                code(&format!("{} {}", row.chart.name, row.chart.version)),
                code(&health_line(row).text())
            ),
            "\n## Findings\n".into(),
        ];
        out.extend(row.findings.is_empty().then(|| "None.".into()));
        for finding in &row.findings {
            out.push(format!("- **{}** ({}): {}", finding.code, finding.confidence(), code(&finding.summary)));
            out.extend(finding.evidence.iter().map(|fact| format!("  - {}", code(fact))));
            out.push(format!("  - Next: {}", code(&finding.fix)));
            out.extend(fix_command(row, finding).map(|command| format!("  - Command: {}", code(&command))));
        }
        out.push("\n## History\n\n| Revision | Status | Chart | Deployed | Change |\n|---|---|---|---|---|".into());
        for revision in history.revisions.iter().take(REVISIONS) {
            let deployed = revision.updated.map(stamp).unwrap_or_default();
            out.push(format!(
                "| {} | {} | {} | {deployed} | {} |",
                revision.number,
                revision.status,
                cell(&revision.chart.version),
                cell(&revision.change)
            ));
        }
        for (title, comparison) in relevant(row) {
            let from =
                row.seen.revisions.iter().skip(1).find(|revision| revision.has_worked()).map(|good| good.revision());
            let Some(diff) =
                self.compare(row, comparison, from, None, reveal).await.ok().filter(|diff| diff.has_differences())
            else {
                continue;
            };
            let lines: Vec<String> = diff.unified(&HashSet::new()).iter().map(|line| line.text()).collect();
            let text = lines
                .iter()
                .take(DIFF_LINES)
                .cloned()
                .chain((lines.len() > DIFF_LINES).then(|| format!("⋯ {} more lines", lines.len() - DIFF_LINES)))
                .collect::<Vec<_>>()
                .join("\n");
            out.push(format!("\n## {title}\n\n{0}diff\n{text}\n{0}", fence(&text, 3)));
        }
        out.push("\n## Actions taken from this machine\n".into());
        let names = [id.to_string(), row.release.storage().map(ToString::to_string).unwrap_or_default()];
        let mut entries = self.journal_entries().await;
        entries.retain(|entry| {
            entry.server == self.actions.server && entry.releases.iter().any(|release| names.contains(release))
        });
        out.extend(entries.is_empty().then(|| "None.".into()));
        for entry in entries.iter().take(REVISIONS).rev() {
            let error = entry.error.as_ref().map(|error| format!(" {}", code(error))).unwrap_or_default();
            out.push(format!(
                "- {} {} by {}: {:?}{error}",
                stamp(entry.time),
                code(&entry.title),
                code(&entry.user),
                entry.phase
            ));
        }
        let mut blind_spots = self.snapshot().blind_spots([row]);
        blind_spots.extend(history.blind_spots.into_iter().filter(|spot| !row.seen.blind_spots.contains(spot)));
        out.extend((!blind_spots.is_empty()).then(|| "\n## What could not be read\n".into()));
        out.extend(blind_spots.iter().map(|spot| format!("- {}: {}", code(&spot.what), code(&spot.why))));
        (out.join("\n") + "\n", blind_spots)
    }
}

fn relevant(row: &Row) -> Vec<(&'static str, Comparison)> {
    let has = |codes: &[Code]| row.findings.iter().any(|finding| codes.contains(&finding.code));
    let candidates = [
        (row.release.records.len() > 1, "Values since the last good revision", Comparison::Values),
        (row.release.records.len() > 1, "Manifest since the last good revision", Comparison::Manifest),
        (has(&[Code::ValuesNotApplied, Code::HeldBack]), "Desired against deployed", Comparison::Desired),
        (has(&[Code::Drift]), "Live against deployed", Comparison::Live),
    ];
    candidates.into_iter().filter(|(applies, ..)| *applies).map(|(_, title, comparison)| (title, comparison)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cluster_text_cannot_break_out_of_its_span_or_cell() {
        assert_eq!(cell("a``<b>|\n# x\x1b"), "``` a``<b>\\| # x\\e ```");
    }
}
