//! Follows the graph from a release to every Secret that can reach it, and notes those that cannot be known.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use jiff::Timestamp;
use serde_json::Value;

use super::lookup::read_values_from;
use super::references::References;
use crate::cluster::{Address, limits};
use crate::flux::{ApplierKey, ApplierKind, Desired, HelmRelease, Kustomization, OpenLayer, SourceKey, ValuesOrigins};
use crate::helm::{RecordMeta, Summary};
use crate::json::Json;
use crate::k8s::managed_fields::{self, content_changed_at};
use crate::secrets::{Secrets, Suspects, decode_text};

/// The Secrets that a release's pods read, each with the oldest of the pods that have been seen to read it.
pub type UsedSecrets = BTreeMap<Address, Option<PodVersion>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodVersion {
    pub resource_version: u64,
    pub created: Option<Timestamp>,
}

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

    pub fn of_all<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        parts.into_iter().for_each(|part| all.add(*part));
        all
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
    /// They hold no secret but those that have been read.
    pub is_clear: bool,
    /// They are an umbrella release's, so their paths are not the release's own.
    pub is_inherited: bool,
}

#[derive(Default)]
pub struct SecretSources {
    /// What the Secrets hold now.
    pub secrets: Secrets,
    /// The parts of the entries that its pods read.
    pub fields: Suspects,
    /// The Secrets that can reach the release's values.
    pub of_values: Knowledge,
    /// The Secrets that its objects use.
    pub used: BTreeMap<Address, Knowledge>,
    /// Those among them that the pods which have been seen read.
    pub of_pods: Knowledge,
    /// A Kustomization above it decrypts with SOPS, which leaves no trace of what it has decrypted.
    pub is_encrypted: bool,
    pub layers: Vec<Layer>,
    /// The sources of the Kustomizations above it.
    pub repositories: BTreeSet<SourceKey>,
    /// The newest record of each umbrella release above it.
    pub umbrellas: Vec<RecordMeta>,
    /// Each applier that has been followed.
    appliers: HashMap<ApplierKey, Supply>,
}

/// The secrets that an applier puts into what it applies. Of two, the greater counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Supply {
    Nothing,
    /// Variables that have been read, and that have been the same since this time.
    Known(Option<Timestamp>),
    Unknown,
}

impl Supply {
    /// What it comes to after it has passed through another object.
    fn passed_on(self) -> Self {
        if self == Self::Nothing { self } else { Self::Unknown }
    }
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
        for OpenLayer { values, applier, written_at } in layers {
            let supply = self.follow(references, applier).await;
            has_secrets |= supply != Supply::Nothing;
            let is_clear = supply <= Supply::Known(written_at);
            self.layers.push(Layer { values, written_at, is_clear, is_inherited });
        }
        has_secrets
    }

    pub async fn add_applier(&mut self, references: &References, applier: ApplierKey) {
        self.follow(references, Some(applier)).await;
    }

    /// Whether anything above the release can put a secret into its HelmRelease.
    pub fn is_supplied(&self) -> bool {
        self.appliers.values().any(|supply| *supply != Supply::Nothing)
    }

    fn follow<'a>(&'a mut self, references: &'a References, applier: Option<ApplierKey>) -> BoxFuture<'a, Supply> {
        Box::pin(async move {
            let Some(key) = applier else { return Supply::Nothing };
            if let Some(supply) = self.appliers.get(&key) {
                return *supply;
            }
            // The Kustomization that Flux is bootstrapped with applies itself.
            self.appliers.insert(key.clone(), Supply::Nothing);
            let found = references.object(key.kind.group(), key.kind.into(), &key.namespace, &key.name).await;
            let supply = match (key.kind, found) {
                (ApplierKind::Kustomization, Ok(Some(object))) => self.add_kustomization(references, &object).await,
                (ApplierKind::HelmRelease, Ok(Some(object))) => self.add_umbrella(references, &object).await,
                (ApplierKind::ResourceSet, Ok(Some(object))) => self.follow_above(references, &object).await,
                (_, Ok(None) | Err(_)) => self.lose_track(),
            };
            self.of_values.exists |= supply != Supply::Nothing;
            self.appliers.insert(key, supply);
            supply
        })
    }

    async fn follow_above(&mut self, references: &References, object: &Value) -> Supply {
        self.follow(references, ApplierKey::of(object)).await.passed_on()
    }

    fn lose_track(&mut self) -> Supply {
        self.of_values.is_lost = true;
        Supply::Unknown
    }

    async fn add_kustomization(&mut self, references: &References, object: &Value) -> Supply {
        let Kustomization { source, variable_sources: variables, .. } = Kustomization::new(object);
        self.repositories.extend(source);
        let decrypts = object.at("spec.decryption").is_object();
        self.is_encrypted |= decrypts;
        // This is -1 until it has run once.
        let observed = object.int("status.observedGeneration").filter(|generation| *generation > 0);
        let has_applied_earlier_spec = observed.is_some() && observed < object.int("metadata.generation");
        let mut supply = if decrypts || has_applied_earlier_spec { Supply::Unknown } else { Supply::Nothing };
        let reads = variables.iter().map(|it| references.get(&it.address, references.freshness));
        for (source, found) in variables.iter().zip(join_all(reads).await) {
            supply = supply.max(match found {
                Ok(Some(secret)) if source.is_secret() => self.add_variables(&secret, object),
                Ok(Some(config_map)) => self.follow_above(references, &config_map).await,
                Ok(None) if source.is_optional && source.is_secret() => Supply::Unknown,
                Ok(None) if source.is_optional => Supply::Nothing,
                Ok(None) | Err(_) => self.lose_track(),
            });
        }
        // These are the only ways in which a parent's text gets into what its child applies.
        if ["spec.postBuild.substitute", "spec.patches"].iter().any(|field| !object.at(field).is_null()) {
            supply = supply.max(self.follow_above(references, object).await);
        }
        supply
    }

    fn add_variables(&mut self, secret: &Value, kustomization: &Value) -> Supply {
        self.secrets.add(&Secrets::substituted_from(secret));
        let changed_at = content_changed_at(secret);
        self.of_values.changed_at = self.of_values.changed_at.max(changed_at);
        // Removing an entry leaves no time, so the Kustomization must also be seen to have run since.
        let has_run_since = version_of(secret).is_some_and(|version| Some(version) < version_of(kustomization))
            && kustomization.condition("Ready").text("status") == "True"
            && !kustomization.flag("spec.suspend");
        if has_run_since && changed_at.is_some() { Supply::Known(changed_at) } else { Supply::Unknown }
    }

    async fn add_umbrella(&mut self, references: &References, object: &Value) -> Supply {
        let Ok(resource) = references.client.resource(object.text("apiVersion"), object.kind()).await else {
            return self.lose_track();
        };
        let hr = HelmRelease::new(&resource, object);
        let reading = read_values_from(&hr, |address| references.get(address, references.freshness));
        let (fetched, newest) = tokio::join!(reading, references.newest_record_of(&hr));
        self.umbrellas.extend(newest);
        let has_secrets = self.add_values(references, Desired::compose(&hr, &fetched, None, false).origins, true).await;
        if has_secrets { Supply::Unknown } else { Supply::Nothing }
    }

    /// The revisions say which parts of their own Secrets came from the chart, so those are not taken apart.
    pub async fn add_used(&mut self, references: &References, used: &UsedSecrets, revisions: &[Arc<Summary>]) {
        let reads = used.keys().map(|address| references.get(address, references.freshness));
        let answers = limits::BATCH.run(reads).await;
        for ((address, pod), found) in used.iter().zip(answers) {
            let secret = found.ok().flatten();
            let is_lost = secret.as_ref().is_none_or(|secret| pod.is_some_and(|pod| has_lost_entry(secret, pod)));
            let knowledge =
                Knowledge { exists: true, is_lost, changed_at: secret.as_ref().and_then(content_changed_at) };
            self.used.insert(address.clone(), knowledge);
            if pod.is_some() {
                self.of_pods.add(knowledge);
            }
            if let Some(secret) = secret {
                let is_own = revisions.iter().flat_map(|it| &it.objects).any(|listed| listed.id.is_at(address));
                for file in
                    secret.entries("data").filter(|_| !is_own).filter_map(|(_, entry)| decode_text(entry.as_str()?))
                {
                    self.fields.add_file(&file);
                }
                self.secrets.add(&Secrets::read_by_pods(secret, &references.caches.rules));
            }
        }
    }
}

/// Removing an entry leaves no time, but it does give the Secret a version that is newer than the pod's.
fn has_lost_entry(secret: &Value, pod: PodVersion) -> bool {
    let is_newer = version_of(secret) > Some(pod.resource_version);
    is_newer && managed_fields::entries(secret).all(|entry| entry.time <= pod.created)
}

/// One counter numbers all the writes to a cluster.
fn version_of(object: &Value) -> Option<u64> {
    object.resource_version().parse().ok()
}
