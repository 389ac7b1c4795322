//! What every command starts from: a workspace, the releases in sight, and the way to print.

use std::sync::Arc;

use super::args::{Format, Global};
use super::output::Spinner;
use crate::config::{Config, state_dir};
use crate::diagnose::Acceptance;
use crate::query::{self, Naming};
use crate::redact::{Redactor, ShownRow};
use crate::session::{Depth, Interest, Options, Purpose, ReleaseRef, Selection};
use crate::workspace::Workspace;

pub struct App {
    pub workspace: Workspace,
    pub selection: Selection,
    pub format: Format,
    /// Always hides secrets.
    pub redactor: Redactor,
    /// For diffs and documents, which `--show-secrets` applies to.
    pub document_redactor: Redactor,
}

impl App {
    pub async fn start(global: &Global, purpose: Purpose, depth: Depth) -> anyhow::Result<Self> {
        Self::with_config(global, purpose, depth, Config::load(global.config.as_deref())?).await
    }

    pub async fn with_config(global: &Global, purpose: Purpose, depth: Depth, config: Config) -> anyhow::Result<Self> {
        // This only checks the entries. Each session picks those for its own context.
        Acceptance::all_in(&config, "")?;
        let redactor = Redactor::new(config.secret_rules());
        global.start_log(&redactor)?;
        let (connection, frozen_at) = global.connect(purpose).await?;
        let selection = global.selection();
        let options = Options {
            purpose,
            interest: Interest { selection: selection.clone(), depth, ..Interest::default() },
            tiller_namespace: global.tiller_namespace.clone(),
            readonly: global.readonly,
            config: Arc::new(config),
            // What is done in the demo should not be mistaken for what was done to a cluster.
            state_dir: state_dir().map(|folder| if global.demo { folder.join("demo") } else { folder }),
            frozen_at,
        };
        Ok(Self {
            workspace: Workspace::start(connection, options),
            selection,
            format: global.output,
            document_redactor: redactor.revealing(global.show_secrets),
            redactor,
        })
    }

    /// Waits until all that has been asked for has been read.
    pub async fn settle(&self) -> anyhow::Result<()> {
        let spinner = Spinner::new("listing releases");
        self.workspace.settled(|examined, total| spinner.say(format!("examining {examined}/{total}"))).await
    }

    pub async fn find(&self, name: &str, naming: Naming) -> anyhow::Result<ReleaseRef> {
        self.settle().await?;
        query::resolve(&self.workspace, &self.selection, name, naming).await
    }

    pub fn row(&self, id: &ReleaseRef) -> anyhow::Result<ShownRow> {
        Ok(Arc::new(self.redactor.redact(query::row(&self.workspace, id)?)))
    }

    /// Finds the release and runs every check on it, live ones included.
    pub async fn examine(&self, name: &str, naming: Naming) -> anyhow::Result<ShownRow> {
        let id = self.find(name, naming).await?;
        self.workspace.look_at(Interest { depth: Depth::Objects, focus: Some(id.clone()), ..Interest::default() });
        self.settle().await?;
        self.row(&id)
    }
}
