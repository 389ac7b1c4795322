//! JSON Pointers (RFC 6901), such as `/spec/containers/0`.

use serde_json::Value;

pub fn escape_key(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

pub fn unescape_key(segment: &str) -> String {
    segment.replace("~1", "/").replace("~0", "~")
}

/// Removes what a JSON Pointer points at, if it is there.
pub fn remove_pointer(document: &mut Value, pointer: &str) {
    let Some((parent, last)) = pointer.rsplit_once('/') else { return };
    match document.pointer_mut(parent) {
        Some(Value::Object(map)) => {
            map.remove(&unescape_key(last));
        }
        Some(Value::Array(items)) => {
            if let Ok(index) = last.parse::<usize>()
                && index < items.len()
            {
                items.remove(index);
            }
        }
        _ => {}
    }
}
