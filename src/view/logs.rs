//! A log, with its errors marked.

use super::page::Page;
use crate::query::Log;
use crate::redact::Redacted;
use crate::text::{Line, Tone};

const ERROR_WORDS: [&str; 4] = ["error", "ERROR", "FATAL", "panic"];

pub fn log_page(log: &Redacted<Log>) -> Page {
    let mut page = Page::default();
    for line in log.text.lines() {
        let is_error = ERROR_WORDS.iter().any(|word| line.contains(word));
        page.push(Line::of(if is_error { Tone::Bad } else { Tone::Plain }, line));
    }
    // The source is named at the end, because that is where a log is read from.
    let place = if log.text.is_empty() { "nothing in" } else { "the end of" };
    page.push(Line::of(Tone::Dim, format!("⋯ {place} {}", log.source)));
    page
}
