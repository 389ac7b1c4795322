//! Makes text safe to print on a terminal, and makes it fit there.

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// Whether a terminal would obey the character, or the character reorders or hides the text around it.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// One line of text with every control character spelled out.
pub fn visible(text: &str) -> Cow<'_, str> {
    // Nearly all text is printable ASCII, and checking bytes is faster than decoding characters.
    let is_printable_ascii = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if is_printable_ascii || !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => out.push_str("    "),
            '\x1b' => out.push_str("\\e"),
            '\n' | '\r' => out.extend(c.escape_default()),
            _ if !is_unsafe(c) => out.push(c),
            '\0'..='\u{ff}' => out.push_str(&format!("\\x{:02x}", u32::from(c))),
            _ => out.push_str(&format!("\\u{:04x}", u32::from(c))),
        }
    }
    Cow::Owned(out)
}

/// Joins a message of several lines into one, with single spaces between its words.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Cuts the text to at most `columns` wide. Text that was cut ends in an ellipsis.
pub fn clip(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return Cow::Borrowed(text);
    }
    if columns == 0 {
        return Cow::Borrowed("");
    }
    let mut clipped = String::new();
    // The ellipsis takes one column.
    let mut used = 1;
    for grapheme in text.graphemes(true) {
        used += grapheme.width();
        if used > columns {
            break;
        }
        clipped.push_str(grapheme);
    }
    clipped.push('…');
    Cow::Owned(clipped)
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
}
