//! The waits in an action.

use std::time::{Duration, Instant};

use super::state::{Progress, Run};
use crate::action::op::Wait;
use crate::action::trigger::is_reconciling;
use crate::cluster::{Address, Resource};
use crate::flux::HelmRelease;
use crate::helm::StorageKey;
use crate::json::Json;
use crate::k8s::{is_built_in, workload};

/// How long a controller with nothing in flight gets to notice a suspend. One that is dead never will.
const NOTICE: Duration = Duration::from_secs(3);

impl Run<'_> {
    /// Returns how it ended, if that is worth saying.
    pub async fn wait(&self, wait: &Wait) -> anyhow::Result<Option<String>> {
        let ending = match wait {
            Wait::Idle { address, key, abandoned, longest_pass } => {
                self.await_idle(address, key, abandoned.as_deref(), *longest_pass).await?
            }
            Wait::Answer(asked) => self.poll(|| self.answer(asked)).await?,
            Wait::Released { asked, forced_after, awaits_chart } => {
                self.poll(|| self.helm_controller_answer(asked, *forced_after, *awaits_chart)).await?
            }
            Wait::LegacySync(asked) => self.poll(|| self.legacy_answer(asked)).await?,
            Wait::Synced(asked) => self.poll(|| self.sync_progress(asked)).await?,
            Wait::Commit { kustomization, source } => self.poll(|| self.commit_progress(kustomization, source)).await?,
            Wait::Applied { address, kustomization, has_probe } => {
                self.poll(|| self.hand_back_progress(address, kustomization.as_ref(), *has_probe)).await?
            }
            Wait::Rollout(addresses) => {
                self.poll(|| self.rollout_progress(addresses)).await?;
                return Ok(None);
            }
            Wait::Gone { address, uid } => {
                self.poll(|| self.deletion_progress(address, uid)).await?;
                return Ok(None);
            }
            Wait::Bound(claim) => {
                self.poll(|| self.rollout_progress(std::slice::from_ref(claim))).await?;
                return Ok(None);
            }
            Wait::Restored(addresses) => {
                self.check_restored(addresses).await?;
                return Ok(None);
            }
        };
        Ok(Some(ending))
    }

    async fn await_idle(
        &self,
        address: &Address,
        key: &StorageKey,
        abandoned: Option<&str>,
        longest_pass: Duration,
    ) -> anyhow::Result<String> {
        let started = Instant::now();
        let timeout = if self.is_timeout_chosen { self.timeout } else { longest_pass };
        self.poll_for(timeout, || async {
            let object = self.existing(address).await?;
            let hr = HelmRelease::new(&address.resource, &object);
            if let Some(newest) = self.newest_record(key).await?
                && newest.status.is_in_flight()
                && Some(newest.uid.as_str()) != abandoned
            {
                return Ok(Progress::Waiting(format!("revision {} is still {}", newest.revision, newest.status)));
            }
            Ok(if hr.observed_generation >= hr.generation {
                Progress::Done("the controller has acknowledged the suspend".into())
            } else if is_reconciling(&hr, longest_pass) {
                Progress::Waiting("the controller is still reconciling".into())
            } else if started.elapsed() < NOTICE.min(timeout) {
                Progress::Waiting("the controller has not acknowledged the suspend yet".into())
            } else {
                Progress::Done("no Helm operation is running".into())
            })
        })
        .await
    }

    async fn rollout_progress(&self, addresses: &[Address]) -> anyhow::Result<Progress<()>> {
        for address in addresses {
            let group = address.resource.group();
            if !workload::can_be_unready(group, &address.resource.kind) && address.resource != Resource::JOB {
                continue;
            }
            let Some(live) = self.context.client().get(address).await? else {
                // A Job may ask to be deleted as soon as it has ended.
                anyhow::ensure!(address.resource == Resource::JOB, "{address} was deleted");
                continue;
            };
            let unready =
                if is_built_in(group) { workload::unfinished(&live) } else { workload::unready_custom(&live) };
            if let Some(why) = unready {
                return Ok(Progress::Waiting(format!("{address}: {why}")));
            }
        }
        Ok(Progress::Done(()))
    }

    async fn deletion_progress(&self, address: &Address, uid: &str) -> anyhow::Result<Progress<()>> {
        let live = self.context.client().get(address).await?;
        if live.is_some_and(|live| live.uid() == uid) {
            return Ok(Progress::Waiting("it is still being deleted".into()));
        }
        Ok(Progress::Done(()))
    }
}
