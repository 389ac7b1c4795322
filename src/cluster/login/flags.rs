//! What the flags say about how to log in.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone)]
pub struct Login {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub as_user: Option<String>,
    pub as_uid: Option<String>,
    pub as_groups: Vec<String>,
    pub timeout: Duration,
    pub disable_compression: bool,
    pub overrides: Overrides,
}

/// The flags that replace parts of one context.
#[derive(Clone, Default, PartialEq)]
pub struct Overrides {
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub server: Option<String>,
    pub tls_server_name: Option<String>,
    pub certificate_authority: Option<String>,
    pub insecure_skip_tls_verify: Option<bool>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    pub token: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
}

impl Login {
    /// The login for another context. The overrides stay behind: a token that was given for one cluster must not be
    /// sent to the next.
    pub fn for_context(&self, name: &str) -> Self {
        Self { context: Some(name.to_owned()), overrides: Overrides::default(), ..self.clone() }
    }
}
