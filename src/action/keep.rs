//! Decides which of a release's objects may be deleted. Cleanup and rollback both ask here.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Context as _;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::op::Op;
use super::{CONCURRENCY, Context, Plan, Verb};
use crate::cluster::{Address, BlindSpot, Change, Resource};
use crate::fleet::{Feed, Fleet, RecordError, read_live};
use crate::flux::ANTECEDENT;
use crate::helm::{
    Driver, Object, RELEASE_NAME, RELEASE_NAMESPACE, Record, Status, StorageKey, Summary, managed_fields, merge,
    workload,
};
use crate::json::Json;

const KEEP_POLICY: &str = "helm.sh/resource-policy";

/// What the rest of the cluster has to say about some objects.
pub struct Keeper {
    /// The newest and the deployed revision of every other release.
    others: Vec<Arc<Summary>>,
    /// The UIDs that volume claims name as their owners, by namespace. `None` where claims may not be listed.
    claim_owners: HashMap<String, Option<BTreeSet<String>>>,
    delete_data: bool,
    /// Releases that may list these objects and could not be read.
    pub unread: Vec<BlindSpot>,
}

pub enum Verdict {
    Gone,
    Delete(Address, Value),
    Keep { address: Address, live: Value, reason: String, heir: Option<Arc<Summary>> },
}

impl Keeper {
    pub async fn ask(
        context: &Context,
        fleet: &Fleet,
        leaving: &[StorageKey],
        objects: &[&Object],
        delete_data: bool,
    ) -> anyhow::Result<Self> {
        let mut keeper = Self { others: Vec::new(), claim_owners: HashMap::new(), delete_data, unread: Vec::new() };
        if objects.is_empty() {
            return Ok(keeper);
        }
        let namespaces: BTreeSet<&str> = objects.iter().map(|object| object.id.namespace.as_str()).collect();
        keeper.unread.extend(
            [Driver::Secret]
                .into_iter()
                .filter_map(|driver| fleet.reach(Feed::Records(driver)).blind_spot(Feed::Records(driver))),
        );
        let others =
            fleet.releases().into_iter().filter(|other| other.storage().is_some_and(|key| !leaving.contains(key)));
        let mut wanted = Vec::new();
        for other in others {
            let is_near = [other.storage_namespace(), other.claim().map_or("", |claim| &claim.target_namespace)]
                .iter()
                .any(|own| !own.is_empty() && namespaces.contains(own));
            let deployed = other.deployed().filter(|deployed| Some(*deployed) != other.newest());
            wanted.extend(other.newest().into_iter().chain(deployed).map(|meta| (meta.clone(), is_near)));
        }
        let reads = futures::stream::iter(wanted)
            .map(|(meta, is_near)| async move { (context.records.summary(&meta).await, meta, is_near) });
        for (summary, meta, is_near) in reads.buffered(CONCURRENCY).collect::<Vec<_>>().await {
            match summary {
                Ok(summary) if summary.status == Status::Uninstalled => {}
                Ok(summary) => {
                    keeper.unread.extend(
                        summary
                            .unparsed
                            .as_ref()
                            .filter(|_| is_near)
                            .map(|cause| BlindSpot::new(format!("part of the manifest of {}", meta.key), cause)),
                    );
                    keeper.others.push(summary);
                }
                Err(RecordError::Unavailable(error)) if error.is_passing() => {
                    return Err(error).with_context(|| format!("cannot read release {}", meta.key));
                }
                // A release elsewhere could list a cluster-scoped object, but hardly one in our namespaces.
                Err(error) if is_near || namespaces.contains("") => {
                    keeper.unread.push(BlindSpot::new(format!("the manifest of {}", meta.key), error))
                }
                Err(_) => {}
            }
        }
        for namespace in namespaces.into_iter().filter(|namespace| !namespace.is_empty() && !delete_data) {
            let claims = match context.client().list(&Resource::CLAIM.all().within(namespace).metadata()).await {
                Err(error) if error.is_forbidden() => None,
                claims => Some(claims?),
            };
            let owners = |claims: Vec<Value>| {
                claims
                    .iter()
                    .flat_map(|claim| claim.items("metadata.ownerReferences"))
                    .map(|owner| owner.text("uid").into())
                    .collect()
            };
            keeper.claim_owners.insert(namespace.into(), claims.map(owners));
        }
        Ok(keeper)
    }

    /// `owners` are the releases whose stamps count as ours.
    pub async fn judge_all(
        &self,
        context: &Context,
        objects: &[&Object],
        owners: &[&Record],
    ) -> anyhow::Result<Vec<Verdict>> {
        let reads: Vec<_> = objects
            .iter()
            .map(|object| async move {
                let found =
                    read_live(context.client(), object).await.with_context(|| format!("cannot read {}", object.id))?;
                anyhow::Ok(found.map_or(Verdict::Gone, |(address, live)| self.judge(object, address, live, owners)))
            })
            .collect();
        futures::stream::iter(reads).buffered(CONCURRENCY).try_collect().await
    }

    fn judge(&self, object: &Object, address: Address, live: Value, owners: &[&Record]) -> Verdict {
        let stamp =
            live.annotation(RELEASE_NAME).map(|name| (live.annotation(RELEASE_NAMESPACE).unwrap_or_default(), name));
        let is_ours =
            stamp.is_some_and(|stamp| owners.iter().any(|owner| stamp == (owner.namespace(), &owner.meta.key.name)));
        let lists = |other: &&Arc<Summary>| {
            other.objects.iter().any(|listed| {
                let id = &listed.id;
                (&id.name, &id.kind, &id.group) == (&object.id.name, &object.id.kind, &object.id.group)
                    && (!address.resource.namespaced || id.namespace == address.namespace)
            })
        };
        let lister = self
            .others
            .iter()
            .filter(lists)
            .max_by_key(|other| (!other.meta.key.driver.is_helm2(), other.origin.is_some(), other.deployed_at));
        let has_policy = [&object.body, &live]
            .iter()
            .any(|body| body.annotation(KEEP_POLICY).is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep")));
        let (reason, heir) = match (stamp, lister) {
            (Some((namespace, name)), _) if !is_ours => (format!("release {namespace}/{name} owns it"), None),
            (_, Some(other)) => (
                format!("release {} lists it too", other.meta.key),
                Some(other.clone()).filter(|other| !other.meta.key.driver.is_helm2()),
            ),
            _ if has_policy => ("it has Helm's keep policy".into(), None),
            _ if !is_ours && live.annotation(ANTECEDENT).is_none() => {
                ("unverified: nothing on it says that this release owns it".into(), None)
            }
            _ => match self.reason_to_spare(&address, &live) {
                Some(reason) => (reason, None),
                None => return Verdict::Delete(address, live),
            },
        };
        Verdict::Keep { address, live, reason, heir }
    }

    fn reason_to_spare(&self, address: &Address, live: &Value) -> Option<String> {
        let is_inside = |other: &&Arc<Summary>| {
            other.meta.key.namespace == address.name
                || other.objects.iter().any(|listed| listed.id.namespace == address.name)
        };
        if let Some(other) = self.others.iter().filter(|_| live.kind() == "Namespace").find(is_inside) {
            return Some(format!("release {} lives in it", other.meta.key));
        }
        let data = match (live.kind(), self.claim_owners.get(&address.namespace)) {
            _ if self.delete_data => return None,
            ("PersistentVolumeClaim" | "PersistentVolume" | "VolumeSnapshot" | "VolumeSnapshotContent", _) => {
                "it holds data"
            }
            ("CustomResourceDefinition", _) => "deleting it deletes the data in all its custom resources",
            ("Namespace", _) => "deleting it deletes all the data in it",
            ("StatefulSet", _) if live.text("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete" => {
                "deleting it deletes its volume claims and their data"
            }
            (_, Some(Some(owners))) if owners.contains(live.uid()) => "it owns a volume claim that holds data",
            (_, Some(None)) if !merge::is_built_in(address.resource.group()) => {
                "it may own data, and volume claims cannot be listed"
            }
            _ => return None,
        };
        Some(data.into())
    }
}

impl Verdict {
    pub fn add_to(self, object: &Object, plan: &mut Plan) {
        match self {
            Verdict::Gone => {
                let resource = Resource { kind: object.id.kind.clone().into(), ..Resource::POD };
                plan.step(Verb::Gone, &resource.at(&object.id.namespace, &object.id.name), "already gone", Op::Nothing);
            }
            Verdict::Delete(address, live) => {
                let pods = workload::replicas(&live)
                    .map(|(ready, wanted)| format!("{ready} of {wanted} pods are ready and will stop"));
                let op = Op::Delete {
                    address: address.clone(),
                    uid: live.uid().into(),
                    stamp: live.annotation(RELEASE_NAME).map(str::to_owned),
                };
                plan.step(Verb::Delete, &address, pods.unwrap_or_default(), op);
                plan.back_up(live);
            }
            Verdict::Keep { address, live, reason, heir } => {
                plan.step(Verb::Keep, &address, reason, Op::Nothing);
                let Some(heir) = heir else { return };
                let mut patch = json!({});
                merge::stamp(&mut patch, &heir.meta.key.name, &heir.namespace);
                let manager = managed_fields::helm_manager(&live).unwrap_or("helm").into();
                let op = Op::Patch {
                    address: address.clone(),
                    uid: live.uid().into(),
                    generation: None,
                    change: Change::MergePatch(patch),
                    manager,
                };
                plan.step(
                    Verb::HandOver,
                    &address,
                    format!("to release {}, so that its next upgrade works", heir.meta.key),
                    op,
                );
                plan.back_up(live);
            }
        }
    }
}
