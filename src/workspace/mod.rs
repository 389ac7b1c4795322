//! The clusters that a front end works with. Each connects and is read on its own, so that none delays another.

mod clusters;
mod contexts;
mod member;

pub use clusters::{Clusters, Connecting, Workspace};
pub use contexts::choose_contexts;
pub use member::{ClusterLink, ClusterStatus};
