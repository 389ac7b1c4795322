//! The release that a query is about, and the reads that many queries share.

use std::sync::Arc;

use anyhow::anyhow;

use crate::cluster::{BlindSpot, Error};
use crate::helm::{Driver, RecordMeta};
use crate::render::Readers;
use crate::secrets::Loaded;
use crate::session::{Depth, Diagnosed, ReleaseRef, Row, Session, Snapshot};
use crate::store::{Feed, Freshness, Release, ReleaseReader};
use crate::text::some_of;
use crate::workspace::Workspace;

pub struct Target {
    pub session: Arc<Session>,
    pub snapshot: Arc<Snapshot>,
    pub diagnosed: Arc<Diagnosed>,
    pub reader: ReleaseReader,
}

/// The release's row as it is now.
pub fn row(workspace: &Workspace, id: &ReleaseRef) -> anyhow::Result<Loaded<Row>> {
    Ok(Target::of(workspace, id)?.diagnosed.loaded_row())
}

impl Target {
    pub fn of(workspace: &Workspace, id: &ReleaseRef) -> anyhow::Result<Self> {
        Self::reading(workspace, id, Freshness::Cached)
    }

    /// Waits until its live objects have been read, so it must be the release that is open.
    pub async fn with_live_objects(workspace: &Workspace, id: &ReleaseRef) -> anyhow::Result<Self> {
        let mut changes = workspace.changes();
        loop {
            let target = Self::of(workspace, id)?;
            if target.row().depth == Depth::Live {
                return Ok(target);
            }
            changes.changed().await?;
        }
    }

    pub fn reading(workspace: &Workspace, id: &ReleaseRef, freshness: Freshness) -> anyhow::Result<Self> {
        let session = workspace.session(&id.cluster)?;
        let snapshot = session.snapshot();
        let diagnosed = snapshot.find(id).ok_or_else(|| anyhow!("{id} no longer exists"))?.clone();
        Ok(Self::new(session, snapshot, diagnosed, freshness))
    }

    pub fn new(
        session: Arc<Session>,
        snapshot: Arc<Snapshot>,
        diagnosed: Arc<Diagnosed>,
        freshness: Freshness,
    ) -> Self {
        let reader = session.shared.release_reader(freshness);
        diagnosed.introduce_to(&reader);
        Self { session, snapshot, diagnosed, reader }
    }

    pub fn for_render(&self) -> Readers<'_> {
        Readers { release: &self.reader, renderer: &self.session.shared.renderer }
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
            let remembered = self.session.shared.caches.records.remembered();
            records.extend(remembered.filter(|meta| meta.key == newest.key && meta.revision < newest.revision));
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
            Some(spot) => Err(spot.into()),
            None => Err(anyhow!("{id} has no Helm records: nothing has been installed yet")),
        }
    }

    /// Returns `None` when there really are none.
    pub fn why_no_records(&self) -> Option<BlindSpot> {
        let release = self.release();
        let what = format!("the Helm records of {}", release.id);
        if release.hr.found().is_some_and(|hr| hr.is_remote) {
            return Some(BlindSpot::new(what, "they are in the remote cluster"));
        }
        let reach = self.snapshot.store.reach(Feed::Records(Driver::Secret));
        if let Some(error) = reach.error()
            && !reach.covers(release.storage_namespace())
        {
            return Some(BlindSpot::new(what, error));
        }
        self.reader.client().is_dump().then(|| BlindSpot::new(what, Error::NotInFile))
    }
}
