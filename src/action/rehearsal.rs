//! Tries an object's change on the server, and holds back the part of it that would lose data.

use serde_json::Value;

use super::apply::Apply;
use super::cascade::{Hazard, has_keep_policy, hazard_of_change};
use super::op::Op;
use super::plan::{Plan, Verb};
use super::version::Version;
use crate::cluster::{Client, Error, Result};
use crate::json::Json;

pub struct Rehearsal {
    pub apply: Apply,
    pub live: Option<Value>,
    pub result: Value,
    hazard: Option<(Hazard, Response)>,
}

/// What a plan does about a change that loses data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Response {
    Accept,
    KeepReplicas,
    KeepObject,
}

impl Response {
    /// A StatefulSet whose ordinals start elsewhere loses pods even if it keeps its number of replicas.
    fn to(hazard: &Hazard, delete_data: bool, keeps_ordinals: bool) -> Self {
        let is_protected = match hazard {
            Hazard::ScaledDown(claims) => claims.iter().any(|claim| has_keep_policy(&claim.live)),
            Hazard::Other(_) => false,
        };
        if delete_data && !is_protected {
            return Self::Accept;
        }
        match hazard {
            Hazard::ScaledDown(_) if keeps_ordinals => Self::KeepReplicas,
            Hazard::ScaledDown(_) | Hazard::Other(_) => Self::KeepObject,
        }
    }
}

impl Rehearsal {
    /// `is_expected` tells the errors that mean only that another object of the plan has to come first.
    pub async fn run(
        client: &Client,
        mut apply: Apply,
        live: Option<Value>,
        delete_data: bool,
        is_expected: impl Fn(&Error) -> bool,
    ) -> Result<Self> {
        let mut result = match apply.dry_run(client, live.as_ref()).await {
            Err(error) if is_expected(&error) => {
                apply.is_rehearsed = false;
                apply.estimate(live.as_ref())
            }
            result => result?,
        };
        let Some(current) = &live else { return Ok(Self { apply, live, result, hazard: None }) };
        let Some(hazard) = hazard_of_change(client, current, &result).await? else {
            return Ok(Self { apply, live, result, hazard: None });
        };
        let keeps_ordinals = current.at("spec.ordinals") == result.at("spec.ordinals");
        let response = Response::to(&hazard, delete_data, keeps_ordinals);
        if response == Response::KeepReplicas {
            apply.keeps_replicas = true;
            result = apply.dry_run(client, Some(current)).await?;
        }
        Ok(Self { apply, live, result, hazard: Some((hazard, response)) })
    }

    pub fn add_to(self, plan: &mut Plan) {
        let address = self.apply.address.clone();
        let Some((hazard, response)) = self.hazard else {
            plan.apply_step(self.apply, self.live, &self.result);
            return;
        };
        let reason = hazard.describe();
        match response {
            Response::KeepObject => {
                plan.warn_first(format!("{address} is left as it is, because {reason}"));
                plan.step(Verb::Keep, &address, reason, Op::Nothing);
            }
            Response::KeepReplicas => {
                plan.warn_first(format!("{address} keeps its replicas, because {reason}"));
                plan.apply_step(self.apply, self.live, &self.result);
            }
            Response::Accept => {
                plan.warn_first(format!("{address} loses data: {reason}"));
                plan.apply_step(self.apply, self.live, &self.result);
                let Hazard::ScaledDown(claims) = hazard else { return };
                for claim in claims {
                    let cause = format!("by the controller of {address}");
                    plan.step(Verb::Delete, &claim.address, cause, Op::Collected(Version::of(&claim.live)));
                    plan.back_up(claim.live);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::action::cluster_object::ClusterObject;
    use crate::cluster::Resource;

    fn scaled_down(policy: &str) -> Hazard {
        let live = json!({"metadata": {"annotations": {"helm.sh/resource-policy": policy}}});
        Hazard::ScaledDown(vec![ClusterObject { address: Resource::CLAIM.at("shop", "data-db-1"), live }])
    }

    #[test]
    fn data_is_lost_only_when_that_was_asked_for_and_nothing_protects_it() {
        for (hazard, delete_data, keeps_ordinals, expected) in [
            (scaled_down(""), false, true, Response::KeepReplicas),
            (scaled_down(""), false, false, Response::KeepObject),
            (scaled_down(""), true, false, Response::Accept),
            (scaled_down("keep"), true, true, Response::KeepReplicas),
            (scaled_down("keep"), true, false, Response::KeepObject),
            (Hazard::Other("it would be uninstalled".into()), false, true, Response::KeepObject),
            (Hazard::Other("it would be uninstalled".into()), true, true, Response::Accept),
        ] {
            let response = Response::to(&hazard, delete_data, keeps_ordinals);
            assert_eq!(response, expected, "{}, {delete_data}, {keeps_ordinals}", hazard.describe());
        }
    }
}
