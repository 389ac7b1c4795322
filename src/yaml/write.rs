//! Writes values as YAML in one fixed form, and remembers which lines belong to which node.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::scalar::{Plain, resolve};
use crate::json::is_empty;
use crate::text::{is_unsafe, pattern};

/// Dates and base-60 numbers are strings to Helm, but not to every YAML reader.
pub(super) static TIME_LIKE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([0-9]{4}-[0-9]{1,2}-[0-9]{1,2}|[-+]?[0-9_]+(:[0-5]?[0-9])+$)"));

/// A value written as YAML, with the lines that each of its nodes took.
pub struct Layout<'a> {
    pub lines: Vec<String>,
    pub root: Node<'a>,
}

pub struct Node<'a> {
    pub value: &'a Value,
    /// It is empty for a list item and for the root.
    pub key: &'a str,
    /// The lines that come before any child's: the key, and a scalar's text.
    pub own: Range<usize>,
    /// List items in their order, map entries in `key_order`.
    pub children: Vec<Node<'a>>,
}

impl<'a> Layout<'a> {
    pub fn of(value: &'a Value) -> Self {
        let mut writer = Writer::default();
        let root = writer.node(value, "", 0);
        Self { lines: writer.lines, root }
    }
}

pub fn to_string(value: &Value) -> String {
    Layout::of(value).lines.into_iter().map(|line| line + "\n").collect()
}

/// Writes a value on one line.
pub fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => quote_if_needed(text),
        other => other.to_string(),
    }
}

/// The sort key for a map's keys. Those that identify an object or a list item come first, and the rest by alphabet.
pub fn key_order(key: &str) -> (usize, &str) {
    const FIRST: [&str; 4] = ["apiVersion", "kind", "name", "metadata"];
    let rank = FIRST.iter().position(|first| *first == key).unwrap_or(FIRST.len());
    (rank, key)
}

#[derive(Default)]
struct Writer {
    lines: Vec<String>,
    /// The start of the line being written: indentation, dashes and a key.
    prefix: String,
}

impl Writer {
    fn node<'a>(&mut self, value: &'a Value, key: &'a str, indent: usize) -> Node<'a> {
        let start = self.lines.len();
        self.own_lines(value, indent);
        let own = start..self.lines.len();
        let children = self.children(value, indent);
        Node { value, key, own, children }
    }

    fn own_lines(&mut self, value: &Value, indent: usize) {
        let has_children = (value.is_object() || value.is_array()) && !is_empty(value);
        if has_children {
            // Children start on the line after a key, but on the same line as a dash.
            if self.prefix.ends_with(':') {
                let line = std::mem::take(&mut self.prefix);
                self.lines.push(line);
            }
        } else if let Value::String(text) = value
            && is_multiline(text)
        {
            self.multiline(text, indent);
        } else {
            self.finish_line(&inline(value));
        }
    }

    fn children<'a>(&mut self, value: &'a Value, indent: usize) -> Vec<Node<'a>> {
        let mut children = Vec::new();
        match value {
            Value::Object(map) => {
                let mut entries: Vec<_> = map.iter().collect();
                entries.sort_by_key(|(key, _)| key_order(key));
                children.reserve_exact(entries.len());
                for (key, child) in entries {
                    self.prefix = format!("{:indent$}{}:", self.prefix, quote_if_needed(key));
                    children.push(self.node(child, key, indent + 2));
                }
            }
            Value::Array(items) => {
                children.reserve_exact(items.len());
                for item in items {
                    self.prefix = format!("{:indent$}-", self.prefix);
                    children.push(self.node(item, "", indent + 2));
                }
            }
            _ => {}
        }
        children
    }

    fn finish_line(&mut self, text: &str) {
        let prefix = std::mem::take(&mut self.prefix);
        let line = if prefix.is_empty() { text.to_owned() } else { format!("{prefix} {text}") };
        self.lines.push(line);
    }

    fn multiline(&mut self, text: &str, indent: usize) {
        let padding = " ".repeat(indent.max(2));
        let is_root = indent == 0;
        let needs_quotes = text.contains(|c| needs_escape(c) && c != '\n' && c != '\t');
        if is_root || needs_quotes {
            self.quoted_lines(text, &padding);
        } else {
            self.literal_block(text, &padding);
        }
    }

    fn literal_block(&mut self, text: &str, padding: &str) {
        // A reader takes the indentation from the first line, so it must be told if that starts with white space.
        let indentation = if text.starts_with([' ', '\t', '\n']) { "2" } else { "" };
        // The chomping indicator says whether the text ends in several line breaks, in one or in none.
        let chomping = if text.ends_with("\n\n") {
            "+"
        } else if text.ends_with('\n') {
            ""
        } else {
            "-"
        };
        self.finish_line(&format!("|{indentation}{chomping}"));
        let body = text.strip_suffix('\n').unwrap_or(text);
        for line in body.split('\n') {
            let indented = if line.is_empty() { String::new() } else { format!("{padding}{line}") };
            self.lines.push(indented);
        }
    }

    /// Writes a quoted string that still has one line for each of its lines, so that it can be compared by line.
    fn quoted_lines(&mut self, text: &str, padding: &str) {
        self.finish_line("\"\\");
        for line in text.split_inclusive('\n') {
            // A reader drops the spaces at the start of a line unless the first is escaped.
            let backslash = if line.starts_with(' ') { "\\" } else { "" };
            self.lines.push(format!("{padding}{backslash}{}\\", escape(line)));
        }
        self.lines.push(format!("{padding}\""));
    }
}

/// Whether the text has several lines, or one that is not blank and ends in a line break.
fn is_multiline(text: &str) -> bool {
    let has_several_lines = text.trim_end_matches('\n').contains('\n');
    let is_one_full_line = text.ends_with('\n') && !text.trim().is_empty();
    has_several_lines || is_one_full_line
}

fn quote_if_needed(text: &str) -> String {
    if can_be_plain(text) { text.to_owned() } else { format!("\"{}\"", escape(text)) }
}

fn needs_escape(c: char) -> bool {
    is_unsafe(c) || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// Whether the text reads back as the same string when it is written without quotes.
fn can_be_plain(text: &str) -> bool {
    !looks_like_syntax(text)
        && !text.contains(needs_escape)
        && matches!(resolve(text), Plain::Text)
        && !looks_like_time(text)
}

fn looks_like_syntax(text: &str) -> bool {
    text.starts_with(|c: char| " ?:,[]{}#&*!|>'\"%@`".contains(c))
        || ["- ", "---", "..."].iter().any(|start| text.starts_with(start))
        || matches!(text, "-" | "<<" | "=")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

fn looks_like_time(text: &str) -> bool {
    // Most strings start with a letter, and for them the slower pattern need not run.
    !text.starts_with(char::is_alphabetic) && TIME_LIKE.is_match(text)
}

fn escape(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            '\x1b' => out.push_str("\\e"),
            c if needs_escape(c) => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => out.push(c),
        }
    }
    out
}
