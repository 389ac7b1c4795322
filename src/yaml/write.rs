//! Writes values as YAML in one fixed form, and remembers which lines belong to which node.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::scalar::{Plain, resolve};
use crate::text::{is_unsafe, pattern};

/// Dates and base-60 numbers are strings to Helm, but not to every YAML reader.
static TIME_LIKE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([0-9]{4}-[0-9]{1,2}-[0-9]{1,2}|[-+]?[0-9_]+(:[0-5]?[0-9])+$)"));

pub struct Layout<'a> {
    pub lines: Vec<String>,
    pub root: Node<'a>,
}

pub struct Node<'a> {
    pub value: &'a Value,
    /// Empty for a list item.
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

/// A value on one line.
pub fn inline(value: &Value) -> String {
    match value {
        Value::String(text) if can_be_plain(text) => text.clone(),
        Value::String(text) => format!("\"{}\"", escape(text)),
        other => other.to_string(),
    }
}

/// What identifies an object or a list item comes first; the rest is alphabetical.
pub fn key_order(key: &str) -> (usize, &str) {
    const FIRST: [&str; 4] = ["apiVersion", "kind", "name", "metadata"];
    (FIRST.iter().position(|first| *first == key).unwrap_or(FIRST.len()), key)
}

#[derive(Default)]
struct Writer {
    lines: Vec<String>,
    /// The start of the line being written: indentation, dashes and a key.
    open: String,
}

impl Writer {
    fn node<'a>(&mut self, value: &'a Value, key: &'a str, indent: usize) -> Node<'a> {
        let start = self.lines.len();
        let is_nested = (value.is_object() || value.is_array()) && !crate::json::is_empty(value);
        match value {
            _ if is_nested && self.open.ends_with(':') => self.lines.push(std::mem::take(&mut self.open)),
            _ if is_nested => {}
            Value::String(text) if text.trim_end_matches('\n').contains('\n') || is_one_full_line(text) => {
                self.lines_of(text, indent)
            }
            scalar => self.finish_line(&inline(scalar)),
        }
        let own = start..self.lines.len();
        let children = match value {
            Value::Object(map) => {
                let mut entries: Vec<_> = map.iter().collect();
                entries.sort_by_key(|(key, _)| key_order(key));
                entries.into_iter().map(|(key, child)| self.entry(key, child, indent)).collect()
            }
            Value::Array(items) => items.iter().map(|item| self.child("-", item, "", indent)).collect(),
            _ => Vec::new(),
        };
        Node { value, key, own, children }
    }

    fn entry<'a>(&mut self, key: &'a str, value: &'a Value, indent: usize) -> Node<'a> {
        let lead = if can_be_plain(key) { format!("{key}:") } else { format!("\"{}\":", escape(key)) };
        self.child(&lead, value, key, indent)
    }

    fn child<'a>(&mut self, lead: &str, value: &'a Value, key: &'a str, indent: usize) -> Node<'a> {
        self.open = format!("{:indent$}{lead}", self.open);
        self.node(value, key, indent + 2)
    }

    fn finish_line(&mut self, text: &str) {
        let open = std::mem::take(&mut self.open);
        self.lines.push(if open.is_empty() { text.to_owned() } else { format!("{open} {text}") });
    }

    fn lines_of(&mut self, text: &str, indent: usize) {
        let pad = " ".repeat(indent.max(2));
        if indent > 0 && !text.contains(|c| needs_escape(c) && c != '\n' && c != '\t') {
            let body = text.strip_suffix('\n');
            let digit = if text.starts_with([' ', '\t', '\n']) { "2" } else { "" };
            let chomp = body.map_or("-", |body| if body.ends_with('\n') { "+" } else { "" });
            self.finish_line(&format!("|{digit}{chomp}"));
            let indented = |line: &str| if line.is_empty() { String::new() } else { format!("{pad}{line}") };
            self.lines.extend(body.unwrap_or(text).split('\n').map(indented));
        } else {
            // Quoted, but still a line for each line, so that it diffs by line.
            self.finish_line("\"\\");
            for line in text.split_inclusive('\n') {
                let guard = if line.starts_with(' ') { "\\" } else { "" };
                self.lines.push(format!("{pad}{guard}{}\\", escape(line)));
            }
            self.lines.push(format!("{pad}\""));
        }
    }
}

fn is_one_full_line(text: &str) -> bool {
    text.ends_with('\n') && !text.trim().is_empty()
}

fn needs_escape(c: char) -> bool {
    is_unsafe(c) || matches!(c, '\u{fffe}' | '\u{ffff}')
}

fn can_be_plain(text: &str) -> bool {
    let starts_badly = text.starts_with(|c: char| " ?:,[]{}#&*!|>'\"%@`".contains(c))
        || ["- ", "---", "..."].iter().any(|start| text.starts_with(start));
    !starts_badly
        && !matches!(text, "-" | "<<" | "=")
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(needs_escape)
        && matches!(resolve(text), Plain::Text)
        && !(text.starts_with(|c: char| !c.is_alphabetic()) && TIME_LIKE.is_match(text))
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
