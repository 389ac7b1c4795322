//! Puts real values back into a document that someone edited while it was masked.

use std::collections::HashMap;

use serde_json::Value;

use super::Mask;
use super::fingerprint::{OPENING, token};
use crate::json::{map_scalars, walk};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a masked value was partly changed; leave it as it was, or replace all of it")]
pub struct BrokenMask;

/// `edited` began as `mask.value(original)`. A mask may have moved, or the text around it changed.
pub fn restore(mask: &Mask, original: &Value, edited: &Value) -> Result<Value, BrokenMask> {
    let mut whole = HashMap::new();
    pair_up(mask, original, &mask.value(original), &mut whole);
    let mut parts = HashMap::new();
    walk(original, &mut |node| {
        let text = node.as_str().unwrap_or_default();
        let secrets = mask.secrets_in(text).into_iter().filter_map(|range| text.get(range));
        parts.extend(secrets.chain([text]).map(|secret| (token(secret), secret)));
    });
    let unmask = |text: &str| parts.iter().fold(text.to_owned(), |text, (token, secret)| text.replace(token, secret));
    let restored = map_scalars(&with_keys(edited, &unmask), &|scalar| match scalar.as_str() {
        Some(text) if text.contains(OPENING) => {
            whole.get(text).map_or_else(|| unmask(text).into(), |&real| real.clone())
        }
        _ => scalar.clone(),
    });
    let marks = |value: &Value| value.to_string().matches(['‹', '›']).count();
    if marks(&restored) > marks(original) { Err(BrokenMask) } else { Ok(restored) }
}

fn pair_up<'a>(mask: &Mask, real: &'a Value, masked: &Value, found: &mut HashMap<String, &'a Value>) {
    match (real, masked) {
        (Value::Object(real), Value::Object(masked)) => {
            for (key, real) in real {
                masked.get(&mask.key(key)).inspect(|masked| pair_up(mask, real, masked, found));
            }
        }
        (Value::Array(real), Value::Array(masked)) => {
            real.iter().zip(masked).for_each(|(real, masked)| pair_up(mask, real, masked, found));
        }
        (_, Value::String(text)) if real != masked => drop(found.insert(text.clone(), real)),
        _ => {}
    }
}

fn with_keys(value: &Value, unmask: &impl Fn(&str) -> String) -> Value {
    let key = |key: &String| if key.contains(OPENING) { unmask(key) } else { key.clone() };
    match value {
        Value::Object(map) => map.iter().map(|(name, child)| (key(name), with_keys(child, unmask))).collect(),
        Value::Array(items) => items.iter().map(|item| with_keys(item, unmask)).collect(),
        scalar => scalar.clone(),
    }
}
