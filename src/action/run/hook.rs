//! Runs one hook as Helm does: delete the old object, create it, wait, and clean up by policy.

use anyhow::bail;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::state::{Progress, Run};
use crate::action::apply::{Apply, Method};
use crate::action::op::{HookObject, HookRun};
use crate::action::retry::with_retries;
use crate::action::version::{Outdated, Version, is_terminating};
use crate::cluster::{Address, Mutation, Resource, Write};
use crate::helm::{DeletePolicy, HookPhase, Status};
use crate::json::Json;
use crate::k8s::Pod;

impl Run<'_> {
    pub async fn run_hook(&mut self, hook: &HookRun) -> anyhow::Result<()> {
        for object in hook.objects.iter().filter(|object| hook.deletes(object, DeletePolicy::BeforeHookCreation)) {
            self.delete_hook(&object.address, object.leftover.as_ref()).await?;
        }
        let started = Timestamp::now();
        let running = json!({"started_at": started, "completed_at": "", "phase": HookPhase::Running.as_ref()});
        self.note_hook(hook.index, running);
        self.update_record(Status::PendingRollback).await?;
        for object in &hook.objects {
            self.make_hook(hook, object).await?;
            self.made.insert(object.address.clone());
        }
        let outcome = self.await_hook(hook).await;
        let phase = if outcome.is_ok() { HookPhase::Succeeded } else { HookPhase::Failed };
        let ended = json!({"started_at": started, "completed_at": Timestamp::now(), "phase": phase.as_ref()});
        self.note_hook(hook.index, ended);
        let policy = if outcome.is_ok() { DeletePolicy::HookSucceeded } else { DeletePolicy::HookFailed };
        let finished = hook.objects.iter().filter(|object| hook.deletes(object, policy));
        self.finished_hooks.extend(finished.map(|object| object.address.clone()));
        if outcome.is_err() || hook.is_last {
            let cleaned = self.delete_finished_hooks().await;
            return outcome.and(cleaned);
        }
        outcome
    }

    async fn make_hook(&self, hook: &HookRun, object: &HookObject) -> anyhow::Result<()> {
        let address = &object.address;
        if !hook.is_server_side {
            let is_created = self.create(address, &object.body, &hook.manager, |_| true).await?;
            if !is_created {
                bail!("{address} already exists");
            }
            return Ok(());
        }
        let live = with_retries(|| self.context.client().get(address)).await?;
        if let Some(live) = &live {
            self.check_leftover(address, object.leftover.as_ref(), live)?;
        }
        let apply = Apply::new(address.clone(), live.as_ref(), object.body.clone(), Method::ServerSide, &hook.manager);
        apply.run(self.context.client()).await
    }

    /// Whatever has a hook's name must be what the plan found there, or what this run has made since.
    fn check_leftover(&self, address: &Address, confirmed: Option<&Version>, live: &Value) -> Result<(), Outdated> {
        if self.made.contains(address) { Ok(()) } else { Version::compare(confirmed, Some(live)) }
    }

    async fn await_hook(&self, hook: &HookRun) -> anyhow::Result<()> {
        for HookObject { address, .. } in &hook.objects {
            if ![Resource::JOB, Resource::POD].contains(&address.resource) {
                continue;
            }
            if let Err(error) = self.poll(|| async { progress(self.context.client().get(address).await?) }).await {
                bail!("{error:#}{}", self.pod_problem(address).await.unwrap_or_default());
            }
        }
        Ok(())
    }

    fn note_hook(&mut self, index: usize, last_run: Value) {
        let Some(record) = &mut self.record else { return };
        let Some(hook) = record.body.pointer_mut(&format!("/hooks/{index}")) else { return };
        hook.put(&["last_run"], last_run);
        if hook.items("delete_policies").is_empty() {
            hook.put(&["delete_policies"], json!([DeletePolicy::BeforeHookCreation.as_ref()]));
        }
    }

    async fn delete_finished_hooks(&mut self) -> anyhow::Result<()> {
        while let Some(address) = self.finished_hooks.pop() {
            self.delete_hook(&address, None).await?;
        }
        Ok(())
    }

    async fn delete_hook(&self, address: &Address, confirmed: Option<&Version>) -> anyhow::Result<()> {
        let delete = |live: &Value| {
            if is_terminating(live) {
                return Ok(None);
            }
            self.check_leftover(address, confirmed, live)?;
            Ok(Some(Mutation::Delete { uid: live.uid().into(), resource_version: live.resource_version().into() }))
        };
        let existed = self.rewrite(address, Write::MANAGER, delete).await?;
        if !existed {
            return Ok(());
        }
        self.poll(|| async {
            Ok(match self.context.client().get(address).await? {
                Some(_) => Progress::Waiting(format!("{address} is still being deleted")),
                None => Progress::Done(()),
            })
        })
        .await
    }

    /// Why a hook's pod did not succeed, which says more than its Job does.
    async fn pod_problem(&self, hook: &Address) -> Option<String> {
        let query = Pod::of_hook(&hook.resource.kind, &hook.namespace, &hook.name)?;
        let pods = self.context.client().list(&query).await.ok()?;
        pods.iter().map(Pod::new).find_map(|pod| Some(format!("; {} {}", pod.address, pod.problem?)))
    }
}

fn progress(live: Option<Value>) -> anyhow::Result<Progress<()>> {
    // A Job with a short time to live can be gone before we look, and Helm 3 counts that as success.
    let Some(live) = live else { return Ok(Progress::Done(())) };
    let failed = live.condition("Failed");
    let phase = live.text("status.phase");
    if failed.text("status") == "True" {
        bail!("the Job failed: {} {}", failed.text("reason"), failed.text("message"));
    }
    if phase == "Failed" {
        bail!("the Pod failed: {}", live.some_text("status.message").unwrap_or("it exited with an error"));
    }
    let has_succeeded = live.condition("Complete").text("status") == "True" || phase == "Succeeded";
    Ok(if has_succeeded { Progress::Done(()) } else { Progress::Waiting("it has not finished".into()) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_has_ended_when_its_job_or_pod_says_so_or_is_gone() {
        let job = |kind: &str| Some(json!({"status": {"conditions": [{"type": kind, "status": "True"}]}}));
        let pod = |phase: &str| Some(json!({"status": {"phase": phase}}));
        for (live, has_succeeded) in [
            (None, Some(true)),
            (job("Complete"), Some(true)),
            (job("Suspended"), Some(false)),
            (job("Failed"), None),
            (pod("Succeeded"), Some(true)),
            (pod("Running"), Some(false)),
            (pod("Failed"), None),
        ] {
            let outcome = progress(live.clone()).ok().map(|progress| matches!(progress, Progress::Done(())));
            assert_eq!(outcome, has_succeeded, "{live:?}");
        }
    }
}
