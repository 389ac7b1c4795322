//! The command line. Each command prints what the dashboard shows, from the same queries.

mod act;
mod args;
mod connect;
mod dashboard;
mod diff;
mod explain;
mod fix;
mod help;
mod invocation;
mod output;
mod preview;
mod read;
mod request;
mod signals;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use anyhow::ensure;
use clap::FromArgMatches;

use crate::redact::Redactor;
use args::{Args, Command, Format};
use output::CommandOutcome;

pub async fn run() -> ExitCode {
    let args = Args::from_arg_matches(&help::parser().get_matches()).unwrap_or_else(|error| error.exit());
    match dispatch(args).await {
        Ok(CommandOutcome::Fine) => ExitCode::SUCCESS,
        Ok(CommandOutcome::Found) => ExitCode::from(1),
        Ok(CommandOutcome::Failed) => ExitCode::from(2),
        Err(error) => {
            output::say_error(&Redactor::default().error(&error));
            ExitCode::from(2)
        }
    }
}

async fn dispatch(args: Args) -> anyhow::Result<CommandOutcome> {
    signals::listen()?;
    let global = &args.global;
    let has_markdown = matches!(args.command, Some(Command::Preview(_) | Command::Report { .. }));
    ensure!(global.output != Format::Markdown || has_markdown, "-o markdown is only for preview and report");
    match &args.command {
        None => dashboard::open(global, &args.dashboard, None).await,
        Some(Command::Open { name, dashboard }) => dashboard::open(global, dashboard, Some(name)).await,
        Some(Command::List) => read::list(global).await,
        Some(Command::History { name }) => read::history(global, name).await,
        Some(Command::Diff(diff)) => diff::run(global, diff).await,
        Some(Command::Preview(args)) => preview::run(global, args).await,
        Some(Command::Doctor { name, live }) => read::doctor(global, name.as_deref(), *live).await,
        Some(Command::Explain { subject }) => explain::run(global.output, *subject),
        Some(Command::Trace { name }) => read::trace(global, name).await,
        Some(Command::Timeline { since }) => read::timeline(global, *since).await,
        Some(Command::Report { name: Some(name), .. }) => read::report(global, name).await,
        Some(Command::Report { name: None, since }) => read::shift_report(global, *since).await,
        Some(Command::Compare(compare)) => diff::compare_releases(global, compare).await,
        Some(Command::Get(get)) => read::get(global, get).await,
        Some(Command::Act(action)) => act::run(global, action).await,
        Some(Command::Completions { shell }) => output::generated(|out| {
            clap_complete::generate(*shell, &mut help::command(), "hrtop", out);
            Ok(())
        }),
        Some(Command::Man) => output::generated(|out| clap_mangen::Man::new(help::command()).render(out)),
    }
}
