//! Remembers what each revision changed, so that a history can be shown again without its records.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;

use crate::diff::Sentence;
use crate::helm::RecordMeta;
use crate::json::FieldPath;

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(2048).unwrap();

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

/// The UIDs of two records.
type RecordPair = (String, String);

pub struct ChangeCache(Mutex<LruCache<RecordPair, RevisionChange>>);

impl ChangeCache {
    pub fn get(&self, before: &RecordMeta, after: &RecordMeta) -> Option<RevisionChange> {
        self.entries().get(&(before.uid.clone(), after.uid.clone())).cloned()
    }

    pub fn put(&self, before: &RecordMeta, after: &RecordMeta, change: RevisionChange) {
        self.entries().put((before.uid.clone(), after.uid.clone()), change);
    }

    fn entries(&self) -> MutexGuard<'_, LruCache<RecordPair, RevisionChange>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for ChangeCache {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(REMEMBERED)))
    }
}
