//! The waits in an action: for a controller, a hook or a rollout.

use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use serde_json::Value;

use super::Run;
use crate::action::hold::is_reconciling;
use crate::action::reconcile::events_about;
use crate::cluster::{Address, Error};
use crate::flux::{Generation, HelmRelease};
use crate::helm::{RecordMeta, StorageKey, workload};
use crate::json::Json;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a controller with nothing in flight gets to notice a suspend. One that is dead never will.
const NOTICE: Duration = Duration::from_secs(3);

pub enum Progress<T> {
    Done(T),
    /// What it is waiting for, to say if the time runs out.
    Waiting(String),
}

impl Run<'_> {
    /// A read that fails for a moment does not end the wait.
    pub(super) async fn poll<T, F: Future<Output = anyhow::Result<Progress<T>>>>(
        &self,
        look: impl Fn() -> F,
    ) -> anyhow::Result<T> {
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let waiting = match look().await {
                Ok(Progress::Done(result)) => return Ok(result),
                Ok(Progress::Waiting(waiting)) => waiting,
                Err(error) if error.downcast_ref().is_some_and(Error::is_passing) => error.to_string(),
                Err(error) => return Err(error),
            };
            if started.elapsed() >= self.timeout {
                bail!("timed out after {:?}: {waiting}", self.timeout);
            }
            self.waiting.send_if_modified(|shown| std::mem::replace(shown, waiting.clone()) != waiting);
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(LONGEST_PAUSE);
        }
    }

    async fn existing(&self, address: &Address) -> anyhow::Result<Value> {
        self.context.client().get(address).await?.ok_or_else(|| anyhow!("{address} was deleted"))
    }

    pub(super) async fn await_idle(
        &self,
        address: &Address,
        key: &StorageKey,
        abandoned: Option<&str>,
    ) -> anyhow::Result<String> {
        let started = Instant::now();
        let query = key.driver.query().within(&key.namespace).labelled(format!("owner=helm,name={}", key.name));
        self.poll(|| async {
            let hr =
                HelmRelease::new(&address.resource, &self.existing(address).await?, self.context.access.rules.clone());
            let listing = self.context.client().list_text(&query).await?;
            let newest = listing
                .items
                .iter()
                .filter_map(|text| RecordMeta::parse(key.driver, text))
                .max_by_key(|record| record.revision);
            Ok(match newest.filter(|record| record.status.is_in_flight() && Some(record.uid.as_str()) != abandoned) {
                Some(record) => Progress::Waiting(format!("revision {} is still {}", record.revision, record.status)),
                None if hr.observed_version >= hr.spec_version => Progress::Done("the controller has stopped".into()),
                None if is_reconciling(&hr) => Progress::Waiting("the controller is still reconciling".into()),
                None if started.elapsed() < NOTICE.min(self.timeout) => {
                    Progress::Waiting("the controller has not noticed".into())
                }
                None => Progress::Done("nothing is in flight".into()),
            })
        })
        .await
    }

    /// `generation` is `None` for a source.
    pub(super) async fn await_answer(
        &self,
        address: &Address,
        generation: Option<Generation>,
        handled_before: &[String],
        forced_after: Option<u32>,
    ) -> anyhow::Result<String> {
        if generation == Some(Generation::Legacy) {
            return self.poll(|| self.legacy_answer(address, handled_before)).await;
        }
        self.poll(|| async {
            let object = self.existing(address).await?;
            let (ready, stalled) = (object.condition("Ready"), object.condition("Stalled"));
            // Someone else may overwrite our token, so any new one counts.
            if handled_before.iter().any(|token| token == object.text("status.lastHandledReconcileAt")) {
                return Ok(Progress::Waiting("the request was made, but no controller has answered it".into()));
            }
            match ready.text("status") {
                "True" if object.condition("Reconciling").text("status") != "True" => {}
                "False" if stalled.text("status") == "True" => {
                    bail!("{}: {}", stalled.text("reason"), ready.text("message"))
                }
                "False" => bail!("{}: {}", ready.text("reason"), ready.text("message")),
                _ => return Ok(Progress::Waiting(format!("the controller is at work: {}", ready.text("message")))),
            }
            let revision = crate::flux::Snapshot::all(&object).first().map(|snapshot| snapshot.revision);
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

    pub(super) async fn await_rollout(&self, addresses: &[Address]) -> anyhow::Result<()> {
        self.poll(|| async {
            for address in addresses.iter().filter(|address| workload::can_be_unready(&address.resource.kind)) {
                if let Some(why) = workload::unready(&self.existing(address).await?) {
                    return Ok(Progress::Waiting(format!("{address}: {why}")));
                }
            }
            Ok(Progress::Done(()))
        })
        .await
    }
}
