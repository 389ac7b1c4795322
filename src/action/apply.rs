//! Brings one live object to what a manifest says, client-side or server-side as its release does.

use serde_json::{Value, json};

use super::retry::Tries;
use super::version::{Digest, Outdated, Version, content, guarded};
use crate::cluster::{Address, Client, Mutation, Result, Write};
use crate::diff::changes;
use crate::helm::Object;
use crate::helm::merge::{prepared, three_way, without_dropped};
use crate::json::{Json, is_empty, merge_patch, same};
use crate::k8s::{is_built_in, managed_fields};

const SERVER_SET: [&str; 3] = ["managedFields", "resourceVersion", "generation"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// Three-way for built-in kinds, and two-way for the rest, as Helm 3 does.
    ClientSide,
    /// Three-way whatever the kind, so that a custom resource's drift is undone too.
    Direct,
    ServerSide,
}

pub struct Apply {
    pub address: Address,
    /// `None` if the object did not exist when the plan was made.
    pub version: Option<Version>,
    /// The object in each revision that the cluster may still hold parts of.
    pub originals: Vec<Value>,
    pub target: Value,
    pub method: Method,
    pub manager: String,
    /// Whatever replica count is live at the moment of the write stays.
    pub keeps_replicas: bool,
    /// False if the server could not try it, because it needs another object of the same plan.
    pub is_tried: bool,
    /// The paths that it changes, each with the value that it replaces.
    pub replaced: Vec<Value>,
}

/// A manifest's object as it is sent to the server.
pub fn sendable(object: &Object, address: &Address) -> Value {
    let mut body = prepared(&object.body);
    body.take_out(&["metadata", "namespace"]);
    if address.resource.namespaced {
        body.put(&["metadata", "namespace"], address.namespace.as_str());
    }
    body
}

impl Apply {
    pub fn new(address: Address, live: Option<&Value>, target: Value, method: Method, manager: &str) -> Self {
        Self {
            address,
            version: live.map(|live| Version::new(live, false)),
            originals: Vec::new(),
            target,
            method,
            manager: live.and_then(managed_fields::helm_manager).unwrap_or(manager).into(),
            keeps_replicas: false,
            is_tried: true,
            replaced: Vec::new(),
        }
    }

    /// Leaves the replica count to an autoscaler, which may move it while the plan is open or running.
    pub fn leave_replicas(&mut self, live: &Value) {
        self.keeps_replicas = true;
        self.version = Some(Version::new(live, true));
    }

    /// Notes what the dry run showed that it replaces.
    pub fn note_result(&mut self, live: &Value, result: &Value) {
        let before = content(live);
        let after = content(result);
        self.replaced = changes(&before, &after).iter().map(|change| json!([change.path, change.before])).collect();
        // A diff does not report a list whose items only change places.
        if self.replaced.is_empty() && !same(&before, &after) {
            self.replaced.push(before);
        }
    }

    /// The plan shows it as unchanged. It may still be written, to move its fields to Helm's manager.
    pub fn is_unchanged(&self) -> bool {
        self.version.is_some() && self.replaced.is_empty()
    }

    /// Made from the inputs and not from the dry run's result, to which a webhook may add a time or a random name.
    pub fn digest(&self) -> Digest {
        let uid = self.version.as_ref().map(|version| &version.uid);
        Digest::of(&json!([uid, self.replaced, self.target, self.keeps_replicas]))
    }

    /// What the server would make of it.
    pub async fn dry_run(&self, client: &Client, live: Option<&Value>) -> Result<Value> {
        let Some(live) = live else { return self.try_out(client, self.creation()).await };
        let target = self.target_over(live);
        // An apply would keep the fields that the migration is about to hand to it, and might be rejected over them.
        if self.method != Method::ServerSide || managed_fields::migrated(live, &self.manager).is_some() {
            return self.try_out_patch(client, live, &self.merged(&target, live)).await;
        }
        let applied = self.try_out(client, Mutation::Apply(target.clone())).await?;
        let cleaned = without_dropped(&self.originals(), &target, &applied);
        if cleaned == applied {
            return Ok(applied);
        }
        // Only the server knows which of the removed fields it fills in again.
        self.try_out_patch(client, live, &with_server_fields(cleaned, live)).await
    }

    /// The same, but with nothing done first to smooth the way, since an upgrade by Helm does nothing of the kind.
    pub async fn dry_run_as_helm(&self, client: &Client, live: Option<&Value>) -> Result<Value> {
        match live {
            Some(live)
                if self.method == Method::ServerSide && managed_fields::migrated(live, &self.manager).is_none() =>
            {
                self.try_out(client, Mutation::Apply(self.target.clone())).await
            }
            Some(_) | None => self.dry_run(client, live).await,
        }
    }

    /// What it would become, worked out here, for when the server cannot be asked.
    pub fn estimate(&self, live: Option<&Value>) -> Value {
        match live {
            Some(live) => self.merged(&self.target_over(live), live),
            None => self.target.clone(),
        }
    }

    /// A dry run changes nothing, so it has no preconditions and cannot lose a race with a status write.
    async fn try_out(&self, client: &Client, change: Mutation) -> Result<Value> {
        client.write(&Write::new(&self.address, change).by(&self.manager).dry_run(true)).await
    }

    async fn try_out_patch(&self, client: &Client, live: &Value, wanted: &Value) -> Result<Value> {
        match patch(live, wanted) {
            Some(patch) => self.try_out(client, Mutation::MergePatch(patch)).await,
            None => Ok(live.clone()),
        }
    }

    /// Fails with `Outdated` if the object is no longer the one that was confirmed.
    pub async fn run(&self, client: &Client) -> anyhow::Result<()> {
        let mut tries = Tries::default();
        let mut may_have_written = false;
        loop {
            match self.try_once(client, &mut may_have_written).await {
                Ok(outcome) => return Ok(outcome?),
                Err(error) => tries.after(error).await?,
            }
        }
    }

    async fn try_once(
        &self,
        client: &Client,
        may_have_written: &mut bool,
    ) -> Result<std::result::Result<(), Outdated>> {
        let live = client.get(&self.address).await?;
        if let Err(outdated) = Version::compare(self.version.as_ref(), live.as_ref()) {
            // An earlier try may be what changed it.
            let may_be_our_write = *may_have_written && matches!(outdated, Outdated::Edited | Outdated::Created);
            let is_our_write = match &live {
                Some(live) if may_be_our_write => self.is_applied(client, live).await?,
                Some(_) | None => false,
            };
            if !is_our_write {
                return Ok(Err(outdated));
            }
        }
        match live {
            Some(live) => self.update(client, live, may_have_written).await?,
            None => {
                self.write(client, create_only(self.creation()), may_have_written).await?;
            }
        }
        Ok(Ok(()))
    }

    /// Whether the main write would change nothing, and so would overwrite nobody's edit.
    async fn is_applied(&self, client: &Client, live: &Value) -> Result<bool> {
        let target = self.target_over(live);
        let result = if self.method == Method::ServerSide {
            self.try_out(client, Mutation::Apply(target)).await?
        } else {
            self.try_out_patch(client, live, &self.merged(&target, live)).await?
        };
        Ok(content(&result) == content(live))
    }

    async fn update(&self, client: &Client, mut live: Value, may_have_written: &mut bool) -> Result<()> {
        let target = self.target_over(&live);
        let wanted = if self.method == Method::ServerSide {
            if let Some(entries) = managed_fields::migrated(&live, &self.manager) {
                let migration = json!([
                    {"op": "replace", "path": "/metadata/managedFields", "value": entries},
                    {"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()},
                ]);
                live = self.write(client, Mutation::JsonPatch(migration), may_have_written).await?;
            }
            live = self.write(client, Mutation::Apply(guarded(target.clone(), &live)), may_have_written).await?;
            // An apply leaves a field that another manager co-owns, and a Secret key that came from `stringData`.
            without_dropped(&self.originals(), &target, &live)
        } else {
            self.merged(&target, &live)
        };
        if let Some(patch) = patch(&live, &wanted) {
            self.write(client, Mutation::MergePatch(guarded(patch, &live)), may_have_written).await?;
        }
        Ok(())
    }

    async fn write(&self, client: &Client, change: Mutation, may_have_written: &mut bool) -> Result<Value> {
        let outcome = client.write(&Write::new(&self.address, change).by(&self.manager)).await;
        let was_refused = outcome.as_ref().is_err_and(|error| !error.is_passing());
        if !was_refused {
            *may_have_written = true;
        }
        outcome
    }

    fn creation(&self) -> Mutation {
        let target = self.target.clone();
        if self.method == Method::ServerSide { Mutation::Apply(target) } else { Mutation::Create(target) }
    }

    fn originals(&self) -> Vec<&Value> {
        self.originals.iter().collect()
    }

    fn target_over(&self, live: &Value) -> Value {
        let mut target = self.target.clone();
        if self.keeps_replicas
            && let Some(replicas) = live.int("spec.replicas")
        {
            target.put(&["spec", "replicas"], replicas);
        }
        target
    }

    fn merged(&self, target: &Value, live: &Value) -> Value {
        let is_two_way = self.method == Method::ClientSide
            && !self.originals.is_empty()
            && !is_built_in(self.address.resource.group());
        if !is_two_way {
            return three_way(&self.originals(), target, live);
        }
        let mut merged = live.clone();
        for original in &self.originals {
            json_patch::merge(&mut merged, &merge_patch(original, target));
        }
        merged
    }
}

/// Makes an apply conflict if the object exists. The server compares this version only then, and no object has it.
fn create_only(change: Mutation) -> Mutation {
    let Mutation::Apply(mut body) = change else { return change };
    body.put(&["metadata", "resourceVersion"], "1");
    Mutation::Apply(body)
}

fn patch(live: &Value, wanted: &Value) -> Option<Value> {
    let patch = merge_patch(live, wanted);
    if is_empty(&patch) { None } else { Some(patch) }
}

/// Copies from `live` the fields that only the server sets, so that a patch between the two leaves them out.
fn with_server_fields(mut object: Value, live: &Value) -> Value {
    for field in SERVER_SET {
        if let Some(value) = live.at("metadata").get(field) {
            object.put(&["metadata", field], value.clone());
        }
    }
    object
}
