//! Knows what is secret, and hides nothing.
//!
//! A secret is recognised by the key above it (`keys`) or by the text around it (`patterns`). `Secrets` collects
//! what a read has found, so that `redact` can hide it wherever else it appears.

mod collect;
mod keys;
mod loaded;
mod patterns;
mod set;

use regex::Regex;

pub use collect::decode_text;
pub use keys::Place;
pub use loaded::Loaded;
pub use patterns::{base64_runs, find};
pub use set::{Found, Secrets};

/// How the text that stands in for a secret begins. Such text is never taken for a secret itself.
pub const MASK_OPENING: &str = "‹masked";

/// What the user's configuration adds to the built-in rules.
#[derive(Debug, Default)]
pub struct Rules {
    pub keys: Vec<Regex>,
    pub values: Vec<Regex>,
}
