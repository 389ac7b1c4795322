//! Connects to the cluster that the flags and the kubeconfig name.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use tokio::sync::Semaphore;

use super::api::Cluster;
use super::limits;
use super::login::{Credentials, Login, Settings};
use super::server::Server;

const TRY_THE_DEMO: &str = "try `hrtop --demo` to look around without a cluster";

pub struct Connection {
    pub cluster: Arc<dyn Cluster>,
    pub context: String,
    /// The user named the context, so it may not be the current one.
    pub is_named: bool,
    pub namespace: String,
    pub url: String,
}

/// Several connections may be made at once. Those whose logins need the user take turns at the terminal.
pub async fn connect(login: &Login) -> anyhow::Result<Connection> {
    let settings = Settings::read(login).map_err(|error| anyhow!("{error:#}; {TRY_THE_DEMO}"))?;
    let context = settings.name.clone();
    let namespace = settings.namespace.clone();
    let url = settings.endpoint.base();
    let compresses = settings.compresses;
    let credentials =
        Credentials::new(settings, login).await.with_context(|| format!("cannot log in to context {context}"))?;
    let reads = Semaphore::new(limits::READS_PER_CLUSTER);
    let cluster = Arc::new(Server { credentials, url: url.clone(), timeout: login.timeout, compresses, reads });
    Ok(Connection { cluster, context, is_named: login.context.is_some(), namespace, url })
}
