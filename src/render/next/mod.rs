//! What the next revision of a release would be made from. Previews show it, and plans check it.

mod from_git;
mod inputs;
mod what_if;

pub use from_git::{build_applier, fill_encrypted};
pub use inputs::{Gatherer, PreviewInputs, from_record, reason_to_reinstall};
pub use what_if::{Supposed, WhatIf, WhatIfFile};
