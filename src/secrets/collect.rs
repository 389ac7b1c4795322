//! Walks documents and texts, and gathers the secrets in them.

use std::collections::BTreeSet;

use base64::prelude::*;
use serde_json::Value;

use super::keys::Place;
use super::set::Found;
use super::{Rules, patterns};
use crate::json::plain;

/// Anything shorter would match ordinary words.
const SHORTEST_FOLLOWED: usize = 8;
/// Placeholders that are also the names of fields. Masking those names would hide the field and give the value away.
const FIELD_NAMES: [&str; 2] = ["password", "username"];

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
        self.node(document, Place::Open);
    }

    pub fn secret_values(&mut self, key: &str, value: &Value) {
        match value {
            Value::Object(map) => {
                for (key, child) in map {
                    self.secret_values(key, child);
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.secret_values(key, item);
                }
            }
            Value::String(_) | Value::Number(_) => {
                self.found.insert(Found::UnderKey { key: key.into(), value: plain(value).into() });
                self.follow(value.as_str().unwrap_or_default());
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn node(&mut self, value: &Value, place: Place) {
        match value {
            _ if place == Place::Schema => {}
            Value::Object(map) => {
                for (key, child) in map {
                    self.node(child, place.below(map, key, self.rules));
                }
            }
            Value::Array(items) => {
                for (item, place) in place.items(items, self.rules) {
                    self.node(item, place);
                }
            }
            Value::String(text) if place.hides(value) && !matches!(place, Place::Checksum | Place::Hash) => {
                let decoded = if place == Place::Encoded { decode_text(text) } else { None };
                let secret = decoded.as_deref().unwrap_or(text);
                self.follow(secret);
                self.text(secret);
                // Charts often take a password already encoded.
                if let Some(inner) = decode_text(secret).filter(|text| !text.contains(char::is_control)) {
                    self.follow(&inner);
                }
            }
            Value::String(text) => self.text(text),
            Value::Number(number) if place.hides(value) => self.follow(&number.to_string()),
            _ => {}
        }
    }

    pub fn text(&mut self, text: &str) {
        for range in patterns::find(text, self.rules) {
            self.follow(text.get(range).unwrap_or_default());
        }
    }

    fn follow(&mut self, secret: &str) {
        let secret = secret.trim();
        if secret.chars().nth(SHORTEST_FOLLOWED - 1).is_some() && !FIELD_NAMES.contains(&secret) {
            self.found.insert(Found::Anywhere(secret.into()));
        }
    }
}

/// The text that some base64 stands for, unless it stands for binary data.
pub fn decode_text(encoded: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(encoded.replace(['\n', '\r'], "")).ok()?;
    String::from_utf8(bytes).ok()
}
