//! Which items of a list hold secrets, judged by reading the list as a command line.

use serde_json::Value;

use super::place::Place;
use super::{Rules, patterns};

impl Place {
    /// Each item of a list with its place. In a command line, the word after `--password` is a credential.
    pub fn items<'a>(self, items: &'a [Value], rules: &'a Rules) -> impl Iterator<Item = (&'a Value, Place)> {
        let takes_arguments = !matches!(self, Place::Clear | Place::Encoded | Place::Schema);
        let arguments = if takes_arguments { secret_arguments(items, rules) } else { Vec::new() };
        items.iter().enumerate().map(move |(index, item)| {
            (item, if arguments.binary_search(&index).is_ok() { Place::Credential } else { self })
        })
    }
}

/// The indexes of the items that are credentials when the list is read as a command line, in order.
fn secret_arguments(items: &[Value], rules: &Rules) -> Vec<usize> {
    if !items.iter().filter_map(Value::as_str).any(|word| word.starts_with('-')) {
        return Vec::new();
    }
    let mut line = String::new();
    let mut spans = Vec::new();
    for item in items {
        let start = line.len();
        // One item is one word, whatever it holds. A script among the items is searched by itself.
        let word = if item.is_number() { item.to_string() } else { item.as_str().unwrap_or("-").to_owned() };
        line.extend(word.chars().map(|c| if c.is_whitespace() || "\"'\\;|&<`".contains(c) { '^' } else { c }));
        spans.push(start..line.len());
        line.push(' ');
    }
    let mut indexes = Vec::new();
    for secret in patterns::in_command_line(&line, rules) {
        indexes.push(spans.partition_point(|span| span.end <= secret.start));
    }
    indexes.sort_unstable();
    indexes
}
