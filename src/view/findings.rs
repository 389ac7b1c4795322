//! Findings with their evidence and next step, and the things that could not be read.

use super::glyphs::{state_glyph, state_tone};
use super::row::health_line;
use crate::app::ShownRow;
use crate::cluster::BlindSpot;
use crate::diagnose::{Finding, Root, Severity, checks};
use crate::k8s::ObjectStatus;
use crate::query::fix_command;
use crate::session::{ClusterId, Depth};
use crate::text::{Line, Tone, count, some_of};

const MOST_HELD_NAMED: usize = 50;

/// The first line is the summary and the last is the next step, with the evidence between them.
pub fn finding_lines(finding: &Finding) -> Vec<Line> {
    let state = finding.state();
    let mark = if finding.severity == Severity::Info {
        Line::of(Tone::Dim, "i ")
    } else {
        Line::of(state_tone(state), format!("{} ", state_glyph(state)))
    };
    let standing = if finding.is_accepted { "accepted" } else { finding.confidence() };
    let label = format!("  {} · {standing}", finding.code);
    let mut lines = vec![mark.hanging().and(Tone::Strong, &finding.summary).and(Tone::Dim, label)];
    for fact in &finding.evidence {
        lines.push(Line::of(Tone::Dim, "  · ").hanging().and(Tone::Plain, fact));
    }
    lines.push(Line::of(Tone::Accent, "  → ").hanging().and(Tone::Plain, &finding.fix));
    lines
}

/// Blind spots that have the same reason share a line.
pub fn blind_spot_lines(spots: &[BlindSpot]) -> impl Iterator<Item = Line> {
    let mut merged: Vec<BlindSpot> = Vec::new();
    for spot in spots {
        match merged.iter_mut().find(|earlier| earlier.why == spot.why) {
            Some(earlier) => earlier.what = format!("{}, {}", earlier.what, spot.what),
            None => merged.push(spot.clone()),
        }
    }
    merged.into_iter().map(|spot| {
        Line::of(Tone::Warn, "? ")
            .hanging()
            .and(Tone::Plain, format!("cannot read {}", spot.what))
            .and(Tone::Dim, format!(": {}", spot.why))
    })
}

/// Every finding of these releases, and a line that counts them.
pub fn doctor_lines(rows: &[ShownRow]) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut shown_roots: Vec<(&ClusterId, &Root)> = Vec::new();
    for row in rows {
        let mut own = Vec::new();
        let mut shown_evidence = Vec::new();
        for finding in &row.findings {
            match shared_root(finding) {
                Some(root) if shown_roots.contains(&(&row.id.cluster, root)) => continue,
                Some(root) => shown_roots.push((&row.id.cluster, root)),
                None => {}
            }
            // A loop and the failure that it repeats rest on the same facts.
            let mut finding = finding.clone();
            finding.evidence.retain(|fact| !shown_evidence.contains(fact));
            shown_evidence.extend(finding.evidence.clone());
            own.extend(finding_with_command(row, &finding, rows));
        }
        if !own.is_empty() {
            lines.push(Line::of(Tone::Accent, row.id.to_string()).and(Tone::Dim, "  ").append(health_line(row)));
            lines.extend(own);
            lines.push(Line::default());
        }
    }
    lines.push(Line::plain(tally(rows)));
    lines
}

/// The root of a finding that is the same on every release that it holds back, and so is shown once.
fn shared_root(finding: &Finding) -> Option<&Root> {
    if finding.code == checks::git_not_applied::CODE && !finding.is_accepted { finding.root.as_ref() } else { None }
}

fn finding_with_command(row: &ShownRow, finding: &Finding, rows: &[ShownRow]) -> Vec<Line> {
    let mut lines = finding_lines(finding);
    if let Some(root) = shared_root(finding) {
        let is_held = |row: &&ShownRow| row.findings.iter().any(|other| shared_root(other) == Some(root));
        let neighbours = rows.iter().filter(|other| other.id.cluster == row.id.cluster);
        let held: Vec<_> = neighbours.filter(is_held).map(|row| &row.id.release).collect();
        let sentence =
            format!("it blocks changes to {}: {}", count(held.len(), "release"), some_of(held, MOST_HELD_NAMED));
        lines.insert(1, Line::of(Tone::Dim, "  · ").hanging().and(Tone::Plain, sentence));
    }
    lines.extend(fix_command(row, finding).map(|command| Line::indent(4).and(Tone::Accent, command)));
    lines
}

fn tally(rows: &[ShownRow]) -> String {
    let findings = || rows.iter().flat_map(|row| &row.findings);
    let notes = findings().filter(|finding| finding.severity == Severity::Info).count();
    let problems = findings().count() - notes;
    let mut tally =
        format!("{} and {} in {}.", count(problems, "problem"), count(notes, "note"), count(rows.len(), "release"));
    let unknown = rows.iter().filter(|row| row.health.serving.is_none()).count();
    if unknown > 0 {
        tally += &format!(" The health of {} is not known.", count(unknown, "release"));
    }
    let has_verdict = |row: &ShownRow| row.is_judged || row.object_counts.of(ObjectStatus::Broken) > 0;
    let unjudged = rows.iter().filter(|row| row.health.serving.is_some() && !has_verdict(row)).count();
    if unjudged > 0 {
        tally += &format!(" The objects of {} could not be judged.", count(unjudged, "release"));
    }
    let unchecked = rows.iter().filter(|row| row.depth < Depth::Live).count();
    if unchecked > 0 {
        tally += &format!(" To look for drift in {}, add --live.", count(unchecked, "release"));
    }
    tally
}
