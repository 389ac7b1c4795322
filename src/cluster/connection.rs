//! Connects to the cluster that the flags and the kubeconfig name.

use std::sync::Arc;

use anyhow::{Context, anyhow};

use super::api::Cluster;
use super::login::{Credentials, Login, Settings};
use super::server::Server;

const TRY_THE_DEMO: &str = "try `hrtop --demo` to look around without a cluster";

#[derive(Clone)]
pub struct Connection {
    pub cluster: Arc<dyn Cluster>,
    pub context: String,
    /// The user named the context, so it may not be the current one.
    pub is_named: bool,
    pub namespace: String,
    pub url: String,
}

#[cfg(test)]
impl Connection {
    pub fn for_tests(cluster: impl Cluster + 'static) -> Self {
        let cluster = Arc::new(cluster);
        Self { cluster, context: "test".into(), is_named: false, namespace: "shop".into(), url: String::new() }
    }
}

/// A cluster that has been found in the kubeconfig, and not yet logged in to.
pub struct Destination {
    settings: Settings,
    login: Login,
}

impl Destination {
    pub fn of(login: Login) -> anyhow::Result<Self> {
        let settings = Settings::read(&login).map_err(|error| anyhow!("{error:#}; {TRY_THE_DEMO}"))?;
        Ok(Self { settings, login })
    }

    pub fn context(&self) -> &str {
        &self.settings.name
    }

    pub fn url(&self) -> String {
        self.settings.endpoint.base()
    }

    pub fn is_named(&self) -> bool {
        self.login.context.is_some()
    }

    pub fn may_wait(&self) -> bool {
        self.settings.may_wait()
    }

    /// Several connections may be made at once. Those whose logins need the user take turns at the terminal.
    pub async fn connect(self) -> anyhow::Result<Connection> {
        let (context, url, is_named) = (self.context().to_owned(), self.url(), self.is_named());
        let Self { settings, login } = self;
        let (namespace, compresses) = (settings.namespace.clone(), settings.compresses);
        let credentials =
            Credentials::new(settings, &login).await.with_context(|| format!("cannot log in to context {context}"))?;
        let cluster = Arc::new(Server::new(credentials, url.clone(), login.timeout, compresses));
        Ok(Connection { cluster, context, is_named, namespace, url })
    }
}
