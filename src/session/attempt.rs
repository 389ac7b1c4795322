//! Reads what became of the hooks of a revision that failed or is in flight.

use super::examiner::Examiner;
use super::pods::pods_of_hook;
use super::sightings::AttemptKey;
use crate::cluster::{Read, Result};
use crate::diagnose::{Attempt, ObservedHook, Sighting};
use crate::helm::{Hook, HookPhase, Object, Record, Summary};
use crate::json::Json;
use crate::k8s::PodFault;
use crate::store::{ReleaseReader, locate};

impl Examiner<'_> {
    pub async fn read_attempt(&mut self) {
        let hr = self.release.hr.as_ref();
        let summary = self.attempt();
        if summary.is_none() && hr.is_none_or(|hr| hr.is_ready()) {
            return self.cluster.sightings.forget(&self.release.id);
        }
        // A retry that has only just begun has run no hook yet, and the failure before it has.
        let failed = self.result.seen.history().failed_attempts().first().map(|failed| failed.meta.clone());
        let own = summary.as_ref().map(|summary| summary.meta.clone());
        let meta = if self.facts().is_retrying() { failed.or(own) } else { own };
        if let Some(meta) = meta
            && let Some(record) = self.body(&meta).await
        {
            let (attempt, outcome) = read_hooks(self.reader, &record).await;
            self.unless_unread("the hooks", outcome);
            self.result.seen.attempt = Some(attempt);
        }
        let key = AttemptKey { inputs: summary.as_ref().map(|it| it.inputs()), generation: hr.map(|hr| hr.generation) };
        let seen = self.sight_pods(summary.as_deref()).await;
        self.result.seen.sightings = self.cluster.sightings.note(&self.release.id, key, seen);
    }

    /// The pods that are worth remembering: those of its hooks, and those with a fault while Helm waits for them.
    async fn sight_pods(&self, attempt: Option<&Summary>) -> Vec<Sighting> {
        let seen = &self.result.seen;
        let at = self.cluster.now();
        let mut sightings = Vec::new();
        if attempt.is_some_and(|attempt| attempt.status.is_pending()) {
            let faulty =
                seen.pods.values().flatten().filter(|pod| pod.fault.as_ref().is_some_and(PodFault::is_definite));
            sightings.extend(faulty.take(2).map(|pod| Sighting { pod: pod.clone(), at, hook: None }));
        }
        for hook in seen.attempt.iter().flat_map(|attempt| &attempt.hooks) {
            let Some(pod) = hook.pods.iter().max_by_key(|pod| pod.created) else { continue };
            // The log is a help and no more, so a user who may not read it gets no complaint.
            let log = self.reader.log(pod).await;
            sightings.push(Sighting { pod: pod.clone(), at, hook: Some((hook.id.clone(), log.unwrap_or_default())) });
        }
        sightings
    }
}

/// Returns what could be read, and the first error.
async fn read_hooks(reader: &ReleaseReader, record: &Record) -> (Attempt, Result<()>) {
    let switched = record.manifest().objects.iter().filter(|object| is_without_rolling_update(object));
    let mut attempt =
        Attempt { hooks: Vec::new(), without_rolling_update: switched.map(|object| object.id.clone()).collect() };
    let mut outcome = Ok(());
    for hook in record.hooks() {
        if !matches!(hook.last_phase(), Some(HookPhase::Failed | HookPhase::Running)) {
            continue;
        }
        for object in &hook.manifest.objects {
            let mut run = describe(hook, object);
            let read = read_live_state(reader, object, &mut run).await;
            outcome = outcome.and(read);
            attempt.hooks.push(run);
        }
    }
    (attempt, outcome)
}

fn describe(hook: &Hook, object: &Object) -> ObservedHook {
    ObservedHook {
        id: object.id.clone(),
        events: hook.events.iter().map(ToString::to_string).collect(),
        has_failed: hook.last_phase() == Some(HookPhase::Failed),
        is_replaced: hook.delete_policies.iter().any(|policy| policy == "before-hook-creation"),
        created: None,
        pods: Vec::new(),
    }
}

async fn read_live_state(reader: &ReleaseReader, object: &Object, run: &mut ObservedHook) -> Result<()> {
    run.pods = pods_of_hook(reader, &object.id).await?;
    let client = reader.client();
    if let Some(address) = locate(client, object).await?
        && let Some(live) = client.read(&address, &Read::Metadata).await?
    {
        run.created = live.time("metadata.creationTimestamp");
    }
    Ok(())
}

fn is_without_rolling_update(object: &Object) -> bool {
    ["spec.strategy", "spec.updateStrategy"].iter().map(|path| object.body.at(path)).any(|strategy| {
        matches!(strategy.text("type"), "Recreate" | "OnDelete") && strategy.at("rollingUpdate").is_null()
    })
}
