//! What an unquoted scalar means to go-yaml.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::text::pattern;

static FLOAT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$"));

/// The meaning of a plain scalar, which is YAML's word for one without quotes.
pub enum Plain {
    Text,
    /// A number, a boolean or null.
    Typed(Value),
    /// Infinity and NaN, which JSON cannot hold.
    NotFinite,
}

/// Whether `text`, written without quotes, is read as a number, a boolean or null.
pub fn is_literal(text: &str) -> bool {
    matches!(resolve(text), Plain::Typed(_))
}

pub fn resolve(text: &str) -> Plain {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Plain::Typed(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Plain::Typed(false.into())
        }
        "" | "~" | "null" | "Null" | "NULL" => Plain::Typed(Value::Null),
        ".nan" | ".NaN" | ".NAN" => Plain::NotFinite,
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf" | "-.INF" => Plain::NotFinite,
        _ => match number(text) {
            Some(value) => Plain::Typed(value),
            None => Plain::Text,
        },
    }
}

fn number(text: &str) -> Option<Value> {
    // go-yaml allows underscores between digits, except in a number that starts with a point.
    if text.starts_with('.') {
        return float(text);
    }
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') {
        return None;
    }
    let digits = text.replace('_', "");
    integer(&digits).or_else(|| float(&digits))
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = split_radix(unsigned);
    // `from_str_radix` would accept a second sign.
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') { 0i64.checked_sub_unsigned(magnitude).map(Value::from) } else { Some(magnitude.into()) }
}

fn split_radix(unsigned: &str) -> (u32, &str) {
    match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => {
            let radix = if unsigned.starts_with('0') { 8 } else { 10 };
            (radix, unsigned)
        }
    }
}

fn float(text: &str) -> Option<Value> {
    if !FLOAT.is_match(text) {
        return None;
    }
    let number: f64 = text.parse().ok()?;
    if !number.is_finite() {
        return None;
    }
    // Go writes a whole float without a point, so it is an integer by the time anything reads it.
    let is_whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    Some(if is_whole { (number as i64).into() } else { number.into() })
}
