//! Runs one hook as Helm does: delete the old object, create it, wait, and clean up by policy.

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Run;
use super::wait::Progress;
use crate::action::hooks::HookRun;
use crate::cluster::{Address, Change, Resource, Write};
use crate::helm::{Pod, Status};
use crate::json::Json;

impl Run<'_> {
    pub(super) async fn run_hook(&mut self, hook: &HookRun) -> anyhow::Result<()> {
        self.delete_hooks(hook.to_replace()).await?;
        let started = Timestamp::now();
        self.note_hook(hook.index, json!({"started_at": started, "completed_at": "", "phase": "Running"}));
        self.update_record(Status::PendingRollback).await?;
        for (address, object) in &hook.objects {
            if !self.create(address, object, &hook.manager, |_| true).await? {
                bail!("{address} already exists");
            }
        }
        let mut outcome = Ok(());
        for (address, _) in
            hook.objects.iter().filter(|(address, _)| [Resource::JOB, Resource::POD].contains(&address.resource))
        {
            if let Err(error) = self.poll(|| async { progress(self.context.client().get(address).await?) }).await {
                outcome = Err(anyhow!("{error:#}{}", self.pod_problem(address).await.unwrap_or_default()));
                break;
            }
        }
        let phase = if outcome.is_ok() { "Succeeded" } else { "Failed" };
        self.note_hook(hook.index, json!({"started_at": started, "completed_at": Timestamp::now(), "phase": phase}));
        self.succeeded_hooks.extend(hook.to_delete(if outcome.is_ok() { "hook-succeeded" } else { "hook-failed" }));
        if outcome.is_err() || hook.is_last {
            let finished = self.succeeded_hooks.drain(..).rev().collect();
            let cleaned = self.delete_hooks(finished).await;
            return outcome.and(cleaned);
        }
        outcome
    }

    fn note_hook(&mut self, index: usize, last_run: Value) {
        if let Some(hook) = self.record.as_mut().and_then(|record| record.body.get_mut("hooks")?.get_mut(index)) {
            hook.put(&["last_run"], last_run);
            if hook.items("delete_policies").is_empty() {
                hook.put(&["delete_policies"], json!(["before-hook-creation"]));
            }
        }
    }

    async fn delete_hooks(&self, addresses: Vec<Address>) -> anyhow::Result<()> {
        for address in addresses {
            let delete =
                |live: &Value| Ok(Some(Change::Delete { uid: live.uid().into(), resource_version: String::new() }));
            if self.rewrite(&address, Write::MANAGER, delete).await? {
                let is_gone =
                    || async {
                        Ok(self.context.client().get(&address).await?.map_or(Progress::Done(()), |_| {
                            Progress::Waiting(format!("{address} is still being deleted"))
                        }))
                    };
                self.poll(is_gone).await?;
            }
        }
        Ok(())
    }

    /// Why a hook's pod did not succeed, which says more than its Job does.
    async fn pod_problem(&self, hook: &Address) -> Option<String> {
        let pods = Resource::POD.all().within(&hook.namespace);
        let query = if hook.resource == Resource::JOB {
            pods.labelled(format!("job-name={}", hook.name))
        } else {
            pods.having(format!("metadata.name={}", hook.name))
        };
        let pods = self.context.client().list(&query).await.ok()?;
        pods.iter().map(Pod::new).find_map(|pod| Some(format!("; {} {}", pod.address, pod.problem?)))
    }
}

fn progress(live: Option<Value>) -> anyhow::Result<Progress<()>> {
    // A Job with a short time to live can be gone before we look, and Helm 3 counts that as success.
    let Some(live) = live else { return Ok(Progress::Done(())) };
    let (failed, phase) = (live.condition("Failed"), live.text("status.phase"));
    if failed.text("status") == "True" {
        bail!("the Job failed: {} {}", failed.text("reason"), failed.text("message"));
    } else if phase == "Failed" {
        bail!("the Pod failed: {}", live.some_text("status.message").unwrap_or("it exited with an error"));
    }
    let has_succeeded = live.condition("Complete").text("status") == "True" || phase == "Succeeded";
    Ok(if has_succeeded { Progress::Done(()) } else { Progress::Waiting("it has not finished".into()) })
}
