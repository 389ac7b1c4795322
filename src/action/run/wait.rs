//! The waits in an action: for a controller, a hook or a rollout.

use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use serde_json::Value;

use super::state::{Progress, Run};
use crate::action::git::PROBE;
use crate::action::op::{Asked, Wait};
use crate::action::reconcile::events_about;
use crate::action::standstill::is_reconciling;
use crate::cluster::Address;
use crate::flux::{ControllerKind, HelmRelease, Kustomization, Source};
use crate::helm::StorageKey;
use crate::helm::merge::is_built_in;
use crate::json::Json;
use crate::k8s::workload;

/// How long a controller with nothing in flight gets to notice a suspend. One that is dead never will.
const NOTICE: Duration = Duration::from_secs(3);
const UNANSWERED: &str = "the request was made, but no controller has answered it";

impl Asked {
    /// Someone else may overwrite our token, so any new one counts.
    fn is_answered(&self, object: &Value) -> bool {
        !self.handled_before.iter().any(|token| token == object.text("status.lastHandledReconcileAt"))
    }
}

impl Run<'_> {
    /// Returns how it ended, if that is worth saying.
    pub async fn wait(&self, wait: &Wait) -> anyhow::Result<Option<String>> {
        match wait {
            Wait::Idle { address, key, abandoned, longest_pass } => {
                self.await_idle(address, key, abandoned.as_deref(), *longest_pass).await.map(Some)
            }
            Wait::Answer { asked, controller, forced_after } => {
                self.await_answer(asked, *controller, *forced_after).await.map(Some)
            }
            Wait::Commit { kustomization, source } => self.await_commit(kustomization, source).await.map(Some),
            Wait::Applied { address, kustomization, has_probe } => {
                self.await_applied(address, kustomization.as_ref(), *has_probe).await.map(Some)
            }
            Wait::Rollout(addresses) => self.await_rollout(addresses).await.map(|()| None),
            Wait::Restored(addresses) => self.check_restored(addresses).await.map(|()| None),
        }
    }

    async fn existing(&self, address: &Address) -> anyhow::Result<Value> {
        self.context.client().get(address).await?.ok_or_else(|| anyhow!("{address} was deleted"))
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
            let newest = self.newest_record(key).await?;
            let running =
                newest.filter(|record| record.status.is_in_flight() && Some(record.uid.as_str()) != abandoned);
            Ok(if let Some(record) = running {
                Progress::Waiting(format!("revision {} is still {}", record.revision, record.status))
            } else if hr.observed_generation >= hr.generation {
                Progress::Done("the controller has stopped".into())
            } else if is_reconciling(&hr, longest_pass) {
                Progress::Waiting("the controller is still reconciling".into())
            } else if started.elapsed() < NOTICE.min(timeout) {
                Progress::Waiting("the controller has not noticed".into())
            } else {
                Progress::Done("nothing is in flight".into())
            })
        })
        .await
    }

    async fn await_commit(&self, asked: &Asked, source: &Address) -> anyhow::Result<String> {
        self.poll(|| async {
            let fetched = Source::new(&self.existing(source).await?).revision;
            let object = self.existing(&asked.address).await?;
            let kustomization = Kustomization::new(&object);
            if kustomization.has_applied(&fetched) {
                return Ok(Progress::Done(format!("applied {fetched}")));
            }
            match kustomization.condition("Ready") {
                Some(ready) if ready.is_false() && asked.is_answered(&object) => {
                    bail!("{}: {}", ready.reason, ready.message)
                }
                _ => Ok(Progress::Waiting(format!("it has not applied {fetched} yet"))),
            }
        })
        .await
    }

    async fn await_applied(&self, address: &Address, asked: Option<&Asked>, has_probe: bool) -> anyhow::Result<String> {
        self.poll(|| async {
            // The Kustomization is read first, so that a pass which has ended has had its effect on the HelmRelease.
            let mut ended = None;
            if let Some(asked) = asked {
                let object = self.existing(&asked.address).await?;
                ended = asked.is_answered(&object).then(|| Kustomization::new(&object));
            }
            let is_applied = if has_probe {
                self.existing(address).await?.annotation(PROBE).is_none()
            } else {
                ended.as_ref().is_some_and(|ended| ended.has_applied(&ended.attempted_revision))
            };
            if is_applied {
                return Ok(Progress::Done("Git has been applied".into()));
            }
            let Some(ended) = ended else { return Ok(Progress::Waiting(UNANSWERED.into())) };
            match ended.condition("Ready") {
                Some(ready) if ready.is_false() => bail!("{}: {}", ready.reason, ready.message),
                _ => bail!("its Kustomization ran and did not apply it, so Git may no longer have it"),
            }
        })
        .await
    }

    /// `generation` is `None` for a source.
    async fn await_answer(
        &self,
        asked: &Asked,
        controller: Option<ControllerKind>,
        forced_after: Option<u32>,
    ) -> anyhow::Result<String> {
        if controller == Some(ControllerKind::Legacy) {
            return self.poll(|| self.legacy_answer(&asked.address, &asked.handled_before)).await;
        }
        self.poll(|| async {
            let object = self.existing(&asked.address).await?;
            let ready = object.condition("Ready");
            let stalled = object.condition("Stalled");
            if !asked.is_answered(&object) {
                return Ok(Progress::Waiting(UNANSWERED.into()));
            }
            match ready.text("status") {
                "True" if object.condition("Reconciling").text("status") != "True" => {}
                "False" if stalled.text("status") == "True" => {
                    bail!("{}: {}", stalled.text("reason"), ready.text("message"))
                }
                "False" => bail!("{}: {}", ready.text("reason"), ready.text("message")),
                _ => return Ok(Progress::Waiting(format!("the controller is at work: {}", ready.text("message")))),
            }
            let revision = crate::flux::ReportedRevision::all(&object).first().map(|snapshot| snapshot.revision);
            if forced_after.is_some() && revision <= forced_after {
                bail!("the controller answered, but made no new revision");
            }
            Ok(Progress::Done(format!("Ready: {}", ready.text("message"))))
        })
        .await
    }

    /// The legacy operator echoes no token, only an event.
    async fn legacy_answer(&self, address: &Address, earlier: &[String]) -> anyhow::Result<Progress<String>> {
        for event in self.context.client().list(&events_about(address)).await? {
            match event.text("reason") {
                _ if earlier.iter().any(|version| version == event.resource_version()) => {}
                "ReleaseSynced" => return Ok(Progress::Done(event.text("message").into())),
                "FailedReleaseSync" => bail!("{}", event.text("message")),
                _ => {}
            }
        }
        Ok(Progress::Waiting("the request was made, but the operator has reported no sync".into()))
    }

    async fn await_rollout(&self, addresses: &[Address]) -> anyhow::Result<()> {
        self.poll(|| async {
            for address in addresses {
                let group = address.resource.group();
                if !workload::can_be_unready(group, &address.resource.kind) {
                    continue;
                }
                let live = self.existing(address).await?;
                let unready =
                    if is_built_in(group) { workload::unready(&live) } else { workload::unready_custom(&live) };
                if let Some(why) = unready {
                    return Ok(Progress::Waiting(format!("{address}: {why}")));
                }
            }
            Ok(Progress::Done(()))
        })
        .await
    }
}
