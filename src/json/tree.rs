//! Functions that go through everything inside a value.

use memchr::memchr2;
use serde_json::Value;

use super::path::{FieldPath, Segment};

/// A map is a B-tree, which allocates room for this many entries at a time.
const ENTRIES_PER_BLOCK: usize = 11;
const BYTES_PER_BLOCK: usize = 640;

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
        Value::Array(items) => {
            for item in items {
                walk(item, visit);
            }
        }
        Value::Object(map) => {
            for item in map.values() {
                walk(item, visit);
            }
        }
        _ => {}
    }
}

/// The path of everything in a map of maps that is not itself a map.
pub fn leaves(value: &Value) -> Vec<FieldPath> {
    let mut found = Vec::new();
    collect_leaves(value, &FieldPath::default(), &mut found);
    found
}

fn collect_leaves(value: &Value, path: &FieldPath, found: &mut Vec<FieldPath>) {
    let Value::Object(map) = value else { return };
    for (key, child) in map {
        let child_path = path.join(Segment::Key(key.clone()));
        if child.is_object() {
            collect_leaves(child, &child_path, found);
        } else {
            found.push(child_path);
        }
    }
}

/// Roughly the bytes of memory that one node takes, without its children.
pub fn own_weight(value: &Value) -> usize {
    let on_heap = match value {
        Value::String(text) => text.len(),
        Value::Object(map) => {
            let blocks = map.len().div_ceil(ENTRIES_PER_BLOCK);
            let key_bytes: usize = map.keys().map(String::len).sum();
            blocks * BYTES_PER_BLOCK + key_bytes
        }
        _ => 0,
    };
    size_of::<Value>() + on_heap
}

/// Roughly the bytes of memory that a value takes, with everything inside it.
pub fn weight(value: &Value) -> usize {
    let mut total = 0;
    walk(value, &mut |node| total += own_weight(node));
    total
}

/// Estimates the number of values from commas and brackets. A map counts as ten, because it sets room aside.
pub fn count_values(mut json: &[u8]) -> usize {
    let mut count = 0;
    while let Some((byte, rest)) = json.split_first() {
        json = rest;
        match byte {
            b'"' => json = after_string(rest),
            b',' | b'[' => count += 1,
            b'{' => count += 10,
            _ => {}
        }
    }
    count
}

/// The text after the quote that closes a string. Nearly all of a Helm record is inside strings, so this searches
/// for the quote instead of stepping through the bytes.
fn after_string(mut json: &[u8]) -> &[u8] {
    while let Some(position) = memchr2(b'"', b'\\', json) {
        match json.get(position..) {
            Some([b'\\', _escaped, rest @ ..]) => json = rest,
            Some([b'"', rest @ ..]) => return rest,
            _ => break,
        }
    }
    &[]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_strings_counts() {
        assert_eq!(count_values(br#"{"a,[{": ["\\", "\",{", 1]}"#), 13);
        assert_eq!(count_values(br#"[1, "cut, short\"#), 2);
    }
}
