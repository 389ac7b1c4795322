//! Tells whether two values differ, and how.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Map, Value};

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

/// A hash for telling values apart within one run. It is never stored or shown.
pub fn hash_of(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The JSON merge patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(from), Value::Object(to)) = (from, to) else { return to.clone() };
    let mut patch = Map::new();
    for key in from.keys() {
        if !to.contains_key(key) {
            patch.insert(key.clone(), Value::Null);
        }
    }
    for (key, new) in to {
        let Some(old) = from.get(key) else {
            patch.insert(key.clone(), new.clone());
            continue;
        };
        if !same(old, new) {
            patch.insert(key.clone(), merge_patch(old, new));
        }
    }
    Value::Object(patch)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_merge_patch_holds_only_what_differs() {
        let from = json!({"a": {"b": 1, "c": 2}, "d": [1], "e": 1});
        let to = json!({"a": {"b": 1.0}, "d": [1, 2], "e": 1});
        assert_eq!(merge_patch(&from, &to), json!({"a": {"c": null}, "d": [1, 2]}));
    }
}
