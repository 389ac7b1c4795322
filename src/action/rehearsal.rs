//! Tries an object's change on the server, and holds back the part of it that would lose data.

use serde_json::Value;

use super::apply::Apply;
use super::cascade::{Hazard, has_keep_policy, hazard_of_change};
use super::op::Op;
use super::plan::{Plan, Verb};
use super::version::Version;
use crate::cluster::{Client, Result};
use crate::json::Json;

pub struct Rehearsal {
    pub apply: Apply,
    pub live: Option<Value>,
    pub result: Value,
    hazard: Option<(Hazard, Response)>,
}

#[derive(Clone, Copy)]
enum Response {
    Accept,
    KeepReplicas,
    KeepObject,
}

impl Rehearsal {
    /// `is_expected` tells the errors that mean only that another object of the plan has to come first.
    pub async fn run(
        client: &Client,
        mut apply: Apply,
        live: Option<Value>,
        delete_data: bool,
        is_expected: impl Fn(&crate::cluster::Error) -> bool,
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
        let response = match &hazard {
            Hazard::ScaledDown(claims) if delete_data && !claims.iter().any(|claim| has_keep_policy(&claim.live)) => {
                Response::Accept
            }
            Hazard::ScaledDown(_) if current.at("spec.ordinals") == result.at("spec.ordinals") => {
                apply.keeps_replicas = true;
                result = apply.dry_run(client, Some(current)).await?;
                Response::KeepReplicas
            }
            Hazard::Other(_) if delete_data => Response::Accept,
            Hazard::ScaledDown(_) | Hazard::Other(_) => Response::KeepObject,
        };
        Ok(Self { apply, live, result, hazard: Some((hazard, response)) })
    }

    pub fn add_to(self, plan: &mut Plan) {
        let address = self.apply.address.clone();
        let Some((hazard, response)) = self.hazard else { return plan.apply_step(self.apply, self.live, &self.result) };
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
