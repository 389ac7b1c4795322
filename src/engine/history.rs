//! A release's revisions, each with a line on what it changed.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

use futures::StreamExt;
use futures::future::join_all;
use jiff::Timestamp;
use lru::LruCache;

use super::examine::DEEP_REVISIONS;
use super::session::Reader;
use super::{Row, Session};
use crate::cluster::BlindSpot;
use crate::diff::{changes, manifest_changes};
use crate::fleet::{Feed, RecordError, Release, read_desired};
use crate::helm::{ChartRef, Driver, RecordMeta, Status, Summary};
use crate::json::FieldPath;
use crate::mask::Mask;
use crate::text::{Tone, some_of};

const CONCURRENCY: usize = 4;
const REMEMBERED_CHANGES: NonZeroUsize = NonZeroUsize::new(2048).unwrap();

#[derive(Clone, Default)]
pub struct Revision {
    pub number: u32,
    pub status: Status,
    pub chart: ChartRef,
    pub updated: Option<Timestamp>,
    pub description: String,
    /// Empty until its body has been read.
    pub change: String,
    pub rollback_of: Option<u32>,
    /// The values that it changed.
    pub value_paths: Arc<[FieldPath]>,
    /// Helm has removed it, and only this run still holds it.
    pub is_pruned: bool,
}

impl Revision {
    pub fn glyph(&self) -> (&'static str, Tone) {
        match self.status {
            Status::Failed => ("✖", Tone::Bad),
            status if status.is_in_flight() => ("◐", Tone::Warn),
            Status::Deployed if self.rollback_of.is_some() => ("↩", Tone::Good),
            Status::Deployed => ("✔", Tone::Good),
            _ if self.rollback_of.is_some() => ("↩", Tone::Dim),
            _ if self.description.contains("failed:") => ("✖", Tone::Dim),
            _ => ("·", Tone::Dim),
        }
    }
}

#[derive(Default)]
pub struct History {
    /// Newest first.
    pub revisions: Vec<Revision>,
    pub blind_spots: Vec<BlindSpot>,
}

type Described = (String, Arc<[FieldPath]>);

/// By the UIDs of two records, so that a description outlives their bodies.
pub struct ChangeCache(Mutex<LruCache<(String, String), Described>>);

impl Default for ChangeCache {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(REMEMBERED_CHANGES)))
    }
}

impl Reader {
    /// A failure's message may quote what a Secret reference held at the time, which only that revision still knows.
    pub(super) async fn learn_rotated(&self, summary: &Summary, mask: &mut Mask) {
        if mask.needs_values()
            && summary.has_failed()
            && let Ok((record, _)) = self.records.body(&summary.meta).await
        {
            mask.learn_values(record.values());
            mask.exempt(record.public_names());
        }
    }
}

impl Session {
    /// Its records and those that Helm pruned while this run held them, oldest first.
    pub fn records_of(&self, release: &Release) -> Vec<RecordMeta> {
        let mut records = release.records.to_vec();
        let oldest_possible = |meta: &RecordMeta| {
            release.newest().is_some_and(|newest| meta.revision < newest.revision)
                && release.record(meta.revision).is_none()
        };
        let remembered = release.storage().map(|key| self.reader.records.remembered(key)).unwrap_or_default();
        records.extend(remembered.into_iter().filter(oldest_possible));
        records.sort_by_key(|meta| meta.revision);
        records.dedup_by_key(|meta| meta.revision);
        records
    }

    /// Knows the secrets of the HelmRelease, of its references and of the `depth` newest revisions.
    pub(super) async fn mask_of(&self, release: &Release, depth: usize) -> Mask {
        let mut mask = Mask::new(self.reader.access.rules.clone());
        for hr in release.hr.iter().chain(release.claimants.iter().filter(|_| release.hr.is_none())).collect::<Vec<_>>()
        {
            mask.absorb(&read_desired(self.reader.client(), hr, None, false).await.mask);
        }
        let reads: Vec<_> =
            release.records.iter().rev().take(depth.min(DEEP_REVISIONS)).map(|meta| self.summary(meta)).collect();
        let summaries: Vec<_> = futures::stream::iter(reads).buffered(CONCURRENCY).collect().await;
        for summary in summaries.iter().flatten() {
            mask.absorb(&summary.mask);
            self.reader.learn_rotated(summary, &mut mask).await;
        }
        mask
    }

    /// Someone who asks about a revision is likely to want its body next, so a body that has to be fetched is kept.
    async fn summary(&self, meta: &RecordMeta) -> Result<Arc<Summary>, RecordError> {
        match self.reader.records.known_summary(meta) {
            Some(known) => Ok(known?),
            None => self.reader.records.values(meta).await.map(|(_, summary)| summary),
        }
    }

    /// Every revision is listed, and the newest `depth` of them are read.
    pub async fn history(&self, row: &Row, depth: usize) -> History {
        let (release, records) = (&row.release, self.records_of(&row.release));
        if records.is_empty() {
            return self.history_from_status(release);
        }
        // The newest two make the diff that opens first, so they are the ones to keep decoded.
        join_all(records.iter().rev().take(2).map(|meta| self.reader.records.body(meta))).await;
        let mask = self.mask_of(release, depth.saturating_add(1)).await;
        let pairs = (0..records.len()).rev().filter_map(|index| {
            Some((records.get(index)?, index.checked_sub(1).and_then(|before| records.get(before))))
        });
        let reads: Vec<_> = pairs
            .enumerate()
            .map(|(position, (meta, before))| self.revision(meta, before, (position < depth).then_some(&mask)))
            .collect();
        let mut history = History::default();
        for (mut revision, error) in futures::stream::iter(reads).buffered(CONCURRENCY).collect::<Vec<_>>().await {
            revision.is_pruned = release.record(revision.number).is_none();
            history.blind_spots.extend(
                error.map(|error| BlindSpot::new(format!("revision {} of {}", revision.number, release.id), error)),
            );
            history.revisions.push(revision);
        }
        history
    }

    /// Without a mask, only the metadata is used.
    pub(super) async fn revision(
        &self,
        meta: &RecordMeta,
        before: Option<&RecordMeta>,
        mask: Option<&Mask>,
    ) -> (Revision, Option<RecordError>) {
        let listed = Revision { number: meta.revision, status: meta.status, ..Revision::default() };
        let Some(mask) = mask else { return (listed, None) };
        let summary = match self.summary(meta).await {
            Ok(summary) => summary,
            Err(error) => return (Revision { change: format!("cannot be read: {error}"), ..listed }, Some(error)),
        };
        let mut mask = mask.clone();
        mask.absorb(&summary.mask);
        self.reader.learn_rotated(&summary, &mut mask).await;
        let (change, value_paths) = match before {
            None => (if meta.revision == 1 { "installed" } else { "the oldest revision kept" }.into(), Arc::default()),
            Some(before) => self
                .change(before, &summary, &mut mask)
                .await
                .unwrap_or_else(|_| (format!("revision {} cannot be read", before.revision), Arc::default())),
        };
        let change =
            summary.rollback_of().map_or_else(|| change.clone(), |target| format!("rollback to {target}: {change}"));
        let revision = Revision {
            status: summary.status,
            chart: summary.chart.clone(),
            updated: summary.deployed_at,
            description: mask.string(&summary.description),
            change: mask.string(&change),
            rollback_of: summary.rollback_of(),
            value_paths,
            ..listed
        };
        (revision, None)
    }

    async fn change(&self, before: &RecordMeta, after: &Summary, mask: &mut Mask) -> Result<Described, RecordError> {
        let (key, cache) = ((before.uid.clone(), after.meta.uid.clone()), || {
            self.changes.0.lock().unwrap_or_else(PoisonError::into_inner)
        });
        if let Some(described) = cache().get(&key) {
            return Ok(described.clone());
        }
        let earlier = self.summary(before).await?;
        let described = if (earlier.inputs(), earlier.manifest_hash) == (after.inputs(), after.manifest_hash) {
            ("nothing changed".into(), Arc::default())
        } else {
            mask.absorb(&earlier.mask);
            self.describe(&earlier, after, mask).await?
        };
        cache().put(key, described.clone());
        Ok(described)
    }

    /// By chart and values. The manifests are compared only when those explain nothing.
    async fn describe(&self, before: &Summary, after: &Summary, mask: &mut Mask) -> Result<Described, RecordError> {
        let records = &self.reader.records;
        let ((old, _), (new, _)) = (records.values(&before.meta).await?, records.values(&after.meta).await?);
        [&old, &new].into_iter().for_each(|values| mask.learn_values(values));
        let values = changes(&mask.value(&old), &mask.value(&new));
        let mut parts: Vec<String> = chart_change(&before.chart, &after.chart).into_iter().collect();
        parts.extend(values.iter().map(|change| change.describe(usize::MAX)));
        if parts.is_empty() {
            let ((old, _), (new, _)) = (records.body(&before.meta).await?, records.body(&after.meta).await?);
            let in_manifest = manifest_changes(&old, &new, mask);
            parts.extend(in_manifest.iter().map(|(id, change)| format!("{id} {}", change.describe(1))));
        }
        let line = if parts.is_empty() { "nothing changed".into() } else { some_of(parts, 3) };
        Ok((line, values.into_iter().map(|change| change.path).collect()))
    }

    /// What the controller remembers, for a release whose records are elsewhere or out of reach.
    fn history_from_status(&self, release: &Release) -> History {
        let snapshots = release.hr.as_ref().map_or(&[][..], |hr| &hr.history);
        let revision = |(index, snapshot): (usize, &crate::flux::Snapshot)| Revision {
            number: snapshot.revision,
            status: snapshot.status,
            chart: snapshot.chart.clone(),
            updated: snapshot.deployed_at,
            description: "from the HelmRelease's status".into(),
            change: snapshots
                .get(index + 1)
                .and_then(|before| chart_change(&before.chart, &snapshot.chart))
                .unwrap_or_else(|| "known from the status only".into()),
            ..Revision::default()
        };
        // The old engine remembers a number and nothing else.
        let only_number = release.hr.as_ref().and_then(|hr| hr.known_revision).filter(|_| snapshots.is_empty());
        let bare = |number| Revision { number, change: "known from the status only".into(), ..Revision::default() };
        History {
            revisions: snapshots.iter().enumerate().map(revision).chain(only_number.map(bare)).collect(),
            blind_spots: self.why_no_records(release).into_iter().collect(),
        }
    }

    /// `None` when there really are none.
    pub(super) fn why_no_records(&self, release: &Release) -> Option<BlindSpot> {
        let (what, fleet) = (format!("the Helm records of {}", release.id), self.snapshot().fleet.clone());
        let reach = fleet.reach(Feed::Records(Driver::Secret));
        match reach.error() {
            _ if release.hr.as_ref().is_some_and(|hr| hr.is_remote) => {
                Some(BlindSpot::new(what, "they are in the remote cluster"))
            }
            Some(error) if !reach.covers(release.storage_namespace()) => Some(BlindSpot::new(what, error)),
            _ => self.reader.client().is_dump().then(|| BlindSpot::new(what, crate::cluster::Error::NotInFile)),
        }
    }
}

fn chart_change(before: &ChartRef, after: &ChartRef) -> Option<String> {
    if before.name != after.name {
        return Some(format!("chart {} {} → {} {}", before.name, before.version, after.name, after.version));
    }
    (before.version != after.version).then(|| format!("chart {} → {}", before.version, after.version))
}
