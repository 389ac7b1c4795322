//! The other releases in the cluster, and which objects they list.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Context as _;
use futures::StreamExt;

use super::builder::PlanBuilder;
use super::context::Context;
use crate::cluster::{Address, BlindSpot, limits};
use crate::flux::Owner;
use crate::helm::{Driver, Object, Status, StorageKey, Summary, records_in_force};
use crate::store::{Feed, RecordError, Release, Store};

#[derive(Default)]
pub struct Neighbours {
    /// Of every other release, the revisions that the cluster may hold parts of.
    pub revisions: Vec<Arc<Summary>>,
    /// Releases that may list the objects in question and could not be read.
    pub unread: Vec<BlindSpot>,
}

impl Neighbours {
    /// `objects` belong to the releases in `leaving`.
    pub async fn read(
        context: &Context,
        store: &Store,
        leaving: &[StorageKey],
        objects: &[&Object],
    ) -> anyhow::Result<Self> {
        let mut neighbours = Self::default();
        if objects.is_empty() {
            return Ok(neighbours);
        }
        for feed in [Driver::Secret, Driver::ConfigMap].map(Feed::Records) {
            neighbours.unread.extend(store.reach(feed).blind_spot(feed));
        }
        let namespaces: BTreeSet<&str> = objects.iter().map(|object| object.id.namespace.as_str()).collect();
        let mut reads = Vec::new();
        for other in store.releases() {
            if other.storage().is_none_or(|key| leaving.contains(key)) {
                continue;
            }
            let is_near = namespaces.contains(other.storage_namespace())
                || other.claim().is_some_and(|claim| namespaces.contains(claim.target_namespace.as_str()));
            for meta in records_in_force(&other.records) {
                let place = reads.len();
                reads.push(async move { (place, context.reader.facts(&meta).await, meta.key, is_near) });
            }
        }
        // A large record must not hold up the next requests, and yet the plan must come out the same each time.
        let mut results: Vec<_> = futures::stream::iter(reads).buffer_unordered(limits::BATCH.0).collect().await;
        results.sort_by_key(|(place, ..)| *place);
        for (_, summary, key, is_near) in results {
            match summary {
                Ok(summary) if summary.status == Status::Uninstalled => {}
                Ok(summary) => {
                    if is_near && let Some(cause) = &summary.unparsed {
                        neighbours.unread.push(BlindSpot::new(format!("part of the manifest of {key}"), cause));
                    }
                    neighbours.revisions.push(summary);
                }
                // It was uninstalled after the list was made.
                Err(RecordError::Unavailable(error)) if error.is_not_found() => {}
                Err(RecordError::Unavailable(error)) if error.is_passing() => {
                    return Err(error).with_context(|| format!("cannot read release {key}"));
                }
                // A release elsewhere could list a cluster-scoped object, but hardly one in our namespaces.
                Err(error) if is_near || namespaces.contains("") => {
                    neighbours.unread.push(BlindSpot::new(format!("the manifest of {key}"), error));
                }
                Err(_) => {}
            }
        }
        Ok(neighbours)
    }

    /// For deleting objects of a release that stays. What its revisions in force list is kept, with its namespaces and CRDs.
    pub async fn including_own(
        context: &Context,
        store: &Store,
        in_force: Vec<Arc<Summary>>,
        objects: &[&Object],
        plan: &mut PlanBuilder,
    ) -> anyhow::Result<Self> {
        let own: Vec<StorageKey> = in_force.iter().map(|revision| revision.meta.key.clone()).collect();
        let mut neighbours = Self::read(context, store, &own, objects).await?;
        neighbours.warn_of_unread(plan);
        neighbours.revisions.extend(in_force);
        Ok(neighbours)
    }

    /// For an action that goes on although some releases could not be read.
    pub fn warn_of_unread(&self, plan: &mut PlanBuilder) {
        for spot in &self.unread {
            plan.warn(format!(
                "cannot read {}, so hrtop relies only on each object's own annotations to decide whether to delete it",
                spot.what
            ));
        }
        self.unread.iter().for_each(|spot| plan.note_blind_spot(spot.clone()));
    }

    /// The release with the best claim to an object, among those that list it and are not in `except`.
    pub fn release_listing(&self, address: &Address, except: &[Owner]) -> Option<&Arc<Summary>> {
        let candidates = self.revisions.iter().filter(|other| !except.contains(&owner_of(other)));
        let listing = candidates.filter(|other| other.objects.iter().any(|listed| listed.id.is_at(address)));
        listing.max_by_key(|other| (!other.meta.key.driver.is_helm2(), other.origin.is_some(), other.deployed_at))
    }

    /// A release that is not in `except`, and that has a hook at this address.
    pub fn release_with_hook(&self, address: &Address, except: &[Owner]) -> Option<&Arc<Summary>> {
        let mut candidates = self.revisions.iter().filter(|other| !except.contains(&owner_of(other)));
        candidates.find(|other| other.hooks.iter().any(|hook| hook.id.is_at(address)))
    }

    /// The releases that list one of these objects too, and whose newest revision is not deployed.
    pub fn undeployed_sharers(&self, store: &Store, objects: &[&Object]) -> BTreeMap<StorageKey, Status> {
        let mut sharers = BTreeMap::new();
        for other in &self.revisions {
            let shares = other.objects.iter().any(|listed| objects.iter().any(|own| own.id == listed.id));
            let newest = store.records.get(&other.meta.key).and_then(|records| records.last());
            if shares
                && let Some(newest) = newest
                && newest.status != Status::Deployed
            {
                sharers.insert(newest.key.clone(), newest.status);
            }
        }
        sharers
    }
}

pub fn owner_of(revision: &Summary) -> Owner {
    Owner::release(revision.copied_to.as_ref().unwrap_or(&revision.namespace), &revision.meta.key.name)
}

/// The owners that this release's own objects may be marked with.
pub fn owners(release: &Release, revision: &Summary) -> Vec<Owner> {
    let claimants = release.claimants.iter().map(|hr| Owner::Legacy(hr.key.clone()));
    let original = revision.copied_to.clone().map(|namespace| Owner::Copy {
        namespace,
        original: Box::new(Owner::release(&revision.namespace, &revision.meta.key.name)),
    });
    claimants.chain([owner_of(revision)]).chain(original).collect()
}
