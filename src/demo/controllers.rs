//! Stand-ins for what a real cluster does by itself: finish Jobs, roll pods, answer requests, and keep a loop going.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::action::PROBE;
use crate::cluster::{Address, Change, Client, Read, Resource, Selector, Write};
use crate::diff::live::Compared;
use crate::fleet::{read_desired, read_live};
use crate::flux::{FORCE_AT, Family, Generation, HelmRelease, Kustomization, REQUESTED_AT, SourceKey};
use crate::helm::{Driver, Record, RecordMeta, Status, encode, workload};
use crate::json::{Json, same};
use crate::text::stamp;

const PACE: Duration = Duration::from_millis(400);
/// How often the old controller answers drift with an upgrade.
const LOOP_SECONDS: i64 = 15;

pub async fn run(client: Client, keeps_looping: bool) {
    let demo = Demo { client, started: Timestamp::now() };
    loop {
        tokio::time::sleep(PACE).await;
        // An action may get in between a read and a write, and then the next round does it.
        demo.round(keeps_looping).await.ok();
    }
}

struct Demo {
    client: Client,
    started: Timestamp,
}

impl Demo {
    async fn patch(&self, address: &Address, patch: Value) -> anyhow::Result<()> {
        Ok(self.client.write(&Write::new(address, Change::MergePatch(patch))).await.map(drop)?)
    }

    async fn delete(&self, address: &Address) -> anyhow::Result<()> {
        Ok(self
            .client
            .write(&Write::new(address, Change::Delete { uid: String::new(), resource_version: String::new() }))
            .await
            .map(drop)?)
    }

    async fn all(&self, group: &str, kind: &str) -> anyhow::Result<Vec<(Address, Value)>> {
        let Ok(resource) = self.client.newest_resource(group, kind).await else { return Ok(Vec::new()) };
        Ok(self
            .client
            .list(&resource.all())
            .await?
            .into_iter()
            .map(|object| (resource.at(object.namespace(), object.name()), object))
            .collect())
    }

    async fn round(&self, keeps_looping: bool) -> anyhow::Result<()> {
        for (address, _) in self.all("batch", "Job").await?.iter().filter(|(_, job)| job.at("status").is_null()) {
            self.patch(
                address,
                json!({"status": {"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}}),
            )
            .await?;
        }
        for (address, live) in [self.all("apps", "Deployment").await?, self.all("apps", "StatefulSet").await?].concat()
        {
            if live.int("status.observedGeneration") < live.int("metadata.generation") || live.at("status").is_null() {
                self.roll(&address, &live).await?;
            }
        }
        for kind in SourceKey::KINDS {
            for (address, source) in self.all(SourceKey::GROUP, kind).await? {
                self.answer(&address, &source).await?;
            }
        }
        for (address, kustomization) in self.all(Kustomization::GROUP, "Kustomization").await? {
            self.sync(&address, &kustomization).await?;
        }
        for (address, object) in self.all(Family::Flux.group(), "HelmRelease").await? {
            self.reconcile(&HelmRelease::new(&address.resource, &object, Default::default()), &object, keeps_looping)
                .await?;
            self.answer(&address, &object).await?;
        }
        self.sync_legacy().await
    }

    async fn roll(&self, address: &Address, live: &Value) -> anyhow::Result<()> {
        let pods = Resource::POD.all().within(&address.namespace).labelled(Selector::text_of(live.at("spec.selector")));
        for pod in self.client.list(&pods).await? {
            let address = Resource::POD.at(pod.namespace(), pod.name());
            if workload::images(&pod).eq(workload::images(live)) {
                self.patch(&address, json!({"metadata": {"creationTimestamp": stamp(Timestamp::now())}})).await?
            } else {
                self.delete(&address).await?
            }
        }
        let wanted = live.int("spec.replicas").unwrap_or(1);
        let counts = json!({"observedGeneration": live.at("metadata.generation"), "replicas": wanted, "readyReplicas": wanted, "updatedReplicas": wanted, "conditions": null});
        self.patch(address, json!({"status": counts})).await
    }

    async fn answer(&self, address: &Address, object: &Value) -> anyhow::Result<()> {
        match object.annotation(REQUESTED_AT).filter(|token| *token != object.text("status.lastHandledReconcileAt")) {
            Some(token) => self.patch(address, json!({"status": {"lastHandledReconcileAt": token}})).await,
            None => Ok(()),
        }
    }

    /// The demo's Git never changes, so a sync only shows that it has run.
    async fn sync(&self, address: &Address, kustomization: &Value) -> anyhow::Result<()> {
        if kustomization.annotation(REQUESTED_AT).is_none() {
            return Ok(());
        }
        for (address, object) in self.all(Family::Flux.group(), "HelmRelease").await? {
            if object.annotation(PROBE).is_some() {
                self.patch(&address, json!({"metadata": {"annotations": {PROBE: null}}})).await?;
            }
        }
        let applied = kustomization.at("status.lastAppliedRevision");
        if kustomization.at("status.lastAttemptedRevision") != applied {
            self.patch(address, json!({"status": {"lastAttemptedRevision": applied}})).await?;
        }
        self.answer(address, kustomization).await
    }

    /// It has no charts to render, so an upgrade here records the new values over the same manifest.
    async fn reconcile(&self, hr: &HelmRelease, object: &Value, keeps_looping: bool) -> anyhow::Result<()> {
        let is_asked =
            object.annotation(REQUESTED_AT).is_some_and(|token| token != object.text("status.lastHandledReconcileAt"));
        let is_changed = hr.observed_version >= 0 && hr.observed_version < hr.spec_version;
        if is_changed {
            self.patch(&hr.address, json!({"status": {"observedGeneration": hr.spec_version}})).await?;
        }
        let may_loop = keeps_looping && hr.generation == Generation::Old;
        if hr.is_suspended() || !hr.is_ready() || !(is_asked || is_changed || may_loop) {
            return Ok(());
        }
        let query = Driver::Secret
            .query()
            .within(&hr.wanted.storage_namespace)
            .labelled(format!("owner=helm,name={}", hr.wanted.release));
        let mut records: Vec<RecordMeta> = self
            .client
            .list_text(&query)
            .await?
            .items
            .iter()
            .filter_map(|text| RecordMeta::parse(Driver::Secret, text))
            .collect();
        records.sort_by_key(|meta| meta.revision);
        let Some(meta) = records.last() else { return Ok(()) };
        let newest = Record::parse(meta.clone(), &self.client.get_text(&meta.address(), &Read::Fresh).await?)?;
        let values = read_desired(&self.client, hr, None, false).await.values;
        let is_due =
            newest.deployed_at().is_some_and(|time| Timestamp::now().as_second() - time.as_second() >= LOOP_SECONDS);
        let is_forced = is_asked && object.annotation(FORCE_AT) == object.annotation(REQUESTED_AT);
        if is_forced
            || ((is_asked || is_changed) && !same(&values, newest.values()))
            || (may_loop && is_due && self.has_drifted(&newest).await?)
        {
            self.upgrade(hr, object, &newest, values).await?;
            for old in records.iter().rev().skip((hr.max_history as usize).saturating_sub(1)) {
                self.delete(&old.address()).await?;
            }
        }
        Ok(())
    }

    async fn has_drifted(&self, record: &Record) -> anyhow::Result<bool> {
        for object in &record.manifest().objects {
            let live = read_live(&self.client, object).await?.map(|(_, live)| live);
            if Compared::new(object, live.as_ref(), &[]).is_some_and(|compared| compared.has_drifted()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn upgrade(&self, hr: &HelmRelease, object: &Value, newest: &Record, values: Value) -> anyhow::Result<()> {
        let (key, revision, now) = (&newest.meta.key, newest.revision() + 1, stamp(Timestamp::now()));
        let stored = |body: &Value| json!({"metadata": {"labels": {"status": body.text("info.status")}}, "data": {"release": encode(Driver::Secret, body)}});
        let mut body = newest.body.clone();
        body.put(&["info", "status"], Status::Superseded.name());
        let superseded = stored(&body);
        json_patch::merge(
            &mut body,
            &json!({"version": revision, "info": {"status": Status::Deployed, "last_deployed": now, "description": "Upgrade complete"}}),
        );
        body.put(&["config"], values);
        let address = Resource::SECRET.at(&key.namespace, &format!("sh.helm.release.v1.{}.v{revision}", key.name));
        let metadata = json!({"name": address.name, "namespace": address.namespace, "labels": {"owner": "helm", "name": key.name, "version": revision.to_string()}});
        let mut secret =
            json!({"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "metadata": metadata});
        json_patch::merge(&mut secret, &stored(&body));
        self.client.write(&Write::new(&address, Change::Create(secret))).await?;
        self.patch(&newest.meta.address(), superseded).await?;
        let status = object.items("status.history").first().cloned().map_or_else(
            || json!({"lastReleaseRevision": revision}),
            |mut snapshot| {
                json_patch::merge(&mut snapshot, &json!({"version": revision, "lastDeployed": now}));
                json!({"history": [snapshot]})
            },
        );
        self.patch(&hr.address, json!({"status": status})).await
    }

    async fn sync_legacy(&self) -> anyhow::Result<()> {
        for (address, object) in self.all(Family::Legacy.group(), "HelmRelease").await? {
            let Some(asked) =
                object.annotation(REQUESTED_AT).and_then(crate::json::parse_time).filter(|asked| *asked > self.started)
            else {
                continue;
            };
            let event = Resource::EVENT.at(&address.namespace, &format!("{}.{}", address.name, asked.as_millisecond()));
            let about = json!({"apiVersion": object.at("apiVersion"), "kind": "HelmRelease", "name": address.name});
            let body = json!({
                "apiVersion": "v1", "kind": "Event", "metadata": {"name": event.name, "namespace": event.namespace}, "involvedObject": about,
                "reason": "ReleaseSynced", "message": "managed release synchronized", "lastTimestamp": stamp(Timestamp::now()),
            });
            if self.client.get(&event).await?.is_none() {
                self.client.write(&Write::new(&event, Change::Create(body))).await?;
            }
        }
        Ok(())
    }
}
