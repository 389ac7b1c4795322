//! Opens the dashboard.

use std::io::IsTerminal;

use anyhow::{Context as _, ensure};

use super::args::{Dashboard, Global};
use super::invocation::Invocation;
use super::output::CommandOutcome;
use super::signals;
use crate::config::Config;
use crate::query::Naming;
use crate::render::{Pull, WorkTree};
use crate::session::{Depth, Options, Scope};
use crate::tui;

pub async fn open(global: &Global, flags: &Dashboard, name: Option<&str>) -> anyhow::Result<CommandOutcome> {
    let mut config = Config::load(global.config.as_deref())?;
    config.theme = flags.theme.unwrap_or(config.theme);
    config.ascii |= flags.ascii;
    if flags.no_mouse {
        config.mouse = Some(false);
    }
    let look = tui::Look::new(&config)?;
    if let Some(folder) = &flags.checkout {
        ensure!(global.contexts.is_empty(), "a checkout is previewed in one cluster, so name it with --context");
        WorkTree::open(folder).await.with_context(|| format!("cannot use {}", folder.display()))?;
    }
    let depth = if flags.no_background { Depth::Listing } else { Depth::Checks };
    let options = Options { watches: true, publishes_early: true, ..global.options(Scope::Everything, depth, config) };
    let call = Invocation::with_options(global, options).await?;
    ensure!(
        std::io::stdout().is_terminal(),
        "the dashboard needs a terminal; in a pipe, use `hrtop list` or `hrtop doctor`"
    );
    // A login that prompts needs the terminal, so the dashboard cannot take it before.
    call.clusters().logged_in().await;
    let mut open = None;
    if let Some(name) = name {
        call.clusters().loaded().await?;
        open = Some(call.app.resolve(&call.selection, name, Naming::Reading).await?);
    }
    let launch = tui::Launch {
        app: call.into_app(),
        look,
        contexts: global.context_source(),
        filter: global.filter.clone().unwrap_or_default(),
        open,
        reveal: global.show_secrets,
        checkout: flags.checkout.clone().map(|folder| (folder, Pull::allowing_any(flags.pull))),
    };
    tui::run(launch, &mut signals::divert()).await?;
    Ok(CommandOutcome::Fine)
}
