//! Findings with their evidence and next step, and the things that could not be read.

use jiff::Timestamp;

use super::glyphs::{state_glyph, state_tone};
use super::incidents::{findings_in, incident_command, incident_lines};
use super::row::health_line;
use crate::app::{ShownIncident, ShownRow};
use crate::cluster::BlindSpot;
use crate::diagnose::{Finding, Severity};
use crate::k8s::ObjectStatus;
use crate::query::fix_command;
use crate::session::Depth;
use crate::text::{Line, Tone, count, one_line};

/// The first line is the summary and the last is the next step, with the evidence between them.
pub fn finding_lines(finding: &Finding) -> Vec<Line> {
    let state = finding.state();
    let mark = if finding.severity == Severity::Info {
        Line::of(Tone::Dim, "i ")
    } else {
        Line::of(state_tone(state), format!("{} ", state_glyph(state)))
    };
    let standing = match finding {
        Finding { is_accepted: true, .. } => " · accepted",
        Finding { is_proved: false, .. } => " · likely",
        _ => "",
    };
    let label = format!("  {}{standing}", finding.code);
    let mut lines = vec![mark.hanging().and(Tone::Strong, one_line(&finding.summary)).and(Tone::Dim, label)];
    for fact in &finding.evidence {
        lines.push(Line::of(Tone::Dim, "  · ").hanging().and(Tone::Plain, one_line(fact)));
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

/// The incidents, then every other finding of these releases, and a line that counts them.
pub fn doctor_lines(incidents: &[ShownIncident], rows: &[ShownRow], now: Timestamp) -> Vec<Line> {
    let command_line = |command: String| Line::indent(4).and(Tone::Accent, command);
    let mut lines = Vec::new();
    for incident in incidents {
        let place =
            if incident.cluster.is_among_several() { format!("{} ", incident.cluster.name()) } else { String::new() };
        lines.push(Line::of(Tone::Accent, format!("{place}Incident: {}", incident.root)));
        lines.extend(incident_lines(incident, now));
        lines.extend(incident_command(incident).map(command_line));
        lines.push(Line::default());
    }
    let told = findings_in(incidents);
    for row in rows {
        let mut own = Vec::new();
        let mut shown_evidence = Vec::new();
        for finding in row.findings.iter().filter(|finding| !told.contains(&(&row.id, finding.code.name))) {
            // A loop and the failure that it repeats rest on the same facts.
            let mut finding = finding.clone();
            finding.evidence.retain(|fact| !shown_evidence.contains(fact));
            shown_evidence.extend(finding.evidence.clone());
            own.extend(finding_lines(&finding));
            own.extend(fix_command(row, &finding).map(command_line));
        }
        if !own.is_empty() {
            lines.push(Line::of(Tone::Accent, row.id.to_string()).and(Tone::Dim, "  ").append(health_line(row)));
            lines.extend(own);
            lines.push(Line::default());
        }
    }
    let lead = if incidents.is_empty() { String::new() } else { format!("{}; ", count(incidents.len(), "incident")) };
    lines.push(Line::plain(lead + &tally(rows)));
    lines
}

fn tally(rows: &[ShownRow]) -> String {
    let findings = || rows.iter().flat_map(|row| &row.findings);
    let infos = findings().filter(|finding| finding.severity == Severity::Info).count();
    let (problems, infos) = (count(findings().count() - infos, "problem"), count(infos, "info finding"));
    let mut tally = format!("{problems} and {infos} in {}.", count(rows.len(), "release"));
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
