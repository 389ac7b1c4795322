//! Finds out which kinds the cluster serves, in such a way that a broken API group does not hide the others.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, OnceCell};

use super::api::{Cluster, ServedKind};
use super::error::{Error, Result};
use super::request::{Resource, group_of};

/// How long a kind is taken to be absent before the cluster is asked again. A kind that was found is remembered until
/// `forget` is called.
const ABSENCE_MAX_AGE: Duration = Duration::from_secs(30);
const ANY_AGE: Duration = Duration::MAX;

pub struct Discovery {
    cluster: Arc<dyn Cluster>,
    catalogue: Mutex<Option<Arc<Catalogue>>>,
}

struct Catalogue {
    read_at: Instant,
    /// Each group's newest version comes first.
    group_versions: Vec<String>,
    /// The kinds of each `group/version`. Those that did not come with the catalogue are read when first needed.
    kinds: HashMap<String, OnceCell<Vec<ServedKind>>>,
}

impl Discovery {
    pub fn new(cluster: Arc<dyn Cluster>) -> Self {
        Self { cluster, catalogue: Mutex::new(None) }
    }

    pub async fn forget(&self) {
        *self.catalogue.lock().await = None;
    }

    pub async fn exact(&self, api_version: &str, kind: &str) -> Result<Resource> {
        let found = self.find(kind, |version| version == api_version).await?;
        found.ok_or_else(|| self.absent(format!("{kind} at {api_version}")))
    }

    pub async fn newest(&self, group: &str, kind: &str) -> Result<Resource> {
        if let Some(found) = self.find(kind, |version| group_of(version) == group).await? {
            return Ok(found);
        }
        let full_name = if group.is_empty() { kind.to_owned() } else { format!("{kind}.{group}") };
        Err(self.absent(full_name))
    }

    pub async fn nearest(&self, api_version: &str, kind: &str) -> Result<Resource> {
        let exact = self.exact(api_version, kind).await;
        if let Err(Error::NotServed(_) | Error::NotInFile) = exact {
            return self.newest(group_of(api_version), kind).await;
        }
        exact
    }

    pub async fn group_versions(&self) -> Result<Vec<String>> {
        let catalogue = self.catalogue(ANY_AGE).await?;
        Ok(catalogue.group_versions.clone())
    }

    pub async fn stored_kinds(&self, group_version: &str) -> Result<Vec<Resource>> {
        let catalogue = self.catalogue(ANY_AGE).await?;
        let kinds = self.kinds(&catalogue, group_version).await?;
        Ok(kinds.iter().filter(|served| served.is_stored).map(|served| served.resource.clone()).collect())
    }

    fn absent(&self, what: String) -> Error {
        if self.cluster.is_dump() { Error::NotInFile } else { Error::NotServed(what) }
    }

    /// Looks in what is remembered first. If the kind is not there, it may have been installed since.
    async fn find(&self, kind: &str, accepts_version: impl Fn(&str) -> bool) -> Result<Option<Resource>> {
        for max_age in [ANY_AGE, ABSENCE_MAX_AGE] {
            let catalogue = self.catalogue(max_age).await?;
            for version in &catalogue.group_versions {
                if !accepts_version(version) {
                    continue;
                }
                let kinds = match self.kinds(&catalogue, version).await {
                    Ok(kinds) => kinds,
                    // The version was removed after the catalogue was read.
                    Err(error) if error.is_not_found() => continue,
                    Err(error) => return Err(error),
                };
                if let Some(found) = kinds.iter().find(|served| served.resource.kind == kind) {
                    return Ok(Some(found.resource.clone()));
                }
            }
        }
        Ok(None)
    }

    async fn kinds<'a>(&self, catalogue: &'a Catalogue, group_version: &str) -> Result<&'a [ServedKind]> {
        let Some(cell) = catalogue.kinds.get(group_version) else { return Ok(&[]) };
        let kinds = cell.get_or_try_init(|| self.cluster.resources(group_version)).await?;
        Ok(kinds)
    }

    async fn catalogue(&self, max_age: Duration) -> Result<Arc<Catalogue>> {
        let asked_at = Instant::now();
        // The lock is held during the request, so that callers who ask at the same time share one answer.
        let mut remembered = self.catalogue.lock().await;
        if let Some(catalogue) = &*remembered
            && asked_at.duration_since(catalogue.read_at) < max_age
        {
            return Ok(catalogue.clone());
        }
        let mut group_versions = Vec::new();
        let mut kinds = HashMap::new();
        for served in self.cluster.group_versions().await? {
            group_versions.push(served.group_version.clone());
            kinds.insert(served.group_version, OnceCell::new_with(served.kinds));
        }
        let catalogue = Arc::new(Catalogue { read_at: Instant::now(), group_versions, kinds });
        *remembered = Some(catalogue.clone());
        Ok(catalogue)
    }
}
