//! Reads kubeconfig files, and works out the client's settings from them and from the flags.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use http::HeaderValue;
use http::header::USER_AGENT;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::text::{read_text, some_of};

const MAX_BYTES: usize = 16 << 20;
/// How many context names an error lists.
const CONTEXTS_SHOWN: usize = 12;

/// What the flags say about how to log in.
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

pub struct ChosenContext {
    pub name: String,
    pub config: kube::Config,
}

/// The names of all contexts. There are none if the kubeconfig cannot be read.
pub fn context_names(login: &Login) -> Vec<String> {
    let Ok(Some(kubeconfig)) = read_merged(login) else { return Vec::new() };
    kubeconfig.contexts.into_iter().map(|context| context.name).collect()
}

/// The settings as they are saved now. Returns `None` if they cannot be read again, as when they came from a pipe.
pub async fn reread(login: &Login) -> Option<kube::Config> {
    let paths = kubeconfig_paths(login).ok()?;
    if !paths.iter().all(|path| path.is_file()) {
        return None;
    }
    let chosen = configure(login).await.ok()?;
    Some(chosen.config)
}

pub async fn configure(login: &Login) -> anyhow::Result<ChosenContext> {
    let ChosenContext { name, mut config } = choose_context(login).await?;
    if let Some(user) = &login.as_user {
        config.auth_info.impersonate = Some(user.clone());
        config.auth_info.impersonate_groups = Some(login.as_groups.clone());
    }
    // kube would retry writes too, silently and possibly for minutes.
    config.default_retry = false;
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("hrtop/", env!("CARGO_PKG_VERSION")))));
    // Over loopback, compressing a list takes longer than sending it.
    if matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]")) {
        config.disable_compression = true;
    }
    Ok(ChosenContext { name, config })
}

async fn choose_context(login: &Login) -> anyhow::Result<ChosenContext> {
    let Some(kubeconfig) = read_merged(login)? else {
        if login.context.is_none()
            && let Ok(config) = kube::Config::incluster()
        {
            return Ok(ChosenContext { name: "in-cluster".into(), config });
        }
        bail!("no kubeconfig was found in $KUBECONFIG or at ~/.kube/config");
    };
    let name = context_name(login, &kubeconfig)?;
    let options = KubeConfigOptions { context: Some(name.clone()), ..Default::default() };
    match kube::Config::from_custom_kubeconfig(kubeconfig, &options).await {
        Ok(config) => Ok(ChosenContext { name, config }),
        Err(error) => bail!("context {name} cannot be used: {error}"),
    }
}

/// The context that the flag names, or else the current one.
fn context_name(login: &Login, kubeconfig: &Kubeconfig) -> anyhow::Result<String> {
    if kubeconfig.contexts.is_empty() {
        bail!("the kubeconfig has no contexts");
    }
    let choices = some_of(kubeconfig.contexts.iter().map(|context| &context.name), CONTEXTS_SHOWN);
    let name = login.context.as_deref().or(kubeconfig.current_context.as_deref()).unwrap_or_default();
    if name.is_empty() {
        bail!("the kubeconfig has no current context, so choose one with --context ({choices})");
    }
    if !kubeconfig.contexts.iter().any(|context| context.name == name) {
        bail!("the kubeconfig has no context named {name} (it has {choices})");
    }
    Ok(name.to_owned())
}

/// The files to read. There are none only if no kubeconfig was named and the usual one does not exist.
fn kubeconfig_paths(login: &Login) -> anyhow::Result<Vec<PathBuf>> {
    if let Some(path) = &login.kubeconfig {
        return Ok(vec![path.clone()]);
    }
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    if listed.is_empty() {
        let Some(home) = std::env::home_dir() else { return Ok(Vec::new()) };
        let usual = home.join(".kube/config");
        return Ok(if usual.exists() { vec![usual] } else { Vec::new() });
    }
    // Like kubectl, pass over the files of the list that do not exist.
    let paths: Vec<_> = std::env::split_paths(&listed).filter(|path| path.exists()).collect();
    if paths.is_empty() {
        bail!("the kubeconfig in $KUBECONFIG ({}) does not exist", listed.display());
    }
    Ok(paths)
}

fn read_merged(login: &Login) -> anyhow::Result<Option<Kubeconfig>> {
    let paths = kubeconfig_paths(login)?;
    if paths.is_empty() {
        return Ok(None);
    }
    let mut merged = Kubeconfig::default();
    for path in paths {
        let unreadable = || format!("the kubeconfig {} cannot be read", path.display());
        let next = read_file(&path).with_context(unreadable)?;
        merged = merged.merge(next).map_err(without_excerpt).with_context(unreadable)?;
    }
    Ok(Some(merged))
}

fn read_file(path: &Path) -> anyhow::Result<Kubeconfig> {
    let text = read_text(path, MAX_BYTES)?;
    // Our own reader goes first, because it has limits and its errors never quote the file.
    crate::yaml::parse(&text)?;
    let mut kubeconfig = Kubeconfig::from_yaml(&text).map_err(without_excerpt)?;
    // kubectl leaves an empty current context behind, which must not hide the next file's.
    if kubeconfig.current_context.as_deref() == Some("") {
        kubeconfig.current_context = None;
    }
    let absolute = std::path::absolute(path)?;
    resolve_paths(&mut kubeconfig, absolute.parent().unwrap_or(path));
    Ok(kubeconfig)
}

/// Keeps only the first line of an error, because the rest quotes the file with its tokens.
fn without_excerpt(error: KubeconfigError) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}

/// A relative path in a kubeconfig starts at that file's folder.
fn resolve_paths(kubeconfig: &mut Kubeconfig, folder: &Path) {
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        resolve_path(&mut cluster.certificate_authority, folder);
    }
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        resolve_path(&mut user.client_certificate, folder);
        resolve_path(&mut user.client_key, folder);
        resolve_path(&mut user.token_file, folder);
        // A command without a slash is looked up on PATH.
        if let Some(plugin) = &mut user.exec
            && plugin.command.as_ref().is_some_and(|command| command.contains('/'))
        {
            resolve_path(&mut plugin.command, folder);
        }
    }
}

fn resolve_path(setting: &mut Option<String>, folder: &Path) {
    *setting = match setting.as_deref() {
        None | Some("") => None,
        Some(path) => Some(folder.join(path).display().to_string()),
    };
}
