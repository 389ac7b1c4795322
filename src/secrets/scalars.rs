//! The strings and numbers in a document, each with its place.

use serde_json::Value;

use super::keys::Key;
use super::place::label;
use crate::json::{FieldPath, Segment, plain};

pub struct Scalar<'a> {
    pub path: FieldPath,
    pub key: &'a str,
    /// The key, or the name of the environment variable.
    pub label: &'a str,
    pub text: String,
}

impl Scalar<'_> {
    /// Whether the keys above it say that it names or chooses something, whatever word it is.
    pub fn is_a_name(&self) -> bool {
        Key::new(self.label).is_name() || self.path.keys().any(|key| Key::new(key).is_layout())
    }
}

pub fn scalars(document: &Value) -> Vec<Scalar<'_>> {
    scalars_under("", document)
}

/// `key` is the key above them all.
pub fn scalars_under<'a>(key: &'a str, document: &'a Value) -> Vec<Scalar<'a>> {
    Search::run(key, document, &|_| true)
}

/// For a large document of which few are wanted.
pub fn scalars_where(document: &Value, is_wanted: impl Fn(&str) -> bool) -> Vec<Scalar<'_>> {
    Search::run("", document, &is_wanted)
}

struct Search<'a, 'f> {
    is_wanted: &'f dyn Fn(&str) -> bool,
    /// Each step down as its key or its name, and its index if it is in a list.
    steps: Vec<(Option<&'a str>, Option<usize>)>,
    found: Vec<Scalar<'a>>,
}

impl<'a, 'f> Search<'a, 'f> {
    fn run(key: &'a str, document: &'a Value, is_wanted: &'f dyn Fn(&str) -> bool) -> Vec<Scalar<'a>> {
        let mut search = Self { is_wanted, steps: Vec::new(), found: Vec::new() };
        search.visit(document, key, key);
        search.found
    }

    fn visit(&mut self, value: &'a Value, key: &'a str, own_label: &'a str) {
        match value {
            Value::Object(map) => {
                for (key, child) in map {
                    self.steps.push((Some(key), None));
                    self.visit(child, key, label(map, key));
                    self.steps.pop();
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.steps.push((item.get("name").and_then(Value::as_str), Some(index)));
                    self.visit(item, key, own_label);
                    self.steps.pop();
                }
            }
            Value::String(_) | Value::Number(_) => {
                let text = plain(value);
                if !text.is_empty() && (self.is_wanted)(&text) {
                    self.found.push(Scalar { path: self.path(), key, label: own_label, text });
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn path(&self) -> FieldPath {
        let segment = |step: &(Option<&str>, Option<usize>)| match *step {
            (Some(name), Some(_)) => Segment::Named(name.into()),
            (None, Some(index)) => Segment::Index(index),
            (key, None) => Segment::Key(key.unwrap_or_default().into()),
        };
        FieldPath(self.steps.iter().map(segment).collect())
    }
}
