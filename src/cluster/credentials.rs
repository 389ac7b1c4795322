//! Logs in, and logs in again when the server stops accepting the credentials.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use kube::client::AuthError;
use kube::config::ExecInteractiveMode;
use tokio::sync::Mutex;

use super::kubeconfig::{Login, reread};
use super::{log, transport};
use crate::text::one_line;

/// A credential plugin that takes longer than this is probably waiting for the user.
const QUIET_LOGIN_TIMEOUT: Duration = Duration::from_secs(5);
const PROMPTED_LOGIN_TIMEOUT: Duration = Duration::from_secs(600);
/// All watches are rejected at the same moment, and the plugin should not run once for each of them.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(10);

pub struct Credentials {
    login: Login,
    config: kube::Config,
    current: Mutex<LoggedIn>,
}

/// A client with the credentials of one login.
#[derive(Clone)]
pub struct LoggedIn {
    pub client: kube::Client,
    renewed_at: Option<Instant>,
}

impl Credentials {
    /// `login` names the context, so that a later change of the current one cannot redirect a renewal.
    pub async fn new(config: kube::Config, login: Login) -> anyhow::Result<Self> {
        let client = log_in(config.clone(), &login).await?;
        let current = Mutex::new(LoggedIn { client, renewed_at: None });
        Ok(Self { login: Login { may_prompt: false, ..login }, config, current })
    }

    pub async fn current(&self) -> LoggedIn {
        self.current.lock().await.clone()
    }

    /// A client to try in place of the one that was rejected. It picks up a login made in another terminal.
    pub async fn renew(&self, rejected: &LoggedIn) -> Option<kube::Client> {
        let mut current = self.current.lock().await;
        let is_already_renewed = current.renewed_at != rejected.renewed_at;
        if is_already_renewed {
            return Some(current.client.clone());
        }
        if current.renewed_at.is_some_and(|then| then.elapsed() < MIN_RENEWAL_INTERVAL) {
            return None;
        }
        let config = self.latest_config().await;
        current.renewed_at = Some(Instant::now());
        let Ok(client) = log_in(config, &self.login).await else {
            log::login_failed();
            return None;
        };
        current.client = client.clone();
        Some(client)
    }

    /// The settings as they are saved now, or else those that hrtop started with.
    async fn latest_config(&self) -> kube::Config {
        // If the context has come to mean another server, that server must not get this session's requests.
        if let Some(saved) = reread(&self.login).await
            && saved.cluster_url == self.config.cluster_url
        {
            return saved;
        }
        self.config.clone()
    }
}

/// Builds a client, which runs the credential plugin if there is one. The client that is returned never lets the
/// plugin use the terminal, because it may run the plugin again while the dashboard is on the screen.
async fn log_in(mut config: kube::Config, login: &Login) -> anyhow::Result<kube::Client> {
    // kube would send the line break that ends most token files, which no header can hold.
    if let Some(path) = config.auth_info.token_file.take() {
        let token = std::fs::read_to_string(&path).with_context(|| format!("cannot read the token file {path}"))?;
        config.auth_info.token = Some(token.trim().into());
    }
    let mut quiet = config.clone();
    let Some(plugin) = &mut quiet.auth_info.exec else { return build_client(config, login.timeout).await };
    let plugin_can_prompt = plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    plugin.interactive_mode = Some(ExecInteractiveMode::Never);

    if plugin_can_prompt && login.may_prompt {
        if let Ok(client) = build_client(quiet.clone(), QUIET_LOGIN_TIMEOUT).await {
            return Ok(client);
        }
        // Plugins keep what they got from the user, so the quiet run works after this one.
        build_client(config, PROMPTED_LOGIN_TIMEOUT).await?;
    }
    build_client(quiet, login.timeout).await
}

async fn build_client(config: kube::Config, timeout: Duration) -> anyhow::Result<kube::Client> {
    let task = tokio::task::spawn_blocking(|| transport::client(config));
    let Ok(joined) = tokio::time::timeout(timeout, task).await else {
        bail!("the credential plugin did not answer");
    };
    joined?.map_err(|error| anyhow!(root_cause(&error)))
}

/// Describes the innermost cause of an error. It never includes a plugin's standard output, which may hold a token.
pub fn root_cause(error: &kube::Error) -> String {
    let mut cause: &dyn std::error::Error = error;
    loop {
        if let Some(description) = cause.downcast_ref().and_then(describe_plugin_error) {
            return description;
        }
        let Some(source) = cause.source() else { return cause.to_string() };
        cause = source;
    }
}

fn describe_plugin_error(error: &AuthError) -> Option<String> {
    match error {
        AuthError::AuthExecRun { cmd, out } => {
            let stderr = one_line(&String::from_utf8_lossy(&out.stderr));
            Some(format!("the credential plugin {cmd} failed: {stderr}"))
        }
        AuthError::AuthExecStart(error) => Some(format!("the credential plugin did not start: {error}")),
        AuthError::AuthExecParse(_) => Some("the credential plugin's answer could not be read".into()),
        _ => None,
    }
}
