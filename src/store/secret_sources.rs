//! Follows the graph from a release to every Secret that can reach it, and notes those that cannot be known.

use std::collections::{BTreeSet, HashMap};

use futures::StreamExt;
use futures::future::{BoxFuture, join_all};
use jiff::Timestamp;
use serde_json::Value;

use super::lookup::read_values_from;
use super::references::References;
use crate::cluster::{Address, Resource, Result};
use crate::flux::{ApplierKey, ApplierKind, Desired, HelmRelease, Kustomization, SourceKey, ValuesOrigins};
use crate::helm::RecordMeta;
use crate::json::Json;
use crate::k8s::managed_fields::content_changed_at;
use crate::secrets::Secrets;

const CONCURRENCY: usize = 50;

/// How far some Secrets are known.
#[derive(Clone, Copy, Default)]
pub struct Knowledge {
    /// There is one.
    pub exists: bool,
    /// One cannot be read, or is gone.
    pub is_lost: bool,
    pub changed_at: Option<Timestamp>,
}

impl Knowledge {
    /// Whether what they held at that time is no longer known.
    pub fn is_lost_since(self, time: Option<Timestamp>) -> bool {
        self.is_lost || self.changed_at > time
    }

    fn add(&mut self, other: Self) {
        self.exists |= other.exists;
        self.is_lost |= other.is_lost;
        self.changed_at = self.changed_at.max(other.changed_at);
    }
}

/// Values that are in use now, and that no Secret holds.
pub struct Layer {
    pub values: Value,
    pub written_at: Option<Timestamp>,
    /// Nothing that applied them has any secret to put into them.
    pub is_clear: bool,
    /// They are an umbrella release's, so their paths are not the release's own.
    pub is_inherited: bool,
}

#[derive(Default)]
pub struct SecretSources {
    /// What the Secrets hold now.
    pub secrets: Secrets,
    /// The Secrets that can reach the release's values.
    pub of_values: Knowledge,
    /// The Secrets that its pods read.
    pub of_pods: Knowledge,
    /// A Kustomization above it decrypts with SOPS, which leaves no trace of what it has decrypted.
    pub is_encrypted: bool,
    pub layers: Vec<Layer>,
    /// The sources of the Kustomizations above it.
    pub repositories: BTreeSet<SourceKey>,
    /// The newest record of each umbrella release above it.
    pub umbrellas: Vec<RecordMeta>,
    /// Whether each applier that has been followed can put a secret into what it applies.
    appliers: HashMap<ApplierKey, bool>,
}

impl SecretSources {
    /// Returns whether a secret can reach these values.
    pub async fn add_values(&mut self, references: &References, origins: ValuesOrigins, is_inherited: bool) -> bool {
        let ValuesOrigins { secrets, layers } = origins;
        self.of_values.add(Knowledge {
            exists: secrets.exist,
            is_lost: secrets.is_unread,
            changed_at: secrets.changed_at,
        });
        for content in &secrets.contents {
            self.secrets.add(&Secrets::from_secret(content));
        }
        let mut has_secrets = secrets.exist;
        for layer in layers {
            let is_clear = !self.follow(references, layer.applier).await;
            has_secrets |= !is_clear;
            self.layers.push(Layer { values: layer.values, written_at: layer.written_at, is_clear, is_inherited });
        }
        has_secrets
    }

    /// Returns whether the applier can put a secret into what it applies.
    pub fn follow<'a>(&'a mut self, references: &'a References, applier: Option<ApplierKey>) -> BoxFuture<'a, bool> {
        Box::pin(async move {
            let Some(key) = applier else { return false };
            if let Some(has_secrets) = self.appliers.get(&key) {
                return *has_secrets;
            }
            // The Kustomization that Flux is bootstrapped with applies itself.
            self.appliers.insert(key.clone(), false);
            let found = references.object(key.kind.group(), key.kind.into(), &key.namespace, &key.name).await;
            let has_secrets = match (key.kind, found) {
                (ApplierKind::Kustomization, Ok(Some(object))) => self.add_kustomization(references, &object).await,
                (ApplierKind::HelmRelease, Ok(Some(object))) => self.add_umbrella(references, &object).await,
                (ApplierKind::ResourceSet, Ok(Some(object))) => self.follow(references, ApplierKey::of(&object)).await,
                (_, Ok(None) | Err(_)) => self.lose_track(),
            };
            self.of_values.exists |= has_secrets;
            self.appliers.insert(key, has_secrets);
            has_secrets
        })
    }

    fn lose_track(&mut self) -> bool {
        self.of_values.is_lost = true;
        true
    }

    async fn add_kustomization(&mut self, references: &References, object: &Value) -> bool {
        self.repositories.extend(Kustomization::new(object).source);
        let mut has_secrets = object.at("spec.decryption").is_object();
        self.is_encrypted |= has_secrets;
        let variables = Kustomization::variable_sources(object);
        let reads: Vec<_> = variables.iter().map(|it| references.get(&it.address, references.freshness)).collect();
        for (source, found) in variables.iter().zip(join_all(reads).await) {
            has_secrets |= source.is_secret();
            match found {
                Ok(Some(secret)) if source.is_secret() => {
                    self.secrets.add(&Secrets::substituted_from(&secret));
                    self.of_values.changed_at = self.of_values.changed_at.max(content_changed_at(&secret));
                }
                Ok(Some(config_map)) => has_secrets |= self.follow(references, ApplierKey::of(&config_map)).await,
                Ok(None) if source.is_optional => {}
                Ok(None) | Err(_) => has_secrets |= self.lose_track(),
            }
        }
        // These are the only ways in which a parent's text gets into what its child applies.
        if ["spec.postBuild.substitute", "spec.patches"].iter().any(|field| !object.at(field).is_null()) {
            has_secrets |= self.follow(references, ApplierKey::of(object)).await;
        }
        has_secrets
    }

    async fn add_umbrella(&mut self, references: &References, object: &Value) -> bool {
        let Ok(resource) = references.client.resource(object.text("apiVersion"), object.kind()).await else {
            return self.lose_track();
        };
        let hr = HelmRelease::new(&resource, object);
        let reading = read_values_from(&hr, |address| references.get(address, references.freshness));
        let (fetched, newest) = tokio::join!(reading, references.newest_record_of(&hr));
        self.umbrellas.extend(newest);
        self.add_values(references, Desired::compose(&hr, &fetched, None, false).origins, true).await
    }

    /// Takes the answers of `read_used`.
    pub fn add_used(&mut self, answers: Vec<Result<Option<Value>>>, references: &References) {
        for found in answers {
            let secret = found.ok().flatten();
            let changed_at = secret.as_ref().and_then(content_changed_at);
            self.of_pods.add(Knowledge { exists: true, is_lost: secret.is_none(), changed_at });
            if let Some(secret) = secret {
                self.secrets.add(&Secrets::read_by_pods(secret, &references.caches.rules));
            }
        }
    }
}

/// Reads Secrets that pods read, each given as its namespace and name.
pub async fn read_used(references: &References, used: BTreeSet<(String, String)>) -> Vec<Result<Option<Value>>> {
    let addresses: Vec<Address> = used.iter().map(|(namespace, name)| Resource::SECRET.at(namespace, name)).collect();
    let reads: Vec<_> = addresses.iter().map(|address| references.get(address, references.freshness)).collect();
    futures::stream::iter(reads).buffered(CONCURRENCY).collect().await
}
