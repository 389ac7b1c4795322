//! Syntax colouring for one line of YAML, without the lines around it.

use super::scalar::{Plain, resolve};
use crate::text::{Line, Tone};

pub fn colour(text: &str) -> Line {
    let mut body = text.trim_start();
    while let Some(rest) = body.strip_prefix("- ") {
        body = rest;
    }
    let line = Line::of(Tone::Dim, text.strip_suffix(body).unwrap_or_default()).hanging();
    if body.starts_with('#') {
        return line.and(Tone::Dim, body);
    }
    let entry = body.split_once(": ").map(|(key, value)| (key, ": ", value));
    match entry.or_else(|| Some((body.strip_suffix(':')?, ":", ""))) {
        Some((key, colon, value)) if !key.contains(' ') => {
            scalar(line.and(Tone::Key, key).and(Tone::Dim, colon), value)
        }
        _ => scalar(line, body),
    }
}

fn scalar(mut line: Line, mut text: &str) -> Line {
    while let Some((start, length)) = text.find('‹').and_then(|start| Some((start, text.get(start..)?.find('›')?)))
    {
        let (before, rest) = text.split_at(start);
        let (mask, after) = rest.split_at(length + '›'.len_utf8());
        line = line.and(Tone::Plain, before).and(Tone::Masked, mask);
        text = after;
    }
    let tone = match text {
        "|" | "|-" | "|+" | "{}" | "[]" => Tone::Dim,
        _ if text.len() < 32 && matches!(resolve(text), Plain::Typed(_)) => Tone::Literal,
        _ => Tone::Plain,
    };
    line.and(tone, text)
}
