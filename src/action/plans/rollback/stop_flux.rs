//! What must stand still before a rollback: Git, the controllers, and whoever holds the release's pending record.

use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use serde_json::Value;

use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::journal::RUN_ANNOTATION;
use crate::action::op::{Invariant, Op, Wait};
use crate::action::plan::{EarlierRun, Verb};
use crate::action::plans::suspend::suspend;
use crate::action::recheck::Preparation;
use crate::action::request::HoldChoice;
use crate::action::trigger::is_reconciling;
use crate::action::warnings::Warning;
use crate::helm::{DEFAULT_TIMEOUT, Status, Summary};
use crate::json::Json;
use crate::store::Release;

const CLOCK_SLACK: Duration = Duration::from_secs(60);

pub struct Newest<'a> {
    /// The newest revision that can be read.
    pub current: &'a Summary,
    /// The stored object of the very newest, which may be another.
    pub stored: Value,
}

pub async fn plan(
    context: &Context,
    release: &Release,
    Newest { current, stored }: Newest<'_>,
    reason: &str,
    hold_choice: HoldChoice,
    manager: &str,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let run = stored.annotation(RUN_ANNOTATION);
    let is_second_try = run.is_some_and(|run| plan.is_shown(context.journal().is_abandoned(run)));
    plan.part(&release.id).earlier_run =
        run.map(|_| if is_second_try { EarlierRun::Interrupted } else { EarlierRun::Other });
    let revision = current.revision();
    let status = current.status;
    let is_in_flight = status.is_in_flight() && stored.uid() == current.meta.uid;
    let abandoned = if is_in_flight && is_second_try { Some(current.meta.uid.clone()) } else { None };
    let is_locked = is_in_flight && abandoned.is_none();

    let timeout = release.claimants.iter().map(|hr| hr.timeout).max().unwrap_or(DEFAULT_TIMEOUT);
    if is_locked && current.deadline(timeout).is_some_and(|deadline| deadline < Timestamp::now()) {
        bail!("revision {revision} is {status} and its timeout has passed; unlock it first");
    }

    // helm-controller upgrades when it finds a revision that it did not write, so every claimant has to stay stopped.
    let mut awaits_any = false;
    for hr in &release.claimants {
        if !hr.controller.can_be_suspended {
            plan.warn(format!(
                "the legacy operator cannot be suspended, and will undo this at its next sync of {}; \
                 revert the change in Git, or scale the operator down",
                hr.key
            ));
            continue;
        }
        plan.warn(Warning::about(&hr.key, |it| {
            format!("{it} stays suspended: correct the chart version or values in Git, then resume it")
        }));
        plan.part(&release.id).invariants.push(Invariant::Suspended(hr.address.clone()));
        if hr.notes.git_hold.is_some() {
            plan.part(&release.id).invariants.push(Invariant::Held(hr.address.clone()));
        }
        suspend(context, hr, reason, hold_choice, plan).await?;
        // Suspending does not interrupt an action, so one may be running even if that was done earlier.
        let longest_pass = hr.timeout.max(hr.test_timeout) * current.waits_in_a_pass + CLOCK_SLACK;
        let is_busy = hr.observed_generation < hr.generation && (is_locked || is_reconciling(hr, longest_pass));
        if !hr.is_suspended() || is_busy {
            let key = current.meta.key.clone();
            let wait = Wait::Idle { address: hr.address.clone(), key, abandoned: abandoned.clone(), longest_pass };
            plan.step(Verb::Wait, &hr.address, "until any running action ends, then plan again", Op::Wait(wait));
            awaits_any = true;
        }
    }
    plan.end_preparation(Preparation::StopFlux);

    if is_locked && !awaits_any {
        bail!("revision {revision} is {status}: someone else is changing this release right now");
    }
    if abandoned.is_some() {
        let description = Some(format!("Rollback \"{}\" failed: hrtop was stopped", current.meta.key.name));
        let op = Op::SetStatus {
            record: current.meta.clone(),
            status: Status::Failed,
            description,
            manager: manager.into(),
        };
        let detail = format!("mark revision {revision} failed: an earlier hrtop rollback was interrupted in it");
        plan.step(Verb::Record, &current.meta.address(), detail, op);
        plan.back_up(stored);
    }
    Ok(())
}
