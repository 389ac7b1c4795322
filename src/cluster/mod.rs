//! One narrow door to the Kubernetes API: a real server, or objects in memory for files and the demo.

mod client;
mod credentials;
mod discovery;
mod dump;
mod error;
mod follow;
mod kubeconfig;
mod memory;
mod request;
mod selector;
mod server;
mod transport;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use serde_json::Value;

pub use client::{Client, parse_object};
pub use dump::read_dump;
pub use error::{BlindSpot, Error, Result};
pub use follow::{Backoff, Lost};
pub use kubeconfig::{Connection, Login, connect, context_names};
pub use memory::Memory;
pub use request::{Address, Change, Query, Read, Resource, Write, group_of};
pub use selector::Selector;

/// Items stay as JSON text, so that each reader parses only the fields it needs.
#[derive(Default)]
pub struct Listing {
    pub items: Vec<Bytes>,
    pub version: String,
}

/// A kind that the API serves.
pub struct Served {
    pub resource: Resource,
    /// Its objects can be listed and deleted, so the garbage collector looks after them.
    pub is_stored: bool,
}

pub enum Event {
    Applied(Bytes),
    Deleted(Bytes),
    /// Nothing happened, but the watch is alive and has got this far.
    Bookmark(Bytes),
}

/// Only `Client` calls this, which is what makes read-only mode hold.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// Every `group/version`, each group's newest first.
    async fn group_versions(&self) -> Result<Vec<String>>;
    async fn resources(&self, group_version: &str) -> Result<Vec<Served>>;
    async fn get(&self, address: &Address, read: &Read) -> Result<Bytes>;
    async fn list(&self, query: &Query) -> Result<Listing>;
    /// Changes after `version`. The stream ends after about `seconds`.
    async fn watch(&self, query: &Query, version: &str, seconds: u64) -> Result<BoxStream<'static, Result<Event>>>;
    async fn log(&self, pod: &Address, container: &str, previous: bool) -> Result<String>;
    async fn write(&self, write: &Write) -> Result<Value>;

    /// A dump holds only what someone chose to save, so nothing can be concluded from what it lacks.
    fn is_dump(&self) -> bool {
        false
    }
}
