//! From the global flags to a running session.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::args::{Format, Global};
use super::output::Spinner;
use crate::cluster::{self, Connection, Login, Memory};
use crate::config::{Config, state_dir};
use crate::engine::{Depth, Interest, Naming, Options, Purpose, Row, Session, Snapshot, View};
use crate::json::Json;
use crate::{demo, engine};

const NO_LIMIT: Duration = Duration::from_secs(365 * 86_400);

pub struct App {
    pub session: Session,
    pub view: View,
    pub format: Format,
    pub reveal: bool,
}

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

    pub fn view(&self) -> View {
        let named = self
            .namespace
            .iter()
            .map(|name| name.trim().to_owned())
            .filter(|name| !name.is_empty() && !self.all_namespaces);
        View { namespaces: named.collect(), selector: self.selector.clone().unwrap_or_default() }
    }

    async fn connection(&self, purpose: Purpose) -> anyhow::Result<(Connection, Option<Timestamp>)> {
        if let Some(path) = &self.from_file {
            let objects = cluster::read_dump(path)?;
            anyhow::ensure!(
                objects.iter().any(is_about_a_release),
                "{}: no HelmReleases or Helm records in it; save some with `kubectl get helmreleases,secrets -A -o yaml`",
                path.display()
            );
            let (newest, name) =
                (engine::newest_time(&objects), path.file_name().unwrap_or_default().to_string_lossy());
            let connection = Connection {
                cluster: Arc::new(Memory::of_dump(objects)),
                context: name.into(),
                namespace: "default".into(),
                url: "file".into(),
            };
            return Ok((connection, newest));
        }
        Ok((
            if self.demo {
                demo::start(purpose == Purpose::Dashboard)?
            } else {
                cluster::connect(&self.login()).await?
            },
            None,
        ))
    }
}

fn is_about_a_release(object: &serde_json::Value) -> bool {
    object.kind() == "HelmRelease" || object.label("owner") == Some("helm") || object.label("OWNER") == Some("TILLER")
}

impl App {
    pub async fn lookup(global: &Global) -> anyhow::Result<Self> {
        Self::start(global, Purpose::Lookup, Depth::Nothing).await
    }

    pub async fn start(global: &Global, purpose: Purpose, depth: Depth) -> anyhow::Result<Self> {
        Self::with_config(global, purpose, depth, Config::load(global.config.as_deref())?).await
    }

    pub async fn with_config(global: &Global, purpose: Purpose, depth: Depth, config: Config) -> anyhow::Result<Self> {
        let ((connection, frozen_at), view) = (global.connection(purpose).await?, global.view());
        let options = Options {
            purpose,
            interest: Interest { view: view.clone(), depth, ..Interest::default() },
            tiller_namespace: global.tiller_namespace.clone(),
            readonly: global.readonly,
            config: Arc::new(config),
            // What is done in the demo should not be mistaken for what was done to a cluster.
            state_dir: state_dir().map(|folder| if global.demo { folder.join("demo") } else { folder }),
            frozen_at,
        };
        Ok(Self {
            session: Session::start(connection, options),
            view,
            format: global.output,
            reveal: global.show_secrets,
        })
    }

    pub async fn settled(&self) -> anyhow::Result<Arc<Snapshot>> {
        let spinner = Spinner::new("listing releases");
        let progress = |snapshot: &Snapshot| {
            let total = snapshot.rows.len();
            (snapshot.is_loaded && snapshot.unexamined > 0)
                .then(|| spinner.say(format!("examining {}/{total}", total - snapshot.unexamined)));
        };
        self.session.settled(progress).await
    }

    pub async fn find(&self, name: &str, naming: Naming) -> anyhow::Result<Arc<Row>> {
        self.session.resolve(&*self.settled().await?, &self.view, name, naming).await
    }

    /// The release with every check run on it, live ones included.
    pub async fn examine(&self, name: &str, naming: Naming) -> anyhow::Result<Arc<Row>> {
        let id = self.find(name, naming).await?.release.id.clone();
        self.session.look_at(Interest { depth: Depth::Objects, focus: Some(id.clone()), ..Interest::default() });
        self.settled().await?.row(&id).cloned().ok_or_else(|| anyhow::anyhow!("{id} no longer exists"))
    }
}
