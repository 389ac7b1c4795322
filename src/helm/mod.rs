//! Helm's storage format, and the parts of its behaviour that hrtop repeats.

mod chart_use;
mod codec;
mod history;
mod hook;
mod manifest;
pub mod merge;
mod order;
mod record;
mod storage;
mod summary;
#[cfg(test)]
pub mod testing;
mod tiller;

pub use chart_use::{knows_value, template_hash, template_hashes};
pub use codec::{DecodeError, decode, encode};
pub use history::{FailedRun, History, is_default_target, is_last_before_change, records_in_force, replaces_earlier};
pub use hook::{DeletePolicy, Hook, HookEvent, HookPhase};
pub use manifest::{Manifest, Object, Unparsed, crds_in};
pub use order::uninstall_rank;
pub use record::Record;
pub use storage::{Driver, RecordMeta, Status, StorageKey};
pub use summary::{ChartRef, DEFAULT_TIMEOUT, Summary, Workload};
