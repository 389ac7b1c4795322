//! What proves to the server who the user is.

use anyhow::anyhow;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;
use jiff::Timestamp;

use crate::cluster::net::Identity;

#[derive(Clone, Default, PartialEq)]
pub struct Credential {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    /// When to get the next one. Without a time, it is used until the server rejects it.
    pub expires: Option<Timestamp>,
}

impl Credential {
    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|time| time <= Timestamp::now())
    }
}

pub fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    // Most token files end in a line break, which no header can hold.
    secret_header(format!("Bearer {}", token.trim()))
}

pub fn basic(user: &str, password: &str) -> anyhow::Result<HeaderValue> {
    secret_header(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
}

fn secret_header(text: String) -> anyhow::Result<HeaderValue> {
    HeaderValue::try_from(text).map_err(|_| anyhow!("the token holds a line break or a control character"))
}
