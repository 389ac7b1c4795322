//! The ways to read one cluster, shared by the monitor's tasks and by queries.

use std::sync::Arc;

use jiff::Timestamp;

use super::changes::ChangeCache;
use super::interest::ClusterId;
use super::sightings::Sightings;
use crate::cluster::Client;
use crate::diagnose::Acceptance;
use crate::render::Renderer;
use crate::store::{Access, Caches, Freshness, ReleaseReader};

pub struct Reader {
    pub cluster: ClusterId,
    pub access: Access,
    pub caches: Arc<Caches>,
    pub changes: ChangeCache,
    pub renderer: Arc<Renderer>,
    pub sightings: Sightings,
    /// The findings that the settings accept in this cluster.
    pub accepted: Vec<Acceptance>,
    /// For a dump, the moment that counts as now.
    pub frozen_at: Option<Timestamp>,
}

impl Reader {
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
