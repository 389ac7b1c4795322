//! Asks the controllers to act now, and waits for their answer.

use anyhow::{anyhow, bail};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::context::Context;
use super::op::{Asked, Op, Patch, Wait};
use super::plan::{Plan, Step, Verb};
use super::request::Reconcile;
use crate::cluster::{Address, Query, Resource};
use crate::flux::{ControllerKind, FORCE_AT, HelmRelease, REQUESTED_AT, RESET_AT, Source, SourceKey};
use crate::json::Json;
use crate::store::{Feed, Fleet};
use crate::text::some_of;

pub async fn plan(context: &Context, request: &Reconcile, plan: &mut Plan) -> anyhow::Result<()> {
    plan.title = format!("Reconcile {}", some_of(&request.releases, 3));
    let controllers = Fleet::read(&context.access, Feed::CONTROLLERS).await.controllers;
    let is_down = !controllers.is_empty() && controllers.values().all(|controller| controller.ready == 0);
    let mut asked = Vec::new();
    for id in &request.releases {
        let hr = context.helm_release(id).await?;
        context.concerns(&hr, plan).await;
        refuse_if_unable(&hr, request)?;
        if request.with_source {
            plan_sources(context, &hr, plan).await?;
        }
        let detail = match (request.force, request.reset) {
            (true, true) => "reset its failure counts and force an upgrade",
            (true, false) => "force an upgrade, even if nothing changed",
            (false, true) => "reset its failure counts, so that it tries again",
            (false, false) => "ask the controller to look at it now",
        };
        let patch = request_patch(plan.made_at, request.force, request.reset);
        plan.step(Verb::Reconcile, &hr.address, detail, Op::Patch(Patch::merge(&hr.address, &hr.uid, patch)));
        if !request.force
            && !request.reset
            && hr.condition("Stalled").is_some_and(|stalled| stalled.is_true() && stalled.reason == "RetriesExceeded")
        {
            plan.warn(format!("{id} has used up its retries: it tries again only with reset or force"));
        }
        asked.push(hr);
    }
    for hr in asked {
        if is_down && hr.controller != ControllerKind::Legacy {
            plan.warn("no helm-controller is ready, so the request will wait until one is");
            continue;
        }
        let handled_before = if hr.controller == ControllerKind::Legacy {
            match context.client().list(&events_about(&hr.address)).await {
                Err(error) if error.is_forbidden() => {
                    plan.warn("the legacy operator answers only with an event, and you may not list those");
                    continue;
                }
                events => events?.iter().map(|event| event.resource_version().into()).collect(),
            }
        } else {
            earlier_tokens(&hr.object())
        };
        let forced_after = request.force.then(|| hr.known_revision.unwrap_or_default());
        let asked = Asked { address: hr.address.clone(), handled_before };
        let wait = Wait::Answer { asked, controller: Some(hr.controller), forced_after };
        plan.step(Verb::Wait, &hr.address, "until the controller answers", Op::Wait(wait));
    }
    Ok(())
}

/// Adds a step that asks a source or a Kustomization to reconcile.
pub fn ask(address: &Address, object: &Value, detail: &str, plan: &mut Plan) -> Asked {
    // A plan may ask one object twice, so each step's token is a nanosecond later than the one before.
    let token = |step: usize| plan.made_at + SignedDuration::from_nanos(step as i64);
    let mut handled_before = earlier_tokens(object);
    handled_before.extend((0..plan.steps.len()).map(|step| token(step).to_string()));
    let patch = request_patch(token(plan.steps.len()), false, false);
    plan.step(Verb::Reconcile, address, detail, Op::Patch(Patch::merge(address, object.uid(), patch)));
    Asked { address: address.clone(), handled_before }
}

/// A request that is still unanswered counts too: the pass that answers it may have begun before ours.
fn earlier_tokens(object: &Value) -> Vec<String> {
    [object.text("status.lastHandledReconcileAt")]
        .into_iter()
        .chain(object.annotation(REQUESTED_AT))
        .map(str::to_owned)
        .collect()
}

pub fn events_about(hr: &Address) -> Query {
    Resource::EVENT
        .all()
        .within(&hr.namespace)
        .having(format!("involvedObject.kind=HelmRelease,involvedObject.name={}", hr.name))
}

/// Force and reset count only when they carry the same token as the request.
pub fn request_patch(time: Timestamp, force: bool, reset: bool) -> Value {
    let token = time.to_string();
    let keys = [Some(REQUESTED_AT), force.then_some(FORCE_AT), reset.then_some(RESET_AT)];
    json!({"metadata": {"annotations": keys.into_iter().flatten().map(|key| (key, token.as_str())).collect::<Value>()}})
}

fn refuse_if_unable(hr: &HelmRelease, request: &Reconcile) -> anyhow::Result<()> {
    let key = &hr.key;
    match hr.controller {
        _ if hr.is_suspended() => {
            bail!("{key} is suspended, so its controller would ignore the request; resume it first")
        }
        ControllerKind::Legacy if request.force || request.reset || request.with_source => {
            bail!("{key} belongs to the legacy operator, which has no force, no reset and no source objects")
        }
        ControllerKind::Old if request.force || request.reset => {
            bail!(
                "the controller of {key} is older than Flux 2.2 and has no force or reset; suspending and resuming makes it upgrade again"
            )
        }
        _ => Ok(()),
    }
}

/// Each source is asked and awaited in turn, from the repository down to the chart.
async fn plan_sources(context: &Context, hr: &HelmRelease, plan: &mut Plan) -> anyhow::Result<()> {
    let mut chain: Vec<(Address, Value)> = Vec::new();
    let mut keys = hr.sources.clone();
    while let Some(key) = keys.pop() {
        if !SourceKey::KINDS.contains(&key.kind.as_str()) {
            bail!("{key} cannot be asked to reconcile");
        }
        let address =
            context.client().newest_resource(SourceKey::GROUP, &key.kind).await?.at(&key.namespace, &key.name);
        match context.client().get(&address).await? {
            // The controller makes this one itself.
            None if key.kind == "HelmChart" && hr.sources.len() > 1 => {}
            None => return Err(anyhow!("{key} does not exist")),
            Some(object) => {
                let is_named_chart = hr.sources == [key];
                keys.extend(Source::new(&object).upstream.filter(|_| is_named_chart));
                chain.push((address, object));
            }
        }
    }
    chain.sort_by_key(|(address, _)| address.resource.kind == "HelmChart");
    for (address, object) in chain {
        let source = Source::new(&object);
        if source.is_suspended {
            bail!("{} is suspended", source.key);
        }
        let is_asked = |step: &Step| matches!(&*step.op, Op::Patch(patch) if patch.uid == object.uid());
        if source.is_static || plan.steps.iter().any(is_asked) {
            continue;
        }
        let asked = ask(&address, &object, "fetch it now", plan);
        let wait = Wait::Answer { asked, controller: None, forced_after: None };
        plan.step(Verb::Wait, &address, "until it is fetched", Op::Wait(wait));
    }
    Ok(())
}
