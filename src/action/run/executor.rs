//! The executor: recheck, back up, apply each step, and report what was and was not done.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use futures::future::{Fuse, FusedFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio::sync::OnceCell;

use super::state::Run;
use crate::action::backup::Backup;
use crate::action::context::Context;
use crate::action::journal::{self, JournalEntry, RunLock, RunPhase};
use crate::action::op::Op;
use crate::action::plan::Plan;
use crate::action::planner::plan_as_of;
use crate::action::recheck::{Preparation, RecheckStage, Verdict, recheck};
use crate::action::report::{Report, StepReport, StepStatus};
use crate::action::request::Request;
use crate::cluster::{Error, Question, Resource, limits};
use crate::secrets::{Loaded, Secrets};
use crate::text::some_of;

/// How many failures of steps that ran together are spelled out.
const FAILURES_SHOWN: usize = 3;
/// The cluster may be what has failed, and the report must not wait for it.
const LAST_READS: Duration = Duration::from_secs(3);

/// Hears of a run as it goes. All that it is given may hold secrets.
pub trait Observer: Sync {
    /// The plan was made again, and this replaces what was reported before.
    fn replanned(&self, report: Loaded<Report>);
    /// A step has started, is waiting for something else, or has ended.
    fn step(&self, index: usize, step: &StepReport);
    /// Returns the entry as it may be written to the journal.
    fn redact(&self, entry: Loaded<JournalEntry>) -> JournalEntry;
}

/// Resolves when the user wants the action to stop.
pub type Cancel = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Debug, thiserror::Error)]
#[error("stopped by the user")]
struct Stopped;

/// `timeout` bounds each wait, in place of the plan's own.
pub async fn execute(
    context: &Context,
    confirmed: Plan,
    timeout: Option<Duration>,
    cancel: Cancel,
    observer: &dyn Observer,
) -> Loaded<Report> {
    let context = &context.reading_through(context.client().clone());
    let mut executor = Executor {
        run: Run::new(context, timeout, confirmed.execution.timeout),
        secrets: confirmed.execution.secrets.clone(),
        report: Report::of(&confirmed),
        plan: confirmed,
        cancel: cancel.fuse(),
        observer,
        cluster_id: OnceCell::new(),
        has_started: false,
        _lock: None,
    };
    // After a panic too, the pending record must be ended and the journal written.
    let outcome = AssertUnwindSafe(executor.execute()).catch_unwind().await;
    executor.finish(outcome.unwrap_or_else(|_| Err(anyhow!("a bug in hrtop stopped the action")))).await
}

struct Executor<'a> {
    run: Run<'a>,
    /// The latest plan that has passed a recheck.
    plan: Plan,
    report: Report,
    cancel: Fuse<Cancel>,
    observer: &'a dyn Observer,
    /// The secrets of every plan that this run has made.
    secrets: Secrets,
    cluster_id: OnceCell<Option<String>>,
    /// The journal has been told that the action started.
    has_started: bool,
    /// Tells other processes that this run is alive.
    _lock: Option<RunLock>,
}

impl Executor<'_> {
    async fn execute(&mut self) -> anyhow::Result<()> {
        let fresh = self.replan(self.plan.request.clone(), &self.plan.execution.clone().questions).await?;
        let mut agreed = self.plan.execution.footprint.clone();
        let verdict = recheck(RecheckStage::BeforeWriting, &agreed, &fresh.execution.footprint);
        if verdict != Verdict::Proceed {
            return Err(self.ask_again(fresh, verdict));
        }
        self.adopt(fresh, 0).await?;
        self._lock = self.run.context.journal().begin(&self.run.id).ok();
        self.has_started = true;
        self.write_journal(RunPhase::Started).await;

        let mut done = 0;
        while let (preparation, length @ 1..) = self.plan.preparation() {
            self.perform(done..done + length).await?;
            done += length;
            // Nothing is asked early here: the controller is seen to stand still before the objects are read.
            let fresh = self.replan(self.report.plan.request.after(preparation), &[]).await?;
            let verdict = recheck(RecheckStage::AfterPreparation, &agreed, &fresh.execution.footprint);
            // Git may have done all that was left to do.
            if verdict != Verdict::Proceed && !fresh.is_empty() {
                return Err(self.ask_again(fresh, verdict));
            }
            agreed = fresh.execution.footprint.clone();
            self.adopt(fresh, done).await?;
        }
        self.perform_by_release(done).await
    }

    /// A release that fails stops only those that depend on it. Steps that are for no one release run as one.
    async fn perform_by_release(&mut self, mut start: usize) -> anyhow::Result<()> {
        let rest = self.report.steps.get(start..).unwrap_or_default();
        let runs = rest.chunk_by(|one, other| one.release == other.release);
        let runs = Vec::from_iter(runs.filter_map(|steps| Some((steps.first()?.release.clone(), steps.len()))));
        let first = start;
        let mut failures: Vec<(String, String)> = Vec::new();
        for (release, length) in runs {
            let steps = start..start + length;
            start = steps.end;
            let Some(release) = release else { return self.perform(steps).await };
            let part = self.plan.parts.iter().find(|part| part.name == release);
            let blocker =
                failures.iter().map(|(failed, _)| failed).find(|it| part.is_some_and(|part| part.needs.contains(it)));
            let outcome = match blocker {
                Some(blocker) => Err(anyhow!("not begun, because it depends on {blocker}")),
                None if steps.start > first => self.perform_later(steps.clone()).await,
                None => self.perform(steps.clone()).await,
            };
            let Err(error) = outcome else { continue };
            let error = format!("{error:#}");
            if let Some(warning) = self.give_up(steps, &error).await {
                self.report.warnings.push(format!("{release}: {warning}").into());
            }
            failures.push((release, error));
            if self.cancel.is_terminated() {
                break;
            }
        }
        let refused =
            self.plan.parts.iter().filter(|part| part.is_refused).map(|part| format!("{} was left out", part.name));
        let mut unfinished =
            failures.iter().map(|(release, error)| format!("{release}: {error}")).chain(refused).peekable();
        ensure!(unfinished.peek().is_none(), "{}", Vec::from_iter(unfinished).join("; "));
        Ok(())
    }

    /// For the steps of a release whose turn has come after others, which may have taken long.
    async fn perform_later(&mut self, steps: Range<usize>) -> anyhow::Result<()> {
        let so_far = self.report.steps.get(..steps.end).unwrap_or_default();
        tokio::select! {
        checked = self.run.check_ahead(&self.plan, so_far, steps.start) => checked?,
        () = &mut self.cancel => return Err(Stopped.into()),
        }
        self.perform(steps).await
    }

    /// Ends the pending record and those of these steps that have not ended. Returns what became of the record.
    async fn give_up(&mut self, steps: Range<usize>, error: &str) -> Option<String> {
        let warning = self.run.fail_record(error).await;
        self.run.record = None;
        self.run.finished_hooks.clear();
        for (index, step) in self.report.steps.iter_mut().enumerate().take(steps.end).skip(steps.start) {
            step.status = match step.status {
                StepStatus::Planned => StepStatus::NotDone,
                StepStatus::Running => StepStatus::Failed,
                StepStatus::Done | StepStatus::Failed | StepStatus::NotDone => continue,
            };
            self.observer.step(index, step);
        }
        warning
    }

    /// Goes on with this plan after the first `done` steps, and backs up what it will change.
    async fn adopt(&mut self, plan: Plan, done: usize) -> anyhow::Result<()> {
        let backup = &plan.execution.backup;
        let is_saved = backup.is_empty() || (self.has_started && *backup == self.plan.execution.backup);
        for object in backup {
            self.run.last_seen.note(object.clone());
        }
        self.report.steps.truncate(done);
        self.report.steps.extend(StepReport::all_of(&plan));
        self.report.blind_spots.clone_from(&plan.blind_spots);
        self.plan = plan;
        self.observer.replanned(Loaded::new(self.report.clone(), self.secrets.clone()));
        if is_saved { Ok(()) } else { self.back_up().await }
    }

    async fn replan(&mut self, request: Request, expected: &[Question]) -> anyhow::Result<Plan> {
        let context = self.run.context;
        // The backup and the journal need these next, so they share the plan's round trips. A failure comes up again.
        let cluster_id = async {
            if !self.plan.execution.backup.is_empty() {
                self.cluster_id.get_or_try_init(|| context.cluster_id()).await.ok();
            }
        };
        let planning = plan_as_of(context, &request, self.plan.execution.made_at, expected);
        tokio::select! {
            (plan, ..) = futures::future::join3(planning, cluster_id, context.user()) => self.secrets.open(plan),
            () = &mut self.cancel => Err(Stopped.into()),
        }
    }

    fn ask_again(&mut self, fresh: Plan, verdict: Verdict) -> anyhow::Error {
        let new_record = fresh.newest_records().find(|new| self.plan.newest_records().all(|seen| seen.uid != new.uid));
        let what = match new_record {
            Some(record) => {
                format!("someone else wrote revision {} of {} after the plan was made", record.revision, record.key)
            }
            None if verdict == Verdict::Settled => "Flux has applied Git, which changed the plan".into(),
            None => "the cluster changed after the plan was made".into(),
        };
        self.report.replanned = Some(Box::new(fresh));
        self.report.is_only_settled = verdict == Verdict::Settled;
        anyhow!("{what}, so it has to be confirmed again")
    }

    async fn back_up(&mut self) -> anyhow::Result<()> {
        let earlier = self.report.backup.as_deref();
        let context = self.run.context;
        let cluster_id = self.cluster_id.get_or_try_init(|| context.cluster_id()).await;
        let saved = cluster_id.and_then(|id| Backup::save(context, &self.plan, id.clone(), &self.run.id, earlier));
        let path = saved.context("no backup could be made, so nothing was deleted or overwritten")?;
        self.report.backup = Some(path);
        Ok(())
    }

    async fn perform(&mut self, steps: Range<usize>) -> anyhow::Result<()> {
        let is_preparation = self.plan.preparation().0 != Preparation::None;
        let mut next = steps.start;
        while next < steps.end {
            let together = batch_length(self.report.steps.get(next..steps.end).unwrap_or_default());
            if together > 1 {
                self.apply_together(next..next + together).await?;
            } else {
                self.perform_one(next).await?;
            }
            next += together.max(1);
            // The plan is made again after its preparation, which checks everything.
            if !is_preparation {
                let so_far = self.report.steps.get(..steps.end).unwrap_or_default();
                tokio::select! {
                    checked = self.run.check_after(&self.plan, so_far, next - 1) => checked?,
                    () = &mut self.cancel => return Err(Stopped.into()),
                }
            }
        }
        Ok(())
    }

    async fn perform_one(&mut self, index: usize) -> anyhow::Result<()> {
        let Some(step) = self.report.steps.get_mut(index) else { return Ok(()) };
        start_step(self.observer, index, step);
        let running = step.clone();
        let outcome = self.follow(index, &running).await;
        let Some(step) = self.report.steps.get_mut(index) else { return Ok(()) };
        end_step(self.observer, index, step, outcome)
    }

    /// If one fails, the others are seen to their end, so that the report can say what became of each.
    async fn apply_together(&mut self, batch: Range<usize>) -> anyhow::Result<()> {
        let run = &self.run;
        let steps = &mut self.report.steps;
        let mut writes = FuturesUnordered::new();
        for (index, step) in steps.iter_mut().enumerate().take(batch.end).skip(batch.start) {
            start_step(self.observer, index, step);
            let op = step.op.clone();
            writes.push(async move {
                let Op::Apply(apply) = &*op else { return (index, Err(anyhow!("it cannot run beside other steps"))) };
                (index, run.apply(apply).await)
            });
        }
        let mut failures = BTreeMap::new();
        loop {
            let ended = tokio::select! {
                biased;
                () = &mut self.cancel => None,
                ended = writes.next() => ended,
            };
            let Some((index, outcome)) = ended else { break };
            if let Some(step) = steps.get_mut(index)
                && let Err(failure) = end_step(self.observer, index, step, outcome)
            {
                failures.insert(index, failure);
            }
            if writes.is_empty() {
                break;
            }
        }
        // Any that are still running were stopped by the user.
        for (index, step) in steps.iter_mut().enumerate() {
            if step.status == StepStatus::Running
                && let Err(failure) = end_step(self.observer, index, step, Err(Stopped.into()))
            {
                failures.insert(index, failure);
            }
        }
        if failures.is_empty() {
            return Ok(());
        }
        Err(anyhow!("{}", some_of(failures.values(), FAILURES_SHOWN)))
    }

    /// Runs one step, and shows meanwhile what it is waiting for.
    async fn follow(&mut self, index: usize, step: &StepReport) -> anyhow::Result<Option<String>> {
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
            let mut shown = step.clone();
            shown.step.detail = step.detail.clone().and(format!(": {}", *waiting.borrow()));
            self.observer.step(index, &shown);
        }
    }

    async fn finish(mut self, outcome: anyhow::Result<()>) -> Loaded<Report> {
        if let Err(error) = outcome {
            let error = format!("{error:#}");
            if let Some(warning) = self.give_up(0..self.report.steps.len(), &error).await {
                self.report.warnings.push(warning.into());
            }
            self.report.error = Some(error);
            // The error may quote what a controller has said since the plan was made.
            let reader = &self.run.context.reader;
            let heard = tokio::time::timeout(LAST_READS, reader.finish(())).await;
            self.secrets.open(heard.unwrap_or_else(|_| reader.finish_at_once(())));
        }
        if self.has_started {
            // A sync that leaves something new to confirm has done its own part.
            let has_synced = self.report.is_only_settled && self.plan.preparation().0.waits_for_git();
            let phase = if self.report.error.is_none() || has_synced { RunPhase::Done } else { RunPhase::Failed };
            self.write_journal(phase).await;
        }
        Loaded::new(self.report, self.secrets)
    }

    /// A journal that cannot be written is no reason to keep someone from ending an outage.
    async fn write_journal(&mut self, phase: RunPhase) {
        let context = self.run.context;
        let plan = &self.plan;
        let entry = JournalEntry {
            version: journal::VERSION,
            run: self.run.id.clone(),
            time: Timestamp::now(),
            phase,
            user: context.user().await.into(),
            context: context.name.clone(),
            server: context.server.clone(),
            action: plan.request.name().into(),
            title: plan.title.clone(),
            releases: plan.releases(),
            records: plan.newest_records().map(|record| record.uid.clone()).collect(),
            backup: match &plan.request {
                Request::Restore(backup) => Some(backup.clone()),
                _ => self.report.backup.clone(),
            },
            error: if phase == RunPhase::Failed { self.report.error.clone() } else { None },
        };
        let entry = self.observer.redact(Loaded::new(entry, self.secrets.clone()));
        tracing::info!(run = entry.run, title = entry.title, phase = %entry.phase, error = entry.error, "action");
        let written = context.journal().append(&entry);
        let warning = written.err().map(|error| format!("the journal cannot be written: {error}").into());
        if let Some(warning) = warning.filter(|warning| !self.report.warnings.contains(warning)) {
            self.report.warnings.push(warning);
        }
    }
}

fn start_step(observer: &dyn Observer, index: usize, step: &mut StepReport) {
    step.status = StepStatus::Running;
    observer.step(index, step);
}

/// Notes what came of a step. The error says which step failed, and whether it may have had its effect all the same.
fn end_step(
    observer: &dyn Observer,
    index: usize,
    step: &mut StepReport,
    outcome: anyhow::Result<Option<String>>,
) -> anyhow::Result<()> {
    if let Ok(Some(answer)) = &outcome {
        step.step.detail = answer.into();
    }
    step.status = if outcome.is_ok() { StepStatus::Done } else { StepStatus::Failed };
    observer.step(index, step);
    let Err(error) = outcome else { return Ok(()) };
    let is_unknown = error.is::<Stopped>() || error.downcast_ref().is_some_and(Error::is_passing);
    let is_write = !matches!(*step.op, Op::Wait(_));
    let doubt = if is_unknown && is_write { " (it may or may not have gone through)" } else { "" };
    Err(anyhow!("{} {}: {error:#}{doubt}", step.verb, step.object))
}

/// How many of the first steps bring objects of one kind to their manifests. Helm orders kinds, because one kind may
/// need another, and it creates the objects of one kind together.
pub fn batch_length(steps: &[StepReport]) -> usize {
    let Some(kind) = steps.first().and_then(applied_kind) else { return 0 };
    steps.iter().take(limits::BATCH.0).take_while(|step| applied_kind(step) == Some(kind)).count()
}

fn applied_kind(step: &StepReport) -> Option<&Resource> {
    let Op::Apply(apply) = &*step.op else { return None };
    // One that had no dry run needs another object of the plan, so it waits for all that come before it.
    if apply.is_tried { Some(&apply.address.resource) } else { None }
}
