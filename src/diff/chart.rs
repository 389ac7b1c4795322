//! Compares the charts that two revisions stored: metadata, defaults, templates and files.

use std::collections::BTreeMap;

use base64::prelude::*;
use sha2::{Digest, Sha256};

use super::Section;
use crate::helm::Record;
use crate::json::Json;
use crate::mask::Mask;
use crate::text::hex;

/// The sections that differ, and how many files do not.
pub fn chart_sections(before: Option<&Record>, after: &Record, mask: &Mask) -> (Vec<Section>, usize) {
    let document = |name: &str, path: &str| {
        let part = |record: &Record| {
            Some(record.body.at(path))
                .filter(|part| part.is_object())
                .map_or_else(|| serde_json::json!({}), |part| mask.value(part))
        };
        Section::new(name, before.map(part).as_ref(), Some(&part(after)))
    };
    let mut sections = vec![document("Chart.yaml", "chart.metadata"), document("values.yaml", "chart.values")];
    let (old, new) = (before.map(files).unwrap_or_default(), files(after));
    let names: std::collections::BTreeSet<&str> = old.keys().chain(new.keys()).copied().collect();
    let total = names.len() + sections.len();
    for name in names.into_iter().filter(|name| old.get(name) != new.get(name)) {
        let text = |files: &BTreeMap<&str, &str>| files.get(name).map(|encoded| readable(encoded, mask));
        sections.push(Section::of_text(name, text(&old).as_deref(), text(&new).as_deref()));
    }
    sections.retain(|section| !section.is_unchanged());
    let unchanged = total - sections.len();
    (sections, unchanged)
}

fn files(record: &Record) -> BTreeMap<&str, &str> {
    let chart = record.body.at("chart");
    let listed =
        chart.items("templates").iter().chain(chart.items("files")).map(|file| (file.text("name"), file.text("data")));
    listed.chain(chart.some_text("schema").map(|schema| ("values.schema.json", schema))).collect()
}

fn readable(encoded: &str, mask: &Mask) -> String {
    let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    match str::from_utf8(&bytes) {
        Ok(text) if !text.contains('\0') => mask.string(text),
        _ => format!("binary file, {} bytes, sha256 {:.16}", bytes.len(), hex(&Sha256::digest(&bytes))),
    }
}
