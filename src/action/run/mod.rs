//! The executor: recheck, back up, apply each step, and report what was and was not done.

mod hook;
mod record;
mod restore;
mod step;
mod wait;
mod write;

use std::path::PathBuf;
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use jiff::Timestamp;
use tokio::sync::watch;

use super::backup::Backup;
use super::journal::{self, Entry, Phase};
use super::op::Op;
use super::{Context, Plan, Status};
use crate::cluster::{Address, Error};
use crate::text::{hex, one_line};
use record::OpenRecord;

/// On a record that hrtop writes: the run that the journal knows it by.
pub const RUN_ANNOTATION: &str = "hrtop.dev/run";

#[derive(Clone)]
pub struct Report {
    /// With each step's status.
    pub plan: Plan,
    pub backup: Option<PathBuf>,
    pub error: Option<String>,
    /// The cluster moved, and this is what the request would do now. It needs confirming again.
    pub replanned: Option<Box<Plan>>,
    /// Only the controller that this run stopped moved it, so whoever confirmed in advance need not be asked again.
    pub is_only_settled: bool,
}

impl Report {
    /// Nothing has been done yet.
    pub fn of(plan: Plan) -> Self {
        Self { plan, backup: None, error: None, replanned: None, is_only_settled: false }
    }
}

/// Resolves when the user wants the action to stop.
pub type Cancel = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Debug, thiserror::Error)]
#[error("stopped by the user")]
struct Stopped;

struct Run<'a> {
    context: &'a Context,
    id: String,
    timeout: Duration,
    /// What the running step is waiting for.
    waiting: watch::Sender<String>,
    /// The pending record that must not be left pending.
    record: Option<OpenRecord>,
    /// Hooks to delete once the event's last one has ended.
    succeeded_hooks: Vec<Address>,
}

/// `timeout` bounds each wait. `progress` sees the report whenever a step starts, waits for something else, or ends.
pub async fn execute(
    context: &Context,
    confirmed: Plan,
    timeout: Duration,
    cancel: Cancel,
    progress: impl Fn(&Report) + Send + Sync,
) -> Report {
    let mut random = [0; 8];
    let id =
        getrandom::fill(&mut random).map_or_else(|_| Timestamp::now().as_nanosecond().to_string(), |()| hex(&random));
    let run =
        Run { context, id, timeout, waiting: watch::Sender::default(), record: None, succeeded_hooks: Vec::new() };
    let mut executor = Executor { run, report: Report::of(confirmed), cancel, progress: &progress, running: None };
    let outcome = executor.execute().await;
    executor.finish(outcome).await
}

struct Executor<'a> {
    run: Run<'a>,
    report: Report,
    cancel: Cancel,
    progress: &'a (dyn Fn(&Report) + Send + Sync),
    /// Set once the journal has been told that the action started.
    running: Option<Option<journal::Running>>,
}

impl Executor<'_> {
    async fn execute(&mut self) -> anyhow::Result<()> {
        let confirmed = self.report.plan.clone();
        let fresh = self.replan(&confirmed).await?;
        // A controller that is still running keeps adding revisions, so the comparison has to wait until it is stopped.
        let is_hold_pending = confirmed.holds_first() && fresh.holds_first() && fresh.owners == confirmed.owners;
        let needs_new_hold = fresh.holds_first() && !confirmed.holds_first();
        if !is_hold_pending
            && (needs_new_hold || !fresh.has_same_effect(&confirmed) || !fresh.has_same_records(&confirmed))
        {
            return self.outrun(fresh, false);
        }
        self.report.plan = fresh;
        self.back_up().await?;
        self.running = Some(self.run.context.journal().begin(&self.run.id).ok());
        self.note(Phase::Started).await;

        let held = self
            .report
            .plan
            .steps
            .iter()
            .rposition(|step| matches!(*step.op, Op::AwaitIdle { .. }))
            .map_or(0, |last| last + 1);
        if held > 0 {
            self.perform(0..held).await?;
            let mut settled = self.replan(&confirmed).await?;
            let is_same_records = settled.has_same_records(&confirmed);
            let is_rival = !is_same_records && settled.newest_run.is_some() && !settled.is_second_try;
            if is_rival || settled.holds_first() || !settled.has_same_effect(&confirmed) {
                let is_only_settled = !is_rival && !is_same_records && !settled.holds_first();
                return self.outrun(settled, is_only_settled);
            }
            let needs_new_backup = settled.backup != self.report.plan.backup;
            settled.steps.splice(0..0, self.report.plan.steps.drain(..held));
            settled.warnings = confirmed.warnings;
            self.report.plan = settled;
            if needs_new_backup {
                self.back_up().await?;
            }
        }
        self.perform(held..self.report.plan.steps.len()).await
    }

    async fn replan(&mut self, confirmed: &Plan) -> anyhow::Result<Plan> {
        tokio::select! {
            plan = super::plan(self.run.context, &confirmed.request) => plan,
            () = &mut self.cancel => Err(Stopped.into()),
        }
    }

    fn outrun(&mut self, fresh: Plan, is_only_settled: bool) -> anyhow::Result<()> {
        let moved =
            fresh.newest.iter().find(|record| !self.report.plan.newest.iter().any(|seen| seen.uid == record.uid));
        let what = moved.map_or_else(
            || "the cluster changed".into(),
            |record| format!("someone else wrote revision {} of {}", record.revision, record.key),
        );
        self.report.replanned = Some(Box::new(fresh));
        self.report.is_only_settled = is_only_settled;
        Err(anyhow!("{what} after the plan was made, so it has to be confirmed again"))
    }

    async fn back_up(&mut self) -> anyhow::Result<()> {
        if self.report.plan.makes_backup() {
            let saved = Backup::save(self.run.context, &self.report.plan, &self.run.id, self.report.backup.as_deref())
                .await
                .context("no backup could be made, so nothing was deleted or overwritten")?;
            self.report.backup = Some(saved);
        }
        Ok(())
    }

    async fn perform(&mut self, steps: std::ops::Range<usize>) -> anyhow::Result<()> {
        for index in steps {
            let Some(step) = self.set_status(index, Status::Running) else { break };
            let outcome = self.follow(index, &step).await;
            if let Some(shown) = self.report.plan.steps.get_mut(index) {
                let answer = outcome.as_ref().ok().and_then(Option::as_ref);
                shown.detail = answer.map_or(step.detail, |answer| one_line(&self.report.plan.mask.text(answer)));
            }
            self.set_status(index, if outcome.is_ok() { Status::Done } else { Status::Failed });
            if let Err(error) = outcome {
                let is_unknown = error.is::<Stopped>() || error.downcast_ref().is_some_and(Error::is_passing);
                let doubt =
                    if is_unknown && !step.op.is_wait() { " (it may or may not have gone through)" } else { "" };
                return Err(anyhow!("{} {}: {error:#}{doubt}", step.verb, step.object));
            }
        }
        Ok(())
    }

    /// Runs one step, and shows meanwhile what it is waiting for.
    async fn follow(&mut self, index: usize, step: &super::Step) -> anyhow::Result<Option<String>> {
        self.run.waiting.send_replace(String::new());
        let mut waiting = self.run.waiting.subscribe();
        let mut performing = std::pin::pin!(self.run.perform(&step.op));
        loop {
            tokio::select! {
                biased;
                () = &mut self.cancel => return Err(Stopped.into()),
                outcome = &mut performing => return outcome,
                Ok(()) = waiting.changed() => {}
            }
            let detail = one_line(&self.report.plan.mask.text(&format!("{}: {}", step.detail, *waiting.borrow())));
            if let Some(shown) = self.report.plan.steps.get_mut(index) {
                shown.detail = detail;
            }
            (self.progress)(&self.report);
        }
    }

    fn set_status(&mut self, index: usize, status: Status) -> Option<super::Step> {
        let step = self.report.plan.steps.get_mut(index)?;
        step.status = status;
        let step = step.clone();
        (self.progress)(&self.report);
        Some(step)
    }

    async fn finish(mut self, outcome: anyhow::Result<()>) -> Report {
        if let Err(error) = outcome {
            let error = one_line(&self.report.plan.mask.text(&format!("{error:#}")));
            self.report.plan.warnings.extend(self.run.fail_record(&error).await);
            self.report
                .plan
                .steps
                .iter_mut()
                .filter(|step| step.status == Status::Planned)
                .for_each(|step| step.status = Status::NotDone);
            self.report.error = Some(error);
        }
        if self.running.is_some() {
            self.note(if self.report.error.is_some() { Phase::Failed } else { Phase::Done }).await;
        }
        self.report
    }

    /// A journal that cannot be written is no reason to keep someone from ending an outage.
    async fn note(&mut self, phase: Phase) {
        let (context, plan) = (self.run.context, &self.report.plan);
        let entry = Entry {
            version: journal::VERSION,
            run: self.run.id.clone(),
            time: Timestamp::now(),
            phase,
            user: context.user().await.into(),
            context: context.name.clone(),
            server: context.server.clone(),
            action: plan.request.name().into(),
            title: plan.title.clone(),
            releases: plan.releases.clone(),
            records: plan.newest.iter().map(|record| record.uid.clone()).collect(),
            backup: self.report.backup.clone(),
            error: self.report.error.clone(),
        };
        if let Err(error) = context.journal().append(&entry) {
            self.report.plan.warn(format!("the journal cannot be written: {error}"));
        }
    }
}
