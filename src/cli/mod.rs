//! The command line. Each command prints what the dashboard shows, from the same engine.

mod act;
mod args;
mod connect;
mod diff;
mod fix;
mod output;
mod read;
#[cfg(test)]
mod tests;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::engine::{Depth, Naming, Purpose};
use crate::text::visible;
use crate::tui;
use args::{Args, Command};
use connect::App;

/// Exit status 0 and 1. An error or a refusal is 2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Fine,
    /// `diff` found differences, or `doctor` something above a note.
    Found,
}

pub async fn run() -> ExitCode {
    match dispatch(Args::parse()).await {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Found) => ExitCode::from(1),
        Err(error) => {
            output::say(&format!("hrtop: {}", visible(&format!("{error:#}"))));
            ExitCode::from(2)
        }
    }
}

async fn dispatch(args: Args) -> anyhow::Result<Outcome> {
    let (global, dashboard) = (&args.global, &args.dashboard);
    match &args.command {
        None => open(global, dashboard, None).await,
        Some(Command::Open { name, dashboard }) => open(global, dashboard, Some(name)).await,
        Some(Command::List) => read::list(&App::start(global, Purpose::List, Depth::Listing).await?).await,
        Some(Command::History { name }) => read::history(&App::lookup(global).await?, name).await,
        Some(Command::Diff(diff)) => diff::run(global, diff).await,
        Some(Command::Doctor { name, live }) => {
            read::doctor(&App::start(global, Purpose::Diagnose, Depth::Nothing).await?, name.as_deref(), *live).await
        }
        Some(Command::Timeline { since }) => read::timeline(&App::lookup(global).await?, *since).await,
        Some(Command::Report { name }) => {
            read::report(&App::start(global, Purpose::Diagnose, Depth::Nothing).await?, name).await
        }
        Some(Command::Act(action)) => act::run(global, action).await,
        Some(Command::Completions { shell }) => output::generated(|out| {
            clap_complete::generate(*shell, &mut Args::command(), "hrtop", out);
            Ok(())
        }),
        Some(Command::Man) => output::generated(|out| clap_mangen::Man::new(Args::command()).render(out)),
    }
}

async fn open(global: &args::Global, dashboard: &args::Dashboard, name: Option<&str>) -> anyhow::Result<Outcome> {
    let mut config = crate::config::Config::load(global.config.as_deref())?;
    config.theme = dashboard.theme.unwrap_or(config.theme);
    config.ascii |= dashboard.ascii;
    config.mouse = config.mouse.filter(|_| !dashboard.no_mouse).or(Some(!dashboard.no_mouse));
    let look = tui::Look::new(&config)?;
    let depth = if dashboard.no_background { Depth::Listing } else { Depth::Checks };
    let app = App::with_config(global, Purpose::Dashboard, depth, config).await?;
    if !std::io::stdout().is_terminal() {
        anyhow::bail!("the dashboard needs a terminal; in a pipe, use `hrtop list` or `hrtop doctor`");
    }
    let open = match name {
        Some(name) => {
            let mut snapshots = app.session.snapshots.clone();
            let snapshot = snapshots.wait_for(|snapshot| snapshot.is_loaded).await?.clone();
            snapshot.fleet.failure().cloned().map_or(Ok(()), Err)?;
            Some(app.session.resolve(&snapshot, &app.view, name, Naming::Reading).await?.release.id.clone())
        }
        None => None,
    };
    let login = (!global.demo && global.from_file.is_none()).then(|| global.login());
    tui::run(tui::Launch {
        session: app.session,
        look,
        login,
        is_demo: global.demo,
        open,
        reveal: global.show_secrets,
    })
    .await?;
    Ok(Outcome::Fine)
}
