//! What the next revision of a release would be made from. Previews show it, and plans check it.

mod file;
mod from_git;
mod git_match;
mod inputs;
mod what_if;

pub use file::WhatIfFile;
pub use from_git::applier_of;
pub use git_match::{GitAnswer, GitMatch, GitQuestion, describe_changes};
pub use inputs::{Gatherer, PreviewInputs, from_record, reason_to_reinstall};
pub use what_if::{Supposed, WhatIf};
