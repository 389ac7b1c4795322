//! Stands in for the Helm upgrade that helm-controller runs.

use std::sync::Arc;

use anyhow::Context as _;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::api::Api;
use super::workloads::Workloads;
use crate::flux::{Behaviour, HelmRelease};
use crate::helm::{ChartRef, Driver, Object, Record, Status, encode};
use crate::json::{Json, merge_patch, same};
use crate::k8s::{MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE};
use crate::render::{RenderJob, Renderer, Settings, from_record};
use crate::store::read_live;
use crate::text::stamp;

pub struct Upgrade<'a> {
    pub api: &'a Api,
    pub renderer: &'a Renderer,
    pub workloads: &'a Workloads,
    pub hr: &'a HelmRelease,
    /// Oldest first.
    pub history: &'a [Arc<Record>],
    pub values: Value,
}

impl Upgrade<'_> {
    pub fn repeats(&self, record: &Record) -> bool {
        same(&self.values, record.values()) && self.has_wanted_chart(record)
    }

    fn has_wanted_chart(&self, record: &Record) -> bool {
        self.hr.pinned_version().is_none_or(|wanted| wanted == ChartRef::of(record).version)
    }

    pub async fn run(&self) -> anyhow::Result<()> {
        let newest = self.history.last().context("the release has no revision")?;
        let earlier = self.history.iter().rfind(|record| self.repeats(record));
        let mut body = match earlier {
            Some(earlier) => earlier.body.clone(),
            None => self.render(newest).await?,
        };
        let has_broken_pods = self.apply(newest, &Record::new(newest.meta.clone(), body.clone(), 0)).await?;
        let failed = earlier.filter(|earlier| earlier.status() == Status::Failed && has_broken_pods);
        let (status, description) = match failed {
            Some(failed) => (Status::Failed, failed.description()),
            None => (Status::Deployed, "Upgrade complete"),
        };
        let info = json!({"status": status, "last_deployed": stamp(Timestamp::now()), "description": description});
        json_patch::merge(&mut body, &json!({"version": newest.revision() + 1, "info": info}));
        self.store(&body).await?;
        self.report(&body).await
    }

    /// Without helm there is nothing to render with, so the new values are recorded over the same manifest.
    async fn render(&self, newest: &Arc<Record>) -> anyhow::Result<Value> {
        let base = self.history.iter().rfind(|record| self.has_wanted_chart(record)).unwrap_or(newest);
        let mut body = base.body.clone();
        body.put(&["config"], self.values.clone());
        if let Some(version) = self.hr.pinned_version() {
            body.put(&["chart", "metadata", "version"], version);
        }
        let job = RenderJob {
            chart: from_record(&Arc::new(Record::new(base.meta.clone(), body.clone(), 0))).await?.chart,
            release: newest.meta.key.name.clone(),
            namespace: newest.namespace().into(),
            values: self.values.clone(),
            integers: Vec::new(),
            revision: newest.revision() + 1,
            settings: Settings::of(Some(self.hr), &Behaviour::default(), Some(newest)),
            deployed: Some(newest.clone()),
            helm_release: Some(self.hr.object()),
            upcoming_kinds: Vec::new(),
            time_zone: "UTC",
        };
        if let (Ok(rendered), _) = self.renderer.render(&job).await.into_unredacted() {
            body.put(&["manifest"], rendered.record.body.text("manifest"));
        }
        Ok(body)
    }

    /// Changes only what differs between the two manifests, so drift stays. Returns whether pods will break.
    async fn apply(&self, old: &Record, new: &Record) -> anyhow::Result<bool> {
        let client = &self.api.client;
        let mut has_broken_pods = false;
        for object in &new.manifest().objects {
            let Some(mut found) = read_live(client, object).await? else {
                self.api.create(marked(object, new)).await?;
                continue;
            };
            let before = old.manifest().find(&object.id).map_or(&Value::Null, |before| &before.body);
            let patch = merge_patch(before, &object.body);
            json_patch::merge(&mut found.live, &patch);
            has_broken_pods |= self.workloads.would_break(&found.live);
            if !same(before, &object.body) {
                self.api.patch(&found.address, patch).await?;
            }
        }
        for object in old.manifest().objects.iter().filter(|object| new.manifest().find(&object.id).is_none()) {
            if let Some(found) = read_live(client, object).await? {
                self.api.delete(&found.address).await?;
            }
        }
        Ok(has_broken_pods)
    }

    async fn store(&self, body: &Value) -> anyhow::Result<()> {
        let (name, revision) = (body.text("name"), body.at("version"));
        let mut secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "helm.sh/release.v1",
            "metadata": {
                "name": format!("sh.helm.release.v1.{name}.v{revision}"),
                "namespace": self.hr.wanted.storage_namespace,
                "labels": {"owner": "helm", "name": name, "version": revision.to_string()},
                "managedFields": [{
                    "manager": "helm-controller",
                    "operation": "Update",
                    "time": body.at("info.last_deployed"),
                    "fieldsV1": {"f:data": {"f:release": {}}, "f:type": {}},
                }],
            },
        });
        json_patch::merge(&mut secret, &record_fields(body));
        self.api.create(secret).await?;

        // The new revision takes one of the places.
        let kept = (self.hr.max_history as usize).saturating_sub(1);
        for (age, record) in self.history.iter().rev().enumerate() {
            if age >= kept {
                self.api.delete(&record.meta.address()).await?;
            } else if record.status() == Status::Deployed && body.text("info.status") == Status::Deployed.name() {
                let mut superseded = record.body.clone();
                superseded.put(&["info", "status"], Status::Superseded.name());
                self.api.patch(&record.meta.address(), record_fields(&superseded)).await?;
            }
        }
        Ok(())
    }

    async fn report(&self, body: &Value) -> anyhow::Result<()> {
        let live = self.api.client.get(&self.hr.address).await?.unwrap_or_default();
        let Some(mut entry) = live.items("status.history").first().cloned() else {
            return self.api.patch_status(&self.hr.address, json!({"lastReleaseRevision": body.at("version")})).await;
        };
        let (chart, now) = (body.at("chart.metadata"), body.at("info.last_deployed"));
        let news = json!({
            "version": body.at("version"),
            "status": body.at("info.status"),
            "lastDeployed": now,
            "chartVersion": chart.at("version"),
        });
        json_patch::merge(&mut entry, &news);
        let mut status = json!({"history": [entry], "lastAttemptedRevision": chart.at("version")});
        // A failure is the one that the conditions already tell of.
        if body.text("info.status") == Status::Deployed.name() {
            let message = format!(
                "Helm upgrade succeeded for release {}/{}.v{} with chart {}@{}",
                body.text("namespace"),
                body.text("name"),
                body.at("version"),
                chart.text("name"),
                chart.text("version")
            );
            let conditions = ["Ready", "Released"].map(|kind| {
                json!({
                    "type": kind,
                    "status": "True",
                    "reason": "UpgradeSucceeded",
                    "message": message,
                    "lastTransitionTime": now,
                })
            });
            status.put(&["conditions"], Value::from_iter(conditions));
            status.put(&["failures"], Value::Null);
            status.put(&["upgradeFailures"], Value::Null);
        }
        self.api.patch_status(&self.hr.address, status).await
    }
}

/// An object of a manifest, as Helm creates it.
fn marked(object: &Object, record: &Record) -> Value {
    let mut body = object.body.clone();
    body.put(&["metadata", "namespace"], object.id.namespace.as_str());
    body.put(&["metadata", "labels", MANAGED_BY], "Helm");
    body.put(&["metadata", "annotations", RELEASE_NAME], record.meta.key.name.as_str());
    body.put(&["metadata", "annotations", RELEASE_NAMESPACE], record.namespace());
    body
}

/// The fields of a record's Secret that follow from its body.
fn record_fields(body: &Value) -> Value {
    json!({
        "metadata": {"labels": {"status": body.text("info.status")}},
        "data": {"release": encode(Driver::Secret, body)},
    })
}
