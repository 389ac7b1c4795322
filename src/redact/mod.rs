//! The only place where secrets are hidden or put back.
//!
//! Every read returns `Loaded<T>`: data, with the secrets that it may hold. Only a `Redactor` can turn that into a
//! `Redacted<T>`, and `view` and the front ends get at data in no other way.

mod actions;
mod diffs;
mod editing;
mod log;
mod mask;
mod queries;
mod redactor;
mod restore;

pub use actions::RedactedRun;
pub use editing::{Edited, Editing};
pub use log::start_log;
pub use redactor::{Redact, Redacted, Redactor};
