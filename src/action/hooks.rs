//! Plans a record's hooks for one event, in Helm's order.

use anyhow::{Context as _, bail};
use serde_json::Value;

use super::keep::data_in;
use super::op::Op;
use super::{Context, Plan, Verb};
use crate::cluster::{Address, Change, Resource, Write};
use crate::helm::{Hook, RELEASE_NAME, Record, merge};
use crate::json::Json;

pub struct HookRun {
    /// Its place in the record's `hooks`.
    pub index: usize,
    pub objects: Vec<(Address, Value)>,
    pub delete_policies: Vec<String>,
    pub manager: String,
    /// Hooks that succeeded are deleted only after the last one, which may need them.
    pub is_last: bool,
    /// What an unfinished run of ours left is replaced whatever the policy, or that run could never be finished.
    pub is_second_try: bool,
}

impl HookRun {
    /// The objects to delete on this occasion.
    pub fn to_delete(&self, policy: &str) -> Vec<Address> {
        if self.delete_policies.iter().any(|own| own == policy) { self.deletable() } else { Vec::new() }
    }

    /// The objects to delete before it runs.
    pub fn to_replace(&self) -> Vec<Address> {
        if self.is_second_try { self.deletable() } else { self.to_delete("before-hook-creation") }
    }

    /// Helm never deletes a CRD.
    fn deletable(&self) -> Vec<Address> {
        let addresses = self.objects.iter().map(|(address, _)| address.clone());
        addresses.filter(|address| address.resource.kind != Resource::CRD.kind).collect()
    }

    pub fn rights(&self) -> Vec<(&'static str, Address)> {
        let deletes = self
            .delete_policies
            .iter()
            .flat_map(|policy| self.to_delete(policy))
            .chain(self.to_replace())
            .map(|address| ("delete", address));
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
            is_second_try: plan.is_second_try,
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
            if let Some(live) =
                context.client().get(address).await.with_context(|| format!("cannot read hook {address}"))?
            {
                check_replaceable(&run, address, &live, record)?;
                plan.back_up(live);
            }
            match context
                .client()
                .write(&Write::new(address, Change::Create(object.clone())).by(manager).dry_run(true))
                .await
            {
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

/// Helm deletes whatever has a hook's name. That must not be data, or another release's object.
fn check_replaceable(run: &HookRun, address: &Address, live: &Value, record: &Record) -> anyhow::Result<()> {
    let obstacle = if !run.to_replace().contains(address) {
        "is still there from an earlier run, and its policy does not replace it".into()
    } else if let Some(owner) = live.annotation(RELEASE_NAME).filter(|owner| *owner != record.meta.key.name) {
        format!("would replace an object of release {owner}")
    } else if let Some(reason) = data_in(live) {
        format!("would be deleted and made again, but {reason}")
    } else {
        return Ok(());
    };
    bail!("hook {address} {obstacle}; go on without hooks, or delete it yourself")
}
