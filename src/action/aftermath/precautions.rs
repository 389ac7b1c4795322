//! What has to be marked, confirmed or refused before Flux may delete objects.

use anyhow::bail;
use serde_json::Value;

use crate::action::builder::PlanBuilder;
use crate::action::gate::{Candidate, Decision, Deployer, Gate, KeepReason, add_detaches, data_in, loss_by_change};
use crate::action::op::{GuardedPatch, Op, Wait};
use crate::action::plan::Verb;
use crate::action::protection::Protection;
use crate::action::request::Switch;
use crate::cluster::{Address, BlindSpot, Client};
use crate::helm::StorageKey;
use crate::json::Json;
use crate::k8s::is_built_in;
use crate::render::WhatIf;
use crate::store::{ClusterObject, ReleaseId};
use crate::text::some_of;

#[derive(Default)]
pub struct Precautions {
    /// Each says what data would be lost. They need `--delete-data`.
    pub(super) losses: Vec<String>,
    /// Each says what of somebody else's would be deleted, and cannot be protected.
    pub(super) obstacles: Vec<String>,
    /// The UID of each HelmRelease that an umbrella release would resume, with the objection to that.
    pub(super) undone_suspends: Vec<(String, String)>,
    pub(super) warnings: Vec<String>,
    pub(super) blind_spots: Vec<BlindSpot>,
    pub(super) previews: Vec<(ReleaseId, WhatIf)>,
    /// The objects to protect, each with the reason.
    marks: Vec<(ClusterObject, Protection, String)>,
    /// Earlier protections that stand in the way of `--delete-data`.
    lifted: Vec<(ClusterObject, Protection)>,
    deletions: Vec<Decision>,
}

impl Precautions {
    pub fn append(&mut self, other: Self) {
        let Self { losses, obstacles, undone_suspends, warnings, blind_spots, previews, marks, lifted, deletions } =
            other;
        self.losses.extend(losses);
        self.obstacles.extend(obstacles);
        self.undone_suspends.extend(undone_suspends);
        self.warnings.extend(warnings);
        self.blind_spots.extend(blind_spots);
        self.previews.extend(previews);
        self.marks.extend(marks);
        self.lifted.extend(lifted);
        self.deletions.extend(deletions);
    }

    /// Why the go-ahead cannot be given, if it cannot.
    pub(super) fn objection(&self, delete_data: bool) -> Option<&str> {
        self.obstacles.first().or(self.losses.first().filter(|_| !delete_data)).map(String::as_str)
    }

    /// For objects that are known to go. `what` begins a sentence, as in "the upgrade of shop/web".
    pub(super) async fn foresee(
        &mut self,
        gate: &Gate<'_>,
        what: &str,
        protection: &Protection,
        mut candidates: Vec<Candidate>,
    ) -> anyhow::Result<()> {
        let is_liftable = |live: &Value| gate.delete_data && protection.is_ours(live);
        candidates.retain(|candidate| !protection.is_on(&candidate.found.live) || is_liftable(&candidate.found.live));
        let mut decisions = Gate { delete_data: false, ..*gate }.assess(&candidates).await?;
        if decisions.iter().any(|decision| matches!(decision, Decision::Keep(KeepReason::Data(_)))) {
            let with_data = Gate { delete_data: true, ..*gate }.assess(&candidates).await?;
            for ((Candidate { found, .. }, decision), with_data) in candidates.iter().zip(&decisions).zip(&with_data) {
                if let (Decision::Keep(KeepReason::Data(reason)), Decision::Delete(consequences)) =
                    (decision, with_data)
                {
                    let takes_data = consequences.unread.is_some()
                        || consequences.taken.iter().any(|(taken, _)| has_own_data(&taken.live));
                    // Git removes a release that holds no data every day.
                    if Deployer::of(&found.live).is_none() || takes_data {
                        self.losses.push(format!("{what} would delete {}, and {reason}", found.address));
                    }
                }
            }
            decisions = with_data;
        }
        for (Candidate { found, .. }, decision) in candidates.into_iter().zip(decisions) {
            match decision {
                Decision::Keep(reason) => {
                    self.protect(found, protection, format!("{what} would delete it, but {reason}"))
                }
                Decision::Delete(_) if protection.is_on(&found.live) => self.lifted.push((found, protection.clone())),
                Decision::Delete(_) => self.deletions.push(decision),
            }
        }
        Ok(())
    }

    /// For an object that is known to change from `live` to `result`.
    pub(super) async fn check_change(
        &mut self,
        client: &Client,
        what: &str,
        address: &Address,
        live: &Value,
        result: &Value,
    ) -> anyhow::Result<()> {
        // A HelmRelease is judged by what its own release would lose.
        if Deployer::of(live) != Some(Deployer::HelmRelease)
            && let Some(loss) = loss_by_change(client, live, result).await?
        {
            self.losses.push(format!("{what} would change {address}: {loss}"));
        }
        Ok(())
    }

    /// For objects of which any may go. Those that hold data or are somebody else's are protected.
    pub(super) async fn protect_all(
        &mut self,
        gate: &Gate<'_>,
        what: &str,
        why: &str,
        protection: &Protection,
        candidates: Vec<Candidate>,
    ) -> anyhow::Result<()> {
        let decisions = Gate { delete_data: false, ..*gate }.assess(&candidates).await?;
        for (Candidate { found, .. }, decision) in candidates.into_iter().zip(decisions) {
            let is_custom = !is_built_in(found.address.resource.group());
            let (reason, is_own_data) = match decision {
                Decision::Keep(KeepReason::Foreign(reason)) => (reason, false),
                Decision::Keep(KeepReason::Data(_)) => ("it holds data".into(), true),
                Decision::Keep(KeepReason::Unread(_)) if is_custom => ("it may hold data".into(), true),
                Decision::Keep(_) | Decision::Delete(_) => continue,
            };
            if protection.is_on(&found.live) {
                continue;
            }
            self.blind_spots.push(BlindSpot::new(format!("the inputs of {what}"), why));
            if gate.delete_data && is_own_data {
                self.warnings.push(format!("{what} cannot be foreseen, and may delete data"));
            } else {
                self.protect(found, protection, format!("{what} cannot be foreseen, and {reason}"));
            }
        }
        Ok(())
    }

    fn protect(&mut self, found: ClusterObject, protection: &Protection, reason: String) {
        let is_marked = self.marks.iter().any(|(other, by, _)| other.address == found.address && by == protection);
        if !protection.is_on(&found.live) && !is_marked {
            self.marks.push((found, protection.clone(), reason));
        }
    }

    /// Adds the steps that must come before the go-ahead, or refuses. Returns the protections, to lift later.
    ///
    /// If the plan first waits for Git, a new commit may remove the objection, so it is only a warning until then.
    pub fn add_to(mut self, plan: &mut PlanBuilder) -> anyhow::Result<Lifting> {
        let delete_data = plan.request.deletes_data();
        let unasked = self.undone_suspends.drain(..).filter(|(uid, _)| !plan.is_about(uid));
        self.obstacles.extend(unasked.map(|(_, objection)| objection));
        if let Some(objection) = self.objection(delete_data) {
            if plan.preparation.waits_for_git() {
                plan.warn_first(format!(
                    "{objection}; unless the newest commit changes that, this stops before Flux acts"
                ));
            } else if self.obstacles.is_empty() {
                return Err(Switch::DeleteData.lifts(format!("{}; if that is intended, use", some_of(&self.losses, 3))));
            } else {
                bail!("{objection}");
            }
        } else {
            for loss in self.losses {
                plan.warn_first(loss);
            }
        }
        for warning in self.warnings {
            plan.warn(warning);
        }
        for spot in self.blind_spots {
            plan.note_blind_spot(spot);
        }
        for (id, what_if) in self.previews {
            plan.preview(id, what_if);
        }
        add_detaches(&self.deletions, plan);
        for (ClusterObject { address, live }, protection) in self.lifted {
            let patch = GuardedPatch::merge(&address, live.uid(), protection.removal());
            plan.step(
                Verb::Update,
                &address,
                "remove the protection that hrtop added, so that Flux can delete it",
                Op::Patch(patch),
            );
        }
        let mut protected = Vec::new();
        for (found, protection, reason) in self.marks {
            let (key, value) = protection.annotation();
            let patch = GuardedPatch::merge(&found.address, found.live.uid(), protection.addition());
            plan.step(Verb::Protect, &found.address, format!("{reason}; mark it {key}: {value}"), Op::Patch(patch));
            protected.push((found, protection));
        }
        Ok(Lifting(protected))
    }
}

/// The protections that a plan has added.
pub struct Lifting(Vec<(ClusterObject, Protection)>);

impl Lifting {
    /// For a plan whose last step may be the wait for this release's upgrade. Without that, they have to stay.
    pub fn after_upgrade(&self, release: Option<&StorageKey>, plan: &mut PlanBuilder) {
        let has_waited = plan.steps.last().is_some_and(|step| matches!(*step.op, Op::Wait(Wait::Released { .. })));
        if has_waited && release.is_some() {
            self.add(&Protection::KeepPolicy(release.cloned()), plan);
        }
    }

    /// For a plan that has waited until its Kustomizations have applied Git.
    pub fn after_sync(&self, plan: &mut PlanBuilder) {
        self.add(&Protection::NoPruning, plan);
    }

    /// For a plan that does not wait for Flux.
    pub fn warn_that_they_stay(&self, plan: &mut PlanBuilder) {
        if !self.0.is_empty() {
            let objects = some_of(self.0.iter().map(|(found, _)| &found.address), 3);
            plan.warn(format!("the protection stays afterwards, so no later upgrade deletes {objects} either"));
        }
    }

    fn add(&self, finished: &Protection, plan: &mut PlanBuilder) {
        for (ClusterObject { address, .. }, protection) in
            self.0.iter().filter(|(_, protection)| protection == finished)
        {
            let op = Op::Unprotect { address: address.clone(), protection: protection.clone() };
            plan.step(Verb::Update, address, "remove the protection again", op);
        }
    }
}

fn has_own_data(live: &Value) -> bool {
    Deployer::of(live).is_none() && data_in(live).is_some()
}
