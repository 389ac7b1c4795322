//! Finds the secrets in a text by their shapes.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::*;
use regex::{Captures, Regex};

use super::place::Place;
use super::table::{ARGS, CREDENTIAL_HINTS, SHAPES, Shape, TextShape, VALUE};
use super::{Rules, assignments, ordinary};

/// The secret parts of a text, without reading it as a document. They may overlap, and are in no order.
pub(super) fn find_flat(text: &str, rules: &Rules) -> Vec<Range<usize>> {
    let mut found = assignments::find(text, rules);
    for (shape, regex) in shapes_worth_trying(text, rules) {
        found.extend(matches(shape, regex, text, rules));
    }
    for captures in rules.values.iter().flat_map(|rule| rule.captures_iter(text)) {
        let secret = captures.get(1).or(captures.get(0));
        found.extend(secret.filter(|secret| !ordinary::is_placeholder(secret.as_str())).map(|secret| secret.range()));
    }
    found
}

pub(super) fn in_command_line(line: &str, rules: &Rules) -> Vec<Range<usize>> {
    let commands = shapes_worth_trying(line, rules).filter(|(shape, _)| shape.is_command);
    commands.flat_map(|(shape, regex)| matches(shape, regex, line, rules)).collect()
}

/// Every shape's hints in one automaton, so that a text is read once to rule out nearly all shapes.
struct Hints {
    automaton: AhoCorasick,
    /// For each hint, the index of its shape.
    shapes: Vec<usize>,
}

static HINTS: LazyLock<Option<Hints>> = LazyLock::new(|| {
    let hints = SHAPES.iter().flat_map(|shape| shape.hints);
    let automaton = AhoCorasick::builder().ascii_case_insensitive(true).kind(Some(AhoCorasickKind::DFA)).build(hints);
    let shapes = SHAPES.iter().enumerate().flat_map(|(index, shape)| shape.hints.iter().map(move |_| index));
    Some(Hints { automaton: automaton.ok()?, shapes: shapes.collect() })
});
static COMPILED: [OnceLock<Regex>; SHAPES.len()] = [const { OnceLock::new() }; SHAPES.len()];

fn shapes_worth_trying(text: &str, rules: &Rules) -> impl Iterator<Item = (&'static Shape, &'static Regex)> {
    let mut is_hinted = [HINTS.is_none(); SHAPES.len()];
    if let Some(hints) = &*HINTS {
        for hint in hints.automaton.find_overlapping_iter(text) {
            if let Some(flag) = hints.shapes.get(hint.pattern().as_usize()).and_then(|at| is_hinted.get_mut(*at)) {
                *flag = true;
            }
        }
    }
    // The user's own keys have no hints.
    let has_own_keys = !rules.keys.is_empty();
    let shapes = SHAPES.iter().zip(&COMPILED).zip(is_hinted);
    shapes
        .filter(move |((shape, _), is_hinted)| *is_hinted || has_own_keys && shape.hints == CREDENTIAL_HINTS)
        .map(|((shape, compiled), _)| (shape, compiled.get_or_init(|| compile(shape))))
}

#[expect(clippy::expect_used, reason = "the patterns are constants, and a test compiles each")]
fn compile(shape: &Shape) -> Regex {
    // A Unicode word boundary would put the search on a far slower engine.
    let source = shape.pattern.replace("VALUE", VALUE).replace("ARGS", ARGS).replace(r"\b", r"(?-u:\b)");
    Regex::new(&source).expect("a valid built-in pattern")
}

fn matches(shape: &Shape, regex: &Regex, text: &str, rules: &Rules) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut from = 0;
    while let Some(captures) = regex.captures_at(text, from) {
        from = captures.get_match().end();
        if let Some(secret) = secret_of(shape, &captures, rules) {
            found.push(secret);
        } else if let Some(key) = captures.name("key") {
            // The value of a harmless key, such as the script after `-c`, may hold a match of its own.
            from = key.end();
        }
    }
    found
}

fn secret_of(shape: &Shape, captures: &Captures, rules: &Rules) -> Option<Range<usize>> {
    let key = captures.name("key");
    let secret = captures.iter().skip(1).flatten().find(|group| Some(*group) != key)?;
    let text = secret.as_str();
    if let Some(key) = key {
        let place = Place::of_key(key.as_str(), rules);
        // In "use --token to log in", the flag has no value.
        if place.is_digest() || !place.hides_text(text) || shape.is_command && ordinary::is_joining_word(text) {
            return None;
        }
    }
    let meets_condition = match shape.condition {
        TextShape::Always => true,
        TextShape::NoSetting => !ordinary::is_setting(text),
        TextShape::NoName => !ordinary::is_name(text) && !ordinary::is_setting(text),
        TextShape::Random => ordinary::looks_random(text),
    };
    (meets_condition && !ordinary::is_placeholder(text)).then(|| secret.range())
}

/// Every stretch that reads as base64 of text, with what it says.
pub fn base64_runs(text: &str) -> Vec<(Range<usize>, String)> {
    /// The base64 of the shortest secret that is looked for everywhere.
    const SHORTEST: usize = 11;
    let mut runs = Vec::new();
    let mut start = 0;
    for run in text.as_bytes().split(|byte| !(byte.is_ascii_alphanumeric() || b"+/".contains(byte))) {
        let end = start + run.len();
        if run.len() >= SHORTEST
            && let Ok(bytes) = BASE64_STANDARD_NO_PAD.decode(run)
            && let Ok(decoded) = String::from_utf8(bytes)
        {
            let padding = text.as_bytes().iter().skip(end).take(2).take_while(|byte| **byte == b'=').count();
            runs.push((start..end + padding, decoded));
        }
        start = end + 1;
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::corpus;

    #[test]
    fn every_shape_is_hinted_at_and_matched_by_an_example() {
        let rules = Rules::default();
        let examples = corpus::to_hide(corpus::SECRET);
        let mut unmatched: Vec<&str> = SHAPES.iter().map(|shape| shape.pattern).collect();
        for text in examples.iter().filter_map(|example| example.as_str()) {
            for (shape, regex) in shapes_worth_trying(text, &rules) {
                if !matches(shape, regex, text, &rules).is_empty() {
                    unmatched.retain(|pattern| *pattern != shape.pattern);
                }
            }
        }
        assert!(unmatched.is_empty(), "{}", unmatched.join("\n"));
    }
}
