//! Writes Helm records.

use std::time::Duration;

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::step::expect_uid;
use super::{RUN_ANNOTATION, Run};
use crate::cluster::{Address, Change, Resource, Write};
use crate::helm::{Driver, RecordMeta, Status, StorageKey, decode, encode};
use crate::json::Json;

/// A pending record blocks every upgrade, so ending one is worth several tries.
const FAIL_TRIES: u32 = 5;

pub struct OpenRecord {
    address: Address,
    driver: Driver,
    manager: String,
    pub body: Value,
}

fn with_body(mut stored: Value, driver: Driver, body: &Value) -> Value {
    stored.put(&["data", "release"], encode(driver, body));
    stored.put(&["metadata", "labels", "status"], body.text("info.status"));
    stored
}

fn modified(stored: &Value, driver: Driver, body: &Value) -> Change {
    let mut stored = with_body(stored.clone(), driver, body);
    stored.take_out(&["metadata", "labels", "createdAt"]);
    stored.put(&["metadata", "labels", "modifiedAt"], Timestamp::now().as_second().to_string());
    Change::Replace(stored)
}

impl Run<'_> {
    pub(super) async fn open_record(
        &mut self,
        key: &StorageKey,
        address: &Address,
        labels: &Value,
        body: &Value,
        manager: &str,
    ) -> anyhow::Result<()> {
        let (mut body, now) = (body.clone(), Timestamp::now());
        body.put(&["info", "last_deployed"], now.to_string());
        let metadata = json!({"name": address.name, "namespace": address.namespace, "labels": labels, "annotations": {RUN_ANNOTATION: self.id}});
        let mut stored = json!({"apiVersion": "v1", "kind": address.resource.kind, "metadata": metadata});
        for (label, value) in [
            ("name", key.name.clone()),
            ("owner", "helm".into()),
            ("version", body.at("version").to_string()),
            ("createdAt", now.as_second().to_string()),
        ] {
            stored.put(&["metadata", "labels", label], value);
        }
        if address.resource == Resource::SECRET {
            stored.put(&["type"], "helm.sh/release.v1");
        }
        let create = Write::new(address, Change::Create(with_body(stored, key.driver, &body))).by(manager);
        // Noted first: a reply can be lost after the record was stored.
        self.record = Some(OpenRecord { address: address.clone(), driver: key.driver, manager: manager.into(), body });
        match self.context.client().write(&create).await {
            Err(error) if error.is_conflict() => {
                bail!("someone else took that revision first, and is changing this release right now")
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    /// Stores the open record's body with this status. False if the record there is not this run's pending one.
    pub(super) async fn save_record(&self, status: Status, description: Option<String>) -> anyhow::Result<bool> {
        #[derive(Debug, thiserror::Error)]
        #[error("not ours")]
        struct NotOurs;

        let Some(open) = &self.record else { return Ok(false) };
        let mut body = open.body.clone();
        body.put(&["info", "status"], status.name());
        description.inspect(|description| body.put(&["info", "description"], description.as_str()));
        let change = |stored: &Value| {
            let is_ours = stored.annotation(RUN_ANNOTATION) == Some(&self.id)
                && Status::parse(stored.label("status").unwrap_or_default()).is_pending();
            if is_ours { Ok(modified(stored, open.driver, &body)) } else { Err(NotOurs.into()) }
        };
        match self.rewrite(&open.address, &open.manager, change).await {
            Err(error) if error.is::<NotOurs>() => Ok(false),
            saved => saved,
        }
    }

    pub(super) async fn close_record(&mut self) -> anyhow::Result<()> {
        if !self.save_record(Status::Deployed, None).await? {
            bail!("someone else ended or removed the pending revision");
        }
        self.record = None;
        Ok(())
    }

    /// Marks the open record failed, if there is one, and says what became of it.
    pub(super) async fn fail_record(&self, error: &str) -> Option<String> {
        let open = self.record.as_ref()?;
        let (revision, mut tries) = (open.body.at("version"), 0);
        loop {
            match self
                .save_record(Status::Failed, Some(format!("Rollback \"{}\" failed: {error}", open.body.text("name"))))
                .await
            {
                Ok(was_ours) => {
                    return was_ours
                        .then(|| format!("revision {revision} is marked failed; run the rollback again to finish it"));
                }
                Err(error) if tries == FAIL_TRIES => {
                    return Some(format!(
                        "revision {revision} may be left pending ({error}); running the rollback again from here takes it over"
                    ));
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(100 << tries)).await,
            }
            tries += 1;
        }
    }

    pub(super) async fn set_status(
        &self,
        record: &RecordMeta,
        status: Status,
        description: Option<&str>,
        manager: &str,
    ) -> anyhow::Result<()> {
        let change = |stored: &Value| {
            expect_uid(stored, &record.uid)?;
            let (mut body, _) = decode(record.key.driver, stored.text("data.release"))?;
            if status == Status::Failed && !Status::parse(body.text("info.status")).is_in_flight() {
                return Err(anyhow!("it ended by itself just now, as {}", body.text("info.status")));
            }
            body.put(&["info", "status"], status.name());
            description.inspect(|description| body.put(&["info", "description"], *description));
            Ok(modified(stored, record.key.driver, &body))
        };
        self.rewrite(&record.address(), manager, change).await.map(drop)
    }
}
