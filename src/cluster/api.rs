//! What a cluster can be asked, and the shapes of its answers.

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use serde_json::Value;

use super::error::Result;
use super::request::{Address, Query, Read, Resource, Write};

/// The answer to a list request.
#[derive(Default)]
pub struct Listing {
    /// The items stay as JSON text, so that each reader parses only the fields it needs.
    pub items: Vec<Bytes>,
    /// The resourceVersion from which a watch can go on.
    pub version: String,
}

/// A reply as the server sent it, whatever its status.
pub struct RawReply {
    pub status: u16,
    pub content_type: String,
    pub body: Bytes,
}

/// A kind that the API serves.
pub struct ServedKind {
    pub resource: Resource,
    /// Its objects can be listed and deleted, so the garbage collector looks after them.
    pub is_stored: bool,
}

/// One version of an API group.
pub struct ServedVersion {
    pub group_version: String,
    /// `None` if they have to be asked for separately.
    pub kinds: Option<Vec<ServedKind>>,
}

/// One message of a watch, with the JSON text of its object.
pub enum WatchEvent {
    Applied(Bytes),
    Deleted(Bytes),
    /// Nothing changed, but the watch is alive and has reached the object's resourceVersion.
    Bookmark(Bytes),
}

pub type WatchStream = BoxStream<'static, Result<WatchEvent>>;

/// The bytes of a log, in chunks that may end anywhere.
pub type LogStream = BoxStream<'static, Result<Bytes>>;

/// The rest of the program reaches this only through `Client`, which is what makes read-only mode hold.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// Every `group/version`, each group's newest first.
    async fn group_versions(&self) -> Result<Vec<ServedVersion>>;

    async fn resources(&self, group_version: &str) -> Result<Vec<ServedKind>>;

    async fn get(&self, address: &Address, read: &Read) -> Result<Bytes>;

    async fn list(&self, query: &Query) -> Result<Listing>;

    /// Streams the changes after `version`. The stream ends after about `seconds`.
    async fn watch(&self, query: &Query, version: &str, seconds: u64) -> Result<WatchStream>;

    async fn log(&self, pod: &Address, container: &str, previous: bool, lines: usize) -> Result<String>;

    /// Streams the last `lines` of a log, and then whatever the container writes until it ends.
    async fn follow_log(&self, pod: &Address, container: &str, lines: usize) -> Result<LogStream>;

    async fn write(&self, write: &Write) -> Result<Value>;

    /// Returns `None` for a cluster in memory, which has no HTTP behind it.
    fn http(&self) -> Option<&dyn RawHttp> {
        None
    }

    /// The artifact at this URL, for a cluster that has its sources' artifacts in memory.
    fn stored_artifact(&self, _url: &str) -> Option<Bytes> {
        None
    }

    /// A dump holds only what someone chose to save, so nothing can be concluded from what it lacks.
    fn is_dump(&self) -> bool {
        false
    }
}

/// Reads that are not about objects. Neither method can write. A reply of more than `limit` bytes is an error.
#[async_trait]
pub trait RawHttp: Send + Sync {
    /// Sends a GET for any path of the API server.
    async fn get_path(&self, path: &str, accept: &str, limit: usize) -> Result<RawReply>;

    /// Sends a GET to a pod's port through a port-forward. No local port is opened.
    async fn get_from_pod(&self, pod: &Address, port: u16, path: &str, limit: usize) -> Result<RawReply>;
}
