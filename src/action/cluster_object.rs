//! An object as it was just read from the cluster.

use serde_json::Value;

use crate::cluster::Address;

#[derive(Clone)]
pub struct ClusterObject {
    pub address: Address,
    pub live: Value,
}
