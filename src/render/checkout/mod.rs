//! What Flux would apply if a local checkout were pushed.

mod build;
mod dry_run;
mod generator;
mod ignore;
mod listed;
mod sync;
mod trees;
mod work_tree;

pub use build::CheckoutBuild;
pub use sync::{ObjectChange, Synced};
pub use work_tree::{NoCheckout, WorkTree};
