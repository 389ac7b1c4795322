//! From flags and kubeconfig files to a connection.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use http::HeaderValue;
use http::header::USER_AGENT;
use kube::config::{ExecInteractiveMode, KubeConfigOptions, Kubeconfig};

use super::Cluster;
use super::server::Server;
use crate::text::{decode, one_line, some_of};

const TRY_THE_DEMO: &str = "try `hrtop --demo` to look around without a cluster";
/// A credential plugin that takes longer than this is probably waiting for the user.
const QUIET_LOGIN: Duration = Duration::from_secs(5);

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
    let (context, mut config) = configure(login).await.map_err(|error| anyhow!("{error}; {TRY_THE_DEMO}"))?;
    if login.as_user.is_some() {
        config.auth_info.impersonate.clone_from(&login.as_user);
        config.auth_info.impersonate_groups = Some(login.as_groups.clone());
    }
    config.default_retry = false;
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("hrtop/", env!("CARGO_PKG_VERSION")))));
    // On this machine, compressing a list takes longer than sending it.
    config.disable_compression |= matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]"));
    let (namespace, url) =
        (config.default_namespace.clone(), config.cluster_url.to_string().trim_end_matches('/').to_owned());
    let client = log_in(config, login).await.map_err(|error| anyhow!("cannot log in to context {context}: {error}"))?;
    Ok(Connection {
        cluster: Arc::new(Server { client, url: url.clone(), timeout: login.timeout }),
        context,
        namespace,
        url,
    })
}

async fn configure(login: &Login) -> anyhow::Result<(String, kube::Config)> {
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

/// `None` only when no kubeconfig was named and the usual one does not exist.
fn read(login: &Login) -> anyhow::Result<Option<Kubeconfig>> {
    let listed = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let paths: Vec<PathBuf> = match (&login.kubeconfig, &listed) {
        (Some(path), _) => vec![path.clone()],
        // Like kubectl, pass over the files of the list that do not exist.
        (None, Some(paths)) => std::env::split_paths(paths).filter(|path| path.exists()).collect(),
        (None, None) => std::env::home_dir()
            .map(|home| home.join(".kube/config"))
            .into_iter()
            .filter(|path| path.exists())
            .collect(),
    };
    if paths.is_empty() {
        return listed.map_or(Ok(None), |paths| {
            Err(anyhow!("the kubeconfig in $KUBECONFIG ({}) does not exist", paths.display()))
        });
    }
    let mut merged = Kubeconfig::default();
    for path in paths {
        let unusable = |cause: String| anyhow!("the kubeconfig {} cannot be read: {cause}", path.display());
        let text = decode(&std::fs::read(&path).map_err(|error| unusable(error.to_string()))?);
        crate::yaml::parse(&text).map_err(|error| unusable(error.to_string()))?;
        // The first line alone: the rest quotes the file, tokens included.
        let first_line = |error: kube::config::KubeconfigError| {
            unusable(error.to_string().lines().next().unwrap_or_default().into())
        };
        // Reading by path resolves relative certificate paths, but a pipe can be read only once.
        let config = if path.is_file() { Kubeconfig::read_from(&path) } else { Kubeconfig::from_yaml(&text) };
        merged = config.and_then(|config| merged.merge(config)).map_err(first_line)?;
    }
    Ok(Some(merged))
}

/// Building a client runs the credential plugin, if there is one. The client that is kept never lets it draw.
async fn log_in(config: kube::Config, login: &Login) -> anyhow::Result<kube::Client> {
    let build = async |config: kube::Config, limit: Duration| {
        let built = tokio::time::timeout(limit, tokio::task::spawn_blocking(|| kube::Client::try_from(config))).await;
        built.map_err(|_| anyhow!("the credential plugin did not answer"))??.map_err(|error| anyhow!(describe(&error)))
    };
    let mut quiet = config.clone();
    let Some(exec) = &mut quiet.auth_info.exec else { return build(config, login.timeout).await };
    let can_prompt = exec.interactive_mode.replace(ExecInteractiveMode::Never) != Some(ExecInteractiveMode::Never);
    if can_prompt && login.may_prompt {
        match build(quiet.clone(), QUIET_LOGIN).await {
            Ok(client) => return Ok(client),
            // Plugins keep what they got from the user, so the quiet run works afterwards.
            Err(_) => drop(build(config, Duration::from_secs(600)).await?),
        }
    }
    build(quiet, login.timeout).await
}

/// The root cause, and never a credential plugin's standard output.
pub(super) fn describe(error: &kube::Error) -> String {
    let mut cause: &dyn std::error::Error = error;
    loop {
        match cause.downcast_ref::<kube::client::AuthError>() {
            Some(kube::client::AuthError::AuthExecRun { cmd, out }) => {
                return format!(
                    "the credential plugin {cmd} failed: {}",
                    one_line(&String::from_utf8_lossy(&out.stderr))
                );
            }
            Some(kube::client::AuthError::AuthExecStart(error)) => {
                return format!("the credential plugin did not start: {error}");
            }
            Some(kube::client::AuthError::AuthExecParse(_)) => {
                return "the credential plugin's answer could not be read".into();
            }
            _ => {}
        }
        match cause.source() {
            Some(source) => cause = source,
            None => return cause.to_string(),
        }
    }
}
