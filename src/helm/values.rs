//! The user's values laid over the chart's defaults, as `helm get values --all` shows them.

use serde_json::Value;

pub fn coalesce(defaults: &Value, given: &Value) -> Value {
    let (Value::Object(defaults), Value::Object(given)) = (defaults, given) else { return given.clone() };
    let mut merged = defaults.clone();
    for (key, value) in given {
        match merged.remove(key) {
            Some(default) if value.is_null() && !default.is_null() => None,
            Some(default) => merged.insert(key.clone(), coalesce(&default, value)),
            None => merged.insert(key.clone(), value.clone()),
        };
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
