//! What stands above the diff of a preview or of a comparison with Git, and the same as JSON.

use serde_json::{Value, json};

use super::page::Page;
use crate::flux::short_revision;
use crate::json::Json;
use crate::query::{Consequence, GitComparison, Preview, PreviewFailure, Weight};
use crate::redact::Redacted;
use crate::text::{Line, Tone, one_line};

pub(super) fn marked(tone: Tone, glyph: &str, text_tone: Tone, text: &str) -> Line {
    Line::of(tone, format!("{glyph} ")).hanging().and(text_tone, one_line(text))
}

pub(super) fn consequence_line(Consequence { weight, text }: &Consequence) -> Line {
    match weight {
        Weight::Loss | Weight::Danger => marked(Tone::Bad, "▲", Tone::Bad, text),
        Weight::Restart | Weight::Change => marked(Tone::Accent, "→", Tone::Plain, text),
        Weight::Note => marked(Tone::Dim, "·", Tone::Dim, text),
    }
}

pub(super) fn caveat_lines(warnings: &[String], gaps: &[String]) -> Vec<Line> {
    let warnings = warnings.iter().map(|warning| marked(Tone::Warn, "▲", Tone::Plain, warning));
    warnings.chain(gaps.iter().map(|gap| marked(Tone::Warn, "?", Tone::Plain, &format!("incomplete: {gap}")))).collect()
}

pub fn preview_page(preview: &Redacted<Preview>) -> Page {
    let mut page = Page::from_iter(preview.failure.iter().map(|failure| match failure {
        PreviewFailure::WouldFail(_) => marked(Tone::Bad, "✖", Tone::Bad, &failure.sentence()),
        PreviewFailure::Unavailable(_) => marked(Tone::Warn, "?", Tone::Plain, &failure.sentence()),
    }));
    let (notes, weighty): (Vec<_>, Vec<_>) = preview.consequences.iter().partition(|it| it.weight == Weight::Note);
    page.lines.extend(weighty.into_iter().map(consequence_line));
    page.lines.extend(caveat_lines(&preview.warnings, &preview.gaps));
    page.lines.extend(notes.into_iter().map(consequence_line));
    if let (Some(chart), Some(renderer)) = (&preview.chart, &preview.renderer) {
        page.push(marked(Tone::Dim, "·", Tone::Dim, &format!("chart {chart}, rendered by {renderer}")));
    }
    match preview.is_verified {
        Some(true) => page.push(marked(Tone::Good, "✔", Tone::Dim, &preview.verification)),
        Some(false) => page.push(marked(Tone::Warn, "▲", Tone::Plain, &preview.verification)),
        None if !preview.verification.is_empty() => page.push(marked(Tone::Dim, "·", Tone::Dim, &preview.verification)),
        None => {}
    }
    page
}

/// Whether there is a manifest to compare. A chart that fails to render leaves none.
pub fn has_manifest(preview: &Redacted<Preview>) -> bool {
    !preview.diff.after.is_empty()
}

pub fn preview_json(preview: &Redacted<Preview>, unfolds: bool) -> Value {
    let mut data = super::json::diff(&preview.part(|preview| preview.diff.clone()), unfolds);
    let failure =
        preview.failure.iter().filter(|it| matches!(it, PreviewFailure::WouldFail(_))).map(PreviewFailure::sentence);
    let consequences: Vec<String> = failure.chain(preview.consequences.iter().map(|it| it.text.clone())).collect();
    let error = preview.failure.as_ref().map(PreviewFailure::text);
    data.put(&["consequences"], consequences);
    data.put(&["warnings"], json!(preview.warnings));
    data.put(&["complete"], preview.is_complete());
    data.put(&["gaps"], json!(preview.gaps));
    data.put(&["error"], json!(error));
    data.put(&["wouldFail"], matches!(preview.failure, Some(PreviewFailure::WouldFail(_))));
    data.put(&["renderer"], json!(preview.renderer));
    data.put(&["chart"], json!(preview.chart));
    data.put(&["verified"], json!(preview.is_verified));
    data.put(&["verification"], preview.verification.as_str());
    data
}

pub fn git_page(comparison: &Redacted<GitComparison>) -> Page {
    let mut page = Page::default();
    page.push(Line::of(Tone::Dim, "Commit      ").and(Tone::Plain, short_revision(&comparison.commit)));
    for (index, place) in comparison.files.iter().enumerate() {
        let role = if index == 0 { "Defined in  " } else { "Patched in  " };
        page.push(Line::of(Tone::Dim, role).and(Tone::Plain, place.to_string()));
    }
    page
}

pub fn git_json(comparison: &Redacted<GitComparison>, unfolds: bool) -> Value {
    let mut data = super::json::diff(&comparison.part(|comparison| comparison.diff.clone()), unfolds);
    data.put(&["commit"], comparison.commit.as_str());
    data.put(&["files"], json!(comparison.files));
    data
}
