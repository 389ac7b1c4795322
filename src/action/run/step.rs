//! Carries out one operation.

use anyhow::{anyhow, bail};
use serde_json::{Value, json};

use super::Run;
use crate::action::apply::{CONFLICT_RETRIES, guarded};
use crate::action::op::Op;
use crate::cluster::{Address, Change, Write};
use crate::helm::RELEASE_NAME;
use crate::json::Json;

impl Run<'_> {
    /// Returns what came of it, when there is more to say than the plan did.
    pub(super) async fn perform(&mut self, op: &Op) -> anyhow::Result<Option<String>> {
        let client = self.context.client();
        match op {
            Op::Nothing => {}
            Op::Patch { address, uid, generation, change, manager } => {
                self.patch(address, uid, *generation, change, manager).await?
            }
            Op::Create { address, object } => {
                drop(client.write(&Write::new(address, Change::Create(object.clone()))).await?)
            }
            Op::Apply(apply) => apply.run(client).await?,
            Op::Delete { address, uid, stamp } => self.delete(address, uid, stamp.as_deref()).await?,
            Op::Hook(hook) => self.run_hook(hook).await?,
            Op::OpenRecord { key, address, labels, body, manager } => {
                self.open_record(key, address, labels, body, manager).await?
            }
            Op::CloseRecord(_) => self.close_record().await?,
            Op::SetStatus { record, status, description, manager } => {
                self.set_status(record, *status, description.as_deref(), manager).await?
            }
            Op::AwaitIdle { address, key } => return self.await_idle(address, key).await.map(Some),
            Op::AwaitAnswer { address, generation, handled_before, forced_after } => {
                return self.await_answer(address, *generation, handled_before, *forced_after).await.map(Some);
            }
            Op::AwaitRollout(addresses) => self.await_rollout(addresses).await?,
        }
        Ok(None)
    }

    /// Reads the object, makes a write that holds only for that very version, and starts over if another write got in.
    /// Returns false if the object is gone.
    pub(super) async fn rewrite(
        &self,
        address: &Address,
        manager: &str,
        change: impl Fn(&Value) -> anyhow::Result<Change>,
    ) -> anyhow::Result<bool> {
        let mut tries = 0;
        loop {
            let Some(live) = self.context.client().get(address).await? else { return Ok(false) };
            match self.context.client().write(&Write::new(address, change(&live)?).by(manager)).await {
                Err(error) if error.is_conflict() && tries < CONFLICT_RETRIES => tries += 1,
                Err(error) if error.is_not_found() => return Ok(false),
                outcome => return Ok(outcome.map(|_| true)?),
            }
        }
    }

    async fn patch(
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
                bail!("someone changed its spec just now");
            }
            Ok(match change {
                Change::MergePatch(patch) => Change::MergePatch(guarded(patch.clone(), live)),
                Change::JsonPatch(patch) => {
                    let version =
                        json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()});
                    Change::JsonPatch(patch.items("").iter().cloned().chain([version]).collect())
                }
                other => other.clone(),
            })
        };
        self.rewrite(address, manager, guard).await?.then_some(()).ok_or_else(|| anyhow!("it was deleted just now"))
    }

    async fn delete(&self, address: &Address, uid: &str, stamp: Option<&str>) -> anyhow::Result<()> {
        let guard = |live: &Value| {
            expect_uid(live, uid)?;
            if live.annotation(RELEASE_NAME) != stamp {
                bail!("another release adopted it just now");
            }
            Ok(Change::Delete { uid: uid.into(), resource_version: live.resource_version().into() })
        };
        self.rewrite(address, Write::MANAGER, guard).await.map(drop)
    }
}

pub fn expect_uid(live: &Value, uid: &str) -> anyhow::Result<()> {
    (live.uid() == uid)
        .then_some(())
        .ok_or_else(|| anyhow!("it was replaced by another object of the same name just now"))
}
