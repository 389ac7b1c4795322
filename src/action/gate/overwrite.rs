//! Decides whether an object may be overwritten, and holds back the parts of the change that would endanger data.

use serde_json::Value;

use super::change::{Hazard, hazard_of_change};
use super::data::{data_in, is_kept_by_policy};
use super::rivals::rival_for;
use super::safeguards::{Safeguard, safeguards};
use super::schema::loss_by_schema;
use crate::action::apply::Apply;
use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::op::Op;
use crate::action::plan::Verb;
use crate::action::version::{Version, content};
use crate::cluster::{Client, Error, Result};
use crate::flux::{Owner, Ownership};
use crate::json::{Json, same};
use crate::text::some_of;

/// How far a plan may go in overwriting one object.
#[derive(Clone, Copy)]
pub struct Overwrite<'a> {
    pub context: &'a Context,
    pub ours: &'a [Owner],
    /// The object in each revision in force that lists it.
    pub deployed: &'a [Value],
    pub delete_data: bool,
    /// Entries of a Secret that somebody else wrote may be replaced.
    pub replaces_entries: bool,
}

/// An object's change, as it was tried on the server.
pub struct DryRun {
    pub apply: Apply,
    pub live: Option<Value>,
    pub result: Value,
    safeguards: Vec<Safeguard>,
    hazard: Option<(Hazard, Response)>,
    /// Why the object is left as it is, if it is.
    kept: Option<Kept>,
}

enum Kept {
    Foreign(String),
    ForData(String),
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
            Hazard::ScaledDown(claims) => claims.iter().any(|claim| is_kept_by_policy(&claim.live)),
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

impl Overwrite<'_> {
    /// `is_expected` tells the errors that mean only that another object of the plan has to come first.
    pub async fn try_out(
        &self,
        apply: Apply,
        live: Option<Value>,
        is_expected: impl Fn(&Error) -> bool,
    ) -> Result<DryRun> {
        let client = self.context.client();
        let result = apply.estimate(live.as_ref());
        let mut dry_run =
            DryRun { apply, live: live.clone(), result, safeguards: Vec::new(), hazard: None, kept: None };
        let Some(live) = &live else {
            dry_run.try_on_server(client, &is_expected).await?;
            return Ok(dry_run);
        };
        if let Some(reason) = self.other_claim(live).await? {
            dry_run.kept = Some(Kept::Foreign(reason));
            return Ok(dry_run);
        }
        // If the server refuses the change, the estimate shows which part of it may have to stay out.
        let mut outcome = dry_run.try_on_server(client, &is_expected).await;
        if self.add_safeguards(&mut dry_run, live) {
            outcome = dry_run.try_on_server(client, &is_expected).await;
        }
        match outcome {
            // A claim that has grown cannot go back, and that is no reason to leave a service down.
            Err(error) if is_refusal(&error) && data_in(live).is_some() => {
                dry_run.kept =
                    Some(Kept::ForData(format!("it holds data, and the server refuses the change: {error}")));
                return Ok(dry_run);
            }
            outcome => outcome?,
        }
        dry_run.kept = loss_by_schema(client, live, &dry_run.result).await?.map(Kept::ForData);
        let Some(hazard) = hazard_of_change(client, live, &dry_run.result).await? else { return Ok(dry_run) };
        let keeps_ordinals = live.at("spec.ordinals") == dry_run.result.at("spec.ordinals");
        let response = Response::to(&hazard, self.delete_data, keeps_ordinals);
        match response {
            Response::Accept => {}
            Response::KeepObject => dry_run.keep(hazard.describe()),
            Response::KeepReplicas => {
                dry_run.apply.keeps_replicas = true;
                dry_run.try_on_server(client, &is_expected).await?;
            }
        }
        dry_run.hazard = Some((hazard, response));
        Ok(dry_run)
    }

    /// Why the object is not this release's to write.
    async fn other_claim(&self, live: &Value) -> Result<Option<String>> {
        if let Some(rival) = rival_for(self.context, live, self.ours).await?.filter(|rival| !rival.may_have_left) {
            return Ok(Some(rival.reason));
        }
        let is_from_chart = |owner: &Value| {
            self.deployed
                .iter()
                .flat_map(|object| object.items("metadata.ownerReferences"))
                .any(|own| own.at("uid") == owner.at("uid"))
        };
        let mut owners = live.items("metadata.ownerReferences").iter();
        if let Some(owner) = owners.find(|owner| owner.flag("controller") && !is_from_chart(owner)) {
            return Ok(Some(format!("{}/{} controls it", owner.kind(), owner.text("name"))));
        }
        let is_unverified = self.deployed.is_empty() && Ownership::of(live, self.ours) == Ownership::Unmarked;
        Ok(is_unverified.then(|| "nothing shows that it is this release's".into()))
    }

    /// Returns whether there are any.
    fn add_safeguards(&self, dry_run: &mut DryRun, live: &Value) -> bool {
        dry_run.safeguards = safeguards(live, &dry_run.result, self.deployed);
        let is_lifted =
            |it: &Safeguard| (self.replaces_entries && it.is_entry()) || (self.delete_data && it.is_doubt());
        dry_run.safeguards.retain(|safeguard| !is_lifted(safeguard));
        for Safeguard { path, .. } in &dry_run.safeguards {
            let keys = Vec::from_iter(path.keys());
            match path.find(live) {
                Some(value) => dry_run.apply.target.put(&keys, value.clone()),
                None => _ = dry_run.apply.target.take_out(&keys),
            }
        }
        !dry_run.safeguards.is_empty()
    }
}

/// Whether the server objects to the change itself, and not to who makes it.
fn is_refusal(error: &Error) -> bool {
    matches!(error.code(), Some(400 | 422)) || (error.is_forbidden() && !error.to_string().contains(" cannot patch "))
}

impl DryRun {
    async fn try_on_server(&mut self, client: &Client, is_expected: impl Fn(&Error) -> bool) -> Result<()> {
        match self.apply.dry_run(client, self.live.as_ref()).await {
            Ok(result) => self.result = result,
            Err(error) if is_expected(&error) => {
                self.apply.is_tried = false;
                self.result = self.apply.estimate(self.live.as_ref());
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Leaves the object as it is, because its change would lose data.
    pub fn keep(&mut self, reason: String) {
        self.kept.get_or_insert(Kept::ForData(reason));
    }

    pub fn is_kept(&self) -> bool {
        self.kept.is_some()
    }

    pub fn is_foreign(&self) -> bool {
        matches!(self.kept, Some(Kept::Foreign(_)))
    }

    pub fn retains_keep_policy(&self) -> bool {
        self.safeguards.iter().any(Safeguard::is_keep_policy)
    }

    pub fn retains_entry(&self) -> bool {
        self.safeguards.iter().any(Safeguard::is_entry)
    }

    pub fn changes_object(&self) -> bool {
        !self.is_kept() && self.live.as_ref().is_none_or(|live| !same(&content(live), &content(&self.result)))
    }

    pub fn add_to(self, plan: &mut PlanBuilder) {
        let address = self.apply.address.clone();
        if let Some(Kept::Foreign(reason) | Kept::ForData(reason)) = self.kept {
            plan.warn_first(format!("{address} is left as it is, because {reason}"));
            plan.step(Verb::Keep, &address, reason, Op::Nothing);
            return;
        }
        for same_reason in self.safeguards.chunk_by(|one, next| one.reason == next.reason) {
            let fields = some_of(same_reason.iter().map(|safeguard| &safeguard.path), 3);
            let reason = same_reason.first().map_or("", |safeguard| safeguard.reason);
            plan.step(Verb::Keep, &address, format!("{fields} stays as it is: {reason}"), Op::Nothing);
        }
        plan.apply_step(self.apply, self.live, &self.result);
        if let Some(step) =
            plan.steps.last_mut().filter(|step| step.verb == Verb::Unchanged && !self.safeguards.is_empty())
        {
            step.detail = "nothing else differs".into();
        }
        let Some((hazard, response)) = self.hazard else { return };
        let reason = hazard.describe();
        if response == Response::KeepReplicas {
            return plan.warn_first(format!("{address} keeps its replicas, because {reason}"));
        }
        plan.warn_first(format!("{address} loses data: {reason}"));
        let Hazard::ScaledDown(claims) = hazard else { return };
        for claim in claims {
            let cause = format!("by the controller of {address}");
            plan.step(Verb::Delete, &claim.address, cause, Op::Collected(Version::of(&claim.live)));
            plan.back_up(claim.live);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::Resource;
    use crate::store::ClusterObject;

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
