//! Finds the release that a name on the command line means.

use std::collections::HashSet;

use anyhow::{anyhow, bail};
use futures::future::try_join_all;
use serde_json::Value;

use crate::cluster::{Client, Read};
use crate::flux::Owner;
use crate::helm::{Driver, StorageKey};
use crate::json::Json;
use crate::k8s::is_made_by;
use crate::session::{Depth, Diagnosed, Interest, ReleaseRef, Row, Selection, Session, Snapshot};
use crate::store::ReleaseId;
use crate::text::some_of;
use crate::workspace::Workspace;

/// A pod's Deployment is two owners up, and an operator's custom resource one more.
const MOST_OWNERS: usize = 4;

struct Kind {
    group: &'static str,
    name: &'static str,
    /// As kubectl abbreviates it.
    short: &'static str,
}

const KINDS: [Kind; 12] = [
    Kind { group: "apps", name: "Deployment", short: "deploy" },
    Kind { group: "apps", name: "StatefulSet", short: "sts" },
    Kind { group: "apps", name: "DaemonSet", short: "ds" },
    Kind { group: "apps", name: "ReplicaSet", short: "rs" },
    Kind { group: "batch", name: "Job", short: "job" },
    Kind { group: "batch", name: "CronJob", short: "cj" },
    Kind { group: "", name: "Pod", short: "po" },
    Kind { group: "", name: "Service", short: "svc" },
    Kind { group: "", name: "ConfigMap", short: "cm" },
    Kind { group: "", name: "Secret", short: "secret" },
    Kind { group: "", name: "PersistentVolumeClaim", short: "pvc" },
    Kind { group: "networking.k8s.io", name: "Ingress", short: "ing" },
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

/// The releases must have been listed.
pub async fn resolve(
    workspace: &Workspace,
    selection: &Selection,
    name: &str,
    naming: Naming,
) -> anyhow::Result<ReleaseRef> {
    let (prefix, bare) = name.split_once('/').unwrap_or(("", name));
    let sessions = workspace.sessions();
    let mut found: Vec<Row> = Vec::new();
    match kind_called(prefix) {
        Some(_) if naming != Naming::Reading => bail!(
            "{name} is an object, and a command that writes needs the release's own name; \
             `hrtop history {name}` shows it"
        ),
        Some(kind) => {
            let searches = sessions.iter().map(|session| owners_of(session, selection, kind, bare));
            found.extend(try_join_all(searches).await?.into_iter().flatten());
        }
        None => {
            for snapshot in sessions.iter().map(|session| session.snapshot()) {
                let named = rows(&snapshot).filter(|row| row.is_in(selection) && is_named(row, prefix, bare, naming));
                found.extend(named.cloned());
            }
        }
    }
    if naming == Naming::HelmOnly || is_helm_prefix(prefix) {
        // Two HelmReleases over one Helm release are still one Helm release.
        found.sort_by(|a, b| (&a.id.cluster, a.storage()).cmp(&(&b.id.cluster, b.storage())));
        found.dedup_by(|a, b| a.id.cluster == b.id.cluster && a.storage() == b.storage());
    }
    match found.as_slice() {
        [only] => Ok(only.id.clone()),
        [] => Err(not_found(workspace, selection, name, bare)),
        several => bail!("{name} is ambiguous; it could be {}", candidates(several, naming)),
    }
}

fn rows(snapshot: &Snapshot) -> impl Iterator<Item = &Row> {
    snapshot.releases.iter().map(|diagnosed| &diagnosed.row)
}

fn kind_called(prefix: &str) -> Option<&'static Kind> {
    let word = prefix.split('.').next().unwrap_or_default().to_lowercase();
    KINDS.iter().find(|kind| {
        word == kind.short || matches!(word.strip_prefix(&kind.name.to_lowercase()), Some("" | "s" | "es"))
    })
}

async fn owners_of(session: &Session, selection: &Selection, kind: &Kind, name: &str) -> anyhow::Result<Vec<Row>> {
    let client = session.shared.client();
    let snapshot = session.snapshot();
    let mut owners = Vec::new();
    for object in named_objects(client, selection, kind, name).await {
        if let Some((namespace, release)) = release_above(client, object).await {
            let matching =
                rows(&snapshot).filter(|row| row.helm_name() == release && row.target_namespace == namespace);
            owners.extend(matching.cloned());
        }
    }
    if !owners.is_empty() {
        return Ok(owners);
    }
    // The object may be gone, as a pod in an alert often is. The manifests still know its name.
    session.look_at(Interest { depth: Depth::Objects, ..Interest::default() });
    let snapshot = session.settled().await?;
    let fit = |diagnosed: &Diagnosed| longest_matching_name(diagnosed, selection, kind, name);
    let Some(best) = snapshot.releases.iter().filter_map(|diagnosed| fit(diagnosed)).max() else { return Ok(owners) };
    Ok(snapshot.releases.iter().filter(|it| fit(it) == Some(best)).map(|it| it.row.clone()).collect())
}

/// The length of the name of the release's object that is the one asked for, or that made it.
fn longest_matching_name(diagnosed: &Diagnosed, selection: &Selection, kind: &Kind, name: &str) -> Option<usize> {
    let newest = diagnosed.seen()?.revisions.first()?;
    let ids = newest.objects.iter().map(|listed| &listed.id);
    let makers = ids.filter(|id| is_made_by((kind.name, name), (&id.kind, &id.name)));
    makers.filter(|id| selection.has_namespace(&id.namespace)).map(|id| id.name.len()).max()
}

/// Returns nothing when they cannot be read, since the manifests are asked next.
async fn named_objects(client: &Client, selection: &Selection, kind: &Kind, name: &str) -> Vec<Value> {
    let Ok(resource) = client.newest_resource(kind.group, kind.name).await else { return Vec::new() };
    let query = resource.all().metadata().having(format!("metadata.name={name}"));
    if selection.namespaces.is_empty() {
        return client.list(&query).await.unwrap_or_default();
    }
    let mut objects = Vec::new();
    for namespace in &selection.namespaces {
        objects.extend(client.list(&query.clone().within(namespace)).await.unwrap_or_default());
    }
    objects
}

/// The namespace and name of the release that Helm marked the object with, or one of its owners.
async fn release_above(client: &Client, mut object: Value) -> Option<(String, String)> {
    for _ in 0..MOST_OWNERS {
        if let Some(Owner::Release { namespace, name }) = Owner::of(&object) {
            return Some((namespace, name));
        }
        let owner = object.items("metadata.ownerReferences").first()?;
        let resource = client.nearest_resource(owner.text("apiVersion"), owner.kind()).await.ok()?;
        object = client.read(&resource.at(object.namespace(), owner.text("name")), &Read::Metadata).await.ok()??;
    }
    None
}

/// A prefix that is none of ours is a namespace, as the dashboard writes it.
fn is_named(row: &Row, prefix: &str, name: &str, naming: Naming) -> bool {
    let stored = row.storage().filter(|key| key.name == name);
    let is_known_as = naming != Naming::HelmOnly && (row.id.name() == name || row.helm_name() == name);
    let has_name = stored.is_some() || is_known_as;
    match prefix {
        "" => has_name,
        "hr" | "legacy" => row.id.reference() == format!("{prefix}/{name}"),
        _ if is_helm_prefix(prefix) => stored.is_some_and(|key| prefixes(key.driver).contains(&prefix)),
        namespace => row.id.namespace() == namespace && has_name,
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

/// Lists each release in a form that names it alone.
fn candidates(rows: &[Row], naming: Naming) -> String {
    let stored: HashSet<&StorageKey> = rows.iter().filter_map(Row::storage).collect();
    let by_storage = |key: &StorageKey| {
        let [usual, exact] = prefixes(key.driver);
        let has_namesake = Driver::ALL.into_iter().any(|driver| {
            driver != key.driver
                && driver.is_helm2() == key.driver.is_helm2()
                && stored.contains(&StorageKey { driver, ..key.clone() })
        });
        format!("{}/{} -n {}", if has_namesake { exact } else { usual }, key.name, key.namespace)
    };
    let candidate = |row: &Row| match (&row.id.release, row.storage()) {
        (_, Some(key)) if naming == Naming::HelmOnly => by_storage(key) + &row.id.cluster.flag(),
        (ReleaseId::Helm(key), _) => by_storage(key) + &row.id.cluster.flag(),
        (ReleaseId::Managed(_), _) => arguments_for(row),
    };
    some_of(rows.iter().map(candidate), 20)
}

fn arguments_for(row: &Row) -> String {
    format!("{} -n {}{}", row.id.reference(), row.id.namespace(), row.id.cluster.flag())
}

fn not_found(workspace: &Workspace, selection: &Selection, name: &str, bare: &str) -> anyhow::Error {
    let namespaces = selection.namespaces.join(", ");
    let place = if namespaces.is_empty() { String::new() } else { format!(" in {namespaces}") };
    let is_similar = |row: &&Row| !bare.is_empty() && (row.id.name().contains(bare) || row.helm_name().contains(bare));
    let clusters = workspace.snapshots();
    let all = clusters.iter().flat_map(|cluster| rows(&cluster.snapshot));
    let similar = some_of(all.filter(is_similar).map(arguments_for), 4);
    let hint = if !similar.is_empty() {
        format!("; did you mean {similar}?")
    } else if let Some(spot) = workspace.blind_spots().first() {
        format!(" among what can be read (cannot read {}: {})", spot.what, spot.why)
    } else {
        "; `hrtop list` shows them all".into()
    };
    anyhow!("no release matches {name}{place}{hint}")
}
