//! The guarded writes that steps are made of. After a lost reply, each reads back to learn what happened.

use serde_json::{Value, json};

use super::state::Run;
use crate::action::op::Patch;
use crate::action::retry::Tries;
use crate::action::version::{Outdated, Version, guarded, is_terminating};
use crate::cluster::{Address, Mutation, Write};
use crate::json::Json;

impl Run<'_> {
    /// Reads the object, makes a write that holds only for that very version, and starts over if another write got in.
    /// `change` gives `None` if there is nothing left to do. Returns false if the object is gone.
    pub async fn rewrite(
        &self,
        address: &Address,
        manager: &str,
        change: impl Fn(&Value) -> anyhow::Result<Option<Mutation>>,
    ) -> anyhow::Result<bool> {
        let (client, mut tries) = (self.context.client(), Tries::default());
        loop {
            let error = match client.get(address).await {
                Ok(None) => return Ok(false),
                Ok(Some(live)) => {
                    let Some(change) = change(&live).map_err(|refusal| doubted(refusal, &tries))? else {
                        return Ok(true);
                    };
                    match client.write(&Write::new(address, change).by(manager)).await {
                        Ok(_) => return Ok(true),
                        Err(error) if error.is_not_found() => return Ok(false),
                        Err(error) => error,
                    }
                }
                Err(error) => error,
            };
            tries.after(error).await?;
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
        let (client, mut tries) = (self.context.client(), Tries::default());
        loop {
            let Err(error) = client.write(&Write::new(address, Mutation::Create(object.clone())).by(manager)).await
            else {
                return Ok(true);
            };
            // Looking first matters for a Job: one that has run and gone must not be started twice if that can be helped.
            if (error.is_conflict() || error.is_passing())
                && let Ok(Some(live)) = client.get(address).await
            {
                return Ok((error.is_passing() || tries.doubt().is_some()) && is_ours(&live));
            }
            tries.after(error).await?;
        }
    }

    pub async fn patch(&self, patch: &Patch) -> anyhow::Result<()> {
        let change = |live: &Value| {
            match patch.check(live) {
                // What differs may be our own write, whose reply was lost.
                Err(_) if patch.is_applied(live) => return Ok(None),
                checked => checked?,
            }
            Ok(Some(match &patch.change {
                Mutation::MergePatch(body) => Mutation::MergePatch(guarded(body.clone(), live)),
                Mutation::JsonPatch(operations) => {
                    let version =
                        json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()});
                    Mutation::JsonPatch(operations.items("").iter().cloned().chain([version]).collect())
                }
                other @ (Mutation::Create(_) | Mutation::Replace(_) | Mutation::Apply(_) | Mutation::Delete { .. }) => {
                    other.clone()
                }
            }))
        };
        if self.rewrite(&patch.address, &patch.manager, change).await? { Ok(()) } else { Err(Outdated::Deleted.into()) }
    }

    pub async fn delete(&self, address: &Address, version: &Version) -> anyhow::Result<()> {
        let change = |live: &Value| {
            if live.uid() == version.uid && is_terminating(live) {
                return Ok(None);
            }
            version.check(live)?;
            Ok(Some(Mutation::Delete { uid: version.uid.clone(), resource_version: live.resource_version().into() }))
        };
        self.rewrite(address, Write::MANAGER, change).await?;
        Ok(())
    }
}

/// What a guard objects to may be our own earlier try, if its reply was lost.
fn doubted(refusal: anyhow::Error, tries: &Tries) -> anyhow::Error {
    match tries.doubt() {
        Some(error) => anyhow::Error::from(error.clone()).context(format!("{refusal}, after a try that failed")),
        None => refusal,
    }
}
