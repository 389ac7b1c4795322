//! A whole document, coloured.

use serde_json::Value;

use super::page::Page;
use crate::query::{Document, ManifestPart};
use crate::redact::Redacted;
use crate::text::{Line, Tone};
use crate::yaml::{Layout, is_literal};

pub fn document_page(document: &Redacted<Document>) -> Page {
    let mut page = Page::verbatim();
    match &**document {
        Document::Yaml(value) => push_yaml(&mut page, value),
        Document::Notes(notes) => {
            page.push_text(Tone::Plain, 0, notes.as_deref().unwrap_or("This chart has no notes."))
        }
        Document::Manifest(parts) => {
            for part in parts {
                push_part(&mut page, part);
            }
        }
    }
    page
}

/// YAML as its author wrote it, with its comments.
pub fn yaml_text_page(text: &Redacted<String>) -> Page {
    let mut page = Page::verbatim();
    page.lines.extend(text.lines().map(colour));
    page
}

fn push_part(page: &mut Page, part: &ManifestPart) {
    page.push(Line::of(Tone::Dim, "---"));
    match part {
        ManifestPart::Object(object) => push_yaml(page, object),
        ManifestPart::Unparsed { cause, text } => {
            page.lines.extend(format!("# does not parse: {cause}\n{text}").lines().map(colour));
        }
    }
}

fn push_yaml(page: &mut Page, value: &Value) {
    page.lines.extend(Layout::of(value).lines.iter().map(|line| colour(line)));
}

/// Anything longer is no number, boolean or null, and is not worth parsing.
const LONGEST_LITERAL: usize = 32;

pub fn colour(text: &str) -> Line {
    let mut body = text.trim_start();
    while let Some(rest) = body.strip_prefix("- ") {
        body = rest;
    }
    let line = Line::of(Tone::Dim, text.strip_suffix(body).unwrap_or_default()).hanging();
    if body.starts_with('#') {
        return line.and(Tone::Dim, body);
    }
    match split_entry(body) {
        Some((key, colon, value)) if !key.contains(' ') => {
            with_scalar(line.and(Tone::Key, key).and(Tone::Dim, colon), value)
        }
        _ => with_scalar(line, body),
    }
}

/// Returns the key, the colon and the value.
fn split_entry(body: &str) -> Option<(&str, &str, &str)> {
    match body.split_once(": ") {
        Some((key, value)) => Some((key, ": ", value)),
        None => Some((body.strip_suffix(':')?, ":", "")),
    }
}

fn with_scalar(mut line: Line, mut text: &str) -> Line {
    while let Some((before, rest)) = text.split_once('‹')
        && let Some((masked, after)) = rest.split_once('›')
    {
        line = line.and(Tone::Plain, before).and(Tone::Masked, format!("‹{masked}›"));
        text = after;
    }
    let tone = match text {
        "|" | "|-" | "|+" | "{}" | "[]" => Tone::Dim,
        _ if text.len() < LONGEST_LITERAL && is_literal(text) => Tone::Literal,
        _ => Tone::Plain,
    };
    line.and(tone, text)
}
