//! Switches live workloads away from rolling updates, where Helm cannot.
//!
//! The server fills in `rollingUpdate` for a workload that has no strategy. No field manager owns it, so a server-side
//! apply of another type leaves it there, and is rejected for having both.

use anyhow::{Context as _, bail};
use serde_json::{Value, json};

use crate::action::builder::PlanBuilder;
use crate::action::context::{Context, refuse_while_in_flight};
use crate::action::neighbours::owners;
use crate::action::next_attempt::{last_attempt, plan_next_attempt};
use crate::action::op::{GuardedPatch, Op};
use crate::action::plan::Verb;
use crate::cluster::{Address, Write};
use crate::flux::Ownership;
use crate::json::Json;
use crate::k8s::{PodCounts, managed_fields};
use crate::store::{ClusterObject, ReleaseId, read_live};

const ROLLING_UPDATE: &str = "RollingUpdate";
/// A manager for this one write, so that its claim on the field can be dropped afterwards.
const MANAGER: &str = "hrtop-strategy";

#[derive(Debug, PartialEq, Eq)]
enum StrategyChange<'a> {
    None,
    /// `field` is the key under `spec`, and `wanted` is the type that the chart asks for.
    Blocked {
        field: &'static str,
        wanted: &'a str,
    },
    /// The chart itself sets `rollingUpdate` beside another type.
    Contradictory,
}

impl<'a> StrategyChange<'a> {
    fn between(live: &Value, rendered: &'a Value) -> Self {
        let field = match rendered.kind() {
            "Deployment" => "strategy",
            "StatefulSet" | "DaemonSet" => "updateStrategy",
            _ => return Self::None,
        };
        let strategy = rendered.at("spec").at(field);
        let wanted = strategy.some_text("type").unwrap_or(ROLLING_UPDATE);
        let live_strategy = live.at("spec").at(field);
        if wanted == ROLLING_UPDATE
            || live_strategy.text("type") == wanted
            || live_strategy.at("rollingUpdate").is_null()
        {
            Self::None
        } else if strategy.at("rollingUpdate").is_null() {
            Self::Blocked { field, wanted }
        } else {
            Self::Contradictory
        }
    }
}

pub async fn plan(context: &Context, id: &ReleaseId, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    plan.title = format!("Switch the update strategy of {id}");
    let (store, release, _) = context.only_release(id, plan).await?;
    refuse_while_in_flight(&release)?;
    let attempt = last_attempt(context, &release).await?;
    let (record, summary) = context.body(attempt, plan).await?;
    let ours = owners(&release, &summary);
    for object in &record.manifest().objects {
        if object.id.group != "apps" {
            continue;
        }
        let found = read_live(context.client(), object).await.with_context(|| format!("cannot read {}", object.id))?;
        let Some(ClusterObject { address, live }) = found else { continue };
        let (field, wanted) = match StrategyChange::between(&live, &object.body) {
            StrategyChange::None => {
                // An earlier run may have stopped between its two writes.
                if managed_fields::entries(&live).any(|entry| entry.manager == MANAGER) {
                    plan_hand_over(&address, plan);
                }
                continue;
            }
            StrategyChange::Blocked { field, wanted } => (field, wanted),
            StrategyChange::Contradictory => {
                bail!(
                    "the chart sets rollingUpdate on {address}, although the strategy is not RollingUpdate; \
                     remove that field from the chart"
                )
            }
        };
        if let Ownership::Other(owner) = Ownership::of(&live, &ours) {
            bail!("{address} now belongs to {owner}");
        }
        plan_switch(context, ClusterObject { address, live }, field, wanted, plan).await?;
    }
    if plan.is_empty() {
        bail!("no live workload has a rollingUpdate that blocks the strategy in revision {}", attempt.revision);
    }
    plan_next_attempt(context, &store, &release, plan).await
}

async fn plan_switch(
    context: &Context,
    found: ClusterObject,
    field: &str,
    wanted: &str,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let ClusterObject { address, live } = found;
    // The type has to change in the same write, or the server fills `rollingUpdate` in again.
    let change = json!({"spec": {field: {"type": wanted, "rollingUpdate": null}}});
    let patch = GuardedPatch::merge(&address, live.uid(), change).by(MANAGER).expecting(&live, &["spec", field]);
    let dry_run = Write::new(&address, patch.change.clone()).by(MANAGER).dry_run(true);
    context.client().write(&dry_run).await.with_context(|| format!("the server would reject {address}"))?;

    if live.kind() != "Deployment" {
        plan.warn(format!("from now on a pod of {address} is replaced only when someone deletes it"));
    } else if PodCounts::of(&live).is_some_and(|pods| pods.old > 0) {
        plan.warn_first(format!("{address} is in the middle of a rollout, so this stops all its old pods at once"));
    } else {
        plan.warn(format!("from now on {address} stops all its pods before it starts new ones"));
    }
    let detail = format!("remove spec.{field}.rollingUpdate, and set the type to {wanted}");
    plan.step(Verb::Update, &address, detail, Op::Patch(patch));
    plan_hand_over(&address, plan);
    plan.back_up(live);
    Ok(())
}

/// A field that we still owned would outlive a later chart that drops it.
fn plan_hand_over(address: &Address, plan: &mut PlanBuilder) {
    let disown = Op::Disown { address: address.clone(), manager: MANAGER };
    plan.step(Verb::HandOver, address, "give up ownership of the strategy field, so that Helm can change it", disown);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_live_rolling_update_that_the_chart_lacks_is_in_the_way() {
        let rolling = json!({"type": ROLLING_UPDATE, "rollingUpdate": {"maxSurge": "25%"}});
        let recreate = json!({"type": "Recreate"});
        let on_delete = json!({"type": "OnDelete"});
        let both = json!({"type": "Recreate", "rollingUpdate": {"maxSurge": 1}});
        let blocked = |field, wanted| StrategyChange::Blocked { field, wanted };
        for (kind, field, live, rendered, expected) in [
            ("Deployment", "strategy", &rolling, &recreate, blocked("strategy", "Recreate")),
            ("StatefulSet", "updateStrategy", &rolling, &on_delete, blocked("updateStrategy", "OnDelete")),
            ("DaemonSet", "updateStrategy", &rolling, &on_delete, blocked("updateStrategy", "OnDelete")),
            ("Deployment", "strategy", &rolling, &both, StrategyChange::Contradictory),
            ("Deployment", "strategy", &rolling, &Value::Null, StrategyChange::None),
            ("Deployment", "strategy", &recreate, &recreate, StrategyChange::None),
            ("Deployment", "strategy", &recreate, &rolling, StrategyChange::None),
            ("Job", "strategy", &rolling, &recreate, StrategyChange::None),
        ] {
            let object = |strategy: &Value| json!({"kind": kind, "spec": {field: strategy}});
            let rendered = object(rendered);
            assert_eq!(StrategyChange::between(&object(live), &rendered), expected, "{live} to {rendered}");
        }
    }
}
