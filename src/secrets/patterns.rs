//! Secrets that can be recognised in free text by their shape.

use std::ops::Range;
use std::sync::LazyLock;

use base64::prelude::*;
use memchr::memchr2_iter;
use regex::Regex;

use super::MASK_OPENING;
use super::Rules;
use super::keys::is_credential_key;
use crate::text::pattern;

/// Each has a cheap test that most text fails, and captures the secret in its first group.
static SHAPES: LazyLock<[(&str, Regex); 6]> = LazyLock::new(|| {
    [
        ("://", pattern(r#"://[^\s/:@"']*:([^\s/"']+)@"#)),
        ("@tcp(", pattern(r#"[0-9A-Za-z_]:([^\s:"']+)@tcp\("#)),
        ("PRIVATE KEY", pattern(r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\z))")),
        ("Bearer ", pattern(r"Bearer ([A-Za-z0-9._~+/=-]{16,})")),
        ("hooks.slack.com/", pattern(r"hooks\.slack\.com/services/([A-Za-z0-9/]{16,})")),
        ("eyJ", pattern(r"(eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,})")),
    ]
});
static ASSIGNED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^[ \t]*(?:\\"([^"\\\n]+)|"((?:[^"\\\n]|\\.)+)"|'([^'\n]+)'|([^\s"',;&]+))"#));

pub fn find(text: &str, rules: &Rules) -> Vec<Range<usize>> {
    let shapes = SHAPES.iter().filter(|(hint, _)| text.contains(hint)).map(|(_, shape)| shape);
    let shaped = shapes.chain(&rules.values).flat_map(|shape| shape.captures_iter(text));
    let shaped = shaped.filter_map(|found| found.get(1).or(found.get(0))).map(|found| found.range());
    let assigned = memchr2_iter(b':', b'=', text.as_bytes()).filter_map(|at| assigned_secret(text, at, rules));
    shaped.chain(assigned).filter(|range| text.get(range.clone()).is_some_and(|found| !is_placeholder(found))).collect()
}

/// The value in `password = x`, `password: x` or `"password": "x"`, given the place of the separator.
fn assigned_secret(text: &str, at: usize, rules: &Rules) -> Option<Range<usize>> {
    let (before, after) = (text.get(..at)?, text.get(at + 1..)?);
    let key_end = before.trim_end_matches([' ', '"', '\'', '\\']);
    let lead = key_end.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if !is_credential_key(key_end.get(lead.len()..)?, rules) {
        return None;
    }
    let found = ASSIGNED.captures(after)?.iter().skip(1).flatten().next()?;
    let starts_line = matches!(lead.trim_end_matches([' ', '\t', '-']).chars().next_back(), None | Some('\n'));
    // In a sentence such as "cannot read secret: not found", a colon assigns nothing.
    let is_assignment = text.get(at..)?.starts_with('=')
        || starts_line
        || before.ends_with(['"', '\''])
        || (after.starts_with(' ') && found.as_str().contains(|c: char| c.is_ascii_digit()));
    let is_quoted = after.get(..found.start())?.ends_with(['"', '\'']);
    let end = if starts_line && !is_quoted && !before.ends_with(['"', '\'']) {
        found.start() + setting(after.get(found.start()..)?, found.start() > 0).len()
    } else {
        found.end()
    };
    is_assignment.then(|| at + 1 + found.start()..at + 1 + end)
}

/// A setting on a line of its own may hold punctuation, and spaces too unless it reads like a shell's `KEY=value`.
fn setting(rest: &str, allows_spaces: bool) -> &str {
    let line = rest.split(|c: char| c == '\n' || (c == ' ' && !allows_spaces)).next().unwrap_or_default();
    line.split(" #").next().unwrap_or_default().trim_end()
}

/// A reference to a secret, the start of a nested value, or one that is masked already.
fn is_placeholder(text: &str) -> bool {
    matches!(text, "" | "true" | "false" | "null" | "|" | "|-" | ">" | ">-" | "=")
        || ["{", "[", "$(", "${", "$__", MASK_OPENING].iter().any(|start| text.starts_with(start))
        || text.strip_prefix('$').is_some_and(|name| name.chars().all(|c| c.is_ascii_uppercase() || c == '_'))
}

/// Every stretch that reads as base64 of text, with what it says.
pub fn base64_runs(text: &str) -> impl Iterator<Item = (Range<usize>, String)> {
    /// The base64 of the shortest followed secret.
    const SHORTEST: usize = 11;
    let mut next = 0;
    text.as_bytes().split(|byte| !(byte.is_ascii_alphanumeric() || b"+/".contains(byte))).filter_map(move |run| {
        let start = next;
        next += run.len() + 1;
        let decoded = BASE64_STANDARD_NO_PAD.decode(Some(run).filter(|run| run.len() >= SHORTEST)?).ok()?;
        let end = start + run.len();
        let padding = text.bytes().skip(end).take(2).take_while(|byte| *byte == b'=').count();
        Some((start..end + padding, String::from_utf8(decoded).ok()?))
    })
}
