//! Where a server is, and how it is reached.

use http::Uri;

use super::proxy::{Proxy, is_loopback};
use super::tls::Trust;

#[derive(Clone)]
pub struct Endpoint {
    /// Its path, if it has one, goes in front of every request's.
    pub url: Uri,
    pub trust: Trust,
    /// The name that the certificate must have, if that is not the URL's host.
    pub server_name: Option<String>,
    pub proxy: Option<Proxy>,
}

impl Endpoint {
    pub fn uses_tls(&self) -> bool {
        self.url.scheme_str() == Some("https")
    }

    /// Whether requests stay on this machine.
    pub fn is_local(&self) -> bool {
        self.proxy.is_none() && is_loopback(&self.url)
    }

    /// The URL without a slash at its end.
    pub fn base(&self) -> String {
        self.url.to_string().trim_end_matches('/').to_owned()
    }
}
