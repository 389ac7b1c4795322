//! Finds the value in `password = x`, `password: x` and `"password": "x"`.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memchr2_iter;
use regex::Regex;

use super::place::Place;
use super::{Rules, ordinary};
use crate::text::pattern;

const QUOTES: [char; 2] = ['"', '\''];
/// A longer word is hidden whatever it looks like. Reading it again from each `=` in it would take quadratic time.
const LONGEST_READABLE_WORD: usize = 512;

static VALUE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:\\"([^"\\\n]+)|"((?:[^"\\\n]|\\.)+)"|'([^'\n]+)'|([^\s"',;&\\][^\s"',;&]*))"#));

pub fn find(text: &str, rules: &Rules) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for at in memchr2_iter(b':', b'=', text.as_bytes()) {
        if found.last().is_none_or(|last| last.end <= at) {
            found.extend(assigned_secret(text, at, rules));
        }
    }
    found
}

/// The secret after the separator at this offset, if there is one.
fn assigned_secret(text: &str, at: usize, rules: &Rules) -> Option<Range<usize>> {
    let (before, from_separator) = text.split_at_checked(at)?;
    let through_key = before.trim_end_matches([' ', '\t', '"', '\'', '\\', ']']);
    // An item of a list, as in `passwords[0]=x`, goes by the list's key.
    let through_key =
        through_key.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('[').unwrap_or(through_key);
    let lead = through_key.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_-.".contains(c));
    let key = through_key.get(lead.len()..)?;
    let place = Place::of_key(key, rules);
    if !matches!(place, Place::Credential | Place::BelowCredential | Place::Doubtful | Place::Clear) {
        return None;
    }

    let separator = ["=> ", ":= ", "=", ":"].into_iter().find(|separator| from_separator.starts_with(separator))?;
    let after = from_separator.get(separator.len()..)?;
    let is_spaced = after.starts_with([' ', '\t']);
    let is_key_quoted = before.ends_with(QUOTES);
    let starts_line = matches!(lead.trim_end_matches([' ', '\t', '-']).chars().next_back(), None | Some('\n'));
    let is_certain = separator != ":" || starts_line;
    let rest = without_scheme(after.trim_start_matches([' ', '\t']));
    if !(is_certain || is_key_quoted || is_spaced || lead.ends_with(QUOTES)) || ordinary::starts_placeholder(rest) {
        return None;
    }

    let found = VALUE.captures(rest)?.iter().skip(1).flatten().next()?;
    let is_value_quoted = found.start() > 0;
    // In a sentence such as "cannot read secret: not found", a colon assigns nothing.
    let is_header = !is_key_quoted && lead.ends_with(QUOTES) && key.contains('-') || key.starts_with("X-");
    let has_digit = found.as_str().contains(|c: char| c.is_ascii_digit());
    if !(is_certain || is_header || has_digit || is_key_quoted && is_value_quoted) {
        return None;
    }

    let is_whole_line = starts_line && !is_value_quoted && !is_key_quoted;
    let value = if is_whole_line { rest_of_line(rest, is_spaced) } else { found.as_str() };
    let start = text.len() - rest.len() + found.start();
    let is_secret = place.hides_text(value) && !ordinary::is_placeholder(without_scheme(value));
    let is_long_word = !is_value_quoted && found.len() > LONGEST_READABLE_WORD;
    (is_secret || is_long_word).then_some(start..start + value.len())
}

/// In an `Authorization` header, the first word only says what kind of credential follows.
fn without_scheme(value: &str) -> &str {
    ["Basic ", "Bearer ", "Token ", "token "].iter().find_map(|scheme| value.strip_prefix(scheme)).unwrap_or(value)
}

/// A setting on a line of its own may hold punctuation, and spaces too unless it reads like a shell's `KEY=value`.
fn rest_of_line(rest: &str, allows_spaces: bool) -> &str {
    let line = rest.split(|c: char| c == '\n' || (c == ' ' && !allows_spaces)).next().unwrap_or_default();
    line.split(" #").next().unwrap_or_default().trim_end()
}
