//! Decides which of a release's objects and records may be deleted. Cleanup and rollback both ask here.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, bail};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::cascade::{self, DeletionScope, Fate, KeepReason, add_detaches, has_keep_policy};
use super::cluster_object::ClusterObject;
use super::context::CONCURRENCY;
use super::neighbours::Neighbours;
use super::op::{GuardedPatch, Op};
use super::plan::{Plan, Verb};
use super::version::Version;
use crate::cluster::{Address, Client, Resource};
use crate::flux::{Owner, Ownership};
use crate::helm::{Object, ObjectId, RELEASE_NAME, RELEASE_NAMESPACE, RecordMeta, Summary, merge};
use crate::json::Json;
use crate::k8s::{managed_fields, workload};
use crate::store::read_live;

/// `None` if the object is gone.
type MaybeLive = Option<(Address, Value)>;

/// What happens to each of some objects, in their order.
pub struct Removal(Vec<Disposal>);

enum Disposal {
    Gone(Address),
    /// It is not this release's to delete.
    Keep {
        found: ClusterObject,
        reason: String,
        new_owner: Option<Arc<Summary>>,
    },
    /// It is this release's, so its fate depends on what would go with it.
    Assessed(ClusterObject, Fate),
}

impl Removal {
    pub async fn of(scope: &DeletionScope<'_>, objects: &[&Object]) -> anyhow::Result<Self> {
        Self::of_read(scope, objects, read_all(scope.context.client(), objects).await?).await
    }

    /// `lives` is what `read_all` gave for these objects.
    pub async fn of_read(
        scope: &DeletionScope<'_>,
        objects: &[&Object],
        lives: Vec<MaybeLive>,
    ) -> anyhow::Result<Self> {
        // The keys are the objects' places in the order.
        let mut disposals: BTreeMap<usize, Disposal> = BTreeMap::new();
        let mut candidates = Vec::new();
        let mut candidate_places = Vec::new();
        let mut kept = scope.kept.to_vec();
        for (place, (object, live)) in objects.iter().zip(lives).enumerate() {
            let Some((address, live)) = live else {
                disposals.insert(place, Disposal::Gone(shown_address(&object.id)));
                continue;
            };
            let found = ClusterObject { address, live };
            if let Some((reason, new_owner)) = reason_to_keep(object, &found, scope.neighbours, scope.ours) {
                kept.push(found.address.clone());
                disposals.insert(place, Disposal::Keep { found, reason, new_owner });
            } else {
                candidates.push(found);
                candidate_places.push(place);
            }
        }
        let fates = cascade::assess(&DeletionScope { kept: &kept, ..*scope }, &candidates).await?;
        for ((place, found), fate) in candidate_places.into_iter().zip(candidates).zip(fates) {
            disposals.insert(place, Disposal::Assessed(found, fate));
        }
        Ok(Self(disposals.into_values().collect()))
    }

    pub fn spares_anything(&self) -> bool {
        self.0.iter().any(|disposal| match disposal {
            Disposal::Gone(_) => false,
            Disposal::Keep { .. } | Disposal::Assessed(_, Fate::Keep(_)) => true,
            Disposal::Assessed(_, Fate::Delete(consequences)) => !consequences.detached.is_empty(),
        })
    }

    pub fn add_to(self, plan: &mut Plan) {
        let fates = self.0.iter().filter_map(|disposal| match disposal {
            Disposal::Assessed(_, fate) => Some(fate),
            Disposal::Gone(_) | Disposal::Keep { .. } => None,
        });
        add_detaches(fates, plan);
        for disposal in self.0 {
            match disposal {
                Disposal::Gone(address) => plan.step(Verb::Gone, &address, "already gone", Op::Nothing),
                Disposal::Keep { found, reason, new_owner } => {
                    plan.step(Verb::Keep, &found.address, reason, Op::Nothing);
                    if let Some(new_owner) = new_owner {
                        hand_over(found, &new_owner, plan);
                    }
                }
                Disposal::Assessed(found, Fate::Keep(obstacle)) => {
                    plan.step(Verb::Keep, &found.address, obstacle.to_string(), Op::Nothing);
                    if let KeepReason::Unread(spot) = obstacle {
                        plan.note_blind_spot(spot);
                    }
                }
                Disposal::Assessed(found, Fate::Delete(consequences)) => {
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

pub async fn read_all(client: &Client, objects: &[&Object]) -> anyhow::Result<Vec<MaybeLive>> {
    let mut reads = Vec::new();
    for object in objects {
        reads
            .push(async move { read_live(client, object).await.with_context(|| format!("cannot read {}", object.id)) });
    }
    futures::stream::iter(reads).buffered(CONCURRENCY).try_collect().await
}

/// Names an object that is gone in a step. Its kind may no longer be served, so this is no address to send to.
pub fn shown_address(id: &ObjectId) -> Address {
    Resource { kind: id.kind.clone().into(), ..Resource::POD }.at(&id.namespace, &id.name)
}

/// Why an object is not this release's to delete, and the release to hand it over to if there is one.
fn reason_to_keep(
    object: &Object,
    found: &ClusterObject,
    neighbours: &Neighbours,
    ours: &[Owner],
) -> Option<(String, Option<Arc<Summary>>)> {
    let ownership = Ownership::of(&found.live, ours);
    if let Ownership::Other(owner) = &ownership {
        return Some((format!("{owner} owns it"), None));
    }
    if let Some(other) = neighbours.release_listing(&found.address, &[]) {
        // Helm 2 has no marks to set.
        let new_owner = if other.meta.key.driver.is_helm2() { None } else { Some(other.clone()) };
        return Some((format!("it is also in the manifest of release {}", other.meta.key), new_owner));
    }
    if has_keep_policy(&object.body) || has_keep_policy(&found.live) {
        return Some(("it has Helm's keep policy".into(), None));
    }
    if ownership == Ownership::Unmarked {
        return Some(("unverified: no label or annotation shows that this release owns it".into(), None));
    }
    None
}

fn hand_over(found: ClusterObject, new_owner: &Summary, plan: &mut Plan) {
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

/// Adds the step that deletes an object whose fate has been assessed, and backs it up.
pub fn delete(verb: Verb, found: ClusterObject, detail: String, plan: &mut Plan) {
    let ClusterObject { address, live } = found;
    plan.step(verb, &address, detail, Op::Delete { address: address.clone(), version: Version::of(&live) });
    plan.back_up(live);
}

/// Deletes Helm records, each with its detail, in this order.
pub async fn forget(
    scope: &DeletionScope<'_>,
    records: Vec<(&RecordMeta, String)>,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    let mut candidates = Vec::new();
    for (meta, _) in &records {
        candidates.push(ClusterObject { address: meta.address(), live: scope.context.stored(meta).await? });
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
            Fate::Keep(KeepReason::Unread(_)) => delete(Verb::Forget, found, detail, plan),
            Fate::Keep(obstacle) => bail!("{} cannot be deleted: {obstacle}", found.address),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::testing::RecordBuilder;

    fn config_map(name: &str, annotations: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "annotations": annotations}})
    }

    #[test]
    fn only_an_object_that_is_marked_as_ours_and_that_nothing_protects_may_go() {
        let marked = |release: &str| json!({RELEASE_NAME: release, RELEASE_NAMESPACE: "shop"});
        let mut protected = marked("old");
        protected["helm.sh/resource-policy"] = json!("keep");
        let neighbour = RecordBuilder::new(1).objects(vec![config_map("shared", json!({}))]).summary();
        let neighbours = Neighbours { revisions: vec![neighbour], unread: Vec::new() };
        for (name, annotations, is_kept, is_handed_over) in [
            ("own", marked("old"), false, false),
            ("own", marked("other"), true, false),
            ("own", json!({}), true, false),
            ("own", protected, true, false),
            ("shared", marked("old"), true, true),
            ("shared", marked("other"), true, false),
        ] {
            let object = Object::new(config_map(name, json!({})), "shop");
            let found =
                ClusterObject { address: Resource::CONFIG_MAP.at("shop", name), live: config_map(name, annotations) };
            let kept = reason_to_keep(&object, &found, &neighbours, &[Owner::release("shop", "old")]);
            assert_eq!(kept.is_some(), is_kept, "{}", found.live);
            assert_eq!(kept.is_some_and(|(_, new_owner)| new_owner.is_some()), is_handed_over, "{}", found.live);
        }
    }
}
