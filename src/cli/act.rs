//! The commands that write: show the plan, confirm it, run it and report.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{anyhow, bail};
use rustix::termios::{QueueSelector, tcflush};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::Outcome;
use super::args::{Action, Confirm, Format, Global, Hold};
use super::connect::App;
use super::fix::Fix;
use super::output::{Spinner, print_lines, say, say_lines};
use crate::action::{self, Cleanup, Holding, Plan, Reconcile, Report, Request, Rollback, Status};
use crate::engine::pages::{plan_lines, step_line};
use crate::engine::{Depth, Naming, Purpose};
use crate::fleet::ReleaseId;
use crate::helm::DEFAULT_TIMEOUT;
use crate::text::{Line, Tone, shell_word, visible};

impl Action {
    fn confirm(&self) -> &Confirm {
        match self {
            Self::Reconcile { target, .. }
            | Self::Suspend { target, .. }
            | Self::Resume { target, .. }
            | Self::Cleanup { target, .. } => &target.confirm,
            Self::Rollback { target, .. } | Self::Unlock(target) | Self::Fix { target, .. } => &target.confirm,
            Self::Restore { confirm, .. } => confirm,
        }
    }
}

impl Hold {
    fn or(&self, default: Holding) -> Holding {
        if self.hold {
            Holding::Always
        } else if self.no_hold {
            Holding::Never
        } else {
            default
        }
    }
}

pub async fn run(global: &Global, action: &Action) -> anyhow::Result<Outcome> {
    let mut report = None;
    let outcome = carry_out(global, action, &mut report).await;
    if global.output != Format::Table {
        let plan = report.as_ref().map(|report| &report.plan);
        let mut data = json!({"title": plan.map(|plan| &plan.title), "steps": plan.map_or(&[][..], |plan| &plan.steps), "warnings": plan.map_or(&[][..], |plan| &plan.warnings)});
        let extras = [
            ("backup", json!(report.as_ref().and_then(|report| report.backup.as_ref()))),
            ("error", json!(outcome.as_ref().err().map(|error| format!("{error:#}")))),
        ];
        extras
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .for_each(|(key, value)| crate::json::Json::put(&mut data, &[key], value));
        global.output.print(plan.map_or(&[], |plan| &plan.blind_spots), || data, Vec::new)?;
    }
    outcome.map(|()| Outcome::Fine)
}

/// Leaves in `latest` the last state of the plan, however it ends.
async fn carry_out(global: &Global, action: &Action, latest: &mut Option<Report>) -> anyhow::Result<()> {
    let confirm = action.confirm();
    let purpose = if matches!(action, Action::Fix { .. }) { Purpose::Diagnose } else { Purpose::Lookup };
    let app = App::start(global, purpose, Depth::Nothing).await?;
    if app.session.is_readonly() {
        bail!(crate::cluster::Error::ReadOnly);
    }
    refuse_to_guess(global, action, confirm)?;
    let mut fix = None;
    let request = request(&app, action, &mut fix).await?;
    let mut plan = {
        let _spinner = Spinner::new("making a plan");
        action::plan(&app.session.actions, &request).await?
    };
    loop {
        *latest = Some(Report::of(plan.clone()));
        let asks = !confirm.yes && !confirm.dry_run && !plan.is_empty();
        show(&app, &plan, asks)?;
        if plan.is_empty() && !confirm.dry_run && fix.is_some() {
            bail!("the fix has nothing that it can change");
        } else if confirm.dry_run || plan.is_empty() {
            return Ok(());
        } else if asks {
            ask(&plan)?;
        }
        let report = latest.insert(execute(&app, plan, confirm.timeout).await?);
        match (report.error.take(), report.replanned.take()) {
            (None, _) => break,
            (Some(error), Some(replanned)) if asks || report.is_only_settled => {
                say(&visible(&error));
                plan = *replanned;
            }
            (Some(error), _) => bail!(error),
        }
    }
    match fix {
        Some(fix) => fix.follow(global, confirm.timeout.unwrap_or(DEFAULT_TIMEOUT)).await,
        None => Ok(()),
    }
}

fn refuse_to_guess(global: &Global, action: &Action, confirm: &Confirm) -> anyhow::Result<()> {
    let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    match action {
        _ if confirm.dry_run => Ok(()),
        _ if !confirm.yes && !can_ask => {
            bail!("there is no terminal to confirm on; pass --dry-run to see the plan, or --yes to apply it")
        }
        Action::Restore { .. } => Ok(()),
        _ if confirm.yes && global.view().namespaces.is_empty() => {
            bail!("--yes guesses nothing: name the namespace with -n")
        }
        Action::Rollback { revision: None, .. } if confirm.yes => {
            bail!("--yes guesses nothing: name the REVISION to roll back to")
        }
        _ => Ok(()),
    }
}

/// For `hrtop fix`, leaves in `fix` the finding to follow afterwards.
async fn request(app: &App, action: &Action, fix: &mut Option<Fix>) -> anyhow::Result<Request> {
    let rows = async |names: &[String], naming: Naming| {
        let mut rows: Vec<std::sync::Arc<crate::engine::Row>> = Vec::new();
        for name in names {
            let row = app.find(name, naming).await?;
            rows.extend((!rows.iter().any(|other| other.release.id == row.release.id)).then_some(row));
        }
        anyhow::Ok(rows)
    };
    let ids = async |names: &[String]| {
        anyhow::Ok(
            rows(names, Naming::Writing).await?.iter().map(|row| row.release.id.clone()).collect::<Vec<ReleaseId>>(),
        )
    };
    let id = async |name: &str| anyhow::Ok(app.find(name, Naming::Writing).await?.release.id.clone());
    Ok(match action {
        Action::Reconcile { target, force, reset, with_source } => Request::Reconcile(Reconcile {
            releases: ids(&target.names).await?,
            force: *force,
            reset: *reset,
            with_source: *with_source,
        }),
        Action::Suspend { target, reason, hold } => Request::Suspend {
            releases: ids(&target.names).await?,
            reason: reason.clone(),
            hold: hold.or(Holding::Never),
        },
        Action::Resume { target, skip_git } => {
            Request::Resume { releases: ids(&target.names).await?, skips_git: *skip_git }
        }
        Action::Rollback { target, revision, removal, wait, hold } => Request::Rollback(Rollback {
            hold: hold.or(Holding::IfNeeded),
            no_hooks: removal.no_hooks,
            delete_data: removal.delete_data,
            wait: *wait,
            ..Rollback::new(id(&target.name).await?, *revision)
        }),
        Action::Cleanup { target, records_only, removal, unmanaged } => {
            let key = |row: &std::sync::Arc<crate::engine::Row>| {
                row.release.storage().cloned().ok_or_else(|| anyhow!("{} has no Helm records here", row.release.id))
            };
            let releases =
                rows(&target.names, Naming::HelmOnly).await?.iter().map(key).collect::<anyhow::Result<_>>()?;
            Request::Cleanup(Cleanup {
                releases,
                records_only: *records_only,
                no_hooks: removal.no_hooks,
                delete_data: removal.delete_data,
                unmanaged: *unmanaged,
            })
        }
        Action::Unlock(target) => Request::Unlock(id(&target.name).await?),
        Action::Restore { backup, .. } => Request::Restore(backup.clone()),
        Action::Fix { target, code } => fix.insert(Fix::find(app, &target.name, *code).await?).request.clone(),
    })
}

/// Someone who is asked sees the plan even when standard output is going elsewhere.
fn show(app: &App, plan: &Plan, asks: bool) -> anyhow::Result<()> {
    let title =
        Line::of(Tone::Strong, &plan.title).and(Tone::Dim, format!("  in context {}", app.session.actions.name));
    let diff = plan
        .diff
        .iter()
        .filter(|diff| diff.has_differences())
        .flat_map(|diff| diff.unified(&HashSet::new()).into_iter().chain([Line::default()]));
    let lines = diff.chain([title]).chain(plan_lines(plan));
    match app.format {
        _ if asks => say_lines(lines),
        Format::Table => print_lines(lines)?,
        _ => {}
    }
    Ok(())
}

fn ask(plan: &Plan) -> anyhow::Result<()> {
    let question = plan
        .name_to_type
        .as_ref()
        .map_or_else(|| "Apply this? [y/N] ".into(), |name| format!("Type {} to confirm: ", visible(name)));
    // Whatever was typed before the plan was on screen cannot be an answer to it.
    tcflush(std::io::stdin(), QueueSelector::IFlush)?;
    write!(std::io::stderr(), "\n{question}")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    let is_confirmed = plan
        .name_to_type
        .as_ref()
        .map_or_else(|| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), |name| answer.trim() == name);
    is_confirmed.then_some(()).ok_or_else(|| anyhow!("not confirmed, so nothing was done"))
}

async fn execute(app: &App, plan: Plan, timeout: Option<Duration>) -> anyhow::Result<Report> {
    let [mut interrupt, mut terminate, mut hangup] =
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?];
    let cancel = Box::pin(async move {
        drop(futures::future::select_all([interrupt.recv(), terminate.recv(), hangup.recv()].map(Box::pin)).await)
    });
    let (spinner, printed, warned) =
        (Spinner::new("checking that nothing has moved"), Mutex::new(0), plan.warnings.clone());
    // A failure to print must not stop an action halfway.
    let tell = |lines: Vec<Line>| {
        spinner.pause(|| drop(print_lines(lines.into_iter().filter(|_| app.format == Format::Table))))
    };
    let progress = |report: &Report| {
        let Ok(mut printed) = printed.lock() else { return };
        let ended: Vec<Line> = report
            .plan
            .steps
            .iter()
            .skip(*printed)
            .take_while(|step| !matches!(step.status, Status::Planned | Status::Running))
            .map(step_line)
            .collect();
        *printed += ended.len();
        tell(ended);
        report
            .plan
            .steps
            .get(*printed)
            .inspect(|step| spinner.say(visible(&format!("{} {} {}", step.verb, step.object, step.detail)).into()));
    };
    tell(vec![Line::default()]);
    let report = action::execute(&app.session.actions, plan, timeout, cancel, progress).await;
    progress(&report);
    tell(
        report
            .plan
            .warnings
            .iter()
            .filter(|warning| !warned.contains(warning))
            .map(|warning| Line::of(Tone::Warn, format!("▲ {warning}")))
            .collect(),
    );
    let undo = if matches!(report.plan.request, Request::Cleanup(_)) { "To undo: hrtop restore" } else { "Backup:" };
    tell(
        report
            .backup
            .iter()
            .map(|path| Line::plain(format!("{undo} {}", shell_word(&path.to_string_lossy()))))
            .collect(),
    );
    Ok(report)
}
