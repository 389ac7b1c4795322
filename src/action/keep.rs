//! Decides which of a release's objects may be deleted. Cleanup and rollback both ask here.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Context as _;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::op::Op;
use super::{CONCURRENCY, Context, Plan, Verb};
use crate::cluster::{self, Address, BlindSpot, Change, Resource};
use crate::fleet::{Feed, Fleet, RecordError, read_live};
use crate::flux::ANTECEDENT;
use crate::helm::{
    Driver, Listed, Object, RELEASE_NAME, RELEASE_NAMESPACE, Record, RecordMeta, Status, StorageKey, Summary,
    managed_fields, merge, workload,
};
use crate::json::Json;

const KEEP_POLICY: &str = "helm.sh/resource-policy";

/// What the rest of the cluster has to say about some objects.
pub struct Keeper {
    /// Of every other release, the revisions that the cluster may hold parts of.
    others: Vec<Arc<Summary>>,
    /// The UIDs of the objects whose deletion would take a volume claim with it.
    claim_owners: BTreeSet<String>,
    has_unseen_claims: bool,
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
        let mut keeper = Self {
            others: Vec::new(),
            claim_owners: BTreeSet::new(),
            has_unseen_claims: false,
            delete_data,
            unread: Vec::new(),
        };
        if objects.is_empty() {
            return Ok(keeper);
        }
        let namespaces: BTreeSet<&str> = objects.iter().map(|object| object.id.namespace.as_str()).collect();
        keeper.unread.extend(
            [Driver::Secret, Driver::ConfigMap]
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
            // Back to the last one that was applied whole: a failed upgrade leaves the objects of the one before.
            let is_whole =
                |meta: &RecordMeta| matches!(meta.status, Status::Deployed | Status::Superseded | Status::Uninstalled);
            let start = other.records.iter().rposition(is_whole).unwrap_or(0);
            let counts = |(index, meta): &(usize, &RecordMeta)| *index >= start || Some(*meta) == other.deployed();
            wanted.extend(other.records.iter().enumerate().filter(counts).map(|(_, meta)| (meta.clone(), is_near)));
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
            match claim_owners(context, namespace).await {
                Err(error) if error.is_forbidden() => keeper.has_unseen_claims = true,
                owners => keeper.claim_owners.extend(owners?),
            }
        }
        Ok(keeper)
    }

    /// Counts a revision among those that stay, so that its namespace and CRDs do too.
    pub fn protect(&mut self, revision: Arc<Summary>) {
        self.others.push(revision);
    }

    /// The releases that list one of these objects too, and whose newest revision is not deployed.
    pub fn shaky_sharers(&self, fleet: &Fleet, objects: &[&Object]) -> BTreeSet<(StorageKey, &'static str)> {
        let shares =
            |other: &&Arc<Summary>| other.objects.iter().any(|listed| objects.iter().any(|own| own.id == listed.id));
        let newest = self.others.iter().filter(shares).filter_map(|other| fleet.records.get(&other.meta.key)?.last());
        newest
            .filter(|meta| meta.status != Status::Deployed)
            .map(|meta| (meta.key.clone(), meta.status.name()))
            .collect()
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
        let verdicts: Vec<Verdict> = futures::stream::iter(reads).buffered(CONCURRENCY).try_collect().await?;
        let kept: Vec<Address> = verdicts.iter().filter_map(Verdict::kept).cloned().collect();
        Ok(verdicts.into_iter().map(|verdict| verdict.sparing(&kept)).collect())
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
        let has_policy = has_keep_policy(&object.body) || has_keep_policy(&live);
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
        let needs_it = |other: &&Arc<Summary>| {
            let inside = |listed: &Listed| holds(live, &listed.id.namespace, &listed.id.group, &listed.id.kind);
            holds(live, &other.meta.key.namespace, "", "Secret") || other.objects.iter().any(inside)
        };
        if let Some(other) = self.others.iter().find(needs_it) {
            return Some(format!("objects of release {} would go with it", other.meta.key));
        }
        let is_custom = !merge::is_built_in(address.resource.group());
        let data = data_in(live)
            .or(self.claim_owners.contains(live.uid()).then_some("it owns a volume claim that holds data"))
            .or((self.has_unseen_claims && is_custom).then_some("it may own data, and volume claims cannot be listed"));
        data.filter(|_| !self.delete_data).map(str::to_owned)
    }
}

/// Whether deleting `container`, a Namespace or a CRD, deletes such an object.
fn holds(container: &Value, namespace: &str, group: &str, kind: &str) -> bool {
    match container.kind() {
        "Namespace" => container.name() == namespace,
        "CustomResourceDefinition" => {
            (container.text("spec.group"), container.text("spec.names.kind")) == (group, kind)
        }
        _ => false,
    }
}

pub fn has_keep_policy(object: &Value) -> bool {
    object.annotation(KEEP_POLICY).is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

/// Why deleting this object loses data, if its own fields show that it does.
pub fn data_in(live: &Value) -> Option<&'static str> {
    Some(match live.kind() {
        "PersistentVolumeClaim" | "PersistentVolume" | "VolumeSnapshot" | "VolumeSnapshotContent" => "it holds data",
        "CustomResourceDefinition" => "deleting it deletes the data in all its custom resources",
        "Namespace" => "deleting it deletes all the data in it",
        "StatefulSet" if live.text("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete" => {
            "deleting it deletes its volume claims and their data"
        }
        _ => return None,
    })
}

/// An operator's custom resource often owns its claims through a StatefulSet, so that one's owners count too.
async fn claim_owners(context: &Context, namespace: &str) -> cluster::Result<Vec<String>> {
    let list = async |resource: Resource| context.client().list(&resource.all().within(namespace).metadata()).await;
    let claims = list(Resource::CLAIM).await?;
    let mut owners: Vec<&Value> = claims.iter().flat_map(|claim| claim.items("metadata.ownerReferences")).collect();
    let mut sets = Vec::new();
    if owners.iter().any(|owner| owner.kind() == "StatefulSet") {
        sets = list(context.client().resource("apps/v1", "StatefulSet").await?).await?;
        sets.retain(|set| owners.iter().any(|owner| owner.text("uid") == set.uid()));
    }
    owners.extend(sets.iter().flat_map(|set| set.items("metadata.ownerReferences")));
    Ok(owners.into_iter().map(|owner| owner.text("uid").into()).collect())
}

impl Verdict {
    pub fn kept(&self) -> Option<&Address> {
        if let Verdict::Keep { address, .. } = self { Some(address) } else { None }
    }

    /// Keeping an object means keeping its namespace and its CRD.
    fn sparing(self, kept: &[Address]) -> Self {
        let Verdict::Delete(address, live) = self else { return self };
        match kept.iter().find(|kept| holds(&live, &kept.namespace, kept.resource.group(), &kept.resource.kind)) {
            Some(kept) => {
                Verdict::Keep { address, live, reason: format!("{kept} is kept, and would go with it"), heir: None }
            }
            None => Verdict::Delete(address, live),
        }
    }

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
