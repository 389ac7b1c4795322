//! The steps that delete those of a release's objects and records that pass the gate.

use anyhow::{Context as _, bail};
use futures::TryStreamExt;
use serde_json::json;

use super::builder::PlanBuilder;
use super::gate::{Candidate, Decision, Gate, KeepReason, Role, add_detaches};
use super::op::{GuardedPatch, Op};
use super::plan::Verb;
use super::version::Version;
use crate::cluster::{Address, Client, Resource, limits};
use crate::helm::{Object, RecordMeta, Summary, merge};
use crate::json::Json;
use crate::k8s::{ObjectId, RELEASE_NAME, RELEASE_NAMESPACE, managed_fields, replicas};
use crate::store::{ClusterObject, read_live};

/// What happens to each of some objects, in their order.
pub struct Removal(Vec<Disposal>);

enum Disposal {
    Gone(Address),
    Assessed(Box<(ClusterObject, Decision)>),
}

impl Removal {
    pub async fn of(gate: &Gate<'_>, objects: &[&Object]) -> anyhow::Result<Self> {
        Self::of_read(gate, objects, read_all(gate.context.client(), objects).await?).await
    }

    /// `lives` is what `read_all` gave for these objects.
    pub async fn of_read(
        gate: &Gate<'_>,
        objects: &[&Object],
        lives: Vec<Option<ClusterObject>>,
    ) -> anyhow::Result<Self> {
        let exists: Vec<bool> = lives.iter().map(Option::is_some).collect();
        let candidates = candidates(objects, lives);
        let decisions = gate.assess(&candidates).await?;
        let mut assessed = candidates.into_iter().map(|candidate| candidate.found).zip(decisions);
        let disposals = objects.iter().zip(exists).filter_map(|(object, exists)| {
            if exists {
                assessed.next().map(Box::new).map(Disposal::Assessed)
            } else {
                Some(Disposal::Gone(shown_address(&object.id)))
            }
        });
        Ok(Self(disposals.collect()))
    }

    pub fn assessed(&self) -> impl Iterator<Item = &(ClusterObject, Decision)> {
        self.0.iter().filter_map(|disposal| match disposal {
            Disposal::Assessed(assessed) => Some(&**assessed),
            Disposal::Gone(_) => None,
        })
    }

    pub fn spares_anything(&self) -> bool {
        self.assessed().any(|(_, decision)| match decision {
            Decision::Keep(_) => true,
            Decision::Delete(consequences) => !consequences.detached.is_empty(),
        })
    }

    pub fn add_to(self, plan: &mut PlanBuilder) {
        add_detaches(self.assessed().map(|(_, decision)| decision), plan);
        for disposal in self.0 {
            match disposal {
                Disposal::Gone(address) => plan.step(Verb::Gone, &address, "already gone", Op::Nothing),
                Disposal::Assessed(assessed) => add_decision(*assessed, plan),
            }
        }
    }
}

fn add_decision((found, decision): (ClusterObject, Decision), plan: &mut PlanBuilder) {
    match decision {
        Decision::Keep(obstacle) => {
            plan.step(Verb::Keep, &found.address, obstacle.to_string(), Op::Nothing);
            match obstacle {
                KeepReason::Unread(spot) => plan.note_blind_spot(spot),
                // Helm 2 has no marks to set.
                KeepReason::Shared(other) if !other.meta.key.driver.is_helm2() => hand_over(found, &other, plan),
                _ => {}
            }
        }
        Decision::Delete(consequences) => {
            let detail = match replicas(&found.live) {
                Some((ready, wanted)) => format!("{ready} of {wanted} pods are ready and will stop"),
                None => String::new(),
            };
            delete(Verb::Delete, found, detail, plan);
            consequences.add_taken(plan);
        }
    }
}

/// Those of the objects that exist. `lives` is what `read_all` gave for them.
pub fn candidates(objects: &[&Object], lives: Vec<Option<ClusterObject>>) -> Vec<Candidate> {
    objects.iter().zip(lives).filter_map(|(object, found)| Some(Candidate::listed(object, found?))).collect()
}

pub async fn read_all(client: &Client, objects: &[&Object]) -> anyhow::Result<Vec<Option<ClusterObject>>> {
    let mut reads = Vec::new();
    for object in objects {
        reads
            .push(async move { read_live(client, object).await.with_context(|| format!("cannot read {}", object.id)) });
    }
    limits::BATCH.stream(reads).try_collect().await
}

/// Names an object that is gone in a step. Its kind may no longer be served, so this is no address to send to.
pub fn shown_address(id: &ObjectId) -> Address {
    Resource { kind: id.kind.clone().into(), ..Resource::POD }.at(&id.namespace, &id.name)
}

fn hand_over(found: ClusterObject, new_owner: &Summary, plan: &mut PlanBuilder) {
    let ClusterObject { address, live } = found;
    let mut marks = json!({});
    merge::stamp(&mut marks, &new_owner.meta.key.name, &new_owner.namespace);
    let patch = GuardedPatch::merge(&address, live.uid(), marks)
        .by(managed_fields::helm_manager(&live).unwrap_or("helm"))
        .expecting(&live, &["metadata", "annotations", RELEASE_NAME])
        .expecting(&live, &["metadata", "annotations", RELEASE_NAMESPACE]);
    let detail = format!("to release {}, so that its next upgrade works", new_owner.meta.key);
    plan.step(Verb::HandOver, &address, detail, Op::Patch(patch));
    plan.back_up(live);
}

/// Adds the step that deletes an object whose decision has been assessed, and backs it up.
pub fn delete(verb: Verb, found: ClusterObject, detail: String, plan: &mut PlanBuilder) {
    let ClusterObject { address, live } = found;
    plan.step(
        verb,
        &address,
        detail,
        Op::Delete { address: address.clone(), version: Version::of(&live), leaves_dependents: false },
    );
    plan.back_up(live);
}

/// Deletes Helm records, each with its detail, in this order.
pub async fn forget(
    gate: &Gate<'_>,
    records: Vec<(&RecordMeta, String)>,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let mut candidates = Vec::new();
    for (meta, _) in &records {
        let found = ClusterObject { address: meta.address(), live: gate.context.stored(meta).await? };
        candidates.push(Candidate { found, role: Role::Record });
    }
    let decisions = gate.assess(&candidates).await?;
    add_detaches(&decisions, plan);
    for ((Candidate { found, .. }, decision), (_, detail)) in candidates.into_iter().zip(decisions).zip(records) {
        match decision {
            Decision::Delete(consequences) => {
                delete(Verb::Forget, found, detail, plan);
                consequences.add_taken(plan);
            }
            // Helm prunes records on any upgrade, so nothing can count on one as its owner.
            Decision::Keep(KeepReason::Unread(spot)) => {
                delete(Verb::Forget, found, detail, plan);
                plan.note_blind_spot(spot);
            }
            Decision::Keep(obstacle) => bail!("{} cannot be deleted: {obstacle}", found.address),
        }
    }
    Ok(())
}
