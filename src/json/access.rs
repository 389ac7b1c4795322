//! Reads and sets the fields of a JSON value by their path.

use jiff::Timestamp;
use serde_json::{Map, Value};

/// Paths are dotted, so they suit field names only. Keys that may hold a dot go through `label` or `annotation`.
pub trait Json {
    /// The value at a path such as `spec.replicas`, or null. The empty path is the value itself.
    fn at(&self, path: &str) -> &Value;

    /// Sets a value, making maps on the way and replacing whatever is not one.
    fn put(&mut self, keys: &[&str], value: impl Into<Value>);

    /// Removes a value and returns it.
    fn take_out(&mut self, keys: &[&str]) -> Option<Value>;

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    /// The string at the path, unless it is absent or empty.
    fn some_text(&self, path: &str) -> Option<&str> {
        let text = self.text(path);
        if text.is_empty() { None } else { Some(text) }
    }

    fn int(&self, path: &str) -> Option<i64> {
        self.at(path).as_i64()
    }

    fn flag(&self, path: &str) -> bool {
        self.at(path).as_bool().unwrap_or_default()
    }

    fn items(&self, path: &str) -> &[Value] {
        match self.at(path) {
            Value::Array(items) => items,
            _ => &[],
        }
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

    /// Whether a label or an annotation has this value, in upper or lower case. Flux accepts its opt-outs that way.
    fn is_marked(&self, key: &str, value: &str) -> bool {
        let has_value = |found: &str| found.eq_ignore_ascii_case(value);
        self.label(key).is_some_and(has_value) || self.annotation(key).is_some_and(has_value)
    }

    /// The status condition of that type, or null.
    fn condition(&self, kind: &str) -> &Value {
        self.items("status.conditions").iter().find(|condition| condition.text("type") == kind).unwrap_or(&Value::Null)
    }
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        let mut value = self;
        for key in path.split_terminator('.') {
            let Some(child) = value.get(key) else { return &Value::Null };
            value = child;
        }
        value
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
        let mut parent = self;
        for key in parents {
            parent = parent.get_mut(key)?;
        }
        parent.as_object_mut()?.remove(*last)
    }
}

/// Reads an RFC 3339 time. Go writes an unset time as the year 1, which gives `None`.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    let time: Timestamp = text.parse().ok()?;
    if time.as_second() > 0 { Some(time) } else { None }
}

/// Whether the value is null, an empty list or an empty map. An empty string does not count.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        _ => false,
    }
}

/// A string without its quotes, as a template would print it. Any other value is written as JSON.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn absent_and_mistyped_fields_read_as_empty() {
        let value = json!({"a": [1], "b": {"c": 2}});
        assert_eq!(value.text("a.b.c"), "");
        assert_eq!(value.int("b.c"), Some(2));
        assert!(value.items("b").is_empty());
    }

    #[test]
    fn go_zero_times_are_unset() {
        assert_eq!(parse_time("0001-01-01T00:00:00Z"), None);
        assert_eq!(parse_time(""), None);
        assert_eq!(parse_time("2026-01-01T02:00:00.5+02:00"), parse_time("2026-01-01T00:00:00.5Z"));
    }
}
