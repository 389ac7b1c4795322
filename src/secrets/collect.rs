//! Walks documents and texts, and gathers the secrets in them.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::*;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::find::find;
use super::keys::Key;
use super::place::Place;
use super::scalars::{Scalar, scalars, scalars_under, scalars_where};
use super::{Rules, odd, ordinary};
use crate::json::{Json, plain};
use crate::yaml;

/// Anything shorter would turn up inside ordinary words.
pub const SHORTEST_ANYWHERE: usize = 8;
/// Anything shorter would turn up as an ordinary word.
pub const SHORTEST_WORD: usize = 3;

/// One secret, and where it is to be hidden.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Found {
    /// Hidden wherever it appears.
    Anywhere(Arc<str>),
    /// Too short for that, and so hidden wherever it is a word by itself.
    Word(Arc<str>),
    /// Hidden where it is the value of this key, however short it is.
    UnderKey { key: Arc<str>, value: Arc<str> },
}

impl Found {
    /// `None` for one that is hidden only where it stands.
    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Anywhere(text) | Self::Word(text) => Some(text),
            Self::UnderKey { .. } => None,
        }
    }
}

pub struct Collector<'a> {
    rules: &'a Rules,
    found: BTreeSet<Found>,
}

impl<'a> Collector<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        Self { rules, found: BTreeSet::new() }
    }

    pub fn finish(self) -> BTreeSet<Found> {
        self.found
    }

    pub fn document(&mut self, document: &Value) {
        self.node(document, "", Place::Open);
    }

    /// Whoever can pull a chart can read its defaults, so a short one is not worth hiding wherever it is a word.
    pub fn defaults(&mut self, defaults: &Value) {
        let mut own = Self::new(self.rules);
        own.document(defaults);
        self.found.extend(own.found.into_iter().filter(|found| !matches!(found, Found::Word(_))));
    }

    pub fn text(&mut self, text: &str) {
        for range in find(text, self.rules) {
            let secret = text.get(range).unwrap_or_default();
            self.copies(secret, false);
            // A program that has parsed a URL prints its password as it was before it was escaped.
            if let Ok(unescaped) = percent_decode_str(secret).decode_utf8()
                && unescaped != secret
            {
                self.copies(&unescaped, true);
            }
        }
    }

    fn node(&mut self, value: &Value, key: &str, place: Place) {
        match value {
            _ if place == Place::Schema => {}
            Value::Object(map) => {
                for (key, child) in map {
                    self.node(child, key, place.below(map, key, self.rules));
                }
            }
            Value::Array(items) => {
                for (item, place) in place.items(items, self.rules) {
                    self.node(item, key, place);
                }
            }
            Value::String(text) if place.hides(value) && !place.is_digest() => {
                let decoded = if place == Place::Encoded { decode_text(text) } else { None };
                self.hidden_value(key, decoded.as_deref().unwrap_or(text), place);
            }
            Value::String(text) => self.text(text),
            Value::Number(number) if place.hides(value) => self.hidden_value(key, &number.to_string(), place),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn hidden_value(&mut self, key: &str, secret: &str, place: Place) {
        let key = Key::new(key);
        let is_secret_entry = matches!(place, Place::Clear | Place::Encoded);
        if is_secret_entry && (key.expects_setting(secret) || key.expects_address(secret)) {
            return;
        }
        if !is_secret_entry || key.is_credential() {
            self.copies(secret, place == Place::Credential || is_secret_entry);
        } else if !is_technical(secret) {
            self.copies(secret, !key.is_name() && !key.is_account() && !key.expects_number());
        }
        self.text(secret);
        // Charts often take a password already encoded.
        if let Some(inner) = decode_text(secret).filter(|text| !text.contains(char::is_control)) {
            self.anywhere(&inner);
        }
    }

    /// Values that came out of a Secret, whose keys say nothing about them. `key` is the key above them all.
    pub fn secret_values(&mut self, key: &str, values: &Value) {
        for scalar in scalars_under(key, values) {
            let key = Key::new(scalar.label);
            if !key.expects_setting(&scalar.text) {
                self.under_key(&scalar);
                self.copies(&scalar.text, !key.is_name() && !key.is_account());
                self.text(&scalar.text);
            }
        }
    }

    /// An entry of a Secret before the controller has parsed it. Its parsers quote the piece at which they fail.
    pub fn unparsed_entry(&mut self, entry: &str) {
        self.anywhere(entry);
        self.text(entry);
        if is_values_document(entry) {
            return;
        }
        for line in entry.lines() {
            let (key, value) = line.split_once(": ").unwrap_or(("", line));
            let value = value.trim().trim_matches(['"', '\'', '*', '&', '!', '{', '}', '[', ']']);
            if value.ends_with(':') || Key::new(key).expects_setting(value) {
                continue;
            }
            self.anywhere(value);
            if value.contains(',') {
                for piece in value.split(',').chain(value.split([',', '.', '=', '[', ']'])) {
                    self.anywhere_or_word(piece);
                }
            }
        }
    }

    /// Variables, which can land under any key and inside any string.
    pub fn variables(&mut self, variables: &Value) {
        for variable in scalars(variables) {
            if !Key::new(variable.label).expects_setting(&variable.text) {
                // Quotes around a value are gone once the YAML that it landed in has been parsed.
                let value = variable.text.trim().trim_matches(['"', '\'']);
                // `${name^^}` and `${name,,}` change its case.
                for spelling in [value, &value.to_uppercase(), &value.to_lowercase()] {
                    self.anywhere_or_word(spelling);
                }
                self.text(&variable.text);
            }
        }
    }

    /// The values and defaults that a chart has put into its Secrets, as whole entries or as parts of them.
    pub fn values_in_secrets(&mut self, values: &Value, defaults: &Value, objects: &[&Value]) {
        let entries = secret_entries(objects);
        if entries.is_empty() {
            return;
        }
        // Whoever can pull the chart can read its defaults, so only one that looks like a credential counts.
        let mut candidates = scalars_where(defaults, ordinary::looks_random);
        candidates.extend(scalars(values));
        candidates.retain(|candidate| {
            let key = Key::new(candidate.label);
            let text = candidate.text.trim();
            !text.is_empty() && !key.expects_setting(text) && !key.expects_address(text)
        });
        let inside = occurring_in(&entries, candidates.iter().map(|candidate| candidate.text.trim()).collect());
        for candidate in &candidates {
            let text = candidate.text.trim();
            if !inside.contains(text) {
                continue;
            }
            // A name that is one of many in a configuration file also labels things, so it stays readable elsewhere.
            let is_name = ordinary::is_name(text) || ordinary::is_identifier(text);
            let is_whole_entry = entries.iter().any(|entry| entry.trim() == text);
            if is_name && !is_whole_entry && (is_technical(text) || candidate.is_a_name()) {
                continue;
            }
            self.under_key(candidate);
            if !is_name {
                self.copies(text, false);
            }
        }
    }

    fn under_key(&mut self, scalar: &Scalar) {
        self.found.insert(Found::UnderKey { key: scalar.key.into(), value: scalar.text.as_str().into() });
    }

    /// A Secret also holds accounts and settings, so a short word must look like a password or stand where one does.
    fn copies(&mut self, secret: &str, is_in_place_of_password: bool) {
        if is_in_place_of_password || secret.len() < SHORTEST_ANYWHERE && !odd::find(secret).is_empty() {
            self.anywhere_or_word(secret);
        } else {
            self.anywhere(secret);
        }
    }

    fn anywhere(&mut self, secret: &str) {
        if has_chars(secret.trim(), SHORTEST_ANYWHERE) {
            self.anywhere_or_word(secret);
        }
    }

    fn anywhere_or_word(&mut self, secret: &str) {
        let secret = secret.trim();
        if has_chars(secret, SHORTEST_WORD) && !ordinary::is_everyday(secret) && !ordinary::is_template(secret) {
            let found = if has_chars(secret, SHORTEST_ANYWHERE) { Found::Anywhere } else { Found::Word };
            self.found.insert(found(secret.into()));
        }
    }
}

/// Helm's list syntax, `{a,b}`, is a YAML map too, but one without values.
fn is_values_document(entry: &str) -> bool {
    let Ok(Value::Object(map)) = yaml::parse_map(entry) else { return false };
    map.values().any(|value| !value.is_null())
}

/// Whether it is spelled in nothing but the words of Kubernetes and of configuration.
fn is_technical(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphabetic() || "-_".contains(c)) && Key::new(text).has_only_known_words()
}

fn has_chars(text: &str, count: usize) -> bool {
    text.chars().take(count).count() == count
}

/// What the Secrets among these objects hold. A value may have been given in base64, so that form counts too.
fn secret_entries(objects: &[&Value]) -> Vec<String> {
    let mut entries = Vec::new();
    for secret in objects.iter().filter(|object| object.kind() == "Secret") {
        entries.extend(secret.entries("stringData").map(|(_, entry)| plain(entry)));
        for encoded in secret.entries("data").filter_map(|(_, entry)| entry.as_str()) {
            entries.extend(decode_text(encoded));
            entries.push(encoded.to_owned());
        }
    }
    entries
}

/// The candidates that some entry holds. A short one must be a word by itself there, and a tiny one all of it.
fn occurring_in<'a>(entries: &[String], candidates: BTreeSet<&'a str>) -> HashSet<&'a str> {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    // A candidate can be a whole file, and the default kind takes hundreds of bytes for each byte of it.
    let automaton = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(&candidates);
    let Ok(automaton) = automaton else { return candidates.into_iter().collect() };
    let mut inside = HashSet::new();
    for entry in entries {
        for found in automaton.find_overlapping_iter(entry) {
            let is_word = found.len() >= SHORTEST_WORD && ordinary::is_whole_word(entry, &found.range());
            if found.len() >= SHORTEST_ANYWHERE || is_word || found.len() == entry.trim().len() {
                inside.extend(candidates.get(found.pattern().as_usize()).copied());
            }
        }
    }
    inside
}

/// The text that some base64 stands for, unless it stands for binary data.
pub fn decode_text(encoded: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(encoded.replace(['\n', '\r'], "")).ok()?;
    String::from_utf8(bytes).ok()
}
