//! Secret masking that follows the value.
//!
//! A `Mask` learns a release's secrets from the places where they stand, then hides them wherever else they
//! land. One that has learnt nothing still masks by pattern.

mod fingerprint;
mod keys;
mod patterns;
mod restore;
mod spellings;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::*;
use regex::Regex;
use serde_json::{Map, Value};

use crate::json::{FieldPath, Json, leaves, plain, walk};
use crate::text::{Line, Tone};
use fingerprint::token;
use keys::Place;
pub use restore::restore;

/// Anything shorter would match ordinary words, so it is masked only where it stands.
const SHORTEST_FOLLOWED: usize = 8;
/// Placeholders that are also the names of fields. Masking those names would hide the field and give the value away.
const FIELD_NAMES: [&str; 2] = ["password", "username"];

/// What the user's configuration adds to the built-in rules.
#[derive(Debug, Default)]
pub struct Rules {
    pub keys: Vec<Regex>,
    pub values: Vec<Regex>,
}

/// Has no `Debug`, so that it cannot end up in a message.
#[derive(Clone, Default)]
pub struct Mask {
    rules: Arc<Rules>,
    followed: BTreeSet<Arc<str>>,
    /// Values from a Secret reference, which are secret whatever key they land under.
    standing: BTreeSet<(String, Arc<str>)>,
    /// Places in a release's values that a Secret fills, and so filled in earlier revisions too.
    paths: BTreeSet<FieldPath>,
    /// Set when a Secret of values could not be read: the places known to be filled from elsewhere.
    only_open_paths: Option<Arc<BTreeSet<FieldPath>>>,
    revealed: bool,
}

impl Mask {
    pub fn new(rules: Arc<Rules>) -> Self {
        Self { rules, ..Self::default() }
    }

    pub fn revealed(mut self, revealed: bool) -> Self {
        self.revealed = revealed;
        self
    }

    pub fn absorb(&mut self, other: &Mask) {
        self.followed.extend(other.followed.iter().cloned());
        self.standing.extend(other.standing.iter().cloned());
        self.paths.extend(other.paths.iter().cloned());
        self.only_open_paths = other.only_open_paths.clone().or(self.only_open_paths.take());
    }

    /// Learns the secrets that stand in a document: values, or a Kubernetes object.
    pub fn learn(&mut self, document: &Value) {
        self.learn_at(document, Place::Open);
    }

    /// Learns values that came out of a Secret. Their keys say nothing, so every one counts.
    pub fn learn_all(&mut self, values: &Value) {
        walk(values, &mut |node| {
            node.as_str().into_iter().for_each(|text| self.follow(text));
            for (key, child) in node.entries("") {
                let leaves = child.as_array().map_or(std::slice::from_ref(child), Vec::as_slice);
                let scalars = leaves.iter().filter(|leaf| leaf.is_string() || leaf.is_number());
                self.standing.extend(scalars.map(|leaf| (key.clone(), plain(leaf).into())));
            }
        });
    }

    pub fn learn_path(&mut self, path: FieldPath) {
        self.paths.insert(path);
    }

    /// For when a Secret of values cannot be read: any value that is not at one of these paths may be from it.
    pub fn suspect_all_but(&mut self, open: impl IntoIterator<Item = FieldPath>) {
        self.only_open_paths = Some(Arc::new(open.into_iter().collect()));
    }

    /// Whether `learn_values` can find secrets that a revision does not give away by itself.
    pub fn needs_values(&self) -> bool {
        !self.paths.is_empty() || self.only_open_paths.is_some()
    }

    /// Learns whatever a revision's values hold at the paths that a Secret fills.
    pub fn learn_values(&mut self, values: &Value) {
        let suspects: Vec<FieldPath> = self
            .only_open_paths
            .iter()
            .flat_map(|open| leaves(values).into_iter().filter(|path| !open.contains(path)))
            .collect();
        let found = self
            .paths
            .iter()
            .chain(&suspects)
            .filter_map(|path| Some((path.last_key().to_owned(), path.find(values)?.clone())));
        for (key, value) in found.collect::<Vec<_>>() {
            self.learn_all(&serde_json::json!({key: value}));
        }
    }

    /// Stops following what anyone can read in these names. Secrets often hold a host or a database
    /// named after the release, and masking that everywhere would leave nothing to read.
    pub fn exempt<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        for name in names {
            self.followed.retain(|secret| !name.contains(&**secret));
        }
    }

    fn learn_at(&mut self, value: &Value, place: Place) {
        match value {
            _ if place == Place::Schema => {}
            Value::Object(map) => {
                for (key, child) in map {
                    self.learn_at(child, place.below(map, key, &self.rules));
                }
            }
            Value::Array(items) => {
                let rules = self.rules.clone();
                place.items(items, &rules).for_each(|(item, place)| self.learn_at(item, place));
            }
            Value::String(text) if place.hides(value) && !matches!(place, Place::Checksum | Place::Hash) => {
                let decoded = if place == Place::Encoded { decode_text(text) } else { None };
                let secret = decoded.as_deref().unwrap_or(text);
                self.follow(secret);
                self.learn_text(secret);
                // Charts often take a password already encoded.
                decode_text(secret).filter(|text| !text.contains(char::is_control)).inspect(|text| self.follow(text));
            }
            Value::String(text) => self.learn_text(text),
            Value::Number(number) if place.hides(value) => self.follow(&number.to_string()),
            _ => {}
        }
    }

    pub fn learn_text(&mut self, text: &str) {
        for range in patterns::find(text, &self.rules) {
            self.follow(text.get(range).unwrap_or_default());
        }
    }

    fn follow(&mut self, secret: &str) {
        let secret = secret.trim();
        let is_followed = secret.chars().nth(SHORTEST_FOLLOWED - 1).is_some() && !FIELD_NAMES.contains(&secret);
        if is_followed && self.followed.insert(secret.into()) {
            self.followed.extend(spellings::of(secret).into_iter().map(Arc::from));
        }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let ranges = if self.revealed { Vec::new() } else { self.secrets_in(text) };
        if ranges.is_empty() {
            return Cow::Borrowed(text);
        }
        let (mut out, mut done) = (String::new(), 0);
        for range in ranges {
            out.push_str(text.get(done..range.start).unwrap_or_default());
            done = range.end;
            out.push_str(&token(text.get(range).unwrap_or_default()));
        }
        Cow::Owned(out + text.get(done..).unwrap_or_default())
    }

    pub fn string(&self, text: &str) -> String {
        self.text(text).into_owned()
    }

    /// A message of any number of lines, masked as a whole so that a key spanning lines is caught.
    pub fn lines(&self, tone: Tone, indent: usize, text: &str) -> Vec<Line> {
        self.text(text).lines().map(|line| Line::indent(indent).and(tone, line)).collect()
    }

    /// A document that does not parse. If it looks like a Secret, nothing can be said of any of its values.
    pub fn unparsed(&self, document: &str) -> String {
        if self.revealed || !document.lines().any(|line| line.contains("kind") && line.contains("Secret")) {
            return self.string(document);
        }
        let mask_line = |line: &str| match line.split_once(": ").or(line.strip_suffix(':').map(|key| (key, ""))) {
            Some((key, value)) if value.is_empty() || matches!(key.trim(), "kind" | "apiVersion" | "# Source") => {
                self.string(line)
            }
            Some((key, value)) if !key.trim().contains(' ') => format!("{key}: {}", token(value)),
            _ => token(line),
        };
        document.lines().map(|line| mask_line(line) + "\n").collect()
    }

    pub fn value(&self, document: &Value) -> Value {
        if self.revealed { document.clone() } else { self.value_at(document, "", Place::Open) }
    }

    fn value_at(&self, value: &Value, key: &str, place: Place) -> Value {
        match value {
            Value::Object(map) => {
                let entry = |(key, child): (&String, &Value)| {
                    (self.key(key), self.value_at(child, key, place.below(map, key, &self.rules)))
                };
                map.iter().map(entry).collect::<Map<_, _>>().into()
            }
            Value::Array(items) => {
                place.items(items, &self.rules).map(|(item, place)| self.value_at(item, key, place)).collect()
            }
            Value::String(text) if place == Place::Encoded && !text.is_empty() => {
                token(decode_text(text).as_deref().unwrap_or(text)).into()
            }
            Value::String(text) if place.hides(value) || self.stands_at(key, value) => token(text).into(),
            Value::String(text) => self.string(text).into(),
            // Marked, so that a change of type alone still shows as a change.
            Value::Number(number)
                if place.hides(value) || self.stands_at(key, value) || self.follows(&number.to_string()) =>
            {
                token(&format!("{number}\0")).into()
            }
            other => other.clone(),
        }
    }

    fn key(&self, key: &str) -> String {
        if self.follows(key) { self.string(key) } else { key.to_owned() }
    }

    fn follows(&self, text: &str) -> bool {
        text.len() >= SHORTEST_FOLLOWED && self.followed.iter().any(|secret| text.contains(&**secret))
    }

    fn stands_at(&self, key: &str, value: &Value) -> bool {
        !self.standing.is_empty() && self.standing.contains(&(key.to_owned(), plain(value).into()))
    }

    /// The secret parts of a text, in order and without overlap.
    fn secrets_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut ranges = patterns::find(text, &self.rules);
        for secret in self.followed.iter().filter(|secret| text.contains(&***secret)) {
            ranges.extend(text.match_indices(&**secret).map(|(start, _)| start..start + secret.len()));
        }
        for (range, decoded) in patterns::base64_runs(text) {
            if self.follows(&decoded) || !patterns::find(&decoded, &self.rules).is_empty() {
                ranges.push(range);
            }
        }
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        ranges
    }
}

fn decode_text(encoded: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(encoded.replace(['\n', '\r'], "")).ok()?).ok()
}
