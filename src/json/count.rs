//! Sizes up JSON text before it is parsed, because small values cost far more in memory than in text.

/// By commas and brackets. A map counts as ten, for the room that it sets aside.
pub fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_string, mut escaped) = (0, false, false);
    for byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b',' | b'[' if !in_string => count += 1,
            b'{' if !in_string => count += 10,
            _ => {}
        }
    }
    count
}
