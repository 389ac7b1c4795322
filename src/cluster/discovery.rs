//! Finds out which kinds the cluster serves, one API group at a time, so that a broken group spoils only itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, OnceCell};

use super::{Client, Error, Resource, Result, Served, group_of};

/// How long "not served" is believed. What is served is remembered until someone asks to forget.
const ABSENCE_HOLDS: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Discovered(Mutex<Option<Arc<Catalogue>>>);

struct Catalogue {
    read_at: Instant,
    group_versions: Vec<String>,
    resources: HashMap<String, OnceCell<Vec<Served>>>,
}

impl Client {
    pub async fn forget_discovery(&self) {
        self.discovered.0.lock().await.take();
    }

    /// The kind at exactly this version.
    pub async fn resource(&self, api_version: &str, kind: &str) -> Result<Resource> {
        let found = self.discover(|version| version == api_version, |resource| resource.kind == kind).await?;
        found.ok_or_else(|| self.absent(format!("{kind} at {api_version}")))
    }

    /// The kind at the newest version that serves it.
    pub async fn newest_resource(&self, group: &str, kind: &str) -> Result<Resource> {
        let found = self.discover(|version| group_of(version) == group, |resource| resource.kind == kind).await?;
        found.ok_or_else(|| self.absent(format!("{kind}.{group}").trim_end_matches('.').into()))
    }

    /// The kind at this version if that is served, or else at any: an object outlives its API version.
    pub async fn nearest_resource(&self, api_version: &str, kind: &str) -> Result<Resource> {
        match self.resource(api_version, kind).await {
            Err(Error::NotServed(_) | Error::NotInFile) => self.newest_resource(group_of(api_version), kind).await,
            found => found,
        }
    }

    /// Every `group/version`, each group's newest first.
    pub async fn group_versions(&self) -> Result<Vec<String>> {
        Ok(self.catalogue(Duration::MAX).await?.group_versions.clone())
    }

    /// The kinds of one `group/version` whose objects the cluster stores.
    pub async fn stored_kinds(&self, group_version: &str) -> Result<Vec<Resource>> {
        let catalogue = self.catalogue(Duration::MAX).await?;
        let Some(cell) = catalogue.resources.get(group_version) else { return Ok(Vec::new()) };
        let served = cell.get_or_try_init(|| self.cluster.resources(group_version)).await?;
        Ok(served.iter().filter(|served| served.is_stored).map(|served| served.resource.clone()).collect())
    }

    fn absent(&self, what: String) -> Error {
        if self.is_dump() { Error::NotInFile } else { Error::NotServed(what) }
    }

    async fn discover(
        &self,
        in_version: impl Fn(&str) -> bool,
        is_wanted: impl Fn(&Resource) -> bool,
    ) -> Result<Option<Resource>> {
        for max_age in [Duration::MAX, ABSENCE_HOLDS] {
            let catalogue = self.catalogue(max_age).await?;
            for version in catalogue.group_versions.iter().filter(|version| in_version(version)) {
                let Some(cell) = catalogue.resources.get(version) else { continue };
                let resources = match cell.get_or_try_init(|| self.cluster.resources(version)).await {
                    Err(error) if error.is_not_found() => continue,
                    resources => resources?,
                };
                if let Some(found) = resources.iter().find(|served| is_wanted(&served.resource)) {
                    return Ok(Some(found.resource.clone()));
                }
            }
        }
        Ok(None)
    }

    async fn catalogue(&self, max_age: Duration) -> Result<Arc<Catalogue>> {
        let asked_at = Instant::now();
        let mut slot = self.discovered.0.lock().await;
        if let Some(catalogue) = slot.as_ref().filter(|catalogue| asked_at.duration_since(catalogue.read_at) < max_age)
        {
            return Ok(catalogue.clone());
        }
        let group_versions = self.cluster.group_versions().await?;
        let resources = group_versions.iter().map(|version| (version.clone(), OnceCell::new())).collect();
        Ok(slot.insert(Arc::new(Catalogue { read_at: Instant::now(), group_versions, resources })).clone())
    }
}
