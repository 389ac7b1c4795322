//! Brings one live object to what a manifest says, client-side or server-side as its release does.

use anyhow::bail;
use serde_json::{Value, json};

use super::retry::Tries;
use crate::cluster::{Address, Change, Client, Result, Write};
use crate::diff::changes;
use crate::helm::merge::{is_built_in, three_way, without_dropped};
use crate::helm::{managed_fields, workload};
use crate::json::{Json, is_empty, merge_patch};
use crate::mask::Mask;
use crate::text::some_of;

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
    /// Empty if the object did not exist when the plan was made.
    pub uid: String,
    /// The object in each revision that the cluster may still hold parts of.
    pub originals: Vec<Value>,
    pub target: Value,
    pub method: Method,
    pub manager: String,
    /// An autoscaler sets them, so whatever count is live at the moment of the write stays.
    pub keeps_replicas: bool,
}

impl Apply {
    /// What the server would make of it.
    pub async fn dry_run(&self, client: &Client, live: Option<&Value>) -> Result<Value> {
        // A dry run changes nothing, so it has no preconditions and cannot lose a race with a status write.
        let rehearse = async |change: Option<Change>| match change {
            Some(change) => client.write(&Write::new(&self.address, change).by(&self.manager).dry_run(true)).await,
            None => Ok(live.cloned().unwrap_or_default()),
        };
        let Some(live) = live else { return rehearse(Some(self.creation())).await };
        let target = self.target_over(live);
        // An apply would keep the fields that the migration is about to hand to it, and might be rejected over them.
        if self.method != Method::ServerSide || managed_fields::migrated(live, &self.manager).is_some() {
            return rehearse(patch(live, &self.merged(&target, live)).map(Change::MergePatch)).await;
        }
        let applied = rehearse(Some(Change::Apply(target.clone()))).await?;
        match without_dropped(&self.originals(), &target, &applied) {
            cleaned if cleaned == applied => Ok(applied),
            // Only the server knows which of the removed fields it fills in again.
            cleaned => rehearse(patch(live, &settable(cleaned, live)).map(Change::MergePatch)).await,
        }
    }

    pub async fn run(&self, client: &Client) -> anyhow::Result<()> {
        let (mut tries, mut may_have_created) = (Tries::default(), false);
        loop {
            let outcome = match client.get(&self.address).await {
                Ok(Some(live)) if live.uid() == self.uid || may_have_created => self.update(client, live).await,
                Ok(Some(_)) => bail!("someone else has created it since the plan was made"),
                Ok(None) => {
                    let created = self.write(client, self.creation()).await.map(drop);
                    may_have_created = created.as_ref().is_err_and(|error| error.is_passing());
                    created
                }
                Err(error) => Err(error),
            };
            match outcome {
                Ok(()) => return Ok(()),
                Err(error) => tries.after(error).await?,
            }
        }
    }

    async fn update(&self, client: &Client, mut live: Value) -> Result<()> {
        let target = self.target_over(&live);
        let wanted = if self.method == Method::ServerSide {
            if let Some(entries) = managed_fields::migrated(&live, &self.manager) {
                let replace = |path: &str, value: Value| json!({"op": "replace", "path": path, "value": value});
                let patch = json!([
                    replace("/metadata/managedFields", entries),
                    replace("/metadata/resourceVersion", live.resource_version().into())
                ]);
                live = self.write(client, Change::JsonPatch(patch)).await?;
            }
            live = self.write(client, Change::Apply(guarded(target.clone(), &live))).await?;
            // An apply leaves a field that another manager co-owns, and a Secret key that came from `stringData`.
            without_dropped(&self.originals(), &target, &live)
        } else {
            self.merged(&target, &live)
        };
        if let Some(patch) = patch(&live, &wanted) {
            self.write(client, Change::MergePatch(guarded(patch, &live))).await?;
        }
        Ok(())
    }

    async fn write(&self, client: &Client, change: Change) -> Result<Value> {
        client.write(&Write::new(&self.address, change).by(&self.manager)).await
    }

    fn creation(&self) -> Change {
        let target = self.target.clone();
        if self.method == Method::ServerSide { Change::Apply(target) } else { Change::Create(target) }
    }

    fn originals(&self) -> Vec<&Value> {
        self.originals.iter().collect()
    }

    fn target_over(&self, live: &Value) -> Value {
        let mut target = self.target.clone();
        if let Some(replicas) = live.int("spec.replicas").filter(|_| self.keeps_replicas) {
            target.put(&["spec", "replicas"], replicas);
        }
        target
    }

    fn merged(&self, target: &Value, live: &Value) -> Value {
        if self.method != Method::ClientSide || self.originals.is_empty() || is_built_in(self.address.resource.group())
        {
            return three_way(&self.originals(), target, live);
        }
        let mut merged = live.clone();
        self.originals.iter().for_each(|original| json_patch::merge(&mut merged, &merge_patch(original, target)));
        merged
    }
}

fn patch(live: &Value, wanted: &Value) -> Option<Value> {
    Some(merge_patch(live, wanted)).filter(|patch| !is_empty(patch))
}

/// `object` with the fields that only the server sets as `live` has them, so that a patch between the two leaves them out.
fn settable(mut object: Value, live: &Value) -> Value {
    for field in SERVER_SET {
        if let Some(value) = live.at("metadata").get(field) {
            object.put(&["metadata", field], value.clone());
        }
    }
    object
}

/// Makes a write fail unless the object is still exactly `live`.
pub fn guarded(mut body: Value, live: &Value) -> Value {
    body.put(&["metadata", "uid"], live.uid());
    body.put(&["metadata", "resourceVersion"], live.resource_version());
    body
}

/// What changes, in a few words. `None` if nothing does.
pub fn describe(live: &Value, result: &Value, mask: &Mask) -> Option<String> {
    let content = |object: &Value| {
        let mut object = mask.value(object);
        object.take_out(&["status"]);
        SERVER_SET.into_iter().for_each(|field| drop(object.take_out(&["metadata", field])));
        object.take_out(&["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"]);
        object
    };
    let mut found = changes(&content(live), &content(result));
    found.sort_by_key(|change| (change.path.keys().any(|key| key == "metadata"), change.path.last_key() != "image"));
    let restarts = workload::restarts_pods(live, result);
    let telling = found.iter().filter(|change| !change.is_version_label());
    let fields = Some(some_of(telling.map(|change| change.describe(1)), 2))
        .filter(|fields| !fields.is_empty() || found.is_empty());
    let fields = fields.as_deref().unwrap_or("chart version labels");
    (restarts || !found.is_empty()).then(|| format!("{}{fields}", if restarts { "restarts pods; " } else { "" }))
}
