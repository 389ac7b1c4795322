//! Kubernetes quantities, which the server respells: `1000m` comes back as `1`, `0.5Gi` as `512Mi`.

use serde_json::Value;

const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", 1024.0),
    ("Mi", 1_048_576.0),
    ("Gi", 1_073_741_824.0),
    ("Ti", 1_099_511_627_776.0),
    ("Pi", 1_125_899_906_842_624.0),
    ("Ei", 1_152_921_504_606_846_976.0),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];
/// The keys under which quantities stand. Elsewhere `1` and `1000m` are different strings.
const PARENT_KEYS: [&str; 14] = [
    "requests",
    "limits",
    "hard",
    "capacity",
    "sizeLimit",
    "divisor",
    "overhead",
    "podFixed",
    "default",
    "defaultRequest",
    "max",
    "min",
    "maxLimitRequestRatio",
    "target",
];

/// `field` is the keys that lead to the two values.
pub fn are_equal(field: &[&str], a: &Value, b: &Value) -> bool {
    let is_quantity_field = field.iter().rev().take(2).any(|key| PARENT_KEYS.contains(key));
    if is_quantity_field
        && let Some(a) = amount(a)
        && let Some(b) = amount(b)
    {
        // The server rounds up to a thousandth.
        return (a - b).abs() < 0.00099;
    }
    false
}

pub fn amount(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    for (suffix, scale) in SUFFIXES {
        if let Some(number) = text.strip_suffix(suffix) {
            return Some(number.trim().parse::<f64>().ok()? * scale);
        }
    }
    text.trim().parse().ok()
}
