//! Reads what became of the hooks of a revision that failed or is in flight.

use crate::cluster::{Client, Read, Result};
use crate::diagnose::{Attempt, HookRun};
use crate::helm::{Hook, HookPhase, Object, Record};
use crate::json::Json;
use crate::store::locate;

use super::symptoms::pods_of_hook;

/// Returns what could be read, and the first error.
pub async fn read_attempt(client: &Client, record: &Record) -> (Attempt, Result<()>) {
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
            let read = read_live_state(client, object, &mut run).await;
            outcome = outcome.and(read);
            attempt.hooks.push(run);
        }
    }
    (attempt, outcome)
}

fn describe(hook: &Hook, object: &Object) -> HookRun {
    HookRun {
        id: object.id.clone(),
        events: hook.events.iter().map(ToString::to_string).collect(),
        has_failed: hook.last_phase() == Some(HookPhase::Failed),
        is_replaced: hook.delete_policies.iter().any(|policy| policy == "before-hook-creation"),
        created: None,
        pods: Vec::new(),
    }
}

async fn read_live_state(client: &Client, object: &Object, run: &mut HookRun) -> Result<()> {
    run.pods = pods_of_hook(client, &object.id).await?;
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
