//! From the global flags to a connection and a log.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use futures::FutureExt;
use jiff::Timestamp;
use serde_json::Value;
use tracing::level_filters::LevelFilter;

use super::args::{ConnectionFlags, Global};
use super::output;
use crate::app::App;
use crate::cluster::{self, Connection, Destination, HOW_TO_SAVE, Login, Memory, Overrides};
use crate::config::{Config, state_dir};
use crate::demo;
use crate::json::Json;
use crate::redact::{Redactor, start_log};
use crate::session::{ClusterId, Depth, Interest, Options, Scope, Selection, newest_time};
use crate::text::Line;
use crate::tui::Contexts;

const NO_LIMIT: Duration = Duration::from_secs(365 * 86_400);

impl Global {
    pub fn login(&self) -> Login {
        let mut flags = self.connection.clone();
        // Helm's variables are about one cluster.
        if self.contexts.is_empty() {
            flags.fill_from_helm_variables();
        }
        Login {
            kubeconfig: flags.kubeconfig,
            context: flags.context,
            as_user: flags.as_user,
            as_uid: flags.as_uid,
            as_groups: flags.as_group,
            timeout: if flags.request_timeout.is_zero() { NO_LIMIT } else { flags.request_timeout },
            disable_compression: flags.disable_compression,
            overrides: Overrides {
                cluster: flags.kube_cluster,
                user: flags.kube_user,
                server: flags.server,
                tls_server_name: flags.tls_server_name,
                certificate_authority: flags.certificate_authority,
                insecure_skip_tls_verify: flags.insecure_skip_tls_verify,
                client_certificate: flags.client_certificate,
                client_key: flags.client_key,
                token: flags.token,
                username: flags.username,
                password: flags.password,
            },
        }
    }

    async fn open_cluster(&self, options: Options) -> anyhow::Result<App> {
        let used = self.connection.clone().fill_from_helm_variables().join(", ");
        let explained =
            |error: anyhow::Error| if used.is_empty() { error } else { error.context(format!("following {used}")) };
        let destination = Destination::of(self.login()).map_err(explained)?;
        if !used.is_empty() {
            let note = format!("Following {used}: context {} at {}.", destination.context(), destination.url());
            output::say_lines([Line::plain(note)]);
        }
        if options.publishes_early && destination.may_wait() {
            let id = ClusterId::alone(destination.context(), destination.is_named());
            return Ok(App::start_logging_in(vec![(id, destination.connect().boxed())], options, NO_LIMIT));
        }
        Ok(App::start(destination.connect().await.map_err(explained)?, options))
    }

    pub fn selection(&self) -> Selection {
        let named = if self.all_namespaces { &[] } else { self.namespace.as_slice() };
        Selection {
            namespaces: named.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect(),
            selector: self.selector.clone().unwrap_or_default(),
        }
    }

    /// Returns `None` for a saved file.
    pub fn context_source(&self) -> Option<Contexts> {
        if self.from_file.is_some() {
            return None;
        }
        Some(if self.demo { Contexts::Demo } else { Contexts::Kubeconfig(Box::new(self.login())) })
    }

    pub fn options(&self, scope: Scope, depth: Depth, config: Config) -> Options {
        Options {
            scope,
            watches: false,
            publishes_early: false,
            interest: Interest { selection: self.selection(), depth, ..Interest::default() },
            tiller_namespace: self.tiller_namespace.clone(),
            readonly: self.readonly,
            config: Arc::new(config),
            state_dir: if self.demo { Some(demo::state_dir()) } else { state_dir() },
            frozen_at: None,
        }
    }

    pub async fn open(&self, mut options: Options) -> anyhow::Result<App> {
        if let Some(contexts) = self.context_source()
            && !self.contexts.is_empty()
        {
            ensure!(!contexts.names().is_empty(), "there is no kubeconfig with contexts to choose from");
            let patience = if self.context_timeout.is_zero() { NO_LIMIT } else { self.context_timeout };
            return contexts.open(&self.contexts, options, patience);
        }
        let connection = if let Some(path) = &self.from_file {
            let (connection, newest) = open_dump(path)?;
            options.frozen_at = newest;
            connection
        } else if self.demo {
            let [usual, ..] = demo::CONTEXTS;
            demo::connect(self.connection.context.as_deref().unwrap_or(usual), options.watches).await?
        } else {
            return self.open_cluster(options).await;
        };
        Ok(App::start(connection, options))
    }

    /// `HRTOP_LOG` holds a level or the name of a file. `--log-file` wins over a file that is named there.
    pub fn start_log(&self, redactor: &Redactor) -> anyhow::Result<()> {
        let setting = std::env::var_os("HRTOP_LOG").filter(|setting| !setting.is_empty());
        let level: Option<LevelFilter> = setting.as_ref().and_then(|setting| setting.to_str()?.parse().ok());
        if level == Some(LevelFilter::OFF) {
            return Ok(());
        }
        let path = if let Some(path) = &self.log_file {
            path.clone()
        } else if level.is_some() {
            default_log_file()?
        } else if let Some(path) = setting {
            path.into()
        } else {
            return Ok(());
        };
        start_log(&path, level.unwrap_or(LevelFilter::DEBUG), redactor)
    }
}

impl ConnectionFlags {
    /// Follows Helm's variables, so that helm and hrtop act on the same cluster as the same user. Returns the names of
    /// those that were used. None is used if a flag chooses the cluster, because they were meant for another.
    fn fill_from_helm_variables(&mut self) -> Vec<&'static str> {
        let mut used = Vec::new();
        if self.context.is_some() || self.kube_cluster.is_some() || self.server.is_some() {
            return used;
        }
        let mut groups = None;
        for (name, flag) in [
            ("HELM_KUBECONTEXT", &mut self.context),
            ("HELM_KUBEAPISERVER", &mut self.server),
            ("HELM_KUBECAFILE", &mut self.certificate_authority),
            ("HELM_KUBETLS_SERVER_NAME", &mut self.tls_server_name),
            ("HELM_KUBETOKEN", &mut self.token),
            ("HELM_KUBEASUSER", &mut self.as_user),
            ("HELM_KUBEASGROUPS", &mut groups),
        ] {
            let value = std::env::var(name).unwrap_or_default();
            if flag.is_none() && !value.is_empty() {
                *flag = Some(value);
                used.push(name);
            }
        }
        if let Some(groups) = groups
            && self.as_group.is_empty()
        {
            self.as_group = groups.split(',').map(str::to_owned).collect();
        }
        used
    }
}

fn default_log_file() -> anyhow::Result<PathBuf> {
    let folder = state_dir().context("there is no home folder for the log; name a file with --log-file")?;
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder.join("hrtop.log"))
}

/// Also returns the moment that counts as now.
fn open_dump(path: &Path) -> anyhow::Result<(Connection, Option<Timestamp>)> {
    let objects = cluster::read_dump(path)?;
    ensure!(
        objects.iter().any(is_about_a_release),
        "{}: no HelmReleases or Helm records in it; {HOW_TO_SAVE}",
        path.display()
    );
    let newest = newest_time(&objects);
    let connection = Connection {
        cluster: Arc::new(Memory::of_dump(objects)),
        context: path.file_name().unwrap_or_default().to_string_lossy().into(),
        is_named: false,
        namespace: "default".into(),
        url: "file".into(),
    };
    Ok((connection, newest))
}

fn is_about_a_release(object: &Value) -> bool {
    object.kind() == "HelmRelease" || object.label("owner") == Some("helm") || object.label("OWNER") == Some("TILLER")
}
