//! The waits in an action, and how a controller's answer to a request is read.

use std::time::{Duration, Instant};

use anyhow::bail;
use serde_json::Value;

use super::state::{Progress, Run};
use crate::action::gate::has_let_go;
use crate::action::op::{Asked, Wait};
use crate::action::trigger::is_reconciling;
use crate::cluster::{Address, Lookup, Resource};
use crate::flux::{HealthChecks, HelmRelease, Source, short_revision};
use crate::helm::StorageKey;
use crate::json::Json;
use crate::k8s::{Event, Kind, ObjectId, is_awaited};
use crate::store::cpu_pool;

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
            Wait::Released { asked, forced_after, follows_git } => {
                self.poll(|| self.helm_controller_answer(asked, *forced_after, *follows_git)).await?
            }
            Wait::LegacySync(asked) => self.poll(|| self.legacy_answer(asked)).await?,
            Wait::Synced(asked, goal) => self.poll(|| self.sync_progress(asked.as_ref(), goal)).await?,
            Wait::Rollout(addresses, checks) => {
                self.poll(|| self.rollout_progress(addresses, checks)).await?;
                return Ok(None);
            }
            Wait::Gone { address, uid } => {
                self.poll(|| self.deletion_progress(address, uid)).await?;
                return Ok(None);
            }
            Wait::Bound(claim) => {
                let checks = HealthChecks::default();
                self.poll(|| self.rollout_progress(std::slice::from_ref(claim), &checks)).await?;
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

    async fn rollout_progress(&self, addresses: &[Address], checks: &HealthChecks) -> anyhow::Result<Progress<()>> {
        for address in addresses {
            let kind = Kind::from(address.resource.clone());
            if !is_awaited(kind) && checks.api_version_for(kind).is_none() {
                continue;
            }
            let Some(live) = self.context.client().get(address).await? else {
                // A Job may ask to be deleted as soon as it has ended.
                anyhow::ensure!(address.resource == Resource::JOB, "{address} was deleted");
                continue;
            };
            let (is_paused, checks) = (live.flag("spec.paused"), checks.clone());
            let judgement = cpu_pool::run(move || checks.judge(&live)).await?;
            // A paused Deployment keeps its pods as they are, so waiting for it would only time out.
            if judgement.status.is_unready() && !is_paused {
                self.context.reader.note_judgement(&ObjectId::at(address), &judgement, true);
                return Ok(Progress::Waiting(format!("{address}: {}", judgement.detail)));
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

    pub async fn answer(&self, asked: &Asked) -> anyhow::Result<Progress<String>> {
        let object = self.existing(&asked.address).await?;
        read_answer(asked, &object)
    }

    pub async fn helm_controller_answer(
        &self,
        asked: &Asked,
        forced_after: Option<u32>,
        follows_git: bool,
    ) -> anyhow::Result<Progress<String>> {
        let object = self.existing(&asked.address).await?;
        let hr = HelmRelease::new(&asked.address.resource, &object);
        self.context.reader.about_helm_release(&hr);
        // The controller acknowledges a request to a suspended HelmRelease, and does nothing.
        if hr.is_suspended() {
            bail!("it has been suspended since the plan was made");
        }
        if follows_git
            && let Some(key) = &hr.applier.key
            && let Lookup::Found(applier) = self.context.reader.applier(key).await?
            && has_let_go(&applier.live, &object)
        {
            bail!("{key} no longer applies it, so it may have been removed from Git");
        }
        if follows_git && asked.is_answered(&object) && self.is_fetching_chart(&hr).await? {
            return Ok(Progress::Waiting("its chart is being fetched".into()));
        }
        let progress = read_answer(asked, &object)?;
        let revision = hr.history.first().map(|reported| reported.revision);
        if matches!(progress, Progress::Done(_)) && forced_after.is_some() && revision <= forced_after {
            bail!("the controller answered, but made no new revision");
        }
        Ok(progress)
    }

    /// Whether the HelmRelease waits for a chart that has not failed. Fails with the chart's error if it has.
    async fn is_fetching_chart(&self, hr: &HelmRelease) -> anyhow::Result<bool> {
        if hr.ready().is_none_or(|ready| ready.reason != SOURCE_NOT_READY) {
            return Ok(false);
        }
        let Some(key) = hr.sources.first() else { return Ok(false) };
        let Lookup::Found(chart) = self.context.reader.source(key).await? else { return Ok(false) };
        let is_current =
            chart.live.condition("Ready").int("observedGeneration") == chart.live.int("metadata.generation");
        if is_current && let Some(failure) = Source::new(&chart.live).failure() {
            bail!("{key}: {}: {}", failure.reason, failure.message);
        }
        Ok(true)
    }

    /// The legacy operator echoes no token, only an event.
    pub async fn legacy_answer(&self, asked: &Asked) -> anyhow::Result<Progress<String>> {
        for event in self.context.client().list(&Event::about(&asked.address)).await? {
            if asked.handled_before.iter().any(|version| version == event.resource_version()) {
                continue;
            }
            match event.text("reason") {
                "ReleaseSynced" => return Ok(Progress::Done(event.text("message").into())),
                "FailedReleaseSync" => {
                    self.context.reader.note_controller_line(event.text("message"));
                    bail!("{}", event.text("message"))
                }
                _ => {}
            }
        }
        Ok(Progress::Waiting("the request was made, but the operator has reported no sync".into()))
    }
}

pub const UNANSWERED: &str = "the request was made, but no controller has answered it";
/// helm-controller's reason for waiting on a chart, whether that is being fetched or has failed.
const SOURCE_NOT_READY: &str = "SourceNotReady";

impl Asked {
    /// Someone else may overwrite our token, so any new one counts.
    pub(super) fn is_answered(&self, object: &Value) -> bool {
        !self.handled_before.iter().any(|token| token == object.text("status.lastHandledReconcileAt"))
    }
}

/// Every Flux controller answers with the same conditions.
fn read_answer(asked: &Asked, object: &Value) -> anyhow::Result<Progress<String>> {
    if !asked.is_answered(object) {
        return Ok(Progress::Waiting(UNANSWERED.into()));
    }
    let ready = object.condition("Ready");
    let stalled = object.condition("Stalled");
    let is_reconciling = object.condition("Reconciling").text("status") == "True";
    let message = ready.text("message");
    match ready.text("status") {
        "True" if !is_reconciling => Ok(Progress::Done(match object.text("status.artifact.revision") {
            "" => format!("Ready: {message}"),
            revision => format!("fetched {}", short_revision(revision)),
        })),
        "False" if stalled.text("status") == "True" => bail!("{}: {message}", stalled.text("reason")),
        "False" => bail!("{}: {message}", ready.text("reason")),
        _ => Ok(Progress::Waiting(format!("the controller is working on it: {message}"))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::Resource;

    #[test]
    fn only_a_settled_status_with_a_new_token_is_an_answer() {
        let asked = Asked { address: Resource::POD.at("shop", "web"), handled_before: vec!["old".into()] };
        let condition =
            |kind: &str, status: &str| json!({"type": kind, "status": status, "reason": kind, "message": "text"});
        for (token, conditions, expected) in [
            ("old", vec![condition("Ready", "True")], "waiting"),
            ("old", vec![condition("Ready", "False")], "waiting"),
            ("new", vec![condition("Ready", "True")], "done"),
            ("new", vec![condition("Ready", "True"), condition("Reconciling", "True")], "waiting"),
            ("new", vec![condition("Ready", "Unknown")], "waiting"),
            ("new", vec![condition("Ready", "False")], "Ready: text"),
            ("new", vec![condition("Ready", "False"), condition("Stalled", "True")], "Stalled: text"),
        ] {
            let object = json!({"status": {"lastHandledReconcileAt": token, "conditions": conditions}});
            let outcome = match read_answer(&asked, &object) {
                Ok(Progress::Done(_)) => "done".into(),
                Ok(Progress::Waiting(_)) => "waiting".into(),
                Err(error) => error.to_string(),
            };
            assert_eq!(outcome, expected, "{object}");
        }
    }
}
