//! Turns a file, however an editor or a shell saved it, into plain text.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::wording::size;

/// The text of a file or a pipe of at most `limit` bytes.
pub fn read_text(path: &Path, limit: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path)?;
    // One byte more than the limit is enough to tell that the file is too large.
    file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {}", size(limit))));
    }
    Ok(decode(&bytes))
}

/// Drops any byte order mark and makes every line end a line feed.
pub fn decode(bytes: &[u8]) -> String {
    let (text, _) = detect_encoding(bytes).decode_with_bom_removal(bytes);
    if text.contains(['\r', '\u{feff}']) {
        // Files joined with `cat` keep their marks at the start of a line.
        text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n")
    } else {
        text.into_owned()
    }
}

fn detect_encoding(bytes: &[u8]) -> &'static Encoding {
    if let Some((encoding, _)) = Encoding::for_bom(bytes) {
        return encoding;
    }
    // Every file we read starts with an ASCII character, so a zero byte beside it means UTF-16 without a mark.
    match bytes {
        [1..=127, 0, ..] => return UTF_16LE,
        [0, 1..=127, ..] => return UTF_16BE,
        _ => {}
    }
    if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        for bytes in
            [b"\xef\xbb\xbfa: \xc3\xa9\r\n".to_vec(), utf16("\u{feff}a: é\r\n"), utf16("a: é\n"), b"a: \xe9\r".to_vec()]
        {
            assert_eq!(decode(&bytes), "a: é\n");
        }
    }
}
