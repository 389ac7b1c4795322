//! Finds secrets in JSON or YAML that is written inside a string, where only the nesting gives them away.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use regex::Regex;
use serde_json::Value;

use super::place::Place;
use super::{Rules, ordinary, patterns};
use crate::json::plain;
use crate::text::pattern;
use crate::yaml;

/// Parsing is slow, so a text must first show one of these words.
static HINT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i-u)pass|secret|token|key|cred|auth|stringData|-cli|curl|mysql"));

pub fn find(text: &str, rules: &Rules) -> Vec<Range<usize>> {
    let is_structured =
        text.trim_start().starts_with(['{', '[']) || [":\n", ": |", ": ["].iter().any(|sign| text.contains(sign));
    if !is_structured || rules.keys.is_empty() && !HINT.is_match(text) {
        return Vec::new();
    }
    let mut secrets = BTreeSet::new();
    for piece in text.split("\n---") {
        if let Some(document) = parse(piece) {
            gather(&document, Place::Open, rules, &mut secrets);
        }
    }
    locate(text, &secrets)
}

fn parse(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().or_else(|| yaml::parse(text).ok())
}

fn gather(value: &Value, place: Place, rules: &Rules, secrets: &mut BTreeSet<String>) {
    match value {
        Value::Object(map) => {
            // A sentence that happens to hold a colon is no entry.
            for (key, child) in map.iter().filter(|(key, _)| !key.contains(' ')) {
                gather(child, place.below(map, key, rules), rules, secrets);
            }
        }
        Value::Array(items) => {
            for (item, place) in place.items(items, rules) {
                gather(item, place, rules, secrets);
            }
        }
        _ if place.hides(value) => add_spellings(&plain(value), secrets),
        Value::String(text) => {
            for range in patterns::find_flat(text, rules) {
                add_spellings(text.get(range).unwrap_or_default(), secrets);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// The ways in which a value can stand in the text that it was parsed from.
fn add_spellings(secret: &str, secrets: &mut BTreeSet<String>) {
    let secret = secret.trim();
    if ordinary::is_placeholder(secret) || secret.contains("{{") {
        return;
    }
    let quoted = Value::from(secret).to_string();
    secrets.extend(quoted.get(1..quoted.len() - 1).map(str::to_owned));
    secrets.insert(secret.replace('\'', "''"));
    secrets.extend(secret.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned));
}

fn locate(text: &str, secrets: &BTreeSet<String>) -> Vec<Range<usize>> {
    if secrets.is_empty() {
        return Vec::new();
    }
    // This kind is the quickest to build, and it is used once.
    let kind = Some(AhoCorasickKind::NoncontiguousNFA);
    let Ok(automaton) = AhoCorasick::builder().kind(kind).match_kind(MatchKind::LeftmostLongest).build(secrets) else {
        return std::iter::once(0..text.len()).collect();
    };
    let is_key = |range: &Range<usize>| {
        let after = text.get(range.end..).unwrap_or_default();
        [": ", ":\n", "\":"].iter().any(|colon| after.starts_with(colon))
    };
    let ranges = automaton.find_iter(text).map(|found| found.range());
    ranges.filter(|range| ordinary::is_whole_word(text, range) && !is_key(range)).collect()
}
