//! The other ways in which templates and error messages write a secret.

use base64::prelude::*;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::text::hex;

/// Longer secrets are files, which nothing quotes or puts in a URL. Their base64 is found by decoding.
const LONGEST_QUOTED: usize = 256;
/// A line of a file counts by itself only if it is too long to be a word.
const SHORTEST_LINE: usize = 16;

pub fn of(secret: &str) -> Vec<String> {
    let mut spellings = vec![hex(&Sha256::digest(secret))];
    if secret.len() <= LONGEST_QUOTED {
        let quoted = Value::from(secret).to_string();
        let in_json = quoted.get(1..quoted.len() - 1).unwrap_or(secret).to_owned();
        let in_go_json = in_json.replace('&', r"\u0026").replace('<', r"\u003c").replace('>', r"\u003e");
        let in_query: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        // Go differs from the web's rule in these two characters.
        let in_go_query = in_query.replace('*', "%2A").replace("%7E", "~");
        let in_path = in_go_query.replace('+', "%20");
        let in_yaml = secret.replace('\'', "''");
        spellings.extend([in_json, in_go_json, in_query, in_go_query, in_path, in_yaml]);
        spellings.push(BASE64_STANDARD_NO_PAD.encode(secret));
    }
    // A template indents a file, after which only its lines can be found. Private keys are found by their shape.
    if secret.contains('\n') && !secret.contains("-----BEGIN") {
        spellings.extend(secret.lines().map(str::trim).filter(|line| is_opaque(line)).map(str::to_owned));
    }
    spellings
}

fn is_opaque(line: &str) -> bool {
    line.len() >= SHORTEST_LINE && !line.contains(char::is_whitespace) && !line.ends_with(':')
}
