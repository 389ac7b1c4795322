//! Turns a file, however an editor or a shell saved it, into plain text.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;

use super::wording::size;

/// The text of a file or a pipe of at most `limit` bytes.
pub fn read_text(path: &Path, limit: usize) -> io::Result<String> {
    decode(&read_bytes(path, limit)?)
}

/// A pipe or a device has no size to look at, so the limit applies to the reading.
pub fn read_bytes(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path)?;
    // One byte more than the limit is enough to tell that the file is too large.
    file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {}", size(limit))));
    }
    Ok(bytes)
}

/// Reads UTF-8, or the encoding that a byte order mark names.
pub fn decode(bytes: &[u8]) -> io::Result<String> {
    let (text, _, has_errors) = UTF_8.decode(bytes);
    if has_errors {
        return Err(io::Error::other("it is not UTF-8; save it as UTF-8"));
    }
    Ok(with_line_feeds(&text))
}

/// Makes every line end a line feed. Files joined with `cat` keep their byte order marks, which go too.
pub fn with_line_feeds(text: &str) -> String {
    if !text.contains(['\r', '\u{feff}']) {
        return text.to_owned();
    }
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_utf8_unless_its_mark_says_otherwise() {
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        for bytes in [b"\xef\xbb\xbfa: \xc3\xa9\r\n".to_vec(), utf16("\u{feff}a: é\r\n"), "a: é\r".into()] {
            assert_eq!(decode(&bytes).unwrap(), "a: é\n");
        }
        for bytes in [utf16("a: é\n"), b"a: \xe9\n".to_vec(), b"a: \xc3\xa9 \xff\n".to_vec()] {
            assert!(decode(&bytes).unwrap_err().to_string().contains("not UTF-8"));
        }
    }
}
