//! What an action needs to reach the cluster, and the fresh reads that plans start from.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::builder::PlanBuilder;
use super::journal::Journal;
use super::placement::Placement;
use super::scan::NamespaceScan;
use crate::cluster::{Client, Error, Question, Read, ReadAhead, Resource};
use crate::flux::HelmRelease;
use crate::helm::{Driver, Record, RecordMeta, Summary, records_in_force, replaces_earlier};
use crate::json::Json;
use crate::k8s::ObjectId;
use crate::render::{Readers, Renderer};
use crate::store::{
    Access, Caches, ClusterObject, Feed, Freshness, RecordError, Release, ReleaseId, ReleaseReader, Revisions, Store,
};

#[derive(Clone)]
pub struct Context {
    pub access: Access,
    pub caches: Arc<Caches>,
    /// Each plan and each run has its own, which knows the secrets of all that was read for it.
    pub reader: Arc<ReleaseReader>,
    pub renderer: Arc<Renderer>,
    /// The kubeconfig context.
    pub name: String,
    pub server: String,
    /// Where backups and the journal go.
    pub state_dir: Option<PathBuf>,
    pub user: Arc<OnceCell<String>>,
    /// Reads that have been started for the next plan.
    pub head_start: Arc<Mutex<Option<Arc<ReadAhead>>>>,
    /// Each plan has its own, so that it lists each kind once.
    pub scan: Arc<tokio::sync::Mutex<NamespaceScan>>,
}

impl Context {
    pub fn client(&self) -> &Client {
        &self.access.client
    }

    /// Starts the lists that a plan begins with. It is for a command that makes its plan as soon as it has found the
    /// release by its name.
    pub fn start_listing(&self) {
        let read_ahead = self.client().read_ahead();
        read_ahead.ask(Question::DISCOVERY);
        for feed in plan_feeds() {
            let access = self.access.clone();
            let read_ahead = read_ahead.clone();
            tokio::spawn(async move {
                // If this fails, the plan asks again and reports why.
                if let Ok(query) = access.query(&feed, Freshness::Fresh).await {
                    read_ahead.ask(Question::list(query));
                }
            });
        }
        *self.head_start.lock() = Some(read_ahead);
    }

    /// A context for making one plan, which asks these questions at once. Also returns what notes its questions.
    pub(super) fn for_plan(&self, expected: &[Question]) -> (Self, Arc<ReadAhead>) {
        let head_start = self.head_start.lock().take();
        let read_ahead = head_start.unwrap_or_else(|| self.client().read_ahead());
        for question in expected {
            read_ahead.ask(question.clone());
        }
        (self.reading_through(self.client().through(read_ahead.clone())), read_ahead)
    }

    pub(super) fn reading_through(&self, client: Client) -> Self {
        let reader = Arc::new(ReleaseReader::new(client.clone(), self.caches.clone(), Freshness::Fresh));
        Self { access: Access { client, ..self.access.clone() }, reader, scan: Arc::default(), ..self.clone() }
    }

    pub(super) fn for_render(&self) -> Readers<'_> {
        Readers { release: &self.reader, renderer: &self.renderer }
    }

    pub fn journal(&self) -> Journal {
        Journal::new(self.state_dir.clone())
    }

    /// The cluster's name for the user, or else the local one.
    pub(super) async fn user(&self) -> &str {
        self.user.get_or_init(async || self.client().user().await.unwrap_or_else(local_user)).await
    }

    /// The UID of `kube-system`, which tells clusters apart whatever they are called. `None` if we may not read it.
    pub(super) async fn cluster_id(&self) -> anyhow::Result<Option<String>> {
        match self.client().read(&Resource::NAMESPACE.at("", "kube-system"), &Read::Metadata).await {
            Ok(namespace) => Ok(namespace.map(|namespace| namespace.uid().into())),
            Err(error) if error.is_forbidden() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Every HelmRelease and record, whatever the view is narrowed to. Only a forbidden list may be missing from it.
    pub(super) async fn store(&self, plan: &mut PlanBuilder) -> anyhow::Result<Store> {
        let store = Store::read(&self.access, plan_feeds()).await?;
        store.blind_spots().into_iter().for_each(|spot| plan.note_blind_spot(spot));
        Ok(store)
    }

    /// For a plan about one release that has records here. Also returns its newest record.
    pub(super) async fn only_release(
        &self,
        id: &ReleaseId,
        plan: &mut PlanBuilder,
    ) -> anyhow::Result<(Store, Release, RecordMeta)> {
        let store = self.store(plan).await?;
        let (release, newest) = self.stored_release(&store, id, plan)?;
        Ok((store, release, newest))
    }

    pub(super) fn stored_release(
        &self,
        store: &Store,
        id: &ReleaseId,
        plan: &mut PlanBuilder,
    ) -> anyhow::Result<(Release, RecordMeta)> {
        let release = store.release(id).ok_or_else(|| anyhow!("{id} no longer exists"))?;
        if release.hr.found().is_some_and(|hr| hr.is_remote) {
            bail!("{id} deploys to another cluster, where its Helm history is stored; run hrtop against that cluster");
        }
        let Some(newest) = release.newest().cloned() else {
            let reach = store.reach(Feed::Records(Driver::Secret));
            if let Some(error) = reach.error()
                && !reach.covers(release.storage_namespace())
            {
                bail!("the Helm history of {id} cannot be read: {error}");
            }
            bail!("{id} has no Helm history that can be read");
        };
        let part = plan.part(&release.id);
        part.helm_releases = release.claimants.iter().map(|hr| hr.uid.clone()).collect();
        part.newest = Some(newest.clone());
        plan.placements.push(Placement::of(&release, &newest.key, store));
        self.reader.about(&release, Revisions::All);
        Ok((release, newest))
    }

    pub(super) async fn helm_release(&self, id: &ReleaseId) -> anyhow::Result<HelmRelease> {
        let ReleaseId::Managed(key) = id else {
            if let Some(release) = Store::read(&self.access, Feed::RELEASES).await?.release(id) {
                release.hr.known().with_context(|| format!("hrtop cannot tell whether Flux manages {id}"))?;
            }
            bail!("{id} is a plain Helm release: it has no HelmRelease for a controller to act on")
        };
        let resource = self.client().newest_resource(key.family.group(), "HelmRelease").await?;
        let Some(object) = self.client().get(&resource.at(&key.namespace, &key.name)).await? else {
            bail!("HelmRelease {key} no longer exists");
        };
        Ok(HelmRelease::new(&resource, &object))
    }

    /// Reads a revision, with its objects where they are.
    pub(super) async fn body(
        &self,
        meta: &RecordMeta,
        plan: &mut PlanBuilder,
    ) -> anyhow::Result<(Arc<Record>, Arc<Summary>)> {
        let read = self.reader.body(meta).await;
        let (record, summary) =
            read.with_context(|| format!("revision {} of {} cannot be read", meta.revision, meta.key))?;
        if let Some(placement) = plan.placements.iter_mut().find(|placement| placement.key == meta.key)
            && placement.is_copy(self.client(), &record, &summary).await?
        {
            let copy = record.as_copy();
            let summary = Arc::new(Summary::of(&copy));
            return Ok((Arc::new(copy), summary));
        }
        Ok((record, summary))
    }

    /// Makes the plan one about this HelmRelease, whose conditions it may then quote.
    pub(super) fn concerns(&self, hr: &HelmRelease, plan: &mut PlanBuilder) {
        plan.part(&hr.key).helm_releases.push(hr.uid.clone());
        self.reader.about_helm_release(hr);
    }

    /// The Secret or ConfigMap that holds a record.
    pub(super) async fn stored(&self, meta: &RecordMeta) -> anyhow::Result<Value> {
        let stored = self.client().get(&meta.address()).await?;
        stored
            .ok_or_else(|| RecordError::Unavailable(Error::api(404, "it was removed just now")))
            .with_context(|| format!("revision {} of {} cannot be read", meta.revision, meta.key))
    }

    /// The revisions in force, oldest first, for an action that must know all that they list. It refuses while Helm
    /// is at work, and if any part of them cannot be read.
    pub(super) async fn settled_revisions(
        &self,
        release: &Release,
        plan: &mut PlanBuilder,
    ) -> anyhow::Result<Vec<(Arc<Record>, Arc<Summary>)>> {
        refuse_while_in_flight(release)?;
        let mut revisions = Vec::new();
        for meta in records_in_force(&release.records) {
            let (record, summary) = self.body(&meta, plan).await?;
            if let Some(cause) = &summary.unparsed {
                bail!("part of the manifest of revision {} cannot be read ({cause})", meta.revision);
            }
            revisions.push((record, summary));
        }
        Ok(revisions)
    }

    /// `None` if it does not exist.
    pub(super) async fn live_object(&self, id: &ObjectId) -> anyhow::Result<Option<ClusterObject>> {
        let found = self.reader.find(&id.group, &id.kind, &id.namespace, &id.name).await;
        found.with_context(|| format!("cannot read {id}"))
    }

    /// Every revision that the cluster may hold parts of, oldest first: from the last one that worked to the newest.
    pub(super) async fn live_revisions(
        &self,
        release: &Release,
        plan: &mut PlanBuilder,
    ) -> anyhow::Result<Vec<(Arc<Record>, Arc<Summary>)>> {
        let mut found = Vec::new();
        for meta in release.records.iter().rev() {
            if let Err(RecordError::Unreadable(error)) = self.reader.body(meta).await {
                plan.warn(format!(
                    "revision {} cannot be read ({error}), so objects and fields that exist only in that \
                    revision will stay",
                    meta.revision
                ));
                continue;
            }
            let (record, summary) = self.body(meta, plan).await?;
            let is_earliest = replaces_earlier(&summary);
            found.insert(0, (record, summary));
            if is_earliest {
                break;
            }
        }
        Ok(found)
    }
}

/// What is in force is not known while Helm is at work.
pub fn refuse_while_in_flight(release: &Release) -> anyhow::Result<()> {
    if let Some(newest) = release.newest()
        && newest.status.is_in_flight()
    {
        bail!(
            "revision {} of {} is {}; wait until Helm has finished, or unlock it",
            newest.revision,
            release.id,
            newest.status
        );
    }
    Ok(())
}

fn plan_feeds() -> impl Iterator<Item = Feed> {
    Feed::RELEASES.into_iter().chain(Feed::CONTROLLERS)
}

fn local_user() -> String {
    std::env::var("USER").or_else(|_| std::env::var("LOGNAME")).unwrap_or_else(|_| "unknown".into())
}
