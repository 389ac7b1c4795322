//! Syntax colouring for one line of YAML, without the lines around it.

use crate::text::{Line, Tone};
use crate::yaml::is_literal;

/// Anything longer is no number, boolean or null, and is not worth parsing.
const LONGEST_LITERAL: usize = 32;

pub fn colour(text: &str) -> Line {
    let mut body = text.trim_start();
    while let Some(rest) = body.strip_prefix("- ") {
        body = rest;
    }
    let line = Line::of(Tone::Dim, text.strip_suffix(body).unwrap_or_default()).hanging();
    if body.starts_with('#') {
        return line.and(Tone::Dim, body);
    }
    match split_entry(body) {
        Some((key, colon, value)) if !key.contains(' ') => {
            with_scalar(line.and(Tone::Key, key).and(Tone::Dim, colon), value)
        }
        _ => with_scalar(line, body),
    }
}

/// Returns the key, the colon and the value.
fn split_entry(body: &str) -> Option<(&str, &str, &str)> {
    match body.split_once(": ") {
        Some((key, value)) => Some((key, ": ", value)),
        None => Some((body.strip_suffix(':')?, ":", "")),
    }
}

fn with_scalar(mut line: Line, mut text: &str) -> Line {
    while let Some((before, rest)) = text.split_once('‹')
        && let Some((masked, after)) = rest.split_once('›')
    {
        line = line.and(Tone::Plain, before).and(Tone::Masked, format!("‹{masked}›"));
        text = after;
    }
    let tone = match text {
        "|" | "|-" | "|+" | "{}" | "[]" => Tone::Dim,
        _ if text.len() < LONGEST_LITERAL && is_literal(text) => Tone::Literal,
        _ => Tone::Plain,
    };
    line.and(tone, text)
}
