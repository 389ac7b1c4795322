//! Logs in, and logs in again when the server stops accepting the credentials.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use kube::client::AuthError;
use kube::config::ExecInteractiveMode;
use tokio::sync::Mutex;

use super::kubeconfig::{Login, reread};
use super::transport;
use crate::text::one_line;

/// A credential plugin that takes longer than this is probably waiting for the user.
const QUIET_LOGIN: Duration = Duration::from_secs(5);
const PROMPTED_LOGIN: Duration = Duration::from_secs(600);
/// Every watch is rejected at once, and a plugin should not run for each.
const BETWEEN_RENEWALS: Duration = Duration::from_secs(10);

pub struct Credentials {
    login: Login,
    config: kube::Config,
    current: Mutex<Current>,
}

#[derive(Clone)]
pub struct Current {
    pub client: kube::Client,
    renewed_at: Option<Instant>,
}

impl Credentials {
    /// `login` names the context, so that a later change of the current one cannot redirect a renewal.
    pub async fn new(config: kube::Config, login: Login) -> anyhow::Result<Self> {
        let client = log_in(config.clone(), &login).await?;
        let current = Mutex::new(Current { client, renewed_at: None });
        Ok(Self { login: Login { may_prompt: false, ..login }, config, current })
    }

    pub async fn current(&self) -> Current {
        self.current.lock().await.clone()
    }

    /// A client to try in place of the one that was rejected. It picks up a login made in another terminal.
    pub async fn renew(&self, rejected: &Current) -> Option<kube::Client> {
        let mut current = self.current.lock().await;
        if current.renewed_at == rejected.renewed_at {
            if current.renewed_at.is_some_and(|then| then.elapsed() < BETWEEN_RENEWALS) {
                return None;
            }
            // A context that has come to mean another server must not get this session's requests.
            let saved = reread(&self.login).await.filter(|saved| saved.cluster_url == self.config.cluster_url);
            current.renewed_at = Some(Instant::now());
            current.client = log_in(saved.unwrap_or_else(|| self.config.clone()), &self.login).await.ok()?;
        }
        Some(current.client.clone())
    }
}

/// Building a client runs the credential plugin, if there is one. The client that is kept never lets it draw.
async fn log_in(mut config: kube::Config, login: &Login) -> anyhow::Result<kube::Client> {
    // kube would send the line break that ends most token files, which no header can hold.
    if let Some(path) = config.auth_info.token_file.take() {
        let token = std::fs::read_to_string(&path).with_context(|| format!("cannot read the token file {path}"))?;
        config.auth_info.token = Some(token.trim().into());
    }
    let mut quiet = config.clone();
    let Some(exec) = &mut quiet.auth_info.exec else { return build(config, login.timeout).await };
    let can_prompt = exec.interactive_mode.replace(ExecInteractiveMode::Never) != Some(ExecInteractiveMode::Never);
    if can_prompt && login.may_prompt {
        match build(quiet.clone(), QUIET_LOGIN).await {
            Ok(client) => return Ok(client),
            // Plugins keep what they got from the user, so the quiet run works afterwards.
            Err(_) => drop(build(config, PROMPTED_LOGIN).await?),
        }
    }
    build(quiet, login.timeout).await
}

async fn build(config: kube::Config, limit: Duration) -> anyhow::Result<kube::Client> {
    let built = tokio::time::timeout(limit, tokio::task::spawn_blocking(|| transport::client(config))).await;
    built.map_err(|_| anyhow!("the credential plugin did not answer"))??.map_err(|error| anyhow!(describe(&error)))
}

/// The root cause, and never a credential plugin's standard output.
pub fn describe(error: &kube::Error) -> String {
    let mut cause: &dyn std::error::Error = error;
    loop {
        match (cause.downcast_ref(), cause.source()) {
            (Some(AuthError::AuthExecRun { cmd, out }), _) => {
                let said = one_line(&String::from_utf8_lossy(&out.stderr));
                return format!("the credential plugin {cmd} failed: {said}");
            }
            (Some(AuthError::AuthExecStart(error)), _) => {
                return format!("the credential plugin did not start: {error}");
            }
            (Some(AuthError::AuthExecParse(_)), _) => return "the credential plugin's answer could not be read".into(),
            (_, Some(source)) => cause = source,
            (_, None) => return cause.to_string(),
        }
    }
}
