//! Finds the release that a name on the command line means.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use serde_json::Value;

use super::{Depth, Interest, Row, Session, Snapshot, View};
use crate::cluster::{Read, Resource};
use crate::fleet::ReleaseId;
use crate::flux::Owner;
use crate::helm::{Driver, StorageKey};
use crate::json::Json;
use crate::text::some_of;

/// A pod's Deployment is two owners up, and an operator's custom resource one more.
const MOST_OWNERS: usize = 4;
/// API group, kind, and kubectl's short name.
const KINDS: [(&str, &str, &str); 12] = [
    ("apps", "Deployment", "deploy"),
    ("apps", "StatefulSet", "sts"),
    ("apps", "DaemonSet", "ds"),
    ("apps", "ReplicaSet", "rs"),
    ("batch", "Job", "job"),
    ("batch", "CronJob", "cj"),
    ("", "Pod", "po"),
    ("", "Service", "svc"),
    ("", "ConfigMap", "cm"),
    ("", "Secret", "secret"),
    ("", "PersistentVolumeClaim", "pvc"),
    ("networking.k8s.io", "Ingress", "ing"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    /// A release, or one of its objects.
    Reading,
    /// A release, and nothing that takes guessing.
    Writing,
    /// A release by the name that Helm knows it by.
    HelmOnly,
}

impl Session {
    pub async fn resolve(
        &self,
        snapshot: &Snapshot,
        view: &View,
        name: &str,
        naming: Naming,
    ) -> anyhow::Result<Arc<Row>> {
        let (prefix, bare) = name.split_once('/').unwrap_or(("", name));
        let word = prefix.split('.').next().unwrap_or_default().to_lowercase();
        let kind = KINDS.iter().find(|(_, kind, short)| {
            word == *short || ["", "s", "es"].iter().any(|ending| word == format!("{}{ending}", kind.to_lowercase()))
        });
        let mut found: Vec<Arc<Row>> = match kind {
            Some(_) if naming != Naming::Reading => bail!(
                "{name} is an object, and a command that writes needs the release's own name; `hrtop history {name}` shows it"
            ),
            Some((group, kind, _)) => self.owners_of(snapshot, view, group, kind, bare).await?,
            None => snapshot.in_view(view).filter(|row| is_named(row, prefix, bare, naming)).cloned().collect(),
        };
        if naming == Naming::HelmOnly || is_helm_prefix(prefix) {
            // Two HelmReleases over one Helm release are still one Helm release.
            found.sort_by(|a, b| a.release.storage().cmp(&b.release.storage()));
            found.dedup_by(|a, b| a.release.storage() == b.release.storage());
        }
        match found.as_slice() {
            [only] => Ok(only.clone()),
            [] => Err(not_found(snapshot, view, name, bare)),
            several => bail!("{name} is ambiguous; it could be {}", candidates(several, naming)),
        }
    }

    async fn owners_of(
        &self,
        snapshot: &Snapshot,
        view: &View,
        group: &str,
        kind: &str,
        name: &str,
    ) -> anyhow::Result<Vec<Arc<Row>>> {
        let mut rows = Vec::new();
        for object in self.named_objects(view, group, kind, name).await {
            let Some((namespace, release)) = self.stamp_above(object).await else { continue };
            let is_it = |row: &&Arc<Row>| row.release.helm_name() == release && row.target_namespace == namespace;
            rows.extend(snapshot.rows.iter().filter(is_it).cloned());
        }
        if !rows.is_empty() {
            return Ok(rows);
        }
        // The object may be gone, as a pod in an alert often is. The manifests still know its name.
        self.look_at(Interest { depth: Depth::Objects, ..Interest::default() });
        let is_generated = matches!(kind, "Pod" | "ReplicaSet" | "Job");
        let fit = |row: &Arc<Row>| {
            let newest = row.seen.revisions.first()?;
            let exact = newest.objects.iter().map(|listed| &listed.id).filter(|id| id.kind == kind && id.name == name);
            let parents = newest
                .workloads
                .iter()
                .map(|workload| &workload.id)
                .filter(|id| is_generated && name.starts_with(&format!("{}-", id.name)));
            exact.chain(parents).filter(|id| view.has_namespace(&id.namespace)).map(|id| id.name.len()).max()
        };
        let snapshot = self.settled(|_| {}).await?;
        let best = snapshot.rows.iter().filter_map(fit).max();
        Ok(snapshot.rows.iter().filter(|row| best.is_some() && fit(row) == best).cloned().collect())
    }

    /// Empty when they cannot be read, since the manifests are asked next.
    async fn named_objects(&self, view: &View, group: &str, kind: &str, name: &str) -> Vec<Value> {
        let Ok(resource) = self.reader.client().newest_resource(group, kind).await else { return Vec::new() };
        let query = Resource::all(&resource).metadata().having(format!("metadata.name={name}"));
        let mut objects = Vec::new();
        for namespace in if view.namespaces.is_empty() { vec![String::new()] } else { view.namespaces.clone() } {
            objects.extend(self.reader.client().list(&query.clone().within(&namespace)).await.unwrap_or_default());
        }
        objects
    }

    /// The release that Helm stamped on the object or on one of its owners.
    async fn stamp_above(&self, mut object: Value) -> Option<(String, String)> {
        for _ in 0..MOST_OWNERS {
            if let Some(Owner::Release { namespace, name }) = Owner::of(&object) {
                return Some((namespace, name));
            }
            let owner = object.items("metadata.ownerReferences").first()?;
            let resource = self.reader.client().nearest_resource(owner.text("apiVersion"), owner.kind()).await.ok()?;
            object = self
                .reader
                .client()
                .read(&resource.at(object.namespace(), owner.text("name")), &Read::Metadata)
                .await
                .ok()??;
        }
        None
    }
}

/// A prefix that is none of ours is a namespace, as the dashboard writes it.
fn is_named(row: &Row, prefix: &str, name: &str, naming: Naming) -> bool {
    let (release, storage) = (&row.release, row.release.storage());
    let stored = storage.filter(|key| key.name == name);
    let is_either =
        stored.is_some() || (naming != Naming::HelmOnly && (release.id.name() == name || release.helm_name() == name));
    match prefix {
        "" => is_either,
        "hr" | "legacy" => release.id.reference() == format!("{prefix}/{name}"),
        _ if is_helm_prefix(prefix) => stored.is_some_and(|key| prefixes(key.driver).contains(&prefix)),
        namespace => release.id.namespace() == namespace && is_either,
    }
}

/// The usual prefix, then the one for a name that both drivers hold. No namespace has a dot.
fn prefixes(driver: Driver) -> [&'static str; 2] {
    match driver {
        Driver::Secret => ["helm", "helm.secret"],
        Driver::ConfigMap => ["helm", "helm.configmap"],
        Driver::TillerSecret => ["helm2", "helm2.secret"],
        Driver::TillerConfigMap => ["helm2", "helm2.configmap"],
    }
}

fn is_helm_prefix(prefix: &str) -> bool {
    Driver::ALL.into_iter().flat_map(prefixes).any(|ours| ours == prefix)
}

/// Each in a form that names it alone.
fn candidates(rows: &[Arc<Row>], naming: Naming) -> String {
    let stored: HashSet<&StorageKey> = rows.iter().filter_map(|row| row.release.storage()).collect();
    let by_storage = |key: &StorageKey| {
        let [usual, exact] = prefixes(key.driver);
        let has_namesake = Driver::ALL.into_iter().any(|driver| {
            driver != key.driver
                && driver.is_helm2() == key.driver.is_helm2()
                && stored.contains(&StorageKey { driver, ..key.clone() })
        });
        format!("{}/{} -n {}", if has_namesake { exact } else { usual }, key.name, key.namespace)
    };
    let candidate = |row: &Arc<Row>| match (&row.release.id, row.release.storage()) {
        (_, Some(key)) if naming == Naming::HelmOnly => by_storage(key),
        (ReleaseId::Helm(key), _) => by_storage(key),
        (id, _) => format!("{} -n {}", id.reference(), id.namespace()),
    };
    some_of(rows.iter().map(candidate), 20)
}

fn not_found(snapshot: &Snapshot, view: &View, name: &str, bare: &str) -> anyhow::Error {
    let place = if view.namespaces.is_empty() { String::new() } else { format!(" in {}", view.namespaces.join(", ")) };
    let similar = snapshot.rows.iter().filter(|row| {
        !bare.is_empty() && (row.release.id.name().contains(bare) || row.release.helm_name().contains(bare))
    });
    let similar =
        some_of(similar.map(|row| format!("{} -n {}", row.release.id.reference(), row.release.id.namespace())), 4);
    let hint = match snapshot.fleet.blind_spots().first() {
        _ if !similar.is_empty() => format!("; did you mean {similar}?"),
        Some(spot) => format!(" among what can be read (cannot read {}: {})", spot.what, spot.why),
        None => "; `hrtop list` shows them all".into(),
    };
    anyhow!("no release matches {name}{place}{hint}")
}
