//! What is listed or watched across the cluster, joined into releases, and the one reader of a release.

mod access;
mod artifact;
mod cache;
pub mod cpu_pool;
mod feed;
pub mod files;
mod graph;
mod join;
mod lists;
mod live;
mod lookup;
mod objects;
mod origin;
mod reader;
mod records;
mod references;
mod release;
mod repositories;
mod secret_sources;
mod texts;
mod upstream;
mod watched;
mod workloads;

pub use access::Access;
pub use artifact::Artifact;
pub use cache::Cache;
pub use feed::{Feed, Item, Reach, Update};
pub use graph::{Graph, Node};
pub use lists::{ChangeCounts, Store};
pub use live::LiveRead;
pub use lookup::{ClusterObject, locate, read_desired, read_live};
pub use origin::{Origin, Provenance};
pub use reader::{ReleaseReader, Revisions};
pub use records::RecordError;
pub use references::{Caches, Freshness};
pub use release::{Release, ReleaseId, ReleaseVersion};

pub use repositories::ChartInGit;
