//! Gets credentials from a credential plugin, which runs no more often than under kubectl.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::credential::{Credential, bearer};
use super::plugin_process::{Ending, Invocation, run_attached, run_behind_dashboard, run_detached};
use super::prompt::{dashboard, take_turn};
use super::settings::{Settings, filled};
use crate::cluster::net::{Identity, Trust};
use crate::json::Json;
use crate::text::one_line;

const USUAL_VERSION: &str = "client.authentication.k8s.io/v1";
/// The extension of a cluster that is meant for its plugin.
const CLUSTER_EXTENSION: &str = "client.authentication.k8s.io/exec";

/// Contexts that would run the very same command share its answer, and so the user is asked once.
static PLUGINS: Mutex<BTreeMap<Invocation, Arc<tokio::sync::Mutex<PluginState>>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct PluginState {
    answer: Option<Credential>,
    /// The user has closed this plugin's prompt, so renewals do not bring it up again.
    was_dismissed: bool,
}

/// `old` is the credential that is being renewed.
pub async fn credential(
    config: &ExecConfig,
    settings: &Settings,
    timeout: Duration,
    old: Option<&Credential>,
) -> anyhow::Result<Credential> {
    let key = invocation(config, settings, false)?;
    let shared = PLUGINS.lock().entry(key).or_default().clone();
    let mut state = shared.lock().await;
    if let Some(answer) = &state.answer
        && !answer.has_expired()
        && Some(answer) != old
    {
        return Ok(answer.clone());
    }
    state.answer = None;
    let may_prompt = old.is_none() || !state.was_dismissed;
    let ending = run(config, settings, timeout, may_prompt).await;
    let command = config.command.as_deref().unwrap_or_default();
    let hint = filled(&config.install_hint).map(|hint| format!("; {}", one_line(hint))).unwrap_or_default();
    let answer = match ending? {
        Ending::Answered(output) => parse_answer(&output)?,
        Ending::NotStarted(cause) => bail!("the credential plugin {command} did not start: {cause}{hint}"),
        Ending::Failed(said) if said.is_empty() => bail!("the credential plugin {command} failed"),
        Ending::Failed(said) => bail!("the credential plugin {command} failed: {said}"),
        Ending::TimedOut => bail!("the credential plugin {command} did not answer"),
        Ending::Dismissed => {
            state.was_dismissed = true;
            bail!("the login was given up");
        }
    };
    *state = PluginState { answer: Some(answer.clone()), was_dismissed: false };
    Ok(answer)
}

async fn run(config: &ExecConfig, settings: &Settings, timeout: Duration, may_prompt: bool) -> anyhow::Result<Ending> {
    let takes_input = may_prompt && config.interactive_mode != Some(ExecInteractiveMode::Never);
    if dashboard().is_none() && takes_input && std::io::stdin().is_terminal() {
        let _turn = take_turn().await;
        // The dashboard may have opened while this login was in the queue.
        if dashboard().is_none() {
            return run_attached(&invocation(config, settings, true)?).await;
        }
    }
    if dashboard().is_some() {
        let invocation = invocation(config, settings, takes_input)?;
        return run_behind_dashboard(&invocation, &settings.name, may_prompt, timeout).await;
    }
    let needs_terminal = config.interactive_mode == Some(ExecInteractiveMode::Always);
    ensure!(!needs_terminal, "the credential plugin needs a terminal, and standard input is not one");
    run_detached(&invocation(config, settings, false)?, &settings.name, timeout).await
}

fn invocation(config: &ExecConfig, settings: &Settings, is_interactive: bool) -> anyhow::Result<Invocation> {
    let mut request = json!({
        "apiVersion": filled(&config.api_version).unwrap_or(USUAL_VERSION),
        "kind": "ExecCredential",
        "spec": {"interactive": is_interactive},
    });
    if config.provide_cluster_info {
        request.put(&["spec", "cluster"], cluster_info(settings));
    }
    let mut variables = Vec::new();
    for entry in config.env.iter().flatten() {
        if let Some(name) = entry.get("name") {
            variables.push((name.clone(), entry.get("value").cloned().unwrap_or_default()));
        }
    }
    variables.push(("KUBERNETES_EXEC_INFO".into(), request.to_string()));
    Ok(Invocation {
        command: filled(&config.command).context("the credential plugin has no command")?.to_owned(),
        arguments: config.args.clone().unwrap_or_default(),
        variables,
        is_interactive,
    })
}

fn cluster_info(settings: &Settings) -> Value {
    let cluster = &settings.cluster;
    let extension = cluster.extensions.iter().flatten().find(|named| named.name == CLUSTER_EXTENSION);
    let mut info = json!({"server": cluster.server, "config": extension.map(|named| &named.extension)});
    match &settings.endpoint.trust {
        Trust::Authorities(pem) => info.put(&["certificate-authority-data"], STANDARD.encode(pem)),
        Trust::Anyone => info.put(&["insecure-skip-tls-verify"], true),
        Trust::System => {}
    }
    for (key, setting) in [("tls-server-name", &cluster.tls_server_name), ("proxy-url", &cluster.proxy_url)] {
        if let Some(value) = filled(setting) {
            info.put(&[key], value);
        }
    }
    info
}

#[derive(Deserialize)]
struct PluginAnswer {
    status: PluginStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PluginStatus {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// An error never quotes the answer, which may hold a token.
fn parse_answer(output: &[u8]) -> anyhow::Result<Credential> {
    let unreadable = || anyhow!("the credential plugin's answer could not be read");
    // kubectl takes YAML as well as JSON.
    let document: Value = match serde_json::from_slice(output) {
        Ok(document) => document,
        Err(_) => crate::yaml::parse(&String::from_utf8_lossy(output)).map_err(|_| unreadable())?,
    };
    let PluginAnswer { status } = serde_json::from_value(document).map_err(|_| unreadable())?;
    let identity = match (filled(&status.client_certificate_data), filled(&status.client_key_data)) {
        (Some(certificate), Some(key)) => Some(Identity { certificate: certificate.into(), key: key.into() }),
        (None, None) => None,
        (Some(_), None) | (None, Some(_)) => bail!("the credential plugin gave only one of a certificate and its key"),
    };
    let authorization = filled(&status.token).map(bearer).transpose()?;
    ensure!(authorization.is_some() || identity.is_some(), "the credential plugin gave no token or certificate");
    Ok(Credential { authorization, identity, expires: status.expiration_timestamp })
}
