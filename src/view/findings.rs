//! Findings with their evidence and next step, and the things that could not be read.

use super::glyphs::{state_glyph, state_tone};
use crate::cluster::BlindSpot;
use crate::diagnose::{Finding, Severity, State};
use crate::query::fix_command;
use crate::redact::ShownRow;
use crate::session::Depth;
use crate::text::{Line, Tone, count};

/// The first line is the summary and the last is the next step, with the evidence between them.
pub fn finding_lines(finding: &Finding) -> Vec<Line> {
    let state = State::for_code(finding.code);
    let mark = if finding.severity == Severity::Info {
        Line::of(Tone::Dim, "i ")
    } else {
        Line::of(state_tone(state), format!("{} ", state_glyph(state)))
    };
    let label = format!("  {} · {}", finding.code, finding.confidence());
    let mut lines = vec![mark.hanging().and(Tone::Strong, &finding.summary).and(Tone::Dim, label)];
    for fact in &finding.evidence {
        lines.push(Line::of(Tone::Dim, "  · ").hanging().and(Tone::Plain, fact));
    }
    lines.push(Line::of(Tone::Accent, "  → ").hanging().and(Tone::Plain, &finding.fix));
    lines
}

pub fn blind_spot_lines(spots: &[BlindSpot]) -> impl Iterator<Item = Line> {
    spots.iter().map(|spot| {
        Line::of(Tone::Warn, "? ")
            .hanging()
            .and(Tone::Plain, format!("cannot read {}", spot.what))
            .and(Tone::Dim, format!(": {}", spot.why))
    })
}

/// Every finding of these releases, and a line that counts them.
pub fn doctor_lines(rows: &[ShownRow]) -> Vec<Line> {
    let mut lines = Vec::new();
    for row in rows.iter().filter(|row| !row.findings.is_empty()) {
        lines.push(Line::of(Tone::Accent, row.id.to_string()));
        for finding in &row.findings {
            lines.extend(finding_lines(finding));
            if let Some(command) = fix_command(row, finding) {
                lines.push(Line::indent(4).and(Tone::Accent, command));
            }
        }
        lines.push(Line::default());
    }
    lines.push(Line::plain(tally(rows)));
    lines
}

fn tally(rows: &[ShownRow]) -> String {
    let findings = || rows.iter().flat_map(|row| &row.findings);
    let notes = findings().filter(|finding| finding.severity == Severity::Info).count();
    let problems = findings().count() - notes;
    let mut tally =
        format!("{} and {} in {}.", count(problems, "problem"), count(notes, "note"), count(rows.len(), "release"));
    let unchecked = rows.iter().filter(|row| row.depth < Depth::Live).count();
    if unchecked > 0 {
        tally += &format!(" The live objects of {unchecked} were not checked; --live does that.");
    }
    tally
}
