//! A finding with its evidence and next step, and the things that could not be read.

use crate::cluster::BlindSpot;
use crate::diagnose::{Finding, Severity, State};
use crate::text::{Line, Tone};

pub fn finding_lines(finding: &Finding) -> Vec<Line> {
    let state = State::for_code(finding.code);
    let (glyph, tone) =
        if finding.severity == Severity::Info { ("i", Tone::Dim) } else { (state.glyph(), state.tone()) };
    let label = format!("  {} · {}", finding.code, finding.confidence());
    let head = Line::of(tone, format!("{glyph} ")).hanging().and(Tone::Strong, &finding.summary).and(Tone::Dim, label);
    let evidence = finding.evidence.iter().map(|fact| Line::of(Tone::Dim, "  · ").hanging().and(Tone::Plain, fact));
    let next = Line::of(Tone::Accent, "  → ").hanging().and(Tone::Plain, &finding.fix);
    [head].into_iter().chain(evidence).chain([next]).collect()
}

pub fn blind_spot_lines(spots: &[BlindSpot]) -> impl Iterator<Item = Line> {
    spots.iter().map(|spot| {
        Line::of(Tone::Warn, "? ")
            .hanging()
            .and(Tone::Plain, format!("cannot read {}", spot.what))
            .and(Tone::Dim, format!(": {}", spot.why))
    })
}
