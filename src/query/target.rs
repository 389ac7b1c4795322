//! The release that a query is about, and the reads that many queries share.

use std::sync::Arc;

use anyhow::{Context as _, anyhow};
use futures::StreamExt;

use crate::cluster::{BlindSpot, Error};
use crate::helm::{Driver, Record, RecordMeta};
use crate::secrets::{Loaded, Secrets};
use crate::session::{DEEP_REVISIONS, Diagnosed, Reader, ReleaseRef, Row, Session, Snapshot};
use crate::store::{Feed, Release};
use crate::text::some_of;
use crate::workspace::Workspace;

pub const CONCURRENCY: usize = 4;

pub struct Target {
    pub session: Arc<Session>,
    pub snapshot: Arc<Snapshot>,
    pub diagnosed: Arc<Diagnosed>,
}

/// The release's row as it is now.
pub fn row(workspace: &Workspace, id: &ReleaseRef) -> anyhow::Result<Loaded<Row>> {
    Ok(Target::of(workspace, id)?.diagnosed.loaded_row())
}

impl Target {
    pub fn of(workspace: &Workspace, id: &ReleaseRef) -> anyhow::Result<Self> {
        let session = workspace.session(&id.cluster)?;
        let snapshot = session.snapshot();
        let diagnosed = snapshot.find(id).ok_or_else(|| anyhow!("{id} no longer exists"))?.clone();
        Ok(Self { session, snapshot, diagnosed })
    }

    pub fn reader(&self) -> &Reader {
        &self.session.reader
    }

    pub fn release(&self) -> &Release {
        &self.diagnosed.release
    }

    pub fn row(&self) -> &Row {
        &self.diagnosed.row
    }

    /// Its records and those that Helm pruned while this run held them, oldest first.
    pub fn records(&self) -> Vec<RecordMeta> {
        let release = self.release();
        let mut records = release.records.to_vec();
        if let Some(newest) = release.newest() {
            let remembered = self.reader().records.remembered(&newest.key).into_iter();
            records.extend(remembered.filter(|meta| meta.revision < newest.revision));
        }
        // The sort is stable, so a record that still exists wins over a remembered one.
        records.sort_by_key(|meta| meta.revision);
        records.dedup_by_key(|meta| meta.revision);
        records
    }

    /// Finds a revision's record. Without a number, that is the newest.
    pub fn record(&self, revision: Option<u32>) -> anyhow::Result<RecordMeta> {
        let id = &self.release().id;
        let records = self.records();
        let found = records.iter().rfind(|meta| revision.is_none_or(|revision| meta.revision == revision));
        if let Some(found) = found {
            return Ok(found.clone());
        }
        if let Some(revision) = revision
            && !records.is_empty()
        {
            let known = some_of(records.iter().rev().map(|meta| meta.revision), 10);
            return Err(anyhow!("{id} has no revision {revision} (it has {known})"));
        }
        match self.why_no_records() {
            Some(spot) => Err(anyhow!("cannot read {}: {}", spot.what, spot.why)),
            None => Err(anyhow!("{id} has no Helm records: nothing has been installed yet")),
        }
    }

    /// Returns `None` when there really are none.
    pub fn why_no_records(&self) -> Option<BlindSpot> {
        let release = self.release();
        let what = format!("the Helm records of {}", release.id);
        if release.hr.as_ref().is_some_and(|hr| hr.is_remote) {
            return Some(BlindSpot::new(what, "they are in the remote cluster"));
        }
        let reach = self.snapshot.fleet.reach(Feed::Records(Driver::Secret));
        if let Some(error) = reach.error()
            && !reach.covers(release.storage_namespace())
        {
            return Some(BlindSpot::new(what, error));
        }
        self.reader().client().is_dump().then(|| BlindSpot::new(what, Error::NotInFile))
    }

    /// Reads a revision, and adds its secrets to `secrets`.
    pub async fn body(&self, meta: &RecordMeta, secrets: &mut Secrets) -> anyhow::Result<Arc<Record>> {
        let loaded = self.reader().records.body(meta).await;
        let (record, _) = secrets.open(loaded.with_context(|| format!("revision {} cannot be read", meta.revision))?);
        secrets.add(&Secrets::among_values(Arc::new(record.values().clone())));
        Ok(record)
    }

    /// The secrets of the HelmRelease, of its references and of its recent revisions.
    pub async fn secrets(&self) -> Secrets {
        self.secrets_back_to(DEEP_REVISIONS).await
    }

    /// The same, with no more than `depth` revisions.
    pub async fn secrets_back_to(&self, depth: usize) -> Secrets {
        let release = self.release();
        let reader = self.reader();
        let mut secrets = self.diagnosed.secrets();
        let helm_releases = if release.hr.is_some() { release.hr.as_slice() } else { &release.claimants };
        for hr in helm_releases {
            secrets.add(&reader.references.secrets_of(hr).await);
        }
        let recent = release.records.iter().rev().take(depth.min(DEEP_REVISIONS));
        let reads: Vec<_> = recent.map(|meta| reader.records.summary_keeping_body(meta)).collect();
        let summaries: Vec<_> = futures::stream::iter(reads).buffered(CONCURRENCY).collect().await;
        let mut failed = Vec::new();
        // What cannot be read cannot be shown either.
        for loaded in summaries.into_iter().flatten() {
            let summary = secrets.open(loaded);
            if summary.has_failed() {
                failed.push(summary.meta.clone());
            }
        }
        reader.records.add_earlier_secrets(&failed, &mut secrets).await;
        secrets
    }
}
