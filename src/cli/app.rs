//! What every command starts from: a workspace, the releases in sight, and the way to print.

use std::cell::OnceCell;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};

use super::args::{Format, Global};
use super::output::{CommandOutcome, Spinner, say};
use crate::config::{Config, state_dir};
use crate::diagnose::Acceptance;
use crate::query::{self, Naming};
use crate::redact::{Redactor, ReleaseList, ShownRow};
use crate::session::{ClusterId, Depth, Interest, Options, Purpose, ReleaseRef, Selection};
use crate::text::some_of;
use crate::view::Filter;
use crate::workspace::Workspace;

/// A table waits at least this long for a silent cluster before it prints the others.
const HEAD_START: Duration = Duration::from_millis(600);

#[derive(Clone)]
pub struct App {
    pub workspace: Workspace,
    /// Every cluster, even when `workspace` has been narrowed to some.
    whole: Workspace,
    pub selection: Selection,
    pub filter: Filter,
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
        let filter = global.filter.as_deref().unwrap_or_default().parse();
        let filter = filter.map_err(|problem| anyhow!("--filter: {problem}"))?;
        let selection = global.selection();
        let options = Options {
            purpose,
            interest: Interest { selection: selection.clone(), depth, ..Interest::default() },
            tiller_namespace: global.tiller_namespace.clone(),
            readonly: global.readonly,
            config: Arc::new(config),
            // What is done in the demo should not be mistaken for what was done to a cluster.
            state_dir: state_dir().map(|folder| if global.demo { folder.join("demo") } else { folder }),
            frozen_at: None,
        };
        let workspace = global.open_workspace(options).await?;
        Ok(Self {
            whole: workspace.clone(),
            workspace,
            selection,
            filter,
            format: global.output,
            document_redactor: redactor.revealing(global.show_secrets),
            redactor,
        })
    }

    /// Waits until all that has been asked for has been read.
    pub async fn settle(&self) -> anyhow::Result<()> {
        let spinner = OnceCell::<Spinner>::new();
        let mut settled = pin!(self.workspace.settled(|examined, total| {
            if let Some(spinner) = spinner.get() {
                spinner.say(format!("examining {examined}/{total}"));
            }
        }));
        // A spinner would draw over a login's prompt.
        tokio::select! {
            outcome = &mut settled => return outcome,
            () = self.whole.logged_in() => {}
        }
        spinner.get_or_init(|| Spinner::new("listing releases"));
        settled.await
    }

    /// Settles the clusters and hands them to `print`. For a table, those that are silent for long come in a second
    /// round, so that they do not hold up the rest. JSON is one document, which has to wait for them all.
    pub async fn in_rounds(
        &self,
        print: impl Fn(&App) -> anyhow::Result<CommandOutcome>,
    ) -> anyhow::Result<CommandOutcome> {
        let held_up = async {
            tokio::time::sleep(HEAD_START).await;
            self.workspace.held_up_by_silence().await
        };
        let silent = tokio::select! {
            outcome = self.settle() => return outcome.and_then(|()| print(self)),
            silent = held_up, if self.format == Format::Table => silent,
        };
        let prompt = self.only(|cluster| !silent.contains(cluster));
        let late = self.only(|cluster| silent.contains(cluster));
        // A cluster that fails is among the blind spots that each round prints.
        prompt.settle().await.ok();
        let first = print(&prompt)?;
        say(&format!("Waiting for {}.", some_of(silent.iter().map(ClusterId::name), 8)));
        late.settle().await.ok();
        let second = print(&late)?;
        Ok(if first == CommandOutcome::Found { first } else { second })
    }

    /// Keeps no other handle, so that the sessions end when the dashboard leaves them.
    pub fn into_workspace(self) -> Workspace {
        self.workspace
    }

    fn only(&self, is_kept: impl Fn(&ClusterId) -> bool) -> Self {
        Self { workspace: self.workspace.only(is_kept), ..self.clone() }
    }

    /// The releases that `-n`, `-l` and `--filter` leave.
    pub fn rows_in_sight(&self, list: &ReleaseList) -> Vec<ShownRow> {
        list.selected(&self.selection).filter(|row| self.filter.matches(row)).cloned().collect()
    }

    pub async fn find(&self, name: &str, naming: Naming) -> anyhow::Result<ReleaseRef> {
        ensure!(self.filter.is_empty(), "--filter narrows a list, and this command is about the release that it names");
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
