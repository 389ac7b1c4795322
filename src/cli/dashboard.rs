//! Opens the dashboard.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context as _, ensure};

use super::args::{Dashboard, Global};
use super::invocation::Invocation;
use super::output::CommandOutcome;
use super::signals;
use crate::cluster::Prompts;
use crate::config::Config;
use crate::query::Naming;
use crate::render::{Pull, WorkTree};
use crate::session::{Depth, Options, Scope};
use crate::tui;

/// A login that needs no program and no user has ended by then.
const QUICK_LOGIN: Duration = Duration::from_millis(200);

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
    // A login that begins after this shows its prompt inside the dashboard.
    let mut prompts = Prompts::take_over().await;
    let call = Invocation::with_options(global, options).await?;
    ensure!(
        std::io::stdout().is_terminal(),
        "the dashboard needs a terminal; in a pipe, use `hrtop list` or `hrtop doctor`"
    );
    let (mut open, mut sought) = (None, name.map(str::to_owned));
    // A name that means no release is an error, if that can be known without keeping the user waiting.
    if let Some(name) = name
        && tokio::time::timeout(QUICK_LOGIN, call.clusters().logged_in()).await.is_ok()
    {
        drop(prompts);
        call.clusters().loaded().await?;
        (open, sought) = (Some(call.app.resolve(&call.selection, name, Naming::Reading).await?), None);
        prompts = Prompts::take_over().await;
    }
    let launch = tui::Launch {
        app: call.into_app(),
        look,
        contexts: global.context_source(),
        filter: global.filter.clone().unwrap_or_default(),
        open,
        sought,
        reveal: global.show_secrets,
        checkout: flags.checkout.clone().map(|folder| (folder, Pull::allowing_any(flags.pull))),
    };
    tui::run(launch, prompts, &mut signals::divert()).await?;
    Ok(CommandOutcome::Fine)
}
