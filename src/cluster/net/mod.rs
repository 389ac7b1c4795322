//! HTTP to one server: directly or through a proxy, with TLS, and over HTTP/2 where the server speaks it.

mod curves;
mod dial;
mod proxy;
mod tls;
mod transport;

pub use dial::Endpoint;
pub use proxy::Proxy;
pub use tls::{Identity, Trust, explain_refusal};
pub use transport::{Incoming, Transport, read_whole, was_cut_off};
