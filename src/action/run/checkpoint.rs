//! After a wait, checks that what the rest of the plan was confirmed for still stands.

use std::collections::HashSet;

use anyhow::{Context as _, bail};
use futures::TryStreamExt;

use super::state::Run;
use crate::action::op::{Invariant, Op};
use crate::action::plan::{Plan, Step, Verb};
use crate::action::report::StepReport;
use crate::action::retry::with_retries;
use crate::action::scan::NamespaceScan;
use crate::action::version::{Version, is_terminating};
use crate::cluster::{self, BlindSpot, limits};
use crate::flux::KUSTOMIZE_RECONCILE;
use crate::helm::{RecordMeta, StorageKey};
use crate::json::Json;
use crate::store::{Feed, Node, ReleaseId, Store};

impl Run<'_> {
    /// `index` is the step that has just ended.
    pub async fn check_after(&self, plan: &Plan, steps: &[StepReport], index: usize) -> anyhow::Result<()> {
        let Some([ended, rest @ ..]) = steps.get(index..) else { return Ok(()) };
        let Some(next) = rest.iter().find(|step| !matches!(*step.op, Op::Nothing | Op::Collected(_))) else {
            return Ok(());
        };
        // `resume` is refused only once the pending record exists, so someone may have resumed until then.
        if ended.op.takes_time() || matches!(*ended.op, Op::OpenRecord(_)) {
            let own = plan.parts.iter().filter(|part| ended.release.as_ref().is_none_or(|name| *name == part.name));
            for invariant in Vec::from_iter(own.flat_map(|part| &part.invariants)) {
                self.check_invariant(invariant, plan).await?;
            }
        }
        if ended.op.takes_time() {
            self.check_own_record().await?;
        }
        if ended.op.takes_time() && !next.op.takes_time() {
            self.check_ahead(plan, steps, index + 1).await?;
        }
        Ok(())
    }

    /// Each write checks its own object too. Checking all from `next` on first keeps the run from stopping halfway.
    pub async fn check_ahead(&self, plan: &Plan, steps: &[StepReport], next: usize) -> anyhow::Result<()> {
        let rest = steps.get(next..).unwrap_or_default();
        limits::BATCH.stream(rest.iter().map(|step| self.check_object(step))).try_collect::<()>().await?;
        self.check_dependents(plan, steps, rest).await
    }

    pub async fn newest_record(&self, key: &StorageKey) -> cluster::Result<Option<RecordMeta>> {
        let query = key.driver.query().within(&key.namespace).labelled(format!("owner=helm,name={}", key.name));
        let listing = with_retries(|| self.context.client().list_text(&query)).await?;
        let records = listing.items.iter().filter_map(|text| RecordMeta::parse(key.driver, text));
        Ok(records.max_by_key(|record| record.revision))
    }

    async fn check_invariant(&self, invariant: &Invariant, plan: &Plan) -> anyhow::Result<()> {
        match invariant {
            Invariant::Suspended(address) => {
                let hr = with_retries(|| self.context.client().get(address)).await?;
                if hr.is_some_and(|hr| !hr.flag("spec.suspend")) {
                    bail!("{address} was resumed meanwhile, so Flux manages the release again");
                }
            }
            Invariant::Held(address) => {
                let hr = with_retries(|| self.context.client().get(address)).await?;
                if hr.is_some_and(|hr| !hr.is_marked(KUSTOMIZE_RECONCILE, "disabled")) {
                    bail!("someone removed the hold from {address}, so Flux can undo this change from Git");
                }
            }
            Invariant::Newest(record) => {
                if let Some(newest) = self.newest_record(&record.key).await?
                    && newest.uid != record.uid
                {
                    bail!("someone else wrote revision {} of {} meanwhile", newest.revision, record.key);
                }
            }
            Invariant::Unclaimed(key) => {
                let store = Store::read(&self.context.access, Feed::RELEASES).await?;
                refuse_new_blind_spots(&store.blind_spots(), plan)?;
                let release = store.release(&ReleaseId::Helm(key.clone()));
                if let Some(hr) = release.as_ref().and_then(|release| release.claimants.first()) {
                    bail!("HelmRelease {} has started to manage {key} meanwhile", hr.key);
                }
            }
        }
        Ok(())
    }

    /// The pending record is the lock on the release.
    async fn check_own_record(&self) -> anyhow::Result<()> {
        let Some(open) = &self.record else { return Ok(()) };
        let newest = self.newest_record(&open.key).await?;
        if !newest.is_some_and(|newest| newest.address() == open.address && newest.status.is_pending()) {
            bail!("someone else ended the pending revision or wrote a newer one meanwhile");
        }
        Ok(())
    }

    async fn check_object(&self, step: &Step) -> anyhow::Result<()> {
        let read = async |address| with_retries(|| self.context.client().get(address)).await;
        let checked = match &*step.op {
            Op::Apply(apply) if !apply.is_unchanged() => {
                Version::compare(apply.version.as_ref(), read(&apply.address).await?.as_ref())
            }
            Op::Delete { address, version, .. } => match read(address).await? {
                Some(live) if !is_terminating(&live) => version.check(&live),
                Some(_) | None => Ok(()),
            },
            Op::Patch(patch) => match read(&patch.address).await? {
                Some(live) => patch.check(&live),
                None => Ok(()),
            },
            Op::Apply(_)
            | Op::Nothing
            | Op::Disown { .. }
            | Op::Unprotect { .. }
            | Op::Reattach { .. }
            | Op::Rebind { .. }
            | Op::Restore { .. }
            | Op::Collected(_)
            | Op::Hook(_)
            | Op::OpenRecord(_)
            | Op::CloseRecord(_)
            | Op::SetStatus { .. }
            | Op::Wait(_) => Ok(()),
        };
        checked.with_context(|| step.object.clone())
    }

    /// Something may meanwhile have been attached to an object that is about to be deleted, or have begun to use it.
    async fn check_dependents(&self, plan: &Plan, steps: &[StepReport], rest: &[StepReport]) -> anyhow::Result<()> {
        let mut scan = NamespaceScan::default();
        let mut going = HashSet::new();
        for step in rest {
            if let Op::Delete { version, leaves_dependents: false, .. } | Op::Collected(version) = &*step.op {
                let gap = scan.cover(self.context.client(), &step.namespace).await?;
                refuse_new_blind_spots(&gap, plan)?;
                going.insert(version.uid.clone());
            }
        }
        if let Some(address) = scan.first_unexpected(&mut going, &plan.execution.detached) {
            bail!("{address} would now be deleted along with its owner, and the plan did not say so");
        }
        // The plan has allowed for the objects that it writes or deletes itself.
        let is_in_plan = |node: &Node| {
            steps.iter().any(|step| step.namespace == node.address.namespace && step.object == node.address.to_string())
        };
        for step in rest.iter().filter(|step| step.verb == Verb::Delete) {
            let Op::Delete { address, .. } = &*step.op else { continue };
            for (user, _) in scan.graph.linking_to(address).filter(|(_, link)| link.is_use_of(address)) {
                let workload = scan.graph.workload_of(user);
                if !user.is_over && !going.contains(&user.uid) && !is_in_plan(workload) {
                    bail!("{} has begun to use {address}, which was about to be deleted", workload.address);
                }
            }
        }
        Ok(())
    }
}

/// A check that cannot read what the plan could read has not passed.
fn refuse_new_blind_spots<'a>(spots: impl IntoIterator<Item = &'a BlindSpot>, plan: &Plan) -> anyhow::Result<()> {
    for spot in spots {
        if !plan.blind_spots.iter().any(|known| known.what == spot.what) {
            bail!("cannot check that it is still safe to go on: cannot read {} ({})", spot.what, spot.why);
        }
    }
    Ok(())
}
