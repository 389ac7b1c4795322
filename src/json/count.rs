//! Sizes up JSON text before it is parsed, because small values cost far more in memory than in text.

use memchr::memchr2;

/// Estimates the number of values from commas and brackets. A map counts as ten, because it sets room aside.
pub fn count_values(mut json: &[u8]) -> usize {
    let mut count = 0;
    while let Some((byte, rest)) = json.split_first() {
        json = rest;
        match byte {
            b'"' => json = after_string(rest),
            b',' | b'[' => count += 1,
            b'{' => count += 10,
            _ => {}
        }
    }
    count
}

/// The text after the quote that closes a string. Nearly all of a Helm record is inside strings, so this searches
/// for the quote instead of stepping through the bytes.
fn after_string(mut json: &[u8]) -> &[u8] {
    while let Some(position) = memchr2(b'"', b'\\', json) {
        match json.get(position..) {
            Some([b'\\', _escaped, rest @ ..]) => json = rest,
            Some([b'"', rest @ ..]) => return rest,
            _ => break,
        }
    }
    &[]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_strings_counts() {
        assert_eq!(count_values(br#"{"a,[{": ["\\", "\",{", 1]}"#), 13);
        assert_eq!(count_values(br#"[1, "cut, short\"#), 2);
    }
}
