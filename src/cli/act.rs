//! The commands that write: show the plan, confirm it, run it and report.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{bail, ensure};
use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::oneshot;

use super::args::{Format, Global, WriteCommand};
use super::invocation::Invocation;
use super::output::{CommandOutcome, Spinner, print_lines, say, say_lines};
use super::signals;
use crate::action::{Plan, Report, StepStatus};
use crate::cluster::Error;
use crate::demo;
use crate::helm::DEFAULT_TIMEOUT;
use crate::redact::{Redacted, Redactor};
use crate::text::{Line, Tone, shell_word, visible};
use crate::view::diff::DiffLayout;
use crate::view::{self, outcome_lines, plan_page, step_line};

pub async fn run(global: &Global, action: &WriteCommand) -> anyhow::Result<CommandOutcome> {
    let mut report = None;
    let outcome = carry_out(global, action, &mut report).await;
    if global.output != Format::Table {
        let error = outcome.as_ref().err().map(|error| Redactor::default().error(error));
        let blind_spots = report.as_ref().map_or(&[][..], |report| &report.blind_spots);
        global.output.print(blind_spots, || view::json::action(report.as_ref(), error.as_ref()), Vec::new)?;
    }
    outcome.map(|()| CommandOutcome::Fine)
}

/// Leaves in `latest` the last state of the plan, however it ends.
async fn carry_out(
    global: &Global,
    action: &WriteCommand,
    latest: &mut Option<Redacted<Report>>,
) -> anyhow::Result<()> {
    ensure!(
        global.contexts.is_empty(),
        "an action changes exactly one cluster, so use --context instead of --contexts"
    );
    ensure!(global.filter.is_none(), "an action does not accept --filter; name the releases instead");
    let confirm = action.confirm();
    let (scope, depth) = action.needs();
    if global.demo
        && let WriteCommand::Restore { backup, .. } = action
    {
        demo::repeat_deletions(backup).await?;
    }
    let call = Invocation::start(global, scope, depth).await?;
    ensure!(!call.clusters().is_readonly(), Error::ReadOnly);
    let asks = !confirm.yes && !confirm.dry_run;
    if asks {
        ensure!(
            std::io::stdin().is_terminal() && std::io::stderr().is_terminal(),
            "there is no terminal to confirm on; pass --dry-run to see the plan, or --yes to apply it"
        );
    } else if !confirm.dry_run {
        action.refuse_to_guess(global)?;
    }
    if matches!(action, WriteCommand::Rollback { commit: None, .. } | WriteCommand::Cleanup { .. }) {
        call.clusters().start_reading_for_plan().await;
    }
    let (request, fix) = action.request(&call).await?;
    let spinner = Spinner::new("making a plan");
    let planned = call.app.plan(call.clusters().home(), &request).await;
    let mut plan = planned.map_err(|refusal| refusal.message)?;
    drop(spinner);
    loop {
        *latest = Some(plan.part(Report::of));
        show(&call, &plan, asks && !plan.is_empty())?;
        if confirm.dry_run {
            return Ok(());
        }
        if plan.is_empty() {
            ensure!(fix.is_none(), "the fix has nothing that it can change");
            return Ok(());
        }
        if asks {
            ask(&plan)?;
        }
        let report = execute(global, &call, plan, confirm.timeout).await;
        let report = latest.insert(report);
        let Some(error) = &report.error else { break };
        match report.part(|report| report.replanned.as_deref().cloned()).transpose() {
            Some(replanned) if asks || report.is_only_settled => {
                say(if asks { error } else { "the first steps changed what is left to do, so this is the new plan" });
                plan = replanned;
            }
            Some(_) | None => bail!("{error}"),
        }
    }
    match fix {
        Some(fix) => fix.follow(global, confirm.timeout.unwrap_or(DEFAULT_TIMEOUT)).await,
        None => Ok(()),
    }
}

/// Someone who is asked sees the plan even when standard output is going elsewhere.
fn show(call: &Invocation, plan: &Redacted<Plan>, asks: bool) -> anyhow::Result<()> {
    let mut lines = Vec::new();
    if let Some(diff) = plan.part(|plan| plan.diff.clone()).transpose()
        && diff.has_differences()
    {
        lines = DiffLayout::new(diff).unified(&HashSet::new());
        lines.push(Line::default());
    }
    let context = call.clusters().home().name();
    lines.push(Line::of(Tone::Strong, &plan.title).and(Tone::Dim, format!("  in context {context}")));
    lines.extend(plan_page(plan).lines);
    if asks {
        say_lines(lines);
    } else if call.format == Format::Table {
        print_lines(lines)?;
    }
    Ok(())
}

fn ask(plan: &Plan) -> anyhow::Result<()> {
    let question = match &plan.name_to_type {
        Some(name) => format!("Type {} to confirm: ", visible(name)),
        None => "Apply this? [y/N] ".into(),
    };
    // Whatever was typed before the plan was on screen cannot be an answer to it.
    tcflush(std::io::stdin(), QueueSelector::IFlush)?;
    write!(std::io::stderr(), "\n{question}")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    let is_confirmed = match &plan.name_to_type {
        Some(name) => answer.trim() == name,
        None => matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
    };
    ensure!(is_confirmed, "not confirmed, so nothing was done");
    Ok(())
}

async fn execute(
    global: &Global,
    call: &Invocation,
    plan: Redacted<Plan>,
    timeout: Option<Duration>,
) -> Redacted<Report> {
    // While it runs, a signal stops the action, which then still ends its record and writes the journal.
    let mut signals = signals::divert();
    let (stop, stopped) = oneshot::channel();
    let cancel = Box::pin(async move { stopped.await.unwrap_or_default() });
    let printer = StepPrinter {
        spinner: Spinner::new("checking that the plan is still up to date"),
        prints: call.format == Format::Table,
        steps_printed: AtomicUsize::new(0),
    };
    printer.print(vec![Line::default()]);
    let cluster = call.clusters().home();
    let progress = |report: Redacted<Report>| printer.update(&report);
    let mut running = pin!(call.app.execute(cluster, plan, timeout, cancel, progress));
    let report = tokio::select! {
        report = &mut running => report,
        _ = signals.recv() => {
            drop(stop);
            running.await
        }
    };
    printer.update(&report);

    let mut lines = outcome_lines(&report.plan, &report.steps);
    if !lines.is_empty() {
        lines.insert(0, Line::default());
    }
    lines.extend(report.warnings.iter().map(|warning| Line::of(Tone::Warn, format!("▲ {warning}"))));
    if let Some(path) = &report.backup {
        let file = shell_word(&path.to_string_lossy());
        lines.push(Line::plain(if report.plan.request.kind().is_undone_by_restore() {
            format!("To undo: hrtop restore {file}{}", cluster_flags(global))
        } else {
            format!("Backup: {file}")
        }));
    }
    printer.print(lines);
    report
}

/// What a later command needs in order to reach the same cluster.
fn cluster_flags(global: &Global) -> String {
    let context = global.connection.context.iter().map(|name| format!(" --context {}", shell_word(name)));
    String::from_iter(context) + if global.demo { " --demo" } else { "" }
}

/// Prints each step once it has ended, and shows the running one beside a spinner.
struct StepPrinter {
    spinner: Spinner,
    prints: bool,
    steps_printed: AtomicUsize,
}

impl StepPrinter {
    fn update(&self, report: &Report) {
        let printed = self.steps_printed.load(Ordering::Relaxed);
        let unprinted = report.steps.iter().skip(printed);
        let ended = unprinted.take_while(|step| !matches!(step.status, StepStatus::Planned | StepStatus::Running));
        let lines: Vec<Line> = ended.map(step_line).collect();
        let next = printed + lines.len();
        self.steps_printed.store(next, Ordering::Relaxed);
        self.print(lines);
        if let Some(step) = report.steps.get(next) {
            self.spinner.say(format!("{} {} {}", step.verb, step.object, step.detail));
        }
    }

    fn print(&self, lines: Vec<Line>) {
        if self.prints {
            self.spinner.pause(|| {
                // A failure to print must not stop an action halfway.
                print_lines(lines).ok();
            });
        }
    }
}
