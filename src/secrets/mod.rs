//! Knows what is secret, and hides nothing.
//!
//! A secret is recognised by the keys above it (`place`, `keys`) or by the text around it (`patterns`, `table`),
//! unless it is an `ordinary` value. `Secrets` holds what a read has found, so that `redact` can hide it wherever else
//! it appears. `Suspects` holds what may be a secret because its source cannot be known, and is `odd`.

mod arguments;
mod assignments;
mod collect;
#[cfg(test)]
pub mod corpus;
mod embedded;
mod find;
mod keys;
mod loaded;
mod odd;
pub mod ordinary;
mod patterns;
mod place;
mod quotations;
mod scalars;
mod set;
mod suspects;
mod table;

use regex::Regex;

pub use collect::{Found, SHORTEST_ANYWHERE, decode_text};
pub use find::find;
pub use loaded::Loaded;
pub use patterns::base64_runs;
pub use place::Place;
pub use set::Secrets;
pub use suspects::{ClearPaths, Doubt, Suspects};

/// How the text that stands in for a secret begins. Such text is never taken for a secret itself.
pub const MASK_OPENING: &str = "‹masked";

/// What the user's configuration adds to the built-in rules.
#[derive(Debug, Default)]
pub struct Rules {
    pub keys: Vec<Regex>,
    pub values: Vec<Regex>,
}
