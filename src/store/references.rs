//! Reads the values that a HelmRelease asks for, together with every secret that can be among them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::prelude::*;
use serde_json::{Map, Value};
use tokio::sync::OnceCell;

use super::lookup::read_desired_with;
use crate::cluster::{Address, Client, Resource};
use crate::flux::{Desired, HelmRelease, HrKey, Kustomization};
use crate::helm::Record;
use crate::json::Json;
use crate::secrets::{Loaded, Rules, Secrets};

pub struct References {
    client: Client,
    rules: Arc<Rules>,
    memory: Mutex<RememberedReferences>,
}

#[derive(Default)]
struct RememberedReferences {
    /// What each Kustomization, by namespace and name, substitutes from Secrets. Many HelmReleases share one.
    substitutions: HashMap<(String, String), Arc<OnceCell<Secrets>>>,
    /// All that a HelmRelease's Secrets have held during this run. Events go on quoting a value after it has changed.
    held: HashMap<HrKey, Secrets>,
}

impl References {
    pub fn new(client: Client, rules: Arc<Rules>) -> Self {
        Self { client, rules, memory: Mutex::default() }
    }

    fn memory(&self) -> MutexGuard<'_, RememberedReferences> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `inline_wins` is how controllers up to 1.0 behave.
    pub async fn desired(&self, hr: &HelmRelease, deployed: Option<&Record>, inline_wins: bool) -> Loaded<Desired> {
        self.desired_with(hr, deployed, inline_wins, &BTreeMap::new()).await
    }

    /// The same, but the ConfigMaps and Secrets in `planned` count in place of those in the cluster.
    pub async fn desired_with(
        &self,
        hr: &HelmRelease,
        deployed: Option<&Record>,
        inline_wins: bool,
        planned: &BTreeMap<Address, Value>,
    ) -> Loaded<Desired> {
        let reading = read_desired_with(&self.client, hr, deployed, inline_wins, planned);
        let (desired, mut secrets) = tokio::join!(reading, self.substituted_into(hr));
        let from_secrets = &desired.from_secrets;
        for content in &from_secrets.contents {
            secrets.add(&Secrets::from_secret(content));
        }
        if !from_secrets.contents.is_empty() || hr.applier.kustomization.is_some() {
            let mut memory = self.memory();
            let held = memory.held.entry(hr.key.clone()).or_default();
            held.add(&secrets);
            secrets.add(held);
        }
        secrets.add(&Secrets::at_paths(from_secrets.paths.iter().cloned()));
        if let Some(other_paths) = &from_secrets.other_paths {
            secrets.add(&Secrets::outside_paths(other_paths.iter().cloned()));
        }
        secrets.add(&Secrets::in_document(&desired.values, &self.rules));
        secrets.add(&Secrets::public([hr.key.name.as_str(), &hr.key.namespace, &hr.wanted.release, &hr.chart_name]));
        Loaded::new(desired, secrets)
    }

    /// Every secret that the HelmRelease, its status or its events can hold, apart from those in its revisions.
    pub async fn secrets_of(&self, hr: &HelmRelease) -> Secrets {
        self.desired(hr, None, false).await.secrets().clone()
    }

    /// The secrets that stand in a document which came from somewhere else: a live object, a backup or an edit.
    pub fn secrets_in(&self, document: &Value) -> Secrets {
        Secrets::in_document(document, &self.rules)
    }

    /// A Kustomization applies a changed Secret by changing HelmReleases, so this is called when any of them changes.
    pub fn forget_substitutions(&self) {
        self.memory().substitutions.clear();
    }

    pub fn forget_all_but(&self, exists: impl Fn(&HrKey) -> bool) {
        self.memory().held.retain(|key, _| exists(key));
    }

    async fn substituted_into(&self, hr: &HelmRelease) -> Secrets {
        match &hr.applier.kustomization {
            Some((namespace, name)) => self.substituted_by(namespace, name).await,
            None => Secrets::default(),
        }
    }

    /// What a Kustomization substitutes from Secrets. Its errors can quote any of it.
    pub async fn substituted_by(&self, namespace: &str, name: &str) -> Secrets {
        let cell = self.memory().substitutions.entry((namespace.into(), name.into())).or_default().clone();
        // After an error the cell stays empty, so the next caller tries again.
        let read = cell.get_or_try_init(|| self.read_substitutions(namespace, name)).await;
        read.cloned().unwrap_or_default()
    }

    /// Fails only if asking again may help.
    async fn read_substitutions(&self, namespace: &str, name: &str) -> crate::cluster::Result<Secrets> {
        let mut secrets = Secrets::default();
        let found = match self.client.newest_resource(Kustomization::GROUP, "Kustomization").await {
            Ok(resource) => self.client.get(&resource.at(namespace, name)).await,
            Err(error) => Err(error),
        };
        let Some(kustomization) = unless_lasting(found)? else {
            return Ok(secrets);
        };
        for reference in kustomization.items("spec.postBuild.substituteFrom") {
            if reference.kind() != "Secret" {
                continue;
            }
            let found = self.client.get(&Resource::SECRET.at(namespace, reference.text("name"))).await;
            if let Some(secret) = unless_lasting(found)? {
                secrets.add(&Secrets::substituted(&decoded_data(&secret)));
            }
        }
        Ok(secrets)
    }
}

/// Treats an object that we will never be able to read as one that is not there.
fn unless_lasting(found: crate::cluster::Result<Option<Value>>) -> crate::cluster::Result<Option<Value>> {
    match found {
        Err(error) if !error.is_passing() => Ok(None),
        found => found,
    }
}

fn decoded_data(secret: &Value) -> Value {
    let mut variables = Map::new();
    for (name, encoded) in secret.entries("data") {
        let bytes = BASE64_STANDARD.decode(encoded.as_str().unwrap_or_default()).unwrap_or_default();
        variables.insert(name.clone(), String::from_utf8_lossy(&bytes).into());
    }
    variables.into()
}
