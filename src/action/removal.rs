//! Decides which of a release's objects and records may be deleted. Cleanup and rollback both ask here.

use std::sync::Arc;

use anyhow::{Context as _, bail};
use futures::{StreamExt, TryStreamExt};
use serde_json::json;

use super::cascade::{self, Fate, Found, Obstacle, Scope, add_detaches, has_keep_policy};
use super::context::CONCURRENCY;
use super::neighbours::Neighbours;
use super::op::{Op, Patch};
use super::plan::{Plan, Verb};
use super::version::Version;
use crate::cluster::{Address, Resource};
use crate::flux::{Owner, Ownership};
use crate::helm::{Object, RELEASE_NAME, RELEASE_NAMESPACE, RecordMeta, Summary, merge};
use crate::json::Json;
use crate::k8s::{managed_fields, workload};
use crate::store::read_live;

/// What happens to each of some objects, in their order.
pub struct Removal(Vec<Verdict>);

enum Verdict {
    Gone(Address),
    /// It is not this release's to delete.
    Keep {
        found: Found,
        reason: String,
        new_owner: Option<Arc<Summary>>,
    },
    /// It is, so it depends on what would go with it.
    Assessed(Found, Fate),
}

impl Removal {
    pub async fn of(scope: &Scope<'_>, objects: &[&Object]) -> anyhow::Result<Self> {
        let client = scope.context.client();
        let mut reads = Vec::new();
        for object in objects {
            reads.push(
                async move { read_live(client, object).await.with_context(|| format!("cannot read {}", object.id)) },
            );
        }
        let lives: Vec<_> = futures::stream::iter(reads).buffered(CONCURRENCY).try_collect().await?;

        // `None` stands for the next candidate.
        let mut verdicts: Vec<Option<Verdict>> = Vec::new();
        let mut candidates = Vec::new();
        let mut kept = scope.kept.to_vec();
        for (object, live) in objects.iter().zip(lives) {
            let Some((address, live)) = live else {
                let resource = Resource { kind: object.id.kind.clone().into(), ..Resource::POD };
                verdicts.push(Some(Verdict::Gone(resource.at(&object.id.namespace, &object.id.name))));
                continue;
            };
            let found = Found { address, live };
            if let Some((reason, new_owner)) = reason_to_keep(object, &found, scope.neighbours, scope.ours) {
                kept.push(found.address.clone());
                verdicts.push(Some(Verdict::Keep { found, reason, new_owner }));
            } else {
                candidates.push(found);
                verdicts.push(None);
            }
        }
        let fates = cascade::assess(&Scope { kept: &kept, ..*scope }, &candidates).await?;
        let mut assessed = candidates.into_iter().zip(fates).map(|(found, fate)| Verdict::Assessed(found, fate));
        Ok(Self(verdicts.into_iter().filter_map(|verdict| verdict.or_else(|| assessed.next())).collect()))
    }

    pub fn spares_anything(&self) -> bool {
        self.0.iter().any(|verdict| match verdict {
            Verdict::Gone(_) => false,
            Verdict::Keep { .. } | Verdict::Assessed(_, Fate::Keep(_)) => true,
            Verdict::Assessed(_, Fate::Delete(consequences)) => !consequences.detached.is_empty(),
        })
    }

    pub fn add_to(self, plan: &mut Plan) {
        let fates = self.0.iter().filter_map(|verdict| match verdict {
            Verdict::Assessed(_, fate) => Some(fate),
            Verdict::Gone(_) | Verdict::Keep { .. } => None,
        });
        add_detaches(fates, plan);
        for verdict in self.0 {
            match verdict {
                Verdict::Gone(address) => plan.step(Verb::Gone, &address, "already gone", Op::Nothing),
                Verdict::Keep { found, reason, new_owner } => {
                    plan.step(Verb::Keep, &found.address, reason, Op::Nothing);
                    if let Some(new_owner) = new_owner {
                        hand_over(found, &new_owner, plan);
                    }
                }
                Verdict::Assessed(found, Fate::Keep(obstacle)) => {
                    plan.step(Verb::Keep, &found.address, obstacle.to_string(), Op::Nothing);
                    if let Obstacle::Unread(spot) = obstacle
                        && !plan.blind_spots.contains(&spot)
                    {
                        plan.blind_spots.push(spot);
                    }
                }
                Verdict::Assessed(found, Fate::Delete(consequences)) => {
                    let detail = match workload::replicas(&found.live) {
                        Some((ready, wanted)) => format!("{ready} of {wanted} pods are ready and will stop"),
                        None => String::new(),
                    };
                    delete(Verb::Delete, found, detail, plan);
                    consequences.add_taken(plan);
                }
            }
        }
    }
}

/// With the release to hand it over to, if there is one.
fn reason_to_keep(
    object: &Object,
    found: &Found,
    neighbours: &Neighbours,
    ours: &[Owner],
) -> Option<(String, Option<Arc<Summary>>)> {
    let ownership = Ownership::of(&found.live, ours);
    if let Ownership::Other(owner) = &ownership {
        return Some((format!("{owner} owns it"), None));
    }
    if let Some(other) = neighbours.lister(&found.address, &[]) {
        // Helm 2 has no marks to set.
        let new_owner = if other.meta.key.driver.is_helm2() { None } else { Some(other.clone()) };
        return Some((format!("release {} lists it too", other.meta.key), new_owner));
    }
    if has_keep_policy(&object.body) || has_keep_policy(&found.live) {
        return Some(("it has Helm's keep policy".into(), None));
    }
    if ownership == Ownership::Unmarked {
        return Some(("unverified: nothing on it says that this release owns it".into(), None));
    }
    None
}

fn hand_over(Found { address, live }: Found, new_owner: &Summary, plan: &mut Plan) {
    let mut marks = json!({});
    merge::stamp(&mut marks, &new_owner.meta.key.name, &new_owner.namespace);
    let patch = Patch::merge(&address, live.uid(), marks)
        .by(managed_fields::helm_manager(&live).unwrap_or("helm"))
        .expecting(&live, &["metadata", "annotations", RELEASE_NAME])
        .expecting(&live, &["metadata", "annotations", RELEASE_NAMESPACE]);
    let detail = format!("to release {}, so that its next upgrade works", new_owner.meta.key);
    plan.step(Verb::HandOver, &address, detail, Op::Patch(patch));
    plan.back_up(live);
}

fn delete(verb: Verb, Found { address, live }: Found, detail: String, plan: &mut Plan) {
    plan.step(verb, &address, detail, Op::Delete { address: address.clone(), version: Version::of(&live) });
    plan.back_up(live);
}

/// Deletes Helm records, each with its detail, in this order.
pub async fn forget(scope: &Scope<'_>, records: Vec<(&RecordMeta, String)>, plan: &mut Plan) -> anyhow::Result<()> {
    let mut candidates = Vec::new();
    for (meta, _) in &records {
        candidates.push(Found { address: meta.address(), live: scope.context.stored(meta).await? });
    }
    let fates = cascade::assess(scope, &candidates).await?;
    add_detaches(&fates, plan);
    for ((found, fate), (_, detail)) in candidates.into_iter().zip(fates).zip(records) {
        match fate {
            Fate::Delete(consequences) => {
                delete(Verb::Forget, found, detail, plan);
                consequences.add_taken(plan);
            }
            // Helm prunes records on any upgrade, so nothing can count on one as its owner.
            Fate::Keep(Obstacle::Unread(_)) => delete(Verb::Forget, found, detail, plan),
            Fate::Keep(obstacle) => bail!("{} cannot be deleted: {obstacle}", found.address),
        }
    }
    Ok(())
}
