//! Asks Flux's controllers to act now, and tells whether one is at work.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::builder::PlanBuilder;
use super::context::Context;
use super::op::{Asked, GuardedPatch, Op, Wait};
use super::plan::Verb;
use crate::cluster::Address;
use crate::flux::{Component, FORCE_AT, HelmRelease, REQUESTED_AT, RESET_AT};
use crate::json::Json;
use crate::k8s::Event;
use crate::store::Store;

/// What a request to a HelmRelease asks for, beyond a pass of its controller.
#[derive(Clone, Copy, Default)]
pub struct Trigger {
    pub force: bool,
    pub reset: bool,
    /// Earlier steps apply Git, which may change the spec.
    pub follows_git: bool,
}

impl Trigger {
    /// Force and reset count only when they carry the same token as the request.
    pub fn patch(self, time: Timestamp) -> Value {
        let token = time.to_string();
        let mut annotations = json!({REQUESTED_AT: token});
        if self.force {
            annotations.put(&[FORCE_AT], token.as_str());
        }
        if self.reset {
            annotations.put(&[RESET_AT], token.as_str());
        }
        json!({"metadata": {"annotations": annotations}})
    }

    /// Adds the step that makes the request.
    pub fn ask(self, hr: &HelmRelease, plan: &mut PlanBuilder) {
        let detail = match (self.force, self.reset) {
            (true, true) => "reset its failure counts and force an upgrade",
            (true, false) => "force an upgrade, even if nothing changed",
            (false, true) => "reset its failure counts, so that it tries again",
            (false, false) => "ask the controller to reconcile it now",
        };
        let patch = GuardedPatch::merge(&hr.address, &hr.uid, self.patch(plan.made_at));
        plan.step(Verb::Reconcile, &hr.address, detail, Op::Patch(patch));
    }

    /// Adds the step that waits for the answer, or a warning if none can be expected.
    pub async fn await_answer(
        self,
        context: &Context,
        store: &Store,
        hr: &HelmRelease,
        plan: &mut PlanBuilder,
    ) -> anyhow::Result<()> {
        if hr.controller.is_run_by_helm_controller && is_helm_controller_down(store, hr) {
            plan.warn("no helm-controller is ready, so the request will wait until one is");
            return Ok(());
        }
        let address = hr.address.clone();
        let wait = if hr.controller.acknowledges_requests {
            let asked = Asked { address, handled_before: earlier_tokens(&hr.object()) };
            let forced_after = if self.force { Some(hr.known_revision.unwrap_or_default()) } else { None };
            Wait::Released { asked, forced_after, follows_git: self.follows_git }
        } else {
            let events = match context.client().list(&Event::about(&address)).await {
                Err(error) if error.is_forbidden() => {
                    plan.warn(
                        "hrtop cannot wait for the result: the legacy operator reports it only in an \
                        event, and you may not list events",
                    );
                    return Ok(());
                }
                events => events?,
            };
            let handled_before = events.iter().map(|event| event.resource_version().into()).collect();
            Wait::LegacySync(Asked { address, handled_before })
        };
        plan.step(Verb::Wait, &hr.address, "until the controller answers", Op::Wait(wait));
        Ok(())
    }
}

/// Only the controllers of this HelmRelease's own shard count.
fn is_helm_controller_down(store: &Store, hr: &HelmRelease) -> bool {
    let controllers = store.controllers_of(Component::Helm, &hr.key.namespace, &hr.labels);
    !controllers.is_empty() && controllers.iter().all(|controller| controller.ready == 0)
}

/// Adds a step that asks a source, a Kustomization or a ResourceSet to reconcile.
pub fn ask(address: &Address, object: &Value, detail: &str, plan: &mut PlanBuilder) -> Asked {
    let mut handled_before = earlier_tokens(object);
    let bodies = requests_to(object.uid(), plan).filter_map(|patch| patch.change.body());
    handled_before.extend(bodies.filter_map(|body| body.annotation(REQUESTED_AT)).map(str::to_owned));
    // A run may ask one object several times, and each request needs a token of its own.
    let mut token = plan.made_at;
    while handled_before.contains(&token.to_string()) {
        token += SignedDuration::from_nanos(1);
    }
    let patch = Trigger::default().patch(token);
    plan.step(Verb::Reconcile, address, detail, Op::Patch(GuardedPatch::merge(address, object.uid(), patch)));
    Asked { address: address.clone(), handled_before }
}

/// The same, followed by a step that waits for the answer.
pub fn ask_and_await(address: &Address, object: &Value, detail: &str, wait_detail: &str, plan: &mut PlanBuilder) {
    let asked = ask(address, object, detail, plan);
    plan.step(Verb::Wait, address, wait_detail, Op::Wait(Wait::Answer(asked)));
}

/// Whether the plan already asks the object with this UID. Releases can share a source or a Kustomization.
pub fn is_asked(uid: &str, plan: &PlanBuilder) -> bool {
    requests_to(uid, plan).next().is_some()
}

fn requests_to<'a>(uid: &'a str, plan: &'a PlanBuilder) -> impl Iterator<Item = &'a GuardedPatch> {
    plan.steps.iter().filter_map(move |step| match &*step.op {
        Op::Patch(patch) if step.verb == Verb::Reconcile && patch.uid == uid => Some(patch),
        _ => None,
    })
}

/// A request that is still unanswered counts too: the pass that answers it may have begun before ours.
fn earlier_tokens(object: &Value) -> Vec<String> {
    let mut tokens = vec![object.text("status.lastHandledReconcileAt").to_owned()];
    tokens.extend(object.annotation(REQUESTED_AT).map(str::to_owned));
    tokens
}

/// Whether the status shows a pass under way. A controller that died in one leaves that showing, so it expires.
pub fn is_reconciling(hr: &HelmRelease, longest_pass: Duration) -> bool {
    let Some(progress) = hr.progress() else { return false };
    let Some(since) = progress.since else { return false };
    progress.reason == "Progressing" && since.checked_add(longest_pass).is_ok_and(|end| end > Timestamp::now())
}
