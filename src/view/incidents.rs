//! An incident, as `doctor` and the dashboard tell it.

use std::collections::HashSet;

use jiff::Timestamp;

use super::glyphs::{row_label, state_glyph, state_tone};
use crate::app::ShownIncident;
use crate::diagnose::{Finding, Root, State, checks};
use crate::query::{commit_command, fix_command};
use crate::session::{ReleaseRef, Row};
use crate::text::{Line, Tone, ago, count, one_line, some_of, table};

const MOST_NAMED: usize = 50;

/// The finding that says why changes in Git do not reach a release, unless that is only a note.
pub fn git_blockage(row: &Row) -> Option<&Finding> {
    row.problems().find(|finding| finding.code == checks::git_not_applied::CODE)
}

/// `12 releases`, or `no release` for a Kustomization that has none.
pub fn incident_size(incident: &ShownIncident) -> String {
    match incident.rows().len() {
        0 => "no release".into(),
        releases => count(releases, "release"),
    }
}

/// The command that takes the next step for all its releases.
pub fn incident_command(incident: &ShownIncident) -> Option<String> {
    match &incident.root {
        Root::Commit(_) if incident.state != State::Held && incident.undoable_commit().is_none() => None,
        Root::Commit(commit) => Some(commit_command(&incident.cluster, commit, incident.state)),
        _ => incident.findings().next().and_then(|(row, finding)| fix_command(row, finding)),
    }
}

/// Whether each release has something of its own to say, and not the same as the others.
pub fn has_own_errors(incident: &ShownIncident) -> bool {
    matches!(incident.root, Root::Commit(_) | Root::Release(_))
}

/// The first line is the summary and the last is the next step. The releases come before the evidence.
pub fn incident_lines(incident: &ShownIncident, now: Timestamp) -> Vec<Line> {
    let state = incident.state;
    let since = incident.since.map(|since| format!(" · began {}", ago(Some(since), now))).unwrap_or_default();
    let head = Line::of(state_tone(state), format!("{} ", state_glyph(state)))
        .hanging()
        .and(Tone::Strong, one_line(&incident.summary));
    let mut lines = vec![head.and(Tone::Dim, format!("  {}{since}", incident_size(incident)))];
    let fact = |text: &str| Line::of(Tone::Dim, "  · ").hanging().and(Tone::Plain, text);
    if has_own_errors(incident) {
        let members = incident.findings().take(MOST_NAMED).map(|(row, finding)| {
            vec![
                row_label(row),
                Line::plain(row.id.release.to_string()),
                Line::of(Tone::Dim, one_line(&finding.summary)),
            ]
        });
        lines.extend(table(members.collect(), 2));
        let more = incident.rows().len().saturating_sub(MOST_NAMED);
        lines.extend((more > 0).then(|| fact(&format!("and {more} more"))));
    } else {
        let names = some_of(incident.rows().map(|row| &row.id.release), MOST_NAMED);
        lines.extend((!names.is_empty()).then(|| fact(&format!("it affects {names}"))));
        lines.extend(incident.evidence.iter().map(|evidence| fact(evidence)));
    }
    lines.push(Line::of(Tone::Accent, "  → ").hanging().and(Tone::Plain, &incident.advice));
    lines
}

/// The findings that these incidents tell of, each as its release and its code.
pub fn findings_in(incidents: &[ShownIncident]) -> HashSet<(&ReleaseRef, &'static str)> {
    incidents.iter().flat_map(ShownIncident::findings).map(|(row, finding)| (&row.id, finding.code.name)).collect()
}
