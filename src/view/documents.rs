//! A whole document, coloured.

use serde_json::Value;

use super::page::Page;
use super::yaml::colour;
use crate::query::{Document, ManifestPart};
use crate::redact::Redacted;
use crate::text::{Line, Tone};
use crate::yaml::Layout;

pub fn document_page(document: &Redacted<Document>) -> Page {
    let mut page = Page::default();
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
    text.lines().map(colour).collect()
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
