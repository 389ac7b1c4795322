//! The other ways in which templates and error messages write a secret.

use base64::prelude::*;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::secrets::{SHORTEST_ANYWHERE, ordinary};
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
        spellings.extend(as_float(secret));
        spellings.push(BASE64_STANDARD_NO_PAD.encode(secret));
    }
    // Private keys are found by their shape, and a certificate is public.
    if !secret.contains("-----BEGIN") {
        // A template indents a file, after which only its lines can be found.
        spellings.extend(secret.lines().map(str::trim).filter(|line| is_opaque(line)).map(str::to_owned));
        // An error may quote one field of a file, or one part of a URL.
        let parts = secret.split(|c: char| c.is_whitespace() || "\"',;:=&?@/<>()[]{}".contains(c));
        spellings.extend(parts.filter(|part| is_random_part(part)).map(str::to_owned));
    }
    spellings.retain(|spelling| spelling != secret);
    spellings
}

/// Helm reads a number as a float, and a template prints a long one as `5.8203917e+07`.
fn as_float(secret: &str) -> Option<String> {
    let number: f64 = secret.parse().ok().filter(|_| secret.len() >= 7)?;
    let written = format!("{number:e}");
    let (digits, exponent) = written.split_once('e')?;
    Some(format!("{digits}e+{exponent:0>2}"))
}

/// Not a host, nor the generated name of an object, which have dots or dashes and no capitals.
fn is_random_part(part: &str) -> bool {
    let is_host_or_name = part.contains(['.', '-']) && !part.contains(char::is_uppercase);
    part.len() > SHORTEST_ANYWHERE && ordinary::looks_random(part) && !is_host_or_name
}

fn is_opaque(line: &str) -> bool {
    let is_markup = line.ends_with([':', '{', '[']) || line.starts_with(['<', '[', '#']);
    let is_setting =
        line.split_once('=').is_some_and(|(_, value)| ordinary::is_everyday(value) || ordinary::is_small_number(value));
    line.len() >= SHORTEST_LINE && !line.contains(char::is_whitespace) && !is_markup && !is_setting
}
