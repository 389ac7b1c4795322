//! Remembers what each revision changed, so that a history can be shown again without its records.

use std::sync::Arc;

use crate::diff::Sentence;
use crate::helm::RecordMeta;
use crate::json::FieldPath;
use crate::store::Cache;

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
