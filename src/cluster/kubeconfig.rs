//! From flags and kubeconfig files to a connection.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use http::HeaderValue;
use http::header::USER_AGENT;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::Cluster;
use super::credentials::Credentials;
use super::server::Server;
use crate::text::{read_text, some_of};

const TRY_THE_DEMO: &str = "try `hrtop --demo` to look around without a cluster";
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct Login {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub as_user: Option<String>,
    pub as_groups: Vec<String>,
    pub timeout: Duration,
    /// Whether a credential plugin may use the terminal now. Later, on refresh, it never may.
    pub may_prompt: bool,
}

pub struct Connection {
    pub cluster: Arc<dyn Cluster>,
    pub context: String,
    pub namespace: String,
    pub url: String,
}

pub fn context_names(login: &Login) -> Vec<String> {
    read(login).ok().flatten().into_iter().flat_map(|config| config.contexts).map(|context| context.name).collect()
}

pub async fn connect(login: &Login) -> anyhow::Result<Connection> {
    let (context, config) = configure(login).await.map_err(|error| anyhow!("{error:#}; {TRY_THE_DEMO}"))?;
    let (namespace, url) =
        (config.default_namespace.clone(), config.cluster_url.to_string().trim_end_matches('/').to_owned());
    let credentials = Credentials::new(config, Login { context: Some(context.clone()), ..login.clone() })
        .await
        .with_context(|| format!("cannot log in to context {context}"))?;
    let cluster = Arc::new(Server { credentials, url: url.clone(), timeout: login.timeout });
    Ok(Connection { cluster, context, namespace, url })
}

/// The settings as they are saved now. `None` if they cannot be read again, as from a pipe.
pub(super) async fn reread(login: &Login) -> Option<kube::Config> {
    paths(login).ok().filter(|paths| paths.iter().all(|path| path.is_file()))?;
    configure(login).await.ok().map(|(_, config)| config)
}

async fn configure(login: &Login) -> anyhow::Result<(String, kube::Config)> {
    let (context, mut config) = choose_context(login).await?;
    if login.as_user.is_some() {
        config.auth_info.impersonate.clone_from(&login.as_user);
        config.auth_info.impersonate_groups = Some(login.as_groups.clone());
    }
    config.default_retry = false;
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("hrtop/", env!("CARGO_PKG_VERSION")))));
    // On this machine, compressing a list takes longer than sending it.
    config.disable_compression |= matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]"));
    Ok((context, config))
}

async fn choose_context(login: &Login) -> anyhow::Result<(String, kube::Config)> {
    let Some(kubeconfig) = read(login)? else {
        let config = kube::Config::incluster().ok().filter(|_| login.context.is_none());
        return config
            .map(|config| ("in-cluster".into(), config))
            .ok_or_else(|| anyhow!("no kubeconfig was found in $KUBECONFIG or at ~/.kube/config"));
    };
    let names = some_of(kubeconfig.contexts.iter().map(|context| &context.name), 12);
    let context =
        match login.context.clone().or_else(|| kubeconfig.current_context.clone()).filter(|name| !name.is_empty()) {
            _ if names.is_empty() => bail!("the kubeconfig has no contexts"),
            None => bail!("the kubeconfig has no current context, so choose one with --context ({names})"),
            Some(name) if !kubeconfig.contexts.iter().any(|context| context.name == name) => {
                bail!("the kubeconfig has no context named {name} (it has {names})")
            }
            Some(name) => name,
        };
    let options = KubeConfigOptions { context: Some(context.clone()), ..Default::default() };
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
    config.map(|config| (context.clone(), config)).map_err(|error| anyhow!("context {context} cannot be used: {error}"))
}

/// Empty only when no kubeconfig was named and the usual one does not exist.
fn paths(login: &Login) -> anyhow::Result<Vec<PathBuf>> {
    if let Some(path) = &login.kubeconfig {
        return Ok(vec![path.clone()]);
    }
    let Some(listed) = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()) else {
        let usual = std::env::home_dir().map(|home| home.join(".kube/config"));
        return Ok(usual.into_iter().filter(|path| path.exists()).collect());
    };
    // Like kubectl, pass over the files of the list that do not exist.
    let paths: Vec<_> = std::env::split_paths(&listed).filter(|path| path.exists()).collect();
    if paths.is_empty() {
        bail!("the kubeconfig in $KUBECONFIG ({}) does not exist", listed.display());
    }
    Ok(paths)
}

fn read(login: &Login) -> anyhow::Result<Option<Kubeconfig>> {
    let mut merged: Option<Kubeconfig> = None;
    for path in paths(login)? {
        let add = read_file(&path).and_then(|config| merged.take().unwrap_or_default().merge(config).map_err(unquoted));
        merged = Some(add.with_context(|| format!("the kubeconfig {} cannot be read", path.display()))?);
    }
    Ok(merged)
}

fn read_file(path: &Path) -> anyhow::Result<Kubeconfig> {
    let text = read_text(path, MAX_BYTES)?;
    crate::yaml::parse(&text)?;
    let mut config = Kubeconfig::from_yaml(&text).map_err(unquoted)?;
    // kubectl leaves an empty one behind, which must not hide the next file's.
    config.current_context.take_if(|name| name.is_empty());
    anchor_paths(&mut config, std::path::absolute(path)?.parent().unwrap_or(path));
    Ok(config)
}

/// The first line alone: the rest quotes the file, tokens included.
fn unquoted(error: KubeconfigError) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}

/// A relative path in a kubeconfig starts at that file's folder.
fn anchor_paths(config: &mut Kubeconfig, folder: &Path) {
    let clusters = config.clusters.iter_mut().filter_map(|named| named.cluster.as_mut());
    let mut paths: Vec<_> = clusters.map(|cluster| &mut cluster.certificate_authority).collect();
    for user in config.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        paths.extend([&mut user.client_certificate, &mut user.client_key, &mut user.token_file]);
        // A bare command is looked up on PATH.
        let command = user.exec.as_mut().map(|exec| &mut exec.command);
        paths.extend(command.filter(|command| command.as_ref().is_some_and(|command| command.contains('/'))));
    }
    for path in paths {
        *path = path.take().filter(|path| !path.is_empty()).map(|path| folder.join(path).display().to_string());
    }
}
