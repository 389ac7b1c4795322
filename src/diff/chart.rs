//! Compares the charts that two revisions stored: metadata, defaults, templates and files.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::report::Diff;
use super::section::{Content, Section};
use crate::helm::Record;
use crate::json::Json;
use crate::text::hex;

pub fn chart_diff(before: Option<&Record>, after: &Record) -> Diff {
    let mut sections = Vec::new();
    for (name, path) in [("Chart.yaml", "chart.metadata"), ("values.yaml", "chart.values")] {
        let old = before.map(|record| map_at(record, path));
        sections.push(Section::new(name, old.as_ref(), Some(&map_at(after, path))));
    }
    let old_files = before.map(files).unwrap_or_default();
    let new_files = files(after);
    let names: BTreeSet<&str> = old_files.keys().chain(new_files.keys()).copied().collect();
    let total = names.len() + sections.len();
    for name in names {
        let old = old_files.get(name).copied();
        let new = new_files.get(name).copied();
        if old != new {
            let content = Content::File { before: old.map(readable), after: new.map(readable) };
            sections.push(Section::of_content(name.into(), content));
        }
    }
    sections.retain(|section| !section.is_unchanged());
    Diff { unchanged: total - sections.len(), sections, ..Diff::between(before, after) }
}

fn map_at(record: &Record, path: &str) -> Value {
    let part = record.body.at(path);
    if part.is_object() { part.clone() } else { json!({}) }
}

/// The base64 content of each file, by name.
fn files(record: &Record) -> BTreeMap<&str, &str> {
    let chart = record.body.at("chart");
    let listed = chart.items("templates").iter().chain(chart.items("files"));
    let mut files: BTreeMap<&str, &str> = listed.map(|file| (file.text("name"), file.text("data"))).collect();
    if let Some(schema) = chart.some_text("schema") {
        files.insert("values.schema.json", schema);
    }
    files
}

fn readable(encoded: &str) -> String {
    let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    match str::from_utf8(&bytes) {
        Ok(text) if !text.contains('\0') => text.into(),
        _ => format!("binary file, {} bytes, sha256 {:.16}", bytes.len(), hex(&Sha256::digest(&bytes))),
    }
}
