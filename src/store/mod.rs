//! What is listed or watched across the cluster, joined into releases, and the one reader of a release.

mod access;
mod artifact;
mod cache;
mod clear_in_git;
mod exposure;
mod feed;
pub mod files;
mod fleet;
mod graph;
pub mod heavy;
mod join;
mod live;
mod lookup;
mod origin;
mod reach;
mod reader;
mod records;
mod references;
mod release;
mod secret_sources;
mod upstream;
mod watched;
mod workloads;

pub use access::Access;
pub use artifact::Artifact;
pub use feed::{Feed, Item, Update};
pub use fleet::Fleet;
pub use graph::{Graph, Node};
pub use live::LiveRead;
pub use lookup::{locate, read_desired, read_live};
pub use origin::{Origin, Provenance};
pub use reach::Reach;
pub use reader::{ReleaseReader, Revisions};
pub use records::RecordError;
pub use references::{Caches, Freshness};
pub use release::{Release, ReleaseId, ReleaseVersion};
