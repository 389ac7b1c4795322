//! The user's values laid over the chart's defaults, as `helm get values --all` shows them.

use serde_json::Value;

pub fn coalesce(defaults: &Value, given: &Value) -> Value {
    let (Some(default_entries), Some(given_entries)) = (defaults.as_object(), given.as_object()) else {
        return given.clone();
    };
    let mut merged = default_entries.clone();
    for (key, value) in given_entries {
        let Some(default) = merged.remove(key) else {
            merged.insert(key.clone(), value.clone());
            continue;
        };
        let removes_default = value.is_null() && !default.is_null();
        if !removes_default {
            merged.insert(key.clone(), coalesce(&default, value));
        }
    }
    merged.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn maps_merge_lists_are_replaced_and_null_removes_a_default() {
        let defaults = json!({"a": {"b": 1, "c": 2, "d": 3}, "list": [1, 2]});
        let given = json!({"a": {"b": 9, "c": null}, "list": [3], "new": null});
        assert_eq!(coalesce(&defaults, &given), json!({"a": {"b": 9, "d": 3}, "list": [3], "new": null}));
    }
}
