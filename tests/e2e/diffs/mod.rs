//! `hrtop diff`, `history`, `timeline` and `report`, and the masking of everything that is printed.

mod canaries;
mod desired;
mod dialect;
mod every_command;
mod every_screen;
mod live;
mod log_file;
mod planted;
mod revisions;
mod routes;

use crate::support::*;

/// The JSON of `hrtop diff WORDS`, whose exit status must agree with it.
#[track_caller]
fn diff(ns: &Namespace, words: &str) -> Value {
    let output = ns.run(&format!("diff {words} -o json"));
    let data = output.json();
    if !items(&data["changes"]).is_empty() {
        output.exits(1);
    } else if items(&data["folded"]).is_empty() {
        output.ok();
    }
    data
}

/// Each change as `kind object path`.
#[track_caller]
fn changes(ns: &Namespace, words: &str) -> Vec<String> {
    let line = |change: &Value| {
        let parts = ["kind", "object", "path"].map(|field| text(&change[field]));
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
    };
    items(&diff(ns, words)["changes"]).iter().map(line).collect()
}

const NONE: [&str; 0] = [];
