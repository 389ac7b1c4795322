//! Connects to the cluster that the flags and the kubeconfig name.

use std::sync::Arc;

use anyhow::{Context, anyhow};

use super::api::Cluster;
use super::credentials::Credentials;
use super::kubeconfig::{ChosenContext, Login, configure};
use super::server::Server;

const TRY_THE_DEMO: &str = "try `hrtop --demo` to look around without a cluster";

pub struct Connection {
    pub cluster: Arc<dyn Cluster>,
    pub context: String,
    pub namespace: String,
    pub url: String,
}

pub async fn connect(login: &Login) -> anyhow::Result<Connection> {
    let ChosenContext { name, config } =
        configure(login).await.map_err(|error| anyhow!("{error:#}; {TRY_THE_DEMO}"))?;
    let namespace = config.default_namespace.clone();
    let url = config.cluster_url.to_string().trim_end_matches('/').to_owned();
    let pinned_login = Login { context: Some(name.clone()), ..login.clone() };
    let credentials =
        Credentials::new(config, pinned_login).await.with_context(|| format!("cannot log in to context {name}"))?;
    let cluster = Arc::new(Server { credentials, url: url.clone(), timeout: login.timeout });
    Ok(Connection { cluster, context: name, namespace, url })
}
