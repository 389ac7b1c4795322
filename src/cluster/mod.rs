//! The only way to the Kubernetes API: a real server, or objects in memory for files and the demo.

mod api;
mod client;
mod connection;
mod discovery;
mod dump;
mod error;
mod follow;
pub mod limits;
mod log;
mod login;
mod memory;
mod net;
mod pace;
mod protobuf;
mod raw;
mod read_ahead;
mod request;
mod selector;
mod server;
mod wire;

pub use api::{Listing, LogStream, RawReply};
pub use client::{Client, LOG_LINES, parse_object};
pub use connection::{Connection, Destination};
pub use dump::{HOW_TO_SAVE, read_dump};
pub use error::{BlindSpot, Error, Lookup, Result};
pub use follow::{Lost, WatchLoss, WatchNews};
pub use login::{Login, LoginPrompt, Overrides, Prompts, context_names};
pub use memory::Memory;
pub use pace::{Backoff, Cost, metered};
pub use protobuf::DataObject;
pub use read_ahead::{Question, ReadAhead};
pub use request::{Address, Mutation, Query, Read, Resource, Write, group_of};
pub use selector::Selector;
