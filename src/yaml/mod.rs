//! Helm's YAML dialect: YAML 1.1 as go-yaml reads it, converted to JSON.
//!
//! No crate reads scalars, duplicate keys and merge keys the way Helm does, so this module applies
//! those rules to a parser's events, and writes text that Helm reads back unchanged.

mod read;
mod scalar;
#[cfg(test)]
pub mod tests;
mod unambiguous;
mod write;

pub use read::{DocumentText, Error, Reader, parse, parse_map, split};
pub use scalar::is_literal;
pub use unambiguous::is_unambiguous;
pub use write::{Layout, Node, inline, key_order, to_string};
