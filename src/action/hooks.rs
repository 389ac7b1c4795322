//! Plans a record's hooks for one event, in Helm's order.

use anyhow::{Context as _, bail};
use serde_json::Value;

use super::builder::PlanBuilder;
use super::gate::{Candidate, Decision, Gate, KeepReason, Role, add_detaches};
use super::op::{HookObject, HookRun, Op};
use super::plan::Verb;
use super::version::Version;
use crate::cluster::{Mutation, Write};
use crate::helm::{DeletePolicy, Hook, HookEvent, Object, Record, merge};
use crate::store::ClusterObject;

/// How the hooks' objects are written.
#[derive(Clone, Copy)]
pub struct HookWriter<'a> {
    pub manager: &'a str,
    pub is_server_side: bool,
}

pub fn of(record: &Record, event: HookEvent) -> impl Iterator<Item = &Hook> {
    record.hooks().iter().filter(move |hook| hook.runs_on(event))
}

/// The objects of the hooks for these events.
pub fn objects_of(record: &Record, events: [HookEvent; 2]) -> impl Iterator<Item = &Object> {
    events.into_iter().flat_map(|event| of(record, event)).flat_map(|hook| &hook.manifest.objects)
}

pub async fn plan(
    gate: &Gate<'_>,
    record: &Record,
    event: HookEvent,
    writer: HookWriter<'_>,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let hooks: Vec<&Hook> = of(record, event).collect();
    for (position, hook) in hooks.iter().enumerate() {
        if let Some(document) = hook.manifest.unparsed.first() {
            bail!("hook {} cannot be read ({}); use the no-hooks option to skip it", hook.name, document.cause);
        }
        let mut run = HookRun {
            index: hook.index,
            objects: Vec::new(),
            delete_policies: hook.delete_policies.clone(),
            manager: writer.manager.into(),
            is_server_side: writer.is_server_side,
            is_last: position + 1 == hooks.len(),
            is_second_try: plan.is_second_try(&record.meta.key),
        };
        let mut decisions = Vec::new();
        for object in &hook.manifest.objects {
            let client = gate.context.client();
            let resource = client.resource(object.api_version(), &object.id.kind).await;
            let resource = resource.with_context(|| format!("hook {} cannot run", object.id))?;
            let address = resource.at(&object.id.namespace, &object.id.name);
            let live = client.get(&address).await.with_context(|| format!("cannot read hook {address}"))?;
            let object =
                HookObject { address, body: merge::prepared(&object.body), leftover: live.as_ref().map(Version::of) };
            if let Some(live) = live {
                let decision = check_leftover(gate, &run, &object, live, plan).await?;
                decisions.extend(decision);
            }
            try_out(gate, &run, &object).await?;
            run.objects.push(object);
        }
        let Some(address) = run.objects.first().map(|object| object.address.clone()) else { continue };
        add_detaches(&decisions, plan);
        plan.step(Verb::Hook, &address, format!("{event}, weight {}", hook.weight), Op::Hook(run));
        for decision in decisions {
            if let Decision::Delete(consequences) = decision {
                consequences.add_taken(plan);
            }
        }
    }
    Ok(())
}

/// Helm deletes or overwrites whatever has a hook's name. That must not be data, or another release's object.
async fn check_leftover(
    gate: &Gate<'_>,
    run: &HookRun,
    object: &HookObject,
    live: Value,
    plan: &mut PlanBuilder,
) -> anyhow::Result<Option<Decision>> {
    const WAY_OUT: &str = "delete that object yourself, or use the no-hooks option";
    let address = &object.address;
    if !run.deletes(object, DeletePolicy::BeforeHookCreation) {
        if !run.is_server_side {
            bail!(
                "hook {address} is still there from an earlier run, and its hook-delete-policy does not \
                remove it; {WAY_OUT}"
            );
        }
        if matches!(&*address.resource.kind, "Job" | "Pod") {
            plan.warn(format!("hook {address} is still there from an earlier run, so it is not run again"));
        }
    }
    plan.back_up(live.clone());
    let is_deleted_afterwards =
        [DeletePolicy::HookSucceeded, DeletePolicy::HookFailed].into_iter().any(|policy| run.deletes(object, policy));
    let found = ClusterObject { address: address.clone(), live };
    let decision =
        gate.assess(&[Candidate { found, role: Role::Hook { is_made_again: !is_deleted_afterwards } }]).await?.pop();
    match decision {
        Some(Decision::Keep(obstacle)) if run.ever_deletes(object) => {
            bail!("hook {address} would be deleted and made again, but {obstacle}; {WAY_OUT}")
        }
        Some(Decision::Keep(obstacle @ (KeepReason::Foreign(_) | KeepReason::Shared(_)))) => {
            bail!("hook {address} would be overwritten, but {obstacle}; {WAY_OUT}")
        }
        decision => Ok(decision.filter(|_| run.ever_deletes(object))),
    }
}

/// Only a malformed object is sure to fail later too: an earlier hook may create what this one needs.
async fn try_out(gate: &Gate<'_>, run: &HookRun, object: &HookObject) -> anyhow::Result<()> {
    let is_applied_over = object.leftover.is_some() && !run.deletes(object, DeletePolicy::BeforeHookCreation);
    let body = object.body.clone();
    let change = if is_applied_over { Mutation::Apply(body) } else { Mutation::Create(body) };
    let dry_run = Write::new(&object.address, change).by(&run.manager).dry_run(true);
    if let Err(error) = gate.context.client().write(&dry_run).await
        && (matches!(error.code(), Some(400 | 422)) || error.is_passing())
    {
        bail!("hook {} would be rejected: {error}", object.address);
    }
    Ok(())
}
