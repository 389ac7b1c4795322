//! Stand-ins for the controllers of a real cluster. They finish Jobs, roll out pods, acknowledge reconcile requests
//! and keep one release in an upgrade loop.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::action::PROBE;
use crate::cluster::{Address, Client, Mutation, Read, Resource, Selector, Write};
use crate::diff::live::Compared;
use crate::flux::{DriftRules, FORCE_AT, Family, HelmRelease, Kustomization, REQUESTED_AT, SourceKey};
use crate::helm::{Driver, Record, RecordMeta, Status, encode};
use crate::json::{Json, parse_time, same};
use crate::k8s::workload;
use crate::store::{read_desired, read_live};
use crate::text::stamp;

const ROUND_INTERVAL: Duration = Duration::from_millis(400);
/// How often the old controller answers drift with an upgrade.
const LOOP_SECONDS: i64 = 15;

pub async fn run(client: Client, keeps_looping: bool) {
    let controllers = Controllers { client, keeps_looping, started: Timestamp::now() };
    loop {
        tokio::time::sleep(ROUND_INTERVAL).await;
        // A round fails if an action changes an object between a read and a write. The next round makes up for it.
        let _ = controllers.run_round().await;
    }
}

struct Controllers {
    client: Client,
    keeps_looping: bool,
    started: Timestamp,
}

impl Controllers {
    async fn run_round(&self) -> anyhow::Result<()> {
        self.finish_jobs().await?;
        self.roll_out_workloads().await?;
        for kind in SourceKey::KINDS {
            for (address, source) in self.list(SourceKey::GROUP, kind).await? {
                self.acknowledge_request(&address, &source).await?;
            }
        }
        for (address, kustomization) in self.list(Kustomization::GROUP, "Kustomization").await? {
            self.sync_kustomization(&address, &kustomization).await?;
        }
        for (address, object) in self.list(Family::Flux.group(), "HelmRelease").await? {
            let hr = HelmRelease::new(&address.resource, &object);
            self.reconcile(&hr, &object).await?;
            self.acknowledge_request(&address, &object).await?;
        }
        for (address, object) in self.list(Family::Legacy.group(), "HelmRelease").await? {
            self.sync_legacy(&address, &object).await?;
        }
        Ok(())
    }

    async fn finish_jobs(&self) -> anyhow::Result<()> {
        for (address, job) in self.list("batch", "Job").await? {
            if job.at("status").is_null() {
                let status = json!({"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]});
                self.patch_status(&address, status).await?;
            }
        }
        Ok(())
    }

    async fn roll_out_workloads(&self) -> anyhow::Result<()> {
        for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
            for (address, live) in self.list("apps", kind).await? {
                let is_new = live.at("status").is_null();
                let is_changed = live.int("status.observedGeneration") < live.int("metadata.generation");
                if is_new || is_changed {
                    self.roll_out(&address, &live).await?;
                }
            }
        }
        Ok(())
    }

    /// Restarts the pods that run the workload's images, and deletes the others. A restart cures no crash, so the
    /// workload is as ready as the pods that remain.
    async fn roll_out(&self, address: &Address, live: &Value) -> anyhow::Result<()> {
        let selector = Selector::text_of(live.at("spec.selector"));
        let pods = Resource::POD.all().within(&address.namespace).labelled(selector);
        let mut is_crashing = false;
        for pod in self.client.list(&pods).await? {
            let pod_address = Resource::POD.at(pod.namespace(), pod.name());
            if workload::images(&pod).eq(workload::images(live)) {
                let restarted = json!({"metadata": {"creationTimestamp": stamp(Timestamp::now())}});
                self.patch(&pod_address, restarted).await?;
                is_crashing |= pod.items("status.containerStatuses").iter().any(|container| !container.flag("ready"));
            } else {
                self.delete(&pod_address).await?;
            }
        }
        let mut status = if is_crashing { json!({}) } else { rolled_out_status(live) };
        status.put(&["observedGeneration"], live.at("metadata.generation").clone());
        self.patch_status(address, status).await
    }

    async fn acknowledge_request(&self, address: &Address, object: &Value) -> anyhow::Result<()> {
        if let Some(token) = pending_request(object) {
            self.patch_status(address, json!({"lastHandledReconcileAt": token})).await?;
        }
        Ok(())
    }

    /// The demo's Git never changes, so a sync only shows that it has run.
    async fn sync_kustomization(&self, address: &Address, kustomization: &Value) -> anyhow::Result<()> {
        if kustomization.annotation(REQUESTED_AT).is_none() {
            return Ok(());
        }
        for (hr_address, object) in self.list(Family::Flux.group(), "HelmRelease").await? {
            if object.annotation(PROBE).is_some() {
                self.patch(&hr_address, json!({"metadata": {"annotations": {PROBE: null}}})).await?;
            }
        }
        self.acknowledge_request(address, kustomization).await
    }

    /// Upgrades a release if that is forced, if its values have changed, or if it is in the upgrade loop.
    async fn reconcile(&self, hr: &HelmRelease, object: &Value) -> anyhow::Result<()> {
        let is_requested = pending_request(object).is_some();
        let is_changed = hr.observed_generation >= 0 && hr.observed_generation < hr.generation;
        if is_changed {
            self.patch_status(&hr.address, json!({"observedGeneration": hr.generation})).await?;
        }
        if hr.is_suspended() || !hr.is_ready() {
            return Ok(());
        }
        let may_loop = self.keeps_looping && hr.controller.upgrades_on_every_resume;
        if !is_requested && !is_changed && !may_loop {
            return Ok(());
        }

        let history = self.history(hr).await?;
        let Some(meta) = history.last() else { return Ok(()) };
        let text = self.client.get_text(&meta.address(), &Read::Fresh).await?;
        let newest = Record::parse(meta.clone(), &text)?;
        let values = read_desired(&self.client, hr).await.values;

        let is_forced = is_requested && object.annotation(FORCE_AT) == object.annotation(REQUESTED_AT);
        let has_new_values = (is_requested || is_changed) && !same(&values, newest.values());
        let is_loop_due = may_loop && is_older_than_loop(&newest);
        if is_forced || has_new_values || (is_loop_due && self.has_drifted(&newest).await?) {
            self.upgrade(hr, object, &newest, values).await?;
            // The new revision takes one of the places.
            let kept = (hr.max_history as usize).saturating_sub(1);
            for old in history.iter().rev().skip(kept) {
                self.delete(&old.address()).await?;
            }
        }
        Ok(())
    }

    /// The records of a release, oldest first.
    async fn history(&self, hr: &HelmRelease) -> anyhow::Result<Vec<RecordMeta>> {
        let selector = format!("owner=helm,name={}", hr.wanted.release);
        let query = Driver::Secret.query().within(&hr.wanted.storage_namespace).labelled(selector);
        let listing = self.client.list_text(&query).await?;
        let mut records: Vec<RecordMeta> =
            listing.items.iter().filter_map(|text| RecordMeta::parse(Driver::Secret, text)).collect();
        records.sort_by_key(|meta| meta.revision);
        Ok(records)
    }

    async fn has_drifted(&self, record: &Record) -> anyhow::Result<bool> {
        for object in &record.manifest().objects {
            let live = read_live(&self.client, object).await?.map(|found| found.live);
            if Compared::if_drifted(object, live.as_ref(), &DriftRules::default()).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The demo has no charts to render, so an upgrade records the new values over the same manifest.
    async fn upgrade(&self, hr: &HelmRelease, object: &Value, newest: &Record, values: Value) -> anyhow::Result<()> {
        let key = &newest.meta.key;
        let revision = newest.revision() + 1;
        let now = stamp(Timestamp::now());

        let mut body = newest.body.clone();
        body.put(&["info", "status"], Status::Superseded.name());
        let superseded = record_fields(&body);

        let info = json!({"status": Status::Deployed, "last_deployed": now, "description": "Upgrade complete"});
        json_patch::merge(&mut body, &json!({"version": revision, "info": info}));
        body.put(&["config"], values);
        let address = Resource::SECRET.at(&key.namespace, &format!("sh.helm.release.v1.{}.v{revision}", key.name));
        let mut secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "helm.sh/release.v1",
            "metadata": {
                "name": address.name,
                "namespace": address.namespace,
                "labels": {"owner": "helm", "name": key.name, "version": revision.to_string()},
            },
        });
        json_patch::merge(&mut secret, &record_fields(&body));
        self.write(&address, Mutation::Create(secret)).await?;
        self.patch(&newest.meta.address(), superseded).await?;

        let status = if let Some(latest) = object.items("status.history").first() {
            let mut entry = latest.clone();
            json_patch::merge(&mut entry, &json!({"version": revision, "lastDeployed": now}));
            json!({"history": [entry]})
        } else {
            json!({"lastReleaseRevision": revision})
        };
        self.patch_status(&hr.address, status).await
    }

    /// The legacy operator reports a sync with an event and not in the status.
    async fn sync_legacy(&self, address: &Address, object: &Value) -> anyhow::Result<()> {
        let Some(requested_at) = object.annotation(REQUESTED_AT).and_then(parse_time) else { return Ok(()) };
        if requested_at <= self.started {
            return Ok(());
        }
        let event_name = format!("{}.{}", address.name, requested_at.as_millisecond());
        let event = Resource::EVENT.at(&address.namespace, &event_name);
        if self.client.get(&event).await?.is_some() {
            return Ok(());
        }
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": event.name, "namespace": event.namespace},
            "involvedObject": {"apiVersion": object.at("apiVersion"), "kind": "HelmRelease", "name": address.name},
            "reason": "ReleaseSynced",
            "message": "managed release synchronized",
            "lastTimestamp": stamp(Timestamp::now()),
        });
        self.write(&event, Mutation::Create(body)).await
    }

    /// Every object of a kind, with its address. The list is empty if the demo does not have that kind.
    async fn list(&self, group: &str, kind: &str) -> anyhow::Result<Vec<(Address, Value)>> {
        let Ok(resource) = self.client.newest_resource(group, kind).await else { return Ok(Vec::new()) };
        let objects = self.client.list(&resource.all()).await?;
        Ok(objects.into_iter().map(|object| (resource.at(object.namespace(), object.name()), object)).collect())
    }

    async fn patch_status(&self, address: &Address, status: Value) -> anyhow::Result<()> {
        self.patch(address, json!({"status": status})).await
    }

    async fn patch(&self, address: &Address, patch: Value) -> anyhow::Result<()> {
        self.write(address, Mutation::MergePatch(patch)).await
    }

    async fn delete(&self, address: &Address) -> anyhow::Result<()> {
        self.write(address, Mutation::Delete { uid: String::new(), resource_version: String::new() }).await
    }

    async fn write(&self, address: &Address, change: Mutation) -> anyhow::Result<()> {
        self.client.write(&Write::new(address, change)).await?;
        Ok(())
    }
}

/// The patch for the status of a workload whose pods are all new and ready.
fn rolled_out_status(workload: &Value) -> Value {
    if workload.kind() == "DaemonSet" {
        // It counts nodes, and the demo's never change.
        return json!({});
    }
    let replicas = workload.int("spec.replicas").unwrap_or(1);
    json!({
        "replicas": replicas,
        "readyReplicas": replicas,
        "availableReplicas": replicas,
        "updatedReplicas": replicas,
        "unavailableReplicas": null,
        "conditions": null,
    })
}

/// The token of a reconcile request that has not been acknowledged yet.
fn pending_request(object: &Value) -> Option<&str> {
    let token = object.annotation(REQUESTED_AT)?;
    if token == object.text("status.lastHandledReconcileAt") { None } else { Some(token) }
}

fn is_older_than_loop(record: &Record) -> bool {
    record.deployed_at().is_some_and(|time| Timestamp::now().as_second() - time.as_second() >= LOOP_SECONDS)
}

/// The fields of a record's Secret that follow from its body.
fn record_fields(body: &Value) -> Value {
    json!({
        "metadata": {"labels": {"status": body.text("info.status")}},
        "data": {"release": encode(Driver::Secret, body)},
    })
}
