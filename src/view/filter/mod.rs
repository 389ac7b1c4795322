//! The filter language of `/` and `--filter`. It sees only redacted rows, so it cannot be used to guess a secret.

mod expression;
mod term;
#[cfg(test)]
mod tests;
mod version;

pub use expression::Filter;
