//! Opens the dashboard.

use std::io::IsTerminal;

use anyhow::ensure;

use super::app::App;
use super::args::{Dashboard, Global};
use super::output::CommandOutcome;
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
    let mut open = None;
    if let Some(name) = name {
        app.workspace.loaded().await?;
        open = Some(query::resolve(&app.workspace, &app.selection, name, Naming::Reading).await?);
    }
    let is_real_cluster = !global.demo && global.from_file.is_none();
    let launch = tui::Launch {
        workspace: app.workspace,
        look,
        login: is_real_cluster.then(|| global.login()),
        is_demo: global.demo,
        open,
        reveal: global.show_secrets,
    };
    tui::run(launch).await?;
    Ok(CommandOutcome::Fine)
}
