//! The Kustomizations that fail without a release, each with the secrets that its error can quote.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::task::JoinSet;

use super::shared::Shared;
use crate::diagnose::{Root, StoppedApplier, Upstream, stopped_appliers};
use crate::flux::ApplierKey;
use crate::secrets::Loaded;
use crate::store::{Freshness, Store};

#[derive(Default)]
pub struct StoppedAppliers {
    /// An earlier error stands until the secrets of a newer one have been read.
    known: BTreeMap<ApplierKey, Arc<Loaded<StoppedApplier>>>,
    reading: BTreeSet<ApplierKey>,
    reads: JoinSet<Loaded<StoppedApplier>>,
}

impl StoppedAppliers {
    /// Starts the reads that are missing, and returns what can be shown now.
    pub fn update(&mut self, shared: &Arc<Shared>, store: &Arc<Store>) -> Vec<Arc<Loaded<StoppedApplier>>> {
        let stopped = stopped_appliers(Upstream { store, now: shared.now() });
        self.known.retain(|key, _| stopped.iter().any(|applier| applier.key == *key));
        for applier in stopped {
            let is_known = self.known.get(&applier.key).is_some_and(|known| *known.unredacted() == applier);
            if !is_known && self.reading.insert(applier.key.clone()) {
                self.reads.spawn(with_secrets(shared.clone(), store.clone(), applier));
            }
        }
        self.known.values().cloned().collect()
    }

    pub fn is_idle(&self) -> bool {
        self.reads.is_empty()
    }

    /// Waits for one read to end.
    pub async fn read_one(&mut self) {
        if let Some(Ok(read)) = self.reads.join_next().await {
            let key = read.unredacted().key.clone();
            self.reading.remove(&key);
            self.known.insert(key, Arc::new(read));
        }
    }
}

async fn with_secrets(shared: Arc<Shared>, store: Arc<Store>, applier: StoppedApplier) -> Loaded<StoppedApplier> {
    let reader = shared.release_reader(Freshness::Cached);
    for (key, error) in store.failing_among(vec![&applier.key]) {
        reader.note_error(error, key);
    }
    for root in &applier.finding.roots {
        if let Root::Source(key) = root {
            store.source(key).inspect(|source| reader.note_source(source));
        }
    }
    reader.finish(applier).await
}
