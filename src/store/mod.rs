//! What is listed or watched across the cluster, joined into releases, and the records that are read on demand.

mod access;
mod cache;
mod feed;
mod fleet;
mod graph;
pub mod heavy;
mod join;
mod lookup;
mod origin;
mod reach;
mod records;
mod references;
mod release;
mod upstream;
mod watched;
mod workloads;

pub use access::Access;
pub use feed::{Feed, Item, Update};
pub use fleet::Fleet;
pub use graph::{Graph, Node};
pub use lookup::{locate, read_desired, read_live};
pub use origin::{Origin, Provenance};
pub use reach::Reach;
pub use records::{RecordError, Records};
pub use references::References;
pub use release::{Release, ReleaseId, ReleaseVersion};
