//! From the global flags to a connection and a log.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use jiff::Timestamp;
use serde_json::Value;
use tracing::level_filters::LevelFilter;

use super::args::Global;
use crate::cluster::{self, Connection, Login, Memory};
use crate::config::state_dir;
use crate::demo;
use crate::json::Json;
use crate::redact::{Redactor, start_log};
use crate::session::{Purpose, Selection, newest_time};

const NO_LIMIT: Duration = Duration::from_secs(365 * 86_400);

impl Global {
    pub fn login(&self) -> Login {
        Login {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            as_user: self.as_user.clone(),
            as_groups: self.as_group.clone(),
            timeout: if self.request_timeout.is_zero() { NO_LIMIT } else { self.request_timeout },
            may_prompt: std::io::stdin().is_terminal(),
        }
    }

    pub fn selection(&self) -> Selection {
        let named = if self.all_namespaces { &[] } else { self.namespace.as_slice() };
        Selection {
            namespaces: named.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect(),
            selector: self.selector.clone().unwrap_or_default(),
        }
    }

    /// For a dump, also returns the moment that counts as now.
    pub async fn connect(&self, purpose: Purpose) -> anyhow::Result<(Connection, Option<Timestamp>)> {
        if let Some(path) = &self.from_file {
            open_dump(path)
        } else if self.demo {
            Ok((demo::start(purpose == Purpose::Dashboard)?, None))
        } else {
            Ok((cluster::connect(&self.login()).await?, None))
        }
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

fn default_log_file() -> anyhow::Result<PathBuf> {
    let folder = state_dir().context("there is no home folder for the log; name a file with --log-file")?;
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder.join("hrtop.log"))
}

fn open_dump(path: &Path) -> anyhow::Result<(Connection, Option<Timestamp>)> {
    let objects = cluster::read_dump(path)?;
    ensure!(
        objects.iter().any(is_about_a_release),
        "{}: no HelmReleases or Helm records in it; save some with `kubectl get helmreleases,secrets -A -o yaml`",
        path.display()
    );
    let newest = newest_time(&objects);
    let connection = Connection {
        cluster: Arc::new(Memory::of_dump(objects)),
        context: path.file_name().unwrap_or_default().to_string_lossy().into(),
        namespace: "default".into(),
        url: "file".into(),
    };
    Ok((connection, newest))
}

fn is_about_a_release(object: &Value) -> bool {
    object.kind() == "HelmRelease" || object.label("owner") == Some("helm") || object.label("OWNER") == Some("TILLER")
}
