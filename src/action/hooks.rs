//! Plans a record's hooks for one event, in Helm's order.

use anyhow::{Context as _, bail};
use serde_json::Value;

use super::op::Op;
use super::{Context, Plan, Verb};
use crate::cluster::{Address, Change, Write};
use crate::helm::{Hook, Record, merge};

pub struct HookRun {
    /// Its place in the record's `hooks`.
    pub index: usize,
    pub objects: Vec<(Address, Value)>,
    pub delete_policies: Vec<String>,
    pub manager: String,
    /// Hooks that succeeded are deleted only after the last one, which may need them.
    pub is_last: bool,
}

impl HookRun {
    /// The objects to delete on this occasion. Helm never deletes a CRD.
    pub fn to_delete(&self, policy: &str) -> Vec<Address> {
        let applies = self.delete_policies.iter().any(|own| own == policy);
        self.objects
            .iter()
            .map(|(address, _)| address.clone())
            .filter(|address| applies && address.resource.kind != "CustomResourceDefinition")
            .collect()
    }

    pub fn rights(&self) -> Vec<(&'static str, Address)> {
        let deletes =
            self.delete_policies.iter().flat_map(|policy| self.to_delete(policy)).map(|address| ("delete", address));
        self.objects
            .iter()
            .flat_map(|(address, _)| [("create", address.clone()), ("get", address.clone())])
            .chain(deletes)
            .collect()
    }
}

pub fn of<'a>(record: &'a Record, event: &'a str) -> impl Iterator<Item = &'a Hook> {
    record.hooks().iter().filter(move |hook| hook.runs_on(event))
}

pub async fn plan(
    context: &Context,
    record: &Record,
    event: &str,
    manager: &str,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    let mut hooks = of(record, event).peekable();
    while let Some(hook) = hooks.next() {
        if let Some(document) = hook.manifest.unparsed.first() {
            bail!("hook {} cannot be read ({}); go on without hooks to skip it", hook.name, document.cause);
        }
        let mut run = HookRun {
            index: hook.index,
            objects: Vec::new(),
            delete_policies: hook.delete_policies.clone(),
            manager: manager.into(),
            is_last: hooks.peek().is_none(),
        };
        for object in &hook.manifest.objects {
            let resource = context
                .client()
                .resource(object.api_version(), &object.id.kind)
                .await
                .with_context(|| format!("hook {} cannot run", object.id))?;
            run.objects.push((resource.at(&object.id.namespace, &object.id.name), merge::prepared(&object.body)));
        }
        for (address, object) in &run.objects {
            let is_replaced = run.to_delete("before-hook-creation").contains(address);
            match context
                .client()
                .write(&Write::new(address, Change::Create(object.clone())).by(manager).dry_run(true))
                .await
            {
                Err(error) if error.is_conflict() && !is_replaced => bail!(
                    "hook {address} is still there from an earlier run, and its policy does not replace it; delete it or skip hooks"
                ),
                // Only a malformed object is sure to fail later too: an earlier hook may create what this one needs.
                Err(error) if matches!(error.code(), Some(400 | 422)) || error.is_passing() => {
                    bail!("hook {address} would be rejected: {error}")
                }
                _ => {}
            }
        }
        if let Some((address, _)) = run.objects.first().cloned() {
            plan.step(Verb::Hook, &address, format!("{event}, weight {}", hook.weight), Op::Hook(run));
        }
    }
    Ok(())
}
