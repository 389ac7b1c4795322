//! Writes Helm records.

use std::time::Duration;

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::state::{OpenRecord, Run};
use crate::action::journal::RUN_ANNOTATION;
use crate::action::op::NewRecord;
use crate::action::version::Outdated;
use crate::cluster::{Mutation, Resource};
use crate::helm::{Driver, RecordMeta, Status, decode, encode};
use crate::json::Json;

/// How long to keep trying to end a pending record after a failure. It blocks every upgrade, but the user is waiting.
const ENDING_LIMIT: Duration = Duration::from_secs(20);

fn with_body(mut stored: Value, driver: Driver, body: &Value) -> Value {
    stored.put(&["data", "release"], encode(driver, body));
    stored.put(&["metadata", "labels", "status"], body.text("info.status"));
    stored
}

fn modified(stored: &Value, driver: Driver, body: &Value) -> Mutation {
    let mut stored = with_body(stored.clone(), driver, body);
    stored.take_out(&["metadata", "labels", "createdAt"]);
    stored.put(&["metadata", "labels", "modifiedAt"], Timestamp::now().as_second().to_string());
    Mutation::Replace(stored)
}

impl Run<'_> {
    pub async fn open_record(&mut self, record: &NewRecord) -> anyhow::Result<()> {
        let NewRecord { key, address, labels, body, manager } = record;
        let now = Timestamp::now();
        let mut body = body.clone();
        body.put(&["info", "last_deployed"], now.to_string());
        let metadata = json!({
            "name": address.name,
            "namespace": address.namespace,
            "labels": labels,
            "annotations": {RUN_ANNOTATION: self.id},
        });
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
        let stored = with_body(stored, key.driver, &body);
        let revision = body.at("version").clone();
        // This is noted before the write, because a reply can be lost after the record was stored.
        self.record = Some(OpenRecord { key: key.clone(), address: address.clone(), manager: manager.into(), body });
        let is_created = self.create(address, &stored, manager, |stored| self.has_written(stored)).await?;
        if !is_created {
            bail!("someone else wrote revision {revision} first, so this rollback has not begun");
        }
        Ok(())
    }

    fn has_written(&self, stored: &Value) -> bool {
        stored.annotation(RUN_ANNOTATION) == Some(&self.id)
    }

    /// Stores the open record's body with this status. False if the record there is not this run's pending one.
    async fn save_record(&self, status: Status, description: Option<&str>) -> anyhow::Result<bool> {
        #[derive(Debug, thiserror::Error)]
        #[error("not ours")]
        struct NotOurs;

        let Some(open) = &self.record else { return Ok(false) };
        let mut body = open.body.clone();
        body.put(&["info", "status"], status.name());
        if let Some(description) = description {
            body.put(&["info", "description"], description);
        }
        let change = |stored: &Value| {
            if !self.has_written(stored) {
                return Err(NotOurs.into());
            }
            let current = Status::parse(stored.label("status").unwrap_or_default());
            if current.is_pending() {
                Ok(Some(modified(stored, open.key.driver, &body)))
            } else if current == status {
                Ok(None)
            } else {
                Err(NotOurs.into())
            }
        };
        match self.rewrite_last_seen(&open.address, &open.manager, change).await {
            Err(error) if error.is::<NotOurs>() => Ok(false),
            saved => saved,
        }
    }

    /// Saves the open record, if there is one. It is also the lock, so losing it ends the run.
    pub async fn update_record(&self, status: Status) -> anyhow::Result<()> {
        if self.record.is_none() {
            return Ok(());
        }
        let is_saved = self.save_record(status, None).await?;
        if !is_saved {
            bail!("someone else ended or removed the pending revision");
        }
        Ok(())
    }

    pub async fn close_record(&mut self) -> anyhow::Result<()> {
        self.update_record(Status::Deployed).await?;
        self.record = None;
        Ok(())
    }

    /// Marks the open record failed, if there is one, and says what became of it.
    pub async fn fail_record(&self, error: &str) -> Option<String> {
        let open = self.record.as_ref()?;
        let revision = open.body.at("version");
        let description = format!("Rollback \"{}\" failed: {error}", open.body.text("name"));
        let saved = tokio::time::timeout(ENDING_LIMIT, self.save_record(Status::Failed, Some(&description))).await;
        match saved.unwrap_or_else(|_| Err(anyhow!("no answer"))) {
            Ok(true) => Some(format!("revision {revision} is marked failed; run the rollback again to finish it")),
            Ok(false) => None,
            Err(error) => Some(format!(
                "revision {revision} may be left pending ({error}); run the rollback again from this machine to \
                finish it"
            )),
        }
    }

    pub async fn set_status(
        &self,
        record: &RecordMeta,
        status: Status,
        description: Option<&str>,
        manager: &str,
    ) -> anyhow::Result<()> {
        let change = |stored: &Value| {
            if stored.uid() != record.uid {
                return Err(Outdated::Replaced.into());
            }
            let (mut body, _) = decode(record.key.driver, stored.text("data.release"))?;
            let current = Status::parse(body.text("info.status"));
            if current == status && stored.label("status") == Some(status.name()) {
                return Ok(None);
            }
            if status == Status::Failed && !current.is_in_flight() {
                return Err(anyhow!("it ended by itself just now, as {}", body.text("info.status")));
            }
            body.put(&["info", "status"], status.name());
            if let Some(description) = description {
                body.put(&["info", "description"], description);
            }
            Ok(Some(modified(stored, record.key.driver, &body)))
        };
        self.rewrite_last_seen(&record.address(), manager, change).await?;
        Ok(())
    }
}
