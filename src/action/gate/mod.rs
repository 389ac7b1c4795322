//! The gate: an object is deleted or overwritten only on evidence that this is safe. What fails it is kept.
//!
//! It must be this release's, nobody else may apply it, nothing that stays may use it, and it must hold no data.
//! Cleanups, rollbacks, hooks, fixes and the plans that let Flux act all ask here.

mod cascade;
mod change;
mod data;
mod decision;
mod deletion;
mod overwrite;
mod rivals;
mod safeguards;
mod schema;
mod scope;
mod usage;

pub use change::{can_lose_data, loss_by_change};
pub use data::{Deployer, data_in};
pub use decision::{Decision, KeepReason, add_detaches};
pub use deletion::{Candidate, Role};
pub use overwrite::{DryRun, Overwrite};
pub use rivals::has_let_go;
pub use scope::Gate;
