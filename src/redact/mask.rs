//! Hides secrets in texts and documents, each behind a fingerprint.

mod known;
mod spellings;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use hmac::{Hmac, KeyInit, Mac};
use known::Known;
use serde_json::{Map, Value};
use sha2::Sha256;

use crate::json::Segment;
use crate::secrets::{self, MASK_OPENING, Place, Rules, Secrets, decode_text};
use crate::text::hex;

/// Hides the secrets that it was built from, and whatever the rules recognise without having seen it before.
/// Has no `Debug`, so that it cannot end up in a message.
#[derive(Clone, Default)]
pub struct Mask {
    rules: Arc<Rules>,
    known: Arc<Known>,
    is_revealing: bool,
}

impl Mask {
    pub fn new(secrets: &Secrets, rules: Arc<Rules>) -> Self {
        Self { rules, known: Arc::new(Known::new(secrets)), is_revealing: false }
    }

    /// Hides nothing.
    pub fn revealing() -> Self {
        Self { is_revealing: true, ..Self::default() }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replace(text, self.secrets_in(text))
    }

    pub fn string(&self, text: &str) -> String {
        self.text(text).into_owned()
    }

    /// A document that does not parse. If it looks like a Secret, nothing can be said of any of its values.
    pub fn unparsed(&self, document: &str) -> String {
        if self.is_revealing || !document.lines().any(|line| line.contains("kind") && line.contains("Secret")) {
            return self.string(document);
        }
        document.lines().map(|line| self.line_of_secret(line) + "\n").collect()
    }

    fn line_of_secret(&self, line: &str) -> String {
        match line.split_once(": ").or(line.strip_suffix(':').map(|key| (key, ""))) {
            Some((key, value)) if value.is_empty() || matches!(key.trim(), "kind" | "apiVersion" | "# Source") => {
                self.string(line)
            }
            Some((key, value)) if !key.trim().contains(' ') => format!("{key}: {}", token(value)),
            _ => token(line),
        }
    }

    pub fn value(&self, document: &Value) -> Value {
        self.node(document, "", Place::Open)
    }

    /// What `value` gives at one position, without the cost of masking the rest. The position is one in the real
    /// document, and is made of keys and indexes. Null if there is nothing.
    pub fn value_at(&self, document: &Value, position: &[Segment]) -> Value {
        self.descend(document, position).unwrap_or_default()
    }

    fn descend(&self, document: &Value, position: &[Segment]) -> Option<Value> {
        let mut node = document;
        let mut last_key = "";
        let mut place = Place::Open;
        for step in position {
            match step {
                Segment::Key(key) => {
                    place = place.below(node.as_object()?, key, &self.rules);
                    node = node.get(key)?;
                    last_key = key;
                }
                Segment::Index(index) => (node, place) = place.items(node.as_array()?, &self.rules).nth(*index)?,
                Segment::Named(_) => return None,
            }
        }
        Some(self.node(node, last_key, place))
    }

    /// A map's key, as `value` shows it.
    pub fn key(&self, key: &str) -> String {
        if self.contains_known(key) { self.string(key) } else { key.to_owned() }
    }

    fn node(&self, value: &Value, key: &str, place: Place) -> Value {
        match value {
            _ if self.is_revealing => value.clone(),
            Value::Object(map) => {
                let entry = |(key, child): (&String, &Value)| {
                    (self.key(key), self.node(child, key, place.below(map, key, &self.rules)))
                };
                map.iter().map(entry).collect::<Map<_, _>>().into()
            }
            Value::Array(items) => {
                place.items(items, &self.rules).map(|(item, place)| self.node(item, key, place)).collect()
            }
            Value::String(text) if place == Place::Encoded && !text.is_empty() => {
                token(decode_text(text).as_deref().unwrap_or(text)).into()
            }
            Value::String(text) if place.hides(value) || self.known.is_under_key(key, text) => token(text).into(),
            Value::String(text) => self.string(text).into(),
            // Marked, so that a change of type alone still shows as a change.
            Value::Number(number) if place.hides(value) || self.knows_number(key, &number.to_string()) => {
                token(&format!("{number}\0")).into()
            }
            other => other.clone(),
        }
    }

    fn contains_known(&self, text: &str) -> bool {
        !self.known.find(text).is_empty()
    }

    fn knows_number(&self, key: &str, digits: &str) -> bool {
        self.known.is_under_key(key, digits) || self.contains_known(digits)
    }

    /// The secret parts of a text, in order and without overlap.
    pub(super) fn secrets_in(&self, text: &str) -> Vec<Range<usize>> {
        if self.is_revealing {
            return Vec::new();
        }
        let mut ranges = secrets::find(text, &self.rules);
        ranges.extend(self.known.find(text));
        for (range, decoded) in secrets::base64_runs(text) {
            if self.contains_known(&decoded) || !secrets::find(&decoded, &self.rules).is_empty() {
                ranges.push(range);
            }
        }
        merge(ranges)
    }
}

/// Sorts ranges, and joins those that overlap.
fn merge(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start < last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}

/// Puts a token in the place of each range. They must be in order and without overlap.
fn replace(text: &str, ranges: Vec<Range<usize>>) -> Cow<'_, str> {
    if ranges.is_empty() {
        return Cow::Borrowed(text);
    }
    let mut masked = String::new();
    let mut done = 0;
    for range in ranges {
        masked.push_str(text.get(done..range.start).unwrap_or_default());
        done = range.end;
        masked.push_str(&token(text.get(range).unwrap_or_default()));
    }
    Cow::Owned(masked + text.get(done..).unwrap_or_default())
}

/// Keyed afresh in each run, so that a fingerprint seen on a shared screen cannot be guessed back.
static KEYED: LazyLock<Option<Hmac<Sha256>>> = LazyLock::new(|| {
    let mut key = [0; 32];
    // Unit tests keep the zero key, for stable snapshots.
    if !cfg!(test) {
        getrandom::fill(&mut key).ok()?;
    }
    Hmac::new_from_slice(&key).ok()
});

/// Equal secrets get equal tokens, which is how a diff still shows whether one changed.
pub fn token(secret: &str) -> String {
    let Some(keyed) = KEYED.clone() else { return format!("{MASK_OPENING}›") };
    let digest = keyed.chain_update(secret).finalize().into_bytes();
    format!("{MASK_OPENING} {}›", hex(digest.get(..3).unwrap_or_default()))
}
