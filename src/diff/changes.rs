//! Finds the fields in which two documents differ.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::change::{Change, Excerpt};
use super::pairing::{is_reordered, list_items};
use crate::json::{FieldPath, Segment, same};
use crate::yaml::key_order;

/// A map that comes or goes counts key by key, so that a path means the same whether or not its parent existed.
pub fn changes(before: &Value, after: &Value) -> Vec<Change> {
    Differences::of(before, after).changes
}

/// Every path at which the two differ, including lists whose items only changed places.
pub fn differing_paths(before: &Value, after: &Value) -> Vec<FieldPath> {
    let differences = Differences::of(before, after);
    differences.changes.into_iter().map(|change| change.path).chain(differences.reordered).collect()
}

#[derive(Default)]
pub(super) struct Differences {
    pub changes: Vec<Change>,
    /// Lists whose named items changed places.
    pub reordered: Vec<FieldPath>,
}

/// A value, and the way to it from the top of its document.
#[derive(Clone)]
struct Located<'a> {
    value: &'a Value,
    document: &'a Arc<Value>,
    position: Vec<Segment>,
}

impl<'a> Located<'a> {
    fn root(document: &'a Arc<Value>) -> Self {
        Self { value: document, document, position: Vec::new() }
    }

    fn child(&self, step: Segment) -> Option<Self> {
        let value = step.find(self.value)?;
        let mut position = self.position.clone();
        position.push(step);
        Some(Self { value, document: self.document, position })
    }

    fn excerpt(self) -> Excerpt {
        Excerpt { document: self.document.clone(), position: self.position }
    }
}

impl Differences {
    fn of(before: &Value, after: &Value) -> Self {
        if same(before, after) {
            return Self::default();
        }
        Self::between(Some(&Arc::new(before.clone())), Some(&Arc::new(after.clone())))
    }

    /// If one document is missing, the whole of the other is a single change.
    pub fn between(before: Option<&Arc<Value>>, after: Option<&Arc<Value>>) -> Self {
        let mut differences = Self::default();
        differences.compare(&FieldPath::default(), before.map(Located::root), after.map(Located::root));
        differences
    }

    fn compare(&mut self, path: &FieldPath, before: Option<Located>, after: Option<Located>) {
        let old = before.as_ref().map(|side| side.value);
        let new = after.as_ref().map(|side| side.value);
        let is_under_key = matches!(path.0.last(), Some(Segment::Key(_)));
        match (old, new) {
            (Some(old), Some(new)) if same(old, new) => {}
            (Some(Value::Object(old)), Some(Value::Object(new))) => {
                self.compare_keys(path, keys_of_both(old, new), before, after);
            }
            (Some(Value::Object(only)), None) | (None, Some(Value::Object(only)))
                if is_under_key && !only.is_empty() =>
            {
                self.compare_keys(path, only.keys().collect(), before, after);
            }
            (Some(Value::Array(old)), Some(Value::Array(new))) => {
                let pairs = list_items(old, new);
                if is_reordered(&pairs) {
                    self.reordered.push(path.clone());
                }
                let item =
                    |list: &Option<_>, index: Option<usize>| Located::child(list.as_ref()?, Segment::Index(index?));
                for (step, (old_index, new_index)) in pairs {
                    self.compare(&path.join(step), item(&before, old_index), item(&after, new_index));
                }
            }
            _ => self.changes.push(Change {
                before_in: before.map(Located::excerpt),
                after_in: after.map(Located::excerpt),
                ..Change::new(path.clone(), old, new)
            }),
        }
    }

    fn compare_keys(&mut self, path: &FieldPath, keys: Vec<&String>, before: Option<Located>, after: Option<Located>) {
        for key in keys {
            let step = Segment::Key(key.clone());
            let old = before.as_ref().and_then(|map| map.child(step.clone()));
            let new = after.as_ref().and_then(|map| map.child(step.clone()));
            self.compare(&path.join(step), old, new);
        }
    }
}

/// In the order in which YAML shows them.
fn keys_of_both<'a>(before: &'a Map<String, Value>, after: &'a Map<String, Value>) -> Vec<&'a String> {
    let added = after.keys().filter(|key| !before.contains_key(*key));
    let mut keys: Vec<&String> = before.keys().chain(added).collect();
    keys.sort_by_key(|key| key_order(key));
    keys
}
