//! What a checkout would change: a line for each release, and then each release's own preview.

use serde_json::{Value, json};

use super::diff::DiffLayout;
use super::markdown::{block, cell, code, diff_block};
use super::page::{Link, Page};
use super::preview::{caveat_lines, consequence_line, has_manifest, marked, preview_json, preview_page};
use crate::app::ShownCheckout;
use crate::diff::Diff;
use crate::json::Json;
use crate::query::{CheckoutSummary, KustomizationFailure, Preview, PreviewFailure, ReleasePreview, Severity, Weight};
use crate::redact::Redacted;
use crate::text::{Line, Tone, clip, count, one_line, some_of};

/// GitHub's limit for a comment is 65,536 characters. The rest is room for the line that says what was left out.
const LONGEST_COMMENT: usize = 65_000;
const LONGEST_REASON: usize = 300;

fn glyph(severity: Severity) -> (Tone, &'static str) {
    match severity {
        Severity::Fails => (Tone::Bad, "✖"),
        Severity::Unknown => (Tone::Warn, "?"),
        Severity::LosesData | Severity::Disrupts => (Tone::Bad, "▲"),
        Severity::Restarts => (Tone::Warn, "↻"),
        Severity::Changes => (Tone::Accent, "→"),
    }
}

/// The action, with the chart's versions if they differ.
fn action(release: &ReleasePreview) -> String {
    let short = |version: &str| version.split('+').next().unwrap_or_default().to_owned();
    match &release.preview.versions {
        Some([old, new]) if short(old) != short(new) => format!("{} {} → {}", release.action, short(old), short(new)),
        Some(_) | None => release.action.to_string(),
    }
}

fn reason(release: &ReleasePreview) -> String {
    let preview = &release.preview;
    let gravest = preview.consequences.first().filter(|it| it.weight != Weight::Note && preview.action.is_some());
    let failure = preview.failure.as_ref().map(PreviewFailure::text);
    let changed = Vec::from_iter(preview.diff.sections.iter().filter(|it| !it.is_only_noise()).map(|it| &it.object));
    let what = match failure.or(gravest.map(|it| it.text.as_str())) {
        Some(text) => text.into(),
        None if !changed.is_empty() => format!("it changes {}", some_of(changed, 3)),
        None if preview.diff.has_differences() => "it changes only labels".into(),
        None => preview.gaps.first().cloned().unwrap_or_default(),
    };
    let wait = if release.wait.is_some() { "(waits) " } else { "" };
    let lead = if preview.is_complete() || preview.failure.is_some() { "" } else { "(incomplete) " };
    format!("{lead}{wait}{}", clip(&one_line(&what), LONGEST_REASON))
}

fn headline(checkout: &ShownCheckout) -> String {
    let ShownCheckout { summary, releases } = checkout;
    let failing = summary.failures.iter().filter(|it| matches!(it.failure, PreviewFailure::WouldFail(_))).count();
    let unknown =
        releases.iter().filter(|it| it.preview.action.is_none() && it.severity() == Severity::Unknown).count();
    let mut parts = Vec::from_iter((failing > 0).then(|| format!("{} would fail.", count(failing, "Kustomization"))));
    let is_complete = summary.gaps.is_empty() && summary.failures.is_empty();
    match releases.len() - unknown {
        0 if unknown > 0 => {}
        0 if is_complete => parts.push("No release would change.".into()),
        0 => parts.push("No release is seen to change.".into()),
        sure => parts.push(format!("{} would change.", count(sure, "release"))),
    }
    parts.extend((unknown > 0).then(|| format!("{} may change.", count(unknown, "release"))));
    parts.extend((!is_whole(checkout)).then(|| "The preview is incomplete.".into()));
    parts.join(" ")
}

fn is_whole(ShownCheckout { summary, releases }: &ShownCheckout) -> bool {
    let is_unavailable = |it: &KustomizationFailure| matches!(it.failure, PreviewFailure::Unavailable(_));
    summary.gaps.is_empty()
        && !summary.failures.iter().any(is_unavailable)
        && releases.iter().all(|it| it.preview.is_complete())
}

fn failure_line(KustomizationFailure { key, failure }: &KustomizationFailure) -> Line {
    match failure {
        PreviewFailure::WouldFail(error) => {
            marked(Tone::Bad, "✖", Tone::Bad, &format!("{key} would apply nothing: {error}"))
        }
        PreviewFailure::Unavailable(why) => {
            marked(Tone::Warn, "?", Tone::Plain, &format!("{key} cannot be previewed: {why}"))
        }
    }
}

fn other_lines(summary: &CheckoutSummary) -> Vec<Line> {
    let mut lines = Vec::from_iter(summary.consequences.iter().map(consequence_line));
    lines.extend(caveat_lines(&summary.warnings, &summary.gaps));
    lines.push(marked(
        Tone::Dim,
        "·",
        Tone::Dim,
        &format!("the checkout stands in for {}", some_of(&summary.sources, 3)),
    ));
    lines
}

/// The line of each release leads to its part of `checkout_layout`.
pub fn checkout_page(checkout: &ShownCheckout) -> Page {
    let mut page = Page::from_iter([Line::of(Tone::Strong, headline(checkout))]);
    page.lines.extend(checkout.summary.failures.iter().map(failure_line));
    let row = |release: &ReleasePreview| {
        let (tone, glyph) = glyph(release.severity());
        let severity = Line::of(tone, format!("{glyph} {}", release.severity()));
        let cells = vec![
            severity,
            Line::plain(release.key.to_string()),
            Line::of(Tone::Dim, action(release)),
            Line::plain(reason(release)),
        ];
        (cells, Some(Link::Heading(release_heading(release).text())))
    };
    page.push_unwrapped_table(checkout.releases.iter().map(row).collect());
    page.lines.extend(other_lines(&checkout.summary));
    page
}

fn release_heading(release: &ReleasePreview) -> Line {
    Line::of(Tone::Accent, format!("{}: {}", release.key, action(release)))
}

/// Each release with the lines that stand above its diff.
pub fn release_previews(checkout: &ShownCheckout) -> impl Iterator<Item = (Vec<Line>, Redacted<Preview>)> {
    checkout.releases.clone().into_items().map(|release| {
        let preview = release.part(|release| release.preview.clone());
        let wait = release
            .wait
            .iter()
            .map(|wait| marked(Tone::Warn, "▲", Tone::Plain, &format!("Flux does this only once {wait}")));
        ([release_heading(&release)].into_iter().chain(wait).chain(preview_page(&preview).lines).collect(), preview)
    })
}

/// All the releases in one layout, each under the lines of its own preview.
pub fn checkout_layout(checkout: &ShownCheckout) -> Option<DiffLayout> {
    let headings = release_previews(checkout).map(|(lines, preview)| (lines, preview.diff.sections.len()));
    let diff = checkout.releases.part(|releases| Diff {
        before: "deployed".into(),
        after: "checkout".into(),
        sections: releases.iter().flat_map(|release| release.preview.diff.sections.clone()).collect(),
        ..Diff::default()
    });
    (!checkout.releases.is_empty()).then(|| DiffLayout::new(diff).in_groups(headings.collect()))
}

pub fn checkout_json(checkout: &ShownCheckout, unfolds: bool) -> Value {
    let summary = &checkout.summary;
    let release = |release: Redacted<ReleasePreview>| {
        let mut data = preview_json(&release.part(|release| release.preview.clone()), unfolds);
        data.put(&["namespace"], release.key.namespace.as_str());
        data.put(&["name"], release.key.name.as_str());
        data.put(&["action"], release.action.to_string());
        data.put(&["severity"], release.severity().to_string());
        data.put(&["waitsUntil"], json!(release.wait));
        data
    };
    let failure = |KustomizationFailure { key, failure }: &KustomizationFailure| {
        let would_fail = matches!(failure, PreviewFailure::WouldFail(_));
        json!({"namespace": key.namespace, "name": key.name, "error": failure.text(), "wouldFail": would_fail})
    };
    json!({
        "sources": Vec::from_iter(summary.sources.iter().map(ToString::to_string)),
        "releases": Value::from_iter(checkout.releases.clone().into_items().map(release)),
        "errors": Value::from_iter(summary.failures.iter().map(failure)),
        "consequences": Vec::from_iter(summary.consequences.iter().map(|it| &it.text)),
        "warnings": summary.warnings,
        "gaps": summary.gaps,
        "complete": is_whole(checkout),
    })
}

/// For a pull request's comment. What does not fit is left out from the end, so the worst stays.
pub fn checkout_markdown(checkout: &ShownCheckout) -> String {
    let bullet = |line: Line| format!("- {}", code(&clip(&line.text(), 2000)));
    let mut pieces = vec![format!("### {}\n", headline(checkout))];
    pieces.extend(checkout.summary.failures.iter().map(failure_line).map(bullet));
    if !checkout.releases.is_empty() {
        pieces.push("\n| | Release | Action | What happens |\n|---|---|---|---|".into());
    }
    for release in checkout.releases.iter() {
        let severity = release.severity();
        let cells = [release.key.to_string(), action(release), reason(release)].map(|text| cell(&text));
        pieces.push(format!("| {} **{severity}** | {} |", glyph(severity).1, cells.join(" | ")));
    }
    pieces.push(String::new());
    pieces.extend(other_lines(&checkout.summary).into_iter().map(bullet));
    for ((lines, preview), release) in release_previews(checkout).zip(checkout.releases.iter()) {
        let body = preview_markdown(&preview, lines.get(1..).unwrap_or_default());
        pieces.push(format!("\n#### {}\n\n{body}", code(&release_heading(release).text())));
    }
    within_comment(pieces)
}

fn preview_markdown(preview: &Redacted<Preview>, lines: &[Line]) -> String {
    let diff = has_manifest(preview).then(|| diff_block(preview.part(|preview| preview.diff.clone())));
    let folded = diff.map(|diff| format!("\n\n<details><summary>Diff</summary>\n\n{diff}\n\n</details>"));
    block("text", lines) + &folded.unwrap_or_default()
}

pub fn release_markdown(preview: &Redacted<Preview>) -> String {
    let lines = preview_page(preview).lines;
    let whole = preview_markdown(preview, &lines);
    within_comment(if whole.chars().count() < LONGEST_COMMENT {
        vec![whole]
    } else {
        vec![block("text", &lines), whole]
    })
}

/// A piece is kept whole or not at all, so that no code block is left open.
fn within_comment(pieces: Vec<String>) -> String {
    let mut text = String::new();
    let (mut room, mut left_out) = (LONGEST_COMMENT, 0);
    for piece in pieces {
        match room.checked_sub(piece.chars().count() + 1) {
            Some(rest) => (room, text) = (rest, text + &piece + "\n"),
            None => left_out += 1,
        }
    }
    if left_out > 0 {
        text += &format!(
            "\n{} did not fit in a comment. Run `hrtop preview` to see everything.\n",
            count(left_out, "part")
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_keeps_whole_pieces_within_the_limit() {
        let text = within_comment(vec!["head".into(), "é".repeat(40_000), "x".repeat(40_000), "tail".into()]);
        assert!(text.chars().count() <= 65_536 && text.contains("é\ntail\n") && !text.contains('x'));
        assert!(text.contains("1 part did not fit"));
    }
}
