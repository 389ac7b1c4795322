//! What the next revision of a release would be made from. Previews show it, and plans check it.

mod git_match;
mod inputs;
mod what_if;

pub use git_match::{GitAnswer, GitMatch, GitQuestion, describe_changes};
pub use inputs::{Gatherer, PreviewInputs, from_record, reason_to_reinstall};
pub use what_if::{Supposed, WhatIf, WhatIfFile, build_applier, fill_encrypted};
