//! Opens the dashboard.

use std::io::IsTerminal;

use anyhow::ensure;

use super::app::App;
use super::args::{Dashboard, Global};
use super::output::CommandOutcome;
use super::signals;
use crate::config::Config;
use crate::query::{self, Naming};
use crate::session::{Depth, Purpose};
use crate::tui;

pub async fn open(global: &Global, flags: &Dashboard, name: Option<&str>) -> anyhow::Result<CommandOutcome> {
    let mut config = Config::load(global.config.as_deref())?;
    config.theme = flags.theme.unwrap_or(config.theme);
    config.ascii |= flags.ascii;
    if flags.no_mouse {
        config.mouse = Some(false);
    }
    let look = tui::Look::new(&config)?;
    let depth = if flags.no_background { Depth::Listing } else { Depth::Checks };
    let app = App::with_config(global, Purpose::Dashboard, depth, config).await?;
    ensure!(
        std::io::stdout().is_terminal(),
        "the dashboard needs a terminal; in a pipe, use `hrtop list` or `hrtop doctor`"
    );
    // A login that prompts needs the terminal, so the dashboard cannot take it before.
    app.workspace.logged_in().await;
    let mut open = None;
    if let Some(name) = name {
        app.workspace.loaded().await?;
        open = Some(query::resolve(&app.workspace, &app.selection, name, Naming::Reading).await?);
    }
    let launch = tui::Launch {
        workspace: app.into_workspace(),
        look,
        contexts: global.context_source(),
        filter: global.filter.clone().unwrap_or_default(),
        open,
        reveal: global.show_secrets,
    };
    tui::run(launch, &mut signals::divert()).await?;
    Ok(CommandOutcome::Fine)
}
