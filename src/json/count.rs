//! Sizes up JSON text before it is parsed, because small values cost far more in memory than in text.

use memchr::memchr2;

/// By commas and brackets. A map counts as ten, for the room that it sets aside.
pub fn count_values(mut json: &[u8]) -> usize {
    let mut count = 0;
    while let Some((byte, rest)) = json.split_first() {
        json = if *byte == b'"' { after_string(rest) } else { rest };
        count += match byte {
            b',' | b'[' => 1,
            b'{' => 10,
            _ => 0,
        };
    }
    count
}

/// Nearly all of a record is inside strings, so they are skipped and not stepped through.
fn after_string(mut json: &[u8]) -> &[u8] {
    loop {
        match memchr2(b'"', b'\\', json).and_then(|at| json.get(at..)) {
            Some([b'\\', _, rest @ ..]) => json = rest,
            Some([_, rest @ ..]) => return rest,
            _ => return &[],
        }
    }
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
