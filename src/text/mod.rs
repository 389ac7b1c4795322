//! Text for people: making cluster text harmless, and wording counts, sizes and times.

mod decode;
mod shell;
mod styled;
mod time;

use std::borrow::Cow;
use std::path::Path;

use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub use decode::{decode, read_text};
pub use shell::shell_word;
pub use styled::{Line, Tone, table};
pub use time::{age, ago, parse_duration, span, stamp};

/// Characters that a terminal would obey, or that reorder or hide the text around them.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// One line of text with every control character spelled out.
pub fn visible(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => out.push_str("    "),
            '\x1b' => out.push_str("\\e"),
            '\n' | '\r' => out.extend(c.escape_default()),
            c if is_unsafe(c) && c <= '\u{ff}' => out.push_str(&format!("\\x{:02x}", u32::from(c))),
            c if is_unsafe(c) => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => out.push(c),
        }
    }
    Cow::Owned(out)
}

/// A message of several lines as one.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// At most `columns` wide, ending in an ellipsis if it was cut.
pub fn clip(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return Cow::Borrowed(text);
    }
    let mut used = 1;
    let fits = |grapheme: &&str| {
        used += grapheme.width();
        used <= columns
    };
    Cow::Owned(text.graphemes(true).take_while(fits).chain((columns > 0).then_some("…")).collect())
}

/// `1 release`, `2 releases`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few of a list: `a, b and 3 more`.
pub fn some_of<S: ToString>(items: impl IntoIterator<Item = S>, shown: usize) -> String {
    let mut items = items.into_iter();
    let first = items.by_ref().take(shown).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// A path as people write it, with `~` for their home.
pub fn short_path(path: &Path) -> String {
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    match home.and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) => format!("~/{}", rest.display()),
        None => path.display().to_string(),
    }
}

pub fn size(bytes: usize) -> String {
    match bytes {
        0..1024 => format!("{bytes} B"),
        1024..1_048_576 => format!("{} KiB", bytes >> 10),
        _ => format!("{} MiB", bytes >> 20),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Compiles a pattern that is part of the program.
#[expect(clippy::expect_used, reason = "the pattern is a literal, and the tests compile each one")]
pub fn pattern(source: &'static str) -> Regex {
    Regex::new(source).expect("a valid built-in pattern")
}

/// Whether `text` matches a pattern in which `*` stands for anything.
pub fn matches_glob(glob: &str, text: &str) -> bool {
    let Some((head, tail)) = glob.split_once('*') else { return glob == text };
    let Some(mut rest) = text.strip_prefix(head) else { return false };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    for part in middle.split('*') {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(visible("\x1b[2J\x07\u{9b}\u{202e}é\r"), "\\e[2J\\x07\\x9b\\u202eé\\r");
    }

    #[test]
    fn clipping_counts_columns() {
        assert_eq!(
            [clip("日本語", 6), clip("日本語", 5), clip("日本語", 4), clip("ab", 0)],
            ["日本語", "日本…", "日…", ""]
        );
    }

    #[test]
    fn globs_match_the_whole_text() {
        assert!(matches_glob("prod-*", "prod-eu") && matches_glob("*a*b", "xaxb") && matches_glob("*", ""));
        assert!(!matches_glob("prod", "prod-eu") && !matches_glob("a*a", "a") && !matches_glob("*a*b", "ba"));
    }
}
