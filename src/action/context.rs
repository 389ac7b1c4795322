//! What an action needs to reach the cluster, and the fresh reads that plans start from.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::journal::Journal;
use super::plan::Plan;
use crate::cluster::{Address, Client, Error, Read, Resource};
use crate::fleet::{Access, Feed, Fleet, RecordError, Records, Release, ReleaseId, read_desired};
use crate::flux::HelmRelease;
use crate::helm::{Record, RecordMeta, Status, Summary};
use crate::json::Json;

/// How many requests an action has in flight while it reads.
pub const CONCURRENCY: usize = 8;

pub struct Context {
    pub access: Access,
    pub records: Arc<Records>,
    /// The kubeconfig context.
    pub name: String,
    pub server: String,
    /// Where backups and the journal go.
    pub state_dir: Option<PathBuf>,
    pub user: OnceCell<String>,
}

impl Context {
    pub fn client(&self) -> &Client {
        &self.access.client
    }

    pub fn journal(&self) -> Journal {
        Journal::new(self.state_dir.clone())
    }

    /// The cluster's name for the user, or else the local one.
    pub(super) async fn user(&self) -> &str {
        let local = || {
            ["USER", "LOGNAME"]
                .into_iter()
                .find_map(|name| std::env::var(name).ok())
                .unwrap_or_else(|| "unknown".into())
        };
        self.user.get_or_init(async || self.client().user().await.unwrap_or_else(local)).await
    }

    /// The UID of `kube-system`, which tells clusters apart whatever they are called. `None` if we may not read it.
    pub(super) async fn cluster_id(&self) -> anyhow::Result<Option<String>> {
        match self.client().read(&Resource::NAMESPACE.at("", "kube-system"), &Read::Metadata).await {
            Ok(namespace) => Ok(namespace.map(|namespace| namespace.uid().into())),
            Err(error) if error.is_forbidden() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Every HelmRelease and record, whatever the view is narrowed to. A list that may work next time is an error.
    pub(super) async fn fleet(&self, plan: &mut Plan) -> anyhow::Result<Fleet> {
        let feeds = || Feed::RELEASES.into_iter().chain(Feed::CONTROLLERS);
        let fleet = Fleet::read(&self.access, feeds()).await;
        for feed in feeds() {
            if let Some(error) = fleet.reach(feed).error().filter(|error| !error.is_forbidden()) {
                bail!("cannot list {feed}: {error}");
            }
        }
        plan.blind_spots = fleet.blind_spots();
        Ok(fleet)
    }

    /// A release that has records here.
    pub(super) async fn stored_release(
        &self,
        fleet: &Fleet,
        id: &ReleaseId,
        plan: &mut Plan,
    ) -> anyhow::Result<(Release, RecordMeta)> {
        let release = fleet.release(id).ok_or_else(|| anyhow!("{id} no longer exists"))?;
        if release.hr.as_ref().is_some_and(|hr| hr.is_remote) {
            bail!("{id} deploys to another cluster, where its records are; run hrtop against that one");
        }
        let Some(newest) = release.newest().cloned() else {
            let reach = fleet.reach(Feed::Records(crate::helm::Driver::Secret));
            match reach.error().filter(|_| !reach.covers(release.storage_namespace())) {
                Some(error) => bail!("the Helm records of {id} cannot be read: {error}"),
                None => bail!("{id} has no Helm records that can be read"),
            }
        };
        plan.releases.push(id.to_string());
        plan.helm_releases.extend(release.claimants.iter().map(|hr| hr.uid.clone()));
        plan.newest.push(newest.clone());
        for hr in &release.claimants {
            plan.mask.absorb(&read_desired(self.client(), hr, None, false).await.mask);
        }
        Ok((release, newest))
    }

    pub(super) async fn helm_release(&self, id: &ReleaseId) -> anyhow::Result<HelmRelease> {
        let ReleaseId::Managed(key) = id else {
            bail!("{id} is a plain Helm release: it has no HelmRelease for a controller to act on")
        };
        let resource = self.client().newest_resource(key.family.group(), "HelmRelease").await?;
        let object = self
            .client()
            .get(&resource.at(&key.namespace, &key.name))
            .await?
            .ok_or_else(|| anyhow!("HelmRelease {key} no longer exists"))?;
        Ok(HelmRelease::new(&resource, &object, self.access.rules.clone()))
    }

    /// A Flux object at the newest version that is served. `None` if it does not exist.
    pub(super) async fn flux_object(
        &self,
        group: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<(Address, Value)>, Error> {
        let address = match self.client().newest_resource(group, kind).await {
            Ok(resource) => resource.at(namespace, name),
            Err(Error::NotServed(_)) => return Ok(None),
            Err(error) => return Err(error),
        };
        Ok(self.client().get(&address).await?.map(|object| (address, object)))
    }

    /// Also teaches the plan that revision's secrets.
    pub(super) async fn body(&self, meta: &RecordMeta, plan: &mut Plan) -> anyhow::Result<(Arc<Record>, Arc<Summary>)> {
        let (record, summary) = self
            .records
            .body(meta)
            .await
            .with_context(|| format!("revision {} of {} cannot be read", meta.revision, meta.key))?;
        plan.mask.absorb(&summary.mask);
        plan.mask.learn_values(record.values());
        Ok((record, summary))
    }

    /// The Secret or ConfigMap itself.
    pub(super) async fn stored(&self, meta: &RecordMeta) -> anyhow::Result<Value> {
        let stored = self.client().get(&meta.address()).await?;
        stored
            .ok_or_else(|| RecordError::Unavailable(Error::api(404, "it was removed just now")))
            .with_context(|| format!("revision {} of {} cannot be read", meta.revision, meta.key))
    }

    /// Every revision that the cluster may hold parts of, oldest first: from the last one that worked to the newest.
    pub(super) async fn live_revisions(
        &self,
        release: &Release,
        plan: &mut Plan,
    ) -> anyhow::Result<Vec<(Arc<Record>, Arc<Summary>)>> {
        let mut found = Vec::new();
        for meta in release.records.iter().rev() {
            if let Err(RecordError::Unreadable(error)) = self.records.body(meta).await {
                plan.warn(format!(
                    "revision {} cannot be read ({error}), so objects and fields that only it added will stay",
                    meta.revision
                ));
                continue;
            }
            let (record, summary) = self.body(meta, plan).await?;
            let is_earliest = summary.has_worked() || summary.status == Status::Uninstalled;
            found.insert(0, (record, summary));
            if is_earliest {
                break;
            }
        }
        Ok(found)
    }
}
