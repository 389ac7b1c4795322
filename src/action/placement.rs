//! Tells a release that was copied to another namespace from one that Flux deploys to another namespace.
//!
//! In both, a record names a namespace that it is not stored in.

use crate::cluster::{Client, Result};
use crate::flux::Owner;
use crate::helm::{Record, StorageKey, Summary};
use crate::store::{ClusterObject, Release, Store, read_live};

/// Some of its objects may not have been copied, so a few are tried.
const OBJECTS_TRIED: usize = 10;

#[derive(Clone)]
pub struct Placement {
    pub key: StorageKey,
    /// Its HelmRelease deploys to another namespace than the one that stores it.
    is_deployed_elsewhere: bool,
    /// The namespaces that store a release of this name.
    namesakes: Vec<String>,
    /// The answer, which holds for all its revisions.
    is_copy: Option<bool>,
}

impl Placement {
    pub fn of(release: &Release, key: &StorageKey, store: &Store) -> Self {
        let namesakes = store.records.keys().filter(|other| other.name == key.name);
        Self {
            key: key.clone(),
            is_deployed_elsewhere: release.claimants.iter().any(|hr| hr.wanted.target_namespace != key.namespace),
            namesakes: namesakes.map(|other| other.namespace.clone()).collect(),
            is_copy: None,
        }
    }

    pub async fn is_copy(&mut self, client: &Client, record: &Record, summary: &Summary) -> Result<bool> {
        // Tiller keeps every record in its own namespace, and Flux by default in that of the HelmRelease.
        let is_beside_helm_release =
            summary.origin.as_ref().is_some_and(|(namespace, _)| *namespace == self.key.namespace);
        let is_explained = self.is_deployed_elsewhere || is_beside_helm_release || self.key.driver.is_helm2();
        if summary.namespace == self.key.namespace || is_explained {
            return Ok(false);
        }
        let is_copy = match self.is_copy {
            Some(known) => known,
            None => self.namesakes.contains(&summary.namespace) || has_objects_beside_it(client, record).await?,
        };
        Ok(*self.is_copy.insert(is_copy))
    }
}

async fn has_objects_beside_it(client: &Client, record: &Record) -> Result<bool> {
    let original = Some(Owner::release(record.namespace(), &record.meta.key.name));
    let copy = record.as_copy();
    for object in copy.manifest().objects.iter().filter(|object| object.id.namespace == copy.home()).take(OBJECTS_TRIED)
    {
        if let Some(ClusterObject { address, live }) = read_live(client, object).await?
            && address.resource.namespaced
            && Owner::of(&live) == original
        {
            return Ok(true);
        }
    }
    Ok(false)
}
