//! Reads typed structs out of objects that may be malformed, as those in a hand-edited dump can be.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::json::{parse_time, plain};
use crate::text::parse_duration;

/// Each repair reads the object again. After this many, the bad value's whole list or map goes, to bound the work.
const MAX_PRECISE_REPAIRS: usize = 100;

/// Reads a `T` as if every field and list item that does not fit its type were absent.
///
/// The structs in `T` must have a default for each field, as k8s-openapi's and those with `#[serde(default)]` do.
pub fn lenient<T: DeserializeOwned + Default>(value: &Value) -> T {
    if let Ok(read) = T::deserialize(value) {
        return read;
    }
    let mut repaired = value.clone();
    let mut repairs = 0;
    loop {
        let error = match serde_path_to_error::deserialize(&repaired) {
            Ok(read) => return read,
            Err(error) => error,
        };
        let mut path: Vec<&Segment> = error.path().iter().collect();
        if repairs >= MAX_PRECISE_REPAIRS {
            let first_list = path.iter().position(|segment| matches!(segment, Segment::Seq { .. }));
            path.truncate(first_list.unwrap_or(path.len().saturating_sub(1)));
        }
        let was_removed = remove(&mut repaired, &path);
        if !was_removed {
            return T::default();
        }
        repairs += 1;
    }
}

/// Removes the deepest value on the path, and returns whether there was one.
fn remove(value: &mut Value, path: &[&Segment]) -> bool {
    let Some((segment, rest)) = path.split_first() else { return false };
    match (segment, value) {
        (Segment::Map { key }, Value::Object(map)) => {
            let Some(child) = map.get_mut(key) else { return false };
            let was_removed_below = remove(child, rest);
            if !was_removed_below {
                map.remove(key);
            }
            true
        }
        (Segment::Seq { index }, Value::Array(items)) => {
            let Some(child) = items.get_mut(*index) else { return false };
            let was_removed_below = remove(child, rest);
            if !was_removed_below {
                items.remove(*index);
            }
            true
        }
        _ => false,
    }
}

/// Go makes no difference between an empty string and an absent one.
pub fn non_empty(text: &str) -> Option<&str> {
    if text.is_empty() { None } else { Some(text) }
}

/// Reads a time for `deserialize_with`. Go's zero time counts as absent.
pub fn optional_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    Ok(text.as_deref().and_then(parse_time))
}

/// Reads a Go duration or a number of seconds for `deserialize_with`.
pub fn optional_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    Ok(parse_duration(&plain(&value)).ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default)]
    struct Node {
        name: String,
        size: Option<u32>,
        children: Vec<Node>,
    }

    fn node(name: &str, size: Option<u32>, children: Vec<Node>) -> Node {
        Node { name: name.into(), size, children }
    }

    #[test]
    fn only_what_does_not_fit_is_left_out() {
        let value = json!({"name": "a", "size": -1, "children": [3, {"name": null, "size": 2}]});
        assert_eq!(lenient::<Node>(&value), node("a", None, vec![node("", Some(2), Vec::new())]));
        assert_eq!(lenient::<Node>(&json!("text")), Node::default());
    }

    #[test]
    fn a_flood_of_bad_items_costs_only_their_list() {
        let value = json!({"name": "a", "children": vec![json!({"size": "x"}); 50_000]});
        assert_eq!(lenient::<Node>(&value), node("a", None, Vec::new()));
    }
}
