//! Who made a release that no HelmRelease claims, and so whether it is safe to call it left over.

use super::feed::{Feed, Reach};
use super::lists::Store;
use super::release::Release;
use crate::cluster::{Client, Error, Read, Resource, Result};
use crate::flux::{ANTECEDENT, Family, HelmRelease, HrKey, Owner, Ownership};
use crate::helm::{Driver, StorageKey, Summary};
use crate::k8s::ObjectId;

/// Some of its objects may be gone or adopted, so a few are tried.
const OBJECTS_TRIED: usize = 3;

/// The HelmRelease that once made a release.
#[derive(Clone, Debug)]
pub struct Origin {
    pub key: HrKey,
    pub evidence: String,
    /// `None` if that could not be read.
    pub namespace_exists: Option<bool>,
    /// Why it may exist although it was not listed. A gateway can hide objects from a list, and still answer 200.
    pub doubt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Provenance {
    Claimed(HrKey),
    /// Its HelmRelease now means another release.
    Renamed(HrKey),
    /// Helm 2 records of a release that lives on in Helm 3.
    Migrated(StorageKey),
    Orphaned(HrKey),
    /// Flux made it, but probably from another cluster. Says why we think so.
    Elsewhere(String),
    Plain,
    /// Says what could not be read.
    Unknown(String),
}

impl Origin {
    /// The legacy operator marks live objects only, so `read_live` costs a request or a few.
    pub async fn trace(client: &Client, newest: &Summary, read_live: bool) -> Result<Option<Self>> {
        let Some(mut origin) = Self::read_marks(client, newest, read_live).await? else { return Ok(None) };
        let HrKey { namespace, name, family } = &origin.key;
        let read = async {
            let resource = client.newest_resource(family.group(), "HelmRelease").await?;
            client.read(&resource.at(namespace, name), &Read::Metadata).await
        };
        origin.doubt = match read.await {
            Ok(None) | Err(Error::NotServed(_) | Error::NotInFile) => None,
            Ok(Some(_)) => Some(format!("HelmRelease {} exists, although it was not listed", origin.key)),
            Err(error) if error.is_passing() => return Err(error),
            Err(error) => Some(format!("HelmRelease {} cannot be read: {error}", origin.key)),
        };
        Ok(Some(origin))
    }

    async fn read_marks(client: &Client, newest: &Summary, read_live: bool) -> Result<Option<Self>> {
        if let Some((namespace, name)) = newest.origin.clone() {
            let found = client.read(&Resource::NAMESPACE.at("", &namespace), &Read::Metadata).await;
            return Ok(Some(Self {
                evidence: format!(
                    "the manifest of revision {} has Flux's labels for HelmRelease {namespace}/{name}",
                    newest.revision()
                ),
                key: HrKey { namespace, name, family: Family::Flux },
                namespace_exists: found.ok().map(|found| found.is_some()),
                doubt: None,
            }));
        }
        if read_live { Self::trace_legacy(client, newest).await } else { Ok(None) }
    }

    /// Another HelmRelease may have adopted an object, so the one that most of them name counts.
    async fn trace_legacy(client: &Client, newest: &Summary) -> Result<Option<Self>> {
        let ours = [Owner::release(&newest.namespace, &newest.meta.key.name)];
        let mut named: Vec<(HrKey, &ObjectId)> = Vec::new();
        for listed in newest.objects.iter().take(OBJECTS_TRIED) {
            let resource = match client.nearest_resource(&listed.api_version, &listed.id.kind).await {
                Err(Error::NotServed(_) | Error::NotInFile) => continue,
                resource => resource?,
            };
            let address = resource.at(&listed.id.namespace, &listed.id.name);
            let Some(live) = client.read(&address, &Read::Metadata).await? else { continue };
            if matches!(Ownership::of(&live, &ours), Ownership::Other(Owner::Release { .. })) {
                continue;
            }
            let Some(key) = Owner::antecedent(&live) else { break };
            named.push((key, &listed.id));
        }
        let votes = |key: &HrKey| named.iter().filter(|(other, _)| other == key).count();
        let Some((key, object)) = named.iter().rev().max_by_key(|(key, _)| votes(key)) else { return Ok(None) };
        Ok(Some(Self {
            evidence: format!("live {object} is annotated {ANTECEDENT}: {}:helmrelease/{}", key.namespace, key.name),
            key: key.clone(),
            namespace_exists: Some(true),
            doubt: None,
        }))
    }
}

impl Store {
    pub fn provenance(&self, release: &Release, newest: &Summary, origin: Option<&Origin>) -> Provenance {
        if let Some(claimant) = release.claimants.first() {
            return Provenance::Claimed(claimant.key.clone());
        }
        let successor = self.successor(newest);
        if origin.is_none() && successor.is_none() {
            return Provenance::Plain;
        }
        if let Some(unread) = self.unread_helm_releases(origin.map(|origin| origin.key.family)) {
            return Provenance::Unknown(unread);
        }
        let Some(Origin { key, namespace_exists, doubt, .. }) = origin.filter(|_| successor.is_none()) else {
            return successor.map_or(Provenance::Plain, Provenance::Migrated);
        };
        let elsewhere = |why: &str| Provenance::Elsewhere(why.into());
        match self.helm_releases.get(key) {
            Some(hr) if hr.is_remote => elsewhere("the HelmRelease of that name here deploys through a kubeconfig"),
            // Labels can be pasted, so they count only if Flux wrote the record, or if the charts agree too.
            Some(hr)
                if key.family == Family::Flux
                    && !newest.is_by_flux
                    && hr.deploys_chart(&newest.chart.name) == Some(false) =>
            {
                Provenance::Plain
            }
            Some(_) => Provenance::Renamed(key.clone()),
            None if let Some(doubt) = doubt => Provenance::Unknown(doubt.clone()),
            None if !self.would_show(Feed::HelmReleases(key.family), &key.namespace) => {
                Provenance::Unknown(format!("the file has nothing from namespace {}", key.namespace))
            }
            None if key.family == Family::Legacy => Provenance::Orphaned(key.clone()),
            None if !self.has_flux() => elsewhere("this cluster has no HelmRelease CRD"),
            None if self.has_controller() == Some(false) => elsewhere("this cluster has no helm-controller"),
            None if *namespace_exists == Some(false) => {
                elsewhere(&format!("this cluster has no namespace {}", key.namespace))
            }
            None => Provenance::Orphaned(key.clone()),
        }
    }

    /// The one younger HelmRelease of the same chart that has kept an orphan's name, or has adopted its objects.
    pub fn moved_to(
        &self,
        newest: &Summary,
        old: &HrKey,
        shares_objects: impl Fn(&str) -> bool,
    ) -> Option<&HelmRelease> {
        let deployed = newest.deployed_at.map(|time| time.as_second());
        let mut candidates = self.helm_releases.values().filter(|hr| {
            let is_younger = hr.created.map(|time| time.as_second()) >= deployed;
            let is_related = hr.key.name == old.name || shares_objects(&hr.wanted.release);
            hr.deploys_chart(&newest.chart.name) == Some(true) && is_younger && is_related
        });
        let first = candidates.next()?;
        candidates.next().is_none().then_some(first)
    }

    fn successor(&self, newest: &Summary) -> Option<StorageKey> {
        let key = |driver: Driver| StorageKey {
            namespace: newest.namespace.clone(),
            name: newest.meta.key.name.clone(),
            driver,
        };
        [Driver::Secret, Driver::ConfigMap]
            .map(key)
            .into_iter()
            .find(|key| newest.meta.key.driver.is_helm2() && self.records.contains_key(key))
    }

    /// Why some HelmRelease might claim a release unseen. A dump need hold only the family that made it.
    pub fn unread_helm_releases(&self, maker: Option<Family>) -> Option<String> {
        [Family::Flux, Family::Legacy].into_iter().find_map(|family| {
            let feed = Feed::HelmReleases(family);
            match self.reach(feed) {
                Reach::Nowhere(Error::NotInFile) if maker != Some(family) => None,
                reach => (!reach.is_complete()).then(|| format!("{feed} could not be listed in every namespace")),
            }
        })
    }
}
