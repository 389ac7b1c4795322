//! The guarded writes that steps are made of. After a lost reply, each reads back to learn what happened.

use anyhow::Context as _;
use serde_json::{Value, json};

use super::state::Run;
use crate::action::op::GuardedPatch;
use crate::action::protection::Protection;
use crate::action::retry::Tries;
use crate::action::version::{Outdated, Version, guarded, is_terminating};
use crate::cluster::{Address, Mutation, Write};
use crate::json::Json;
use crate::k8s::managed_fields;

impl Run<'_> {
    /// Reads the object, makes a write that holds only for that very version, and starts over if another write got in.
    /// `change` gives `None` if there is nothing left to do. Returns false if the object is gone.
    pub async fn rewrite(
        &self,
        address: &Address,
        manager: &str,
        change: impl Fn(&Value) -> anyhow::Result<Option<Mutation>>,
    ) -> anyhow::Result<bool> {
        self.rewrite_after(Tries::default(), address, manager, change).await
    }

    /// Like `rewrite`, but the first try goes by the version that was last seen, which saves the read. Every mutation
    /// that `change` makes must carry that version, so that the server refuses it if the object has changed since.
    pub async fn rewrite_last_seen(
        &self,
        address: &Address,
        manager: &str,
        change: impl Fn(&Value) -> anyhow::Result<Option<Mutation>>,
    ) -> anyhow::Result<bool> {
        let mut tries = Tries::default();
        if let Some(seen) = self.last_seen.take(address)
            && let Ok(Some(mutation)) = change(&seen)
        {
            match self.context.client().write(&Write::new(address, mutation).by(manager)).await {
                Ok(_) => return Ok(true),
                Err(error) if error.is_not_found() => return Ok(false),
                Err(error) => tries.after(error).await?,
            }
        }
        self.rewrite_after(tries, address, manager, change).await
    }

    async fn rewrite_after(
        &self,
        mut tries: Tries,
        address: &Address,
        manager: &str,
        change: impl Fn(&Value) -> anyhow::Result<Option<Mutation>>,
    ) -> anyhow::Result<bool> {
        let client = self.context.client();
        loop {
            let live = match client.get(address).await {
                Ok(Some(live)) => live,
                Ok(None) => return Ok(false),
                Err(error) => {
                    tries.after(error).await?;
                    continue;
                }
            };
            let mutation = match change(&live) {
                Ok(Some(mutation)) => mutation,
                Ok(None) => return Ok(true),
                Err(refusal) => return Err(with_earlier_failure(refusal, &tries)),
            };
            match client.write(&Write::new(address, mutation).by(manager)).await {
                Ok(_) => return Ok(true),
                Err(error) if error.is_not_found() => return Ok(false),
                Err(error) => tries.after(error).await?,
            }
        }
    }

    /// Returns false if the name is taken. `is_ours` recognises what a try whose reply was lost has made.
    pub async fn create(
        &self,
        address: &Address,
        object: &Value,
        manager: &str,
        is_ours: impl Fn(&Value) -> bool,
    ) -> anyhow::Result<bool> {
        let client = self.context.client();
        let write = Write::new(address, Mutation::Create(object.clone())).by(manager);
        let mut tries = Tries::default();
        loop {
            let error = match client.write(&write).await {
                Ok(created) => {
                    self.last_seen.note(created);
                    return Ok(true);
                }
                Err(error) => error,
            };
            // Look before trying again, so that a Job whose creation went through is not started twice.
            if (error.is_conflict() || error.is_passing())
                && let Ok(Some(live)) = client.get(address).await
            {
                let may_have_written = error.is_passing() || tries.uncertain_failure().is_some();
                return Ok(may_have_written && is_ours(&live));
            }
            tries.after(error).await?;
        }
    }

    pub async fn patch(&self, patch: &GuardedPatch) -> anyhow::Result<()> {
        let change = |live: &Value| match patch.check(live) {
            Ok(()) => Ok(Some(only_over(&patch.change, live))),
            // What differs may be our own write, whose reply was lost.
            Err(_) if patch.is_applied(live) => Ok(None),
            Err(outdated) => Err(outdated.into()),
        };
        let exists = self.rewrite(&patch.address, &patch.manager, change).await?;
        if exists { Ok(()) } else { Err(Outdated::Deleted.into()) }
    }

    pub async fn disown(&self, address: &Address, manager: &str) -> anyhow::Result<()> {
        let change = |live: &Value| {
            let entries = live.items("metadata.managedFields");
            let mut others: Vec<Value> =
                entries.iter().filter(|entry| entry.text("manager") != manager).cloned().collect();
            if others.len() == entries.len() {
                return Ok(None);
            }
            // The server takes an empty list to mean no change, and one empty entry to mean no managers.
            if others.is_empty() {
                others.push(json!({}));
            }
            Ok(Some(Mutation::MergePatch(guarded(json!({"metadata": {"managedFields": others}}), live))))
        };
        self.rewrite(address, manager, change).await?;
        Ok(())
    }

    /// The chart or Git may have come to ask for the same protection, and an object that they dropped stays protected.
    pub async fn unprotect(&self, address: &Address, protection: &Protection) -> anyhow::Result<Option<String>> {
        let mut is_wanted = false;
        if let Protection::KeepPolicy(Some(release)) = protection {
            let newest = self.newest_record(release).await?.with_context(|| format!("{release} has no revision"))?;
            let (record, _) = self.context.reader.body(&newest).await?;
            let Some(listed) = record.manifest().objects.iter().rfind(|object| object.id.is_at(address)) else {
                return Ok(Some("the release no longer has it, so it stays, with its protection".into()));
            };
            is_wanted = protection.is_on(&listed.body);
        }
        let change = |live: &Value| {
            let (key, _) = protection.annotation();
            let is_shared = managed_fields::entries(live)
                .any(|it| it.manager != Write::MANAGER && it.owns_keys(["metadata", "annotations", key]));
            let mut patch = protection.removal();
            if is_wanted || is_shared {
                patch.take_out(&["metadata", "annotations", key]);
            }
            Ok(protection.is_ours(live).then(|| Mutation::MergePatch(guarded(patch, live))))
        };
        self.rewrite(address, Write::MANAGER, change).await?;
        Ok(None)
    }

    pub async fn delete(&self, address: &Address, version: &Version, leaves_dependents: bool) -> anyhow::Result<()> {
        let change = |live: &Value| {
            if live.uid() == version.uid && is_terminating(live) {
                return Ok(None);
            }
            version.check(live)?;
            let (uid, resource_version) = (version.uid.clone(), live.resource_version().into());
            Ok(Some(if leaves_dependents {
                Mutation::DeleteAlone { uid, resource_version }
            } else {
                Mutation::Delete { uid, resource_version }
            }))
        };
        self.rewrite_last_seen(address, Write::MANAGER, change).await?;
        Ok(())
    }
}

/// Makes a patch fail unless the object is still exactly `live`.
fn only_over(change: &Mutation, live: &Value) -> Mutation {
    match change {
        Mutation::MergePatch(body) => Mutation::MergePatch(guarded(body.clone(), live)),
        Mutation::JsonPatch(operations) => {
            let mut operations = operations.items("").to_vec();
            operations
                .push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()}));
            Mutation::JsonPatch(operations.into())
        }
        Mutation::Create(_)
        | Mutation::Replace(_)
        | Mutation::Apply(_)
        | Mutation::Delete { .. }
        | Mutation::DeleteAlone { .. } => change.clone(),
    }
}

/// The change that a check objects to may be our own earlier try, if its reply was lost.
fn with_earlier_failure(refusal: anyhow::Error, tries: &Tries) -> anyhow::Error {
    match tries.uncertain_failure() {
        Some(error) => anyhow::Error::from(error.clone()).context(format!(
            "{refusal}; this may be the result of hrtop's own earlier attempt, which reported an error"
        )),
        None => refusal,
    }
}
