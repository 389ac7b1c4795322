//! Stand-ins for Flux's controllers. They answer reconcile requests, apply Git, and keep one release in an upgrade
//! loop.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::api::Api;
use super::git;
use super::upgrade::Upgrade;
use super::workloads::Workloads;
use crate::action::PROBE;
use crate::cluster::{Address, Client, Read, Resource};
use crate::diff::live::Compared;
use crate::flux::{
    DriftRules, FORCE_AT, Family, HelmRelease, KUSTOMIZE_RECONCILE, Kustomization, REQUESTED_AT, RESET_AT, SourceKey,
    SourceKind,
};
use crate::helm::{Driver, Record, RecordMeta, Status};
use crate::json::{Json, parse_time};
use crate::render::Renderer;
use crate::store::{read_desired, read_live};
use crate::text::stamp;

const ROUND_INTERVAL: Duration = Duration::from_millis(400);
/// How often the old controller answers drift with an upgrade.
const LOOP_SECONDS: i64 = 15;

pub struct Controllers {
    api: Api,
    renderer: Renderer,
    workloads: Workloads,
    /// What Git has for each HelmRelease, by its uid.
    in_git: HashMap<String, Value>,
    keeps_looping: bool,
    started: Timestamp,
}

impl Controllers {
    /// Takes note of the cluster as it is, so it must come before any change.
    pub async fn new(client: Client, keeps_looping: bool) -> anyhow::Result<Self> {
        let api = Api { client: client.clone() };
        let releases = api.list(Family::Flux.group(), "HelmRelease").await?;
        Ok(Self {
            renderer: Renderer::new(client, Arc::default(), None),
            workloads: Workloads::new(api.clone()).await?,
            in_git: releases.iter().filter_map(|(_, it)| Some((it.uid().into(), git::document_of(it)?))).collect(),
            api,
            keeps_looping,
            started: Timestamp::now(),
        })
    }

    pub async fn run(self) {
        loop {
            tokio::time::sleep(ROUND_INTERVAL).await;
            // A round fails if an action changes an object between a read and a write. The next round makes up for it.
            let _ = self.run_round().await;
        }
    }

    async fn run_round(&self) -> anyhow::Result<()> {
        self.workloads.run_round().await?;
        for kind in SourceKey::KINDS {
            for (address, source) in self.api.list(SourceKey::GROUP, kind).await? {
                self.acknowledge_request(&address, &source).await?;
            }
        }
        for (address, kustomization) in self.api.list(Kustomization::GROUP, "Kustomization").await? {
            self.sync_kustomization(&address, &kustomization).await?;
        }
        for (address, object) in self.api.list(Family::Flux.group(), "HelmRelease").await? {
            let hr = HelmRelease::new(&address.resource, &object);
            self.reconcile(&hr, &object).await?;
            self.acknowledge_request(&address, &object).await?;
        }
        for (address, object) in self.api.list(Family::Legacy.group(), "HelmRelease").await? {
            self.sync_legacy(&address, &object).await?;
        }
        Ok(())
    }

    async fn acknowledge_request(&self, address: &Address, object: &Value) -> anyhow::Result<()> {
        if let Some(token) = pending_request(object) {
            self.api.patch_status(address, json!({"lastHandledReconcileAt": token})).await?;
        }
        Ok(())
    }

    async fn sync_kustomization(&self, address: &Address, kustomization: &Value) -> anyhow::Result<()> {
        if kustomization.annotation(REQUESTED_AT).is_none() {
            return Ok(());
        }
        let applies = pending_request(kustomization).is_some() && Kustomization::new(kustomization).failure().is_none();
        for (hr_address, object) in self.api.list(Family::Flux.group(), "HelmRelease").await? {
            let is_held = object.is_marked(KUSTOMIZE_RECONCILE, "disabled");
            if applies
                && !is_held
                && git::is_applied_by(&object, kustomization)
                && let Some(document) = self.in_git.get(object.uid())
            {
                self.api.patch(&hr_address, document.clone()).await?;
            }
            if object.annotation(PROBE).is_some() {
                self.api.patch(&hr_address, json!({"metadata": {"annotations": {PROBE: null}}})).await?;
            }
        }
        self.acknowledge_request(address, kustomization).await
    }

    /// Upgrades a release if that is forced, if it asks for something new, or if it is in the upgrade loop.
    async fn reconcile(&self, hr: &HelmRelease, object: &Value) -> anyhow::Result<()> {
        let is_requested = pending_request(object).is_some();
        let is_changed = hr.observed_generation >= 0 && hr.observed_generation < hr.generation;
        let may_loop = self.keeps_looping && hr.controller.upgrades_on_every_resume;
        let is_unblocked = hr.is_ready() || hr.has_used_up_retries();
        if !hr.is_suspended() && is_unblocked && (is_requested || is_changed || may_loop) {
            let history = self.history(hr).await?;
            let values = read_desired(&self.api.client, hr).await.values;
            let Self { api, renderer, workloads, .. } = self;
            let upgrade = Upgrade { api, renderer, workloads, hr, history: &history, values };
            let Some(newest) = history.last() else { return Ok(()) };

            let asks_for = |annotation| is_requested && object.annotation(annotation) == pending_request(object);
            let is_retry = newest.status() == Status::Failed && (is_changed || asks_for(RESET_AT));
            let is_new = (is_requested || is_changed) && !upgrade.repeats(newest);
            let is_loop_due = may_loop && is_older_than_loop(newest);
            if asks_for(FORCE_AT) || is_retry || is_new || (is_loop_due && self.has_drifted(newest).await?) {
                self.fetch_chart(hr).await?;
                upgrade.run().await?;
            }
        }
        if is_changed {
            self.api.patch_status(&hr.address, json!({"observedGeneration": hr.generation})).await?;
        }
        Ok(())
    }

    /// A HelmChart follows its HelmRelease only while that is not suspended.
    async fn fetch_chart(&self, hr: &HelmRelease) -> anyhow::Result<()> {
        let chart = hr.sources.first().filter(|source| source.is(SourceKind::HelmChart));
        let (Some(chart), Some(version)) = (chart, hr.pinned_version()) else { return Ok(()) };
        let resource = self.api.client.newest_resource(SourceKey::GROUP, &chart.kind).await?;
        let address = resource.at(&chart.namespace, &chart.name);
        self.api.patch(&address, json!({"spec": {"version": version}})).await?;
        let generation = self.api.client.get(&address).await?.and_then(|it| it.int("metadata.generation"));
        let status = json!({"observedGeneration": generation, "artifact": {"revision": version}});
        self.api.patch_status(&address, status).await
    }

    /// The records of a release, oldest first.
    async fn history(&self, hr: &HelmRelease) -> anyhow::Result<Vec<Arc<Record>>> {
        let selector = format!("owner=helm,name={}", hr.wanted.release);
        let query = Driver::Secret.query().within(&hr.wanted.storage_namespace).labelled(selector);
        let mut records = Vec::new();
        for text in self.api.client.list_text(&query).await?.items {
            let Some(meta) = RecordMeta::parse(Driver::Secret, &text) else { continue };
            let whole = self.api.client.get_text(&meta.address(), &Read::Fresh).await?;
            records.push(Arc::new(Record::parse(meta, &whole)?));
        }
        records.sort_by_key(|record| record.revision());
        Ok(records)
    }

    async fn has_drifted(&self, record: &Record) -> anyhow::Result<bool> {
        for object in &record.manifest().objects {
            let live = read_live(&self.api.client, object).await?.map(|found| found.live);
            if Compared::if_drifted(object, live.as_ref(), &DriftRules::default()).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The legacy operator reports a sync with an event and not in the status.
    async fn sync_legacy(&self, address: &Address, object: &Value) -> anyhow::Result<()> {
        let Some(requested_at) = object.annotation(REQUESTED_AT).and_then(parse_time) else { return Ok(()) };
        if requested_at <= self.started {
            return Ok(());
        }
        let event_name = format!("{}.{}", address.name, requested_at.as_millisecond());
        let event = Resource::EVENT.at(&address.namespace, &event_name);
        if self.api.client.get(&event).await?.is_some() {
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
        self.api.create(body).await.map(drop)
    }
}

/// The token of a reconcile request that has not been acknowledged yet.
fn pending_request(object: &Value) -> Option<&str> {
    let token = object.annotation(REQUESTED_AT)?;
    if token == object.text("status.lastHandledReconcileAt") { None } else { Some(token) }
}

fn is_older_than_loop(record: &Record) -> bool {
    record.deployed_at().is_some_and(|time| Timestamp::now().as_second() - time.as_second() >= LOOP_SECONDS)
}
