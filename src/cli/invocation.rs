//! What every command starts from: the app, the releases in sight, and the way to print.

use std::cell::OnceCell;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};

use super::args::{Format, Global};
use super::output::{CommandOutcome, Spinner, say};
use crate::app::{App, ReleaseList, ShownRow};
use crate::config::Config;
use crate::diagnose::Acceptance;
use crate::query::Naming;
use crate::redact::Redactor;
use crate::session::{ClusterId, Depth, Interest, Options, ReleaseRef, Scope, Selection};
use crate::text::some_of;
use crate::view::Filter;
use crate::workspace::Clusters;

/// A table waits at least this long for a silent cluster before it prints the others.
const HEAD_START: Duration = Duration::from_millis(600);

#[derive(Clone)]
pub struct Invocation {
    /// Always hides secrets.
    pub app: App,
    /// For diffs and documents, which `--show-secrets` applies to.
    pub documents: App,
    /// Every cluster, even when the two above have been narrowed to some.
    whole: Clusters,
    pub selection: Selection,
    pub filter: Filter,
    pub format: Format,
}

impl Invocation {
    /// For a command that reads each list once.
    pub async fn start(global: &Global, scope: Scope, depth: Depth) -> anyhow::Result<Self> {
        Self::with_options(global, global.options(scope, depth, Config::load(global.config.as_deref())?)).await
    }

    pub async fn with_options(global: &Global, mut options: Options) -> anyhow::Result<Self> {
        // This only checks the entries. Each session picks those for its own context.
        Acceptance::all_in(&options.config, "")?;
        global.start_log(&Redactor::new(options.config.secret_rules()))?;
        let filter = global.filter.as_deref().unwrap_or_default().parse();
        let filter: Filter = filter.map_err(|problem| anyhow!("--filter: {problem}"))?;
        options.interest.wants_nodes = filter.is_about_nodes();
        let app = global.open(options).await?;
        let documents = app.revealing(global.show_secrets);
        Ok(Self {
            whole: app.clusters().clone(),
            app,
            documents,
            selection: global.selection(),
            filter,
            format: global.output,
        })
    }

    pub fn clusters(&self) -> &Clusters {
        self.app.clusters()
    }

    /// Waits until all that has been asked for has been read.
    pub async fn settle(&self) -> anyhow::Result<()> {
        let spinner = OnceCell::<Spinner>::new();
        let mut settled = pin!(self.clusters().settled(|examined, total| {
            if let Some(spinner) = spinner.get() {
                spinner.say(format!("checking {examined}/{total}"));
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
        print: impl Fn(&Invocation) -> anyhow::Result<CommandOutcome>,
    ) -> anyhow::Result<CommandOutcome> {
        let delayed = async {
            tokio::time::sleep(HEAD_START).await;
            self.clusters().delayed_by_silence().await
        };
        let silent = tokio::select! {
            outcome = self.settle() => return outcome.and_then(|()| print(self)),
            silent = delayed, if self.format == Format::Table => silent,
        };
        let prompt = self.only(|cluster| !silent.contains(cluster));
        let late = self.only(|cluster| silent.contains(cluster));
        // A cluster that fails is among the blind spots that each round prints.
        prompt.settle().await.ok();
        let first = print(&prompt)?;
        say(&format!("Waiting for {}.", some_of(silent.iter().map(ClusterId::name), 8)));
        late.settle().await.ok();
        let second = print(&late)?;
        Ok(first.max(second))
    }

    /// Keeps no other handle, so that the sessions end when the dashboard leaves them.
    pub fn into_app(self) -> App {
        self.app
    }

    fn only(&self, is_kept: impl Fn(&ClusterId) -> bool) -> Self {
        Self { app: self.app.only(&is_kept), documents: self.documents.only(&is_kept), ..self.clone() }
    }

    /// The releases that `-n`, `-l` and `--filter` leave.
    pub fn rows_in_sight(&self, list: &ReleaseList) -> Vec<ShownRow> {
        list.selected(&self.selection).filter(|row| self.filter.matches(row)).cloned().collect()
    }

    pub async fn find(&self, name: &str, naming: Naming) -> anyhow::Result<ReleaseRef> {
        ensure!(self.filter.is_empty(), "--filter narrows a list, and this command is about the release that it names");
        self.settle().await?;
        self.app.resolve(&self.selection, name, naming).await
    }

    pub fn row(&self, id: &ReleaseRef) -> anyhow::Result<ShownRow> {
        Ok(Arc::new(self.app.row(id)?))
    }

    /// Finds the release and runs every check on it, live ones included.
    pub async fn examine(&self, name: &str, naming: Naming) -> anyhow::Result<ShownRow> {
        let id = self.find(name, naming).await?;
        self.clusters().look_at(Interest { depth: Depth::Objects, focus: Some(id.clone()), ..Interest::default() });
        self.settle().await?;
        self.row(&id)
    }
}
