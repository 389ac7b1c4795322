//! The guarded writes that steps are made of. After a lost reply, each reads back to learn what happened.

use anyhow::{anyhow, bail};
use serde_json::{Value, json};

use super::Run;
use crate::action::apply::guarded;
use crate::action::keep::has_keep_policy;
use crate::action::retry::Tries;
use crate::cluster::{Address, Change, Write};
use crate::helm::RELEASE_NAME;
use crate::json::Json;

impl Run<'_> {
    /// Reads the object, makes a write that holds only for that very version, and starts over if another write got in.
    /// `change` gives `None` if there is nothing left to do. Returns false if the object is gone.
    pub(super) async fn rewrite(
        &self,
        address: &Address,
        manager: &str,
        change: impl Fn(&Value) -> anyhow::Result<Option<Change>>,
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
    pub(super) async fn create(
        &self,
        address: &Address,
        object: &Value,
        manager: &str,
        is_ours: impl Fn(&Value) -> bool,
    ) -> anyhow::Result<bool> {
        let (client, mut tries) = (self.context.client(), Tries::default());
        loop {
            let Err(error) = client.write(&Write::new(address, Change::Create(object.clone())).by(manager)).await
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

    pub(super) async fn patch(
        &self,
        address: &Address,
        uid: &str,
        generation: Option<i64>,
        change: &Change,
        manager: &str,
    ) -> anyhow::Result<()> {
        let guard = |live: &Value| {
            expect_uid(live, uid)?;
            if generation.is_some_and(|generation| live.int("metadata.generation").unwrap_or_default() != generation) {
                bail!("its spec changed just now");
            }
            Ok(Some(match change {
                Change::MergePatch(patch) => Change::MergePatch(guarded(patch.clone(), live)),
                Change::JsonPatch(patch) => {
                    let version =
                        json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()});
                    Change::JsonPatch(patch.items("").iter().cloned().chain([version]).collect())
                }
                other => other.clone(),
            }))
        };
        self.rewrite(address, manager, guard).await?.then_some(()).ok_or_else(|| anyhow!("it was deleted just now"))
    }

    pub(super) async fn delete(&self, address: &Address, uid: &str, stamp: Option<&str>) -> anyhow::Result<()> {
        let guard = |live: &Value| {
            expect_uid(live, uid)?;
            if live.annotation(RELEASE_NAME) != stamp {
                bail!("another release adopted it just now");
            } else if has_keep_policy(live) {
                bail!("it has been given Helm's keep policy");
            }
            Ok(Some(Change::Delete { uid: uid.into(), resource_version: live.resource_version().into() }))
        };
        self.rewrite(address, Write::MANAGER, guard).await.map(drop)
    }
}

/// What a guard objects to may be our own earlier try, if its reply was lost.
fn doubted(refusal: anyhow::Error, tries: &Tries) -> anyhow::Error {
    match tries.doubt() {
        Some(error) => anyhow::Error::from(error.clone()).context(format!("{refusal}, after a try that failed")),
        None => refusal,
    }
}

pub fn expect_uid(live: &Value, uid: &str) -> anyhow::Result<()> {
    (live.uid() == uid)
        .then_some(())
        .ok_or_else(|| anyhow!("it was replaced by another object of the same name just now"))
}
