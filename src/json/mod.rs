//! Reading and editing untyped JSON without a way to panic: whatever is absent reads as null or empty.

mod count;
mod path;

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use serde_json::{Map, Value};

pub use count::count_values;
pub use path::{FieldPath, Step};

/// Paths are dotted, so they suit field names only. Keys that may hold a dot go through `label` or `annotation`.
pub trait Json {
    fn at(&self, path: &str) -> &Value;
    /// Sets a value, making maps on the way and replacing whatever is not one.
    fn put(&mut self, keys: &[&str], value: impl Into<Value>);
    fn take_out(&mut self, keys: &[&str]) -> Option<Value>;

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }
    fn some_text(&self, path: &str) -> Option<&str> {
        Some(self.text(path)).filter(|text| !text.is_empty())
    }
    fn int(&self, path: &str) -> Option<i64> {
        self.at(path).as_i64()
    }
    fn flag(&self, path: &str) -> bool {
        self.at(path).as_bool().unwrap_or_default()
    }
    fn items(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }
    fn texts(&self, path: &str) -> Vec<String> {
        self.items(path).iter().filter_map(Value::as_str).map(str::to_owned).collect()
    }
    fn entries(&self, path: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.at(path).as_object().into_iter().flatten()
    }
    fn time(&self, path: &str) -> Option<Timestamp> {
        parse_time(self.text(path))
    }
    fn kind(&self) -> &str {
        self.text("kind")
    }
    fn name(&self) -> &str {
        self.text("metadata.name")
    }
    fn namespace(&self) -> &str {
        self.text("metadata.namespace")
    }
    fn uid(&self) -> &str {
        self.text("metadata.uid")
    }
    fn resource_version(&self) -> &str {
        self.text("metadata.resourceVersion")
    }
    fn label(&self, key: &str) -> Option<&str> {
        self.at("metadata.labels").get(key)?.as_str()
    }
    fn annotation(&self, key: &str) -> Option<&str> {
        self.at("metadata.annotations").get(key)?.as_str()
    }
    /// Flux's opt-outs may be either a label or an annotation, in any case.
    fn is_marked(&self, key: &str, value: &str) -> bool {
        [self.label(key), self.annotation(key)].into_iter().flatten().any(|found| found.eq_ignore_ascii_case(value))
    }
    /// The status condition of that type, or null.
    fn condition(&self, kind: &str) -> &Value {
        self.items("status.conditions").iter().find(|condition| condition.text("type") == kind).unwrap_or(&Value::Null)
    }
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        path.split_terminator('.').try_fold(self, |value, key| value.get(key)).unwrap_or(&Value::Null)
    }

    fn put(&mut self, keys: &[&str], value: impl Into<Value>) {
        let Some((key, rest)) = keys.split_first() else {
            *self = value.into();
            return;
        };
        if !self.is_object() {
            *self = Value::Object(Map::new());
        }
        if let Value::Object(map) = self {
            map.entry(*key).or_insert(Value::Null).put(rest, value);
        }
    }

    fn take_out(&mut self, keys: &[&str]) -> Option<Value> {
        let (last, parents) = keys.split_last()?;
        parents.iter().try_fold(self, |value, key| value.get_mut(key))?.as_object_mut()?.remove(*last)
    }
}

/// Go writes an unset time as the year 1.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    text.parse::<Timestamp>().ok().filter(|time| time.as_second() > 0)
}

/// Equality in which `1` and `1.0` are the same number.
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        _ => false,
    }
}

/// A scalar as a template would print it; anything else as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A hash for telling values apart within one run. Never stored or shown.
pub fn hash_of(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A copy with every scalar replaced.
pub fn map_scalars(value: &Value, replace: &impl Fn(&Value) -> Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| map_scalars(item, replace)).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| (key.clone(), map_scalars(item, replace))).collect(),
        scalar => replace(scalar),
    }
}

/// Calls `visit` on the value and on everything inside it.
pub fn walk<'a>(value: &'a Value, visit: &mut impl FnMut(&'a Value)) {
    visit(value);
    match value {
        Value::Array(items) => items.iter().for_each(|item| walk(item, visit)),
        Value::Object(map) => map.values().for_each(|item| walk(item, visit)),
        _ => {}
    }
}

/// The path of everything in a map of maps that is not itself a map.
pub fn leaves(value: &Value) -> Vec<FieldPath> {
    let below = |(key, child): (&String, &Value)| {
        let paths = if child.is_object() { leaves(child) } else { vec![FieldPath::default()] };
        paths
            .into_iter()
            .map(|path| FieldPath([Step::Key(key.clone())].into_iter().chain(path.0).collect()))
            .collect::<Vec<_>>()
    };
    value.entries("").flat_map(below).collect()
}

/// Roughly the bytes of memory that one node takes, without its children.
pub fn own_weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            // A B-tree allocates room for eleven entries at a time.
            Value::Object(map) => map.len().div_ceil(11) * 640 + map.keys().map(String::len).sum::<usize>(),
            _ => 0,
        }
}

pub fn weight(value: &Value) -> usize {
    let mut total = 0;
    walk(value, &mut |node| total += own_weight(node));
    total
}

/// Removes what a JSON Pointer points at, if it is there.
pub fn remove_pointer(document: &mut Value, pointer: &str) {
    let Some((parent, last)) = pointer.rsplit_once('/') else { return };
    match (document.pointer_mut(parent), last.parse::<usize>()) {
        (Some(Value::Object(map)), _) => {
            map.remove(&last.replace("~1", "/").replace("~0", "~"));
        }
        (Some(Value::Array(items)), Ok(index)) if index < items.len() => {
            items.remove(index);
        }
        _ => {}
    }
}

/// The JSON merge patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(from), Value::Object(to)) = (from, to) else { return to.clone() };
    let removed = from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = to.iter().filter_map(|(key, new)| match from.get(key) {
        Some(old) if same(old, new) => None,
        Some(old) => Some((key.clone(), merge_patch(old, new))),
        None => Some((key.clone(), new.clone())),
    });
    removed.chain(changed).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn absent_and_mistyped_fields_read_as_empty() {
        let value = json!({"a": [1], "b": {"c": 2}});
        assert_eq!((value.text("a.b.c"), value.int("b.c"), value.items("b").len()), ("", Some(2), 0));
    }

    #[test]
    fn go_zero_times_are_unset() {
        assert_eq!((parse_time("0001-01-01T00:00:00Z"), parse_time("")), (None, None));
        assert_eq!(parse_time("2026-01-01T02:00:00.5+02:00"), parse_time("2026-01-01T00:00:00.5Z"));
    }

    #[test]
    fn a_merge_patch_holds_only_what_differs() {
        let from = json!({"a": {"b": 1, "c": 2}, "d": [1], "e": 1});
        let to = json!({"a": {"b": 1.0}, "d": [1, 2], "e": 1});
        assert_eq!(merge_patch(&from, &to), json!({"a": {"c": null}, "d": [1, 2]}));
    }
}
