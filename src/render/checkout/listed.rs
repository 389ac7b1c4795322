//! Flux's objects as they are in the cluster, each kind listed once.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde_json::Value;

use crate::cluster::{self, Client, Error, Resource};
use crate::flux::{Family, Kustomization, SourceKey};
use crate::helm::Object;
use crate::json::Json;
use crate::k8s::ObjectId;
use crate::render::renderer::Readers;

const KINDS: [(&str, &str); 9] = [
    (Kustomization::GROUP, "Kustomization"),
    (Family::Flux.group(), "HelmRelease"),
    (SourceKey::GROUP, "GitRepository"),
    (SourceKey::GROUP, "OCIRepository"),
    (SourceKey::GROUP, "HelmRepository"),
    (SourceKey::GROUP, "HelmChart"),
    (SourceKey::GROUP, "Bucket"),
    (SourceKey::GROUP, "ExternalArtifact"),
    (SourceKey::GENERATOR_GROUP, SourceKey::GENERATOR),
];

#[derive(Default)]
pub struct Listed {
    objects: BTreeMap<ObjectId, Value>,
    /// The kinds that were listed in some namespaces at most.
    partial: BTreeSet<&'static str>,
    pub gaps: Vec<String>,
}

/// Whether it is of one of the kinds that are listed.
pub fn is_flux_object(id: &ObjectId) -> bool {
    KINDS.contains(&(&id.group, &id.kind))
}

impl Listed {
    /// `namespaces` are for a user who may not list a kind everywhere.
    pub async fn read(client: &Client, namespaces: &[String]) -> anyhow::Result<Self> {
        let mut listed = Self::default();
        let lists = join_all(KINDS.map(|(group, kind)| list(client, group, kind, namespaces))).await;
        for ((_, kind), list) in KINDS.into_iter().zip(lists) {
            let (objects, is_whole) =
                list.map_err(|error| anyhow::anyhow!("cannot list the {kind} objects: {error}"))?;
            listed.objects.extend(objects.into_iter().map(|object| Object::new(object, "")).map(|it| (it.id, it.body)));
            if !is_whole {
                listed.partial.insert(kind);
                let hides_releases = matches!(kind, "Kustomization" | "HelmRelease" | SourceKey::GENERATOR);
                listed
                    .gaps
                    .extend(hides_releases.then(|| format!("you may not list the {kind} objects of every namespace")));
            }
        }
        // A tenant may be able to get the source that it cannot list.
        let sources = listed.of_kind("Kustomization").filter_map(|object| Kustomization::new(object).source);
        for key in BTreeSet::from_iter(sources.filter(|key| listed.partial.contains(key.kind.as_str()))) {
            let address = client.newest_resource(key.group(), &key.kind).await?.at(&key.namespace, &key.name);
            listed.objects.extend(client.get(&address).await.ok().flatten().map(|source| (key.id(), source)));
        }
        Ok(listed)
    }

    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.objects.values().filter(move |object| object.kind() == kind)
    }

    /// `None` is no proof that there is none.
    pub fn found(&self, id: &ObjectId) -> Option<&Value> {
        self.objects.get(id)
    }

    /// Any live object. One that has not been listed is read.
    pub async fn get(&self, readers: Readers<'_>, id: &ObjectId) -> cluster::Result<Option<Value>> {
        if self.found(id).is_some() || (is_flux_object(id) && !self.partial.contains(id.kind.as_str())) {
            return Ok(self.found(id).cloned());
        }
        match readers.client().newest_resource(&id.group, &id.kind).await {
            Err(Error::NotServed(_)) => Ok(None),
            resource => readers.release.reference(&resource?.at(&id.namespace, &id.name)).await,
        }
    }
}

/// Also says whether that is all of them.
async fn list(client: &Client, group: &str, kind: &str, namespaces: &[String]) -> cluster::Result<(Vec<Value>, bool)> {
    let resource: Resource = match client.newest_resource(group, kind).await {
        Err(Error::NotServed(_) | Error::NotInFile) => return Ok((Vec::new(), true)),
        resource => resource?,
    };
    match client.list(&resource.all()).await {
        Err(error) if error.is_forbidden() => {}
        all => return Ok((all?, true)),
    }
    let mut objects = Vec::new();
    for namespace in namespaces {
        match client.list(&resource.all().within(namespace)).await {
            Err(error) if error.is_forbidden() => {}
            own => objects.extend(own?),
        }
    }
    Ok((objects, false))
}
