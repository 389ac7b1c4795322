//! The ways to read one cluster, shared by the monitor's tasks and by queries.

use std::sync::Arc;

use jiff::Timestamp;

use super::crash_logs::CrashLogs;
use super::interest::ClusterId;
use super::remembered_pods::RememberedPods;
use crate::cluster::Client;
use crate::diagnose::Acceptance;
use crate::diff::Sentence;
use crate::helm::RecordMeta;
use crate::json::FieldPath;
use crate::render::Renderer;
use crate::store::{Access, Cache, Caches, Freshness, ReleaseReader};

pub struct Shared {
    pub cluster: ClusterId,
    pub access: Access,
    pub caches: Arc<Caches>,
    pub changes: ChangeCache,
    pub renderer: Arc<Renderer>,
    pub remembered_pods: RememberedPods,
    pub crash_logs: CrashLogs,
    /// By UID, the records of releases that no HelmRelease has made.
    pub plain_records: Cache<()>,
    /// It lasts, and keeps its lists current.
    pub watches: bool,
    /// The findings that the settings accept in this cluster.
    pub accepted: Vec<Acceptance>,
    /// For a dump, the moment that counts as now.
    pub frozen_at: Option<Timestamp>,
}

impl Shared {
    pub fn client(&self) -> &Client {
        &self.access.client
    }

    pub fn release_reader(&self, freshness: Freshness) -> ReleaseReader {
        ReleaseReader::new(self.client().clone(), self.caches.clone(), freshness)
    }

    pub fn now(&self) -> Timestamp {
        self.frozen_at.unwrap_or_else(Timestamp::now)
    }
}

const REMEMBERED: usize = 2048;

/// How a revision differs from the one before it.
#[derive(Clone, Default)]
pub struct RevisionChange {
    pub summary: Sentence,
    /// The values that changed.
    pub value_paths: Arc<[FieldPath]>,
}

impl RevisionChange {
    pub fn saying(summary: impl Into<Sentence>) -> Self {
        Self { summary: summary.into(), value_paths: Arc::default() }
    }
}

pub struct ChangeCache(Cache<RevisionChange>);

impl ChangeCache {
    pub fn get(&self, before: &RecordMeta, after: &RecordMeta) -> Option<RevisionChange> {
        self.0.get(&key(before, after))
    }

    pub fn put(&self, before: &RecordMeta, after: &RecordMeta, change: RevisionChange) {
        self.0.put(&key(before, after), change, 1);
    }
}

impl Default for ChangeCache {
    fn default() -> Self {
        Self(Cache::new(REMEMBERED, 0))
    }
}

fn key(before: &RecordMeta, after: &RecordMeta) -> String {
    format!("{} {}", before.uid, after.uid)
}
