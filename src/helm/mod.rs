//! Helm's storage format, and the parts of its behaviour that hrtop repeats.

mod codec;
mod hook;
pub mod managed_fields;
mod manifest;
pub mod merge;
mod order;
mod pod;
mod record;
mod storage;
mod summary;
#[cfg(test)]
pub mod testing;
mod tiller;
mod values;
pub mod workload;

pub use codec::{DecodeError, decode, encode};
pub use hook::Hook;
pub use manifest::{Manifest, Object, ObjectId, Unparsed};
pub use order::uninstall_rank;
pub use pod::Pod;
pub use record::Record;
pub use storage::{Driver, RecordMeta, Status, StorageKey};
pub use summary::{ChartRef, Summary, Workload};
pub use values::coalesce;

/// What Helm and Flux allow each wait unless told otherwise.
pub const DEFAULT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(300);

/// Helm stamps these on every live object of a release.
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
