//! Brings one live object to what a manifest says, client-side or server-side as its release does.

use anyhow::bail;
use serde_json::{Value, json};

use crate::cluster::{Address, Change, Client, Result, Write};
use crate::diff::changes;
use crate::helm::merge::{is_built_in, three_way};
use crate::helm::{managed_fields, workload};
use crate::json::{Json, is_empty, merge_patch, same};
use crate::mask::Mask;
use crate::text::some_of;

/// How often a write is made again after someone else, usually a controller writing status, got in first.
pub const CONFLICT_RETRIES: usize = 5;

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
}

impl Apply {
    /// What the server would make of it.
    pub async fn dry_run(&self, client: &Client, live: Option<&Value>) -> Result<Value> {
        let result = self.send(client, live, true).await?;
        Ok(self.without_leftovers(&result).unwrap_or(result))
    }

    pub async fn run(&self, client: &Client) -> anyhow::Result<()> {
        let mut tries = 0;
        loop {
            let live = client.get(&self.address).await?;
            if live.as_ref().is_some_and(|live| live.uid() != self.uid) {
                bail!("someone else has created it since the plan was made");
            }
            match self.attempt(client, live).await {
                Err(error) if error.is_conflict() && tries < CONFLICT_RETRIES => tries += 1,
                outcome => return Ok(outcome?),
            }
        }
    }

    async fn attempt(&self, client: &Client, mut live: Option<Value>) -> Result<()> {
        if let Some(current) = live.as_ref().filter(|_| self.method == Method::ServerSide)
            && let Some(entries) = managed_fields::migrated(current, &self.manager)
        {
            let replace = |path: &str, value: Value| json!({"op": "replace", "path": path, "value": value});
            let patch = json!([
                replace("/metadata/managedFields", entries),
                replace("/metadata/resourceVersion", current.resource_version().into())
            ]);
            live = Some(client.write(&Write::new(&self.address, Change::JsonPatch(patch)).by(&self.manager)).await?);
        }
        let result = self.send(client, live.as_ref(), false).await?;
        if let Some(wanted) = self.without_leftovers(&result) {
            client
                .write(
                    &Write::new(&self.address, Change::MergePatch(guarded(merge_patch(&result, &wanted), &result)))
                        .by(&self.manager),
                )
                .await?;
        }
        Ok(())
    }

    async fn send(&self, client: &Client, live: Option<&Value>, dry_run: bool) -> Result<Value> {
        // A dry run changes nothing, so it need not lose a race with a status write.
        let guard = |body: Value, live: &Value| if dry_run { body } else { guarded(body, live) };
        let change = match (live, self.method) {
            (None, Method::ServerSide) => Change::Apply(self.target.clone()),
            (None, _) => Change::Create(self.target.clone()),
            (Some(live), Method::ServerSide) => Change::Apply(guard(self.target.clone(), live)),
            (Some(live), _) => match merge_patch(live, &self.merged(live)) {
                patch if is_empty(&patch) => return Ok(live.clone()),
                patch => Change::MergePatch(guard(patch, live)),
            },
        };
        client.write(&Write::new(&self.address, change).by(&self.manager).dry_run(dry_run)).await
    }

    fn merged(&self, live: &Value) -> Value {
        if self.method == Method::Direct || self.originals.is_empty() || is_built_in(self.address.resource.group()) {
            return three_way(&self.originals.iter().collect::<Vec<_>>(), &self.target, live);
        }
        let mut merged = live.clone();
        self.originals.iter().for_each(|original| json_patch::merge(&mut merged, &merge_patch(original, &self.target)));
        merged
    }

    /// An apply leaves a field alone if another manager co-owns it, even though the release no longer has it.
    fn without_leftovers(&self, applied: &Value) -> Option<Value> {
        let originals: Vec<&Value> = self.originals.iter().filter(|_| self.method == Method::ServerSide).collect();
        let cleaned = three_way(&originals, &self.target, applied);
        (!same(&cleaned, &three_way(&[], &self.target, applied))).then_some(cleaned)
    }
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
        ["managedFields", "resourceVersion", "generation"]
            .into_iter()
            .for_each(|field| drop(object.take_out(&["metadata", field])));
        object.take_out(&["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"]);
        object
    };
    let mut found = changes(&content(live), &content(result));
    found.sort_by_key(|change| change.path.keys().any(|key| key == "metadata"));
    let restarts = workload::restarts_pods(live, result);
    let fields = some_of(found.iter().map(|change| change.describe(1)), 2);
    (restarts || !found.is_empty()).then(|| format!("{}{fields}", if restarts { "restarts pods; " } else { "" }))
}
