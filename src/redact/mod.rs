//! The only place where secrets are hidden or put back.

mod fingerprint;
mod mask;
mod restore;

pub use mask::Mask;
pub use restore::{BrokenMask, restore};
